"""What one more message costs in a thread that has had very many, and how long it holds up the others.

Each run has a look-up, and every tenth an approval. The log is copied to each store at three lengths. New
processes then take each thread from one summary to the next. "Worker" puts the message straight in the store.
"Worst message" and "Longest stall" cover that whole cycle, and a stall is how late a 10 ms timer fires.
"""

import asyncio
import signal
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from functools import partial
from statistics import median
from typing import NamedTuple

from benchmarks import job, long_log
from benchmarks.meters import cpu_seconds
from benchmarks.results import Cell, Result, Target
from benchmarks.suite import STORES, Site, Suite
from benchmarks.workspace import ASKER, Workspace, deployed, ts_of
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.slack.parsing import message_id
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.store.protocol import Store

_PROCESSES = 6
_KINDS = "worker", "message", "click"
_SETTLE_SECONDS = 0.02
_IDLE_SECONDS = 0.5


class _Cost(NamedTuple):
    cpu: float
    stall: float
    stall_cpu: float


_Run = Callable[[str, str], Awaitable[_Cost]]


async def long_thread(suite: Suite) -> Result:
    columns = ["Worker", "Slack message", "Message and click", "Worst message", "Longest stall"]
    result = Result(columns=[*columns, "Most CPU in a stall", "No checkpoint", "Its stall", "CPU in it"])
    order, logs = await long_log.recorded(suite)
    for store in STORES:
        with result.attempt(store), long_log.default_site(suite, store) as site:
            found = await _measure(suite, store, site, order, logs)
            result.lines |= {f"{store}, {runs:,}": cells for runs, cells in found.items()}
    few, many = min(logs), max(logs)
    goal = f"after {many:,} runs: at most 2 times the CPU after {few:,}"
    result.targets = [
        Target.at_most(f"One more message {goal}", 2, result.growth(few, many, 0, STORES)),
        Target.at_most("The same through Slack, with a click", 2, result.growth(few, many, 2, STORES)),
        Target.under(
            "The event loop's longest stall in that thread: under 100 ms",
            100,
            result.at_size(many, 4, STORES),
            " ms",
        ),
    ]
    return result


async def _measure(
    suite: Suite, name: str, site: Site, order: str, logs: dict[int, list[str]]
) -> dict[int, list[Cell]]:
    """Take each thread through a whole cycle between two summaries, with a new process now and then."""
    orders = {runs: str(int(order) - runs) for runs in logs}
    cold: dict[tuple[int, str], list[float]] = defaultdict(list)
    every: dict[int, list[tuple[str, _Cost]]] = defaultdict(list)
    async with deployed(f"{name} empty", site, "all") as workspace:
        await workspace.open_approval()  # A store's first start labels every log in it, in the background.
    async with open_store(Settings.read(site.env)) as store:
        for runs, texts in logs.items():
            await long_log.copy(store, texts, old=order, new=orders[runs])
        async with _new_process(f"{name} first", site, store) as run:
            first = {runs: await run(orders[runs], "message") for runs in logs}
        for number in range(_PROCESSES):
            kinds = [*_KINDS, *["message"] * (suite.sizes.cycle // _PROCESSES - len(_KINDS))]
            async with _new_process(name, site, store) as run:
                for index, kind in enumerate(kinds):
                    # The threads take turns at being first, which costs a little more.
                    for runs in sorted(logs, key=lambda runs: (list(logs).index(runs) + number) % len(logs)):
                        cost = await run(orders[runs], kind)
                        every[runs].append((kind, cost))
                        cold[runs, kind] += [cost.cpu] * (index < len(_KINDS))
    return {
        runs: [
            *(median(cold[runs, kind]) for kind in _KINDS),
            max(cost.cpu for kind, cost in every[runs] if kind != "click"),
            max(cost.stall for _, cost in every[runs]),
            max(cost.stall_cpu for _, cost in every[runs]),
            *first[runs],
        ]
        for runs in logs
    }


@asynccontextmanager
async def _new_process(name: str, site: Site, store: Store) -> AsyncIterator[_Run]:
    """It first holds a short conversation, or the cost of starting would flatter the ratios."""
    site.env["BENCH_STALLS"] = "yes"
    async with deployed(name, site, "all") as workspace:
        await workspace.approve(await workspace.open_approval())
        [process] = workspace.processes
        process.send_signal(signal.SIGUSR2)
        await asyncio.sleep(_SETTLE_SECONDS)
        before = cpu_seconds(process.pid)
        await asyncio.sleep(_IDLE_SECONDS)
        yield partial(_run, workspace, store, (cpu_seconds(process.pid) - before) / _IDLE_SECONDS)


async def _run(workspace: Workspace, store: Store, idle: float, order: str, kind: str) -> _Cost:
    """`idle` is the share of a core that the process uses anyway, mostly to time its event loop."""
    pid, stalls = workspace.processes[0].pid, workspace.site.folder / job.STALLS
    stalls.write_text("")
    before, start = cpu_seconds(pid), time.monotonic()
    if kind == "worker":
        await _store_a_message(workspace, store, order)
        await workspace.next_post(order)
    else:
        await long_log.converse(workspace, order, approval=kind == "click")
    await long_log.released(store, order)
    await asyncio.sleep(_SETTLE_SECONDS)
    cpu = cpu_seconds(pid) - before - idle * (time.monotonic() - start)
    late = [0.0, 0.0, *map(float, stalls.read_text().split())]
    return _Cost(cpu * 1000, max(late[::2]), max(late[1::2]))


async def _store_a_message(workspace: Workspace, store: Store, order: str) -> None:
    """Store it as a web process would. The worker's next sweep finds it."""
    thread, ts = long_log.thread_of(order), ts_of(workspace.new_order())
    message = MessageReceived(
        id=message_id(ts),
        at=datetime.now(UTC),
        author=Person(id=ASKER),
        text=job.survey(order, 1),
        origin={"ts": ts},
    )
    await store.append(thread, [message])
