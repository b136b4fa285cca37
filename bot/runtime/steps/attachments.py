"""Fetch and read a message's files as it is admitted, and offer a thread's files to the app's functions."""

import asyncio
from collections.abc import Sequence
from functools import partial

from sayso.channels import attachments
from sayso.channels.protocol import ChannelError, Downloads, call
from sayso.core.context.messages import Attachment
from sayso.core.events import MessageReceived, Remark
from sayso.core.record import replace
from sayso.core.steps import Admit
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal, WorkCancelled
from sayso.runtime.runtime import log
from sayso.runtime.stuck import is_last_try
from sayso.store.catalogue import FILES
from sayso.store.damage import Damaged
from sayso.tools.context import File, LazyFiles


async def of_message(journal: Journal, message: MessageReceived) -> tuple[Attachment, ...] | None:
    """Return a message's files as the model will get them, or None if they are so already."""
    ids = message.origin["files"].split(",") if "files" in message.origin else []
    found = await _read(journal, message, message.attachments, ids)
    return None if found == message.attachments else journal.runtime.inbound_files(found)


async def of_remarks(journal: Journal, message: MessageReceived, remarks: Sequence[Remark]) -> list[Remark]:
    """Read the files that came before a thread's first message: the opening remark's, and then the latest."""
    found, room = list(remarks), attachments.MOST_FILES
    for index in [0, *range(len(found) - 1, 0, -1)] if found else []:
        files, ids = list(found[index].attachments), found[index].file_ids
        for over in range(room, min(len(ids), len(files))):
            files[over] = _unread(files[over], attachments.TOO_MANY)
        read = await _read(journal, message, files, ids[:room])
        found[index], room = replace(found[index], attachments=read, file_ids=()), max(0, room - len(ids))
    return found


async def _read(
    journal: Journal, message: MessageReceived, files: Sequence[Attachment], ids: Sequence[str]
) -> tuple[Attachment, ...]:
    """Fetch the first files by their `ids`, and read all that have been kept."""
    runtime, limits = journal.runtime, journal.runtime.limits
    fetched = await asyncio.gather(*map(partial(_fetch, journal, message), ids, files))
    cause = attachments.TOO_MANY if ids else attachments.NOT_FETCHED
    files = [*fetched, *(file if file.original else _unread(file, cause) for file in files[len(ids) :])]
    if not any(map(attachments.awaits_reading, files)):
        return tuple(files)

    async def read() -> tuple[Attachment, ...]:
        place_id, pages, seconds = journal.thread.place.id, limits.document_pages, limits.document_seconds
        one = partial(attachments.read, runtime.host, place_id, max_pages=pages, max_seconds=seconds)
        return tuple(await asyncio.gather(*map(one, files)))

    def is_wanted(thread: Thread) -> bool:
        return not any(isinstance(each, MessageReceived) and each.intent == "stop" for each in thread.inbox)

    try:
        return await journal.only_while(is_wanted, read())  # A "stop" must not wait behind a slow document.
    except WorkCancelled:
        if runtime.stopping:
            raise
        return tuple(_unread(file, "someone said stop") for file in files)


def _unread(file: Attachment, cause: str) -> Attachment:
    return file if file.text is not None or file.key or file.unread else replace(file, unread=cause)


async def _fetch(journal: Journal, message: MessageReceived, file_id: str, named: Attachment) -> Attachment:
    runtime, thread = journal.runtime, journal.thread
    adapter = runtime.adapter(message.via or thread.place.adapter)
    if not isinstance(adapter, Downloads):
        return named
    try:
        file = await call(adapter, adapter.download(file_id, most_bytes=runtime.limits.file_bytes))
    except ChannelError:
        if not is_last_try(thread, Admit(message)):
            raise
        return _unread(named, attachments.NOT_FETCHED)
    file = file._replace(name=file.name or named.name, text=file.text or named.text)
    return await runtime.retry_store(partial(attachments.keep, runtime.host, thread.place.id, file))


def shared(journal: Journal, *, until: int) -> Sequence[File]:
    """Return `ctx.files`: what people had shared by event `until`. Nothing is loaded yet."""
    runtime, thread = journal.runtime, journal.thread
    files, room = thread.shared_files(until), runtime.limits.shared_file_bytes
    first = len(files)
    while first and (room := room - files[first - 1].size) >= 0:
        first -= 1
    if first:
        log.info("%s: ctx.files leaves out %d old files, past SAYSO_SHARED_FILE_BYTES.", thread.id, first)

    async def load(key: str) -> bytes | None:
        if key not in journal.files:
            try:
                entry = FILES.at(thread.place.id, key)
                journal.files[key] = await runtime.retry_store(partial(entry.get, runtime.store))
            except Damaged:  # This must fail only the function that opens the file.
                return None
        return journal.files[key]

    return LazyFiles([(file.name, file.original) for file in files[first:]], load) if files else ()
