"""Pages of threads on Redis.

An index is a sorted set ordered by its members' text: label, time, thread id. Scores would not do, for a page
could not start in the middle of equal ones.
"""

import struct
from collections.abc import Collection
from datetime import datetime
from itertools import chain
from typing import Any

from sayso.store.names import masked
from sayso.store.protocol import Row
from sayso.store.redis.connection import RedisConnection, shard_of
from sayso.store.redis.pipeline import WrongType

_SIGN = 1 << 63
_ALL_BITS = (1 << 64) - 1
_TIME_DIGITS = 16
_AFTER_ANY_TIME = "g"


def member(thread_id: str, timestamp: float) -> str:
    """The float's bits, flipped so that the text sorts as the number does."""
    bits = int.from_bytes(struct.pack(">d", timestamp))
    return f"{bits ^ (_ALL_BITS if bits & _SIGN else _SIGN):016x}{thread_id}"


def label_keys(thread_id: str) -> list[str]:
    """The index, and the thread's own entries in it."""
    shard = shard_of(thread_id)
    return [f"{shard}:labelled", f"{shard}:labels:{thread_id}"]


def _row(text: str) -> Row:
    bits = int(text[:_TIME_DIGITS], 16)
    (timestamp,) = struct.unpack(">d", (bits ^ (_SIGN if bits & _SIGN else _ALL_BITS)).to_bytes(8))
    return text[_TIME_DIGITS:], timestamp


def _span(prefix: str) -> tuple[str, str]:
    return f"[{prefix}", f"({prefix}{_AFTER_ANY_TIME}"


class RedisListing(RedisConnection):
    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        return await self._page("written", "", limit, after, oldest_first)

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime) -> None:
        keys, place = label_keys(thread_id), member(thread_id, at.timestamp())
        await self._mending_labels(thread_id, "label", keys, *(masked(label) + place for label in labels))

    async def _mending_labels(self, thread_id: str, script: str, keys: list[str], *arguments: Any) -> Any:
        """Call a script that reads the thread's list of its labels. If that is damaged, rebuild it first."""
        try:
            return await self._call(script, keys, *arguments)
        except WrongType:
            await self._call("mend_labels", label_keys(thread_id), thread_id)
            return await self._call(script, keys, *arguments)

    async def labelled(
        self, label: str, *, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        return await self._page("labelled", masked(label), limit, after, oldest_first)

    async def count_labelled(self, label: str) -> int:
        return sum(await self._across_shards("ZLEXCOUNT", "labelled", *_span(masked(label))))

    async def _page(
        self, index: str, prefix: str, limit: int, after: Row | None, oldest_first: bool
    ) -> list[Row]:
        start, end = _span(prefix) if oldest_first else reversed(_span(prefix))
        if after:
            start = f"({prefix}{member(*after)}"
        order = () if oldest_first else ("REV",)
        pages = await self._across_shards("ZRANGE", index, start, end, "BYLEX", *order, "LIMIT", 0, limit)
        found = sorted(chain.from_iterable(pages), reverse=not oldest_first)
        return [_row(text.removeprefix(prefix)) for text in found[:limit]]
