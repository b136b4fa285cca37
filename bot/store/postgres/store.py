"""The store on Postgres. `1-tables.sql` has its tables, and `2-functions.sql` what each call does.

The table `sayso_migrations` has the schema's version. Sayso refuses a version that it does not know.

Postgres's text cannot hold a NUL or a lone surrogate, so each is stored as U+0001 and four hex digits, as is
U+0001 itself.

A reply that takes 10 s counts as an outage, and so does a lock that is held for 5 s.
"""

import math
import secrets
import time
from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Any

from sayso.store.backend import Backend, fingerprint
from sayso.store.keyvalue import masked
from sayso.store.postgres.connection import LEDGERS, PostgresConnection
from sayso.store.protocol import Appended, Leased, Row

_LONGEST_NOTIFIED_ID = 1000
"""A notification holds under 8,000 bytes."""


def _tombstone(thread_id: str) -> int:
    return fingerprint(f"erased:{thread_id}")


def _span(window: str) -> int:
    return fingerprint(f"tally:{window}")


def _rows(found: list[Any]) -> list[Row]:
    return [(thread_id, float(at)) for thread_id, at in found]


class PostgresStore(PostgresConnection, Backend):
    async def _append(
        self, thread_id: str, records: Sequence[tuple[int, str]], at: float, expect: int | None
    ) -> Appended:
        call = "append", thread_id, _tombstone(thread_id), records, at, expect
        answer: Appended = await self._call(*call, locks=[thread_id], key_id=self.cipher.key_id)
        return answer

    async def records(self, thread_id: str, after: int, limit: int | None) -> list[str]:
        length, found = await self._call("records", thread_id, after, limit) or (0, None)
        last = length if limit is None else min(length, after + limit)
        return [found.get(str(seq), "") if found else "" for seq in range(after + 1, last + 1)]

    async def length(self, thread_id: str) -> int:
        return await self._call("length", thread_id) or 0

    async def every_thread(self) -> list[str]:
        return list(await self._call("every_thread"))

    async def swap_records(self, thread_id: str, after: int, old: Sequence[str], new: Sequence[str]) -> bool:
        call = "swap_records", thread_id, after, old, new
        return bool(await self._call(*call, locks=[thread_id], key_id=self.cipher.key_id))

    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        return await self._page("written", limit, after, oldest_first)

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime, owner: str = "") -> None:
        call = "label", thread_id, [*map(masked, set(labels))], at.timestamp(), owner
        await self._call(*call, locks=[thread_id])

    async def labelled(
        self, label: str, *others: str, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        return await self._page("labelled", limit, after, oldest_first, [*map(masked, (label, *others))])

    async def count_labelled(self, label: str) -> int:
        return int(await self._call("count_labelled", masked(label)))

    async def _page(
        self, index: str, limit: int, after: Row | None, oldest_first: bool, *more: object
    ) -> list[Row]:
        thread_id, at = after or ("", -math.inf if oldest_first else math.inf)
        return _rows(await self._call(index, limit, at, thread_id, oldest_first, *more))

    async def erase(
        self, thread_id: str, *, expect: int | None, keep: timedelta, ids: Collection[str] = ()
    ) -> bool:
        shelf = self._bucket("shelf", thread_id)
        call = "erase", thread_id, _tombstone(thread_id), shelf, expect, time.time(), keep.total_seconds()
        return bool(await self._call(*call, [*map(fingerprint, ids)], locks=[thread_id, shelf]))

    async def scrub(self) -> None:
        """Do nothing: only `VACUUM FULL` rewrites a table, and it stops every process meanwhile."""

    async def due(self, now: datetime, *, limit: int) -> list[Row]:
        return _rows(await self._call("due", now.timestamp(), limit))

    async def lease(self, thread_id: str, owner: str, *, now: datetime, until: datetime) -> Leased:
        call = "lease", thread_id, owner, now.timestamp(), until.timestamp()
        answer: Leased = await self._call(*call, locks=[thread_id])
        return answer

    async def release(
        self, thread_id: str, owner: str, *, seen: int | None, wake_at: datetime | None
    ) -> bool:
        call = "release", thread_id, owner, seen, wake_at.timestamp() if wake_at else None
        return bool(await self._call(*call, locks=[thread_id]))

    async def notify(self, thread_id: str) -> None:
        """Tell the workers that listen that a thread is due."""
        if len(thread_id) <= _LONGEST_NOTIFIED_ID:
            await self._call("notify", thread_id)

    async def count(
        self, window: str, entry: str, amounts: Mapping[str, float], *, keep: timedelta
    ) -> list[float]:
        call = "tally", _span(window), [*map(masked, amounts)], [*amounts.values()], fingerprint(entry)
        return [*map(float, await self._call(*call, keep.total_seconds(), locks=[window]))]

    async def totals(self, window: str, names: Sequence[str]) -> list[float]:
        return [*map(float, await self._call("totals", _span(window), [*map(masked, names)]))]

    async def hold(self, job: str, owner: str, *, seconds: float) -> bool:
        return bool(await self._call("hold", fingerprint(job), owner, seconds, locks=[job]))

    def ledgers(self) -> list[str]:
        return LEDGERS

    async def buckets(self, prefix: str) -> list[str]:
        return list(await self._call("buckets", prefix))

    async def fields(self, bucket: str) -> dict[str, str]:
        return await self._call("fields", bucket) or {}

    async def swap_field(self, bucket: str, field: str, old: str | None, new: str | None) -> bool:
        call = "swap_field", bucket, field, old, new, secrets.randbits(63)
        key_id = None if new is None else self.cipher.key_id
        return bool(await self._call(*call, locks=[bucket], key_id=key_id))

    async def _get_field(self, bucket: str, field: str) -> str | None:
        data: str | None = await self._call("get_field", bucket, field)
        return data

    async def _set_field(self, bucket: str, field: str, data: str) -> None:
        await self._call("set_field", bucket, field, data, locks=[bucket], key_id=self.cipher.key_id)

    async def _delete_field(self, bucket: str, field: str) -> None:
        await self._call("set_field", bucket, field, None, locks=[bucket])
