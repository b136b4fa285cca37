"""A page of a report, for the console. It reads a bounded number of events, and says how far it got."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Generic

from pydantic import FiniteFloat, NonNegativeInt, TypeAdapter

from sayso.core import labels
from sayso.records import relabelling
from sayso.records.listing import cursor_of, read_cursor, rows_since
from sayso.records.reports.report import NAME_LABEL, Filter, R, Report, rows_of
from sayso.store.damage import collecting_skipped, skippable
from sayso.store.protocol import Store

EVENTS = 5_000
"""About how many a page reads."""
_LEAST_EVENTS = 10
"""What a thread counts as, however short it is."""
_THREADS_AT_ONCE = 200
_CURSOR = TypeAdapter(tuple[str, FiniteFloat, NonNegativeInt])
"""A thread's place in the index, and how many of its rows are still to be shown."""


@dataclass
class Page(Generic[R]):
    rows: list[R] = field(default_factory=list)
    next: str | None = None
    """The `after` of the next page, if threads are left."""
    threads: int = 0
    """How many were read."""
    reached: datetime | None = None
    """When the last of them was last active."""
    unreadable: list[str] = field(default_factory=list)


async def recent(
    store: Store, report: Report[R], chosen: Filter, *, limit: int | None, after: str = "", reach: int = 1
) -> Page[R]:
    """Return the rows of the most recently active threads, newest first. `reach` multiplies the bound."""
    page, room, copied = Page[R](), EVENTS * reach, set[str]()
    start = read_cursor(after, _CURSOR) if after else None
    place, left = (start[:2], start[2]) if start else (None, 0)
    needed = await labels_for(store, chosen)
    index = partial(store.labelled, *needed) if needed else store.written

    def is_new(key: str) -> bool:
        is_first = key not in copied
        copied.add(key)
        return is_first

    async def read(thread_id: str) -> list[R]:
        nonlocal room
        found = [row async for row in rows_of(store, thread_id, report, chosen, is_new)]
        with skippable(thread_id):
            room -= max(await store.length(thread_id) - _LEAST_EVENTS, 0)
        page.threads, room = page.threads + 1, room - _LEAST_EVENTS
        return sorted(found, key=lambda row: row.seq)

    def take(found: list[R]) -> int:
        left = max(len(page.rows) + len(found) - limit, 0) if limit else 0
        page.rows += reversed(found[left:])
        return left

    with collecting_skipped() as skipped:
        left = take((await read(place[0]))[:left]) if place and left else 0
        async for row in rows_since(index, chosen.period, place, _THREADS_AT_ONCE):
            if is_cut_short := len(page.rows) == limit or room <= 0:
                break
            place, page.reached = row, datetime.fromtimestamp(row[1], UTC)
            left = take(await read(row[0]))
        else:
            is_cut_short = left > 0
    if place and is_cut_short:
        page.next = cursor_of([*place, left])
    page.rows.sort(key=lambda row: row.at, reverse=True)
    page.unreadable = list(skipped)
    return page


async def labels_for(store: Store, chosen: Filter) -> list[str]:
    """Return labels that every thread with a matching row has, the rarest first. They only save time."""
    if not await relabelling.is_complete(store):
        return []
    only = {name: next(iter(values)) for name, values in chosen.wanted.items() if len(values) == 1}
    tool, who = only.get("tool", "").lower().removeprefix("undo "), only.get("person", "")
    found = {}
    # Not every title has a label, nor every way to spell an id.
    ids = map(labels.involving, (who, who.lower(), who.upper()))
    for spellings in ([labels.of_tool(tool)], [only[NAME_LABEL]] if NAME_LABEL in only else ids):
        for label in spellings:
            if count := await store.count_labelled(label):
                found[label] = count
                break
    doubted = [labels.DOUBTED] * (only.get("outcome") == "unknown")
    return [*doubted, *sorted(found, key=found.__getitem__)]
