"""What the one configured URL is told."""

import json

import pytest
import standardwebhooks
from aiohttp import web
from aiohttp.test_utils import TestServer

from sayso import Approval, Bot
from sayso.adapters.http.api.request_events import RequestEvents
from sayso.core.events import RequestClosed
from sayso.errors import SetupError
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.mcp_client import until
from tests.support.shop import shop
from tests.support.workspace import Conversation

SECRET = "whsec_c2VjcmV0LW9mLXRoZS10ZXN0"
ASK = {"title": "Go?", "by": "ULEAD"}


class Receiver:
    def __init__(self):
        self.status, self.posts = 204, []

    async def handle(self, request):
        self.posts.append((request.headers, await request.read()))
        return web.Response(status=self.status)

    def take(self):
        """The id, the type and the status of each post since the last time."""
        posts, self.posts = [(headers["webhook-id"], json.loads(body)) for headers, body in self.posts], []
        return [(id, body["type"], body["data"]["status"]) for id, body in posts]

    async def sender(self, bot):
        """One process's, turned by hand."""
        events = RequestEvents(bot.runtime, bot.program.session, self.url, SECRET)
        await events.window()
        return events

    async def hears(self, bot, sender, seconds=0):
        await bot.settle(seconds)
        await sender.catch_up()
        return self.take()


@pytest.fixture
async def receiver():
    receiver, app = Receiver(), web.Application()
    app.router.add_post("/", receiver.handle)
    async with TestServer(app) as server:
        receiver.url = str(server.make_url("/"))
        yield receiver


async def test_events_are_signed_and_one_that_failed_is_sent_after_a_restart(start, receiver):
    with pytest.raises(SetupError, match="SAYSO_REQUEST_EVENTS_SECRET"):
        await start(SAYSO_REQUEST_EVENTS_URL=receiver.url)
    settings = {"SAYSO_REQUEST_EVENTS_URL": receiver.url, "SAYSO_REQUEST_EVENTS_SECRET": SECRET}
    bot, receiver.status = await start(**settings), 500
    request = await bot.program.post("/v1/requests", ASK)
    await until(lambda: receiver.posts)
    bot, receiver.status = await start(**settings), 204
    (first, first_body), receiver.posts = receiver.posts[0], []
    await bot.settle(5)
    await until(lambda: receiver.posts)
    headers, body = receiver.posts[0]
    assert (headers["webhook-id"], body) == (first["webhook-id"], first_body)
    assert standardwebhooks.Webhook(SECRET).verify(body, dict(headers))["data"]["id"] == request["id"]


async def test_each_event_is_sent_by_one_process_with_backoff_and_holds_up_no_other(start, receiver):
    bot = await start()
    await bot.program.post("/v1/requests", ASK | {"title": "From before it was turned on"})
    sender, other = await receiver.sender(bot), await receiver.sender(bot)
    await sender.catch_up()
    path = f"/v1/requests/{(await bot.program.post('/v1/requests', ASK))['id']}"
    assert await receiver.hears(bot, other) == []
    receiver.status = 500
    (opened,) = await receiver.hears(bot, sender)
    for _ in range(5):
        assert await receiver.hears(bot, sender, 3600) == [opened]
    receiver.status = 204
    await bot.program.post(f"{path}/withdraw")
    assert [event[1:] for event in await receiver.hears(bot, sender)] == [("request.closed", "withdrawn")]
    assert await receiver.hears(bot, sender, 30) == [(opened[0], "request.opened", "pending")]
    for _ in range(4):
        assert await receiver.hears(bot, sender, 60) == []
    assert await bot.runtime.store.shelf("api:request-events") == {}


async def test_neither_a_clock_that_comes_back_nor_a_damaged_note_silences_them(start, receiver):
    bot = await start()
    sender = await receiver.sender(bot)
    for seconds in (10**7, 60, 60, -(10**7)):
        assert await receiver.hears(bot, sender, seconds) == []
    await bot.runtime.store.put("api:request-events", '{"thr', key="damaged")
    await bot.program.post("/v1/requests", ASK)
    assert [event[1] for event in await receiver.hears(bot, sender)] == ["request.opened"]


async def test_an_agents_request_is_announced_but_not_its_fork_and_a_late_write_is_found(start, receiver):
    bot = await start()
    sender = await receiver.sender(bot)
    thread = (await bot.program.post("/v1/threads", {"text": "Give $20"}))["id"]
    await bot.settle()
    (request,) = (await bot.program.post(f"/v1/threads/{thread}/pause"))["requests"]
    await bot.program.post(f"/v1/threads/{thread}/fork")
    await bot.program.post("/v1/requests", ASK | {"quorum": 9})
    assert [event[2] for event in await receiver.hears(bot, sender)] == ["pending", "withdrawn"]

    stamped = bot.runtime.stamp(RequestClosed(request=request["id"], revision=1, closure="expired"))
    assert await receiver.hears(bot, sender, 600) == []
    await bot.runtime.store.append(thread, [stamped])
    await sender.catch_up()
    assert [event[2] for event in receiver.take()] == ["expired"]


