"""Erase threads, and the index entries that a thread or a person owns."""

from collections.abc import Callable, Collection
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

from sayso.core.events import MessageReceived
from sayso.core.people import Place
from sayso.records.history import History
from sayso.store.catalogue import INDEXES, index_of, received_key
from sayso.store.damage import Damaged, skippable
from sayso.store.index import Entry, Index, OwnerKind, ShelfIndex, ThreadIndex
from sayso.store.protocol import Store
from sayso.store.raw import raw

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


def own_names(kind: OwnerKind, owner_ids: Collection[str]) -> list[str]:
    """Return the names of the shelves and shared values that belong whole to these owners."""
    return [name for index in _indexes_of(kind) for name in _names_by_key(index, owner_ids)]


async def owned_entries(store: Store, kind: OwnerKind, owner_ids: Collection[str]) -> list[Entry[Any]]:
    """Find the entries that these threads or people own. It scans each index whose values name an owner."""
    found: list[Entry[Any]] = []
    for index in _indexes_of(kind) if owner_ids else ():
        whole = _names_by_key(index, owner_ids)
        for name in whole:
            found += await stored_texts(store, index, name)
        if without := index.owner.without:
            for name in await _names_in(store, index) - whole:
                for entry, text in (await stored_texts(store, index, name)).items():
                    with skippable(name):
                        if without(value := entry.parse(text), owner_ids) != value:
                            found.append(entry)
    return found


async def erase_entries(store: Store, entries: Collection[Entry[Any]], owner_ids: Collection[str]) -> None:
    """Erase what these owners still have in the entries. What others have written there meanwhile stays."""
    whole = {index: _names_by_key(index, owner_ids) for index in {entry.index for entry in entries}}
    for entry in entries:
        if entry.name in whole[entry.index]:
            await entry.delete(store)
        elif without := entry.index.owner.without:
            await entry.update(store, partial(_remainder, without, owner_ids))


async def stored_texts(store: Store, index: Index[Any], name: str) -> dict[Entry[Any], str]:
    """Read one of an index's shelves or shared values without parsing. What is unreadable is skipped."""
    if isinstance(index, ShelfIndex):
        return {Entry(index, name, key): text for key, text in (await raw(store).shelf(name)).items()}
    with skippable(name):
        if (text := await raw(store).get(name)) is not None:
            return {Entry(index, name): text}
    return {}


def _remainder(without: Callable[..., Any], owner_ids: Collection[str], value: Any) -> Any:
    return None if value is None else without(value, owner_ids)


def _indexes_of(kind: OwnerKind) -> list[Index[Any]]:
    # A thread's own shelf needs no search, since the store erases it together with the log.
    return [index for index in INDEXES if index.owner.kind == kind and not isinstance(index, ThreadIndex)]


def _names_by_key(index: Index[Any], owner_ids: Collection[str]) -> set[str]:
    key = index.owner.key
    return {index.prefix + key.format(owner_id) for owner_id in owner_ids} if key else set()


async def _names_in(store: Store, index: Index[Any]) -> set[str]:
    scan = raw(store).shelves if isinstance(index, ShelfIndex) else raw(store).keys
    return {name for name in await scan(index.prefix) if index_of(type(index), name) is index}
