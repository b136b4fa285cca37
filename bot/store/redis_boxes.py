"""Shelves and shared values on Redis: each box is a hash."""

from sayso.store.boxes import Boxes, Kind
from sayso.store.redis_connection import ALL_SHARDS, RedisConnection, beside, pairs, shard_of
from sayso.store.redis_trips import unavailable_on_error

_SCAN_COUNT = 2000


class RedisBoxes(RedisConnection, Boxes):
    def _box(self, kind: Kind, name: str) -> str:
        return f"{shard_of(name)}:{super()._box(kind, name)}"

    def ledgers(self) -> list[str]:
        return [f"{shard}:ledger" for shard in ALL_SHARDS]

    async def boxes(self, prefix: str) -> list[str]:
        with unavailable_on_error():
            found = self._redis.scan_iter(f"sayso:{{s*}}:{prefix}*", count=_SCAN_COUNT, _type="hash")
            return sorted({box async for box in found})

    async def cells(self, box: str) -> dict[str, str]:
        return dict(pairs(await self._ask("HGETALL", box)))

    async def swap_cell(self, box: str, cell: str, old: str, new: str | None) -> None:
        keys = [box, beside(box, "ledger")]
        await self._call("swap_cell", keys, cell, old, new or "", self.cipher.key_id)

    async def _get_cell(self, box: str, cell: str) -> str | None:
        data: str | None = await self._ask("HGET", box, cell)
        return data

    async def _set_cell(self, box: str, cell: str, data: str) -> None:
        # In a Cluster, the event that relies on this value waits only for another node's replica.
        keys = [box, beside(box, "ledger")]
        await self._call("set_cell", keys, cell, data, self.cipher.key_id, replicated=True)

    async def _delete_cell(self, box: str, cell: str) -> None:
        await self._ask("HDEL", box, cell)
