"""A thread's state. It is never stored: `reduce` folds it from the log."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from functools import cached_property
from typing import Any, ClassVar, Literal

from sayso.core.approvals.requests import Policy
from sayso.core.approvals.state import Asked, Grant, RequestKey
from sayso.core.calls.state import Call
from sayso.core.context.messages import Attachment
from sayso.core.context.state import Entry
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.events import (
    ApprovalAsked,
    Awaiting,
    Delegated,
    Inbound,
    MessageChanged,
    MessageReceived,
    Paused,
    Spend,
    StepKind,
    Triggered,
)
from sayso.core.people import Person, Place

StepKey = tuple[StepKind, str]
Ending = Literal["done", "failed", "cancelled"]
ThreadStatus = Literal["running", "awaiting_tool", "awaiting_human", "sleeping", "paused", Ending]


@dataclass(frozen=True, kw_only=True)
class Run:
    """From a trigger to its answer."""

    id: int
    """The `seq` of the event that started it."""
    requester: Person
    may_self_approve: bool
    goal: str
    brief: str = ""
    """What a task or a handoff has stated. The agent knows its goal only by that."""
    askers: tuple[Person, ...]
    """Everyone who has written to it, the latest last."""
    steering: tuple[tuple[str, str], ...] = ()
    """The latest message after the first, with its author's name."""
    advising: bool = False
    quiet: bool = False
    """The model is reading talk that was not meant for it, so what it says is not sent."""
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0
    priced: bool = True
    inherited: Spend = field(default_factory=Spend)
    """What its parents had spent of the budget that it shares with them."""
    renewed: bool = False
    """A person has granted its budget again."""
    past_daily_budget: bool = False
    errors: tuple[str, ...] = ()
    """Tool errors in a row."""
    model_fault: str = ""
    halted_by: RequestKey | None = None
    files: tuple[Attachment, ...] = ()
    """What its tools have made, to go out with the answer."""
    said_waiting: bool = False
    watched: bool = False
    ended: Ending | None = None
    answer: str = ""
    """Its last words: the answer, or why there is none."""
    output: Any = None

    @property
    def acting_for(self) -> Person:
        """An outsider who steers a member's run must not borrow that member's standing."""
        return next((person for person in reversed(self.askers) if not person.is_member), self.requester)


@dataclass(frozen=True)
class Retry:
    count: int
    since: datetime
    at: datetime
    announced: bool = False


