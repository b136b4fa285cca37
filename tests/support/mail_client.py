"""Mail as a person's mail client writes it."""

import email
import email.policy
from email.message import EmailMessage
from email.utils import formatdate, make_msgid
from functools import lru_cache
from html import escape
from textwrap import fill
from urllib.parse import parse_qs, unquote, urlsplit

DANA = "Dana Reyes <dana@example.com>"
_POLICY = email.policy.SMTP.clone(cte_type="7bit", refold_source="none")
# The standard library parses a header again each time that it is looked at.
_READING = email.policy.default.clone(header_factory=lru_cache(email.policy.default.header_factory))


def read(raw):
    return email.message_from_bytes(raw, policy=_READING)


def write(text="", *, sender=DANA, to="bot@example.org", subject="Hello", html=None, files=(), headers=None):
    """A new mail. `files` holds (name, type, bytes). A header given as None is left out."""
    message = EmailMessage(_POLICY)
    message["From"], message["Subject"] = sender, subject
    usual = {"To": to, "Date": formatdate(), "Message-ID": make_msgid(domain="example.com")}
    for name, value in (usual | (headers or {})).items():
        if value is not None:
            message.set_raw(name, value)
    message.set_content(text or html or "", subtype="html" if html and not text else "plain")
    if html and text:
        message.add_alternative(html, subtype="html")
    for name, content_type, data in files:
        message.add_attachment(data, *content_type.split("/"), filename=name)
    return message.as_bytes()


def reply(raw, text, *, sender=None, client="gmail", to=None, headers=None):
    """A reply with the parent quoted below, as "gmail", "outlook", "html" or "outlook-html" does it."""
    parent = read(raw)
    history = parent.get_body(("plain",)).get_content().splitlines()
    attribution = f"On Fri, Dec 25, 2026 at 9:41 AM {parent['From']} wrote:"
    block = [f"From: {parent['From']}", "Sent: Friday, December 25, 2026 9:41 AM", f"To: {parent['To']}"]
    block, page = [*block, f"Subject: {parent['Subject']}"], parent.get_body(("html", "plain")).get_content()
    if client == "gmail":
        quoted = "\n".join(
            fill(line, 76, initial_indent="> ", subsequent_indent="> ") or ">" for line in history
        )
        body = {"text": f"{text}\n\n{fill(attribution, 76, break_on_hyphens=False)}\n\n{quoted}"}
    elif client == "outlook":
        body = {"text": "\n".join([text, "", "_" * 32, *block, "", *history])}
    elif client == "outlook-html":
        body = {"html": f"{_as_html(text)}<hr>{_as_html(*block, '')}{page}"}
    else:
        assert client == "html", f"unknown client {client}"
        body = {"html": f"{_as_html(text, '', attribution)}<blockquote>{page}</blockquote>"}
    parent_id = str(parent["Message-ID"])
    chain = "\n ".join([*parent.get("References", "").split(), parent_id])
    return write(
        **body,
        sender=sender or str(parent["To"]),
        to=to or (parent["Reply-To"] or parent["From"]).addresses[0].addr_spec,
        subject="Re: " + parent["Subject"].removeprefix("Re: "),
        headers={"In-Reply-To": parent_id, "References": chain} | (headers or {}),
    )


def _as_html(*texts):
    return "".join(f"<div>{escape(line) or '<br>'}</div>" for text in texts for line in text.split("\n"))


def press(raw, label, *, sender=None, edit="{}", subject="{}"):
    """The mail that a `mailto:` button opens, in the formats `edit` and `subject`. It replies to nothing."""
    parent = read(raw)
    lines = parent.get_body(("plain",)).get_content().splitlines()
    link = urlsplit(
        [line for line in lines if line.startswith(f"{label}: <mailto:")][-1][len(label) + 3 : -1]
    )
    fields = {name: values[0] for name, values in parse_qs(link.query).items()}
    return write(
        edit.format(fields["body"]),
        sender=sender or str(parent["To"]),
        to=unquote(link.path),
        subject=subject.format(fields["subject"]),
    )


def bounce(raw, *, action="failed", diagnostic="550 5.1.1 No such user"):
    """A delivery report (RFC 3464) about a mail. Deliver it with an empty envelope sender."""
    parent = read(raw)
    lines = [
        "From: Mail Delivery System <MAILER-DAEMON@example.com>",
        f"To: {parent['From'].addresses[0].addr_spec}",
        f"Message-ID: {make_msgid(domain='example.com')}",
        "Subject: Delivery status",
        "Content-Type: multipart/report; report-type=delivery-status; boundary=report",
        *("", "--report", "", "This is the mail system."),
        *("--report", "Content-Type: message/delivery-status", "", "Reporting-MTA: dns; example.com", ""),
        f"Final-Recipient: rfc822; {parent['To'].addresses[0].addr_spec}",
        f"Action: {action}",
        f"Diagnostic-Code: smtp; {diagnostic}",
        *("", "--report", "Content-Type: message/rfc822", "", ""),
    ]
    return "\r\n".join(lines).encode() + raw + b"\r\n--report--\r\n"
