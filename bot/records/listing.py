"""Pages of threads, for the API, the console and the command line. Filters read only a page's logs."""

import asyncio
import base64
import json
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from itertools import chain
from typing import TypeVar, get_args

from pydantic import FiniteFloat, TypeAdapter

from sayso.core import labels
from sayso.core.events import UnreadableEvent
from sayso.core.thread import Thread, ThreadStatus
from sayso.records import references, relabelling
from sayso.records.history import Period
from sayso.records.search import Search, Snippet
from sayso.runtime.runtime import log
from sayso.store.protocol import Row, Store
from sayso.store.threads import current

STATUSES: tuple[ThreadStatus, ...] = get_args(ThreadStatus)
_READS_FOR_AN_ENTRY = 4

_ALWAYS = Period()
_ROWS_TO_SEARCH = 500
_SECONDS_FOR_LATER = 0.25
"""How long a page looks among the threads that went on after a period. Only their logs can tell."""
_PLACE = TypeAdapter(tuple[str, FiniteFloat])
_T = TypeVar("_T")


class BadCursor(LookupError):
    pass


@dataclass(frozen=True, kw_only=True)
class Filter:
    """What a thread must match. Each part that is given narrows it."""

    status: str = ""
    """One of `STATUSES`, or `held`."""
    person: str = ""
    """The id, address or whole name of someone who asked, wrote or voted."""
    tool: str = ""
    period: Period = _ALWAYS
    """It has an event in this time."""
    words: str = ""


@dataclass(frozen=True)
class Entry:
    row: Row
    thread: Thread | None
    error: UnreadableEvent | None = None
    """Why there is no `thread`."""
    snippet: Snippet | None = None

    @property
    def id(self) -> str:
        return self.row[0]

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.row[1], UTC)

    @property
    def cursor(self) -> str:
        return cursor_of(self.row)


@dataclass(frozen=True)
class Page:
    entries: list[Entry]
    next: str | None
    """The `after` of the next page, if there is one."""
    searched: int = 0
    """How many threads were read for words."""
    reached: datetime | None = None
    """How far back it looked, by the time when a thread was last active."""
    incomplete: bool = False
    """Threads from an earlier release may be missing, for they are still to be labelled."""

    @property
    def threads(self) -> list[Thread]:
        return [entry.thread for entry in self.entries if entry.thread]

    @property
    def unreadable(self) -> list[str]:
        return [entry.id for entry in self.entries if entry.error]


async def threads(store: Store, status: str | None, *, limit: int, after: str | None) -> Page:
    """List threads, the most recently active first."""
    return await _page(store, [labels.of_status(status)] if status else [], limit, after)


async def filtered(store: Store, wanted: Filter, *, limit: int, after: str | None) -> Page:
    """List the threads that match, in the order of `rows_since`. A short page may still have a next."""
    # Asked first, since what is labelled during the look may be missed by it.
    incomplete = bool(wanted.person or wanted.tool) and not await relabelling.is_complete(store)
    needed, search = await _labels_of(store, wanted), Search(wanted.words) if wanted.words else None
    page = await _page(store, needed, limit, after, period=wanted.period, search=search)
    return replace(page, incomplete=incomplete)


async def waiting(store: Store, *, limit: int, after: str | None) -> Page:
    """List the threads with an open request, the longest idle first."""
    return await _page(store, [labels.OPEN], limit, after, oldest_first=True)


async def awaiting(
    store: Store, names: Iterable[str], wanted: Callable[[Thread], object], *, limit: int, after: str | None
) -> Page:
    """List the `wanted` threads whose open requests name any of these approvers, the longest idle first.

    It reads only so many logs, so a page may be short and still have a next.
    """
    most, start = limit * _READS_FOR_AN_ENTRY, read_cursor(after, _PLACE) if after else None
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
    return await _page(store, [labels.HELD], limit, after)


async def count_by_status(store: Store) -> dict[ThreadStatus, int]:
    counts = await asyncio.gather(*(store.count_labelled(labels.of_status(each)) for each in STATUSES))
    return dict(zip(STATUSES, counts, strict=True))


