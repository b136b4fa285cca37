"""A request to people as it stands: its votes, its end, and the standing approval that it may leave."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self

from sayso.core.approvals.requests import Closure, Decision, Request, RequestKey
from sayso.core.delivery.outbox import Answer
from sayso.core.events import ApprovalAsked, HandoverAsked
from sayso.core.people import Person, Place
from sayso.core.record import replace
from sayso.core.runs.state import Run
from sayso.core.text import listed


@dataclass(frozen=True)
class Vote:
    person: Person
    decision: Decision
    text: str
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class RequestState:
    """One revision of a request, and what has become of it."""

    request: Request
    at: datetime
    places: tuple[Place, ...]
    unrouted: tuple[str, ...] = ()
    """The channels that may have more approvers to send it to."""
    here: bool = False
    requester: Person
    askers: tuple[Person, ...]
    quote: str
    message: str = ""
    """The id of the message that `quote` is from."""
    prompted: bool = False
    """The quote is the app's own prompt: a schedule or a webhook began the run."""
    steering: tuple[tuple[str, str], ...]
    added: tuple[str, ...] = ()
    reminded_at: datetime | None = None
    renewed_at: datetime | None = None
    """When staff last attended to a hand-over. Its expiry counts from then."""
    votes: tuple[Vote, ...] = ()
    closure: Closure | None = None
    withdrawn_by: Person | None = None
    """Who stopped the run. None if the agent itself withdrew the request, or the run failed."""
    asked_again: frozenset[str] = frozenset()
    """Those who have been asked for a plain answer."""
    rows: tuple[RequestKey, ...] = ()
    """In a batch, all the requests on its card."""

    @property
    def card(self) -> RequestKey:
        """The key under which its card is delivered: its own, or that of its batch's first row."""
        return self.rows[0] if self.rows else self.request.key

    @property
    def is_gathering(self) -> bool:
        """Whether it has no card yet, because more rows of its batch may follow."""
        return self.request.policy.batch and not self.rows

    @property
    def by(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.request.policy.by, *self.added)))

    @property
    def barred(self) -> tuple[Person, ...]:
        return self.request.policy.barring(self.askers, self.request.earlier)

    def bars(self, person: Person) -> bool:
        """Whether someone may not vote because they asked for it, or approved an earlier stage."""
        return any(map(person.is_same, self.barred))

    def takes_typed_answer(self, person: Person) -> bool:
        """Whoever was asked a question in the thread can simply write their answer there."""
        return self.here and self.request.question is not None and self.by == (person.id,)

    @property
    def expires_at(self) -> datetime:
        return (self.renewed_at or self.at) + self.request.policy.expires

    @property
    def approvers(self) -> tuple[Person, ...]:
        return tuple(vote.person for vote in self.votes if vote.decision in ("approve", "allow"))

    @property
    def approvals_missing(self) -> int:
        return self.request.policy.quorum - len(self.approvers)

    @property
    def deciders(self) -> str:
        """The names of those who closed it."""
        if self.closure == "approved":
            return listed([person.label for person in self.approvers])
        return self.votes[-1].person.label if self.closure in ("rejected", "answered", "edited") else ""

    def with_vote(self, vote: Vote) -> Self:
        return replace(self, votes=(*self.votes, vote))

    def also_unrouted(self, channels: Iterable[str]) -> tuple[str, ...]:
        """Return the unrouted channels together with these, each once."""
        return tuple(dict.fromkeys((*self.unrouted, *channels)))


@dataclass(frozen=True)
class Grant:
    """A standing approval of one tool in this thread."""

    request: RequestKey
    by: Person
    until: datetime


@dataclass(frozen=True)
class Handover:
    """A conversation that is being handed over to staff, or that they hold."""

    asked: HandoverAsked
    request: RequestKey | None = None
    """None until the staff have been found."""
    holder: Person | None = None
    """Who has taken it, or else replied first."""
    is_owed: bool = False
    """The customer waits for a reply."""
    chase_at: datetime | None = None
    """When that wait will have been too long."""
    run: Run | None = None
    """The run that answers the customer if the bot gets the conversation back before staff have."""


@dataclass(frozen=True, kw_only=True)
class Approvals:
    """All that people have been asked to decide in a thread, and what waits to be put to them."""

    requests: Mapping[RequestKey, RequestState] = field(default_factory=dict)
    """Every revision of every request, the oldest first."""
    open: tuple[RequestState, ...] = ()
    """The requests that are not closed. `including` keeps this in step with `requests`."""
    grants: Mapping[str, Grant] = field(default_factory=dict)
    """The standing approvals, by the tool's name."""
    drafts: Mapping[int, Answer] = field(default_factory=dict)
    """The answers that are held for approval, by the `seq` of their reply."""
    external: ApprovalAsked | None = None
    """Another program's request, if the thread exists only to decide that."""
    held: bool = False
    """That request has its approvals, and the program is not told so until a halt is lifted."""
    handover: Handover | None = None
    handed_back: bool = False
    """A hand-over has ended or failed, and nobody has written since."""

    @property
    def open_cards(self) -> list[RequestState]:
        """The first open request of each card that waits for a decision."""
        first: dict[RequestKey, RequestState] = {}
        for state in self.open:
            if not state.is_gathering:
                first.setdefault(state.card, state)
        return list(first.values())

    def rows(self, key: RequestKey) -> list[RequestState]:
        """Return all the requests on the same card as this one."""
        state = self.requests[key]
        return [self.requests[row] for row in state.rows] or [state]

    def shown(self, key: RequestKey) -> RequestState:
        """Return the request that stands for this one's card: its first open row, or else this one."""
        return next((row for row in self.rows(key) if not row.closure), self.requests[key])

    def including(self, *states: RequestState) -> Self:
        """Add requests, or replace those with the same keys."""
        requests = {**self.requests, **{state.request.key: state for state in states}}
        latest = {state.request.key: state for state in (*self.open, *states)}
        return replace(self, requests=requests, open=tuple(s for s in latest.values() if not s.closure))
