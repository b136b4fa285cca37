"""`check_adapter`: run a small bot on a channel, and check what the people in that channel would see."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import count
from typing import Any, Literal, Protocol, cast

from sayso.agent import Agent, Bot
from sayso.channels.inbox import Inbox, handle_request, keep_listening
from sayso.channels.protocol import ChatAdapter
from sayso.core.context.messages import Message
from sayso.core.events import Event, MessageReceived, Triggered
from sayso.core.people import DIRECT, Person, Place
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import Appended, Store, StoreUnavailable
from sayso.store.sqlite import SqliteStore
from sayso.testing.script import Call, Line, ScriptedModel
from sayso.tools.approval import Approval
from sayso.tools.tool import tool

_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.01
ASKER = Person(id="UASKER", name="Asker", email="asker@example.com", is_member=True)
LEAD = Person(id="ULEAD", name="Lead", email="lead@example.com", is_member=True)
GUEST = Person(id="UGUEST", name="Guest")


Shown = tuple[str, str, Sequence[str]]
"""A post's thread, its text and its buttons' labels. The thread is empty if it is for one person."""


Ability = Literal["rooms", "outsiders", "redraws", "network"]
"""What a rule may need of a channel: shared places and groups, strangers, editable posts, or lost packets."""


class StandIn(Protocol):
    """Plays a platform that has one channel, "general", which every member can read."""

    async def start(self, url: str, people: Sequence[Person], groups: Mapping[str, Sequence[str]]) -> None:
        """Take in these people, and the ids in each `@group`. The adapter's `handle` is at `url`."""

    async def say(self, person: Person, text: str, *, id: str, thread: str) -> bool:
        """Write to the bot, or deliver it again if `id` is not new. True if the adapter acknowledged it.

        `thread` is the id of the thread's first message, which may be this one.
        """

    async def press(self, person: Person, label: str) -> None:
        """Press the newest button with that label that the person can see."""

    def shown(self, person: Person) -> Sequence[Shown]:
        """All the bot's posts that the person can see, as they now stand, oldest first."""

    def lose_reply(self) -> None:
        """Show the bot's next post, but answer the adapter with an error."""


def _script(messages: Sequence[Message]) -> Line:
    """Pay on "pay MEMO APPROVER", and answer anything else with all that has been said."""
    said = [message.text.splitlines()[-1] for message in messages if message.role == "user"]
    if messages[-1].role == "tool" or messages[-1].text.startswith("[Result"):
        return "Finished"
    match said[-1].split():
        case ["pay", memo, approver]:
            return Call("pay", memo=memo, approver=approver.replace("(at)", "@"))
        case _:
            return f"Heard {' then '.join(said)}"


async def _no_turns() -> int:
    return 0


class _ContractBot:
    """A small bot on the real runtime. It also wraps the store, so that a rule can take that down."""

    def __init__(self, store: Store, stand_in: StandIn, lacks: Collection[Ability], lead: str) -> None:
        self.stand_in, self.lacks, self.lead = stand_in, lacks, lead.replace("@", "(at)")
        self.paid: list[str] = []
        self._store, self._store_is_down = store, False
        self._ahead, self._ids = timedelta(), count(1)

        @tool(approval=Approval(by=lambda approver: approver, sms=True))
        async def pay(memo: str, approver: str) -> None:
            self.paid.append(memo)

        model = ScriptedModel(_script, _no_turns)
        self.runtime = Runtime(
            bot=Bot(Agent("contract", tools=[pay])),
            model_for=lambda agent: model,
            store=cast(Store, self),
            limits=Limits(),
            redact=lambda text: text,
            now=lambda: datetime.now(UTC) + self._ahead,
        )
        self._worker = Worker(self.runtime)

    def __getattr__(self, name: str) -> Any:
        """Stand in for the store: every method but `append` is the real store's."""
        return getattr(self._store, name)

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        if self._store_is_down:
            raise StoreUnavailable("The contract has taken the store down.")
        return await self._store.append(thread_id, events, expect=expect)

    @contextmanager
    def store_down(self) -> Iterator[None]:
        self._store_is_down = True
        try:
            yield
        finally:
            self._store_is_down = False

    def new_id(self) -> str:
        return f"contract{next(self._ids)}"

    async def say(self, person: Person, text: str, *, thread: str = "") -> str:
        """Write to the bot, and return the thread."""
        id = self.new_id()
        if not await self.stand_in.say(person, text, id=id, thread=thread or id):
            raise AssertionError(f"{text!r} was not acknowledged")
        return thread or id

    async def settle(self, *, seconds: float = 0) -> None:
        """Move the clock on, and do all that is due."""
        self._ahead += timedelta(seconds=seconds)
        while await self._worker.sweep():
            await self._worker.idle()

    def seen(self, person: Person, text: str) -> list[Shown]:
        return [shown for shown in self.stand_in.shown(person) if text in shown[1]]

    async def sees(self, person: Person, text: str) -> Shown:
        await self.until(lambda: self.seen(person, text), f"{person.name} never saw {text!r}")
        return self.seen(person, text)[-1]

    async def until(self, condition: Callable[[], object], otherwise: str) -> None:
        """Work until the condition holds. A platform may hand an event over a while after it happened."""
        for _ in range(round(_PATIENCE_SECONDS / _POLL_SECONDS)):
            await self.settle()
            if condition():
                return
            await asyncio.sleep(_POLL_SECONDS)
        raise AssertionError(otherwise)


