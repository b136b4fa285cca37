"""A client for whatever a URL names: one server, the primary that Sentinel knows, or a Cluster.

The schemes are Docket's, which is given the same URL.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from redis.asyncio import ConnectionPool, Redis, RedisCluster
from redis.asyncio.connection import AbstractConnection, parse_url
from redis.asyncio.retry import Retry
from redis.asyncio.sentinel import Sentinel, SentinelConnectionPool
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError

TIMEOUT_SECONDS = 2.0
_CLUSTER_CONNECTIONS = 8
_SENTINEL_PORT = 26379
_SENTINEL_URL = re.compile(r"(\w+://(?:[^/?]*@)?)([^/?@]+)/([^/?]+)(.*)")
"""The login, the sentinels, the primary's name, and then the database and options as in any URL."""
_SHAPE_OPTIONS = {"protocol", "legacy_responses", "decode_responses"}
_TIMEOUTS = {"socket_timeout": TIMEOUT_SECONDS, "socket_connect_timeout": TIMEOUT_SECONDS}


def plain_url(url: str) -> str:
    """Return the URL without the options that change the shape of redis-py's replies."""
    address, _, query = url.partition("?")
    options = [pair for pair in parse_qsl(query) if pair[0] not in _SHAPE_OPTIONS]
    return address + (f"?{urlencode(options)}" if options else "")


def client_for(url: str) -> Any:
    scheme, _, rest = plain_url(url).partition("://")
    transport, _, shape = scheme.partition("+")
    url = f"{transport}://{rest}"
    options: dict[str, Any] = _TIMEOUTS | {
        "protocol": 2,
        "decode_responses": True,
        "encoding_errors": "surrogateescape",  # A damaged record must not fail the replies beside it.
        "health_check_interval": 30,
        "retry": Retry(NoBackoff(), 1, supported_errors=(ConnectionError,)),
    }
    if shape == "cluster":
        if parse_url(url).get("db"):
            raise ValueError("a Cluster has only database 0")
        return _Cluster.from_url(url, **options)
    if shape == "sentinel":
        return _Server.from_pool(_SentinelPool.named_by(url, options))
    return _Server.from_pool(ConnectionPool.from_url(url, **options))


class _Server(Redis):
    def route_of(self, key: str) -> str:
        return ""

    @asynccontextmanager
    async def connection_for(self, route: str) -> AsyncIterator[AbstractConnection]:
        connection = await self.connection_pool.get_connection()  # type: ignore[no-untyped-call]
        try:
            yield connection
        finally:
            await self.connection_pool.release(connection)

    async def info_of_primaries(self) -> list[dict[str, Any]]:
        return [await self.info()]


class _SentinelPool(SentinelConnectionPool):
    @classmethod
    def named_by(cls, url: str, options: dict[str, Any]) -> "_SentinelPool":
        if not (parts := _SENTINEL_URL.fullmatch(url)):
            raise ValueError("Sentinel's form is redis+sentinel://host:port,host:port/NAME")
        start, hosts, name, rest = parts.groups()
        given: dict[str, Any] = dict(parse_url(f"{start}primary{rest}"))
        del given["host"]
        given["ssl"] = given.pop("connection_class", None) is not None
        shared = {option: value for option, value in given.items() if option.startswith("ssl")}
        login = {part: given.pop(f"sentinel_{part}", None) for part in ("username", "password")}
        addresses = [urlsplit(f"//{host}") for host in hosts.split(",")]
        sentinels = [(address.hostname or "", address.port or _SENTINEL_PORT) for address in addresses]
        # Protocol 3 would fail on an old sentinel, before the primary could be refused for its age.
        asking = _TIMEOUTS | shared | login | {"protocol": 2}
        return cls(name, Sentinel(sentinels, sentinel_kwargs=asking), **options | given)

    async def aclose(self) -> None:
        await super().aclose()
        await self.sentinel_manager.aclose()


class _Cluster(RedisCluster):
    @cached_property
    def _semaphore(self) -> asyncio.Semaphore:
        """Each shard has batches of its own, and a node past its connections fails rather than waits."""
        return asyncio.Semaphore(min(_CLUSTER_CONNECTIONS, self.connection_kwargs["max_connections"]))

    def route_of(self, key: str) -> str:
        """Return a key in the same slot, which is the same for a whole shard."""
        return "".join(key.partition("}")[:2])

    @asynccontextmanager
    async def connection_for(self, route: str) -> AsyncIterator[AbstractConnection]:
        async with self._semaphore:
            await self.exists(route)  # An ordinary command follows the slot if it has moved.
            node = self.get_node_from_key(route)
            assert node is not None
            connection = node.acquire_connection()
            try:
                yield connection
            finally:
                node.release(connection)

    async def info_of_primaries(self) -> list[dict[str, Any]]:
        await self.initialize()
        return [await self.info(target_nodes=node) for node in self.get_primaries()]
