"""What a thread has yet to say, and where."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from sayso.core.approvals.requests import RequestKey
from sayso.core.context.messages import Attachment
from sayso.core.events import Event
from sayso.core.people import Place


@dataclass(frozen=True)
class Answer:
    """The model's words, in Markdown."""

    text: str
    interim: bool = False
    attempt: str = ""
    """The model call that wrote it. Empty where a person did."""
    files: tuple[Attachment, ...] = ()
    by_staff: bool = False


class Quote(NamedTuple):
    """Someone's words that a notice passes on."""

    lead: str
    words: str
    mention: str = ""
    """The id of whoever should be notified."""


@dataclass(frozen=True)
class Notice:
    """Sayso's own words, in plain text."""

    text: str
    interim: bool = False
    about: RequestKey | None = None
    """If set, the notice is a reminder, for those who have yet to vote on that request."""
    neutral: str | None = None
    """What to say instead if an outsider can read it by the time that it is sent. Empty for nothing."""
    subject: str = ""
    """If set, the notice begins an exchange of its own, and this says what about."""
    for_customer: bool = False
    """It goes into the conversation even while staff hold that."""
    quote: Quote | None = None
    """The same as `text`, in parts, for a channel that can lay them out."""


@dataclass(frozen=True)
class Relay:
    """An event for another thread's log."""

    thread: str
    event: Event


Content = Answer | Notice | RequestKey | Relay
UNKNOWN_STATE = "unknown"
"""As a card's `drawn`, it matches no state, so the card is drawn again."""


@dataclass(frozen=True, kw_only=True)
class Delivery:
    """Something that must be said in one place. A card stays on after it is sent, to be redrawn."""

    id: str
    place: Place
    content: Content
    since: datetime
    under: RequestKey | None = None
    """It goes beneath that request's card at this place, where the channel has threads."""
    part: int = 0
    claim: str = ""
    unsure: bool = False
    """An earlier attempt may have got through."""
    ref: str = ""
    drawn: str = ""
