"""A received mail, reduced to what the bot needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from sayso.adapters.email.replies import Relation, new_text


@dataclass(frozen=True)
class Recipient:
    """An address and the header that named it, both in lower case. A signature covers only some headers."""

    address: str
    header: str


@dataclass(frozen=True)
class Attachment:
    name: str
    content_type: str
    text: str | None
    """None unless it is a text file."""


@dataclass(frozen=True)
class Machine:
    """Why a mail is taken to be a program's work. Only a `bounce` means that a delivery failed."""

    kind: Literal["bounce", "delay", "receipt", "reaction", "automatic", "list"]
    reason: str


@dataclass(frozen=True)
class Bounce:
    """What a bounce says of the mail that failed. Whatever it leaves out is empty."""

    message_id: str
    recipient: str
    diagnostic: str


@dataclass(frozen=True, kw_only=True)
class Mail:
    sender: str
    """In lower case, and only a claim until authenticated. Machine mail may have none."""
    sender_name: str
    recipients: tuple[Recipient, ...]
    headers: Mapping[str, str]
    """The start of every header, by its name in lower case. Repeated ones are joined with commas."""
    subject: str
    message_id: str
    """Like every id here, with its angle brackets."""
    in_reply_to: str | None
    references: tuple[str, ...]
    relation: Relation
    body: str
    """The whole text, history included."""
    forwarded: str
    """The text of any mails that are attached to this one."""
    attachments: tuple[Attachment, ...]
    machine: Machine | None
    bounce: Bounce | None

    def new_text(self, sent: Sequence[str] = ()) -> str:
        """What the person newly wrote or forwarded. `sent` is the text of our mails in this thread."""
        return f"{new_text(self.body, self.relation, sent)}\n\n{self.forwarded}".strip()
