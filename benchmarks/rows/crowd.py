"""Whether one process holds many slow conversations at once, and gives their memory back.

Each person asks a new question as soon as the last is answered. Memory is read at every answer, and the
medians of an early and a late fifth show whether it grows. It takes about a quarter of an hour.
"""

import asyncio
import time
from statistics import median

from benchmarks import job
from benchmarks.meters import megabytes
from benchmarks.results import Cell, Result, Target
from benchmarks.suite import Suite, together
from benchmarks.workspace import Workspace, deployed

MODEL_SECONDS = 2


async def crowd(suite: Suite) -> Result:
    columns = ["Conversations", "A second", "Peak, MB", "Second fifth, MB", "Last fifth, MB"]
    result, sizes = Result(columns=columns), suite.sizes
    for name in ("Redis", "SQLite"):
        with result.attempt(name), suite.site(redis=name == "Redis") as site:
            async with deployed(name, site, "all") as workspace:
                result.lines[name] = await _converse(workspace, sizes.crowd, sizes.at_once)
    growth = {name: late and late / result.lines[name][3] for name, late in result.column(4).items()}
    goal = f"{sizes.at_once} conversations at once on a model that takes {MODEL_SECONDS} s"
    result.targets = [
        Target.under(f"{goal}: under 250 MB", 250, result.column(2), " MB"),
        Target.at_most("Its memory late in the run: at most 1.1 of that early on", 1.1, growth),
    ]
    return result


async def _converse(workspace: Workspace, count: int, at_once: int) -> list[Cell]:
    pid, left, memory = workspace.processes[0].pid, iter(range(count)), []

    async def keep_asking(delay: float) -> None:
        await asyncio.sleep(delay)
        for _ in left:
            order = workspace.new_order()
            await workspace.mention(order, job.question(order, seconds=MODEL_SECONDS))
            await workspace.next_post(order)
            memory.append(megabytes(pid))

    start, fifth = time.monotonic(), count // 5
    await together(keep_asking(MODEL_SECONDS * number / at_once) for number in range(at_once))
    rate = count / (time.monotonic() - start)
    return [
        count,
        rate,
        megabytes(pid, peak=True),
        median(memory[fifth : 2 * fifth]),
        median(memory[-fifth:]),
    ]
