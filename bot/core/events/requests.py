"""Requests to people."""

from typing import Literal

from sayso.core.approvals.requests import Closure, Request
from sayso.core.events.fact import Fact
from sayso.core.people import Place


class HumanRequested(Fact):
    type: Literal["human_requested"] = "human_requested"
    request: Request
    places: tuple[Place, ...]
    here: bool = False
    """One of them is the thread's own. That is recorded, since a fork has another."""
    added: tuple[str, ...] = ()
    """The approvers that an earlier revision had escalated to."""
    unrouted: tuple[str, ...] = ()
    """The channels that may have more approvers to send it to."""


class CardRouted(Fact):
    """One of a request's unrouted channels has named the further places for its card."""

    type: Literal["card_routed"] = "card_routed"
    request: str
    revision: int
    channel: str
    places: tuple[Place, ...] = ()


class Reminded(Fact):
    type: Literal["reminded"] = "reminded"
    request: str
    revision: int


class Escalated(Fact):
    type: Literal["escalated"] = "escalated"
    request: str
    revision: int
    added: tuple[str, ...]
    places: tuple[Place, ...]
    unrouted: tuple[str, ...] = ()


class GrantEnded(Fact):
    """A standing approval has run out."""

    type: Literal["grant_ended"] = "grant_ended"
    request: str
    revision: int


class DraftDropped(Fact):
    """Nobody could be asked to approve it."""

    type: Literal["draft_dropped"] = "draft_dropped"
    draft: int


class RequestClosed(Fact):
    type: Literal["request_closed"] = "request_closed"
    request: str
    revision: int
    closure: Closure
