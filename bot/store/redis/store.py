"""The store for several processes: Redis or Valkey, with no modules.

A log is a list, with a set of its events' ids beside it, and a bucket is a hash. Each write that must be
atomic is a Lua script in `scripts/`.

Threads are listed from sorted sets that are ordered by their members' text: label, time, thread id. Scores
would not do, for a page could not start in the middle of equal ones.

Each key starts with `sayso:{sN}:`, where N is one of 16 shards. A thread's keys share a shard.

- `log:THREAD` has its events. `ids:THREAD` has digests of the first 512 ids, and `later-ids:THREAD` the rest.
- `due` and `owners` say when each thread next needs a worker, and who holds it.
- `written` and `places` list threads by their last write, and `labelled` and `labels:THREAD` by label.
- `shelf:NAME` and `value:NAME` are the indexes.
- `tally:NAME` and `tallied:NAME` count spend and rates, and `erased:DIGEST` is a tombstone. These expire.
- `ledger` counts each encryption key's writes, and `revision` the changes that an idle worker polls for.
- `waits` is written so that a read can wait for the replicas.

`sayso:job:JOB`, with no shard, is the lock on a job that one process does at a time. Docket keeps its own
queue of wake-ups, which holds thread ids and no text.
"""

import logging
import math
import re
import struct
import time
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache, partial
from itertools import chain
from typing import Any

from sayso.core.text import digest
from sayso.store.backend import Backend, fingerprint
from sayso.store.damage import Damaged
from sayso.store.keyvalue import Kind, masked
from sayso.store.overfilling import MAY_OVERFILL
from sayso.store.protocol import Appended, Leased, Row
from sayso.store.redis.connection import ALL_SHARDS, RedisConnection, in_same_shard, pairs, shard_of
from sayso.store.redis.edges import Edges
from sayso.store.redis.pipeline import WrongType, as_stored, unavailable_on_error

_OWN_TYPES = ("list", "set", "hash", "set")
"""The types of the first `thread_keys`. The others are indexes, which a shard's threads share."""
_BUCKET = re.compile(r"sayso:\{s\d+\}:(shelf|value):\w*:?#\w+", re.ASCII)
"""A scan's pattern is not enough, for its `*` can reach into a thread's id."""
_SCAN_COUNT = 2000
_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1
_TIME_DIGITS = 16
_AFTER_ANY_TIME = "g"

_log = logging.getLogger("sayso")


def log_key(thread_id: str) -> str:
    return f"{shard_of(thread_id)}:log:{thread_id}"


@lru_cache(maxsize=1024)
def thread_keys(thread_id: str) -> tuple[str, ...]:
    """Return the keys that appending writes and erasing removes."""
    shard = shard_of(thread_id)
    names = [f"log:{thread_id}", f"ids:{thread_id}", f"later-ids:{thread_id}", f"erased:{digest(thread_id)}"]
    return tuple(f"{shard}:{name}" for name in (*names, "due", "owners", "written", "places", "revision"))


def member(thread_id: str, timestamp: float) -> str:
    """Return a thread's member of a sorted set. The time's bits are flipped to sort as the number does."""
    bits = int.from_bytes(struct.pack(">d", timestamp))
    return f"{bits ^ (_ALL_BITS if bits & _SIGN else _SIGN):016x}{thread_id}"


def label_keys(thread_id: str) -> list[str]:
    """Return the keys of the label index, and of the thread's own entries in it."""
    shard = shard_of(thread_id)
    return [f"{shard}:labelled", f"{shard}:labels:{thread_id}"]


def _row(text: str) -> Row:
    bits = int(text[:_TIME_DIGITS], 16)
    (timestamp,) = struct.unpack(">d", (bits ^ (_SIGN if bits & _SIGN else _ALL_BITS)).to_bytes(8))
    return text[_TIME_DIGITS:], timestamp


def _span(prefix: str) -> tuple[str, str]:
    return f"[{prefix}", f"({prefix}{_AFTER_ANY_TIME}"


