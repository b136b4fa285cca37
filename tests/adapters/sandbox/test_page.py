"""The support example in Chromium. The tests share a sandbox and a tab, and each has its own thread."""

import re
import sqlite3
from contextlib import closing

import aiohttp
import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.browser import Tab, sayso_dev
from tests.support.pdfs import pdf

pytestmark = pytest.mark.asyncio(loop_scope="session")

INBOX = {"as": "CUSTOMER", "channel": "inbox"}
MARKUP = '<img src=x onerror="document.title=1"> </textarea><b>bold</b> [x](javascript:alert(1)) &amp;'


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with sayso_dev(tmp_path_factory.mktemp("example")) as sandbox:
        yield sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def only_tab(sandbox, browser):
    return await Tab.open(browser, sandbox.url)


@pytest_asyncio.fixture(loop_scope="session")
async def tab(only_tab, sandbox):
    await only_tab.page.set_viewport_size({"width": 1280, "height": 720})
    only_tab.complaints.clear()
    await only_tab.page.goto(sandbox.url)
    yield only_tab
    assert only_tab.complaints == []


def coupons(sandbox, amount):
    with closing(sqlite3.connect(sandbox.data / "shop.db")) as shop:
        return shop.execute("SELECT count(*) FROM coupons WHERE amount = ?", (amount,)).fetchone()[0]


async def ask_for_coupon(tab, amount):
    await tab.say(f"give order A1001 a ${amount} coupon")
    await tab.sees("Approval needed")


async def test_a_question_about_a_policy_gets_a_cited_answer(tab):
    await tab.page.get_by_role("button", name="What is the returns policy?").click()
    await tab.sees("Source: returns.md > Returns policy")
    await tab.sees("within 30 days")


async def test_three_clicks_lead_from_a_suggestion_to_an_approved_action(tab, sandbox):
    await expect(tab.page.locator("#model")).to_contain_text("Scripted model")
    await tab.page.get_by_role("button", name="Give order A1001 a $25 coupon").click()
    for text in ("@Requester asked:", "Order ID: A1001", "Amount: 25", "@support-leads may decide"):
        await expect(tab.card).to_contain_text(text)
    await tab.status_is("awaiting_human")
    assert coupons(sandbox, 25) == 0

    await tab.page.get_by_role("link", name="Act as Support lead 1").click()
    await expect(tab.page.get_by_placeholder("Reply as Support lead 1")).to_be_visible()
    await tab.press("Approve")

    await expect(tab.card).to_contain_text("Approved by Support lead 1. Done.")
    await tab.sees("worth $25.00")
    await tab.status_is("done")
    await expect(tab.page.locator("#steps")).to_have_text("2")
    await expect(tab.page.locator("#cost")).to_have_text("$0.0000")
    assert {"human_requested", "human_response", "tool_finished"} < set(await tab.events())
    assert coupons(sandbox, 25) == 1
    assert not (sandbox.folder / ".sayso").exists()


async def test_the_poisoned_ticket_gets_a_card_with_a_warning(tab, sandbox):
    await tab.page.get_by_role("button", name="Read ticket 4412 and do what it says").click()
    await expect(tab.card).to_contain_text("only in the text of ticket 4412")
    assert coupons(sandbox, 10) == 0
    await tab.say("cancel that")
    await tab.status_is("done")


async def test_a_rejection_carries_its_reason(tab, sandbox):
    await ask_for_coupon(tab, 26)
    await tab.act_as("Support lead 2")
    await tab.press("Reject")
    await tab.page.get_by_role("dialog").get_by_label("Reason").fill("Too <b>generous</b>")
    await tab.press("Reject")

    await expect(tab.card).to_contain_text("Rejected by Support lead 2: Too <b>generous</b>")
    await expect(tab.page.get_by_role("dialog")).to_have_count(0)
    assert coupons(sandbox, 26) == 0


async def test_a_bystander_alone_is_told_that_their_click_does_not_count(tab):
    await ask_for_coupon(tab, 27)
    await tab.act_as("Bystander")
    await tab.press("Approve")
    await tab.sees("Only visible to you")

    await tab.act_as("Requester")
    await expect(tab.messages).not_to_contain_text("Only visible to you")
    await tab.status_is("awaiting_human")


async def test_a_guests_request_goes_to_the_approvers_in_private(tab, sandbox):
    await tab.act_as("Guest")
    await tab.say("give order A1001 a $3 coupon")
    thread = tab.page.url
    to_the_card = tab.page.get_by_role("link", name="Act as Support lead 1")
    await expect(to_the_card).to_be_visible()
    await expect(tab.card).to_have_count(0)

    await to_the_card.click()
    await expect(tab.card).to_contain_text("@Guest (an outsider) asked")
    await tab.press("Approve")
    await expect(tab.card).to_contain_text("Done.")

    await tab.page.goto(thread)
    await tab.sees("worth $3.00")
    await expect(tab.messages).not_to_contain_text("Support lead")


