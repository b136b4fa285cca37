"""An approver with no role, in Chromium at a phone's width, by keyboard alone."""

import re
from typing import Literal

import pytest
from playwright.async_api import expect

from sayso import Agent, Approval, tool
from tests.adapters.http.console.test_browser import MARKUP, is_sound
from tests.support.browser import Tab
from tests.support.model_server import Call
from tests.support.operated import operated
from tests.support.sign_in import sign_in_browser


@pytest.mark.asyncio(loop_scope="session")
async def test_a_row_is_edited_the_rest_are_allowed_and_a_double_click_approves_once(browser, tmp_path):
    @tool(
        title="Pay {who}",
        approval=Approval(by=["@leads"], batch=True, editable=["amount", "speed", "who"], allow_for="1h"),
    )
    def pay(who: str, amount: float, speed: Literal["slow", "fast"] = "slow") -> None:
        """Pay someone."""
        paid.append((who, amount, speed))

    def brain(seen):
        return (
            [Call("pay", who=who, amount=20) for who in ("Acme", "Globex", MARKUP)]
            if len(seen) == 2
            else "Done."
        )

    async def press(name, key="Enter"):
        """Tab to the control that has this name."""
        for _ in range(40):
            await page.keyboard.press("Tab")
            if (
                await page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.innerText")
                == name
            ):
                assert await is_sound(page)
                return await page.keyboard.press(key)
        raise AssertionError(f"Tab does not reach {name}.")

    paid = []
    async with operated(Agent("payer", tools=[pay]), tmp_path, brain=brain) as bot:
        await bot.ask("Pay all three")
        tab = await Tab.open(browser, f"{bot.url}/console", viewport={"width": 360, "height": 700})
        page = tab.page
        await sign_in_browser(page.context, bot, "lead@example.com")
        await page.reload()
        await press("Edit a row")
        await press("2. Pay Globex")
        await expect(page.get_by_label("amount")).to_be_focused()
        await page.keyboard.press("Control+A")
        for key in ("$", "1", "5", "Tab", "ArrowDown", "Tab"):
            await page.keyboard.press(key)
        await page.keyboard.insert_text(MARKUP)
        await press("Save")
        await expect(page.get_by_label("amount")).to_have_accessible_description(re.compile("unit"))
        await expect(page.get_by_label("amount")).to_be_focused()
        await page.keyboard.press("Control+A")
        await page.keyboard.type("15")
        await press("Save")
        await expect(page.get_by_role("status")).to_contain_text("Your edit is saved")
        await page.get_by_role("button", name="Approve").dblclick()
        await expect(page.get_by_role("status")).to_have_text("Your response is recorded.")

        await press("Back to open requests")
        await expect(page.get_by_role("heading", name="Open requests")).to_be_visible()
        await press("Row 1", "Space")
        await press("Allow for 1 hour")
        await expect(page.get_by_role("article")).to_contain_text("without asking")
        await bot.settle()
        await press("Revoke")
        await expect(page.get_by_role("article")).not_to_contain_text("without asking")
        assert (paid, tab.complaints) == ([(MARKUP, 15, "fast"), (MARKUP, 20, "slow")], [])
