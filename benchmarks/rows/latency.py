"""How quickly a real `sayso run` acknowledges Slack, and acts on a click.

Each event is a mention that starts a conversation of one model call, and is timed from when it was due to be
sent. One that is refused is sent again a second later, and its time runs on. The figures are medians of the
bursts, and "Answered a second" runs to the last answer.

Clicks come one at a time. Each is timed through storing it, reading the log, checking the approver and
claiming the call.
"""

import asyncio
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack, suppress
from typing import TypeVar

from benchmarks import job
from benchmarks.meters import cpu_seconds
from benchmarks.results import Result, Target, medians, percentile
from benchmarks.suite import Suite, together
from benchmarks.workspace import Workspace, deployed

T = TypeVar("T")

EVENTS_A_SECOND = 200
DEPLOYMENTS = {
    "Redis, web and worker": (True, "web", "worker"),
    "Redis, one process": (True, "all"),
    "SQLite": (False, "all"),
}


async def acknowledgement(suite: Suite) -> Result:
    result = Result(
        columns=[
            "p50, ms",
            "p99, ms",
            "Refused, %",
            "Answered a second",
            "CPU for each, ms",
            "Redis's CPU, ms",
        ]
    )
    repeats = await _in_turn(
        suite, result, suite.sizes.bursts, lambda it: _load(it, suite.sizes.load_seconds)
    )
    result.lines = {name: [*medians(figures), None][:6] for name, figures in repeats.items()}
    goal = f"Slack acknowledgement at {EVENTS_A_SECOND} events a second: p99 under 100 ms"
    result.targets = [Target.under(goal, 100, result.column(1), " ms")]
    return result


async def click(suite: Suite) -> Result:
    async def clicks(workspace: Workspace) -> list[float]:
        cards = await together(workspace.open_approval() for _ in range(suite.sizes.clicks))
        return [await workspace.approve(card) for card in cards]

    result = Result(columns=["p50, ms", "p90, ms"])
    for name, batches in (await _in_turn(suite, result, suite.sizes.repeats, clicks)).items():
        waits = [wait for batch in batches for wait in batch]
        result.lines[name] = [percentile(waits, 50), percentile(waits, 90)]
    result.targets = [Target.under("Click to tool start: p50 under 25 ms", 25, result.column(0), " ms")]
    return result


async def _in_turn(
    suite: Suite, result: Result, repeats: int, measure: Callable[[Workspace], Awaitable[T]]
) -> dict[str, list[T]]:
    found: dict[str, list[T]] = defaultdict(list)
    async with AsyncExitStack() as stack:
        ready = {}
        for name, (redis, *roles) in DEPLOYMENTS.items():
            with result.attempt(name):
                site = stack.enter_context(suite.site(redis=redis))
                workspace = await stack.enter_async_context(deployed(name, site, *roles))
                await workspace.approve(await workspace.open_approval())
                ready[name] = workspace
        for _ in range(repeats):
            for name, workspace in list(ready.items()):
                with result.attempt(name):
                    found[name].append(await measure(workspace))
                if name in result.failures:  # Its backlog must not slow the others.
                    for process in ready.pop(name).processes:
                        with suppress(ProcessLookupError):
                            process.kill()
    return {name: figures for name, figures in found.items() if name not in result.failures}


async def _load(workspace: Workspace, seconds: int) -> list[float]:
    """Each event is timed from when it was due, so that a slow reply cannot slow the sender down."""
    waits: list[float] = []

    async def ask(due: float) -> None:
        await asyncio.sleep(due - time.monotonic())
        order = workspace.new_order()
        await workspace.mention(order, job.question(order))
        waits.append((time.monotonic() - due) * 1000)
        await workspace.next_post(order)

    pids = [*(process.pid for process in workspace.processes), *workspace.site.server_pids]
    count, before, start = EVENTS_A_SECOND * seconds, list(map(cpu_seconds, pids)), time.monotonic() + 0.1
    workspace.refusals = 0
    await together(ask(start + number / EVENTS_A_SECOND) for number in range(count))
    rate = count / (time.monotonic() - start)
    cpu = [(cpu_seconds(pid) - was) * 1000 / count for pid, was in zip(pids, before, strict=True)]
    own, refused = len(workspace.processes), 100 * workspace.refusals / (count + workspace.refusals)
    return [percentile(waits, 50), percentile(waits, 99), refused, rate, sum(cpu[:own]), *cpu[own:]]
