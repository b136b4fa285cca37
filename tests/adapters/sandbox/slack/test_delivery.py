"""What a real Bolt app hears from the stand-in, over both transports."""

import asyncio
import json
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp.test_utils import TestServer as Server
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient

from sayso.adapters.sandbox import SlackStandIn
from tests.support.paths import SHARED_DATA

RECORDED = SHARED_DATA / "slack-payloads"


def plain(text):
    return {"type": "plain_text", "text": text}


CARD = [{"type": "actions", "elements": [{"type": "button", "text": plain("Reject"), "value": "r1"}]}]
REASON = {"type": "plain_text_input", "action_id": "reason", "max_length": 10}
FORM = {
    "type": "modal",
    "title": plain("Reject"),
    "submit": plain("Send"),
    "notify_on_close": True,
    "blocks": [{"type": "input", "block_id": "why", "label": plain("Why?"), "element": REASON}, *CARD],
}


class Listener:
    """A Bolt app that keeps each request, and acknowledges it with `answer` unless it is `broken`."""

    def __init__(self, slack):
        self.client = AsyncWebClient(slack.bot_token, base_url=slack.api_url)
        self.app = AsyncApp(
            name="listener",  # Without one, Bolt reads the source of the whole stack.
            client=self.client,
            signing_secret=slack.signing_secret,
            ignoring_self_events_enabled=False,
        )
        self.app.use(self.hear)
        self.requests = []
        self.answer = {}
        self.broken = False

    async def hear(self, request, ack):
        self.requests.append(request)
        if self.broken:
            raise RuntimeError("the store is down")
        return await ack(**self.answer)

    @property
    def bodies(self):
        return [request.body for request in self.requests]

    def last(self, kind):
        return [body for body in self.bodies if body["type"] == kind][-1]


@asynccontextmanager
async def over_socket(slack, listener):
    handler = AsyncSocketModeHandler(listener.app, slack.app_token, ping_interval=0.2)
    await handler.connect_async()
    await slack.until(lambda: slack.connected)
    yield
    await handler.close_async()


@asynccontextmanager
async def over_http(slack, listener):
    async with Server(listener.app.web_app()) as server:
        slack.request_url = str(server.make_url("/slack/events"))
        yield


@pytest.fixture
async def slack():
    async with SlackStandIn() as slack:
        slack.add_user("UANN", "ann")
        slack.add_user("UBEN", "ben")
        slack.add_channel("CHELP", "help")
        yield slack


@pytest.fixture(params=[over_socket, over_http])
async def bot(request, slack):
    listener = Listener(slack)
    async with request.param(slack, listener):
        yield listener


@pytest.fixture
async def card(slack, bot):
    await bot.client.chat_postMessage(channel="CHELP", text="Decide", blocks=CARD)
    (card,) = slack.messages("CHELP")
    await slack.until(lambda: card.acknowledged)
    return card


@pytest.fixture
async def modal(slack, bot, card):
    await slack.click("UANN", card, "Reject")
    await bot.client.views_open(trigger_id=bot.last("block_actions")["trigger_id"], view=FORM)
    return slack.modal("UANN")


@pytest.fixture
async def connect(slack):
    """Opens a bare socket, to see the frames that Bolt hides."""
    async with aiohttp.ClientSession() as session:

        async def connect(url=None):
            client = AsyncWebClient(base_url=slack.api_url)
            url = url or (await client.apps_connections_open(app_token=slack.app_token))["url"]
            socket = await session.ws_connect(url, autoping=False)
            return socket, await socket.receive_json()

        yield connect


async def test_a_mention_arrives_twice_under_two_event_ids(slack, bot):
    message = await slack.say("UANN", "CHELP", "<@UBOT> hi")

    events = {body["event"]["type"]: body["event"] for body in bot.bodies}
    assert message.acknowledged
    assert len({body["event_id"] for body in bot.bodies}) == 2
    assert events["message"]["ts"] == events["app_mention"]["ts"] == message.ts
    assert events["message"]["channel_type"] == "channel"
    assert "channel_type" not in events["app_mention"]


async def test_a_dm_raises_no_app_mention(slack, bot):
    await slack.say("UANN", slack.dm("UANN"), "<@UBOT> hi")

    assert [(body["event"]["type"], body["event"]["channel_type"]) for body in bot.bodies] == [
        ("message", "im")
    ]


async def test_the_app_hears_only_what_its_scopes_and_channels_allow(slack, bot):
    slack.add_channel("CAWAY", "away", joined=False)
    slack.scopes.remove("channels:history")

    assert not (await slack.say("UANN", "CAWAY", "<@UBOT> hi")).acknowledged
    await slack.say("UANN", "CHELP", "<@UBOT> hi")

    assert [body["event"]["type"] for body in bot.bodies] == ["app_mention"]


