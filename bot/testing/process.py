"""One life of a worker process, simulated: it can die at a chosen write, and tells what its tools did."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, cast

from sayso.core.events import CalledBack, Event, HumanResponse, MessageReceived, Paused, Resumed, ToolStarted
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import Appended, Store
from sayso.testing.script import Call
from sayso.tools import calling
from sayso.tools.returned import Reader
from sayso.tools.tool import Tool

_FROM_OUTSIDE = (MessageReceived, HumanResponse, CalledBack, Paused, Resumed)


class Process:
    def __init__(self, runtime: Runtime, ran: list[Call], *, dies_at: Callable[[str], bool]) -> None:
        """`dies_at` is asked just before and just after each write, with a description of that moment."""
        self._store = runtime.store
        self._ran = ran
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
        """As the runtime's store, pass on everything but `append`."""
        return getattr(self._store, name)

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        event = events[0]
        if isinstance(event, _FROM_OUTSIDE):
            return await self._store.append(thread_id, events, expect=expect)
        await self._live_through(f"before {event.type}")
        appended = await self._store.append(thread_id, events, expect=expect)
        if appended == "written" and isinstance(event, ToolStarted) and not event.read_only:
            self.last_effect_happened = False
        await self._live_through(f"after {event.type}")
        return appended

    async def _live_through(self, moment: str | None) -> None:
        if self._dead.is_set() or (moment and self._dies_at(moment)):
            self._dead.set()
            await asyncio.Future()

    def _observed(self, tool: Tool[..., Any]) -> Tool[..., Any]:
        async def observe(**values: Any) -> Any:
            await self._live_through(None)
            if not tool.read_only:
                self._no_effect_in_flight.clear()
            try:
                # Read here, so that a call has run only once its generator has.
                room = self.runtime.result_excerpt().reads
                result = await calling.call(tool.function, values, Reader(room, exhaust=not tool.read_only))
            finally:
                if not tool.read_only:
                    self._no_effect_in_flight.set()
            self._ran.append(
                Call(tool.name, **{k: v for k, v in values.items() if k != tool.parameters.context_name})
            )
            self.last_effect_happened = self.last_effect_happened or not tool.read_only
            return result

        return replace(tool, function=observe)

    async def work(self) -> bool:
        """Do all that is due. False if the process died instead."""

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