class RedisStore(RedisConnection, Backend):
    def __init__(self, url: str, *, replicas: int = 0) -> None:
        super().__init__(url, replicas=replicas)
        self._first_due, self._last_written = (
            Edges(self._command, "due", 0),
            Edges(self._command, "written", -1),
        )

    async def _shards_where(self, edges: Edges, wanted: Callable[[str, float], bool]) -> list[str]:
        is_cluster = self._redis.route_of(ALL_SHARDS[0])  # It has no command that reads several shards.
        return ALL_SHARDS if is_cluster else await edges.shards_where(wanted)

    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        shard = shard_of(thread_id)
        keys = [*thread_keys(thread_id), f"{shard}:ledger"]
        arguments: list[object] = [thread_id, "" if expect is None else expect, at, member(thread_id, at)]
        arguments += [self.cipher.key_id, *chain.from_iterable(records)]
        writing = self._script("append", keys, *arguments, replicated=True)
        answer: Appended = await self._on_own_keys(thread_id, writing)
        return answer

    async def _read_own(self, command: str, key: str, *arguments: object) -> Any:
        """Read a key of one thread, shelf or value, where the wrong type is damage and not an outage."""
        try:
            return await self._command(command, key, *arguments)
        except WrongType:
            raise _wrong_type(key) from None

    async def _on_own_keys(self, thread_id: str, script: Awaitable[Any]) -> Any:
        """Await a script. If one of the thread's own keys has the wrong type, raise `Damaged` for it."""
        try:
            return await script
        except WrongType:
            for key, kind in zip(thread_keys(thread_id), _OWN_TYPES, strict=False):
                if await self._command("TYPE", key) not in (kind, "none"):
                    raise _wrong_type(key) from None
            raise

    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        if limit == 0:
            return []
        key, last = log_key(thread_id), -1 if limit is None else after + limit - 1
        records = await self._read_own("LRANGE", key, after, last)
        if records and self._replicas:
            # A failover can put another event in the place of one that no replica had. The log would be
            # as long as its reader expects, and a decision made on the lost event would be stored.
            records = await self._command("LRANGE", key, after, last, replicated=True)
        return list(records)

    async def length(self, thread_id: str) -> int:
        return int(await self._read_own("LLEN", log_key(thread_id)))

    async def every_thread(self) -> list[str]:
        return list(chain.from_iterable(await self._across_shards("HKEYS", "places")))

    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        keys = [log_key(thread_id), f"{shard_of(thread_id)}:ledger"]
        swaps = map(as_stored, chain.from_iterable(zip(old, new, strict=True)))
        return bool(await self._script("swap_records", keys, self.cipher.key_id, after, *swaps))

    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        shards = ALL_SHARDS
        if oldest_first and after:  # Sealing polls this way for what has been written since a time.
            shards = await self._shards_where(self._last_written, lambda last, _: last > member(*after))
        return await self._page("written", "", limit, after, oldest_first, shards=shards)

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime, owner: str = "") -> None:
        keys = [*label_keys(thread_id), f"{shard_of(thread_id)}:owners"]
        place = member(thread_id, at.timestamp())
        entries = (masked(label) + place for label in labels)
        await self._label_script(thread_id, "label", keys, thread_id, owner, *entries)

    async def _label_script(self, thread_id: str, script: str, keys: list[str], *arguments: Any) -> Any:
        """Call a script that reads the thread's list of its labels. If that is damaged, rebuild it first."""
        try:
            return await self._script(script, keys, *arguments)
        except WrongType:
            await self._script("repair_labels", label_keys(thread_id), thread_id)
            return await self._script(script, keys, *arguments)

    async def labelled(
        self, label: str, *others: str, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        counts = {each: await self.count_labelled(each) if others else 0 for each in (label, *others)}
        rarest, *rest = map(masked, sorted(counts, key=counts.__getitem__))
        return await self._page("labelled", rarest, limit, after, oldest_first, rest)

    async def count_labelled(self, label: str) -> int:
        return sum(await self._across_shards("ZLEXCOUNT", "labelled", *_span(masked(label))))

    async def _page(
        self,
        index: str,
        prefix: str,
        limit: int,
        after: Row | None,
        oldest_first: bool,
        others: Sequence[str] = (),
        shards: Sequence[str] = ALL_SHARDS,
    ) -> list[Row]:
        start, end = _span(prefix) if oldest_first else reversed(_span(prefix))
        if after:
            start = f"({prefix}{member(*after)}"
        order = () if oldest_first else ("REV",)
        if others:
            # One shard at a time, so that Redis serves other commands in between.
            arguments = start, end, int(oldest_first), limit, prefix, *others
            pages = [await self._script("intersect", [f"{s}:{index}"], *arguments) for s in ALL_SHARDS]
        else:
            pages = await self._across_shards(
                "ZRANGE", index, start, end, "BYLEX", *order, "LIMIT", 0, limit, shards=shards
            )
        found = sorted(chain.from_iterable(pages), reverse=not oldest_first)
        return [_row(text.removeprefix(prefix)) for text in found[:limit]]

    async def erase(
        self, thread_id: str, *, expect: int | None, keep: timedelta, ids: Collection[str] = ()
    ) -> bool:
        keys = [*thread_keys(thread_id), *label_keys(thread_id), self._bucket("shelf", thread_id)]
        arguments = ["" if expect is None else expect, time.time(), keep // timedelta(milliseconds=1)]
        arguments += map(fingerprint, ids)
        erasing = self._label_script(thread_id, "erase", keys, thread_id, *arguments)
        return bool(await self._on_own_keys(thread_id, erasing))

    async def scrub(self) -> None:
        """Do nothing: Redis rewrites its own files, and hosted services block the commands that ask it to."""

    async def due(self, now: datetime, *, limit: int) -> list[Row]:
        span = "-inf", now.timestamp(), "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        shards = await self._shards_where(self._first_due, lambda _, first: first <= now.timestamp())
        pages = await self._across_shards("ZRANGE", "due", *span, shards=shards)
        rows = ((thread_id, float(score)) for page in pages for thread_id, score in pairs(page))
        return sorted(rows, key=lambda row: row[1])[:limit]

    async def lease(self, thread_id: str, owner: str, *, now: datetime, until: datetime) -> Leased:
        arguments = [thread_id, owner, now.timestamp(), until.timestamp()]
        answer: Leased = await self._script("lease", _lease_keys(thread_id), *arguments)
        return answer

    async def release(
        self, thread_id: str, owner: str, *, seen: int | None, wake_at: datetime | None
    ) -> bool:
        arguments = [thread_id, owner, "" if seen is None else seen, wake_at.timestamp() if wake_at else ""]
        releasing = self._script("release", _lease_keys(thread_id), *arguments)
        return bool(await self._on_own_keys(thread_id, releasing))

    async def count(
        self, window: str, entry: str, amounts: Mapping[str, float], *, keep: timedelta
    ) -> list[float]:
        keys = [f"{shard_of(window)}:{part}:{masked(window)}" for part in ("tally", "tallied")]
        added = chain.from_iterable((masked(name), amount) for name, amount in amounts.items())
        totals = await self._script("count", keys, fingerprint(entry), int(keep.total_seconds()), *added)
        return list(map(float, totals))

    async def totals(self, window: str, names: Sequence[str]) -> list[float]:
        key = f"{shard_of(window)}:tally:{masked(window)}"
        return [float(total or 0) for total in await self._command("HMGET", key, *map(masked, names))]

    async def hold(self, job: str, owner: str, *, seconds: float) -> bool:
        return bool(await self._script("hold", [f"sayso:job:{job}"], owner, math.ceil(seconds * 1000)))

    def _bucket(self, kind: Kind, name: str) -> str:
        return f"{shard_of(name)}:{super()._bucket(kind, name)}"

    def ledgers(self) -> list[str]:
        return [f"{shard}:ledger" for shard in ALL_SHARDS]

    async def buckets(self, prefix: str) -> list[str]:
        with unavailable_on_error():
            found = self._redis.scan_iter(f"sayso:{{s*}}:{prefix}*", count=_SCAN_COUNT)
            return sorted({bucket async for bucket in found if _BUCKET.fullmatch(bucket)})

    async def fields(self, bucket: str) -> dict[str, str]:
        return dict(pairs(await self._read_own("HGETALL", bucket)))

    async def swap_field(self, bucket: str, field: str, old: str | None, new: str | None) -> bool:
        return bool(await self._write_field("swap_field", bucket, field, as_stored(old or ""), new or ""))

    async def _get_field(self, bucket: str, field: str) -> str | None:
        data: str | None = await self._read_own("HGET", bucket, field)
        return data

    async def _set_field(self, bucket: str, field: str, data: str) -> None:
        await self._write_field("set_field", bucket, field, data)

    async def _delete_field(self, bucket: str, field: str) -> None:
        try:
            await self._command("HDEL", bucket, as_stored(field))
        except WrongType:
            await self._clear_wrong_type(bucket)

    async def _write_field(self, script: str, bucket: str, *arguments: object) -> Any:
        # In a Cluster, the event that relies on this value waits only for another node's replica.
        keys = [bucket, in_same_shard(bucket, "ledger")]
        arguments += (self.cipher.key_id, int(MAY_OVERFILL.get()))
        write = partial(self._script, script, keys, *arguments, replicated=True)
        try:
            return await write()
        except WrongType:
            await self._clear_wrong_type(bucket)
            return await write()

    async def _clear_wrong_type(self, bucket: str) -> None:
        """Delete a bucket that is no hash. It holds no field, so nothing that could be read is lost."""
        if await self._script("clear_bucket", [bucket]):
            _log.warning("The Redis key %s held the wrong type, and is removed.", bucket)


def _wrong_type(key: str) -> Damaged:
    return Damaged(f"The Redis key {key}", "it holds the wrong type")


def _lease_keys(thread_id: str) -> list[str]:
    shard = shard_of(thread_id)
    return [log_key(thread_id), f"{shard}:due", f"{shard}:owners", f"{shard}:revision"]
