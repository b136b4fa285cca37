"""Wrap each step, and report what it did to the logs, spans and metrics. No error here reaches a step."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, asynccontextmanager, contextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sayso.core import events as e
from sayso.core.context.messages import Usage
from sayso.core.steps import Step
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import SETUPS

OK = "ok"
_NO_FAULT = (OK, "pending", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One call of a model or a tool, from its claim to its outcome.

    A call that never started, as when it was rejected, is no attempt. The built-in tools are not counted.
    """

    name: str
    started: datetime
    ended: datetime
    outcome: str
    usage: Usage | None

    @classmethod
    def of(cls, name: str, claim: e.Event, later: Sequence[e.Event], now: datetime) -> Self:
        end = next((event for event in later if getattr(event, "attempt", None) == claim.id), None)
        return cls(
            name=name,
            started=claim.at,
            ended=end.at if end else now,
            outcome=_outcome(end),
            usage=getattr(end, "usage", None),
        )

    @property
    def seconds(self) -> float:
        return max((self.ended - self.started).total_seconds(), 0)

    @property
    def failed(self) -> bool:
        return self.outcome not in _NO_FAULT


@dataclass
class ObservedStep:
    thread: Thread
    """The thread as it was when the step began."""
    step: Step
    # The rest is known once the step has ended.
    model: Attempt | None = None
    api: str = ""
    tool: Attempt | None = None
    fault: str = ""

    @property
    def kind(self) -> str:
        return self.step.key[0]

    @property
    def ids(self) -> dict[str, str | int]:
        # A call or an answer can outlast its run. A message that is being admitted has no run yet.
        run = self.thread.runs.active if self.kind == "admit" else self.thread.runs.current
        found = {
            "thread_id": self.thread.id,
            "run_id": run and run.id,
            "call_id": self.kind == "call" and self.step.key[1],
        }
        return {name: value for name, value in found.items() if value}


def _outcome(end: e.Event | None) -> str:
    match end:
        case None:
            return "cancelled"
        case e.StepFailed():
            return end.fault
        case e.ToolFinished():
            return end.status
        case e.ToolInDoubt():
            return "in_doubt"
        case e.ToolPending():
            return "pending"
        case _:
            return OK


Watcher = Callable[[ObservedStep], AbstractContextManager[None]]
"""A context that is entered before a step, and left once its outcome is filled in. It sees no exception."""


class Observer:
    def __init__(self, runtime: Runtime, watchers: Sequence[Watcher]) -> None:
        self._runtime = runtime
        self._watchers = watchers
        self._models: dict[str, tuple[str, str]] = {}
        self._warned_of: set[type[Exception]] = set()

    @asynccontextmanager
    async def __call__(self, thread: Thread, step: Step) -> AsyncIterator[None]:
        observed, watching = ObservedStep(thread, step), ExitStack()
        for watcher in self._watchers:
            with self._suppressing_errors():
                watching.enter_context(watcher(observed))
        try:
            yield
            with self._suppressing_errors():
                await self._complete(observed)
        finally:
            with self._suppressing_errors():
                watching.close()

    async def _complete(self, observed: ObservedStep) -> None:
        """Fill in a step's outcome from the events since it began, picking its own out by its key."""
        events = await self._runtime.store.read(observed.thread.id, after=observed.thread.seq)
        now, key = self._runtime.now(), observed.step.key
        for event in events:
            match event:
                case e.ModelStarted() if observed.kind == "model":
                    name, observed.api = await self._model_in(event.setup)
                    observed.model = Attempt.of(name, event, events, now)
                case e.ToolStarted() if key == ("call", event.call):
                    observed.tool = Attempt.of(event.action.tool, event, events, now)
                case e.StepFailed() if key == (event.step, event.subject):
                    observed.fault = event.fault

    async def _model_in(self, setup: str) -> tuple[str, str]:
        """Return a setup's model and API."""
        if setup not in self._models:
            stored = await SETUPS.at(setup).get(self._runtime.store)
            self._models[setup] = (stored.model, stored.api) if stored else ("unknown", "")
        return self._models[setup]

    @contextmanager
    def _suppressing_errors(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if type(error) not in self._warned_of:
                self._warned_of.add(type(error))
                log.warning(
                    "Telemetry missed a step. The work goes on, and this is said once.", exc_info=True
                )
