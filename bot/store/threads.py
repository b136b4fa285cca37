"""Load a thread's state from its log, with no lease, and keep the checkpoints that make that quick."""

from collections import deque
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import reduce as fold_onto

from sayso.core.events import Event, MessageSent, SendStarted, UnreadableEvent
from sayso.core.reduce import fold, reduce
from sayso.core.thread import Thread
from sayso.store import checkpoints
from sayso.store.damage import Damaged, skippable
from sayso.store.protocol import Log, Store, StoreUnavailable

PAGE = 128
"""How many events are folded at a time. A shorter log has no checkpoint."""


@contextmanager
def interpreting(thread_id: str) -> Iterator[None]:
    """Raise `Damaged` if pure code that trusts a log, such as the fold, fails on it."""
    try:
        yield
    except (LookupError, AssertionError, AttributeError, TypeError, ValueError, StopIteration) as error:
        raise Damaged(f"The log of {thread_id}", "its events do not follow from each other") from error


def folded(thread_id: str, events: Iterable[Event]) -> Thread:
    empty = fold(thread_id, ())  # An id that is malformed is the caller's mistake.
    with interpreting(thread_id):
        return fold_onto(reduce, events, empty)


async def current(store: Store, thread_id: str) -> Thread:
    """Return the whole of a thread. That takes longer as the thread grows, unlike `recent`."""
    return await caught_up(store, fold(thread_id, ()))


async def recent(store: Store, thread_id: str) -> Thread:
    """Return a thread as its worker holds it, without the old and settled part of a long one."""
    return await caught_up(store, fold(thread_id, (), prunes=True))


async def caught_up(store: Store, thread: Thread) -> Thread:
    """Return a thread with whatever its log has gained folded in."""
    async for start, events in unread_pages(store, thread):
        with interpreting(thread.id):
            thread = fold_onto(reduce, events, start or thread)
    return thread


async def event_pages(store: Log, thread_id: str, *, after: int = 0) -> AsyncIterator[list[Event]]:
    """Yield every event after a `seq`, a page at a time. No checkpoint stands in for any."""
    while events := await store.read(thread_id, after=after, limit=PAGE):
        yield events
        if len(events) < PAGE:
            return
        after += PAGE


async def unread_pages(store: Store, thread: Thread) -> AsyncIterator[tuple[Thread | None, list[Event]]]:
    """Yield the events that a thread has yet to fold, a page at a time, so that other work goes on.

    With the first page may come a checkpoint, to fold it onto in place of the thread.
    """
    seq, start, is_full = thread.seq, None, True
    while is_full:
        events = await store.read(thread.id, after=seq, limit=PAGE)
        is_full = len(events) == PAGE
        if is_full and thread.prunes and not seq and (start := await checkpoints.load(store, thread.id)):
            seq = start.seq
            continue
        yield start, events
        seq, start = seq + len(events), None


class Checkpointer:
    """Decides, as a worker leaves a thread, whether the next visit would have enough to fold to save one."""

    def __init__(self) -> None:
        self.saved = 0
        """The `seq` of the latest checkpoint that is known."""
        self._as_found: Thread | None = None

    def note_read(self, thread: Thread) -> None:
        self._as_found = self._as_found or thread

    async def save_if_due(self, store: Store, thread: Thread) -> None:
        found, first, last = self._as_found or thread, thread.runs.first, thread.runs.current
        # Most threads end with their first run, and are never read again.
        goes_on = found.seq >= PAGE or thread.runs.active or not (first and last and last.id == first.id)
        if thread.seq - found.seq < PAGE:
            thread = found  # So that whoever reports on this visit's events can fold up to each.
        if goes_on and thread.seq - self.saved >= PAGE and checkpoints.can_hold(thread):
            self.saved = thread.seq
            with suppress(StoreUnavailable, UnreadableEvent):
                await checkpoints.save(store, thread)


async def when_sent(store: Store, thread_id: str, delivery: str) -> Thread:
    """Return a thread as it was when a delivery first went out, or as soon after as its checkpoint allows."""
    thread, claimed = fold(thread_id, (), prunes=True), None
    async for start, events in unread_pages(store, thread):
        thread = start or thread
        for event in events:
            is_its_own = isinstance(event, SendStarted | MessageSent) and event.delivery == delivery
            if is_its_own and isinstance(event, MessageSent):
                return claimed or thread
            with interpreting(thread_id):
                thread = reduce(thread, event)
            claimed = thread if is_its_own else claimed
    return claimed or thread


async def states_from(store: Store, thread_id: str, seq: int) -> AsyncIterator[tuple[Thread, Event]]:
    """Yield the events from a `seq` on, each with the thread as its worker held it just after."""
    thread = fold(thread_id, (), prunes=True)
    if seq > PAGE and (start := await checkpoints.load(store, thread_id)) and start.seq < seq:
        thread = start
    async for events in event_pages(store, thread_id, after=thread.seq):
        for event in events:
            with interpreting(thread_id):
                thread = reduce(thread, event)
            if event.seq >= seq:
                yield thread, event


async def events_since(store: Store, thread_id: str, since: datetime) -> list[Event]:
    """Return the end of a log, back to a page that is all older than `since`. Times can be out of order."""
    after, pages = await store.length(thread_id), deque[list[Event]]()
    while after and (not pages or any(event.at >= since for event in pages[0])):
        after, end = max(after - PAGE, 0), after
        pages.appendleft(await store.read(thread_id, after=after, limit=end - after))
    return [event for page in pages for event in page]


async def latest_events(store: Store, thread_id: str) -> list[Event]:
    """Return the end of a log, which is enough to find something that has just been sent, or sent again."""
    return await store.read(thread_id, after=max(await store.length(thread_id) - 4 * PAGE, 0))


async def family(store: Store, thread_id: str) -> list[Thread]:
    """Return a thread, and then all the children that it waits for. A damaged child is skipped."""
    threads = [await recent(store, thread_id)]
    for child in (child for thread in threads for child in thread.calls.children):
        with skippable(child):
            threads.append(await recent(store, child))
    return threads


async def relatives(store: Store, thread: Thread) -> list[Thread]:
    """Return the other threads of its conversation, finished ones too. They are pruned if it is."""
    threads, load = [thread], recent if thread.prunes else current
    while parent := threads[0].parent:
        threads = [await load(store, parent.parent)]
    for found in threads:
        threads += [await load(store, call.child) for call in found.calls.by_id.values() if call.child]
    return [found for found in threads if found.id != thread.id]
