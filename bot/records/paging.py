"""Step through a log of any length a page at a time, holding only the state that later events need.

A long log is read twice. The first reading notes where each call and request is last named, so the second can
drop them with no loss. That needs no `pruned` event, and a click on a card of years ago still finds it.
"""

import sys
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sayso.core import events as e
from sayso.core import pruning
from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import Approvals, RequestState
from sayso.core.calls.state import Call, Calls
from sayso.core.record import replace
from sayso.core.reduce import fold, reduce
from sayso.core.thread import Thread
from sayso.records.spool import Spool
from sayso.store.protocol import Store
from sayso.store.threads import PAGE, event_pages, interpreting, states_from


@dataclass(frozen=True)
class Moment:
    """An event, with the thread's state on either side of it."""

    before: Thread
    event: e.Event
    after: Thread


class Page(NamedTuple):
    moments: list[Moment]
    """Their calls and requests are as in a whole fold. What the model was shown is left out."""
    kept: Thread | None
    """What the next page starts from, if there is one. A call or request that it lacks will never change."""


async def text_pages(store: Store, thread_id: str, length: int = sys.maxsize) -> AsyncIterator[list[str]]:
    """Yield the JSON of a log's events, up to the one at `length`."""
    for after in range(0, length, PAGE):
        if texts := await store.texts(thread_id, after, min(PAGE, length - after)):
            yield texts
        if len(texts) < PAGE:
            return


async def pages(store: Store, thread_id: str) -> AsyncGenerator[Page, None]:
    """Raises an `UnreadableEvent` at whichever page cannot be read or folded."""
    thread = fold(thread_id, ())
    if len(events := await store.read(thread_id, limit=PAGE)) < PAGE:
        if events:
            yield Page([*moments_from(thread, events)], None)
        return
    with Spool[int]() as last_named:
        async for events in event_pages(store, thread_id):
            length = events[-1].seq
            for name in {name for event in events for name in _named(event) if name}:
                last_named.add(length, key=name)
        async for events in event_pages(store, thread_id):
            moments = [*moments_from(thread, events[: length - thread.seq])]  # It may have grown since.
            if moments[-1].after.seq == length:
                yield Page(moments, None)
                return
            with interpreting(thread_id):
                thread = _lightened(moments[-1].after, last_named)
            yield Page(moments, thread)


async def with_hindsight(store: Store, thread_id: str) -> AsyncIterator[tuple[Moment, Thread]]:
    """Yield each moment as the thread's worker held it, with a thread that has how everything has ended.

    That thread has every call and request of the log, and is good for nothing else.
    """
    calls: dict[str, Call] = {}
    requests: dict[RequestKey, RequestState] = {}
    moments: list[Moment] = []
    async for moments, _ in pages(store, thread_id):
        calls |= moments[-1].after.calls.by_id
        requests |= moments[-1].after.approvals.requests
    if not moments:
        return
    end = replace(moments[-1].after, calls=Calls(by_id=calls), approvals=Approvals(requests=requests))
    if len(moments) == end.seq:  # A log of one page has lost nothing, and need not be read again.
        for moment in moments:
            yield moment, end
        return
    before = fold(thread_id, (), prunes=True)
    async for after, event in states_from(store, thread_id, 1):
        if event.seq <= end.seq and not (before.remnant and pruning.is_too_late(before, event)):
            yield Moment(before, event, after), end
        before = after


def moments_from(thread: Thread, events: Iterable[e.Event]) -> Iterator[Moment]:
    """Fold events onto a thread, and yield each with the state on either side of it."""
    with interpreting(thread.id):
        for event in events:
            before, thread = thread, reduce(thread, event)
            yield Moment(before, event, thread)


def _named(event: e.Event) -> tuple[str, ...]:
    twin = event.text if isinstance(event, e.ToolFinished) and event.status == "duplicate" else ""
    return *pruning.about(event), twin


def _lightened(thread: Thread, last_named: Spool[int]) -> Thread:
    if thread.parent or thread.program:  # It has one run, whose end looks back at all of it.
        return thread
    by_id, requests = thread.calls.by_id, thread.approvals.requests
    calls, keys = pruning.in_use(
        thread,
        {id for id in by_id if (last_named.get(id) or 0) > thread.seq},
        {key for key in requests if (last_named.get(key[0]) or 0) > thread.seq},
    )
    return replace(
        pruning.with_requests(thread, keys),
        calls=replace(thread.calls, by_id={id: call for id, call in by_id.items() if id in calls}),
        context=replace(thread.context, past=(), history=(), heard=(), changes={}, memories=()),
    )
