"""A request to people as it stands: its votes, its end, and the standing approval that it may leave."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sayso.core.approvals.requests import Closure, Decision, Request
from sayso.core.people import Person, Place
from sayso.core.text import listed

RequestKey = tuple[str, int]


@dataclass(frozen=True)
class Vote:
    person: Person
    decision: Decision
    text: str
    changes: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Asked:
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
    steering: tuple[tuple[str, str], ...]
    added: tuple[str, ...] = ()
    reminded_at: datetime | None = None
    votes: tuple[Vote, ...] = ()
    closure: Closure | None = None
    asked_again: frozenset[str] = frozenset()
    """Those who have been asked for a plain answer, which happens once each."""

    @property
    def by(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.request.policy.by, *self.added)))

    def takes_typed_answer(self, person: Person) -> bool:
        """Whoever was asked a question in the thread can simply write their answer there."""
        return self.here and self.request.question is not None and self.by == (person.id,)

    @property
    def expires_at(self) -> datetime:
        return self.at + self.request.policy.expires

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


@dataclass(frozen=True)
class Grant:
    """A standing approval of one tool in this thread."""

    request: RequestKey
    by: Person
    until: datetime
