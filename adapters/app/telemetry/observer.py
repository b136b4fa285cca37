"""Stand around each step, and tell the watchers what it did. Nothing that goes wrong here reaches a step."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager

from sayso.adapters.app.telemetry.work import Attempt, Work
from sayso.core.events import ModelStarted, StepFailed, ToolStarted
from sayso.core.steps import Step
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import SETUPS

Watcher = Callable[[Work], AbstractContextManager[None]]
"""Is entered before a step, and left once `Work` says how it went. It never sees the step's exceptions."""


class Observer:
    def __init__(self, runtime: Runtime, watchers: Sequence[Watcher]) -> None:
        self._runtime = runtime
        self._watchers = watchers
        self._models: dict[str, str] = {}
        self._complaints: set[type[Exception]] = set()

    @asynccontextmanager
    async def __call__(self, thread: Thread, step: Step) -> AsyncIterator[None]:
        work, watching = Work(thread, step), ExitStack()
        for watcher in self._watchers:
            with self._harmless():
                watching.enter_context(watcher(work))
        try:
            yield
            with self._harmless():
                await self._complete(work)
        finally:
            with self._harmless():
                watching.close()

    async def _complete(self, work: Work) -> None:
        """Other steps write to the log meanwhile, but only one at a time has this step's key."""
        events = await self._runtime.store.read(work.thread.id, after=work.thread.seq)
        now, key = self._runtime.now(), work.step.key
        for event in events:
            match event:
                case ModelStarted() if work.kind == "model":
                    work.model = Attempt.of(await self._model_in(event.setup), event, events, now)
                case ToolStarted() if key == ("call", event.call):
                    work.tool = Attempt.of(event.action.tool, event, events, now)
                case StepFailed() if key == (event.step, event.subject):
                    work.fault = event.fault

    async def _model_in(self, setup: str) -> str:
        if setup not in self._models:
            stored = await SETUPS.at(setup).get(self._runtime.store)
            self._models[setup] = stored.model if stored else "unknown"
        return self._models[setup]

    @contextmanager
    def _harmless(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if type(error) not in self._complaints:
                self._complaints.add(type(error))
                log.warning(
                    "Telemetry missed a step. The work goes on, and this is said once.", exc_info=True
                )
