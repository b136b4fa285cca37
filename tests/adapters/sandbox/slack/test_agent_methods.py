"""The stand-in's agent view, streams, Home tab, files and edits, through the real Slack client and Bolt."""

import aiohttp
import pytest

from sayso.adapters.sandbox import SlackStandIn
from tests.adapters.sandbox.slack.test_delivery import CARD, Listener, over_http, plain
from tests.adapters.sandbox.slack.test_web_api import METADATA, refused

THUMBS = {
    "type": "feedback_buttons",
    "action_id": "rate",
    "positive_button": {"text": plain("Good"), "value": "up"},
    "negative_button": {"text": plain("Bad"), "value": "down"},
}
FEEDBACK = [{"type": "context_actions", "elements": [THUMBS]}]


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        slack.add_user("UANN", "ann")
        slack.add_user("UEXT", "eve", external=True)
        slack.add_channel("CHELP", "help")
        yield slack


@pytest.fixture
async def bot(slack):
    listener = Listener(slack)
    async with over_http(slack, listener):
        yield listener


@pytest.fixture
def client(bot):
    return bot.client


@pytest.fixture
def root(slack):
    return slack.post("UANN", "CHELP", "hello")


def words(text):
    return {"type": "markdown_text", "text": text}


def task(status):
    return {"type": "task_update", "id": "t1", "title": "Look up", "status": status}


async def start(slack, client, root, **arguments):
    recipient = {"recipient_user_id": "UANN", "recipient_team_id": slack.team_id}
    started = await client.chat_startStream(channel="CHELP", thread_ts=root.ts, **recipient | arguments)
    return slack.channels["CHELP"].find(started["ts"]), {"channel": "CHELP", "ts": started["ts"]}


def heard(bot, kind):
    events = [body["event"] for body in bot.bodies if "event" in body]
    return [event for event in events if kind in (event["type"], event.get("subtype"))][-1]


async def error(call):
    return (await refused(call))["error"]


@pytest.mark.parametrize("mode", ["timeline", "plan"])
async def test_a_stream_grows_and_ends_with_feedback_buttons(slack, bot, client, root, mode):
    message, at = await start(slack, client, root, chunks=[task("in_progress")], task_display_mode=mode)
    await client.chat_appendStream(**at, chunks=[task("complete"), words("Hello <!he")])
    assert message.streaming
    assert await error(client.chat_update(**at, text="x")) == "streaming_state_conflict"

    await client.chat_stopStream(**at, chunks=[words("re>")], blocks=FEEDBACK, metadata=METADATA)
    assert (message.tasks, message.pings) == ([("Look up", "complete")], ["<!here>"])
    assert (message.metadata, slack.status("CHELP", root.ts)) == (METADATA, "active")
    assert await error(client.chat_appendStream(**at, markdown_text="x")) == "message_not_in_streaming_state"

    assert await slack.click("UANN", message, "Bad")
    (action,) = bot.last("block_actions")["actions"]
    assert (action["type"], action["action_id"], action["value"]) == ("feedback_buttons", "rate", "down")


async def test_a_stream_is_refused_as_slack_refuses_it(slack, client, root):
    for arguments, expected in [
        ({"recipient_user_id": None}, "missing_recipient_user_id"),
        ({"recipient_team_id": None}, "missing_recipient_team_id"),
        ({"recipient_user_id": "UEXT"}, "user_not_found"),
        ({"chunks": [task("done")]}, "invalid_chunks"),
        ({"chunks": [words("a")], "markdown_text": "b"}, "cannot_provide_both_markdown_text_and_chunks"),
        ({"metadata": METADATA}, "invalid_arguments"),
    ]:
        assert await error(start(slack, client, root, **arguments)) == expected
    assert await error(client.chat_stopStream(channel="CHELP", ts=root.ts)) == "message_not_owned_by_app"

    message, at = await start(slack, client, root, markdown_text="é" * 5000)
    assert await error(client.chat_appendStream(**at, markdown_text="é" * 501)) == "msg_too_long"
    slack.advance(300)
    assert (message.streaming, len(message.text)) == (False, 5000)
    assert await error(client.chat_stopStream(**at)) == "message_not_in_streaming_state"
    await client.chat_delete(**at)
    assert slack.messages("CHELP") == [root]


