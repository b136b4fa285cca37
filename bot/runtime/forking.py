"""Copy a thread, so that it can take another course."""

import secrets
from collections.abc import Mapping, Sequence
from datetime import timedelta

from sayso.core.events import Event, Forked
from sayso.core.labels import labels
from sayso.core.people import DIRECT, Person, Place
from sayso.core.reduce import fold
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import Appended, Store


def fork_id(name: str) -> str:
    return Place(adapter=DIRECT, channel="forks", thread=name).id


async def fork(
    runtime: Runtime, thread_id: str, author: Person, *, at: int | None = None, name: str = ""
) -> str:
    """Gives the id of a paused copy of the first `at` events, or of all. One `name` makes one copy."""
    store, events = runtime.store, await runtime.store.read(thread_id)
    if not events or not 1 <= (len(events) if at is None else at) <= len(events):
        raise LookupError(f"There is no such event: {thread_id} has {len(events)}.")
    copy = fork_id(name or secrets.token_hex(8))
    if not await store.length(copy):
        shelf = await store.shelf(fold(thread_id, events).place.id)
        await plant(store, copy, [*events[:at], runtime.stamp(Forked(author=author, of=thread_id))], shelf)
    runtime.hint(copy)
    return copy


async def plant(
    store: Store, thread_id: str, events: Sequence[Event], shelf: Mapping[str, str], *, after: int = 0
) -> Appended:
    """Store a whole thread, of which `after` events are there already.

    The log goes last and in one piece, so that no worker meets it without its shelf.
    """
    numbered = (event.model_copy(update={"seq": seq}) for seq, event in enumerate(events, 1))
    await store.label(thread_id, labels(fold(thread_id, numbered)), at=events[-1].at)
    for key, value in shelf.items():
        await store.shelve(thread_id, key, value)
    appended = await store.append(thread_id, events[after:], expect=after)
    if appended == "written":
        await store.pack(thread_id)  # No worker may ever come.
    elif appended == "duplicate" and not await store.length(thread_id):
        await store.erase(thread_id, expect=0, keep=timedelta())  # A tombstone has turned it away.
    return appended
