"""The sandbox's email: a mailbox for each person, and a server that carries mail to and from the worker."""

import asyncio
import mimetypes
import re
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email import message_from_bytes, policy
from email.message import EmailMessage
from email.utils import format_datetime, make_msgid
from functools import cached_property
from urllib.parse import parse_qsl, unquote, urlsplit

import aiohttp
from aiosmtpd.smtp import SMTP, Envelope, Session

from sayso.adapters.email.parsing.headers import message_ids, one_line
from sayso.adapters.email.parsing.mime import content
from sayso.adapters.sandbox.slack.workspace import File

BOT_ADDRESS = "bot@example.com"
RECEIVER = "sandbox"
"""The id under which the sandbox vouches for a sender, as a receiving server does."""

_POLICY = policy.SMTP.clone(max_line_length=998)  # Folding would turn a long id into encoded words.


@dataclass(eq=False)
class Mail:
    """One mail in a mailbox, sent or received."""

    message: EmailMessage
    typed: str | None = None
    """What the person wrote above the quoted history. None for a mail that they received."""
    pending: bool = True
    """True until the person has read a received mail, or the worker has taken a sent one."""
    at: datetime = field(default_factory=lambda: datetime.now(UTC))

    @property
    def received(self) -> bool:
        return self.typed is None

    @property
    def id(self) -> str:
        return self.header("Message-ID")

    @property
    def text(self) -> str:
        return self._part("plain")

    @property
    def html(self) -> str:
        return self._part("html")

    @property
    def history(self) -> str:
        return self.text.removeprefix(self.typed or "").strip()

    @cached_property
    def files(self) -> list[File]:
        return [
            File(
                id=str(number),
                name=part.get_filename(""),
                title="",
                mimetype=part.get_content_type(),
                content=content(part),
            )
            for number, part in enumerate(self.message.iter_attachments(), 1)
        ]

    def attach(self, files: Sequence[tuple[str, bytes]]) -> None:
        for name, data in files:
            kind = mimetypes.guess_type(name)[0] or ""
            # Bytes cannot be given the type of an attached mail, which is then known by its name.
            kind = kind if kind and not kind.startswith("message/") else "application/octet-stream"
            self.message.add_attachment(data, *kind.split("/"), filename=one_line(name))

    def header(self, name: str) -> str:
        return str(self.message.get(name, ""))

    def _part(self, subtype: str) -> str:
        part = self.message.get_body((subtype,))
        return part.get_content().replace("\r\n", "\n") if part else ""


@dataclass(eq=False)
class Conversation:
    key: str
    mails: list[Mail] = field(default_factory=list)

    @property
    def title(self) -> str:
        first = self.mails[0]
        return first.header("Subject") or one_line(first.text[:100]) or "(no subject)"

    @property
    def unread(self) -> int:
        return sum(mail.received and mail.pending for mail in self.mails)

    def mark_read(self) -> None:
        for mail in self.mails:
            mail.pending &= not mail.received