@pytest.mark.parametrize(("finance", "end"), [("ULEAD2", "approved"), ("ULEAD", "withdrawn")])
async def test_a_staged_request_closes_once_and_only_at_its_end(start, receiver, slack, finance, end):
    bot = await start(shop(approval=Approval(by=["ULEAD"], then=[Approval(by=[finance])])))
    sender, talk = await receiver.sender(bot), await Conversation.start(slack, "a $20 coupon")
    await slack.click("ULEAD", await talk.card(), "Approve")
    heard = await receiver.hears(bot, sender)
    if end == "approved":
        assert [event[1:] for event in heard] == [("request.opened", "pending")] * 2
        await slack.click(finance, await talk.card(), "Approve")
        heard = await receiver.hears(bot, sender, 10)
    else:  # Nobody is left for the second stage.
        del heard[0]
    assert [event[1:] for event in heard] == [("request.closed", end)]


async def test_nothing_is_announced_while_a_request_is_between_stages(start, receiver, slack):
    bot = await start(shop(approval=Approval(by=["ULEAD"], then=[Approval(by=["ULEAD2"])])))
    sender, talk = await receiver.sender(bot), await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await bot.admin.post(f"/v1/threads/{talk.id}/pause")
    assert len(await receiver.hears(bot, sender)) == 1
    await slack.click("ULEAD", card, "Approve")
    assert await receiver.hears(bot, sender) == []
    await bot.admin.post(f"/v1/threads/{talk.id}/cancel")
    assert [event[1:] for event in await receiver.hears(bot, sender, 10)] == [("request.closed", "withdrawn")]


async def test_a_halt_holds_back_the_news_of_an_approval(start, receiver):
    bot = await start()
    sender, request = await receiver.sender(bot), await bot.program.post("/v1/requests", ASK)
    await halting.halt(bot.runtime, ADMIN, "An incident.", settle=0)
    await bot.admin.post(f"/v1/requests/{request['id']}/response", {"decision": "approve", "revision": 1})
    assert [event[1] for event in await receiver.hears(bot, sender)] == ["request.opened"]
    await halting.lift(bot.runtime, ADMIN)
    await bot.settle(60)
    assert [event[1:] for event in await receiver.hears(bot, sender)] == [("request.closed", "approved")]


async def test_a_pause_holds_an_approval_back_as_a_halt_does_and_both_must_end(start, receiver, slack):
    bot = await start()
    sender = await receiver.sender(bot)
    kept, refused = [await bot.program.post("/v1/requests", ASK | {"expires": "1h"}) for _ in range(2)]
    path, thread = f"/v1/requests/{kept['id']}", f"/v1/threads/{kept['thread']}"
    await receiver.hears(bot, sender)
    for request, decision in ((kept, "approve"), (refused, "reject")):
        await bot.admin.post(f"/v1/threads/{request['thread']}/pause")
        await bot.admin.post(f"/v1/requests/{request['id']}/response", {"decision": decision, "revision": 1})
    heard = await receiver.hears(bot, sender, 2 * 3600)
    assert [event[1:] for event in heard] == [("request.closed", "rejected")]
    held = await bot.program.get(path, wait=0.05)
    assert (held["status"], held["held"]) == ("pending", True)
    card, _ = slack.messages(slack.dm("ULEAD"))
    assert ("Its thread is paused" in card.shown, "Approve" in card.buttons) == (True, False)

    await halting.halt(bot.runtime, ADMIN, "An incident.", settle=0)
    await bot.admin.post(f"{thread}/resume")
    assert await receiver.hears(bot, sender) == []
    await bot.admin.post(f"{thread}/pause")
    await halting.lift(bot.runtime, ADMIN)
    assert await receiver.hears(bot, sender, 30) == []
    await bot.admin.post(f"{thread}/resume")
    assert [event[1:] for event in await receiver.hears(bot, sender)] == [("request.closed", "approved")]
    assert (await bot.program.get(path))["held"] is False


async def test_a_request_under_a_policy_closes_only_once_its_program_may_go_ahead(start, receiver):
    bot = await start(Bot(policies={"db": Approval(by="ULEAD", when=lambda rows: rows > 100)}))
    sender, ask = await receiver.sender(bot), {"title": "Tidy", "policy": "db"}
    await bot.program.post("/v1/requests", ask | {"details": {"rows": 1}})
    request = await bot.program.post("/v1/requests", ask | {"details": {"rows": 500}})
    await halting.halt(bot.runtime, ADMIN, "Incident")
    await bot.admin.post(f"/v1/requests/{request['id']}/response", {"decision": "approve", "revision": 1})
    assert [heard[1:] for heard in await receiver.hears(bot, sender)] == [("request.opened", "pending")]
    await halting.lift(bot.runtime, ADMIN)
    assert [heard[1:] for heard in await receiver.hears(bot, sender, 5)] == [("request.closed", "approved")]
