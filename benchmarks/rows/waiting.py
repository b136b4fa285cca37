"""Whether approvals that wait cost anything: a small store and a large one, side by side.

One real conversation is held up to its card, and its log is copied under new ids until the store is full. One
process then serves each store, and cards are clicked in each by turns. Memory is that process's resident set.
"""

import asyncio
import random
import time
from contextlib import AsyncExitStack
from functools import partial
from multiprocessing import get_context

from benchmarks.meters import megabytes, server_cpu_seconds
from benchmarks.results import Cell, Failed, Result, Target, percentile
from benchmarks.suite import STORES, Site, Suite
from benchmarks.workspace import Workspace, deployed, order_of, ts_of
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.slack.blocks import Pointer
from sayso.core.events import dump
from sayso.core.labels import OPEN, labels
from sayso.core.next_steps import wake_at
from sayso.core.reduce import fold
from sayso.store.sqlite import SqliteStore

_WRITERS = 64


async def waiting(suite: Suite) -> Result:
    columns = ["Click to tool, p50 ms", "Memory, MB", "Idle CPU, %", "Store's idle CPU, %", "Stored, MB"]
    result, (few, many) = Result(columns=columns), suite.sizes.approvals
    for store in STORES:
        with result.attempt(store):
            result.lines |= await _compare(suite, store)
    goal, growth = f"{many:,} open approvals", partial(result.growth, few, many, stores=STORES)
    result.targets = [
        Target.at_most(f"{goal}: latency at most 1.2 of that with {few:,}", 1.2, growth(0)),
        Target.at_most(f"{goal}: memory at most 1.2 of that with {few:,}", 1.2, growth(1)),
        Target.under(f"{goal}: idle CPU under 3%", 3, result.at_size(many, 2, STORES), "%"),
    ]
    return result


async def _compare(suite: Suite, store: str) -> dict[str, list[Cell]]:
    async with AsyncExitStack() as stack:
        sites, cards = {}, {}
        for count in suite.sizes.approvals:
            name = f"{store}, {count:,}"
            sites[name] = stack.enter_context(suite.site_on(store))
            cards[name] = await _fill(sites[name], count)
        ready = {
            name: await stack.enter_async_context(deployed(name, it, "all")) for name, it in sites.items()
        }
        return await _measure(suite, ready, cards)


async def _measure(
    suite: Suite, ready: dict[str, Workspace], cards: dict[str, list[Pointer]]
) -> dict[str, list[Cell]]:
    waits: dict[str, list[float]] = {name: [] for name in ready}
    clicks = 1 + suite.sizes.repeats * suite.sizes.clicks // 2
    for chosen in zip(*(random.sample(cards[name], clicks) for name in ready), strict=True):
        for (name, workspace), card in zip(ready.items(), chosen, strict=True):
            waits[name].append(await workspace.approve(card))
    idle = await asyncio.gather(*(_idle_percent(it, suite.sizes.idle_seconds) for it in ready.values()))
    return {
        name: [
            percentile(waits[name][1:], 50),
            megabytes(workspace.processes[0].pid),
            *[*percents, None][:2],
            workspace.site.whole_megabytes(),
        ]
        for (name, workspace), percents in zip(ready.items(), idle, strict=True)
    }


async def _idle_percent(workspace: Workspace, seconds: int) -> list[float]:
    await asyncio.sleep(1)
    pids = [workspace.processes[0].pid, *workspace.site.server_pids]
    before, start = list(map(server_cpu_seconds, pids)), time.monotonic()
    await asyncio.sleep(seconds)
    passed = time.monotonic() - start
    return [(server_cpu_seconds(pid) - was) * 100 / passed for pid, was in zip(pids, before, strict=True)]


async def _fill(site: Site, count: int) -> list[Pointer]:
    """Hold one real conversation up to its card, and copy its log under new ids, which is far quicker."""
    async with deployed("first card", site, "all") as workspace:
        first = await workspace.open_approval()
    cards = [_copy_of(first, number) for number in range(1, count)]
    copier = get_context("spawn").Process(target=_copy_in_a_process, args=(site.env, first, count))
    copier.start()
    try:
        await asyncio.to_thread(copier.join)
    finally:
        copier.kill()
    if copier.exitcode:
        raise Failed("The store could not be filled.")
    if site.postgres:  # As it would have done by itself, had they come over days.
        await asyncio.to_thread(site.postgres.sql, "VACUUM ANALYZE; CHECKPOINT")
    return [first, *cards]


def _copy_of(first: Pointer, number: int) -> Pointer:
    order = order_of(first.thread)
    thread = first.thread.replace(ts_of(order), ts_of(str(int(order) - number)))
    return Pointer(thread=thread, request=f"{number:016x}", revision=first.revision)


def _copy_in_a_process(env: dict[str, str], first: Pointer, count: int) -> None:
    asyncio.run(_copy(Settings.read(env), first, count))


async def _copy(settings: Settings, first: Pointer, count: int) -> None:
    async with open_store(settings) as store:
        if isinstance(store, SqliteStore):
            # Only on the copier's connection: it would otherwise spend minutes waiting for the disk.
            await store._run(partial(store._db.execute, "PRAGMA synchronous = OFF"))
        events = await store.read(first.thread)
        thread, order = fold(first.thread, events), order_of(first.thread)
        log = "\n".join(f"{event.id}\t{dump(event)}" for event in events)
        found_by, now, expiry = labels(thread), thread.at, wake_at(thread, thread.at)

        async def write(card: Pointer) -> None:
            own = order_of(card.thread)
            text = (
                log.replace(order, own).replace(ts_of(order), ts_of(own)).replace(first.request, card.request)
            )
            texts = [line.split("\t") for line in text.split("\n")]
            await store.append_texts(card.thread, texts, at=now, expect=None)
            await store.label(
                card.thread, [it.replace(first.request, card.request) for it in found_by], at=now
            )
            await store.lease(card.thread, "copier", now=now, until=expiry)
            await store.release(card.thread, "copier", seen=None, wake_at=expiry)

        async def writer() -> None:
            for number in numbers:
                await write(_copy_of(first, number))

        numbers = iter(range(1, count))
        await asyncio.gather(*(writer() for _ in range(_WRITERS)))
        if await store.count_labelled(OPEN) != count:
            raise Failed(f"The store does not hold {count} open approvals.")
