"""Logs on Redis: each is a list, with an index of its events' ids beside it."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from itertools import chain

from sayso.core.text import digest
from sayso.store.logs import Logs
from sayso.store.protocol import Appended
from sayso.store.redis.connection import shard_of
from sayso.store.redis.listing import RedisListing, member
from sayso.store.redis.pipeline import WrongType, as_stored, damaged_on_wrong_type, wrong_type

_OWN_TYPES = ("list", "set", "hash", "set")
"""Of the first `thread_keys`. The others are indexes, which a shard's threads share."""


def log_key(thread_id: str) -> str:
    return f"{shard_of(thread_id)}:log:{thread_id}"


@lru_cache(maxsize=1024)
def thread_keys(thread_id: str) -> tuple[str, ...]:
    """What appending writes and erasing removes."""
    shard = shard_of(thread_id)
    names = [f"log:{thread_id}", f"ids:{thread_id}", f"later-ids:{thread_id}", f"erased:{digest(thread_id)}"]
    return tuple(f"{shard}:{name}" for name in (*names, "due", "owners", "written", "places"))


class RedisLogs(RedisListing, Logs):
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        shard = shard_of(thread_id)
        keys = [*thread_keys(thread_id), f"{shard}:ledger"]
        arguments: list[object] = [thread_id, "" if expect is None else expect, at, member(thread_id, at)]
        arguments += [self.cipher.key_id, *chain.from_iterable(records)]
        async with self._blaming_own_keys(thread_id):
            answer: Appended = await self._call("append", keys, *arguments, replicated=True)
        return answer

    @asynccontextmanager
    async def _blaming_own_keys(self, thread_id: str) -> AsyncIterator[None]:
        """A script does not say which key had the wrong type. If it is the thread's own, raise `Damaged`."""
        try:
            yield
        except WrongType:
            for key, kind in zip(thread_keys(thread_id), _OWN_TYPES, strict=False):
                if await self._ask("TYPE", key) not in (kind, "none"):
                    raise wrong_type(key) from None
            raise

    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        if limit == 0:
            return []
        key, last = log_key(thread_id), -1 if limit is None else after + limit - 1
        with damaged_on_wrong_type(key):
            records = await self._ask("LRANGE", key, after, last)
        if records and self._replicas:
            # A failover can put another event in the place of one that no replica had. The log would be
            # as long as its reader expects, and a decision made on the lost event would be stored.
            records = await self._ask("LRANGE", key, after, last, replicated=True)
        return list(records)

    async def length(self, thread_id: str) -> int:
        with damaged_on_wrong_type(key := log_key(thread_id)):
            return int(await self._ask("LLEN", key))

    async def every_thread(self) -> list[str]:
        return list(chain.from_iterable(await self._across_shards("HKEYS", "places")))

    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        keys = [log_key(thread_id), f"{shard_of(thread_id)}:ledger"]
        swaps = map(as_stored, chain.from_iterable(zip(old, new, strict=True)))
        return bool(await self._call("swap_records", keys, self.cipher.key_id, after, *swaps))
