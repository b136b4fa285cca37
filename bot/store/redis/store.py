"""The store for several processes: Redis or Valkey, with no modules."""

import math
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import chain

from sayso.store.backend import Backend
from sayso.store.names import fingerprint, masked
from sayso.store.protocol import Leased, Row
from sayso.store.redis.boxes import RedisBoxes
from sayso.store.redis.connection import pairs, shard_of
from sayso.store.redis.listing import label_keys
from sayso.store.redis.logs import RedisLogs, log_key, thread_keys


class RedisStore(RedisLogs, RedisBoxes, Backend):
    async def erase(
        self, thread_id: str, *, expect: int | None, keep: timedelta, ids: Collection[str] = ()
    ) -> bool:
        keys = [*thread_keys(thread_id), *label_keys(thread_id), self._box("shelf", thread_id)]
        arguments = ["" if expect is None else expect, time.time(), keep // timedelta(milliseconds=1)]
        arguments += map(fingerprint, ids)
        async with self._blaming_own_keys(thread_id):
            return bool(await self._mending_labels(thread_id, "erase", keys, thread_id, *arguments))

    async def scrub(self) -> None:
        """Redis rewrites its own files, and hosted services block the commands that ask it to."""

    async def due(self, now: datetime, *, limit: int) -> list[Row]:
        span = "-inf", now.timestamp(), "BYSCORE", "LIMIT", 0, limit, "WITHSCORES"
        pages = await self._across_shards("ZRANGE", "due", *span)
        rows = ((thread_id, float(score)) for page in pages for thread_id, score in pairs(page))
        return sorted(rows, key=lambda row: row[1])[:limit]

    async def lease(self, thread_id: str, owner: str, *, now: datetime, until: datetime) -> Leased:
        arguments = [thread_id, owner, now.timestamp(), until.timestamp()]
        answer: Leased = await self._call("lease", _lease_keys(thread_id), *arguments)
        return answer

    async def release(
        self, thread_id: str, owner: str, *, seen: int | None, wake_at: datetime | None
    ) -> bool:
        arguments = [thread_id, owner, "" if seen is None else seen, wake_at.timestamp() if wake_at else ""]
        async with self._blaming_own_keys(thread_id):
            return bool(await self._call("release", _lease_keys(thread_id), *arguments))

    async def count(
        self, window: str, entry: str, amounts: Mapping[str, float], *, keep: timedelta
    ) -> list[float]:
        keys = [f"{shard_of(window)}:{part}:{masked(window)}" for part in ("tally", "tallied")]
        added = chain.from_iterable((masked(name), amount) for name, amount in amounts.items())
        return list(
            map(float, await self._call("count", keys, fingerprint(entry), int(keep.total_seconds()), *added))
        )

    async def totals(self, window: str, names: Sequence[str]) -> list[float]:
        key = f"{shard_of(window)}:tally:{masked(window)}"
        return [float(total or 0) for total in await self._ask("HMGET", key, *map(masked, names))]

    async def hold(self, job: str, owner: str, *, seconds: float) -> bool:
        return bool(await self._call("hold", [f"sayso:job:{job}"], owner, math.ceil(seconds * 1000)))


def _lease_keys(thread_id: str) -> list[str]:
    shard = shard_of(thread_id)
    return [log_key(thread_id), f"{shard}:due", f"{shard}:owners"]
