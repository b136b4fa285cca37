"""Every index that is kept beside the logs, with the type of its values and its owner.

Like `core/events`, this is the stored format: never change a prefix, a field or a default. Erasure and export
read these declarations, so they need not load the channels. A new index also needs a docstring, which
`make docs` publishes, and samples in tests/bot/records/test_indexes.py and tests/frozen/indexes.py.
"""

import json
from base64 import b64decode, b64encode
from collections.abc import Callable, Collection
from datetime import datetime, timedelta
from typing import Any, TypeVar

from pydantic import BaseModel, TypeAdapter
from pydantic_core import from_json

from sayso.core.calls.ledger import Ledger
from sayso.core.context.memory_entry import Memory
from sayso.core.context.messages import Setup
from sayso.core.events import Halt
from sayso.core.people import Person, Place
from sayso.core.record import Record
from sayso.core.text import digest, well_formed
from sayso.store.index import Codec, Index, Owner, OwnerKind, ShelfIndex, ThreadIndex, ValueIndex, json_of
from sayso.store.seals import Operation, Sealed, SignedBlock

V = TypeVar("V")
AnyIndex = TypeVar("AnyIndex", bound=Index[Any])


def _checked_json(text: str) -> str:
    from_json(text)
    return text


TEXT = Codec[str](str, str)
JSON_TEXT = Codec[str](str, _checked_json)
NUMBER = Codec[float](str, float)
BYTES = Codec[bytes](lambda data: b64encode(data).decode(), b64decode)
TEXTS = Codec[list[str]](json.dumps, TypeAdapter(list[str]).validate_json)

DEPLOYMENT = Owner[Any]("deployment")
THREAD_IN_KEY = Owner[Any]("thread", key="{}")


def _named_in_value(
    kind: OwnerKind, owners: Callable[[V], Collection[str]], *, key: str | None = None
) -> Owner[V]:
    """Declare that a value is erased whole with any of its `owners`."""
    return Owner(kind, key, lambda value, gone: None if any(id in gone for id in owners(value)) else value)


# The runtime

SETUPS = ValueIndex("setup:", json_of(Setup), owner=DEPLOYMENT, exported="with_threads")
"""Each version of a prompt and its tools, by digest."""

FILES = ThreadIndex("file:", BYTES, keys_have_prefix=True)
"""The content of each attachment, by its `key`."""

CHECKPOINTS = ValueIndex("checkpoint:", BYTES, owner=THREAD_IN_KEY, exported="never")
"""The folded state of each long thread. It is only a cache."""

SECRETS = ThreadIndex("secret:", TEXT, keys_have_prefix=True)
"""Secret arguments and results, by the reference that stands for them in the log."""

MEMORIES = ShelfIndex[Memory](
    "memory:",
    json_of(Memory, exclude_defaults=True),
    owner=_named_in_value("person", lambda memory: memory.source.person.names, key="person:{}"),
    keys_have_prefix=True,
)
"""Memories by id, on a shelf for each person, each channel and the workspace."""

LEDGERS = ValueIndex("limit:", json_of(Ledger, exclude_defaults=True), owner=DEPLOYMENT)
"""What each `Limit` has counted, by a digest of the tool, the limit and its key."""


# Slack


class CardPointer(BaseModel):
    """The revision of a request that a card was drawn for."""

    thread: str
    request: str
    revision: int


class StreamNote(BaseModel):
    """What the next worker needs to know of a streamed message."""

    opened: datetime
    ts: str = ""
    became: tuple[str, int] | None = None
    """The delivery, and the part of that delivery, which the stream has become."""


SLACK_CARDS = ValueIndex[CardPointer](
    "slack:card:", json_of(CardPointer), owner=_named_in_value("thread", lambda card: [card.thread])
)
"""The request of each top-level card, by `CHANNEL:TS`, so that replies to the card can be heard."""

SLACK_DMS = ValueIndex[list[str]](
    "slack:dm:",
    TEXTS,
    owner=Owner("thread", without=lambda listed, gone: [id for id in listed if id not in gone] or None),
)
"""The ids of the latest threads in a direct message, by its channel."""

SLACK_HOMES = ValueIndex("slack:home:", TEXT, owner=Owner("person", key="{}"))
"""`yes` for each user who has opened the Home tab."""

