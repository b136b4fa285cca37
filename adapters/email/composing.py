"""Build an outgoing mail: its headers, its text and HTML parts, and its attachments."""

import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from email.message import EmailMessage
from email.policy import SMTP
from email.utils import format_datetime
from functools import cache
from typing import Literal
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from sayso.adapters.email.parsing.headers import MESSAGE_ID, one_line
from sayso.adapters.email.parsing.html_text import html_to_text
from sayso.channels.drafts import draft_as_html
from sayso.channels.emphasis import cjk_emphasis
from sayso.tools.context import File

_POLICY = SMTP.clone(cte_type="7bit", refold_source="none")  # refolding breaks a long id into encoded words
_AUTO_SUBMITTED = {"answer": "auto-replied", "notice": "auto-generated"}
_ADDRESS = re.compile(r"(?!.*=\?)[\w.!#$%&'*+/=?^`{|}~\xa1-\U0010ffff-]+@[a-z0-9.-]+", re.A | re.I)
# Some clients show these below the text even as attachments, and load what they refer to.
_RENDERED = re.compile(r"(?:message|multipart)/.*|.*[/+](?:html|xml)")
_DOWNLOAD = "application/octet-stream"
_MAX_SUBJECT = 250
_MAX_REFERENCES = 20


@dataclass(frozen=True)
class Button:
    """A `mailto:` link that opens a new mail, ready to send. Nothing happens when a scanner follows it."""

    label: str
    to: str
    subject: str
    body: str
    is_main: bool = False

    @property
    def url(self) -> str:
        fields = urlencode({"subject": one_line(self.subject), "body": self.body}, quote_via=quote)
        return f"mailto:{quote(self.to, safe='@')}?{fields}"


@dataclass(frozen=True, kw_only=True)
class Outgoing:
    """A mail to send, before it is encoded."""

    sender: str
    recipient: str
    subject: str
    text: str
    message_id: str
    kind: Literal["answer", "notice"]
    markdown: bool = True
    reply_to: str | None = None
    in_reply_to: str | None = None
    references: Sequence[str] = ()
    """The parent's own References. `in_reply_to` is added to them."""
    html: Markup | None = None
    """What to show in place of `text`, where HTML can be shown."""
    buttons: Sequence[Button] = ()
    files: Sequence[File] = ()

    @property
    def plain_text(self) -> str:
        """The mail's text part."""
        links = "\n".join(f"{button.label}: <{button.url}>" for button in self.buttons)
        return "\n\n".join(filter(None, [self.text.strip("\n"), links]))

    @property
    def html_part(self) -> str:
        rendered = self.html or (Markup(_markdown().render(self.text)) if self.markdown else None)
        return render("mail", text=self.text, rendered=rendered, buttons=self.buttons)

    @property
    def quotable(self) -> list[str]:
        """The text of each part. Pass it as `sent` when reading a reply to this mail."""
        return [self.plain_text, html_to_text(self.html_part)]


def compose(mail: Outgoing, *, date: datetime | None = None) -> bytes:
    """Encode a mail. Raises ValueError for an address or a Message-ID that cannot go in a header."""
    if not MESSAGE_ID.fullmatch(mail.message_id):
        raise ValueError(f"{mail.message_id!r} is not a Message-ID. Give one like <id@example.com>.")
    message = EmailMessage(_POLICY.clone(utf8=needs_smtputf8(mail.sender, mail.recipient)))
    message.set_raw("From", wire_address(mail.sender))
    message["Subject"] = _safe_header_text(mail.subject)[:_MAX_SUBJECT]
    for name, value in _exact_headers(mail, date or datetime.now(UTC)).items():
        if value:
            message.set_raw(name, value)
    message.set_content(_encodable(mail.plain_text), cte="quoted-printable")
    message.add_alternative(_encodable(mail.html_part), subtype="html", cte="quoted-printable")
    for file in mail.files:
        kind = mimetypes.guess_type(file.name)[0]
        main, _, sub = (kind if kind and not _RENDERED.fullmatch(kind) else _DOWNLOAD).partition("/")
        message.add_attachment(
            file.content, maintype=main, subtype=sub, filename=_safe_header_text(file.name)
        )
    return message.as_bytes()


def wire_address(address: str) -> str:
    """Encode an address for a header or an envelope, or raise ValueError. Unless ASCII, it needs SMTPUTF8."""
    local, _, domain = address.rpartition("@")
    encoded = f"{local}@{domain.encode('idna').decode()}"
    if len(encoded) > 320 or not (_ADDRESS.fullmatch(encoded) and encoded.isprintable()):
        raise ValueError(f"{address!r} is not one plain email address, like name@example.com.")
    return encoded


def needs_smtputf8(*addresses: str) -> bool:
    return not all(wire_address(address).isascii() for address in addresses)


def _exact_headers(mail: Outgoing, date: datetime) -> dict[str, str]:
    """Return the headers that are written unencoded, each checked. A bad id from a sender is left out."""
    parent = mail.in_reply_to or ""
    chain = list(dict.fromkeys(filter(MESSAGE_ID.fullmatch, [*mail.references, parent])))
    del chain[1 : 1 - _MAX_REFERENCES]
    return {
        "To": wire_address(mail.recipient),
        "Reply-To": wire_address(mail.reply_to) if mail.reply_to else "",
        "Date": format_datetime(date),
        "Message-ID": mail.message_id,
        "In-Reply-To": parent if MESSAGE_ID.fullmatch(parent) else "",
        "References": "\n ".join(chain),
        "Auto-Submitted": _AUTO_SUBMITTED[mail.kind],
        "X-Auto-Response-Suppress": "All",
        "X-MS-Reactions": "disallow",
    }


def _safe_header_text(text: str) -> str:
    """Defuse "=?...?=", which the standard library decodes: a line break in it would start a new header."""
    return one_line(_encodable(text)).replace("=?", "= ?")


def _encodable(text: str) -> str:
    return text.replace("\x00", "").encode(errors="replace").decode()


def render(template: str, **values: object) -> Markup:
    return Markup(_templates().get_template(f"{template}.html.jinja").render(values))


@cache
def _markdown() -> MarkdownIt:
    """Build the Markdown renderer, which escapes raw HTML and shows an image as text.

    Loading an image would tell its host what we wrote.
    """
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    parser.use(cjk_emphasis).add_render_rule(
        "image",
        lambda _, tokens, at, *__: str(
            Markup("![{}]({})").format(tokens[at].content, tokens[at].attrs["src"])
        ),
    )
    return parser


@cache
def _templates() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__, "template"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
        undefined=StrictUndefined,
    )
    environment.filters["lines"] = lambda text: Markup("<br>").join(text.split("\n"))
    environment.filters["draft"] = draft_as_html
    return environment
