"""A simulated deployment for tests, whose worker process can crash at a chosen write and start again."""

import asyncio
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, cast
from urllib.parse import unquote

from sayso.agent import Bot
from sayso.core.approvals.requests import Decision, Request
from sayso.core.events import (
    CalledBack,
    Event,
    HaltLifted,
    HumanResponse,
    MessageReceived,
    Paused,
    Resumed,
    ToolStarted,
)
from sayso.core.people import Person
from sayso.core.reduce import fold, reduce
from sayso.core.thread import Thread
from sayso.runtime.callbacks import call_back
from sayso.runtime.limits import Limits
from sayso.runtime.redact import Redactor
from sayso.runtime.resolved_agent import open_resources
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import Appended, Store
from sayso.store.sqlite import SqliteStore
from sayso.testing.channel import THREAD, Channel, person
from sayso.testing.script import Call, Script, ScriptedModel
from sayso.tools import user_code
from sayso.tools.results import ResultReader
from sayso.tools.tool import Tool

_MOST_THREADS = 10_000


_FROM_OUTSIDE = (MessageReceived, HumanResponse, CalledBack, Paused, Resumed, HaltLifted)


class Deployment:
    """The store, the clock, the model and the channel, which outlive a crash, and the current `Process`."""

    store: SqliteStore
    _process: "Process"

    def __init__(self, script: Script, approvers: Sequence[str], channel: Channel) -> None:
        self.now = datetime(2030, 1, 7, 9, tzinfo=UTC)
        self.channel = channel
        self.model = ScriptedModel(script, self.turns)
        self.limits = Limits()
        self.ran: list[Call] = []
        self.place = THREAD
        self._known: dict[str, Thread] = {}
        self._logs: dict[str, list[Event]] = {}
        self.writes: list[tuple[str, int]] = []
        """The thread and the number of events of each write, in order."""
        self.dies_at: Callable[[str], bool] = lambda moment: False
        self._approvers = tuple(approvers)
        self._lifespan = AsyncExitStack()

    async def open(self, bot: Bot) -> None:
        self.store = await SqliteStore.open(None)
        await self._boot(bot)

    async def close(self) -> None:
        await self._shut_down()
        await self.store.close()

    async def restart(self, bot: Bot | None = None) -> None:
        await self._shut_down()
        await self._boot(bot or self.bot)

    async def _boot(self, bot: Bot) -> None:
        self.bot, self._redact = bot, Redactor(os.environ, bot.model_secrets)
        await self.store.expire_leases()
        runtime = Runtime(
            bot=bot,
            model_for=lambda agent: self.model,
            store=self.store,
            limits=self.limits,
            redact=self._redact,
            approvers=self._approvers,
            adapters={self.channel.name: self.channel},
            resources=await self._lifespan.enter_async_context(open_resources(bot, self.store)),
            now=lambda: self.now,
        )
        self._process = Process(runtime, self.ran, self.writes, dies_at=lambda moment: self.dies_at(moment))

    async def _shut_down(self) -> None:
        await self._process.kill()
        await self._lifespan.aclose()

    @property
    def tools(self) -> dict[str, Tool[..., Any]]:
        return {
            name: tool for agent in self.bot.agents for name, tool in self.runtime.agent(agent).tools.items()
        }

    async def turns(self) -> int:
        await self._refresh()
        return sum(thread.context.turns for thread in self._known.values() if not thread.runs.stage)

    async def _refresh(self) -> None:
        """Read the new events of every thread."""
        for thread_id in reversed(await self.store.threads(limit=_MOST_THREADS)):
            thread = self._known.get(thread_id) or fold(thread_id, ())
            events = await self.store.read(thread_id, after=thread.seq)
            self._known[thread_id] = functools.reduce(reduce, events, thread)
            self._logs.setdefault(thread_id, [])[thread.seq :] = events

    @property
    def thread(self) -> Thread:
        return self._known.get(self.place.id) or fold(self.place.id, ())

    @property
    def events(self) -> list[Event]:
        return self._logs.get(self.place.id, [])

    @property
    def family(self) -> list[Thread]:
        """The conversation's thread, and its children."""
        return [thread for thread in self._known.values() if thread.place == self.place]

    @property
    def runtime(self) -> Runtime:
        return self._process.runtime

    async def receive(self, *events: Event) -> None:
        """Store all the events, and then do the work. A response goes to its request's thread."""
        runtime = self.runtime
        hint, runtime.hint = runtime.hint, lambda thread_id: None
        for event in events:
            key = (event.request, event.revision) if isinstance(event, HumanResponse) else None
            asking = (
                thread_id for thread_id, thread in self._known.items() if key in thread.approvals.requests
            )
            await runtime.receive(next(asking, self.place.id), event)
        runtime.hint = hint
        await self.settle()

    async def call_back(self, url: str, text: str, *, ok: bool) -> None:
        *_, thread_id, token = url.split("/")
        if not await call_back(self.runtime, unquote(thread_id), token, text, ok=ok):
            raise AssertionError("That call already has its outcome.")
        await self.settle()

    async def advance(self, to: datetime) -> None:
        """Move the clock, and stop at each timer on the way."""
        while due := await self.store.due(to, limit=1):
            self.now = max(self.now, datetime.fromtimestamp(due[0][1], UTC))
            await self.settle()
        self.now = max(self.now, to)

    async def settle(self) -> None:
        """Do all that is due, and recover if the process crashes."""
        survived = await self._process.work()
        await self._refresh()
        if mistake := self.model.mistake:
            self.model.mistake = None
            raise mistake
        if not survived:
            await self._recover()

    async def _recover(self) -> None:
        """Restart, and answer the card of each action in doubt according to whether it really happened."""
        happened = self._process.last_effect_happened
        calls = [(thread.id, call) for thread in self.family for call in thread.calls.unfinished]
        cut_short = [(where, call) for where, call in calls if call.phase == "running" and not call.read_only]
        await self.restart()
        await self.settle()
        for thread_id, call in cut_short:
            assert call.attempt is not None
            await self.advance(call.attempt.deadline)
            for asked in self._known[thread_id].approvals.open:
                if asked.request.kind == "doubt" and asked.request.call == call.id:
                    named = (person(name) for entry in asked.by for name in self.channel.members(entry))
                    approver = next(one for one in named if not asked.bars(one))
                    await self.receive(response(asked.request, approver, "answer" if happened else "approve"))