async def test_outsiders_and_other_bots_are_marked(slack, bot):
    slack.add_user("UEXT", "eve", external=True)
    slack.add_user("UCI", "ci", bot=True)
    slack.add_channel("CBOTH", "both", shared=True)

    await slack.say("UEXT", "CBOTH", "hello")
    from_other_bot = await slack.say("UCI", "CHELP", "built")

    outsider, other_bot = bot.bodies
    assert outsider["is_ext_shared_channel"]
    assert outsider["event"]["user_team"] != outsider["authorizations"][0]["team_id"] == slack.team_id
    assert other_bot["event"]["bot_id"] != slack.bot_id
    assert not from_other_bot.from_bot


async def test_the_apps_own_posts_and_edits_are_echoed(slack, bot, card):
    await bot.client.chat_update(channel="CHELP", ts=card.ts, text="Decided")
    await slack.until(lambda: len(bot.bodies) == 2)

    post, edit = (body["event"] for body in bot.bodies)
    assert post["bot_id"] == slack.bot_id
    assert (edit["previous_message"]["text"], edit["message"]["text"]) == ("Decide", "Decided")
    assert edit["ts"] != edit["message"]["ts"] == card.ts


async def test_an_unacknowledged_event_is_redelivered_but_a_click_is_not(slack, bot, card):
    bot.broken, slack.deadline = True, 0.1
    message = await slack.say("UANN", "CHELP", "hello")
    assert not message.acknowledged
    assert not await slack.click("UANN", card, "Reject")
    await slack.until(lambda: len(bot.requests) == 3)

    bot.broken, slack.deadline = False, 3
    assert await slack.redeliver()

    _echo, first, _click, retry = bot.requests
    assert retry.body["event_id"] == first.body["event_id"]
    assert retry.headers["x-slack-retry-num"] == ["1"]
    assert message.acknowledged
    assert slack.unacknowledged == []


async def test_auto_retry_delivers_once_a_socket_connects():
    async with SlackStandIn(auto_retry=True) as slack:
        slack.add_user("UANN", "ann")
        message = await slack.say("UANN", slack.dm("UANN"), "anyone there?")
        await slack.until(lambda: message.events[0].attempts > 1)
        listener = Listener(slack)

        async with over_socket(slack, listener):
            await slack.until(lambda: message.acknowledged)

        assert [body["event"]["text"] for body in listener.bodies] == ["anyone there?"]


async def test_an_outdated_card_can_be_clicked_only_through_its_snapshot(slack, bot, card):
    outdated = card.snapshot()
    await bot.client.chat_update(channel="CHELP", ts=card.ts, text="Decided")

    with pytest.raises(ValueError, match="no 'Reject' button"):
        await slack.click("UBEN", card, "Reject")
    assert await slack.click("UBEN", outdated, "Reject")

    click = bot.last("block_actions")
    assert (click["user"]["id"], click["actions"][0]["value"]) == ("UBEN", "r1")
    assert click["container"]["message_ts"] == click["message"]["ts"] == card.ts


async def test_an_ephemeral_click_has_no_message_and_one_possible_author(slack, bot):
    await bot.client.chat_postEphemeral(channel="CHELP", user="UANN", text="Decide", blocks=CARD)
    (private,) = slack.ephemerals("UANN")

    with pytest.raises(ValueError, match="only to someone else"):
        await slack.click("UBEN", private, "Reject")
    assert await slack.click("UANN", private, "Reject")
    assert "message" not in bot.last("block_actions")


async def test_a_trigger_id_works_once_and_not_for_long(slack, bot, card, modal):
    with pytest.raises(SlackApiError, match="exchanged_trigger_id"):
        await bot.client.views_open(trigger_id=bot.last("block_actions")["trigger_id"], view=FORM)

    slack.deadline = 0
    await slack.deliver(bot.last("block_actions") | {"trigger_id": "late"})
    with pytest.raises(SlackApiError, match="expired_trigger_id"):
        await bot.client.views_open(trigger_id="late", view=FORM)


async def test_a_modal_stays_open_until_its_submission_is_accepted(slack, bot, modal):
    bot.answer = {"response_action": "errors", "errors": {"why": "Say more."}}
    assert not await slack.submit("UANN", reason="no")
    assert slack.modal("UANN").shown == "Reject\nWhy?\nReject\nSay more."

    bot.answer = {}
    assert await slack.submit("UANN", reason="too much")
    assert bot.last("view_submission")["view"]["state"]["values"]["why"]["reason"]["value"] == "too much"
    assert slack.modal("UANN") is None


