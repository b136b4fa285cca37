"""Pages of threads, for the API, the console and the command line. Only the logs on a page are read."""

import asyncio
import base64
import json
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import get_args

from pydantic import FiniteFloat, TypeAdapter

from sayso.core import labels
from sayso.core.events import UnreadableEvent
from sayso.core.thread import Thread, ThreadStatus
from sayso.runtime.runtime import log
from sayso.store.protocol import Row, Store
from sayso.store.threads import current

STATUSES: tuple[ThreadStatus, ...] = get_args(ThreadStatus)
_READS_FOR_AN_ENTRY = 4


class BadCursor(LookupError):
    pass


@dataclass(frozen=True)
class Entry:
    row: Row
    thread: Thread | None
    error: UnreadableEvent | None = None
    """Why there is no `thread`."""

    @property
    def id(self) -> str:
        return self.row[0]

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.row[1], UTC)

    @property
    def cursor(self) -> str:
        return base64.urlsafe_b64encode(json.dumps(self.row).encode()).decode().rstrip("=")


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    next: str | None
    """The `after` of the next page, if there is one."""

    @property
    def threads(self) -> list[Thread]:
        return [entry.thread for entry in self.entries if entry.thread]

    @property
    def unreadable(self) -> list[str]:
        return [entry.id for entry in self.entries if entry.error]


async def threads(store: Store, status: str | None, *, limit: int, after: str | None) -> Page:
    """List threads, the most recently active first."""
    return await _page(store, labels.of_status(status) if status else "", limit, after, oldest_first=False)


async def waiting(store: Store, *, limit: int, after: str | None) -> Page:
    """List the threads with an open request, the longest idle first."""
    return await _page(store, labels.OPEN, limit, after, oldest_first=True)


async def awaiting(
    store: Store, names: Iterable[str], wanted: Callable[[Thread], object], *, limit: int, after: str | None
) -> Page:
    """List the `wanted` threads whose open requests name any of these approvers, the longest idle first.

    It reads only so many logs, so a page may be short and still have a next.
    """
    most, start = limit * _READS_FOR_AN_ENTRY, _row(after) if after else None
    index = partial(store.labelled, limit=most + 1, after=start, oldest_first=True)
    found = await asyncio.gather(*(index(labels.awaiting(name)) for name in names))
    rows, entries = sorted(dict(chain(*found)).items(), key=lambda row: (row[1], row[0])), []
    for read, row in enumerate(rows, 1):
        entry = await _entry(store, row)
        if entry.thread is None or wanted(entry.thread):
            entries.append(entry)
        if read < len(rows) and (len(entries) == limit or read == most):
            return Page(entries, entry.cursor)
    return Page(entries, None)


async def held(store: Store, *, limit: int, after: str | None) -> Page:
    """List the threads that wait for a halt to be lifted, the most recently active first."""
    return await _page(store, labels.HELD, limit, after, oldest_first=False)


async def count_by_status(store: Store) -> dict[ThreadStatus, int]:
    counts = await asyncio.gather(*(store.count_labelled(labels.of_status(each)) for each in STATUSES))
    return dict(zip(STATUSES, counts, strict=True))


async def _page(store: Store, label: str, limit: int, after: str | None, *, oldest_first: bool) -> Page:
    index = partial(store.labelled, label) if label else store.written
    start, entries = _row(after) if after else None, list[Entry]()
    # A label can be behind its log, so it may take more than one look to fill a page.
    while True:
        wanted = limit - len(entries)
        rows = await index(limit=wanted + 1, after=start, oldest_first=oldest_first)
        found = [await _entry(store, row) for row in rows[:wanted]]
        entries += [e for e in found if not label or e.thread is None or label in labels.labels(e.thread)]
        if len(rows) <= wanted:
            return Page(entries, None)
        if len(entries) == limit:
            return Page(entries, entries[-1].cursor)
        start = found[-1].row


async def _entry(store: Store, row: Row) -> Entry:
    try:
        return Entry(row, await current(store, row[0]))
    except UnreadableEvent as error:
        log.warning("%s cannot be read. %s", row[0], error)
        return Entry(row, None, error)


def _row(cursor: str) -> Row:
    try:
        return TypeAdapter(tuple[str, FiniteFloat]).validate_json(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        raise BadCursor("That is not a cursor: pass on what the page before gave, or start again.") from None
