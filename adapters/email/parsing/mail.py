"""Parse the bytes of a received mail into a `Mail`, which holds just what the bot needs."""

import hashlib
import mimetypes
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from email.message import Message
from io import BytesIO

from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.parsing import automated, headers, mime, quoted_history
from sayso.adapters.email.parsing.automated import Bounce, Machine
from sayso.adapters.email.parsing.mime import decode
from sayso.adapters.email.parsing.own_words import own_part
from sayso.adapters.email.parsing.quoted_history import Relation, cut, letters_of

MAX_MAIL_BYTES = 25 * 1024 * 1024
_MAX_BODY = 300_000  # room for history, with answers below it
_MAX_ATTACHED_TEXT = 100_000  # for all the files of one mail together
_DECORATION_PIXELS = 200  # each way
_MAX_STUB = 1000
_RECIPIENT_HEADERS = (
    "to",
    "cc",
    "delivered-to",
    "x-original-to",
    "envelope-to",
    "x-envelope-to",
    "resent-to",
)
_TEXT_TYPE = re.compile(r"text/(?!rtf).*|application/(?:.*\+)?(?:json|xml|csv|yaml|x-yaml|sql)")
_TEXT_NAME = re.compile(r"\.(?:txt|csv|tsv|log|md|json|xml|ya?ml|toml|ini)$", re.I)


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
    """The content of a text file, and None for any other file."""
    content: bytes = field(default=b"", repr=False, compare=False)
    is_decoration: bool = False
    """It is a small image within the text, such as a signature's logo or a tracking pixel."""


@dataclass(frozen=True, kw_only=True)
class Mail:
    sender: str
    """The From address in lower case, which is only a claim until authenticated. Machines may have none."""
    sender_name: str
    recipients: tuple[Recipient, ...]
    headers: Mapping[str, str]
    """The start of every header, by its name in lower case. Repeated ones are joined with commas."""
    subject: str
    message_id: str
    """The mail's id. Like every id here, it keeps its angle brackets."""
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

    def new_text(self, sent: Sequence[str] = (), logged: Sequence[str] | None = None) -> str:
        """Return what the sender newly wrote or forwarded. See `quoted_history.new_text`."""
        written = quoted_history.new_text(self.body, self.relation, sent, logged)
        return f"{written}\n\n{self.forwarded}".strip()

    def own_words(self, sent: Sequence[str] = (), logged: Sequence[str] | None = None) -> str | None:
        """Return the part of `new_text` that the sender typed, or None if that is all of it."""
        has_tag = quoted_history.hints_at_forward(self.subject, is_answer_to_us=bool(sent))
        is_forward = has_tag or "x-forwarded-message-id" in self.headers
        part = own_part(self.body, sent, is_inline_forward=is_forward and not self.forwarded)
        own = quoted_history.new_text(part, self.relation, sent)
        return None if own.split() == self.new_text(sent, logged).split() else own


def parse(raw: bytes, *, lists_are_machines: bool = True) -> Mail:
    """Parse a mail, or raise `Malformed`. It raises nothing else.

    Turn `lists_are_machines` off where a group address, which adds list headers, is in front of the bot.
    """
    if len(raw) > MAX_MAIL_BYTES:
        raise Malformed(f"it has {len(raw):,} bytes, and the limit is {MAX_MAIL_BYTES:,}")
    try:
        return _read(mime.read_tree(raw), lists_are_machines)
    except Malformed:
        raise
    except Exception as error:  # the standard library documents no limit to what damaged mail raises
        raise Malformed(f"its structure cannot be read ({type(error).__name__})") from error


def _read(message: Message, lists_are_machines: bool) -> Mail:
    body, others = _split(message)
    machine = automated.classify(message, body, others, lists_are_machines)
    try:
        sender, sender_name = headers.sender(message)
    except Malformed:
        if not machine:
            raise
        sender = sender_name = ""  # bounces often come from "<>" or a bare "MAILER-DAEMON"
    subject = headers.readable(headers.first(message, "subject"))[:1000]
    own_ids, parents, references = (
        headers.message_ids(headers.first(message, name))
        for name in ("message-id", "in-reply-to", "references")
    )
    forwarded, files = _open_attached_mails(others)
    return Mail(
        sender=sender,
        sender_name=sender_name[:200],
        recipients=tuple(dict.fromkeys(_recipients(message))),
        headers=headers.by_name(message),
        subject=subject,
        message_id=own_ids[0] if own_ids else _derived_id(message),
        in_reply_to=parents[0] if parents else None,
        references=tuple(references),
        relation=quoted_history.relation_of(subject, has_parent=bool(parents or references)),
        body=cut(body, _MAX_BODY),
        forwarded=cut("\n\n".join(forwarded), _MAX_ATTACHED_TEXT),
        attachments=tuple(_attachments(files)),
        machine=machine,
        bounce=automated.read_bounce(message) if machine and machine.kind == "bounce" else None,
    )


