"""The connection to Redis, its scripts, and the shards that keys are named for."""

import asyncio
import hashlib
import zlib
from functools import partial
from importlib.resources import files
from typing import Any

from redis.exceptions import NoScriptError

from sayso.store.batches import Batches
from sayso.store.redis_clients import client_for
from sayso.store.redis_trips import encoded, replicated_trip, trip, unavailable_on_error

SHARDS = 16
"""Part of the stored format: each key's name holds its shard."""


def shard_of(name: str) -> str:
    """A key prefix whose hash tag keeps a thread and its indexes in one Cluster slot."""
    return ALL_SHARDS[zlib.crc32(name.encode()) % SHARDS]


def beside(key: str, name: str) -> str:
    """The key with that name in the same shard."""
    return key.partition("}")[0] + "}:" + name


ALL_SHARDS = [f"sayso:{{s{number}}}" for number in range(SHARDS)]


class RedisConnection:
    def __init__(self, url: str, *, replicas: int = 0) -> None:
        self._redis = client_for(url)
        self._replicas = replicas
        # What waits for replicas has batches of its own, so that a slow replica holds up no lease.
        self._batches: dict[tuple[str, bool], Batches[bytes]] = {}
        self._scripts = {
            file.name.removesuffix(".lua"): (source := file.read_bytes(), hashlib.sha1(source).hexdigest())
            for file in files("sayso.store").iterdir()
            if file.name.endswith(".lua")
        }

    async def close(self) -> None:
        for batches in list(self._batches.values()):
            await batches.finish()
        await self._redis.aclose()

    async def _ask(self, command: str, key: str, *arguments: Any, replicated: bool = False) -> Any:
        return await self._send(key, (command, key, *arguments), replicated)

    async def _call(self, script: str, keys: list[str], *arguments: Any, replicated: bool = False) -> Any:
        """`replicated` is for a write that must outlast a failover."""
        (source, sha), given = self._scripts[script], (len(keys), *keys, *arguments)
        try:
            return await self._send(keys[0], ("EVALSHA", sha, *given), replicated)
        except NoScriptError:
            return await self._send(keys[0], ("EVAL", source, *given), replicated)

    async def _across_shards(self, command: str, index: str, *arguments: Any) -> list[Any]:
        keys = (f"{shard}:{index}" for shard in ALL_SHARDS)
        return await asyncio.gather(*(self._send(key, (command, key, *arguments), False) for key in keys))

    def _send(self, key: str, command: tuple[Any, ...], replicated: bool) -> asyncio.Future[Any]:
        lane = route, waits = self._redis.route_of(key), replicated and self._replicas > 0
        if lane not in self._batches:
            counter = beside(route or ALL_SHARDS[0], "waits")
            run = partial(replicated_trip, replicas=self._replicas, counter=counter) if waits else trip
            self._batches[lane] = Batches(partial(run, self._redis, route))
        return self._batches[lane].ask(encoded(command))

    async def info(self) -> dict[str, Any]:
        """INFO rather than CONFIG, which hosted services block. In a Cluster, the least safe primary's."""
        with unavailable_on_error():
            infos: list[dict[str, Any]] = await self._redis.info_of_primaries()
        return min(infos, key=_safety)


def _safety(info: dict[str, Any]) -> tuple[bool, int, int]:
    keeps_all = info.get("maxmemory_policy") == "noeviction"
    return keeps_all, info.get("aof_enabled", 0), info.get("connected_slaves", 0)


def pairs(reply: list[str]) -> list[tuple[str, str]]:
    """Redis sends a hash, or members with their scores, as one flat list."""
    return list(zip(reply[::2], reply[1::2], strict=True))
