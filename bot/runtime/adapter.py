"""What the runtime needs of a channel. Adding one touches no file in this package."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, Inbound, MessageReceived
from sayso.core.people import Place
from sayso.core.thread import Thread


@dataclass(frozen=True)
class Sent:
    ref: str = ""
    """The adapter's handle on it. As "channel:thread" it lets a trigger start a thread under it."""
    more: bool = False
    """The content has further parts."""
    found: bool = False
    """An earlier attempt had sent it."""


class ChannelError(Exception):
    """A channel did not do what was asked. The message names the cause and the remedy.

    `not_sent` and `unclear` are tried again, the second after looking for the message. `refused` is final.
    """

    def __init__(
        self, fault: Literal["not_sent", "unclear", "refused"], message: str, *, retry_after: float = 0
    ):
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after


class SomeContacts(ChannelError):
    """`contacts` was cut short, as by a rate limit. Those that it had found need not wait for the rest."""

    def __init__(self, cause: ChannelError, found: Sequence[Contact]):
        super().__init__(cause.fault, str(cause), retry_after=cause.retry_after)
        self.found = found


class Adapter(Protocol):
    @property
    def name(self) -> str: ...

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        """Say who wrote `event`, and which of the groups in `by` they belong to."""

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        """The names by which an app may route or allow the place where this was written."""

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        """Each of the policy's approvers that this channel can reach. Any channel's thread may ask."""

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        """Send one part, or redraw the card at `delivery.ref`. If `delivery.unsure`, look for it first."""


class Searchable(ABC):
    """A channel that can look for a card without posting it."""

    @abstractmethod
    async def find(self, thread: Thread, delivery: Delivery) -> Sent:
        """The card that an earlier attempt posted. `found` is false if there is none."""


class Rooms(ABC):
    """A channel that has places which many people read, and can find out who does."""

    @abstractmethod
    async def room(self, place: Place) -> Place | None:
        """The same place under its lasting id, if it was given by name. None for a direct message."""

    @abstractmethod
    async def readers(self, room: Place, people: Sequence[str]) -> Collection[str]:
        """Those of these ids that can read the room. All of them, if the channel refuses to say."""
