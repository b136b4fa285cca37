"""What every chat channel must do, checked from the side of the people in it."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from functools import partial

from sayso.channels.inbox import Inbox, handle_request, keep_listening
from sayso.channels.protocol import ChatAdapter
from sayso.core.events import MessageReceived, Triggered
from sayso.core.people import DIRECT, Person, Place
from sayso.runtime.runtime import Runtime
from sayso.store.sqlite import SqliteStore
from sayso.testing.rehearsal import Rehearsal
from sayso.testing.stand_in import StandIn

ASKER = Person(id="UASKER", name="Asker", email="asker@example.com", is_member=True)
LEAD = Person(id="ULEAD", name="Lead", email="lead@example.com", is_member=True)
GUEST = Person(id="UGUEST", name="Guest")

Serve = Callable[[Runtime], AbstractAsyncContextManager[str]]
"""Adds one adapter to the runtime, listens for it, and yields the URL at which it does."""


async def check_adapter(adapter: ChatAdapter, stand_in: StandIn) -> None:
    """Run a small bot on the adapter. Raises AssertionError, naming each rule that it breaks."""
    await check_channel(partial(_served, adapter), stand_in)


async def check_channel(serve: Serve, stand_in: StandIn) -> None:
    problems, store = [], await SqliteStore.open(None)
    try:
        bot = Rehearsal(store, stand_in)
        async with serve(bot.runtime) as url:
            await stand_in.start(url, [ASKER, LEAD, GUEST], {"@leads": [LEAD.id]})
            for rule in _RULES:
                try:
                    await rule(bot)
                except AssertionError as error:
                    problems.append(f"{rule.__name__.replace('_', ' ').capitalize()}: {error}.")
    finally:
        await store.close()
    if problems:
        raise AssertionError("\n".join(["The adapter breaks its contract:", *problems]))


@asynccontextmanager
async def _served(adapter: ChatAdapter, runtime: Runtime) -> AsyncIterator[str]:
    from aiohttp import web  # Here, so that other tests need not load it.
    from aiohttp.test_utils import TestServer

    runtime.adapters[adapter.name] = adapter
    inbox, path, app = Inbox(adapter, runtime.host), f"/adapters/{adapter.name}", web.Application()
    app.router.add_route("*", path, partial(handle_request, adapter, inbox))
    async with adapter, aclosing(runtime.host.background), TestServer(app) as server:
        listening = asyncio.create_task(keep_listening(adapter, inbox))
        try:
            yield str(server.make_url(path))
        finally:
            listening.cancel()
            await asyncio.wait([listening])


def _require(holds: object, otherwise: str) -> None:
    if not holds:
        raise AssertionError(otherwise)


async def a_conversation_stays_in_its_thread(bot: Rehearsal) -> None:
    thread = await bot.say(ASKER, "one")
    await bot.sees(ASKER, "Heard one")
    await bot.say(ASKER, "two", thread=thread)
    where, _, _ = await bot.sees(ASKER, "Heard one then two")
    _require(where == thread, "the answer was posted elsewhere")


async def a_message_delivered_twice_is_answered_once(bot: Rehearsal) -> None:
    thread = await bot.say(ASKER, "again")
    await bot.sees(ASKER, "Heard again")
    _require(
        await bot.stand_in.say(ASKER, "again", id=thread, thread=thread), "the copy was not acknowledged"
    )
    await bot.settle()
    _require(len(bot.seen(ASKER, "Heard again")) == 1, "it was answered twice")


async def only_what_is_stored_is_acknowledged(bot: Rehearsal) -> None:
    id = bot.new_id()
    with bot.store_down():
        _require(
            not await bot.stand_in.say(ASKER, "later", id=id, thread=id), "a lost message was acknowledged"
        )
    await bot.stand_in.say(ASKER, "later", id=id, thread=id)
    await bot.sees(ASKER, "Heard later")


async def only_an_approver_decides_a_card(bot: Rehearsal) -> None:
    await bot.say(ASKER, "pay rent (at)leads")
    _, text, buttons = await bot.sees(LEAD, "rent")
    _require(list(buttons) == ["Approve", "Reject"], f"the card's buttons are {buttons}")
    _require("memo" in text and "approver" in text, "the card lacks an argument")
    await bot.stand_in.press(ASKER, "Approve")
    await bot.sees(ASKER, "not allowed to decide")
    _require(not bot.seen(LEAD, "not allowed to decide"), "others saw what was for one person")
    await bot.stand_in.press(LEAD, "Approve")
    await bot.until(lambda: "rent" in bot.paid, "the approved tool did not run")
    await bot.sees(LEAD, "Approved by")
    _require(
        not any(buttons for _, _, buttons in bot.seen(LEAD, "rent")), "the decided card still has buttons"
    )


async def an_outsider_sees_no_card(bot: Rehearsal) -> None:
    await bot.say(GUEST, "pay bonus lead(at)example.com")
    await bot.sees(LEAD, "bonus")
    _require(not bot.seen(GUEST, "bonus"), "the guest saw it")
    await bot.stand_in.press(LEAD, "Approve")
    await bot.until(lambda: "bonus" in bot.paid, "an approver named by address could not approve")


async def a_thread_can_start_under_a_post(bot: Rehearsal) -> None:
    (name,) = bot.runtime.adapters.keys() - {DIRECT}
    message = MessageReceived(author=Person(id="schedule:test", is_member=True), text="report", via=DIRECT)
    trigger = Triggered(text="It is time", place=Place(adapter=name, channel="general"), message=message)
    await bot.runtime.receive(f"{DIRECT}:schedules:test", trigger)
    await bot.sees(ASKER, "It is time")
    thread, _, _ = await bot.sees(ASKER, "Heard report")
    await bot.say(ASKER, "more", thread=thread)
    await bot.sees(ASKER, "Heard report then more")


async def a_post_whose_reply_is_lost_appears_once(bot: Rehearsal) -> None:
    bot.stand_in.lose_reply()
    await bot.say(ASKER, "echo")
    await bot.sees(ASKER, "Heard echo")
    await bot.settle(seconds=60)
    _require(len(bot.seen(ASKER, "Heard echo")) == 1, "it was posted twice")


_RULES = (
    a_conversation_stays_in_its_thread,
    a_message_delivered_twice_is_answered_once,
    only_what_is_stored_is_acknowledged,
    only_an_approver_decides_a_card,
    an_outsider_sees_no_card,
    a_thread_can_start_under_a_post,
    a_post_whose_reply_is_lost_appears_once,  # Last, because it moves the clock.
)
