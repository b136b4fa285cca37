"""Read a mail's tree of MIME parts within safe limits, and decode the text in each part."""

import re
from contextlib import suppress
from email.message import Message
from email.parser import BytesParser
from itertools import count
from typing import cast

import sayso.decoding as decoding
from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.parsing.html_text import html_to_text

MAX_PARTS = 1000
MAX_HEADER_BYTES = 256_000
_MAX_VALUE = 32_000
_MAX_CONTENT_VALUE = 4_000  # the standard library reads parameters in quadratic time
_MAX_LAYERS = 3
_ENCRYPTED = b"\n[This mail is encrypted, and cannot be read.]"
_BLANK_LINE = re.compile(rb"\n\r?\n")


class _Part(Message):
    """A message whose header values are cut to a safe length."""

    def set_raw(self, name: str, value: str) -> None:
        limit = _MAX_CONTENT_VALUE if name.lower().startswith("content-") else _MAX_VALUE
        super().set_raw(name, value[:limit])


def header_section(raw: bytes) -> bytes:
    end = _BLANK_LINE.search(raw, 0, MAX_HEADER_BYTES)
    if not end and len(raw) > MAX_HEADER_BYTES:
        raise Malformed(f"its headers are longer than {MAX_HEADER_BYTES:,} bytes")
    return raw[: end.end()] if end else raw


def read_headers(raw: bytes) -> Message:
    return BytesParser(_Part).parsebytes(header_section(raw), headersonly=True)


def read_tree(raw: bytes) -> Message:
    parts = count()

    def new_part() -> Message:
        if next(parts) > MAX_PARTS:
            raise Malformed(f"it has more than {MAX_PARTS:,} parts")
        return _Part()

    def read(data: bytes, layers: int) -> Message:
        header_section(data)
        tree = BytesParser(new_part).parsebytes(data)
        for part in list(tree.walk()):
            if part.get_content_type() == "multipart/signed" and part.is_multipart():
                part.set_payload([*children(part)[:1]])  # The other part is the signature.
            elif layers and (inner := _wrapped(part)):
                del part["content-type"], part["content-disposition"], part["content-transfer-encoding"]
                part["Content-Type"] = "multipart/mixed"
                part.set_payload([read(inner, layers - 1)])
        return tree

    return read(raw, _MAX_LAYERS)


def _wrapped(part: Message) -> bytes | None:
    """Return the content of opaque S/MIME, whose signature is not checked, or a note if it is encrypted."""
    if part.get_content_type() == "multipart/encrypted":
        return _ENCRYPTED
    default = "smime.p7m" if part.get_content_subtype().endswith("pkcs7-mime") else ""
    if part.get_filename(default).lower() != "smime.p7m":  # Another name is a signed file, and not a mail.
        return None
    from asn1crypto.cms import ContentInfo

    with suppress(ValueError, TypeError, KeyError):  # A damaged one stays an attachment.
        info = ContentInfo.load(content(part))
        if "enveloped" in info["content_type"].native:
            return _ENCRYPTED
        return cast(bytes | None, info["content"]["encap_content_info"]["content"].native)
    return None


def children(part: Message) -> list[Message]:
    return cast(list[Message], part.get_payload()) if part.is_multipart() else []


def content(part: Message) -> bytes:
    return cast(bytes | None, part.get_payload(decode=True)) or b""


def text_of(part: Message) -> str:
    text = decode(content(part), part.get_content_charset()).replace("\r\n", "\n").replace("\r", "\n")
    if part.get_content_type() == "text/html":
        return html_to_text(text)
    if str(part.get_param("format")).lower() == "flowed":
        return _unflow(text, delete_space=str(part.get_param("delsp")).lower() == "yes")
    return text


def _unflow(text: str, *, delete_space: bool) -> str:
    """Join the lines that the sender's client wrapped (RFC 3676). Quoted lines stay as they are."""
    pieces = []
    lines = text.split("\n")
    for line, following in zip(lines, [*lines[1:], ""], strict=True):
        flows = line.endswith(" ") and line != "-- " and line[0] != ">" and following[:1] not in ("", ">")
        unstuffed = line if line.startswith(" >") else line.removeprefix(" ")
        pieces.append((unstuffed[:-1] if delete_space else unstuffed) if flows else unstuffed + "\n")
    return "".join(pieces)


def decode(data: bytes, label: str | None = "us-ascii") -> str:
    """Decode what must be text. The default suits a header, which is too short to detect a charset in."""
    return decoding.decode(data, label) or decoding.decode(data, "us-ascii") or ""
