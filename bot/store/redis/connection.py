"""The connection to Redis, its scripts, and the shards that keys are named for."""

import asyncio
import hashlib
import re
import zlib
from collections.abc import Sequence
from functools import partial
from importlib.resources import files
from typing import Any

from redis.exceptions import NoPermissionError, NoScriptError, ResponseError

from sayso.store.batching import Batcher
from sayso.store.protocol import StoreUnavailable
from sayso.store.redis.clients import client_for
from sayso.store.redis.pipeline import encoded, execute, execute_replicated, unavailable_on_error

SHARDS = 16
"""Part of the stored format: each key's name holds its shard."""
OLDEST_VERSION = (6, 2)
"""It brought ZRANGE's BYSCORE and BYLEX, and ZADD's LT."""


def shard_of(name: str) -> str:
    """Return a key prefix whose hash tag keeps a thread and its indexes in one Cluster slot."""
    return ALL_SHARDS[zlib.crc32(name.encode()) % SHARDS]


def in_same_shard(key: str, name: str) -> str:
    """Return the key with that name in the shard of `key`."""
    return key.partition("}")[0] + "}:" + name


ALL_SHARDS = [f"sayso:{{s{number}}}" for number in range(SHARDS)]


class RedisConnection:
    def __init__(self, url: str, *, replicas: int = 0) -> None:
        self._redis = client_for(url)
        self._replicas = replicas
        # What waits for replicas has batches of its own, so that a slow replica holds up no lease.
        self._batchers: dict[tuple[str, bool], Batcher[bytes]] = {}
        self._scripts = {
            file.name.removesuffix(".lua"): (source := file.read_bytes(), hashlib.sha1(source).hexdigest())
            for file in files("sayso.store.redis").joinpath("scripts").iterdir()
            if file.name.endswith(".lua")
        }

    async def close(self) -> None:
        for batcher in list(self._batchers.values()):
            await batcher.finish()
        await self._redis.aclose()

    async def _command(self, command: str, key: str, *arguments: Any, replicated: bool = False) -> Any:
        return await self._send(key, (command, key, *arguments), replicated)

    async def _script(self, script: str, keys: list[str], *arguments: Any, replicated: bool = False) -> Any:
        """Run a Lua script. `replicated` is for a write that must outlast a failover."""
        (source, sha), given = self._scripts[script], (len(keys), *keys, *arguments)
        try:
            return await self._send(keys[0], ("EVALSHA", sha, *given), replicated)
        except NoScriptError:
            return await self._send(keys[0], ("EVAL", source, *given), replicated)

    async def _across_shards(
        self, command: str, index: str, *arguments: Any, shards: Sequence[str] = ALL_SHARDS
    ) -> list[Any]:
        keys = (f"{shard}:{index}" for shard in shards)
        return await asyncio.gather(*(self._send(key, (command, key, *arguments), False) for key in keys))

    def _send(self, key: str, command: tuple[Any, ...], replicated: bool) -> asyncio.Future[Any]:
        lane = route, waits = self._redis.route_of(key), replicated and self._replicas > 0
        if lane not in self._batchers:
            scratch = in_same_shard(route or ALL_SHARDS[0], "waits")
            run = partial(execute_replicated, replicas=self._replicas, scratch=scratch) if waits else execute
            self._batchers[lane] = Batcher(partial(run, self._redis, route))
        return self._batchers[lane].submit(encoded(command))

    async def info(self) -> dict[str, Any]:
        """Return the server's INFO, or nothing if that is blocked. Hosted services block CONFIG.

        In a Cluster it is the least safe primary's, with the oldest one's version.
        """
        with unavailable_on_error():
            try:
                infos: list[dict[str, Any]] = await self._redis.info_of_primaries()
            except ResponseError as error:
                if isinstance(error, NoPermissionError) or "unknown command" in str(error):
                    return {}
                raise
        return min(infos, key=_safety) | {"redis_version": min(infos, key=_version).get("redis_version")}

    async def is_too_old(self, info: dict[str, Any]) -> bool:
        """Check the version, and try the newest command that is needed, for a server may give no version."""
        if _version(info) < OLDEST_VERSION:
            return True
        try:
            await self._across_shards("ZRANGE", "due", 0, 0, "BYSCORE", "LIMIT", 0, 1)
        except StoreUnavailable as error:
            if "syntax error" in str(error):
                return True
            raise
        return False


def _version(info: dict[str, Any]) -> tuple[int, ...]:
    """Return the Redis version, or the one that Valkey matches. A server that gives none passes."""
    found = re.match(r"(\d+)\.(\d+)", str(info.get("redis_version")))
    return tuple(map(int, found.groups())) if found else OLDEST_VERSION


def _safety(info: dict[str, Any]) -> tuple[bool, int, int]:
    keeps_all = info.get("maxmemory_policy") == "noeviction"
    return keeps_all, info.get("aof_enabled", 0), info.get("connected_slaves", 0)


def pairs(reply: list[str]) -> list[tuple[str, str]]:
    """Split the flat list in which Redis sends a hash, or members with their scores."""
    return list(zip(reply[::2], reply[1::2], strict=True))
