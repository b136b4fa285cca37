"""How long a folder of documents takes to index, to refresh and to search, and how much memory it takes.

The words follow Zipf's law, so the commonest are in nearly every passage. Searches go through the tool's own
code, with background scans on. Memory is the process's peak so far, less what it had before.
"""

import asyncio
import json
import os
import random
import sys
import time
from asyncio.subprocess import PIPE
from collections.abc import Awaitable
from itertools import accumulate, product
from pathlib import Path
from statistics import median

from benchmarks.meters import megabytes
from benchmarks.results import Failed, Result, Target, percentile
from benchmarks.suite import ROOT, Suite
from sayso import Knowledge
from sayso.tools.knowledge.folder import IndexedFolder

SYLLABLES = ["".join(pair) for pair in product("bdfgklmnprtvz", "aou")]
WORDS = ["".join(parts) for parts in product(SYLLABLES, repeat=3)][:50_000]
ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
SEARCHES = {
    "Search: 3 rare words": lambda dice: dice.sample(WORDS[2_000:], 3),
    "Search: 8 words, as common as in the text": lambda dice: words(dice, 8),
    "Search: 1 of the 10 commonest words": lambda dice: dice.sample(WORDS[:10], 1),
    "Search: 5 of the 100 commonest words": lambda dice: dice.sample(WORDS[:100], 5),
    "Search: 30 words, as common as in the text": lambda dice: words(dice, 30),
}


async def knowledge(suite: Suite) -> Result:
    result = Result(
        columns=[
            "Median, ms",
            "p95, ms",
            "CPU: median, ms",
            "CPU: p95, ms",
            "Longest stall of the loop, ms",
            "Memory added, MB",
        ]
    )
    with result.attempt("Knowledge"), suite.site(redis=False) as site:
        # In a process of its own, whose memory is only this row's.
        command = sys.executable, "-m", __name__, str(site.folder / "docs"), str(suite.sizes.pages)
        process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=PIPE)
        output, _ = await process.communicate()
        if process.returncode:
            raise Failed("Its process failed.")
        result.lines = json.loads(output)
    worst = {
        name: max(filter(None, result.column(at, [*SEARCHES]).values()), default=None)
        for at, name in enumerate(("slowest median", "slowest p95"))
    }
    result.targets = [Target.under(f"A search of {suite.sizes.pages:,} pages: under 50 ms", 50, worst, " ms")]
    return result


def words(dice: random.Random, count: int) -> list[str]:
    return dice.choices(WORDS, cum_weights=ZIPF, k=count)


def write_pages(folder: Path, count: int, dice: random.Random) -> None:
    """Each has a title and three sections, and about 500 words."""
    for number in range(count):
        sections = (f"## {' '.join(words(dice, 3))}\n\n{' '.join(words(dice, 165))}.\n\n" for _ in range(3))
        path = folder / f"part{number // 100}" / f"page{number}.md"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"# {' '.join(words(dice, 4))}\n\n{''.join(sections)}")


async def timed(work: Awaitable[object]) -> tuple[float, float, float]:
    """Return its time, its CPU time, and the most by which a timer was late meanwhile, in milliseconds."""
    cpu = time.process_time()
    started, stall, task = time.perf_counter(), 0.0, asyncio.ensure_future(work)
    while not task.done():
        before = time.perf_counter()
        await asyncio.wait([task], timeout=0.005)
        stall = max(stall, time.perf_counter() - before - 0.005)
    task.result()
    return (time.perf_counter() - started) * 1000, (time.process_time() - cpu) * 1000, stall * 1000


async def measure(path: Path, pages: int) -> dict[str, list[float | None]]:
    dice, lines = random.Random(1), {}
    write_pages(path, pages, dice)
    folder, before = IndexedFolder(Knowledge(path)), megabytes(os.getpid())

    def record(name: str, runs: list[tuple[float, float, float]]) -> None:
        times, cpu, stalls = zip(*runs, strict=True)
        wall_p95, cpu_p95 = (percentile(list(each), 95) if len(runs) >= 20 else None for each in (times, cpu))
        lines[name] = [
            median(times),
            wall_p95,
            median(cpu),
            cpu_p95,
            max(stalls),
            megabytes(os.getpid(), peak=True) - before,
        ]

    async with folder.running():
        record("The first index", [await timed(folder.refresh())])
        assert len(folder.searched) == pages
        for name, query in SEARCHES.items():
            record(name, [await timed(folder.search(" ".join(query(dice)))) for _ in range(100)])
        record("A refresh: nothing has changed", [await timed(folder.refresh()) for _ in range(5)])
        runs = []
        for _ in range(5):
            write_pages(path, 100, dice)
            runs.append(await timed(folder.refresh()))
        record("A refresh: 100 pages have changed", runs)
    return lines


if __name__ == "__main__":
    print(json.dumps(asyncio.run(measure(Path(sys.argv[1]), int(sys.argv[2])))))
