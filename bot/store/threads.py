"""Load a thread's state from its log, read-only and with no lease."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import reduce as fold_onto

from sayso.core.events import Event
from sayso.core.reduce import fold, reduce
from sayso.core.thread import Thread
from sayso.store.damage import Damaged, skippable
from sayso.store.protocol import Log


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


async def current(log: Log, thread_id: str) -> Thread:
    return folded(thread_id, await log.read(thread_id))


async def family(log: Log, thread_id: str) -> list[Thread]:
    """Return a thread, and then all the children that it waits for. A damaged child is skipped."""
    threads = [await current(log, thread_id)]
    for child in (child for thread in threads for child in thread.calls.children):
        with skippable(child):
            threads.append(await current(log, child))
    return threads


async def relatives(log: Log, thread: Thread) -> list[Thread]:
    """Return the other threads of its conversation, finished ones too."""
    threads = [thread]
    while parent := threads[0].parent:
        threads = [await current(log, parent.parent)]
    for found in threads:
        threads += [await current(log, call.child) for call in found.calls.by_id.values() if call.child]
    return [found for found in threads if found.id != thread.id]
