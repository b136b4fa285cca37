"""Know with one command that a poll would find nothing.

An index is spread over all the shards, so reading it takes a command for each, and metered plans bill them.
Every script that changes `due` or `written` also counts up its shard's `revision`, and one MGET reads all
of those. So the member at an index's edge is read again only in the shards that have changed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from sayso.store.redis.connection import ALL_SHARDS

_REVISIONS = [f"{shard}:revision" for shard in ALL_SHARDS]
_TRUSTED_SECONDS = 60
"""An earlier release's processes count no revisions, and a failover can take a count back."""


class _Known(NamedTuple):
    revision: str | None
    at: float
    edge: list[str]


class Edges:
    """The member at one end of a sorted set, in each shard."""

    def __init__(self, command: Callable[..., Awaitable[Any]], index: str, rank: int) -> None:
        self._command, self._index, self._rank = command, index, rank
        self._known: dict[str, _Known] = {}

    async def shards_where(self, wanted: Callable[[str, float], bool]) -> list[str]:
        """Return the shards in which that member and its score are `wanted`."""
        edges = await asyncio.gather(*map(self._edge, ALL_SHARDS, await self._command("MGET", *_REVISIONS)))
        found = zip(ALL_SHARDS, edges, strict=True)
        return [shard for shard, edge in found if edge and wanted(edge[0], float(edge[1]))]

    async def _edge(self, shard: str, revision: str | None) -> list[str]:
        known, now = self._known.get(shard), time.monotonic()
        if known is None or known.revision != revision or now > known.at + _TRUSTED_SECONDS:
            edge = await self._command(
                "ZRANGE", f"{shard}:{self._index}", self._rank, self._rank, "WITHSCORES"
            )
            known = self._known[shard] = _Known(revision, now, edge)
        return known.edge
