"""The test request that `--live` sends. It belongs to no tool, and no worker touches its thread.

Beside a running bot the thread is in the bot's store, and the bot stores the answer in it. Otherwise it is in
memory, and this process listens for that one answer.
"""

import asyncio
import os
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NoReturn, TypeVar

from sayso.adapters.app.background import is_anyone_listening
from sayso.adapters.app.channels import Service
from sayso.adapters.app.loading import default_bot
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import has_store, open_store
from sayso.adapters.cli.doctor.findings import DEADLINE_SECONDS, Finding, ok
from sayso.adapters.http.server import Http
from sayso.agent import Agent
from sayso.channels.progress import Progress
from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card
from sayso.core.approvals.requests import Action, Policy, Request
from sayso.core.delivery.outbox import Delivery
from sayso.core.events import ApprovalAsked, Event, HumanRequested, HumanResponse, Paused, Resumed, StepFailed
from sayso.core.people import DIRECT, Person, Place
from sayso.core.thread import Thread
from sayso.runtime.redact import Redactor
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.sending import deliver
from sayso.store.protocol import Appended, Store
from sayso.store.sqlite import SqliteStore
from sayso.store.threads import current

T = TypeVar("T")

_POLL_SECONDS = 0.2
_DOCTOR = Person(id="doctor", name="sayso doctor", is_member=True)
_ACTION = Action(tool="live_check", summary="A test of this bot's set-up. Nothing runs, whatever you decide.")
_MARGIN = timedelta(minutes=5)
"""For the steps before and after the wait."""


@dataclass(kw_only=True)
class _ProbeRuntime(Runtime):
    """A runtime that stores only the probe's events. It refuses others, so that they are sent again."""

    thread_id: str
    refusal: Callable[[str], Exception]

    async def receive(self, thread_id: str, event: Event, *, expect: int | None = None) -> Appended:
        if thread_id != self.thread_id:
            raise self.refusal("it is for the bot, and only `sayso doctor` is listening")
        return await super().receive(thread_id, event, expect=expect)


@dataclass
class Probe:
    runtime: Runtime
    thread: Thread
    card: Card
    seconds: float
    beside_a_bot: bool
    delivery: Delivery | None = None

    @property
    def way_in(self) -> Finding:
        if self.beside_a_bot:
            return ok("A bot is running on this store, so the answer comes through it.")
        return ok("No bot is running on this store, so doctor listens for the answer itself.")

    async def send(self, place: Place) -> str:
        """Send the card, and return its receipt."""
        key = self.card.request.key
        delivery = Delivery(id="card", place=place, content=key, since=self.runtime.now())
        sent = await deliver(self.runtime, self.thread, delivery, self.card, Progress())
        self.delivery = replace(delivery, ref=sent.ref, drawn=self.card.state)
        return sent.ref

    async def redraw(self, verdict: str, *, by: str = "") -> None:
        assert self.delivery is not None
        closed = replace(self.card, verdict=verdict, decided_by=by, progress="This was only a test.")
        await deliver(self.runtime, self.thread, self.delivery, closed, Progress())

    @asynccontextmanager
    async def connected(self, channel: Service, settings: Settings, *, on_port: bool) -> AsyncIterator[None]:
        """Start the channel. It listens only if no bot does, and takes `PORT` only if events come there."""
        if self.beside_a_bot:
            async with channel(self.runtime, settings, None):
                yield
            return
        http = Http(self.runtime, settings if on_port else settings.model_copy(update={"port": 0}))

        async def is_ready() -> bool:
            return all(check() for check in http.checks.values())

        async with channel(self.runtime, settings, http), http.serving():
            await until(is_ready)
            yield

    async def answer(self) -> HumanResponse | StepFailed | None:
        """Wait for the first response or bounce. Return None if neither comes in time."""

        async def look() -> HumanResponse | StepFailed | None:
            news = await self.runtime.store.read(self.thread.id, after=self.thread.seq)
            return next((event for event in news if isinstance(event, HumanResponse | StepFailed)), None)

        with suppress(TimeoutError):
            return await until(look, seconds=self.seconds)
        return None


async def until(look: Callable[[], Awaitable[T | None]], *, seconds: float = DEADLINE_SECONDS) -> T:
    async with asyncio.timeout(seconds):
        while True:
            if found := await look():
                return found
            await asyncio.sleep(_POLL_SECONDS)


@asynccontextmanager
async def open_probe(
    settings: Settings, *, by: str, seconds: float, refusal: Callable[[str], Exception]
) -> AsyncIterator[Probe]:
    """Open a test request for `by` to answer. Its thread is erased afterwards.

    Args:
        refusal: The error that makes the channel leave an event unacknowledged.
    """
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings)) if has_store(settings) else None
        beside_a_bot = store is not None and await is_anyone_listening(store)
        if store is None or not beside_a_bot:
            store = await SqliteStore.open(None)
            stack.push_async_callback(store.close)
        name = secrets.token_hex(8)
        thread_id = Place(adapter=DIRECT, channel=_DOCTOR.id, thread=name).id
        runtime = _ProbeRuntime(
            bot=default_bot(),
            model_for=_no_model,
            store=store,
            limits=settings,
            redact=Redactor(os.environ),
            thread_id=thread_id,
            refusal=refusal,
        )
        policy = Policy(by=(by,), expires=timedelta(seconds=seconds))
        request = Request(id=name, kind="external", policy=policy, action=_ACTION)
        stack.push_async_callback(_erase, store, thread_id)
        await _begin(runtime, thread_id, request)
        thread = await current(store, thread_id)
        shown = replace(card(thread, request.key), quote="Does this reach you, and your answer reach me?")
        yield Probe(runtime, thread, shown, seconds, beside_a_bot)


def _no_model(agent: Agent) -> NoReturn:
    raise AssertionError("A live check asks no model.")


async def _begin(runtime: Runtime, thread_id: str, request: Request) -> None:
    """Write the request, under a lease that keeps workers off. A lease needs a log, hence the pause."""
    await runtime.record(thread_id, Paused(author=_DOCTOR))
    end = runtime.now() + request.policy.expires + _MARGIN

    async def lease() -> bool:
        return await runtime.store.lease(thread_id, _DOCTOR.id, now=runtime.now(), until=end) != "refused"

    await until(lease)
    await runtime.record(
        thread_id,
        Resumed(author=_DOCTOR),
        ApprovalAsked(author=_DOCTOR, request=request.id, action=_ACTION, policy=request.policy),
        # With no place, a worker that inherits the thread from a killed doctor closes it without a word.
        HumanRequested(request=request, places=()),
    )


async def _erase(store: Store, thread_id: str) -> None:
    await store.release(thread_id, _DOCTOR.id, seen=None, wake_at=None)
    await store.erase(thread_id, expect=None, keep=_MARGIN)
