"""Take what is in a store out of it, as the items of a bundle. What cannot be read is skipped."""

from collections.abc import AsyncIterator, Iterable, Sequence
from typing import Any

from sayso.core.events import ModelStarted
from sayso.records.bundle import Item, Log, Shelf, Value
from sayso.records.history import History, Progress, history, lineage
from sayso.runtime.operations import existing
from sayso.store.catalogue import SETUPS, index_of
from sayso.store.damage import skippable
from sayso.store.index import Index, ShelfIndex, ThreadIndex, ValueIndex, read_thread_shelf
from sayso.store.protocol import Store
from sayso.store.raw import raw


async def everything(store: Store, progress: Progress) -> AsyncIterator[Item]:
    """What is shared comes first, so that an import has it in place before any thread needs it."""
    shelves, thread_ids = await raw(store).shelves(""), await store.every_thread()
    keys = [key for key in await raw(store).keys("") if _is_exported(ValueIndex, key)]
    for key in keys:
        if value := await _value(store, key):
            yield value
    for name in sorted(set(shelves) - set(thread_ids)):
        if _is_exported(ShelfIndex, name):
            yield Shelf(name=name, shelf=await raw(store).shelf(name))
    given = set(keys)
    for done, thread_id in enumerate(thread_ids, 1):
        items: list[Item] = []
        with skippable(thread_id):
            items = await items_of(store, [await history(store, thread_id)], given)
        for item in items:
            yield item
        progress(done, len(thread_ids))


async def chosen(store: Store, thread_ids: Sequence[str]) -> AsyncIterator[Item]:
    """Those threads and their children."""
    found: dict[str, History] = {}
    for thread_id in thread_ids:
        with skippable(thread_id):
            await existing(store, thread_id)
            found |= {each.id: each for each in await lineage(store, thread_id)}
    for item in await items_of(store, found.values(), set()):
        yield item


async def items_of(store: Store, histories: Iterable[History], given: set[str]) -> list[Item]:
    """Each log, after the prompts and tools that it refers to. `given` keeps those from repeating."""
    items: list[Item] = []
    for each in histories:
        setups = {SETUPS.name(event.setup) for event in each.events if isinstance(event, ModelStarted)}
        items += [value for key in setups - given if (value := await _value(store, key))]
        given |= setups
        if each.events:
            shelf = await read_thread_shelf(store, each.id)
            items.append(Log.of(each, {key: shelf[key] for key in shelf if _is_exported(ThreadIndex, key)}))
    return items


def _is_exported(kind: type[Index[Any]], name: str) -> bool:
    """What no index declares was written by a later release. It is exported, so that a move loses nothing."""
    index = index_of(kind, name)
    return index is None or index.exported != "never"


async def _value(store: Store, key: str) -> Value | None:
    with skippable(key):
        if (value := await raw(store).get(key)) is not None:
            return Value(key=key, value=value)
    return None
