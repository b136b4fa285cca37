"""The files that people share, in any channel. One that is not read is still named, with the cause.

A file is first kept, which is quick enough to come before an acknowledgement. It is read when its message
is admitted.
"""

import asyncio
import mimetypes
import re
from collections.abc import Sequence
from functools import partial

import sayso.documents as documents
from sayso.channels.host import Host
from sayso.channels.protocol import Download
from sayso.core.approvals.requests import Question
from sayso.core.context.messages import Attachment
from sayso.core.record import replace
from sayso.core.text import well_formed
from sayso.decoding import decode
from sayso.store import files
from sayso.store.catalogue import FILES
from sayso.tools.context import File

MOST_FILES = 10
"""How many of one message's files are kept and read."""
TOO_MANY = f"it is over the limit of {MOST_FILES} files at a time"
NOT_FETCHED = "it could not be fetched"
_MOST_NAMED = 50
_NAME_CHARS = 200
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


def too_large(most_bytes: int) -> str:
    return f"it is over the limit of {most_bytes:,} bytes"


def as_answer(text: str, question: Question, file_count: int) -> str:
    """Return an answer that was given at a question's card, noting any files, which it cannot carry."""
    if not file_count or text in question.choices:
        return text
    return f"{text} (attached files not read: {file_count}, since an answer at a card is only text)".strip()


async def keep(host: Host, place_id: str, file: Download) -> Attachment:
    """Store a file's bytes beside the log, as they came."""
    name, data, unread = well_formed(file.name)[-_NAME_CHARS:], file.content, file.unread or NOT_FETCHED
    if data is not None and len(data) > host.file_bytes:
        data, unread = None, too_large(host.file_bytes)
    if data is None:
        return Attachment(name=name, text=file.text, unread=unread if file.text is None else "")
    kept = await files.keep(host.store, place_id, name, data, file.media_type[:_NAME_CHARS])
    return replace(kept, key="", original=kept.key, size=len(data), text=file.text)


async def keep_all(host: Host, place_id: str, given: Sequence[Download]) -> tuple[Attachment, ...]:
    """Keep the files that came with a message, up to the limit, and name the rest."""
    found, room = [], MOST_FILES
    for file in given[:_MOST_NAMED]:
        if file.content is not None and (room := room - 1) < 0:
            file = file._replace(content=None, unread=TOO_MANY)
        found.append(await keep(host, place_id, file))
    more = len(given) - _MOST_NAMED
    return (*found, Attachment(name=f"{more} more files", unread=TOO_MANY)) if more > 0 else tuple(found)


async def read_all(host: Host, place_id: str, given: Sequence[File]) -> tuple[Attachment, ...]:
    """Keep `File`s as a message's attachments, to be read when it is admitted."""
    downloads = [
        Download(
            f.name, f.content.encode(errors="replace") if isinstance(f.content, str) else bytes(f.content)
        )
        for f in given
    ]
    return await keep_all(host, place_id, downloads)


async def drop_if_erased(host: Host, place_id: str, kept: Sequence[Attachment]) -> None:
    """Delete the files of a redelivered message if its thread has been erased, so that they stay gone."""
    if kept and not await host.has_thread(place_id):
        for file in (file for file in kept if file.original):
            await FILES.at(place_id, file.original).delete(host.store)


def awaits_reading(file: Attachment) -> bool:
    return bool(file.original) and file.text is None and not (file.key or file.unread)


async def read(
    host: Host, place_id: str, file: Attachment, *, max_pages: int, max_seconds: float
) -> Attachment:
    """Return a kept file as the model will get it. Its bytes decide what it is, and not its name."""
    if not awaits_reading(file):
        return file
    data = await host.retry_store(partial(FILES.at(place_id, file.original).get, host.store))
    if not data:
        return replace(file, unread=NOT_FETCHED if data is None else "it is empty")
    if kind := next((kind for kind, start in _IMAGES.items() if re.match(start, data)), None):
        return replace(file, key=file.original, media_type=kind)
    if documents.is_pdf(data):
        return _with_pages(file, await documents.read_pdf(data, max_pages=max_pages, max_seconds=max_seconds))
    if mimetypes.guess_type(file.name)[0] in (*_IMAGES, "application/pdf"):
        return replace(file, unread="it is damaged, or is not what its name says")
    if (text := await asyncio.to_thread(decode, data)) is not None:
        return replace(file, text=text)
    return replace(file, unread="it is not text, a PDF, or a PNG, JPEG, GIF or WebP image")


def _with_pages(file: Attachment, document: documents.Document | documents.Unread) -> Attachment:
    if isinstance(document, documents.Unread):
        return replace(file, unread=document.reason)
    pages = (f"--- Page {number} ---\n{text}" for number, text in enumerate(document.pages, 1) if text)
    missed = ", ".join(map(str, document.unread_pages))
    which = f"pages {missed} are" if len(document.unread_pages) > 1 else f"page {missed} is"
    return replace(file, text="\n\n".join(pages), unread=missed and f"{which} scanned or damaged")
