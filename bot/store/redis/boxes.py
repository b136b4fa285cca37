"""Shelves and shared values on Redis: each box is a hash."""

import logging
import re
from functools import partial
from typing import Any

from sayso.store.keyvalue import Boxes, Kind
from sayso.store.redis.connection import ALL_SHARDS, RedisConnection, beside, pairs, shard_of
from sayso.store.redis.pipeline import WrongType, as_stored, damaged_on_wrong_type, unavailable_on_error

_BOX = re.compile(r"sayso:\{s\d+\}:(shelf|value):\w*:?#\w+", re.ASCII)
"""A scan's pattern is not enough, for its `*` can reach into a thread's id."""
_SCAN_COUNT = 2000


class RedisBoxes(RedisConnection, Boxes):
    def _box(self, kind: Kind, name: str) -> str:
        return f"{shard_of(name)}:{super()._box(kind, name)}"

    def ledgers(self) -> list[str]:
        return [f"{shard}:ledger" for shard in ALL_SHARDS]

    async def boxes(self, prefix: str) -> list[str]:
        with unavailable_on_error():
            found = self._redis.scan_iter(f"sayso:{{s*}}:{prefix}*", count=_SCAN_COUNT)
            return sorted({box async for box in found if _BOX.fullmatch(box)})

    async def cells(self, box: str) -> dict[str, str]:
        with damaged_on_wrong_type(box):
            return dict(pairs(await self._ask("HGETALL", box)))

    async def swap_cell(self, box: str, cell: str, old: str | None, new: str | None) -> bool:
        return bool(await self._write("swap_cell", box, cell, as_stored(old or ""), new or ""))

    async def _get_cell(self, box: str, cell: str) -> str | None:
        with damaged_on_wrong_type(box):
            data: str | None = await self._ask("HGET", box, cell)
        return data

    async def _set_cell(self, box: str, cell: str, data: str) -> None:
        await self._write("set_cell", box, cell, data)

    async def _delete_cell(self, box: str, cell: str) -> None:
        try:
            await self._ask("HDEL", box, as_stored(cell))
        except WrongType:
            await self._clear_wrong_type(box)

    async def _write(self, script: str, box: str, *arguments: object) -> Any:
        # In a Cluster, the event that relies on this value waits only for another node's replica.
        write = partial(
            self._call, script, [box, beside(box, "ledger")], *arguments, self.cipher.key_id, replicated=True
        )
        try:
            return await write()
        except WrongType:
            await self._clear_wrong_type(box)
            return await write()

    async def _clear_wrong_type(self, box: str) -> None:
        """Such a key holds no cell, so nothing that could be read is lost."""
        if await self._call("clear_box", [box]):
            logging.getLogger("sayso").warning("The Redis key %s held the wrong type, and is removed.", box)
