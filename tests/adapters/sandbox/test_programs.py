"""The Programs view in Chromium, on the gateway example and on a user's own app."""

import asyncio
import json
import os
import re

import pytest
from playwright.async_api import expect

from sayso.adapters.sandbox.programs import parse_details
from tests.support.browser import Tab, sayso_dev
from tests.support.forking import warm
from tests.support.mcp_server import Folder
from tests.support.paths import ROOT

OF_A_MODEL = re.compile(r"\bmodel\b|OPENAI", re.IGNORECASE)
AWKWARD = "-it's <b>$(echo bold)</b>"
OWN_TOKEN = "a-token-of-my-own"


def request(tab, title):
    return tab.page.locator(".request").filter(has_text=title).last


async def status_is(tab, title, status):
    """Wait for a new request's status, and for the page to move to that request."""
    await expect(request(tab, title).locator(".chip")).to_have_text(status)
    request_id = (await request(tab, title).get_attribute("id")).removeprefix("request-")
    await expect(tab.page).to_have_url(re.compile(f"{request_id}$"))


async def suggest(tab, title, status):
    await tab.page.get_by_role("button").filter(has=tab.page.get_by_text(title, exact=True)).click()
    await status_is(tab, title, status)


async def ask(tab, under, title, details, on_behalf_of=""):
    await tab.page.get_by_label("Caller and policy").select_option(label=under)
    for label, text in {"Title": title, "Details": details, "On behalf of": on_behalf_of}.items():
        await tab.page.get_by_label(label, exact=True).fill(text)
    await tab.press("Ask")


async def in_a_shell(line, folder, **variables):
    path = f"{warm()}{os.pathsep}{os.environ['PATH']}"
    shell = await asyncio.create_subprocess_shell(
        line, cwd=folder, env={"PATH": path, **variables}, stdout=asyncio.subprocess.PIPE
    )
    return json.loads((await shell.communicate())[0])


@pytest.mark.asyncio(loop_scope="session")
async def test_the_gateway_example_needs_no_variable_and_no_model(browser, tmp_path, capfd):
    """One story, since each start of a process takes seconds."""
    with sayso_dev(tmp_path, ROOT / "examples/gateway/sayso.toml") as sandbox:
        tab = await Tab.open(browser, sandbox.url, viewport={"width": 360, "height": 700})
        page = tab.page
        await suggest(tab, "Deploy v1.4.0 to production", "pending")
        await suggest(tab, "Delete old orders", "pending")
        assert await page.evaluate("document.documentElement.scrollWidth") == 360
        await page.set_viewport_size({"width": 1280, "height": 720})

        await tab.take_over_as("Engineer 2")
        await expect(tab.card).to_contain_text("Asked by ci, for engineer.1@example.com")
        await expect(page.locator("#log .goal")).to_have_text("Deploy v1.4.0 to production")
        assert not OF_A_MODEL.search(await page.inner_text("body"))
        await tab.press("Approve")
        await tab.take_over_as("Release manager 1")
        await tab.press("Approve")
        await tab.visit("Programs")
        await expect(request(tab, "Deploy")).to_contain_text("Approved by Engineer 2, Release manager 1.")

        await tab.take_over_as("Database admin 1")
        await tab.press("Edit")
        await page.get_by_role("dialog").get_by_label("rows").fill("500")
        await tab.press("Save")
        await tab.visit("Programs")
        await expect(request(tab, "old orders")).to_contain_text('Changed: {"rows": 500}')

        await ask(tab, "ci: deploy", "Ship", "{environment: staging}")
        await expect(page.locator("#alerts")).to_contain_text("This is not JSON")
        await ask(tab, "ci: deploy", "Ship", "", "@engineers")
        await expect(page.locator("#alerts")).to_contain_text("it must be one person's address")

        await tab.act_as("Operator")
        await tab.visit("Home")
        await tab.press("Halt all actions")
        await page.get_by_role("dialog").get_by_label("Reason").fill("A drill")
        await tab.press("Halt")
        await expect(page.locator("#home")).to_contain_text("A drill")
        await tab.visit("Programs")
        await suggest(tab, "Shell: ls", "pending, held")
        line = await request(tab, "Shell: ls").locator("pre").inner_text()
        await tab.press("Now")
        await tab.worker_is("crashed")
        await suggest(tab, "Shell: ls; rm x", "pending")
        await tab.visit("Home")
        await tab.press("Lift the halt")
        await page.get_by_role("dialog").get_by_role("button", name="Lift").click()
        await tab.visit("Programs")
        await expect(page.locator(".request").nth(2)).to_contain_text("The policy let it through")

        assert (await in_a_shell(line, tmp_path))["status"] == "approved"
        await expect(page.locator(".request")).to_have_count(5)
        assert not OF_A_MODEL.search(await page.inner_text("body") + capfd.readouterr().err)
        assert tab.complaints == []


@pytest.mark.asyncio(loop_scope="session")
async def test_an_app_with_an_agent_lists_its_programs_and_hides_the_users_token(browser, tmp_path):
    (server := tmp_path / "data").mkdir()
    (folder := Folder(server)).offer("look")
    (tmp_path / "sayso.toml").write_text(f"""
        agent = {{}}
        mcp.shop.command = {json.dumps(list(map(str, folder.command)))}
        policies.tidy.when = false
        policies.spare = {{ by = "@a", by_when = [{{ when.n = 1, by = "@chosen" }}] }}
        callers.job = {{ token = "${{JOB}}", policies = "tidy", proxy = "shop" }}
    """)
    with sayso_dev(tmp_path, JOB=OWN_TOKEN) as sandbox:
        tab = await Tab.open(browser, sandbox.url)
        page = tab.page
        await expect(page.locator("#model")).to_contain_text("Scripted model")
        await expect(page.locator("#place h2")).to_have_text("#general")
        await tab.visit("Programs")
        await expect(page.locator("#connect")).to_contain_text(re.compile(r"127.0.0.1:\d+/mcp/shop"))

        await ask(tab, "job: tidy", AWKWARD, json.dumps({"a": AWKWARD, "b": OWN_TOKEN}), "a@example.com")
        await status_is(tab, AWKWARD, "approved")
        assert OWN_TOKEN not in await page.content()
        again = await in_a_shell(await page.inner_text(".request pre"), tmp_path, JOB=OWN_TOKEN)
        assert (again["title"], again["details"]["a"]) == (AWKWARD, AWKWARD)
        assert again["on_behalf_of"] == "a@example.com"

        await ask(tab, "A program: spare", "No caller has it", '{"n": 1}')
        await tab.take_over_as("Chosen 1")
        await expect(tab.card).to_contain_text("No caller has it")
        assert tab.complaints == []


@pytest.mark.parametrize(
    ("typed", "told"),
    [
        ("[1]", "as a JSON object"),
        ("rows=5", "This is not JSON: expected value at line 1 column 1"),
        ('{"rows": NaN}', "This is not JSON"),
        ("{\u201crows\u201d: 5}", "straight double quotes"),
        ("[" * 5000, "This is not JSON"),
    ],
    ids=lambda text: text[:20],
)
def test_wrong_details_are_explained(typed, told):
    with pytest.raises(ValueError, match=told):
        parse_details(typed)