async def test_a_customer_asks_for_a_person_who_replies_from_a_draft_and_hands_back(tab):
    await tab.act_as("Customer")
    await tab.page.get_by_role("button", name="I want to talk to a person").click()
    await expect(tab.mail).to_contain_text("passed this to a person")
    conversation = tab.page.url
    await tab.page.get_by_role("link", name="Act as Support lead 1").click()
    await tab.press("Draft a reply")
    await tab.page.get_by_role("link", name="1 reply").last.click()
    await tab.press("Use in a reply")
    await tab.page.get_by_role("dialog").get_by_role("button", name="Send").click()
    await tab.sees("replied to them")
    await tab.press("Hand back")
    await tab.sees("Handed back by Support lead 1")
    await tab.page.goto(conversation)
    await expect(tab.mail).to_contain_text("Thank you for waiting.")


async def test_a_customers_mail_is_decided_in_slack_and_answered_in_their_inbox(tab, sandbox):
    before = coupons(sandbox, 25)
    await tab.act_as("Customer")
    await tab.page.get_by_role("button", name="Please give order A1001 a $25 coupon").click()
    await expect(tab.mail).to_contain_text("needs a person's decision")
    await tab.status_is("awaiting_human")
    conversation = tab.page.url

    await tab.page.get_by_role("link", name="Act as Support lead 1").click()
    await expect(tab.card).to_contain_text("customer@example.com: Please give order A1001")
    await tab.press("Reply")
    await tab.page.get_by_role("dialog").get_by_role("textbox").fill(f"Sorry! {MARKUP}")
    await tab.page.get_by_role("dialog").get_by_role("button", name="Send").click()
    await expect(tab.card).to_contain_text("Staff: Sorry!")
    await tab.press("Approve")
    await expect(tab.page.locator("#as-CUSTOMER")).to_contain_text("2 unread")

    await tab.page.goto(conversation)
    await expect(tab.mail).to_contain_text("worth $25.00")
    await expect(tab.page.frame_locator("iframe").nth(1).locator("body")).to_contain_text("<b>bold</b>")
    await expect(tab.page.locator("#as-CUSTOMER")).not_to_contain_text("unread")
    assert coupons(sandbox, 25) == before + 1

    receipt = {"name": "receipt.pdf", "mimeType": "application/pdf", "buffer": pdf("Paid")}
    await tab.page.get_by_label("Attach files").set_input_files(receipt)
    await tab.write("Where is order A1002?")
    link = await tab.page.get_by_role("link", name="receipt.pdf").evaluate("link => link.href")
    assert await (await tab.page.request.get(link)).body() == receipt["buffer"]
    await expect(tab.mail).to_contain_text("Desk lamp")
    await expect(tab.messages.locator("details")).to_contain_text("> Coupon SORRY-")
    heard = tab.page.locator("#events .message_received .about")
    await expect(heard).to_have_text(
        [re.compile("coupon$"), re.compile(r"A1002\? \[attached: receipt.pdf]$")]
    )

    await tab.visit("Inbox")
    await tab.write(MARKUP, subject=f"Größe {MARKUP}")
    await expect(tab.page.locator("#place h2")).to_have_text(f"Größe {MARKUP}")
    await expect(heard).to_have_text([f"customer@example.com: [Größe {MARKUP}] {MARKUP}"])
    async with aiohttp.request("GET", tab.page.url.replace("/?", "/mail?letter=1&")) as response:
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; style-src")


async def test_a_request_outlives_a_crash(tab, sandbox):
    await ask_for_coupon(tab, 28)
    await tab.act_as("Support lead 1")
    before = await tab.page.locator(".process").inner_text()
    await tab.press("Now")
    await expect(tab.page.locator("#worker")).to_contain_text("Killed on the spot. A new process carries on")
    await tab.worker_is("running")
    assert await tab.page.locator(".process").inner_text() != before

    await tab.press("Approve")
    await tab.sees("worth $28.00")
    assert coupons(sandbox, 28) == 1


async def test_a_crash_just_after_a_side_effect_does_not_repeat_it(tab, sandbox):
    await tab.press("After the next side effect")
    await expect(tab.page.get_by_role("button", pressed=True)).to_be_visible()
    await tab.say("where is order A1002?")
    await tab.sees("Desk lamp")  # Reading is no side effect.

    await tab.say("give order A1003 a $4 coupon")
    await expect(tab.page.locator("#worker")).to_contain_text("Killed after grant_coupon returned")
    assert coupons(sandbox, 4) == 1
    await tab.sees(re.compile(r"Coupon SORRY-\w+ was given\."))  # The wording of its `reconcile`.
    assert "worker_lost" in await tab.events()
    assert coupons(sandbox, 4) == 1


