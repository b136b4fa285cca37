"""What people did. An adapter appends these before it acknowledges anything."""

from datetime import datetime
from typing import Any, Literal

from pydantic import Field

from sayso.core.approvals.requests import Decision, Policy
from sayso.core.context.messages import Attachment
from sayso.core.events.fact import Fact
from sayso.core.people import Person, Place
from sayso.core.record import Record


class MessageReceived(Fact):
    type: Literal["message_received"] = "message_received"
    author: Person
    text: str
    subject: str = ""
    intent: Literal["ask", "aside", "stop"] = "ask"
    """An aside is talk between other people: the model sees it, but is not called for it."""
    attachments: tuple[Attachment, ...] = ()
    origin: dict[str, str] = Field(default_factory=dict)
    """The adapter's own notes on where the message came from."""
    via: str = ""
    """The adapter that vouches for the author, where that is not the thread's own."""


class MessageChanged(Fact):
    type: Literal["message_changed"] = "message_changed"
    message: str
    """The id of the message, or of the remark."""
    text: str | None = None
    """None if it was deleted."""
    changed_at: datetime
    """By the channel's clock, since changes can arrive in any order."""


class FeedbackGiven(Fact):
    type: Literal["feedback_given"] = "feedback_given"
    author: Person
    attempt: str
    """The model call whose answer it is about."""
    helpful: bool


class HumanResponse(Fact):
    type: Literal["human_response"] = "human_response"
    author: Person
    request: str
    revision: int
    decision: Decision
    text: str = ""
    changes: dict[str, Any] = Field(default_factory=dict)
    """For an edit, the new values."""
    reply_to: Place
    """Where to tell the author if the response does not count."""


class Remark(Record):
    """Something said before the thread's log began."""

    author: Person | None = None
    """None for the bot itself."""
    text: str
    id: str = ""


class Admitted(Fact):
    """What the channel knows about a waiting message or response, which now takes effect."""

    type: Literal["admitted"] = "admitted"
    of: int
    person: Person
    roles: tuple[str, ...] = ()
    """The entries of the request's `by` that the channel matched to this person, such as groups."""
    agent: str = ""
    answers: str = ""
    """The child thread whose question the message answers."""
    advising: bool = False
    """The thread is about another thread's card, and may only look things up."""
    may_self_approve: bool = False
    exposed: bool = False
    """Outsiders can read the thread."""
    relayed: bool = False
    """Staff cannot see the thread, as with email, so cards show it to them and let them reply."""
    venue: str = ""
    """Names all the threads that have the same readers, such as a channel's. Memories are confined by it."""
    public: bool = False
    """Every member may read the thread."""
    draft_policy: Policy | None = None
    """Who must approve each answer before it is sent."""
    earlier: tuple[Remark, ...] = ()
    attachments: tuple[Attachment, ...] | None = None
    """The message's files, where the channel could not read them before it acknowledged."""
    refusal: str = ""
    """Why it does not count, in words for its author."""
