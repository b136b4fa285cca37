"""Time the console and the metrics with 100,000 threads on each store, and what telemetry adds to a step.

Run: python -m benchmarks.operating
"""

import asyncio
import re
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

from sayso.adapters.http.console.urls import url_of
from sayso.core.labels import labels
from sayso.core.steps import CallModel
from sayso.records.relabelling import relabel
from sayso.store.catalogue import RELABELLING
from sayso.store.locks import JobLock
from tests.support.operated import operated
from tests.support.redis_server import RedisServer
from tests.support.shop import shop

THREADS = 100_000
AT_ONCE = 500
ROUNDS = 11
A_MONTH_AGO = datetime.now(UTC).date() - timedelta(days=30)
PATHS = (
    "/console",
    "/console/spend",
    "/metrics",
    "/console/threads",
    "/console/threads?status=done",
    "/console/threads?person=Ann",
    f"/console/threads?person=Ann&tool=coupon&from={A_MONTH_AGO}&to={A_MONTH_AGO}",
    "/console/threads?person=Ann&tool=coupon&status=done",
    "/console/threads?words=absent",
)


async def milliseconds(work, rounds):
    times = []
    for _ in range(rounds):
        began = perf_counter()
        await work()
        times.append(perf_counter() - began)
    return 1000 * median(times)


async def observing(folder, **environment):
    async with operated(shop(), folder, **environment) as bot:
        thread = await bot.thread(await bot.ask("hello"))

        async def step():
            async with bot.runtime.observe(thread, CallModel(thread.runs.current)):
                pass

        return await milliseconds(step, 2000)


async def fill(bot):
    """Add 1,000 threads that wait. Of the rest, each has two of: the person Ann, the tool, and `done`."""
    waiting = await bot.ask("give $20")
    without_ann, without_tool = await bot.ask("give $5", name="Bo"), await bot.ask("hello", name="Ann")
    unfinished = await bot.ask("give $20", name="Ann")
    await bot.call("POST", f"{url_of(unfinished)}/cancel")
    kinds = [
        (labels(await bot.thread(id)), await bot.store.read(id))
        for id in (without_ann, without_tool, unfinished, waiting)
    ]
    now = bot.runtime.now()

    async def add(number):
        found_by, log = kinds[number % 3 if number % 100 else 3]
        thread_id, at = f"api:copies:{number}", now - timedelta(minutes=number)
        await bot.store.append(thread_id, [*log[:-1], log[-1].model_copy(update={"at": at})])
        await bot.store.label(thread_id, found_by, at=at)

    for first in range(0, THREADS, AT_ONCE):
        await asyncio.gather(*map(add, range(first, first + AT_ONCE)))


async def listing(name, folder, redis=None):
    def cpu():
        server = redis.client.info("cpu") if redis else {}
        return process_time() + server.get("used_cpu_sys", 0) + server.get("used_cpu_user", 0)

    async def fetch(path):
        response = await bot.call("GET", path)
        if response.status != 200:
            raise RuntimeError(f"{path} gave {response.status}.")
        return response.said

    async with operated(shop(), folder, REDIS_URL=redis.url if redis else "") as bot:
        await fill(bot)
        for path in PATHS:
            before = cpu()
            took = await milliseconds(partial(fetch, path), ROUNDS)
            print(f"{name}, {path}: {took:.0f} ms, {1000 * (cpu() - before) / ROUNDS:.0f} ms of CPU")
        print(f"{name}, a page of that search:", re.search(r"Read \S+ threads", await fetch(PATHS[-1]))[0])

        await RELABELLING.at().delete(bot.store)
        began, before = perf_counter(), cpu()
        await relabel(bot.runtime, JobLock(bot.store, "benchmark", seconds=60))
        print(f"{name}, labelling all again: {perf_counter() - began:.0f} s, {cpu() - before:.0f} s of CPU")


async def main(folder):
    print(f"A step, telemetry off: {await observing(folder / 'off', SAYSO_ADMIN_TOKEN=''):.4f} ms")
    print(f"A step, metrics on: {await observing(folder / 'on'):.4f} ms")
    await listing("SQLite", folder / "many")
    with RedisServer(folder / "redis") as server:
        await listing("Redis", folder / "none", server)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