@dataclass(frozen=True, kw_only=True)
class Thread:
    DERIVED: ClassVar = (("open_calls", "calls"), ("open_requests", "requests"))

    id: str
    place: Place
    """Where its messages go."""
    seq: int = 0
    at: datetime | None = None
    agent: str = ""
    handed_over: int = 0
    """The `seq` of the last handoff. The agent sees nothing from before it."""
    advising: bool = False
    parent: Delegated | None = None
    stage: str = ""
    errand: ApprovalAsked | None = None
    trigger: Triggered | None = None
    paused: Paused | None = None
    inbox: tuple[Inbound, ...] = ()
    run: Run | None = None
    next_run: Run | None = None
    """The run that the first unread message starts if the current one ends without reading it."""
    ended_runs: tuple[Run, ...] = ()
    """Those that the `after_turn` hooks have yet to see."""
    outsider: bool = False
    """An outsider has written here."""
    exposed: bool = False
    relayed: bool = False
    venue: str = ""
    public: bool = False
    last_message: MessageReceived | None = None
    changes: Mapping[str, MessageChanged] = field(default_factory=dict)
    people: frozenset[str] = frozenset()
    """The ids and addresses of all who have written or voted here."""
    draft_policy: Policy | None = None
    drafts: Mapping[int, Answer] = field(default_factory=dict)
    """Answers that are held for approval, by the `seq` of their reply."""

    past: tuple[Entry, ...] = ()
    """What a handoff or a summary has taken out of the history."""
    history: tuple[Entry, ...] = ()
    """What the model has been shown. For as long as it can it only grows, for providers' caches."""
    unanswered: tuple[str, ...] = ()
    """The last turn's calls, whose results must come next in the transcript."""
    news: tuple[Entry, ...] = ()
    fresh_turns: frozenset[int] = frozenset()
    """The turns that have results which the model has not seen."""
    model_claim: str = ""
    model_seen: int = 0
    summarising: int = 0
    """How many entries the claimed call is to summarise, if that is what it is for."""
    reply_owed: bool = False
    prepared: bool = False
    """The `before_model` hooks have run for the next call."""
    shrinking: bool = False
    """The history has been trimmed since the model last read it, and may still need a summary."""
    window: int = 0
    turns: int = 0
    memories: tuple[str, ...] = ()

    calls: Mapping[str, Call] = field(default_factory=dict)
    requests: Mapping[RequestKey, Asked] = field(default_factory=dict)
    grants: Mapping[str, Grant] = field(default_factory=dict)
    outbox: Mapping[str, Delivery] = field(default_factory=dict)
    retries: Mapping[StepKey, Retry] = field(default_factory=dict)
    crashes: tuple[Fraction, ...] = ()
    """Its share of the blame for each crash since it last made progress."""
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0

    @property
    def active_run(self) -> Run | None:
        return self.run if self.run and not self.run.ended else None

    @property
    def payer(self) -> str:
        """The agent whose budget it spends."""
        return self.parent.payer if self.parent else self.agent

    @cached_property
    def open_calls(self) -> tuple[Call, ...]:
        return tuple(call for call in self.calls.values() if call.phase != "finished")

    @cached_property
    def open_requests(self) -> tuple[Asked, ...]:
        return tuple(asked for asked in self.requests.values() if not asked.closure)

    @property
    def decided(self) -> tuple[Asked, ...]:
        """The closed requests that were about this agent's calls."""
        about_calls = (asked for asked in self.requests.values() if asked.closure and asked.request.call)
        return tuple(asked for asked in about_calls if self.calls[asked.request.call].turn > self.handed_over)

    def is_stuck(self, event: Inbound) -> bool:
        """Whether the look-up of a waiting event's author has failed."""
        return ("admit", str(event.seq)) in self.retries

    @property
    def has_claims(self) -> bool:
        return bool(
            self.model_claim
            or any(call.phase == "running" for call in self.open_calls)
            or any(delivery.claim for delivery in self.outbox.values())
        )

    @property
    def model_is_due(self) -> bool:
        """There is a message to read, or a turn whose results are all in."""
        complete = self.fresh_turns - {call.turn for call in self.open_calls}
        return self.active_run is not None and bool(self.reply_owed or self.next_run or complete)

    @property
    def is_waiting(self) -> bool:
        """The run has calls that are open or unread, so whatever the model says now is not its last word."""
        return bool(self.fresh_turns) or any(not call.abandoned for call in self.open_calls)

    @property
    def children(self) -> list[str]:
        """The ids of the threads that it waits for."""
        return [call.child for call in self.open_calls if call.phase == "delegated"]

    @property
    def awaiting(self) -> Awaiting:
        """For itself and its children."""
        places = {"here" if asked.here else "elsewhere" for asked in self.open_requests}
        places |= {call.awaiting for call in self.open_calls}
        return "elsewhere" if "elsewhere" in places else "here" if "here" in places else ""

    @property
    def status(self) -> ThreadStatus:
        phases = {call.phase for call in self.open_calls}
        if self.paused:
            return "paused"
        if "running" in phases:
            return "awaiting_tool"
        if self.trigger or any(_asks(event) or not self.is_stuck(event) for event in self.inbox):
            return "running"
        if self.run is None:
            return "done"
        if self.run.ended:
            return "awaiting_human" if self.drafts else self.run.ended
        if self.run.halted_by or (self.awaiting and not self.model_is_due):
            return "awaiting_human"
        if self.model_is_due or not phases:
            return "running"
        return "sleeping" if "sleeping" in phases else "awaiting_tool"


def _asks(event: Inbound) -> bool:
    return isinstance(event, MessageReceived) and event.intent == "ask"
