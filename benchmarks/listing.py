"""How long a page of threads takes, in a store of 100,000. Run it with `python -m benchmarks.listing`."""

import asyncio
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from functools import partial
from pathlib import Path

from sayso.core.events import WorkerLost
from sayso.store.backend import Backend
from sayso.store.protocol import Row
from sayso.store.redis import RedisStore
from sayso.store.sqlite import SqliteStore
from tests.support.redis_server import RedisServer

THREADS = 100_000
AT_ONE_TIME = 25_000
"""Equal times are the hard case for a page, which must start in the middle of them."""
AT_ONCE = 500
PAGE = 50
LABEL = "open"


async def fill(store: Backend) -> None:
    async def add(number: int) -> None:
        thread_id, at = f"chat:{number}", datetime.fromtimestamp(1 + number // AT_ONE_TIME, UTC)
        await store.append(thread_id, [WorkerLost(id="only", at=at)])
        await store.label(thread_id, [LABEL], at=at)

    for first in range(0, THREADS, AT_ONCE):
        await asyncio.gather(*map(add, range(first, first + AT_ONCE)))


async def page_through(page: Callable[..., Awaitable[list[Row]]]) -> str:
    rows: list[Row] = []
    times = []
    for _ in range(THREADS // PAGE):
        start = time.perf_counter()
        rows += await page(limit=PAGE, after=rows[-1] if rows else None)
        times.append((time.perf_counter() - start) * 1000)
    if len(set(rows)) != THREADS:
        raise RuntimeError(f"The pages held {len(set(rows))} different threads, and not {THREADS}.")
    return f"median {statistics.median(times):.1f} ms, p99 {statistics.quantiles(times, n=100)[-1]:.1f} ms"


async def measure(name: str, store: Backend) -> None:
    await fill(store)
    print(f"{name}, a page of all threads:", await page_through(store.written))
    print(f"{name}, a page of one label:", await page_through(partial(store.labelled, LABEL)))
    start = time.perf_counter()
    count = await store.count_labelled(LABEL)
    print(f"{name}, counting {count:,} labels: {(time.perf_counter() - start) * 1000:.1f} ms")
    await store.close()


async def main() -> None:
    with tempfile.TemporaryDirectory() as folder, RedisServer(Path(folder, "redis")) as server:
        await measure("SQLite", await SqliteStore.open(Path(folder, "sayso.db")))
        await measure("Redis", RedisStore(server.url))


if __name__ == "__main__":
    asyncio.run(main())