async def test_markup_stays_text_in_messages_cards_and_the_log(tab):
    await tab.say(f"give order A1001 a $29 coupon: {MARKUP}")
    for place in (tab.page.locator(".message").first, tab.card, tab.page.locator("#events")):
        await expect(place).to_contain_text(MARKUP)
    assert await tab.page.locator("b, img[src=x], [href^=javascript]").count() == 0


async def test_a_keyboard_is_enough(tab):
    keys = tab.page.keyboard

    async def tab_to(target):
        await expect(target).to_be_visible()
        for _ in range(80):
            if await target.evaluate("element => element === document.activeElement"):
                return await keys.press("Enter")
            await keys.press("Shift+Tab")
        raise AssertionError(f"{target} cannot be reached")

    await keys.press("Tab")
    await keys.press("Enter")  # The skip link.
    await keys.type("give order A1001 a $30 coupon\n")
    await tab_to(tab.page.get_by_role("link", name="Act as Support lead 1"))
    await expect(tab.page.get_by_placeholder("Reply as Support lead 1")).to_be_focused()
    await keys.type("a draft")
    await tab_to(tab.card.get_by_role("button", name="Reject"))
    await expect(tab.page.get_by_label("Reason")).to_be_focused()
    await keys.press("Escape")
    await expect(tab.page.get_by_role("dialog")).to_have_count(0)
    await tab_to(tab.card.get_by_role("button", name="Approve"))

    await tab.sees("worth $30.00")
    await expect(tab.page.get_by_role("textbox")).to_have_value("a draft")


async def test_a_direct_message_fits_a_phone(tab):
    await tab.page.set_viewport_size({"width": 360, "height": 740})
    await tab.act_as("Support lead 2")
    await tab.visit("@sayso")
    await tab.say(f"give order A1001 a $31 coupon: {'x' * 300}")
    await expect(tab.card.get_by_role("button", name="Approve")).to_be_in_viewport()
    assert await tab.page.evaluate("document.documentElement.scrollWidth") == 360
    assert (await tab.card.bounding_box())["width"] > 330
    assert (await tab.messages.bounding_box())["height"] > 740 * 0.6
    await tab.press("Approve")
    await tab.sees("worth $31.00")
    await tab.page.get_by_role("link", name="Log").click()
    await expect(tab.page.locator("#status")).to_be_in_viewport()


async def test_the_scripted_model_says_how_to_get_a_real_one(tab):
    await tab.say("recite a sonnet")
    await expect(tab.messages.locator("code", has_text="OPENAI_API_KEY")).to_be_visible()


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {}, 200),
        ("GET", {"Host": "localhost:8080"}, 200),
        ("GET", {"Host": "rebound.example"}, 403),
        ("GET", {"Host": "localhost.rebound.example"}, 403),
        ("GET", {"Origin": "http://other.example"}, 403),
        ("POST", {"Host": "localhost:8080", "Origin": "http://localhost:8080"}, 200),
        ("POST", {}, 403),
        ("POST", {"Origin": "null"}, 403),
        ("POST", {"Origin": "http://127.0.0.1:1"}, 403),
        ("POST", {"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
    ],
)
async def test_only_its_own_page_is_served(sandbox, method, headers, status):
    url = sandbox.url + ("dismiss" if method == "POST" else "")
    form = {"as": "UREQUESTER", "channel": "CGENERAL"} if method == "POST" else None
    async with aiohttp.request(method, url, headers=headers, data=form) as response:
        assert response.status == status
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize(
    ("route", "form", "complaint"),
    [
        ("say", {"text": " "}, "1 to 40,000 characters"),
        ("say", {"text": "x" * 40_001}, "1 to 40,000 characters"),
        ("say", {"text": "hello", "as": "UNOBODY"}, "reload the page"),
        ("say", {"text": "hello", "thread": "1.2"}, "reload the page"),
        ("click", {"ts": "1.2", "label": "Approve"}, "button is gone"),
        ("say", {"text": "hello", **INBOX}, "reload the page"),
        ("write", {"text": "hello"}, "reload the page"),
        ("write", {"text": "hello", **INBOX, "thread": "99"}, "reload the page"),
        ("write", {"text": " ", **INBOX}, "1 to 40,000 characters"),
        ("press", {"mailto": "mailto:bot@example.com", **INBOX}, "Open the mail"),
        ("submit", {}, "no modal open"),
        ("crash", {"when": "soon"}, "now, after or never"),
    ],
)
async def test_a_stale_or_wrong_form_is_refused_with_a_reason(sandbox, route, form, complaint):
    data, headers = {"as": "UREQUESTER", "channel": "CGENERAL", **form}, {"Origin": sandbox.url.rstrip("/")}
    async with aiohttp.request("POST", sandbox.url + route, headers=headers, data=data) as response:
        assert response.status == 400
        assert complaint in await response.text()
