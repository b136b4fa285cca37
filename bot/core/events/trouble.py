"""What went wrong."""

from datetime import datetime
from typing import Literal

from sayso.core.events.fact import Fact

StepKind = Literal["admit", "record", "model", "call", "draft", "route", "escalate", "hook", "send"]


class StepFailed(Fact):
    type: Literal["error"] = "error"
    step: StepKind
    subject: str = ""
    attempt: str = ""
    fault: str
    message: str
    retry_at: datetime | None = None
    """None when waiting will not help."""
    window: int = 0
    """After an overflow, the tokens that the model's context is taken to hold."""
    announce: bool = False
    """The step has been stuck for long enough that people must be told."""


class WorkerLost(Fact):
    """The last worker left without finishing. Whatever it had claimed has no outcome."""

    type: Literal["worker_lost"] = "worker_lost"


class RunFailed(Fact):
    type: Literal["run_failed"] = "run_failed"
    cause: Literal["budget", "daily_budget", "errors", "crashes", "stage"]
    detail: str
