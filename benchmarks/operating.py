"""Time the console and the metrics with 100,000 threads on SQLite, and what telemetry adds to a step.

Run: python -m benchmarks.operating
"""

import asyncio
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import perf_counter

from sayso.core.labels import labels
from sayso.core.steps import CallModel
from tests.support.operated import operated
from tests.support.shop import shop

THREADS = 100_000
PATHS = ("/console", "/console/threads", "/console/threads?status=done", "/console/spend", "/metrics")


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


async def listing(folder):
    async with operated(shop(), folder) as bot:
        done, waiting = [await bot.thread(await bot.ask(text)) for text in ("hello", "give $20")]
        logs = {thread.id: await bot.store.read(thread.id) for thread in (done, waiting)}
        for number in range(THREADS):
            like, thread_id = done if number % 100 else waiting, f"api:copies:{number}"
            await bot.store.append(thread_id, logs[like.id])
            await bot.store.label(thread_id, labels(like), at=bot.runtime.now())
        for path in PATHS:
            print(f"{path}: {await milliseconds(lambda path=path: bot.call('GET', path), 21):.0f} ms")


async def main(folder):
    print(f"A step, telemetry off: {await observing(folder / 'off', SAYSO_ADMIN_TOKEN=''):.4f} ms")
    print(f"A step, metrics on: {await observing(folder / 'on'):.4f} ms")
    await listing(folder / "many")


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
