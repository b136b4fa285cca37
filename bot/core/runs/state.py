"""A thread's runs, and the failures that hold up its work."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from fractions import Fraction
from typing import Any, Literal, Self

from sayso.core.approvals.requests import RequestKey
from sayso.core.context.messages import Attachment
from sayso.core.events import Inbound, Paused, RollbackStarted, Spend, StepKind, Triggered
from sayso.core.people import Person
from sayso.core.record import replace

Ending = Literal["done", "failed", "cancelled"]
StepKey = tuple[StepKind, str]
"""A step's kind and its subject, such as a call's id. Claims and retries are kept by it."""


@dataclass(frozen=True, kw_only=True)
class Run:
    """The work from a message or a trigger to its answer."""

    id: int
    """The `seq` of the event that started the run."""
    requester: Person
    may_self_approve: bool
    goal: str
    message: str = ""
    """The id of the message that started the run."""
    brief: str = ""
    """The task that a parent or a handoff has stated. The agent is shown this, and not `goal`."""
    askers: tuple[Person, ...]
    """Everyone who has written to the run, the latest last."""
    steering: tuple[tuple[str, str], ...] = ()
    """The latest message after the first, with its author's name."""
    advising: bool = False
    """The model is answering a question about a pending request, so its calls may only read."""
    quiet: bool = False
    """The model is reading talk that was not meant for it, so what it says is not sent."""
    steps: int = 0
    tokens: int = 0
    usd: float = 0.0
    priced: bool = True
    """The price of every model call was known."""
    inherited: Spend = field(default_factory=Spend)
    """What the parent threads had spent of the budget that the run shares with them."""
    renewed: bool = False
    """A person has granted the run its budget again."""
    past_daily_budget: bool = False
    errors: tuple[str, ...] = ()
    """Tool errors in a row."""
    model_fault: str = ""
    halted_by: RequestKey | None = None
    """The request that must be decided before the model is called again."""
    files: tuple[Attachment, ...] = ()
    """The files that tools have made, to go out with the answer."""
    said_waiting: bool = False
    watched: bool = False
    """An `after_turn` hook wants to hear how the run ends."""
    ended: Ending | None = None
    answer: str = ""
    """The answer, or why there is none."""
    output: Any = None

    @property
    def acting_for(self) -> Person:
        """The person whose standing the run's calls have. An outsider must not borrow a member's."""
        return next((person for person in reversed(self.askers) if not person.is_member), self.requester)

    def afresh(self, seq: int) -> "Run":
        """Return a new run for the same people and the same message."""
        asked = {name: getattr(self, name) for name in ("requester", "goal", "message", "askers", "steering")}
        return Run(id=seq, may_self_approve=self.may_self_approve, **asked)

    def with_error(self, error: str) -> Self:
        return replace(self, errors=(*self.errors, error))

    def with_fresh_budget(self) -> Self:
        return replace(self, steps=0, tokens=0, usd=0.0, inherited=Spend(), renewed=True)

    def unblocked(self) -> Self:
        """Return the run with its errors forgiven, and no request holding it up."""
        return replace(self, errors=(), model_fault="", halted_by=None)


@dataclass(frozen=True, kw_only=True)
class Runs:
    """A thread's latest run, those just before and after it, and what holds for them all."""

    first: Run | None = None
    """The first run, as it began."""
    current: Run | None = None
    """The latest run, which may have ended."""
    next: Run | None = None
    """The run that the first unread message starts if the current one ends without reading it."""
    unreported: tuple[Run, ...] = ()
    """The ended runs that the `after_turn` hooks have yet to see."""
    triggers: tuple[Triggered, ...] = ()
    """Triggers whose messages are passed on in order, each once its announcement is posted."""
    announced: str = ""
    """The id of the channel's thread that an earlier trigger began, which later ones join."""
    paused: Paused | None = None
    told_of_halt: str = ""
    """The id of the last halt that the conversation was told of."""
    stage: str = ""
    """A pipeline's current stage."""
    rollback: RollbackStarted | None = None
    rolling_back: bool = False
    """That rollback is still under way."""
    spend: Spend = field(default_factory=Spend)
    """The total of all the thread's runs, with their children. A fork's begins with what it copied."""
    own_spend: Spend = field(default_factory=Spend)
    """The answered model calls of this thread alone: not its children's, nor those that a fork copied."""
    unpriced_tokens: int = 0
    """Those of its own tokens whose price is unknown."""

    @property
    def active(self) -> Run | None:
        """The current run, unless it has ended."""
        return self.current if self.current and not self.current.ended else None

    def with_steps(self, steps: int) -> Self:
        """Count model calls, for the current run and in the total."""
        run = self.current and replace(self.current, steps=self.current.steps + steps)
        return replace(self, current=run, spend=replace(self.spend, steps=self.spend.steps + steps))


@dataclass(frozen=True)
class Retry:
    """A step's failures in a row: how many, since when, and the time of the next try."""

    count: int
    since: datetime
    at: datetime
    announced: bool = False


@dataclass(frozen=True, kw_only=True)
class Failures:
    """The steps that wait to be retried, and the crashes that the thread may have caused."""

    retries: Mapping[StepKey, Retry] = field(default_factory=dict)
    crashes: tuple[Fraction, ...] = ()
    """The thread's share of the blame for each crash since it last made progress."""

    def is_stuck(self, event: Inbound) -> bool:
        """Return whether the look-up of a waiting event's author has failed."""
        return ("admit", str(event.seq)) in self.retries

    def with_retry(self, step: StepKey, retry: Retry) -> Self:
        return replace(self, retries={**self.retries, step: retry})

    def without_retry(self, step: StepKey) -> Self:
        return replace(self, retries={key: retry for key, retry in self.retries.items() if key != step})

    def with_crash(self, blame: Fraction) -> Self:
        return replace(self, crashes=(*self.crashes, blame))