async def _labels_of(store: Store, wanted: Filter) -> list[str]:
    needed = [labels.of_tool(references.bare(wanted.tool))] if wanted.tool else []
    if wanted.status:
        needed.append(labels.HELD if wanted.status == labels.HELD else labels.of_status(wanted.status))
    if wanted.person:
        needed.append((await references.person_named(store, wanted.person)).label)
    return needed


async def _page(
    store: Store,
    needed: Sequence[str],
    limit: int,
    after: str | None,
    *,
    oldest_first: bool = False,
    period: Period = _ALWAYS,
    search: Search | None = None,
) -> Page:
    index = partial(partial(store.labelled, *needed) if needed else store.written, oldest_first=oldest_first)
    start, entries = read_cursor(after, _PLACE) if after else None, list[Entry]()
    last, reached, more, deadline = None, None, False, time.monotonic() + _SECONDS_FOR_LATER
    async for row in rows_since(index, period, start, _ROWS_TO_SEARCH if search else limit + 1):
        at = datetime.fromtimestamp(row[1], UTC)
        is_later = period.until is not None and at >= period.until
        is_spent = search.is_spent if search else is_later and time.monotonic() > deadline
        if more := bool(last and (len(entries) == limit or is_spent)):
            break
        last, reached = row, reached if is_later else at
        if is_later and not await _was_active(store, row[0], period):
            continue
        entry = await (_match(store, row, search) if search else _entry(store, row))
        # A label can be behind its log.
        if entry and not (needed and entry.thread and set(needed) - labels.labels(entry.thread)):
            entries.append(entry)
    searched = search.threads_read if search else 0
    return Page(entries, cursor_of(last) if last and more else None, searched, reached)


async def rows_since(
    index: Callable[..., Awaitable[list[Row]]], period: Period, after: Row | None, size: int
) -> AsyncIterator[Row]:
    """Yield the threads that were last active in a period, newest first, then those that went on later."""
    end = ("", period.until.timestamp()) if period.until else None
    if not (end and after and after[1] >= end[1]):
        async for row in _rows(index, after or end, size):
            if period.since and row[1] < period.since.timestamp():
                break
            yield row
        after = end
    if end:
        async for row in _rows(partial(index, oldest_first=True), after, size):
            yield row


async def _was_active(store: Store, thread_id: str, period: Period) -> bool:
    """Whether a thread has an event in a period. One that cannot be read may have."""
    with suppress(UnreadableEvent):
        # Most began after it, which their first event shows.
        if not any(event.at in Period(until=period.until) for event in await store.read(thread_id, limit=1)):
            return False
        return any(event.at in period for event in await store.read(thread_id))
    return True


async def _rows(
    index: Callable[..., Awaitable[list[Row]]], after: Row | None, size: int
) -> AsyncIterator[Row]:
    """Yield an index's rows. A short page is the last, for looking again could pass over many threads."""
    while True:
        for row in (found := await index(limit=size, after=after)):
            yield row
        if len(found) < size:
            return
        after = found[-1]


async def _match(store: Store, row: Row, search: Search) -> Entry | None:
    """Return a thread's entry if it has the words, or if it cannot be read."""
    snippet = None
    with suppress(UnreadableEvent):
        if not (snippet := await search.snippet(store, row[0])):
            return None
    return replace(await _entry(store, row), snippet=snippet)


async def _entry(store: Store, row: Row) -> Entry:
    try:
        return Entry(row, await current(store, row[0]))
    except UnreadableEvent as error:
        log.warning("%s cannot be read. %s", row[0], error)
        return Entry(row, None, error)


def cursor_of(place: Sequence[object]) -> str:
    return base64.urlsafe_b64encode(json.dumps(place).encode()).decode().rstrip("=")


def read_cursor(cursor: str, shape: TypeAdapter[_T]) -> _T:
    try:
        return shape.validate_json(base64.urlsafe_b64decode(cursor + "=="))
    except ValueError:
        raise BadCursor("That is not a cursor: pass on what the page before gave, or start again.") from None
