"""Read one file into passages, or say why it cannot be read."""

import asyncio
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from sayso.core.text import listed
from sayso.decoding import decode
from sayso.documents import Unread, read_pdf
from sayso.tools.knowledge.files import Entry, cause_of
from sayso.tools.knowledge.passages import Passage, of_html, of_markdown, of_pdf, of_text

_MOST_PDF_MB = 100
_MOST_TEXT_MB = 10
# A tag that can be read as ASCII is wrong if it says UTF-16, which Word calls "unicode".
_CHARSET = re.compile(rb"""<meta\s[^<>]*charset\s*=\s*["']?(?!utf-?16|unicode["'])([\w-]+)""", re.I)
_PARSERS = {"markdown": of_markdown, "html": of_html, "text": of_text}


class PdfLimits(Protocol):
    """The settings that bound the reading of a PDF."""

    @property
    def document_pages(self) -> int: ...
    @property
    def document_seconds(self) -> float: ...


class Reading(NamedTuple):
    passages: Sequence[Passage] = ()
    problem: str = ""
    """Why some or all of the file is missing."""


def read_text_file(entry: Entry) -> Reading:
    """Read anything but a PDF. It blocks."""
    data = _content(entry, _MOST_TEXT_MB)
    if isinstance(data, Reading):
        return data
    declared = _CHARSET.search(data[:4096]) if entry.format == "html" else None
    text = decode(data, declared[1].decode() if declared else None) if data else ""
    if text is None:
        return Reading(problem="it is not text, whatever its name says")
    try:
        passages = _PARSERS[entry.format or "text"](text)
    except Exception as error:  # One file must not keep the others out.
        return Reading(problem=f"it could not be parsed ({type(error).__name__})")
    if declared and "\ufffd" in text and "\ufffd".encode() not in data:
        return Reading(passages, "some letters are not in the charset that it declares, so save it as UTF-8")
    return Reading(passages, "" if passages else "it holds no text")


async def read_pdf_file(entry: Entry, limits: PdfLimits | None) -> Reading:
    data = await asyncio.to_thread(_content, entry, _MOST_PDF_MB)
    if isinstance(data, Reading):
        return data
    if limits is None:
        document = await read_pdf(data)
    else:
        document = await read_pdf(data, max_pages=limits.document_pages, max_seconds=limits.document_seconds)
    if isinstance(document, Unread):
        return Reading(problem=document.reason)
    pages = listed([f"page {number}" for number in document.unread_pages])
    return Reading(
        await asyncio.to_thread(of_pdf, document), pages and f"it is scanned or damaged on {pages}"
    )


def _content(entry: Entry, most_mb: int) -> bytes | Reading:
    if entry.problem:
        return Reading(problem=entry.problem)
    try:
        if (path := Path(entry.path)).stat().st_size > most_mb * 2**20:
            return Reading(problem=f"it is over the limit of {most_mb} MB, so split it")
        return path.read_bytes()
    except OSError as error:
        return Reading(problem=cause_of(error))
