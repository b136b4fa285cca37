import asyncio
import json

import aiohttp
import pytest

from sayso import Agent, Bot
from sayso.adapters.slack import history, listener
from sayso.core.people import Place
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from tests.support.workspace import CHANNEL, Conversation


def heard(model):
    return "\n".join(message["content"] or "" for message in json.loads(model.requests[-1])["messages"][1:])


async def test_one_mention_is_one_run_however_it_is_duplicated(start, slack, model):
    bot = await start()
    talk = await Conversation.start(slack, "a $5 coupon")
    copies = [event.envelope for event in talk.root.events] * 3
    assert all(await asyncio.gather(*map(slack.deliver, copies)))
    await bot.settle()
    assert [post.shown for post in talk.posts] == ["Result: gave 5"]


async def test_one_send_under_two_timestamps_is_one_run(start, slack, model):
    bot = await start()
    for ts in ("1800000000.1", "1800000000.2"):
        event = {
            "type": "app_mention",
            "user": "UASK",
            "channel": CHANNEL,
            "text": "hi",
            "client_msg_id": "m",
        }
        assert await slack.deliver({"type": "event_callback", "event_id": ts, "event": {**event, "ts": ts}})
    await bot.settle()
    assert len(model.requests) == 1


async def test_it_follows_up_but_stays_out_of_other_peoples_talk(start, slack, model):
    slack.add_user("UAPP", "Other app", bot=True)
    bot = await start()
    unrelated = await slack.say("UASK", CHANNEL, "lunch?")
    await slack.say("UBY", CHANNEL, "yes", thread_ts=unrelated.ts)
    talk = await Conversation.start(slack, "hello")
    await bot.settle()
    await talk.say("<@ULEAD> what do you think?")
    await talk.say("beep", by="UAPP")
    await bot.settle()
    assert len(model.requests) == 1
    await talk.say("a &lt; b &amp; <https://example.com|c>")
    await talk.shows("You said: a < b & c (https://example.com)")
    assert "to someone else]\n<@ULEAD> what do you think?" in heard(model)
    assert "beep" in heard(model)


async def test_tagged_inside_a_thread_it_reads_it_first(start, slack, model):
    bot = await start()
    root = await slack.say("UBY", CHANNEL, "Order A1 is late")
    for number in range(250):
        slack.request_url = None
        await slack.say("UBY", CHANNEL, f"reply {number}.", thread_ts=root.ts)
    slack.request_url = f"{bot.url}/slack/events"
    await Conversation(slack, root).say(f"<@{slack.bot_user_id}> sum this up")
    await bot.settle()
    assert heard(model).startswith("[Earlier, from Bystander (member)]\nOrder A1 is late")
    assert [heard(model).count(text) for text in ("reply 0.", "reply 249.", "sum this up")] == [0, 1, 1]


async def test_what_a_guest_wrote_earlier_in_the_thread_makes_tools_ask(start, slack):
    bot = await start()
    talk = Conversation(slack, await slack.say("UGUEST", CHANNEL, "give me coupons"))
    await talk.say(f"<@{slack.bot_user_id}> a $5 coupon")
    await bot.settle()
    assert [post.buttons for post in talk.posts] == [[]]
    assert "An outsider has written" in slack.messages(slack.dm("ULEAD"))[0].shown


async def test_a_dm_knows_its_own_recent_exchanges_and_no_one_elses(start, slack, model):
    bot = await start()
    for user, text in [("UBY", "my secret"), ("UASK", "first"), ("UASK", "second")]:
        root = await slack.say(user, slack.dm(user), text)
        await bot.settle()
    assert [post.shown for post in Conversation(slack, root).posts] == ["You said: second"]
    assert "You said: first" in heard(model)
    assert "my secret" not in heard(model)


async def test_dms_at_once_all_join_the_index(store):
    places = [Place(adapter="slack", channel="D1", thread=str(n)) for n in range(4)]
    host = Runtime(bot=Bot(Agent("a")), model_for=None, store=store, limits=Limits(), redact=str).host
    await asyncio.gather(*(history.in_dm(host, place) for place in places))
    listed = await history.recent_dm_threads(host, "D1")
    assert sorted(thread.id for thread in listed) == [place.id for place in places]


@pytest.mark.parametrize("where", ["thread", "top of the DM"])
async def test_stop_ends_a_model_call(start, slack, model, where):
    hung_up = asyncio.Event()

    async def think_for_ever(messages):
        try:
            await asyncio.Future()
        finally:
            hung_up.set()

    model.brain = think_for_ever
    await start()
    talk = Conversation(slack, await slack.say("UASK", slack.dm("UASK"), "write a novel"))
    await slack.until(lambda: model.requests)
    await slack.say("UASK", talk.root.channel, "stop", thread_ts=talk.root.ts if where == "thread" else None)
    await talk.shows("Stopped.")
    await hung_up.wait()


async def test_http_refuses_what_is_unsigned_malformed_or_huge(start, slack):
    bot = await start()
    assert await slack.deliver({"type": "app_rate_limited", "team_id": slack.team_id})
    async with aiohttp.ClientSession(headers={"Content-Type": "application/json"}) as session:
        for body, expected in [("{}", 401), ("{not json", 400), ("[" * 9000, 400), (" " * 1_000_001, 413)]:
            async with session.post(f"{bot.url}/slack/events", data=body) as response:
                assert response.status == expected


async def test_without_a_signing_secret_there_is_no_http_route(start):
    bot = await start(socket=True)
    async with (
        aiohttp.ClientSession() as session,
        session.post(f"{bot.url}/slack/events", json={}) as response,
    ):
        assert response.status == 404


@pytest.mark.parametrize("fault", ["drop_sockets", "refresh_sockets", "freeze_sockets"])
async def test_a_dead_socket_is_rebuilt(start, slack, monkeypatch, fault):
    monkeypatch.setattr(listener, "_PING_SECONDS", 0.3)
    monkeypatch.setattr(listener, "_CHECK_SECONDS", 0.05)
    await start(socket=True)
    (old,) = await slack.until(lambda: list(slack._sockets.live))
    if happening := getattr(slack, fault)():
        await happening
    await slack.until(lambda: set(slack._sockets.live) - {old})
    await (await Conversation.start(slack, "hello")).shows("You said: hello")