def _recipients(message: Message) -> Iterator[Recipient]:
    for name in _RECIPIENT_HEADERS:
        for value in headers.values(message, name):
            yield from (Recipient(address, name) for address in headers.addresses(value))


def _derived_id(message: Message) -> str:
    """Make up an id for a mail with none. It ignores what servers add, so a redelivery gets the same id."""
    digest = hashlib.sha256()
    for name in ("from", "to", "cc", "date", "subject", "in-reply-to"):
        digest.update(headers.first(message, name).encode() + b"\n")
    for part in message.walk():
        digest.update(mime.content(part).replace(b"\r\n", b"\n").rstrip())
    return f"<{digest.hexdigest()[:32]}@derived.invalid>"


def _split(part: Message) -> tuple[str, list[Message]]:
    """Return the text that a mail client would show, and the parts that it would list as attachments."""
    if part.get_content_maintype() != "multipart" or not part.is_multipart():
        # A multipart whose boundary never appears is shown as text, rather than lost.
        is_text = part.get_content_type().startswith(("text/plain", "text/html", "multipart/"))
        is_file = part.get_content_disposition() in ("attachment", "reaction") or _file_name(part)
        return (mime.text_of(part), []) if is_text and not is_file else ("", [part])
    parts = mime.children(part)
    is_choice = part.get_content_subtype() == "alternative"
    if is_choice:
        parts = sorted(parts, key=lambda child: child.get_content_type() != "text/plain")
    pieces = [_split(child) for child in parts]
    texts = [text for text, _ in pieces if text.strip()]
    if is_choice:
        texts = texts[1:2] if len(texts) > 1 and _is_stub(*texts[:2]) else texts[:1]
    return "\n".join(texts), [file for _, files in pieces for file in files]


def _is_stub(plain: str, rich: str) -> bool:
    """Return whether a text part only stands in for the HTML: it is short, and lacks most of its words."""
    if len(plain) > _MAX_STUB:
        return False
    have, want = letters_of(plain), letters_of(rich[:_MAX_STUB])
    # Runs of four letters stand for words, which some languages do not separate.
    found = [want[at : at + 4] in have for at in range(max(1, len(want) - 3))]
    return sum(found) < len(found) / 2


def _open_attached_mails(parts: list[Message]) -> tuple[list[str], list[Message]]:
    """Return the text of each attached mail, and all other files, including those inside such mails."""
    texts, files = [], []
    for part in parts:
        if not (mail := _attached_mail(part)):
            files.append(part)
            continue
        body, others = _split(mail)
        inner_texts, inner_files = _open_attached_mails(others)
        fields = [
            f"{name.title()}: {headers.readable(value)}"
            for name in ("from", "date", "subject", "to")
            if (value := headers.first(mail, name))
        ]
        texts += [
            "\n".join(["---------- Forwarded message ----------", *fields, "", body.strip()]),
            *inner_texts,
        ]
        files += inner_files
    return texts, files


def _attached_mail(part: Message) -> Message | None:
    if part.get_content_type() not in ("message/rfc822", "message/global"):
        return mime.read_tree(mime.content(part)) if _file_name(part).lower().endswith(".eml") else None
    mail = mime.children(part)[0]
    if headers.first(part, "content-transfer-encoding").lower() == "base64" and not mail.keys():
        mail["Content-Transfer-Encoding"] = "base64"  # forbidden for this type, and done all the same
        return mime.read_tree(mime.content(mail))
    return mail


def _attachments(files: list[Message]) -> Iterator[Attachment]:
    room = _MAX_ATTACHED_TEXT
    for part in files:
        name, content_type, text = _file_name(part), part.get_content_type(), None
        if _TEXT_TYPE.fullmatch(content_type) or _TEXT_NAME.search(name):
            text = cut(mime.text_of(part), room)
            room = max(0, room - len(text))
        content_type, data = headers.unfolded(content_type), mime.content(part)
        name = name or f"unnamed{mimetypes.guess_extension(content_type) or ''}"
        yield Attachment(name, content_type, text, data, _is_decoration(part, data))


def _is_decoration(part: Message, data: bytes) -> bool:
    is_inline = "content-id" in part and part.get_content_disposition() != "attachment"
    if not (is_inline and part.get_content_maintype() == "image"):
        return False
    import imagesize

    longer_side: int = max(imagesize.get(BytesIO(data)))
    return 0 < longer_side <= _DECORATION_PIXELS


def _file_name(part: Message) -> str:
    decoded = Message()  # `get_param` garbles raw 8-bit names unless the header is decoded first
    for header in ("content-disposition", "content-type"):
        decoded[header] = headers.first(part, header)
    name = decoded.get_param("filename", header="content-disposition") or decoded.get_param("name") or ""
    if isinstance(name, tuple):
        charset, _, data = name
        name = decode(data.encode("latin-1", "replace"), charset)
    return headers.readable(name)[-255:]