Serve = Callable[[Runtime], AbstractAsyncContextManager[str]]
"""Adds one adapter to the runtime, listens for it, and yields the URL at which it does."""


async def check_adapter(adapter: ChatAdapter, stand_in: StandIn) -> None:
    """Run a small bot on the adapter. Raises AssertionError, naming each rule that it breaks."""
    await check_channel(partial(_served, adapter), stand_in)


async def check_channel(
    serve: Serve, stand_in: StandIn, *, lacks: Collection[Ability] = (), lead: str = "lead@example.com"
) -> None:
    """Check every rule that needs nothing which the channel `lacks`. Email, for example, cannot redraw.

    `lead` is how a rule names the approver, where it does not use their group.
    """
    problems, store = [], await SqliteStore.open(None)
    try:
        bot = _ContractBot(store, stand_in, lacks, lead)
        async with serve(bot.runtime) as url:
            await stand_in.start(url, [ASKER, LEAD, GUEST], {"@leads": [LEAD.id]})
            for rule in (rule for rule, needs in _RULES.items() if needs not in lacks):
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
    """Add an adapter to the runtime, listen for it, and yield the URL of its `handle`."""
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


async def a_conversation_stays_in_its_thread(bot: _ContractBot) -> None:
    thread = await bot.say(ASKER, "one")
    await bot.sees(ASKER, "Heard one")
    await bot.say(ASKER, "two", thread=thread)
    where, _, _ = await bot.sees(ASKER, "Heard one then two")
    _require(where == thread, "the answer was posted elsewhere")


async def a_message_delivered_twice_is_answered_once(bot: _ContractBot) -> None:
    thread = await bot.say(ASKER, "again")
    await bot.sees(ASKER, "Heard again")
    _require(
        await bot.stand_in.say(ASKER, "again", id=thread, thread=thread), "the copy was not acknowledged"
    )
    await bot.settle()
    _require(len(bot.seen(ASKER, "Heard again")) == 1, "it was answered twice")


async def only_what_is_stored_is_acknowledged(bot: _ContractBot) -> None:
    id = bot.new_id()
    with bot.store_down():
        _require(
            not await bot.stand_in.say(ASKER, "later", id=id, thread=id), "a lost message was acknowledged"
        )
    await bot.stand_in.say(ASKER, "later", id=id, thread=id)
    await bot.sees(ASKER, "Heard later")


async def only_an_approver_decides_a_card(bot: _ContractBot) -> None:
    await bot.say(ASKER, f"pay rent {bot.lead if 'rooms' in bot.lacks else '(at)leads'}")
    _, text, buttons = await bot.sees(LEAD, "rent")
    _require(list(buttons) == ["Approve", "Reject"], f"the card's buttons are {buttons}")
    _require("memo" in text.lower() and "approver" in text.lower(), "the card lacks an argument")
    if "rooms" not in bot.lacks:  # Otherwise only an approver is shown the card.
        await bot.stand_in.press(ASKER, "Approve")
        await bot.sees(ASKER, "not allowed to decide")
        _require(not bot.seen(LEAD, "not allowed to decide"), "others saw what was for one person")
    _require(not bot.paid, "the tool ran before it was approved")
    await bot.stand_in.press(LEAD, "Approve")
    await bot.until(lambda: "rent" in bot.paid, "the approved tool did not run")
    await bot.sees(LEAD, "Approved by")
    has_buttons = any(buttons for _, _, buttons in bot.seen(LEAD, "rent"))
    _require("redraws" in bot.lacks or not has_buttons, "the decided card still has buttons")


async def an_outsider_sees_no_card(bot: _ContractBot) -> None:
    await bot.say(GUEST, f"pay bonus {bot.lead}")
    await bot.sees(LEAD, "bonus")
    _require(not bot.seen(GUEST, "bonus"), "the guest saw it")
    await bot.stand_in.press(LEAD, "Approve")
    await bot.until(lambda: "bonus" in bot.paid, "an approver named by address could not approve")


async def a_thread_can_start_under_a_post(bot: _ContractBot) -> None:
    (name,) = bot.runtime.adapters.keys() - {DIRECT}
    message = MessageReceived(author=Person(id="schedule:test", is_member=True), text="report", via=DIRECT)
    trigger = Triggered(text="It is time", place=Place(adapter=name, channel="general"), message=message)
    await bot.runtime.receive(f"{DIRECT}:schedules:test", trigger)
    await bot.sees(ASKER, "It is time")
    thread, _, _ = await bot.sees(ASKER, "Heard report")
    await bot.say(ASKER, "more", thread=thread)
    await bot.sees(ASKER, "Heard report then more")


async def a_post_whose_reply_is_lost_appears_once(bot: _ContractBot) -> None:
    bot.stand_in.lose_reply()
    await bot.say(ASKER, "echo")
    await bot.sees(ASKER, "Heard echo")
    await bot.settle(seconds=60)
    _require(len(bot.seen(ASKER, "Heard echo")) == 1, "it was posted twice")


_RULES: dict[Callable[[_ContractBot], Awaitable[None]], Ability | None] = {
    a_conversation_stays_in_its_thread: None,
    a_message_delivered_twice_is_answered_once: "network",
    only_what_is_stored_is_acknowledged: "network",
    only_an_approver_decides_a_card: None,
    an_outsider_sees_no_card: "outsiders",
    a_thread_can_start_under_a_post: "rooms",
    a_post_whose_reply_is_lost_appears_once: "network",  # Last, because it moves the clock.
}