class Mailbox:
    """One person's mail client: their conversations, and the mails that they write."""

    def __init__(self, address: str) -> None:
        self.address = address
        self.conversations: dict[str, Conversation] = {}

    @property
    def unread(self) -> int:
        return sum(conversation.unread for conversation in self.conversations.values())

    def find_by_id(self, part_of_id: str) -> Conversation | None:
        found = (c for c in self.conversations.values() if any(part_of_id in each.id for each in c.mails))
        return next(found, None)

    def receive(self, raw: bytes) -> None:
        mail = Mail(message_from_bytes(raw, policy=policy.default))
        parents = message_ids(f"{mail.header('In-Reply-To')} {mail.header('References')}")
        conversation = next(filter(None, map(self.find_by_id, parents)), None) or self._begin()
        conversation.mails.append(mail)

    def write(self, subject: str, text: str) -> Conversation:
        mail = self._compose(BOT_ADDRESS, subject, text)
        (conversation := self._begin()).mails.append(mail)
        return conversation

    def reply(self, conversation: Conversation, text: str) -> None:
        """Reply to the last mail that came in, or else to the person's own last mail."""
        parent = max(reversed(conversation.mails), key=lambda mail: mail.received)
        subject = "Re: " + re.sub(r"(?i)^re: *", "", parent.header("Subject"))
        attribution = f"On {parent.at.astimezone():%a, %d %b %Y at %H:%M}, {parent.header('From')} wrote:"
        quoted = "\n".join(f"> {line}".rstrip() for line in parent.text.splitlines())
        to = parent.header("Reply-To") or BOT_ADDRESS
        mail = self._compose(to, subject, text, history=f"\n\n{attribution}\n{quoted}")
        mail.message["In-Reply-To"] = parent.id
        mail.message["References"] = f"{parent.header('References')} {parent.id}".strip()
        conversation.mails.append(mail)

    def press(self, conversation: Conversation, mailto: str) -> None:
        """Send the mail that a `mailto:` button makes. As from a real client, it has no threading headers."""
        url = urlsplit(mailto)
        to, fields = unquote(url.path), dict(parse_qsl(url.query))
        if url.scheme != "mailto" or re.sub(r"\+\w+@", "@", to) != BOT_ADDRESS:
            raise ValueError(f"Mail from the sandbox can only go to {BOT_ADDRESS}.")
        conversation.mails.append(self._compose(to, fields.get("subject", ""), fields.get("body", "")))

    def _begin(self) -> Conversation:
        key = str(len(self.conversations) + 1)
        return self.conversations.setdefault(key, Conversation(key))

    def _compose(self, to: str, subject: str, text: str, *, history: str = "") -> Mail:
        domain = self.address.rpartition("@")[2]
        message = EmailMessage(_POLICY)
        message["Authentication-Results"] = f"{RECEIVER}; dmarc=pass header.from={domain}"
        message["From"] = self.address
        message["To"] = to
        message["Subject"] = one_line(subject).replace("=?", "= ?")  # An encoded word can hide a line break.
        message["Date"] = format_datetime(datetime.now(UTC))
        message["Message-ID"] = make_msgid(domain=domain)
        message.set_content(text + history)
        return Mail(message, typed=text)


class MailServer:
    """Takes the worker's mail by SMTP, and posts people's mail to its webhook. Nothing is ever relayed."""

    def __init__(self, *, on_change: Callable[[], None]) -> None:
        self._on_change = on_change
        self._mailboxes: dict[str, Mailbox] = {}
        self._token = secrets.token_hex(16)
        self._port = 0

    @property
    def settings(self) -> dict[str, str]:
        """The environment variables that point the worker's email channel here."""
        return {
            "EMAIL_ADDRESS": BOT_ADDRESS,
            "EMAIL_ALLOW": "*",
            "EMAIL_AUTH": f"header:{RECEIVER}",
            "EMAIL_INBOUND_TOKEN": self._token,
            "SMTP_URL": f"smtp://127.0.0.1:{self._port}",
        }

    def mailbox(self, address: str) -> Mailbox:
        return self._mailboxes.setdefault(address, Mailbox(address))

    @asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        with closing(await loop.create_server(lambda: SMTP(self, hostname=RECEIVER), "127.0.0.1", 0)) as smtp:
            self._port = smtp.sockets[0].getsockname()[1]
            yield

    async def handle_DATA(self, server: SMTP, session: Session, envelope: Envelope) -> str:
        """Deliver a mail that the worker sends. aiosmtpd calls this by name."""
        for recipient in envelope.rcpt_tos:
            self.mailbox(recipient.lower()).receive(envelope.original_content or b"")
        self._on_change()
        return "250 OK"

    async def offer(self, mail: Mail, *, port: int) -> None:
        """Post a mail to the worker, as an inbound provider does. It is pending until stored or refused."""
        url, headers = f"http://127.0.0.1:{port}/email/inbound", {"Authorization": f"Bearer {self._token}"}
        try:
            async with aiohttp.request("POST", url, data=bytes(mail.message), headers=headers) as response:
                mail.pending = response.status not in (200, 400, 413)
        except (aiohttp.ClientError, TimeoutError):
            return
        self._on_change()