async def test_the_stop_button_halts_streams_and_tells_the_app(slack, bot, client, root):
    message, at = await start(slack, client, root, markdown_text="Once")
    with pytest.raises(ValueError, match="no stop button"):
        await slack.press_stop("UANN", "CHELP", root.ts)
    await client.agents_sessions_setStatus(channel_id="CHELP", thread_ts=root.ts, status="processing")

    assert await slack.press_stop("UANN", "CHELP", root.ts)
    assert heard(bot, "agent_session_stopped")["streaming_message_ts"] == [message.ts]
    assert await error(client.chat_appendStream(**at, markdown_text=" upon")) == "stopped_by_user"
    assert slack.status("CHELP", root.ts) == "processing"


@pytest.mark.filterwarnings("ignore:assistant.threads.setStatus is deprecated")
async def test_statuses_and_prompts_need_an_agent_app_on_a_plan_that_has_them(slack, client, root):
    thread, prompts = {"channel_id": "CHELP", "thread_ts": root.ts}, [{"title": "Hi", "message": "Say hi"}]
    await client.assistant_threads_setSuggestedPrompts(channel_id=slack.dm("UANN"), prompts=prompts)
    assert slack.prompts("UANN") == prompts
    too_many = client.assistant_threads_setSuggestedPrompts(channel_id=slack.dm("UANN"), prompts=prompts * 5)
    assert await error(too_many) == "invalid_arguments"
    assert await error(client.agents_sessions_setStatus(**thread, status="busy")) == "invalid_arguments"

    slack.scopes.remove("assistant:write")
    assert await error(client.agents_sessions_setStatus(**thread, status="active")) == "not_authorized"
    await client.assistant_threads_setStatus(**thread, status="is thinking")
    assert slack.activity("CHELP", root.ts) == "is thinking"
    slack.advance(120)
    assert slack.activity("CHELP", root.ts) == ""

    slack.agent_features = False
    assert await error(start(slack, client, root)) == "feature_disabled"


async def test_a_click_on_the_home_tab_has_no_channel_or_message(slack, bot, client):
    assert await slack.open_home("UANN")
    assert heard(bot, "app_home_opened")["tab"] == "home"
    assert await error(client.views_publish(user_id="UANN", view={"type": "home", "blocks": FEEDBACK}))
    await client.views_publish(user_id="UANN", view={"type": "home", "blocks": CARD})

    assert await slack.click("UANN", slack.home("UANN"), "Reject")
    click = bot.last("block_actions")
    assert (click["container"]["type"], click["view"]["type"]) == ("view", "home")
    assert not click.keys() & {"channel", "message"}


async def test_a_shared_file_downloads_only_with_the_token_and_the_scope(slack, bot, client):
    async def download(token):
        headers = {"Authorization": f"Bearer {token}"}
        async with aiohttp.request("GET", file["url_private_download"], headers=headers) as response:
            return response.status, response.content_type, await response.read()

    notes = slack.add_file("my notes.txt", b"late", id_only=True)
    await slack.say("UANN", "CHELP", "see", files=[notes], table=[["order"], ["1042"]])
    event = heard(bot, "file_share")
    assert event["files"] == [{"id": notes.id, "mode": "file_access", "file_access": "check_file_info"}]
    assert event["attachments"][0]["blocks"][0]["rows"][1] == [{"type": "raw_text", "text": "1042"}]

    file = (await client.files_info(file=notes.id))["file"]
    assert await download(slack.bot_token) == (200, "text/plain", b"late")
    assert (await download("xoxb-other"))[:2] == (200, "text/html")
    slack.scopes.remove("files:read")
    assert (await download(slack.bot_token))[:2] == (200, "text/html")


async def test_an_upload_lands_in_its_thread_once(slack, client, root):
    await client.files_upload_v2(channel="CHELP", thread_ts=root.ts, filename="a.csv", content=b"a,b")
    (file,) = slack.messages("CHELP", root.ts)[1].files
    assert (file.name, file.content) == ("a.csv", b"a,b")
    assert await error(client.files_completeUploadExternal(files=[{"id": file.id}])) == "file_not_found"
    assert await error(client.files_getUploadURLExternal(filename="empty", length=0)) == "invalid_arguments"


async def test_a_person_edits_and_deletes_a_message(slack, bot, root):
    assert await slack.edit(root, "goodbye")
    change = heard(bot, "message_changed")
    assert (change["previous_message"]["text"], change["message"]["text"]) == ("hello", "goodbye")
    assert change["ts"] != change["message"]["ts"] == root.ts

    first, second = (slack.post("UANN", "CHELP", text, thread_ts=root.ts) for text in ("one", "two"))
    assert await slack.delete(first)
    assert heard(bot, "message_deleted")["deleted_ts"] == first.ts
    assert await slack.delete(root)
    assert heard(bot, "message_changed")["message"]["subtype"] == "tombstone"
    assert slack.messages("CHELP") == [root, second]