SLACK_STATUSES = ValueIndex("slack:status:", TEXT, owner=THREAD_IN_KEY)
"""The status that Slack was last given for a thread, unless that was `active`."""

STREAMS = ShelfIndex("slack:streams:", json_of(StreamNote), owner=THREAD_IN_KEY)
"""Unfinished streamed messages by id, on a shelf for each thread."""

SLACK_HOLDS = ValueIndex("slack:hold:", NUMBER, owner=Owner("person", key="chat.postMessage:{}"))
"""When a rate limit ends, by `METHOD:CHANNEL`. The channel of a post can be a user's id."""

SLACK_CHANNELS = ShelfIndex("slack:channels", TEXT, owner=DEPLOYMENT)
"""The id of each `#name` that the app uses."""

SLACK_POSTED_CHANNELS = ShelfIndex("slack:channels:posted", TEXT, owner=DEPLOYMENT)
"""The id of each `#name` that could not be looked up, but that Slack took a post for."""

SLACK_UPLOADS = ThreadIndex("slack:upload:", TEXT)
"""Slack's id for the file of each delivery, so that no file is sent twice."""

SLACK_ROOT_DELETED = ThreadIndex("slack:root_deleted", TEXT)
"""`yes` once the message that began the Slack thread has been deleted."""


# Email


class EmailLink(BaseModel):
    """The thread and the person that a mail was for."""

    thread: str
    person: str
    """The address of the only person whose answer belongs there."""
    delivery: str = ""
    request: tuple[str, int] | None = None
    place: Place | None = None
    """With `request`, the approver's own exchange with us."""


def received_key(sender: str, message_id: str) -> str:
    """Return the key of a received mail, for its link and for the name of a thread that it begins.

    Senders choose their own ids, so an id counts only together with its sender. A link is kept under the
    sender's `Person.account`, so a forger cannot take a verified person's id.
    """
    return digest(well_formed(f"{sender} {message_id}"))


EMAIL_LINKS = ValueIndex[EmailLink](
    "email:",
    json_of(EmailLink, exclude_defaults=True),
    owner=_named_in_value("thread", lambda link: [link.thread]),
)
"""Where the reply to a mail belongs, by the mail's token or by a digest of its id."""

EMAIL_CURSORS = ValueIndex("email:cursor:", JSON_TEXT, owner=DEPLOYMENT)
"""How far the bot's mailbox has been read, by its address. The mailbox's reader defines the fields."""

EMAIL_BOILERPLATE = ValueIndex("email:boilerplate:", TEXTS, owner=Owner("person", key="{}"))
"""Digests of the lines that an approver's client and gateways add to their mail, by their address."""

EMAIL_UNVERIFIED = ThreadIndex("email:unverified:", TEXT)
"""Why an approver's last unverified reply was no vote, by their address."""


# SMS


class SmsCode(Record):
    """The request that a code decides."""

    thread: str
    request: tuple[str, int]
    ends: datetime
    """When the request expires, or when it closed."""
    closed: bool = False


class SmsSend(Record):
    """The latest attempt at one text."""

    thread: str
    delivery: str
    at: datetime
    body: str = ""
    """Kept only until Twilio is known to have the text, so that it can be looked for."""


class SmsSid(Record):
    thread: str
    key: str


class SmsOptOut(Record):
    is_out: bool
    at: datetime


class SmsCursor(Record):
    began: datetime
    reached: datetime


SMS_CODES = ShelfIndex[SmsCode](
    "sms:codes:", json_of(SmsCode), owner=_named_in_value("thread", lambda code: [code.thread])
)
"""Requests by their code, on a shelf for each approver, which is named by a digest of their number."""

SMS_SENDS = ValueIndex[SmsSend](
    "sms:sent:", json_of(SmsSend), owner=_named_in_value("thread", lambda sent: [sent.thread])
)
"""The thread and the delivery of each text, by our own key for it."""

SMS_OPT_OUTS = ValueIndex("sms:opt-out:", json_of(SmsOptOut), owner=Owner("person", key="{}"))
"""Each number's last STOP or START."""

SMS_SIDS = ValueIndex[SmsSid](
    "sms:sid:", json_of(SmsSid), owner=_named_in_value("thread", lambda sid: [sid.thread])
)
"""Our own key for each sent text, by Twilio's id."""

