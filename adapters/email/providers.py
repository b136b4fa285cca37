"""Take the raw mail out of what an inbound provider posts, byte for byte, so that its signature still holds.

The body decides how it is read. Content-Type cannot: SNS calls its JSON text/plain, and curl calls a raw mail
a form.
"""

import base64
import binascii
import json
import re
from typing import Any

from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.parsing import mime
from sayso.core.text import well_formed

_MAIL_HEADERS = ("from", "received", "return-path", "message-id")
_MAX_FIELDS = 2000
_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_BOUNDARY = re.compile(rb"\s*(--[ -~]{1,80})\r\n")
_FIELD = re.compile(rb"[\w%.+-]{1,200}=")
_SNS_URL = re.compile(r"https://sns\.[a-z0-9-]+\.amazonaws\.com(?:\.cn)?/[!-~]{1,2000}")

_NO_MAIL = "Post one raw MIME message as the whole body, or use Postmark, SendGrid, Mailgun or Amazon SES."
_POSTMARK = 'In the settings of Postmark\'s inbound stream, tick "Include raw email content in JSON payload".'
_SENDGRID = 'In the settings of SendGrid\'s Inbound Parse, tick "POST the raw, full MIME message".'
_MAILGUN = "Have Mailgun's route forward() to a URL that ends in /email/inbound/mime."
_SES = "Give the SES receipt rule an SNS action with Base64 encoding, and send this topic nothing else."


def is_mail(data: bytes) -> bool:
    """Whether the data begins with the headers of a mail, however damaged the rest may be."""
    head = data[: mime.MAX_HEADER_BYTES]
    if b"\n" not in head or _JSON.match(head) or _BOUNDARY.match(head):
        return False
    message = mime.read_headers(head)
    return any(name in message for name in _MAIL_HEADERS)


def is_wrapped(body: bytes) -> bool:
    """Whether a body begins as JSON or a form does."""
    return bool(_JSON.match(body) or _BOUNDARY.match(body) or _FIELD.match(body))


def unwrap(body: bytes) -> bytes:
    """Return the mail in a JSON or form body. If there is none, `Malformed` says what to change."""
    try:
        if _JSON.match(body):
            raw = _from_json(json.loads(body.decode("utf-8-sig", "replace")))
        elif boundary := _BOUNDARY.match(body):
            raw = _from_form(_multipart_fields(body[boundary.end(1) :], boundary[1]))
        else:
            raw = _from_form(_urlencoded_fields(body))
    except (ValueError, RecursionError):
        raise Malformed(f"Its encoding is damaged or cut short. {_NO_MAIL}") from None
    if not is_mail(raw):
        raise Malformed(f"Its field for the raw mail holds something else. {_NO_MAIL}")
    return raw


def _from_json(value: Any) -> bytes:
    match value:
        case {"RawEmail": str(text)} if text:
            return well_formed(text).encode()
        case {"notificationType": "Received", "content": str(text)}:
            # Every mail has a colon, and Base64 has none.
            return well_formed(text).encode() if ":" in text else base64.b64decode(text)
        case {"Type": "Notification", "Message": str(text)} if text.lstrip().startswith("{"):
            return _from_json(json.loads(text))
        case {"Type": "SubscriptionConfirmation"}:
            raise Malformed(_how_to_confirm(str(value.get("SubscribeURL"))))
        case {"TopicArn": _} | {"notificationType": _} | {"eventType": _}:
            raise Malformed(_SES)
        case {"FromFull": _} | {"TextBody": _} | {"MessageStream": _}:
            raise Malformed(_POSTMARK)
    raise Malformed(_NO_MAIL)


def _how_to_confirm(url: str) -> str:
    """Tell the operator how to confirm an SNS subscription. We never fetch the URL: it could be any host."""
    if not _SNS_URL.fullmatch(url):
        return "It asks to confirm an SNS subscription, but its URL is not Amazon's. Do not confirm it."
    return f'If this SNS topic is yours, give this URL to "Confirm subscription" in the SNS console: {url}'


def _from_form(fields: list[tuple[str, bytes]]) -> bytes:
    names = {name for name, _ in fields}
    mails = [value for name, value in fields if name in ("email", "body-mime")]
    # SendGrid's boundary never changes, so a mail's own text can pass for further fields.
    if "headers" in names:
        raise Malformed(_SENDGRID)
    if len(mails) > 1:
        raise Malformed("It has more than one field with a raw mail. Post one mail at a time.")
    if not mails:
        raise Malformed(_MAILGUN if names & {"body-plain", "message-headers", "message-url"} else _NO_MAIL)
    return mails[0]


def _multipart_fields(body: bytes, delimiter: bytes) -> list[tuple[str, bytes]]:
    """Split a multipart form. The `email` package would parse a field that is a mail, and lose its bytes."""
    *parts, end = body.split(b"\r\n" + delimiter, _MAX_FIELDS)
    if not end.startswith(b"--"):
        raise ValueError("no closing boundary")
    fields = []
    for part in parts:
        head, _, value = part.partition(b"\r\n\r\n")
        name = mime.read_headers(head.lstrip()).get_param("name", header="content-disposition")
        fields.append((str(name), value))
    return fields


def _urlencoded_fields(body: bytes) -> list[tuple[str, bytes]]:
    """Split a URL-encoded form, by reading it as quoted-printable with % in place of =.

    `urllib` would make an object of each escape, which takes a gigabyte for one mail.
    """
    pairs = (field.partition(b"=") for field in body.split(b"&", _MAX_FIELDS))
    return [
        (
            name.decode("latin-1"),
            binascii.a2b_qp(value.replace(b"+", b" ").replace(b"=", b"%3D").replace(b"%", b"=")),
        )
        for name, _, value in pairs
    ]
