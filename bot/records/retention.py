"""Archive or delete the threads that have been settled for long enough."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

from sayso.core.events import UnreadableEvent
from sayso.core.labels import SETTLED, labels
from sayso.records.erasure import erase, erase_entries, owned_entries
from sayso.records.exports import Item, items_of, writing
from sayso.records.history import History, lineage, parent_of, rows
from sayso.records.signed.sealing import Sealer
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import SETUPS
from sayso.store.cipher import Cipher
from sayso.store.damage import Damaged, Skipped, collecting_skipped, skippable
from sayso.store.protocol import Store

Family = list[History]

_FAMILIES_IN_A_FILE = 100
_KEPT = "kept past SAYSO_RETENTION"


@dataclass(frozen=True)
class Retention:
    """How long settled threads are kept, and the folder that they are archived in, if any."""

    period: timedelta
    archive: Path | None
    cipher: Cipher


async def retire(runtime: Runtime, retention: Retention, is_my_turn: Callable[[], Awaitable[bool]]) -> int:
    """Erase the expired threads, and return their number. An unreadable one stays, and is logged."""
    store, sealer, erased = runtime.store, Sealer(runtime), set[str]()
    try:
        async for batch in _batches(store, runtime.now() - retention.period):
            if not await is_my_turn():
                break
            kept = await sealer.allow_erasure([each.id for family in batch for each in family], "retention")
            batch = [family for family in batch if kept.isdisjoint(each.id for each in family)]
            if retention.archive:
                batch = await _archived(runtime, batch, retention.archive, retention.cipher)
            for family in batch:
                # The parent goes first: if someone has just written to it, its children stay too.
                for each in family:
                    if not await erase(store, each, expect=len(each.events)):
                        break
                    erased.add(each.id)
    finally:
        with collecting_skipped() as skipped:
            await erase_entries(store, await owned_entries(store, "thread", erased), erased)
        _warn(skipped, "it may still point to an erased thread")
    return len(erased)


def _warn(skipped: Skipped, consequence: str) -> None:
    for name, error in skipped.items():
        log.warning("%s: %s. %s", name, consequence, error)


async def _archived(runtime: Runtime, batch: list[Family], folder: Path, cipher: Cipher) -> list[Family]:
    """Write one archive, and return the families that are in it."""
    whole, items, given = [], list[Item](), set[str]()
    for family in batch:
        with collecting_skipped() as skipped:
            theirs = await items_of(runtime.store, family, needed := set(given))
        # A damaged prompt is shared by many threads, and must not keep them all.
        if all(SETUPS.covers(name) and isinstance(error, Damaged) for name, error in skipped.items()):
            _warn(skipped, "left out of the archive")
            whole.append(family)
            items, given = items + theirs, needed
        else:
            _warn(skipped, _KEPT)
    if whole:
        name = f"threads-{runtime.now():%Y%m%dT%H%M%SZ}-{secrets.token_hex(4)}.jsonl.gz"
        await asyncio.to_thread(_archive, folder / name, items, cipher)
    return whole


def _archive(path: Path, items: Sequence[Item], cipher: Cipher) -> None:
    with writing(path, cipher) as write:
        for item in items:
            write(item)


async def _batches(store: Store, cutoff: datetime) -> AsyncIterator[list[Family]]:
    batch = []
    async for thread_id, at in rows(partial(store.labelled, SETTLED, oldest_first=True)):
        if at > cutoff.timestamp():
            break
        with collecting_skipped() as skipped, skippable(thread_id):
            if (family := await _expired(store, thread_id, cutoff)) and not skipped:
                batch.append(family)
        _warn(skipped, _KEPT)
        if len(batch) == _FAMILIES_IN_A_FILE:
            yield batch
            batch = []
    if batch:
        yield batch


async def _expired(store: Store, thread_id: str, cutoff: datetime) -> Family:
    """Return a thread with its descendants if all have expired. The logs decide, as a label can be stale."""
    family = await lineage(store, thread_id)
    # A child goes with its parent, and not before.
    if not (family and _is_over(family, cutoff)) or await parent_of(store, family[0]):
        return []
    # A trigger's log is how later deliveries find their thread, so it stays for as long as that does.
    if run := family[0].thread.runs.announced:
        with suppress(UnreadableEvent):  # That thread is kept for good, and must not keep this one.
            if not _is_over(await lineage(store, run), cutoff):
                return []
    return family


def _is_over(family: Family, cutoff: datetime) -> bool:
    # Not only the last event's date, or one that is added with an old date would get a thread erased.
    is_old = all(event.at <= cutoff for each in family for event in each.events)
    return is_old and all(SETTLED in labels(each.thread) for each in family)