SMS_CURSORS = ValueIndex("sms:cursor:", json_of(SmsCursor), owner=DEPLOYMENT)
"""How far Twilio's list of texts has been read, by the bot's number."""


# The HTTP API


class RequestEventWindow(BaseModel):
    """The part of the logs that is still searched for requests that open or close."""

    since: datetime
    """Every earlier event has had its note."""
    moved_at: datetime


class RequestEventNote(BaseModel):
    """A request's opening or closing, and how its delivery stands."""

    thread: str
    request: str
    seq: int
    at: datetime
    due: datetime | None
    """None once it has been delivered."""
    failures: int = 0


REQUEST_THREADS = ValueIndex[str]("api:request:", TEXT, owner=_named_in_value("thread", lambda id: [id]))
"""The thread of each request that the API has shown, so that it can be found after it closes."""

REQUEST_EVENT_WINDOW = ValueIndex("api:request-events", json_of(RequestEventWindow), owner=DEPLOYMENT)
"""The period that is still searched for request events."""

REQUEST_EVENT_NOTES = ShelfIndex[RequestEventNote](
    "api:request-events",
    json_of(RequestEventNote),
    owner=_named_in_value("thread", lambda note: [note.thread]),
)
"""Request events, by the id under which each is sent."""


# The console


class Session(Record):
    """Someone who has signed in."""

    person: Person
    """As they were vouched for. Their role, and who they are in Slack, are worked out at each request."""
    groups: tuple[str, ...] = ()
    """The provider's `groups` claim."""
    aliases: tuple[str, ...] = ()
    """Their other names, so that erasure finds the session by any of them."""
    basis: str
    """A keyed digest of the admin token or the provider that they signed in by."""
    expires: datetime


SESSIONS = ShelfIndex[Session](
    "console:sessions",
    json_of(Session, exclude_defaults=True),
    owner=_named_in_value("person", lambda session: [*session.person.names, *session.aliases]),
    exported="never",
)
"""The console's sessions, by a digest of their cookie."""


class SignInLink(Record):
    digest: str
    person: Person
    then: str
    """The page that it leads to."""
    expires: datetime

    @property
    def counts_until(self) -> datetime:
        """Until when it counts towards the limit on a person's links."""
        return self.expires + timedelta(days=1)


class SignInLinksSent(Record):
    links: tuple[SignInLink, ...]


SIGN_IN_LINKS = ShelfIndex[SignInLinksSent](
    "console:links",
    json_of(SignInLinksSent),
    owner=_named_in_value("person", lambda sent: [name for link in sent.links for name in link.person.names]),
    exported="never",
)
"""The sign-in links that each Slack user has been sent since they last used one, by their id."""


# Signing in to MCP servers


class OAuthAccount(Record):
    """A person's account at one server, or the bot's."""

    person: Person | None = None
    ticket: str
    """Names its next sign-in."""
    signed_in: bool = False
    """The server has not asked for a sign-in since the last."""
    scopes: tuple[str, ...] = ()
    """Those that the server has asked for, in refusing a call."""
    link_sent: tuple[str, datetime] | None = None
    """Which call last sent the link, and when."""


class OAuthRecord(Record):
    """A value of the SDK's: tokens, a registration, or a sign-in that is under way."""

    value: str
    names: tuple[str, ...] = ()
    """Its person's ids and addresses."""
    expires: float | None = None

    def holds_at(self, now: float) -> bool:
        return self.expires is None or now < self.expires


class ListedTool(Record):
    entry: str
    """The server's description of it, as JSON."""
    day: int
    """When a list last had it, in days since 1970."""


class ListedTools(Record):
    tools: dict[str, ListedTool]


OAUTH_ACCOUNTS = ValueIndex[OAuthAccount](
    "oauth_account:",
    json_of(OAuthAccount, exclude_defaults=True),
    owner=_named_in_value("person", lambda account: account.person.names if account.person else ()),
    exported="never",
)
"""Accounts at MCP servers, by the server's name and the key in their link."""

OAUTH_RECORDS = ValueIndex[OAuthRecord](
    "oauth:",
    json_of(OAuthRecord, exclude_defaults=True),
    owner=_named_in_value("person", lambda record: record.names),
    exported="never",
)
"""Tokens, registrations and unfinished sign-ins at MCP servers, by the SDK's keys."""

USED_TICKETS = ShelfIndex("oauth_tickets", NUMBER, owner=DEPLOYMENT, exported="never")
"""When each recent sign-in was made, by its ticket."""