class Process:
    """One worker process. It wraps the store to crash at a write, and the tools to record calls."""

    def __init__(
        self,
        runtime: Runtime,
        ran: list[Call],
        writes: list[tuple[str, int]],
        *,
        dies_at: Callable[[str], bool],
    ) -> None:
        """`dies_at` is asked just before and just after each write, with a description of that moment."""
        self._store = runtime.store
        self._ran = ran
        self._writes = writes
        self._dies_at = dies_at
        self._dead = asyncio.Event()
        self._no_effect_in_flight = asyncio.Event()
        self._no_effect_in_flight.set()
        self.last_effect_happened = False
        self.runtime = replace(
            runtime, bot=runtime.bot.with_tools(self._observed), store=cast(Store, self), background=set()
        )
        self._worker = Worker(self.runtime)
        self.runtime.hint = self._worker.offer

    def __getattr__(self, name: str) -> Any:
        """Stand in for the store: every method but `append` is the real store's."""
        return getattr(self._store, name)

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        event = events[0]
        if isinstance(event, _FROM_OUTSIDE):
            return await self._write(thread_id, events, expect)
        await self._crash_point(f"before {event.type}")
        appended = await self._write(thread_id, events, expect)
        if appended == "written" and isinstance(event, ToolStarted) and not event.read_only:
            self.last_effect_happened = False
        await self._crash_point(f"after {event.type}")
        return appended

    async def _write(self, thread_id: str, events: Sequence[Event], expect: int | None) -> Appended:
        appended = await self._store.append(thread_id, events, expect=expect)
        if appended == "written":
            self._writes.append((thread_id, len(events)))
        return appended

    async def _crash_point(self, moment: str | None) -> None:
        """Hang for good if the process is dead, or is to die at this moment."""
        if self._dead.is_set() or (moment and self._dies_at(moment)):
            self._dead.set()
            await asyncio.Future()

    def _observed(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        async def observe(**values: Any) -> Any:
            await self._crash_point(None)
            if not tool.read_only:
                self._no_effect_in_flight.clear()
            try:
                # Read here, so that a call has run only once its generator has.
                room = self.runtime.result_excerpt().reads
                result = await user_code.call(
                    tool.function, values, ResultReader(room, exhaust=not tool.read_only)
                )
            finally:
                if not tool.read_only:
                    self._no_effect_in_flight.set()
            not_arguments = (tool.context_name, "result" if tool.undo_context else "")
            self._ran.append(Call(tool.name, **{k: v for k, v in values.items() if k not in not_arguments}))
            self.last_effect_happened = self.last_effect_happened or not tool.read_only
            return result

        return replace(tool, function=observe)

    async def work(self) -> bool:
        """Do all that is due. Return False if the process died instead."""

        async def until_idle() -> None:
            await self._worker.idle()
            while await self._worker.sweep():
                await self._worker.idle()

        working, dying = self.runtime.spawn(until_idle()), self.runtime.spawn(self._dead.wait())
        await asyncio.wait([working, dying], return_when=asyncio.FIRST_COMPLETED)
        if not self._dead.is_set():
            dying.cancel()
            working.result()
            return True
        # Crashes fall on step boundaries, so that whether an effect happened is always known.
        await self._no_effect_in_flight.wait()
        await self.kill()
        return False

    async def kill(self) -> None:
        self.runtime.stopping = True
        tasks = list(self.runtime.background)
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


def response(request: Request, person: Person, decision: Decision, **content: Any) -> HumanResponse:
    """Return the event for a person's press of a button on a request's card."""
    return HumanResponse(
        author=person,
        request=request.id,
        revision=request.revision,
        decision=decision,
        reply_to=THREAD.model_copy(update={"only_for": person.id}),
        **content,
    )