async def test_modals_stack_three_deep(slack, bot, modal):
    bot.answer = {"response_action": "push", "view": FORM}
    assert await slack.submit("UANN", reason="two")
    assert await slack.submit("UANN", reason="three")
    with pytest.raises(Exception, match="push_limit_reached"):
        await slack.submit("UANN", reason="four")

    bot.answer = {"response_action": "clear"}
    assert await slack.submit("UANN", reason="enough")
    assert slack.modal("UANN") is None


async def test_a_form_that_slack_would_not_send_is_not_sent(slack, modal):
    for values, complaint in [
        ({}, "required"),
        ({"reason": "x" * 11}, "0 to 10"),
        ({"other": "x"}, "no input"),
    ]:
        with pytest.raises(ValueError, match=complaint):
            await slack.submit("UANN", **values)


async def test_a_modal_is_clicked_updated_and_dismissed(slack, bot, modal):
    assert await slack.click("UANN", modal, "Reject")
    view = bot.last("block_actions")["view"]
    update = {"view_id": view["id"], "hash": view["hash"], "view": FORM | {"title": plain("Sure?")}}

    await bot.client.views_update(**update)
    assert modal.shown.startswith("Sure?")
    with pytest.raises(SlackApiError, match="hash_conflict"):
        await bot.client.views_update(**update)

    slack.dismiss("UANN")
    await slack.until(lambda: bot.bodies[-1]["type"] == "view_closed")
    with pytest.raises(SlackApiError, match="not_found"):
        await bot.client.views_update(**update)


@pytest.mark.skipif(not RECORDED.is_dir(), reason="the recorded Slack payloads are not beside the checkout")
async def test_recorded_payloads_arrive_unchanged_and_can_be_answered(slack, bot):
    recorded = [json.loads(path.read_text()) for path in sorted(RECORDED.glob("*.json"))]
    for payload in recorded:
        assert await slack.deliver(payload)
        assert bot.bodies[-1] == payload

    mention = recorded[0]["event"]
    await bot.client.chat_postMessage(channel=mention["channel"], thread_ts=mention["ts"], text="Hello")
    thread = slack.messages(mention["channel"], mention["ts"])
    assert (thread[0].text, thread[-1].text) == (mention["text"], "Hello")


@pytest.mark.parametrize("disturb", [SlackStandIn.drop_sockets, SlackStandIn.refresh_sockets])
async def test_bolt_reconnects_after_losing_its_socket(slack, disturb):
    async with over_socket(slack, Listener(slack)):
        await disturb(slack)
        await slack.until(lambda: slack.connected)

        assert [call.method for call in slack.calls].count("apps.connections.open") >= 2
        assert (await slack.say("UANN", "CHELP", "still there?")).acknowledged


async def test_a_frozen_socket_stays_open_and_says_nothing(slack, connect):
    socket, _ = await connect()
    await socket.ping(b"one")
    assert (await socket.receive()).data == b"one"

    slack.freeze_sockets()
    await socket.ping(b"two")
    message = await slack.say("UANN", "CHELP", "hello")

    assert (slack.connected, message.acknowledged) == (1, False)
    with pytest.raises(TimeoutError):
        await socket.receive(timeout=0.1)


async def test_ten_sockets_share_the_events_and_an_eleventh_is_turned_away(slack, connect):
    sockets, greetings = zip(*[await connect() for _ in range(11)], strict=True)
    assert [frame["type"] for frame in greetings] == ["hello"] * 10 + ["disconnect"]

    async def acknowledge_one(socket):
        await socket.send_json({"envelope_id": (await socket.receive_json())["envelope_id"]})

    said = asyncio.gather(*(slack.say("UANN", "CHELP", str(number)) for number in range(10)))
    await asyncio.gather(*map(acknowledge_one, sockets[:10]))
    assert all(message.acknowledged for message in await said)


async def test_a_socket_url_works_once(slack, connect):
    opened = await AsyncWebClient(base_url=slack.api_url).apps_connections_open(app_token=slack.app_token)
    await connect(opened["url"])

    with pytest.raises(aiohttp.WSServerHandshakeError):
        await connect(opened["url"])


async def test_a_change_wakes_whoever_waits_for_one(slack):
    seen = slack.version
    waiting = asyncio.create_task(slack.changed(seen))
    await asyncio.sleep(0)
    assert not waiting.done()

    await slack.say("UANN", "CHELP", "hello")

    assert await waiting > seen


async def test_a_wait_that_times_out_shows_the_workspace(slack):
    await slack.say("UANN", "CHELP", "where is my order?")

    with pytest.raises(AssertionError, match="UANN: where is my order"):
        await slack.until(lambda: slack.modal("UANN"), timeout=0)
