"""Team policies on the page: who is made up for them, and an edit that moves a request to other people."""

import re

import pytest
from playwright.async_api import expect

from tests.support.browser import Tab, sayso_dev

APP = '''
from typing import Literal
from sayso import Agent, Approval, Bot, Pipeline, tool

@tool(
    approval=Approval(
        by=lambda amount: ["@treasurers"] if amount > 100 else ["@clerks"],
        quorum=2,
        allow_requester=False,
        escalate=("1h", ["U0BOSS"]),
        editable=["amount", "method"],
        then=[Approval(when=lambda amount: amount > 200, by=lambda: ["@treasurers"], post_to="#audit")],
    ),
    preview=lambda amount: f"Leaves {900 - amount}",
)
def refund(amount: int, method: Literal["card", "<b>credit</b>"] = "card") -> str:
    """Refund a customer."""
    return f"Refunded {amount} by {method}."

billing = Agent("billing", tools=[refund], allow=["#billing", "#sales", "@qa"], may_ask="law@example.com")
claims = Agent("claims", tools=[Pipeline("claim", stages=[refund])])
bot = Bot(Agent("idle"), routes={"#billing": billing, "#claims": claims})
'''


@pytest.mark.asyncio(loop_scope="session")
async def test_an_edit_sends_a_refund_to_a_quorum_whom_only_a_function_names(browser, tmp_path):
    (tmp_path / "app.py").write_text(APP)
    with sayso_dev(tmp_path, "app.py") as sandbox:
        tab = await Tab.open(browser, sandbox.url)
        page = tab.page
        people = page.locator(".person")
        await expect(people).to_contain_text(["Approver U0BOSS", "law@example.com", "QA 1", "QA 2"])
        await tab.visit("#sales")
        await tab.visit("#billing")
        await expect(page.locator("#suggestions")).to_contain_text("Refund a customer.")
        await expect(page.get_by_role("form", name="Tour")).to_have_count(0)
        await tab.say("refund amount=50")

        await tab.take_over_as("Clerk 1")
        stale = await tab.card.get_by_role("button", name="Approve").get_attribute("value")
        await tab.press("Edit")
        amount = page.get_by_role("dialog").get_by_label("amount")
        await amount.fill("lots")
        await amount.press("Enter")
        await expect(amount).to_have_accessible_description(re.compile("number in digits"))
        await amount.fill("250")
        await page.get_by_role("dialog").get_by_label("method").select_option("<b>credit</b>")
        await tab.press("Save")

        await tab.take_over_as("Treasurer 1")
        await expect(people).to_contain_text(["Clerk 4", "Treasurer 4"])
        await expect(tab.card).to_contain_text("Leaves 650")
        assert await tab.card.get_by_role("button", name="Approve").get_attribute("value") != stale
        await tab.press("Approve")
        await tab.take_over_as("Treasurer 2")
        await tab.press("Approve")
        await tab.take_over_as("Treasurer 3")
        await expect(page.locator("#place")).to_contain_text("#audit")
        await tab.press("Approve")
        await tab.visit("refund amount=50")
        await tab.sees("Refunded 250 by <b>credit</b>.")
        await expect(page.locator("#events")).to_contain_text("Treasurer 2: approve")
        await expect(page.locator("#events")).not_to_contain_text("UREQUESTER")

        await tab.visit("#claims")
        await tab.say("claim amount=40")
        await expect(page.locator("#events")).to_contain_text("claim is working on its task")
        await tab.take_over_as("Clerk 1")
        assert tab.complaints == []
