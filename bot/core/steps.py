"""The things that a worker can be told to do. Each is a value: equal steps mean the same decision."""

from dataclasses import dataclass
from typing import Literal

from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import Grant
from sayso.core.calls.state import Call, Job
from sayso.core.delivery.outbox import Delivery
from sayso.core.events import ApprovalAsked, Event, HandoverAsked, Inbound
from sayso.core.runs.state import Run, StepKey


@dataclass(frozen=True)
class Admit:
    """Ask the channel who wrote this."""

    event: Inbound

    @property
    def key(self) -> StepKey:
        return "admit", str(self.event.seq)


@dataclass(frozen=True)
class Conclude:
    """Record what already follows from the log."""

    events: tuple[Event, ...]

    @property
    def key(self) -> StepKey:
        return "record", ""


@dataclass(frozen=True)
class CallModel:
    """Call the model, unless a budget or a fault stands in the way."""

    run: Run

    @property
    def key(self) -> StepKey:
        return "model", ""


@dataclass(frozen=True)
class RunTool:
    """Validate and gate a call, then ask for approval or, if it may start, run it."""

    call: Call
    may_start: bool
    outsider: bool
    exposed: bool
    grant: Grant | None

    @property
    def key(self) -> StepKey:
        return "call", self.call.id


@dataclass(frozen=True)
class ResolveDoubt:
    """Retry, reconcile or ask a person about a side effect with no known outcome."""

    call: Call

    @property
    def key(self) -> StepKey:
        return "call", self.call.id


@dataclass(frozen=True)
class FollowJob:
    """See to a pending call's job. This stays due when it finds nothing new, so the worker puts it off."""

    call: Call
    action: Literal["look", "ask", "answer", "cancel"]

    @property
    def job(self) -> Job:
        assert self.call.job is not None
        return self.call.job

    @property
    def key(self) -> StepKey:
        return "call", self.call.id


@dataclass(frozen=True)
class RouteCard:
    """Ask a channel which of its approvers still need a request's card."""

    request: RequestKey
    channel: str

    @property
    def key(self) -> StepKey:
        return "route", f"{self.channel}:{self.request[1]}:{self.request[0]}"


@dataclass(frozen=True)
class Escalate:
    """Add approvers to a request that has waited too long."""

    request: RequestKey

    @property
    def key(self) -> StepKey:
        return "escalate", self.request[0]


@dataclass(frozen=True)
class ShowDraft:
    """Ask for approval of an answer."""

    draft: int

    @property
    def key(self) -> StepKey:
        return "draft", str(self.draft)


@dataclass(frozen=True)
class OpenHandover:
    """Find the staff who are to take the conversation over."""

    asked: HandoverAsked

    @property
    def key(self) -> StepKey:
        return "handover", ""


@dataclass(frozen=True)
class AskForProgram:
    """Put another program's request before its approvers."""

    event: ApprovalAsked

    @property
    def key(self) -> StepKey:
        return "call", self.event.request


@dataclass(frozen=True)
class AfterTurn:
    """Tell the hooks how a run has ended."""

    run: Run

    @property
    def key(self) -> StepKey:
        return "hook", ""


@dataclass(frozen=True)
class Send:
    delivery: Delivery

    @property
    def key(self) -> StepKey:
        return "send", self.delivery.id


Step = (
    Admit
    | Conclude
    | CallModel
    | RunTool
    | ResolveDoubt
    | FollowJob
    | RouteCard
    | Escalate
    | ShowDraft
    | OpenHandover
    | AskForProgram
    | AfterTurn
    | Send
)


def name_of(step: Step) -> str:
    """Return a step's name as `sayso threads replay` prints it. Programs read these, so none may change."""
    return "RunErrand" if isinstance(step, AskForProgram) else type(step).__name__
