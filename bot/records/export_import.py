"""Put a bundle into a store. It overwrites nothing, so it can be repeated after any interruption."""

import secrets
from collections.abc import AsyncIterator, Iterable, Sequence
from datetime import timedelta
from typing import Any, Literal

from pydantic import BaseModel

from sayso.core.events import Forked, ModelReplied, ModelStarted, Summarised
from sayso.core.next_steps import next_steps, wake_at
from sayso.core.runs.budget import charge
from sayso.core.text import digest
from sayso.records.export_file import Bundle, Item, Log, Shelf, Value
from sayso.records.history import History, Progress, history, lineage
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import existing, fork_id, write_thread
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import DAYS_KEPT, day_of, spenders
from sayso.store.catalogue import IMPORTS, SETUPS, index_of
from sayso.store.damage import skippable
from sayso.store.index import Index, ShelfIndex, ThreadIndex, ValueIndex, read_thread_shelf
from sayso.store.keyvalue import Change, raw
from sayso.store.protocol import Appended, Store

Result = Literal["imported", "already_here", "erased_here", "differs"]
_RESULTS: dict[Appended, Result] = {"written": "imported", "duplicate": "erased_here", "conflict": "differs"}


class Arrival(BaseModel):
    source: str
    id: str
    result: Result


async def copy_in(runtime: Runtime, bundle: Bundle, progress: Progress) -> list[Arrival]:
    """Each thread becomes a fork. Memory and the channels' indexes stay out, for they would act here."""
    arrivals = []
    for item in bundle.items(progress):
        if isinstance(item, Log):
            arrivals.append(await _copy(runtime, item))
        elif isinstance(item, Value) and _goes_with_threads(item):
            await _share(runtime.store, item)
    return arrivals


async def move_in(runtime: Runtime, bundle: Bundle, progress: Progress) -> list[Arrival]:
    """Each thread keeps its id, and goes on from where it was."""
    store, arrivals, receipt = runtime.store, [], IMPORTS.at(bundle.id)
    # Otherwise a repeat would bring back a memory that has been forgotten since.
    repeated = await receipt.get(store)
    for item in bundle.items(progress):
        if isinstance(item, Log):
            with skippable(item.id):  # This store has an unreadable log under that id.
                arrivals.append(Arrival(source=item.id, id=item.id, result=await _move(runtime, item)))
        elif not repeated:
            await _share(store, item)
    await receipt.put(store, "yes")
    return arrivals


def _goes_with_threads(value: Value) -> bool:
    index = index_of(ValueIndex, value.key)
    return index is not None and index.exported == "with_threads"


async def _share(store: Store, item: Value | Shelf) -> None:
    if isinstance(item, Shelf):
        for key, value in item.shelf.items():
            await raw(store).update(item.name, _unless_present(value), key=key)
    else:
        await raw(store).update(item.key, _unless_present(item.value))


def _unless_present(value: str) -> Change:
    return lambda ours: value if ours is None else ours


async def _copy(runtime: Runtime, log: Log) -> Arrival:
    events = log.history.events
    copy = fork_id(digest(f"{log.id} {events[-1].id}")[:16])
    if await runtime.store.length(copy):
        return Arrival(source=log.id, id=copy, result="already_here")
    forked = runtime.stamp(Forked(author=ADMIN, of=log.id))
    appended = await write_thread(runtime.store, copy, [*events, forked], log.shelf)
    return Arrival(source=log.id, id=copy, result=_RESULTS[appended])


async def _move(runtime: Runtime, log: Log) -> Result:
    history, here = log.history, await runtime.store.read(log.id)
    if any(ours.id != theirs.id for ours, theirs in zip(here, history.events, strict=False)):
        return "differs"
    if len(here) >= len(history.events):
        return "already_here"
    await _count_spend(runtime, history)
    appended = await write_thread(runtime.store, log.id, history.events, log.shelf, after=len(here))
    if appended == "written":
        await _let_rest(runtime, history)
    return _RESULTS[appended]


async def _count_spend(runtime: Runtime, history: History) -> None:
    """Under each call's own id, as its worker did, so that none is counted twice."""
    for moment in history.moments():
        event, thread = moment.event, moment.before
        keep = event.at + timedelta(days=DAYS_KEPT) - runtime.now()
        if isinstance(event, ModelReplied | Summarised) and thread.runs.current and keep > timedelta():
            amounts = dict.fromkeys(spenders(thread, thread.runs.current), charge(event.usage))
            await runtime.store.count(day_of(event.at), event.attempt, amounts, keep=keep)


async def _let_rest(runtime: Runtime, history: History) -> None:
    """An append makes a thread due. Left so, every old thread would queue ahead of today's work."""
    store, thread, now, me = runtime.store, history.thread, runtime.now(), secrets.token_hex(8)
    if thread.has_claims or next_steps(thread, now):
        return
    until = now + timedelta(seconds=runtime.limits.lease)
    if await store.lease(thread.id, me, now=now, until=until) == "refused":
        return
    if not await store.release(thread.id, me, seen=thread.seq, wake_at=wake_at(thread, now)):
        await store.release(thread.id, me, seen=None, wake_at=now)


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
