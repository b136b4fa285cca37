"""The channel protocol: what a channel implements, and the posts that it is given.

A channel reports facts and shows posts. Who may decide, where a card goes and what outsiders see are decided
elsewhere. `ChatAdapter` is all that a channel needs. Each further ability is a small class that it may also
inherit from, so a new ability can never clash with a name that an existing adapter uses.
"""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, ClassVar, Literal, NamedTuple, Self, TypeVar

from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Quote
from sayso.core.delivery.routing import Contact
from sayso.core.events import Inbound, MessageReceived, Remark
from sayso.core.people import Person, Place
from sayso.store.catalogue import CardPointer
from sayso.tools.context import File

if TYPE_CHECKING:
    from aiohttp import web

    from sayso.channels.inbox import Inbox

T = TypeVar("T")

_CALL_SECONDS = 60


class ChannelError(Exception):
    """A channel did not do what was asked. The message names the cause and the remedy.

    `not_sent` and `unclear` are tried again, the second after looking for the message. `refused` is final.
    `retry_after` is the seconds to wait before the next try.
    """

    def __init__(
        self, fault: Literal["not_sent", "unclear", "refused"], message: str, *, retry_after: float = 0
    ):
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after


class SentCard(NamedTuple):
    """A card that has been sent, as it stands now."""

    card: Card
    delivery: str
    id: str
    """What `send` returned for it."""


class UnderCard(NamedTuple):
    """Says that a message was written under a card that is away from the card's own thread.

    A channel reports this in the message's `origin`, so the keys there are stored data.
    """

    card: CardPointer
    is_handover: bool
    """The card is a hand-over's, so what the bot writes under it may be sent on to the customer."""

    def as_origin(self) -> dict[str, str]:
        return {"card": self.card.model_dump_json(), **({"desk": "yes"} if self.is_handover else {})}

    @classmethod
    def of(cls, message: MessageReceived | None) -> "UnderCard | None":
        if message is None or "card" not in message.origin:
            return None
        return cls(CardPointer.model_validate_json(message.origin["card"]), "desk" in message.origin)


@dataclass(frozen=True, kw_only=True)
class Post:
    """One message for a `ChatAdapter` to show."""

    key: str
    """The same on every attempt at this post, and on no other."""
    retry: bool = False
    """An earlier attempt may have got through."""
    channel: str = ""
    thread: str = ""
    """Empty for the top of the channel."""
    person: str = ""
    """In place of a channel, the id of the one person who may see it."""
    text: str
    markdown: bool = False
    """Otherwise the text must be shown just as it is."""
    buttons: Mapping[str, str] = field(default_factory=dict)
    """Each label, with the value for `Inbox.press`. That is about 25 characters longer than a thread's id."""
    files: Sequence[File] = ()
    replaces: str = ""
    """The id of an earlier post, whose text and buttons give way to these."""


@dataclass(frozen=True, kw_only=True)
class DetailedPost(Post):
    """A post with its card and its place in the log, for a channel that lays out and threads posts itself."""

    card: Card | None
    """A card to lay out. `text` and `buttons` are then empty."""
    log: str
    """The id of the thread whose log holds the post. For a child agent, that is not the post's place."""
    seq: int
    """The last event in that log when the post was made."""
    delivery: str
    """The post's id in that log."""
    since: float
    """When the post was first due, as a POSIX time. No attempt at it is older."""
    in_thread: bool
    """The post goes to the conversation itself, and not to an approver elsewhere."""
    last_message: MessageReceived | None
    interim: bool
    """The run goes on after this post, so a channel in which each message is costly may skip it."""
    attempt: str
    """On the last text of a final answer, the model call that feedback on it is about."""
    last_shown: Literal["", "open", "closed"]
    """Whether this card was open when it was last sent. It is empty for a new card."""
    reminder: bool
    """The post reminds approvers of the card in `follows`."""
    follows: SentCard | None
    """For a reminder or a notice to an approver, the card that went to the same place."""
    subject: str = ""
    """What a post is about, if it goes to one person and follows nothing."""
    quote: Quote | None = None
    """For a notice that passes on someone's words, its `text` in parts."""
    by_staff: bool = False
    """A person wrote this answer. A channel that cannot send all of it should refuse it."""
    may_hand_over: bool = False
    """A member who reads this answer may hand the conversation over to staff."""


class ChatAdapter(ABC):
    """A channel, for `Bot(adapters=)`.

    Each process enters it with `async with`, and may call `send` and `people`. Only a process that listens
    (`--role all` or `web`) calls `handle` and `listen`.
    """

    name: str
    """It is part of the ids of its threads and people, so it must never change."""
    uses_bare_ids: ClassVar[bool] = False
    """Its ids are stored as they are, as Slack's are. Otherwise they are escaped, and begin with `name`."""
    wants_details: ClassVar[bool] = False
    """Each of its posts is a `DetailedPost`."""
    classifies_errors: ClassVar[bool] = False
    """It keeps its own time limits and raises `ChannelError`, so any other exception is a bug."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        return None

    @abstractmethod
    async def send(self, post: Post) -> str:
        """Show the post, and return its id. Any exception but a "refused" `ChannelError` leads to a retry.

        The id of a post at the top of a channel must work as a `thread`.
        """

    async def people(self, approver: str) -> Sequence[Person]:
        """Return the people whom an `@group` or an email address stands for here."""
        return ()

    async def handle(self, request: "web.Request", inbox: "Inbox") -> "web.StreamResponse":
        """Answer a request to `/adapters/{name}`. Anyone can send one, so check that it is the platform's."""
        from aiohttp import web

        raise web.HTTPNotFound

    async def listen(self, inbox: "Inbox") -> None:
        """Hold a socket open, or poll. It is called again whenever it ends."""
        await asyncio.Future()


