"""Tell mail that a program sent, such as a bounce or an auto-reply, from mail that a person wrote."""

import re
from dataclasses import dataclass
from email.message import Message
from typing import Literal

from sayso.adapters.email.parsing import headers, mime
from sayso.adapters.email.parsing.mime import decode

_DAEMON = re.compile(r"(?:^|<)(?:mailer-daemon|postmaster)(?:@|>|$| \()", re.I)
_DELAYED = re.compile(r"delay|still being retried|not yet been delivered", re.I)
_FAILED = re.compile(r"fail|undeliver|returned|not (?:be )?delivered", re.I)
_SMTP_REFUSAL = re.compile(r"\b5\d\d[ -].*")
_ORIGINAL_ID = re.compile(r"^message-id:\s{0,9}(<[^<>\s]+>)", re.I | re.M)
_FAILED_ADDRESS = re.compile(r"^ {0,8}<?([^\s<>@]+@[\w.-]+)>?:?$", re.M)
# Outlook marks a reaction only by this picture and sentence at the top of the text.
_OUTLOOK_REACTION = re.compile(r"\s*(?:\[\w+\]|[^\w\s]+)?[^\n]{0,100}\sreacted to your message:")
_AUTOMATIC_SUBJECT = re.compile(
    r"(?:automatic reply|auto[- ]?(?:reply|response)|out of office(?: \w+)?):", re.I
)
_AUTOMATIC_HEADERS = ("x-autoreply", "x-autorespond", "x-autoresponder")
_LIST_HEADERS = ("list-id", "list-unsubscribe")
_MAX_SEARCHED = 50_000


@dataclass(frozen=True)
class Machine:
    """Why a mail is taken to be a program's work. Only a `bounce` means that a delivery failed."""

    kind: Literal["bounce", "delay", "receipt", "reaction", "automatic", "list"]
    reason: str


@dataclass(frozen=True)
class Bounce:
    """What a bounce says about the mail that failed. A field that the bounce leaves out is empty."""

    message_id: str
    recipient: str
    diagnostic: str


def classify(message: Message, body: str, *, lists_are_machines: bool) -> Machine | None:
    """Say why a mail seems to be a program's work, or return None if a person seems to have written it."""
    return (
        _report(message)
        or _reaction(message, body)
        or _automatic(message)
        or (_list(message) if lists_are_machines else None)
    )


def read_bounce(message: Message, body: str) -> Bounce:
    """Read a bounce from its delivery report (RFC 3464), or else from what servers usually write."""
    text = body[:_MAX_SEARCHED]
    failed = next((block for block in _status_blocks(message) if _action(block) == "failed"), Message())
    recipients = [
        *headers.addresses(headers.first(failed, "original-recipient")),
        *headers.addresses(headers.first(failed, "final-recipient")),
        *headers.addresses(headers.first(message, "x-failed-recipients")),
        *_FAILED_ADDRESS.findall(text),
    ]
    diagnostics = [
        headers.first(failed, "diagnostic-code").split(";", 1)[-1],
        headers.first(failed, "status"),
        *_SMTP_REFUSAL.findall(text),
    ]
    ids = [
        *(found for part in mime.leaves(message) for found in _returned_ids(part)),
        *_ORIGINAL_ID.findall(text),
        *headers.message_ids(headers.first(message, "in-reply-to")),
    ]
    return Bounce(_best(ids), _best(recipients).lower(), _best(diagnostics)[:500])


def _best(candidates: list[str]) -> str:
    return headers.one_line(next(filter(None, candidates), ""))


def _returned_ids(part: Message) -> list[str]:
    if part.get_content_type() == "text/rfc822-headers":
        return _ORIGINAL_ID.findall(decode(mime.content(part)[:_MAX_SEARCHED]))
    returned = mime.children(part)[:1]
    return [found for mail in returned for found in headers.message_ids(headers.first(mail, "message-id"))]


def _status_blocks(message: Message) -> list[Message]:
    reports = (part for part in mime.leaves(message) if part.get_content_subtype() == "delivery-status")
    return [block for report in reports for block in mime.children(report)]


def _action(block: Message) -> str:
    return headers.first(block, "action").lower().partition(" ")[0]


def _report(message: Message) -> Machine | None:
    is_report = message.get_content_type() == "multipart/report"
    from_daemon = _DAEMON.search(headers.first(message, "from"))
    if not (is_report or from_daemon):
        return None
    actions = {_action(block) for block in _status_blocks(message)} - {""}
    subject = headers.readable(headers.first(message, "subject"))
    if "failed" in actions:
        return Machine("bounce", "it reports a failed delivery")
    if "delayed" in actions or (from_daemon and not actions and _DELAYED.search(subject)):
        return Machine("delay", "it reports that delivery is still being tried")
    if actions or "disposition-notification" in str(message.get_param("report-type")).lower():
        return Machine("receipt", "it reports that a mail was delivered or read")
    if "x-failed-recipients" in message or _FAILED.search(subject):
        return Machine("bounce", "a mail server says that a delivery failed")
    return Machine("automatic", "it is a mail server's report")


def _reaction(message: Message, body: str) -> Machine | None:
    marked = any(
        part.get_content_type() == "text/vnd.google.email-reaction+json"
        or part.get_content_disposition() == "reaction"
        for part in mime.leaves(message)
    )
    if marked or _OUTLOOK_REACTION.match(body[:200]):
        return Machine("reaction", "it is an emoji reaction")
    return None


def _automatic(message: Message) -> Machine | None:
    for value in headers.values(message, "auto-submitted"):
        if not re.match(r"no\b", value, re.I):
            return Machine("automatic", f"it has Auto-Submitted: {value[:50]}")
    if headers.first(message, "return-path").replace(" ", "") == "<>":
        return Machine("automatic", "its envelope sender is empty")
    if headers.first(message, "precedence").lower() in ("auto_reply", "junk"):
        return Machine("automatic", "its Precedence header marks it as automatic")
    if _AUTOMATIC_SUBJECT.match(headers.readable(headers.first(message, "subject"))):
        return Machine("automatic", "its subject marks it as an automatic reply")
    name = next((name for name in _AUTOMATIC_HEADERS if name in message), None)
    return Machine("automatic", f"it has an {name} header") if name else None


def _list(message: Message) -> Machine | None:
    if headers.first(message, "precedence").lower() in ("bulk", "list"):
        return Machine("list", "its Precedence header marks it as bulk mail, and EMAIL_BEHIND_LIST is off")
    name = next((name for name in _LIST_HEADERS if name in message), None)
    return Machine("list", f"it has a {name} header, and EMAIL_BEHIND_LIST is off") if name else None
