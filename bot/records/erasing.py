"""Erase threads, and what the channels have noted about them."""

import json
from collections.abc import Collection
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import NamedTuple

from sayso.core.context import memory
from sayso.core.events import MessageReceived
from sayso.core.people import Place
from sayso.records.exporting import SETUPS
from sayso.records.history import History
from sayso.store.damage import Damaged
from sayso.store.names import received_key
from sayso.store.protocol import Change, Store

TOMBSTONE = timedelta(days=30)
"""Mail servers retry for some days, and Slack for less."""


async def erase(store: Store, history: History, *, expect: int | None) -> bool:
    """False if the log has grown past `expect`, or a worker has the thread."""
    place = Place.of(history.id)
    for event in history.events:
        if isinstance(event, MessageReceived) and "message_id" in event.origin and not history.is_fork:
            # Once its links are gone, a reply that is delivered again would begin a thread of its own.
            key = received_key(event.author.id, event.origin["message_id"])
            own = place.model_copy(update={"thread": key}).id
            with suppress(Damaged):  # Then it is a thread, and `expect` would have refused too.
                await store.erase(own, expect=0, keep=TOMBSTONE, ids=[event.id])
    return await store.erase(history.id, expect=expect, keep=TOMBSTONE)


class Entry(NamedTuple):
    key: str
    shelf: str | None = None
    """None for a shared value."""

    async def read(self, store: Store) -> str | None:
        return await (store.fetch(self.shelf, self.key) if self.shelf else store.get(self.key))

    async def update(self, store: Store, change: Change) -> None:
        await (store.reshelve(self.shelf, self.key, change) if self.shelf else store.update(self.key, change))


async def index_entries(store: Store, thread_ids: Collection[str]) -> list[Entry]:
    """What points to any of these threads from outside the logs and memory. It scans it all."""
    if not thread_ids:
        return []
    entries = [Entry(key) for key in await store.keys("") if not key.startswith(SETUPS)]
    threads = set(await store.every_thread())
    for shelf in await store.shelves(""):
        if not (shelf.startswith(memory.PREFIX) or shelf in threads):
            entries += [Entry(key, shelf) for key in await store.shelf(shelf)]
    return [each for each in entries if _without(each, value := await each.read(store), thread_ids) != value]


async def unindex(store: Store, entries: Collection[Entry], thread_ids: Collection[str]) -> None:
    for entry in entries:
        await entry.update(store, partial(_without, entry, thread_ids=thread_ids))


def _without(entry: Entry, value: str | None, thread_ids: Collection[str]) -> str | None:
    """It is a thread's if its key or shelf ends in the id, or its value is the id or has it as `thread`."""
    parts = (entry.shelf or entry.key).split(":")
    if (
        value is None
        or value in thread_ids
        or any(":".join(parts[n:]) in thread_ids for n in range(len(parts)))
    ):
        return None
    try:
        parsed = json.loads(value)
    except ValueError:
        return value
    match parsed:
        case {"thread": str(thread_id)} if thread_id in thread_ids:
            return None
        case list() if (kept := [each for each in parsed if str(each) not in thread_ids]) != parsed:
            return json.dumps(kept) if kept else None
    return value
