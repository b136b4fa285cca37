"""What operators, other programs and the clock do to a thread."""

from typing import Literal

from sayso.core.approvals.requests import Action, Policy
from sayso.core.events.fact import Fact
from sayso.core.events.inbound import MessageReceived
from sayso.core.people import Person, Place


class Paused(Fact):
    type: Literal["paused"] = "paused"
    author: Person
    text: str = ""


class Resumed(Fact):
    type: Literal["resumed"] = "resumed"
    author: Person


class Forked(Fact):
    """The events before this one were copied from another thread."""

    type: Literal["forked"] = "forked"
    author: Person
    of: str


class Triggered(Fact):
    """Post `text` at `place`, and start a thread under it with `message`."""

    type: Literal["triggered"] = "triggered"
    text: str
    place: Place
    message: MessageReceived


class ApprovalAsked(Fact):
    """Another program wants a decision. No model and no tool is involved."""

    type: Literal["approval_asked"] = "approval_asked"
    author: Person
    request: str
    action: Action
    policy: Policy
