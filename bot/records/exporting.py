"""Take what is in a store out of it, as the items of a bundle. What cannot be read is skipped."""

from collections.abc import AsyncIterator, Iterable, Sequence

from sayso.core.events import ModelStarted
from sayso.records.bundle import Item, Log, Shelf, Value
from sayso.records.history import History, Progress, history, lineage
from sayso.runtime.operations import existing
from sayso.store.damage import skippable
from sayso.store.protocol import Store

SETUPS = "setup:"


async def everything(store: Store, progress: Progress) -> AsyncIterator[Item]:
    """What is shared comes first, so that an import has it in place before any thread needs it."""
    shelves, thread_ids = await store.shelves(""), await store.every_thread()
    keys = await store.keys("")
    for key in keys:
        if value := await _value(store, key):
            yield value
    for name in sorted(set(shelves) - set(thread_ids)):
        yield Shelf(name=name, shelf=await store.shelf(name))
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
        setups = {SETUPS + event.setup for event in each.events if isinstance(event, ModelStarted)}
        items += [value for key in setups - given if (value := await _value(store, key))]
        given |= setups
        if each.events:
            items.append(Log.of(each, await store.shelf(each.id)))
    return items


async def _value(store: Store, key: str) -> Value | None:
    with skippable(key):
        if (value := await store.get(key)) is not None:
            return Value(key=key, value=value)
    return None
