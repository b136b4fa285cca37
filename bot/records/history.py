"""Read whole logs, and find the threads of a period, for reports, export and erasure."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property, partial
from itertools import takewhile
from operator import eq

from sayso.core import events as e
from sayso.core.people import DIRECT, is_fork
from sayso.core.reduce import fold
from sayso.core.thread import Thread
from sayso.records.paging import Moment, moments_from
from sayso.records.spool import Spool
from sayso.store.damage import MissingKey, skippable
from sayso.store.protocol import Row, Store
from sayso.store.threads import event_pages, folded

Progress = Callable[[int, int], None]
"""Given how much is done, and the total."""

TRIGGER = "trigger"
"""In the `origin` of a message that a trigger has passed on to a channel: the id of the trigger's log."""

LATEST = timedelta(days=1)
"""How long after its own date an event may be stored, as by a worker that was cut off for a while."""

_PAGE = 200


@dataclass(frozen=True)
class History:
    id: str
    events: Sequence[e.Event]
    error: e.UnreadableEvent | None = None
    """Why the log cannot be read. `events` is then only what could be salvaged, and may have gaps."""

    @cached_property
    def thread(self) -> Thread:
        return folded(self.id, self.events)

    @property
    def first(self) -> e.Event | None:
        return self.events[0] if self.events and self.events[0].seq == 1 else None

    @property
    def is_fork(self) -> bool:
        return is_fork(self.id)

    @property
    def forks(self) -> list[e.Forked]:
        """An event for each time that this log was copied."""
        return [event for event in self.events if isinstance(event, e.Forked)]

    @property
    def children(self) -> list[str]:
        """The ids of its child threads, finished ones too. A fork does not inherit its original's."""
        if self.error and self.is_fork:  # Where its own events begin may be lost.
            return []
        own = self.events[self.forks[-1].seq :] if self.forks else self.events
        return [event.child for event in own if isinstance(event, e.ChildStarted)]

    @property
    def twins(self) -> list[str]:
        """The other logs with its messages. A trigger with `post_to` has its own log, and its runs'."""
        found: dict[str, None] = {}
        match None if self.is_fork else self.first:
            case e.MessageReceived(via=via, origin=origin) if via == DIRECT and TRIGGER in origin:
                return [origin[TRIGGER]]
            case e.Triggered():
                with suppress(e.UnreadableEvent):
                    for moment in self.moments():
                        if moment.after.runs.announced:
                            found[moment.after.runs.announced] = None
        return list(found)

    def moments(self) -> Iterator[Moment]:
        return moments_from(fold(self.id, ()), self.events)


@dataclass(frozen=True)
class Period:
    since: datetime | None = None
    until: datetime | None = None

    def __contains__(self, at: datetime) -> bool:
        return (self.since is None or self.since <= at) and (self.until is None or at < self.until)


async def history(store: Store, thread_id: str) -> History:
    """Read a log. Raises an `UnreadableEvent` unless all of it can be read and folded."""
    found = History(thread_id, await store.read(thread_id))
    if found.events:
        _ = found.thread
    return found


async def salvaged(store: Store, thread_id: str) -> History:
    """Read as much of a log as possible. Raises only `MissingKey`."""
    try:
        return await history(store, thread_id)
    except MissingKey:
        raise
    except e.UnreadableEvent as error:
        return History(thread_id, await store.salvage(thread_id), error)


Reader = Callable[[Store, str], Awaitable[History]]


async def lineage(store: Store, thread_id: str) -> list[History]:
    """Read a thread and its descendants, each before its own children. An unreadable one is skipped."""
    found, waiting = [], [thread_id]
    for name in waiting:
        with skippable(name):
            found.append(await history(store, name))
            waiting += found[-1].children
    return [each for each in found if each.events]


async def parent_of(store: Store, child: History, read: Reader = history) -> History | None:
    """Read a thread's parent. One that was erased counts as none, even if a new log has its id."""
    if child.is_fork or not isinstance(child.first, e.Delegated):
        return None
    parent = await read(store, child.first.parent)
    return parent if parent.error or child.id in parent.children else None


async def rows(page: Callable[..., Awaitable[list[Row]]], after: Row | None = None) -> AsyncIterator[Row]:
    """Yield every row of one of the store's listings."""
    while found := await page(limit=_PAGE, after=after):
        for row in found:
            yield row
        after = found[-1]


def written_since(store: Store, since: datetime) -> AsyncIterator[Row]:
    """List threads by last write, oldest first, so that one which is written to meanwhile is not missed."""
    return rows(partial(store.written, oldest_first=True), ("", since.timestamp()))


IsNew = Callable[[str], bool]


async def active_threads(
    store: Store, since: datetime | None, progress: Progress, *, label: str = ""
) -> AsyncGenerator[tuple[str, IsNew], None]:
    """Yield each thread that may have events since a time, and has the `label` if one is given.

    With it comes what `own_events` needs to count each copied event once.
    """
    index = partial(store.labelled, label) if label else store.written
    with Spool[str]() as thread_ids:
        # A thread is listed under the date of its last event, which may have been stored late.
        start = ("", since.timestamp() - LATEST.total_seconds()) if since else None
        # Oldest first, so a thread that is written to meanwhile comes twice, and is not missed.
        async for thread_id, _ in rows(partial(index, oldest_first=True), start):
            if thread_ids.is_new(thread_id):
                thread_ids.add(thread_id)
        for done, thread_id in enumerate(thread_ids, 1):
            yield thread_id, thread_ids.is_new
            progress(done, thread_ids.count)


async def own_events(store: Store, thread_id: str, is_new: IsNew) -> Callable[[int], bool]:
    """Return a test of whether the event with a `seq` counts for this log.

    What a fork copied counts for its original. If that is gone, it counts for the first fork to be read.
    """
    if not (forks := await _forks(store, thread_id) if is_fork(thread_id) else []):
        return lambda seq: True
    inherited, counts = await _inherited(store, thread_id, forks), bytearray()
    async for events in event_pages(store, thread_id):
        counts.extend(event.seq > inherited and is_new(f"{event.at} {event.id}") for event in events)
    return lambda seq: seq > len(counts) or bool(counts[seq - 1])


async def _forks(store: Store, thread_id: str) -> list[e.Forked]:
    return [
        each async for page in event_pages(store, thread_id) for each in page if isinstance(each, e.Forked)
    ]


async def _inherited(store: Store, fork: str, forks: Sequence[e.Forked]) -> int:
    """Count a fork's first events that still count for a thread that they were copied from.

    The logs are compared, and not believed, so that an added `Forked` event cannot take rows out of a report.
    """
    sources = [forked.of for forked in reversed(forks)]
    for source in sources:
        with suppress(e.UnreadableEvent):
            its_forks = await _forks(store, source)
            if is_fork(source) and any(each.seq >= forks[-1].seq for each in its_forks):
                # It has only copies of them too.
                sources += [forked.of for forked in its_forks if forked.of not in sources]
            elif shared := await _shared(store, fork, source):
                return shared
    return 0


async def _shared(store: Store, one: str, other: str) -> int:
    """Count the events with which two logs both begin."""
    shared = 0
    async for ours in event_pages(store, one):
        theirs = await store.read(other, after=shared, limit=len(ours))
        shared += len(list(takewhile(bool, map(eq, ours, theirs))))
        if shared < ours[-1].seq:
            break
    return shared
