"""The console in Chromium, with markup in every field. The tests share a bot and a tab."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from sayso import Agent, Approval, tool
from sayso.adapters.http.console.urls import url_of
from tests.support.browser import Tab
from tests.support.model_server import Call
from tests.support.operated import ADMIN_TOKEN, operated

pytestmark = pytest.mark.asyncio(loop_scope="session")

MARKUP = "\"'></title></textarea><img src=x onerror=alert(1)><b>{{7*7}}</b>&amp;"
posted, paid = [], []


@tool(approval=Approval(by=["ULEAD"]), preview=lambda text: f"Preview {text}")
def post(text: str, fields: dict[str, str]) -> str:
    """Post <b>this</b>."""
    posted.append(text)
    return f"Posted {text}"


@tool(
    title="Pay {who}",
    approval=Approval(by=["ULEAD"], batch=True),
    undo=lambda who: paid.remove(who),
    undo_after="2h",
)
def pay(who: str) -> None:
    """Pay someone."""
    paid.append(who)


def brain(messages):
    if messages[-1].role == "tool" or messages[-1].text.startswith("[Result"):
        return f"Answer {MARKUP}"
    if "Pay" in messages[-1].text:
        return [Call("pay", who=who) for who in ("Acme", "Globex", "Hooli", MARKUP)]
    if "Choose" in messages[-1].text:
        return Call("ask_human", question=MARKUP, context=MARKUP, choices=["Plain", MARKUP[:40]])
    if "Wonder" in messages[-1].text:
        return Call("ask_human", question=MARKUP)
    return Call("post", text=MARKUP, fields={MARKUP: "long" * 60})


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def bot(tmp_path_factory):
    agent = Agent("poster", tools=[post, pay], may_ask=["ULEAD"])
    async with operated(agent, tmp_path_factory.mktemp("console"), brain=brain) as bot:
        yield bot


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def tab(bot, browser):
    tab = await Tab.open(browser, f"{bot.url}/console", viewport={"width": 360, "height": 700})
    await sign_in(tab.page, ADMIN_TOKEN)
    await expect(tab.page.get_by_role("heading", name="Open requests")).to_be_visible()
    yield tab
    assert tab.complaints == []


async def sign_in(page, token):
    await page.get_by_label("Admin token").fill(token)
    await page.keyboard.press("Enter")


async def is_sound(page):
    """Nothing that was written has become an element, and nothing makes a phone scroll sideways."""
    found = "[document.querySelectorAll('b, img[src=x]').length, document.documentElement.scrollWidth]"
    return await page.evaluate(found) == [0, 360]


async def prompt(page, label, text=""):
    """By keyboard alone: open the form, go to its first field, and send it."""
    await page.locator("summary", has_text=label).press("Enter")
    await page.keyboard.press("Tab")
    await page.keyboard.insert_text(text)
    await page.keyboard.press("Enter")


async def test_a_request_is_shown_whole_and_approved(bot, tab):
    page = tab.page
    await bot.ask(f"Please {MARKUP}", name=f"Name {MARKUP}", thread=f"a/b?#% {MARKUP}")
    await page.goto(f"{bot.url}/console")
    for text in (f"Name {MARKUP}", f"Please {MARKUP}", f"Preview {MARKUP}", "<b>this</b>", "long" * 60):
        await expect(page.get_by_role("article")).to_contain_text(text)
    assert await is_sound(page)
    assert posted == []

    await tab.press("Approve")
    await tab.status_is("done")
    assert posted == [MARKUP]
    await expect(page).to_have_title(f"Please {MARKUP} · Sayso console")
    await expect(page.locator("#answer")).to_contain_text(f"Answer {MARKUP}")
    await expect(page.locator("#events")).to_contain_text(f"Posted {MARKUP}")
    assert await is_sound(page)
    for name, text in (("Done", f"Please {MARKUP}"), ("Spend", "Last 30 days")):
        await page.get_by_role("link", name=name).click()
        await expect(page.get_by_role("main")).to_contain_text(text)
        assert await is_sound(page)


async def test_a_request_is_rejected_with_a_reason(bot, tab):
    thread_id = await bot.ask("Post it")
    await tab.page.goto(bot.url + url_of(thread_id))
    await prompt(tab.page, "Reject", MARKUP)
    await tab.status_is("done")
    (asked,) = (await bot.thread(thread_id)).approvals.requests.values()
    assert (asked.closure, asked.votes[0].text) == ("rejected", MARKUP)
    assert await is_sound(tab.page)


@pytest.mark.parametrize(("wish", "button"), [("Choose", MARKUP[:40]), ("Wonder", "Answer")])
async def test_a_question_is_answered(bot, tab, wish, button):
    thread_id = await bot.ask(wish)
    await tab.page.goto(bot.url + url_of(thread_id))
    assert await is_sound(tab.page)
    if button == "Answer":
        await tab.page.get_by_label("Your answer").fill(MARKUP[:40])
    await tab.press(button)
    await tab.status_is("done")
    (asked,) = (await bot.thread(thread_id)).approvals.requests.values()
    assert asked.votes[0].text == MARKUP[:40]


async def test_a_thread_is_paused_resumed_cancelled_and_forked(bot, tab):
    page, thread_id = tab.page, await bot.ask("Post it")
    await page.goto(bot.url + url_of(thread_id))
    await prompt(page, "Pause", MARKUP)
    await expect(page.locator("#reason")).to_contain_text(MARKUP)
    assert await is_sound(page)
    await tab.press("Resume")
    await tab.status_is("awaiting_human")
    await prompt(page, "Cancel")
    await tab.status_is("cancelled")
    await prompt(page, "Fork", "2")
    await expect(page.locator("#reason")).to_contain_text(f"A fork of {thread_id}")
    await page.get_by_role("link", name="forked").click()
    await tab.status_is("cancelled")


async def test_a_thread_is_followed_without_losing_what_is_being_typed(bot, tab):
    page, thread_id = tab.page, await bot.ask("Post it", thread="followed")
    await page.goto(bot.url + url_of(thread_id))
    await page.locator("summary", has_text="Reject").click()
    reason = tab.page.locator(".request").get_by_label("Reason")
    await reason.fill("Half a thou")
    await bot.call("POST", f"{url_of(thread_id)}/pause")
    await tab.status_is("paused")
    await expect(reason).to_be_focused()
    await expect(reason).to_have_value("Half a thou")
    await page.keyboard.press("Escape")
    await expect(reason).to_be_hidden()


async def test_a_row_stays_unticked_while_its_batch_changes_and_another_is_undone(bot, tab):
    page, thread_id = tab.page, await bot.ask("Pay them")
    await page.goto(bot.url + url_of(thread_id))
    await page.get_by_label("Row 2").uncheck()
    first = (await bot.thread(thread_id)).approvals.open[0].request.id
    await bot.call("POST", f"{url_of(thread_id)}/decide", request=first, revision=1, choice=1)
    await expect(page.get_by_role("article")).to_contain_text("Left out by")
    assert await is_sound(page)
    await tab.press("Approve the ticked rows")
    await tab.status_is("done")
    assert paid == ["Hooli", MARKUP]

    action = page.locator("#undoable li").last
    await expect(action).to_contain_text("It will be undone in 2 h")
    await action.locator("summary", has_text="Undo now").click()
    await action.get_by_role("button", name="Undo the action").click()
    await expect(action).to_contain_text("It was undone, as The administrator asked.")
    assert (paid, await is_sound(page)) == (["Hooli"], True)


async def test_all_actions_are_halted_and_the_halt_is_lifted(bot, tab):
    page = tab.page
    await page.get_by_role("link", name="Halt", exact=True).click()
    await page.get_by_label("Reason").fill(MARKUP)
    await tab.press("Halt all actions")
    await expect(page.locator("#halted")).to_contain_text(MARKUP)
    assert await is_sound(page)
    await prompt(page, "Lift")
    await expect(page.get_by_role("button", name="Halt all actions")).to_be_visible()
    await expect(page.locator("#halted")).to_have_count(0)


async def test_signing_out_and_in_again_returns_to_the_page_that_was_wanted(bot, tab):
    page = tab.page
    await tab.press("Sign out")
    await expect(page.get_by_label("Admin token")).to_be_focused()
    await page.goto(f"{bot.url}/console/spend")
    await sign_in(page, MARKUP)
    await expect(page.get_by_role("alert")).to_have_text("That is not the admin token.")
    await sign_in(page, ADMIN_TOKEN)
    await expect(page).to_have_url(f"{bot.url}/console/spend")
    assert await page.evaluate("document.cookie") == ""
