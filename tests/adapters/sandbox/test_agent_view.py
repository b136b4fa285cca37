"""What the page draws of the agent view, and what its controls send. The test plays the bot."""

import aiohttp
import pytest
import pytest_asyncio
from aiohttp.test_utils import TestServer as Server
from playwright.async_api import expect

from sayso.adapters.sandbox.sandbox import GENERAL, REQUESTER, open_sandbox
from sayso.adapters.sandbox.server import application
from tests.adapters.sandbox.slack.test_agent_methods import FEEDBACK, heard, task, words
from tests.adapters.sandbox.slack.test_delivery import Listener, over_socket, plain
from tests.support.browser import Tab

pytestmark = pytest.mark.asyncio(loop_scope="session")
shared = pytest_asyncio.fixture(scope="module", loop_scope="session")


@shared
async def sandbox():
    async with open_sandbox("never started") as sandbox:
        yield sandbox


@shared
async def bot(sandbox):
    async with over_socket(sandbox.slack, listener := Listener(sandbox.slack)):
        yield listener


@shared
async def tab(sandbox, bot, browser):
    async with Server(application(sandbox), handler_cancellation=True) as server:
        tab = await Tab.open(browser, str(server.make_url("/")))
        yield tab
        assert tab.complaints == []
        await tab.page.close()


def approve(value):
    return {"type": "actions", "elements": [{"type": "button", "text": plain("Approve"), "value": value}]}


async def pressed(sandbox, bot, value):
    await sandbox.slack.until(
        lambda: any(b["actions"][0]["value"] == value for b in bot.bodies if "actions" in b)
    )


async def test_a_stream_is_live_for_its_recipient_alone_and_can_be_stopped(sandbox, bot, tab):
    slack, client = sandbox.slack, bot.client
    await tab.say("tell me a story")
    root = slack.messages(GENERAL)[-1]
    await client.agents_sessions_setStatus(channel_id=GENERAL, thread_ts=root.ts, status="processing")
    started = await client.chat_startStream(
        channel=GENERAL,
        thread_ts=root.ts,
        recipient_user_id=REQUESTER,
        recipient_team_id=slack.team_id,
        chunks=[task("in_progress")],
    )
    await client.chat_appendStream(
        channel=GENERAL, ts=started["ts"], chunks=[task("complete"), words("Once")]
    )
    await tab.sees("Once")
    await expect(tab.messages.get_by_role("img", name="complete")).to_be_visible()

    await tab.act_as("Bystander")
    await expect(tab.messages.get_by_role("img", name="in progress")).to_be_visible()
    await expect(tab.messages).not_to_contain_text("Once")
    await tab.press("Stop")
    await tab.sees("Once")
    await slack.until(lambda: "agent_session_stopped" in str(bot.bodies))
    assert heard(bot, "agent_session_stopped")["streaming_message_ts"] == [started["ts"]]

    await client.chat_postMessage(channel=GENERAL, thread_ts=root.ts, text="The end", blocks=FEEDBACK)
    await tab.press("Bad")
    await pressed(sandbox, bot, "down")
    await expect(tab.page.get_by_role("button", name="Bad", pressed=True)).to_be_visible()


async def test_the_tabs_tell_the_bot_and_a_home_button_decides_its_own_request(sandbox, bot, tab):
    slack = sandbox.slack
    await tab.act_as("Requester")
    await tab.visit("Home")
    await slack.until(lambda: "app_home_opened" in str(bot.bodies))
    await bot.client.views_publish(
        user_id=REQUESTER, view={"type": "home", "blocks": [approve("first"), approve("second")]}
    )
    await tab.press("Approve")
    await pressed(sandbox, bot, "second")

    await tab.page.get_by_role("link", name="Messages").click()
    await slack.until(lambda: heard(bot, "app_home_opened")["tab"] == "messages")
    prompts = [{"title": "Greet", "message": "Say hello"}]
    await bot.client.assistant_threads_setSuggestedPrompts(channel_id=slack.dm(REQUESTER), prompts=prompts)
    await tab.page.get_by_role("button", name="Greet").click()
    await expect(tab.page.locator("#place h2")).to_have_text("Thread")
    assert slack.messages(slack.dm(REQUESTER))[-1].text == "Say hello"


async def test_a_file_is_shared_and_its_message_edited_and_deleted(sandbox, bot, tab):
    slack, page, content = sandbox.slack, tab.page, b"<script>alert(1)</script>\r\n"
    await tab.visit("#general")
    await page.get_by_label("Attach files").set_input_files(
        {"name": "größe <b>.html", "mimeType": "text/html", "buffer": content}
    )
    await tab.say("read a < b")
    message = slack.messages(GENERAL)[-1]
    assert [(file.name, file.content) for file in message.files] == [("größe <b>.html", content)]
    await expect(page.locator("#attached")).to_be_empty()
    link = await page.get_by_role("link", name="größe <b>.html").evaluate("link => link.href")
    async with aiohttp.request("GET", link) as response:
        assert (response.content_type, await response.read()) == ("application/octet-stream", content)
    await bot.client.files_upload_v2(channel=GENERAL, thread_ts=message.ts, filename="a.csv", content=b"x,y")
    await tab.sees("x,y")

    await page.get_by_text("Edit or delete").click()
    await expect(page.get_by_label("New text")).to_have_value("@sayso read a < b")
    await page.get_by_label("New text").fill("@sayso read b > a")
    await tab.press("Save")
    await tab.sees("(edited)")
    assert message.text == f"<@{slack.bot_user_id}> read b &gt; a"

    await page.get_by_text("Edit or delete").click()
    await tab.press("Delete")
    await tab.sees("This message was deleted.")
    await tab.sees("a.csv")
