"""What telemetry knows of a step. It is read from the log, and holds nothing that anyone wrote."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from sayso.core import events as e
from sayso.core.context.messages import Usage
from sayso.core.steps import Step
from sayso.core.thread import Thread

OK = "ok"
_NO_FAULT = (OK, "pending", "cancelled")


@dataclass(frozen=True, kw_only=True)
class Attempt:
    """One call of a model or a tool, from its claim to its outcome."""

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
class Work:
    thread: Thread
    """As it was when the step began."""
    step: Step
    # The rest is known once the step has ended.
    model: Attempt | None = None
    tool: Attempt | None = None
    fault: str = ""

    @property
    def kind(self) -> str:
        return self.step.key[0]

    @property
    def ids(self) -> dict[str, str | int]:
        # A call or an answer can outlast its run. A message that is being admitted has no run yet.
        run = self.thread.active_run if self.kind == "admit" else self.thread.run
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