async def call(adapter: ChatAdapter, work: Awaitable[T]) -> T:
    """Await one of an adapter's methods, turning a failure or a hang into a `ChannelError`."""
    if adapter.classifies_errors:
        return await work
    try:
        async with asyncio.timeout(_CALL_SECONDS):
            return await work
    except ChannelError:
        raise
    except Exception as error:
        # Not its repr, which for an HTTP client's error holds the request's headers.
        cause = f"{type(error).__name__}: {error}".removesuffix(": ")
        raise ChannelError("unclear", f"The {adapter.name} adapter raised {cause}.") from error


@dataclass(frozen=True)
class Author:
    """Who wrote a message or a vote."""

    person: Person
    roles: tuple[str, ...] = ()
    """The groups and addresses, of those that were asked about, that stand for this person."""
    may_self_approve: bool = False
    """They may approve their own request, if its policy names no approver."""
    refusal: str = ""
    """Why what they wrote cannot count, in words for them."""
    timezone: str = ""
    """An IANA name, if the channel knows theirs."""
    is_bot: bool = False
    unanswered: bool = False
    """The model may read this bot's message, but is not called for it."""


@dataclass(frozen=True, kw_only=True)
class Visibility:
    """Who can read a thread. `Admitted` explains each field."""

    exposed: bool = False
    relayed: bool = False
    venue: str = ""
    public: bool = False
    draft_policy: Policy | None = None


class PartialContacts(ChannelError):
    """`contacts` was cut short, as by a rate limit. Those that it had found need not wait for the rest."""

    def __init__(self, cause: ChannelError, found: Sequence[Contact]):
        super().__init__(cause.fault, str(cause), retry_after=cause.retry_after)
        self.found = found


class Directory(ABC):
    """A channel that looks people and places up itself, after it has acknowledged their message.

    Other channels give these facts to the `Inbox` with each message, and through `people`.
    """

    @abstractmethod
    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        """Return who wrote the event, and which of the `approvers` entries stand for them."""

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        """Return who can read the thread at `place`, where the message has just arrived."""
        return Visibility()

    @abstractmethod
    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        """Return the policy's approvers whom this channel can reach. `place` may be another channel's."""

    async def aliases(self, place: Place, message: MessageReceived) -> Sequence[str]:
        """Return the names by which `routes` and `allow` may refer to the place."""
        return ()


class Accounts(ABC):
    """A channel that knows people by an id of its own, and can recognise one who has signed in elsewhere."""

    @abstractmethod
    async def recognise(self, person: Person, entries: Sequence[str], *, fresh: bool) -> Author | None:
        """Return who this is here, given their id or verified address, and which `entries` stand for them."""

    @abstractmethod
    async def groups_of(self, person: Person) -> Sequence[str]:
        """Return all the groups of someone whom `recognise` has given. The answer may be a minute old."""

    @abstractmethod
    async def claimant(self, address: str, entries: Sequence[str]) -> Author | None:
        """Return whoever gives this address as theirs here, verified or not, and which `entries` they are."""

    @abstractmethod
    def assumed(self, person: Person) -> Person:
        """Return who this is by the settings alone, for when the channel cannot be asked."""


class RoomDirectory(ABC):
    """A channel that has places which many people read, and can find out who does."""

    @abstractmethod
    async def room(self, place: Place) -> Place | None:
        """Return the place under its lasting id, if it was given by name. None for a direct message."""

    @abstractmethod
    async def is_shared(self, room: Place) -> bool:
        """Return whether the room is shared with another organisation."""

    @abstractmethod
    async def readers(self, room: Place, people: Sequence[str]) -> Collection[str]:
        """Return those of these ids that can read the room, or all of them if the channel refuses to say."""


class Earlier(NamedTuple):
    """What was said before a thread's log began."""

    remarks: tuple[Remark, ...] = ()
    has_outsider: bool = False
    """An outsider has written there, and so can read the thread."""


class History(ABC):
    """A channel that can read what was said before the bot was brought in."""

    @abstractmethod
    async def earlier(self, place: Place, message: MessageReceived) -> Earlier:
        """Return what came before the first message that the bot was sent at `place`."""


class Download(NamedTuple):
    """A shared file. `content` is None if it is too large, or cannot be had."""

    name: str
    content: bytes | None = None
    media_type: str = ""
    unread: str = ""
    """Why there is no content, as a clause such as "it is kept in another service"."""
    text: str | None = None
    """Its text, if the channel knows better how to read it, as mail does from a declared charset."""


class Downloads(ABC):
    """A channel that fetches a message's files after acknowledging it. `origin["files"]` lists their ids."""

    @abstractmethod
    async def download(self, file_id: str, *, most_bytes: int) -> Download:
        """Fetch one file."""


class Splitting(ABC):
    """A channel whose messages are short. Each part of an answer, and each file, is a post of its own."""

    @abstractmethod
    def split(self, markdown: str, /) -> list[str]:
        """Cut an answer into parts that each fit in a message."""


class Searchable(ABC):
    """A channel that `wants_details`, and can look for a card without posting it."""

    @abstractmethod
    async def find(self, post: DetailedPost) -> str:
        """Return the id that an earlier attempt gave the post, or "" if none got through."""


class OwnRoutes(ABC):
    """A channel that has its own routes on the HTTP server, and a part in `/readyz`."""

    paths: Sequence[str] = ()
    """Where `handle` takes POST requests, in place of `/adapters/{name}`."""

    @abstractmethod
    def readiness(self) -> bool | None:
        """Return whether `listen` is connected, or None if it has no connection to keep."""
