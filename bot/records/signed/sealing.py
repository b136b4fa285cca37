"""Seal what has been written to the logs, and record what is erased from them or imported.

Sealing follows the writers and never holds one up. A pass finds the threads that were written to, extends the
hash chain of each, and signs them all in one block.
"""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple, TypeVar

from sayso.core.events import UnreadableEvent
from sayso.records.history import LATEST, written_since
from sayso.records.signed.chain import Chain, texts_of
from sayso.runtime import operation_log
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import SEALED
from sayso.store.damage import Damaged, MissingKey
from sayso.store.overfilling import even_if_full
from sayso.store.protocol import Store
from sayso.store.seals import Block, Erasure, Link, Seal, Sealed, links, name_of

T = TypeVar("T")

SETTLE_SECONDS = 1.0
"""How long the first pass waits for the writes that other processes have under way."""
_USUAL_DELAY = timedelta(minutes=1)
_FULL_LOOK_EVERY = timedelta(hours=1)
_SEALS_IN_A_BLOCK = 200


class _Extension(NamedTuple):
    log_id: str
    seal: Seal
    sealed: Sealed


class Sealer:
    """Seals in passes. Several may run at once, and a kill at any point only leaves work for the next."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._chain = Chain(runtime)
        self._done: dict[str, float] = {}
        """Each thread's time of last write, as it was when a pass sealed it."""
        self._passed: datetime | None = None
        self._looked_fully: datetime | None = None

    async def seal(self, *, in_a_hurry: bool = False) -> None:
        """Seal every event that has been stored. The first time, that is each thread of the store.

        Threads are found by the dates of their events. Unless it is `in_a_hurry`, a pass looks further back
        once an hour, for an event that was stored late.
        """
        store, now, last = self._runtime.store, self._runtime.now(), await self._chain.last()
        if last is None or last.block.complete is None:
            if last is None:
                await self._chain.append(Block(at=now))
            await asyncio.sleep(SETTLE_SECONDS)
            await self._seal_logs([operation_log.LOG_ID, *await store.every_thread()])
            await self._chain.append(Block(at=now, complete=now))
            return
        if last.key != self._chain.signer.public_keys[0]:
            await self._chain.append(Block(at=now))  # From here on the new key alone vouches for the record.
        has_looked = self._looked_fully and timedelta() <= now - self._looked_fully < _FULL_LOOK_EVERY
        is_full = not (has_looked or in_a_hurry)
        passed = min(now, self._passed or last.block.complete)
        since = min(passed, self._looked_fully or passed) - LATEST if is_full else passed - _USUAL_DELAY
        written = {thread_id: at async for thread_id, at in written_since(store, since)}
        changed = [thread_id for thread_id, at in written.items() if self._done.get(thread_id) != at]
        await self._seal_logs([operation_log.LOG_ID, *changed], now)
        # A write within the same tick of a coarse clock would not move the time.
        done = {thread_id: at for thread_id, at in written.items() if at < now.timestamp() - 1}
        self._done, self._passed = done if is_full else self._done | done, now
        self._looked_fully = now if is_full else self._looked_fully

    async def seal_only(self, log_ids: Sequence[str]) -> None:
        """Seal these logs now, if the record is signed and this process has the key."""
        if self._runtime.signer and await self._chain.last():
            await self._seal_logs(log_ids)

    async def _seal_logs(self, log_ids: Sequence[str], complete: datetime | None = None) -> None:
        store, at = self._runtime.store, complete or self._runtime.now()
        batches = list(_batched(log_ids))
        for batch in batches:
            found = await asyncio.gather(*(_extension(store, log_id) for log_id in batch))
            if extensions := [each for each in found if each]:
                is_last = batch is batches[-1]
                seals = tuple(each.seal for each in extensions)
                await self._chain.append(Block(at=at, complete=complete if is_last else None, seals=seals))
                with even_if_full():
                    await asyncio.gather(
                        *(SEALED.at(one.log_id).put(store, one.sealed) for one in extensions)
                    )

    async def allow_erasure(
        self, thread_ids: Sequence[str], cause: Literal["retention", "forget"]
    ) -> set[str]:
        """Sign that these threads are about to be erased. Return the ids of those that must stay.

        A thread that no longer matches its seals is evidence, so only a person may erase it.
        """
        store, kept = self._runtime.store, set[str]()
        if not await self._chain.last():
            return kept
        for batch in _batched(thread_ids):
            await self._seal_logs(batch)
            erasures = []
            for thread_id in batch:
                name, head = await _as_sealed(store, thread_id)
                if cause == "retention" and not head:
                    log.warning(
                        "%s: kept, for it does not match its seal. Run `sayso audit --verify`.", thread_id
                    )
                    kept.add(thread_id)
                elif name:
                    digest = self._chain.signer.digest(thread_id)
                    erasures.append(Erasure(log=name, head=head, thread=digest, cause=cause))
            if erasures:
                await self._chain.append(Block(at=self._runtime.now(), erasures=tuple(erasures)))
        return kept

    async def allow_import(self, first_events: Iterable[tuple[str, str]]) -> None:
        """Sign that threads are about to come from another store, given each one's id and its first event."""
        if await self._chain.last():
            names = (name_of(links(thread_id, [text])[0]) for thread_id, text in first_events)
            for batch in _batched(names):
                await self._chain.append(Block(at=self._runtime.now(), imported=tuple(batch)))


async def _extension(store: Store, log_id: str) -> _Extension | None:
    """Return the seal for a log's new events, if it has any."""
    try:
        if sealed := await _sealed(store, log_id):
            texts = await texts_of(store, log_id, sealed.length - 1)
            if texts and links(log_id, texts[:1])[0].mark == sealed.mark:
                return _extended(log_id, links(log_id, texts[1:], sealed.head), sealed)
        # It may be a new log under an old id. If it was tampered with, its earlier seals still show that.
        return _extended(log_id, links(log_id, await texts_of(store, log_id)), None)
    except UnreadableEvent as error:
        log.warning("%s: not sealed. %s", log_id, error)
        return None


def _extended(log_id: str, new: Sequence[Link], old: Sealed | None) -> _Extension | None:
    if not new:
        return None
    name, after, before = (old.log, old.length, old.head) if old else (name_of(new[0]), 0, "")
    marks, last = "".join(link.mark for link in new), new[-1]
    seal = Seal(log=name, after=after, before=before, head=last.head, marks=marks)
    return _Extension(log_id, seal, Sealed(log=name, length=seal.length, head=last.head, mark=last.mark))


async def _sealed(store: Store, log_id: str) -> Sealed | None:
    with suppress(Damaged):
        return await SEALED.at(log_id).get(store)
    return None


async def _as_sealed(store: Store, thread_id: str) -> tuple[str, str]:
    """Return a log's name, if it was ever sealed, and its sealed head, if its events still give that."""
    if (sealed := await _sealed(store, thread_id)) is None:
        return "", ""
    try:
        chained = links(thread_id, await texts_of(store, thread_id))[sealed.length - 1 : sealed.length]
    except MissingKey:
        raise
    except UnreadableEvent:
        chained = []
    return sealed.log, sealed.head if chained and chained[0].head == sealed.head else ""


def _batched(items: Iterable[T]) -> Iterator[list[T]]:
    remaining = iter(items)
    while batch := list(islice(remaining, _SEALS_IN_A_BLOCK)):
        yield batch
