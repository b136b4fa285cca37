"""Who is talking, and where."""

from typing import Self

from sayso.core.addresses import is_email
from sayso.core.record import Record

DIRECT = "api"
"""The adapter of whatever is no person's channel: the HTTP API, the command line, triggers, other threads."""
CONSOLE = "console"
"""The channel of `DIRECT` through which people vote in the console."""
FORKS = "forks"
"""The channel of `DIRECT` that holds the copies of threads."""
ADMIN_ID = "admin"
CALLER = "caller:"
"""What the id of a program with its own token begins with."""


class Person(Record):
    """Someone who writes or votes. A member belongs to your organisation, and an outsider does not."""

    id: str
    name: str = ""
    email: str | None = None
    """Only ever an address that the channel has verified."""
    is_member: bool = False

    @property
    def label(self) -> str:
        """The name to show. Anyone can put any name on a mail, so there the address goes with it."""
        # Not `is_email`: past model requests are rebuilt byte for byte, and showed any id with an `@`.
        return f"{self.name} <{self.id}>" if self.name and "@" in self.id else self.name or self.id

    @property
    def is_trigger(self) -> bool:
        """Whether this stands for a schedule or a webhook, whose words are the app's own."""
        return self.id.startswith(("schedule:", "webhook:")) and not is_email(self.id)

    @property
    def is_program(self) -> bool:
        """Whether this is whatever holds a token, with no telling which person is behind it."""
        return self.id in (DIRECT, ADMIN_ID) or (self.id.startswith(CALLER) and not is_email(self.id))

    @property
    def is_shared(self) -> bool:
        """Whether this is the administrator, who may be any of several people."""
        return self.id == ADMIN_ID

    @property
    def account(self) -> str:
        """The key of their limits. Anyone can forge an address, so unverified mail has its own."""
        return f"unverified:{self.id}" if self.email is None and is_email(self.id) else self.id

    @property
    def names(self) -> set[str]:
        return {self.id, self.email or self.id}

    def is_same(self, other: "Person") -> bool:
        """Whether two identities are one person, such as a Slack user and their verified address."""
        return bool(self.names & other.names)


class Place(Record):
    """Somewhere that a message can go. A thread's id is the place where it began."""

    adapter: str
    channel: str
    thread: str = ""
    only_for: str = ""
    """A person's id, when nobody else in the channel should see the message."""

    @property
    def id(self) -> str:
        return f"{self.adapter}:{self.channel}:{self.thread}"

    @property
    def is_fork(self) -> bool:
        """Whether this is the place of a fork, and so of its children too. No person is there."""
        return is_fork(self.id)

    @classmethod
    def of(cls, thread_id: str) -> Self:
        adapter, channel, thread = thread_id.split(":", 2)
        return cls(adapter=adapter, channel=channel, thread=thread)


def is_fork(thread_id: str) -> bool:
    return thread_id.startswith(f"{DIRECT}:{FORKS}:")


def via_of(reply_to: Place) -> str:
    """Return what a response came through: the console, or else its adapter."""
    return CONSOLE if (reply_to.adapter, reply_to.channel) == (DIRECT, CONSOLE) else reply_to.adapter