MCP_TOOLS = ValueIndex("mcp_tools:", json_of(ListedTools), owner=DEPLOYMENT)
"""The tools that a server has listed to people, by a digest of its name and URL."""


# The deployment


class ScheduleMark(Record):
    """How far a schedule has got."""

    cron: str
    timezone: str
    at: datetime
    """Nothing is owed up to this time, once the clock has reached it."""
    fired: bool = False
    """Whether `at` is a firing."""
    others: tuple[datetime, ...] = ()
    """Where it stood before. If the clock jumps ahead and comes back, it goes on from one of these."""

    def latest(self, now: datetime) -> datetime | None:
        return max((at for at in (self.at, *self.others) if at <= now), default=None)


SCHEDULE_MARKS = ValueIndex("schedule:", json_of(ScheduleMark), owner=DEPLOYMENT)
"""Each schedule's position, by its name."""

HALT = ValueIndex("halt", json_of(Halt), owner=DEPLOYMENT)
"""The halt that is in force, if there is one."""


class Relabelling(Record):
    """How far the threads have been given a version of the labels."""

    version: int
    reached: float | None = None
    """Those last written before this time have them."""
    caught_up: datetime | None = None
    """When all first had them."""
    finished: bool = False


RELABELLING = ValueIndex("relabelling", json_of(Relabelling), owner=DEPLOYMENT, exported="never")
"""How far an earlier release's threads have been labelled again."""

IMPORTS = ValueIndex("imported:", TEXT, owner=DEPLOYMENT)
"""`yes` for the id of each export that has been moved into this store."""

READY = ValueIndex("ready", TEXT, owner=DEPLOYMENT)
"""Written by the readiness check, since a store that is full or locked still reads."""

KEY_CHECK = ValueIndex("key-check", TEXT, owner=DEPLOYMENT)
"""Written at start-up, so that the store knows its encryption key before it holds anything."""


class CallerMark(Record):
    read: str
    """Names the text, as in "the result of github__get_issue"."""
    until: datetime


CALLER_MARKS = ValueIndex("caller-mark:", json_of(CallerMark), owner=DEPLOYMENT)
"""The latest untrusted text that the proxy has given each caller."""


class ProxyCall(Record):
    request: str
    thread: str
    doubted: bool = False
    """An identical call before it was given up in doubt."""


PROXY_CALLS = ValueIndex[ProxyCall](
    "proxy:call:", json_of(ProxyCall), owner=_named_in_value("thread", lambda call: [call.thread])
)
"""The latest call through the proxy, by a digest of its caller, its tool and its arguments."""

PROXY_RESULTS = ThreadIndex("proxy:result:", JSON_TEXT)
"""The server's whole result for each attempt at a proxied call. The log holds only its text."""

PROXY_HANDED_OVER = ThreadIndex("proxy:handed-over", NUMBER)
"""When the caller was first sent a proxied call's result."""


# The record

OPERATIONS = ShelfIndex("operations", json_of(Operation, exclude_defaults=True), owner=DEPLOYMENT)
"""Each halt, lift, export, import and erasure that an operator has made, by its number."""

BLOCKS = ShelfIndex("record:", json_of(SignedBlock), owner=DEPLOYMENT)
"""The signed blocks by number, a hundred to a shelf."""

LAST_BLOCK = ValueIndex("record-end", json_of(SignedBlock), owner=DEPLOYMENT)
"""A copy of a recent block, from which the last is found."""

SEALED = ValueIndex("sealed:", json_of(Sealed), owner=THREAD_IN_KEY)
"""How far each log has been sealed."""

CHECKPOINT_SENT = ValueIndex("checkpoint-sent", NUMBER, owner=DEPLOYMENT)
"""When a checkpoint was last put outside the store."""


INDEXES: tuple[Index[Any], ...] = tuple(each for each in [*globals().values()] if isinstance(each, Index))
"""All of the above. They are collected, not listed, so that erasure cannot miss one."""


def index_of(kind: type[AnyIndex], name: str) -> AnyIndex | None:
    """Return the index of this kind that a stored name belongs to. The longest prefix wins."""
    covering = (index for index in INDEXES if isinstance(index, kind) and index.covers(name))
    return max(covering, key=lambda index: len(index.prefix), default=None)
