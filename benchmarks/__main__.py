"""Measure Sayso beside its peers and under load, and write the figures into docs/performance.md."""

import argparse
import asyncio
import os
import platform
import pstats
import re
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import peers, report
from benchmarks.rows.calls import calls
from benchmarks.rows.cost import conversation, history
from benchmarks.rows.crowd import crowd
from benchmarks.rows.effects import effects
from benchmarks.rows.idle import idle
from benchmarks.rows.knowledge import knowledge
from benchmarks.rows.latency import acknowledgement, click
from benchmarks.rows.long_thread import long_thread
from benchmarks.rows.reading import reading
from benchmarks.rows.sizing import sizing
from benchmarks.rows.throughput import throughput
from benchmarks.rows.waiting import waiting
from benchmarks.suite import OUTPUT, QUICK, ROOT, Sizes, Suite, open_suite
from tests.support import postgres_server

COMPARISONS = (conversation, history, effects, throughput)
ROWS = {
    row.__name__: row
    for row in (
        *COMPARISONS,
        acknowledgement,
        click,
        waiting,
        long_thread,
        reading,
        sizing,
        idle,
        crowd,
        calls,
        knowledge,
    )
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=f"any of {', '.join(ROWS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="small sizes, written to build/bench instead")
    parser.add_argument(
        "--profile", action="store_true", help="run only Sayso, and print its profiles instead"
    )
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row {unknown[0]}: choose from {', '.join(ROWS)}")
    if sys.platform != "linux":
        parser.error("CPU and memory are read as Linux reports them: run this there, or in a container")
    if not shutil.which("redis-server"):
        parser.error("redis-server is not on the PATH: install Redis")
    names = options.rows or list(ROWS)
    if not options.profile and any(ROWS[name] in COMPARISONS for name in names):
        peers.install()
    try:
        sys.exit(asyncio.run(run(names, quick=options.quick, profile=options.profile)))
    except (KeyboardInterrupt, asyncio.CancelledError):
        sys.exit("Stopped. The rows that had finished are written.")


async def run(names: list[str], *, quick: bool, profile: bool) -> int:
    """The exit status is 1 if something could not run. A missed target is a finding, not an error."""
    # As with Ctrl-C, the processes and the folders are then cleaned up.
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, asyncio.current_task().cancel)
    results: report.Results = {}
    async with open_suite(QUICK if quick else Sizes()) as suite:
        for name in names:
            print(f"\n## {name}\n", flush=True)
            if profile:
                await _profile(suite, name)
                continue
            started, load = time.monotonic(), os.getloadavg()[0]
            result = results[name] = await ROWS[name](suite)
            result.taken = f"{_machine()} Load average at the start: {load:.1f}."
            print(report.table(result), f"\n\nThat took {time.monotonic() - started:.0f} s.", flush=True)
            _write(results, quick=quick)
    if results:
        print(f"\n## targets\n\n{report.targets(results)}")
    return int(any(result.failures for result in results.values()))


def _write(results: report.Results, *, quick: bool) -> None:
    """Rows that were not run keep their published figures."""
    if quick:
        report.write(results, data=OUTPUT / "results.json", page=OUTPUT / report.PAGE.name)
    else:
        known = report.published() | results
        report.write(
            {name: known[name] for name in ROWS if name in known}, data=report.PUBLISHED, page=report.PAGE
        )


async def _profile(suite: Suite, name: str) -> None:
    folder = OUTPUT / "profiles" / name
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    result = await ROWS[name](replace(suite, profiles=folder))
    print(*(f"{who} could not run. {why}" for who, why in result.failures.items()), sep="\n")
    for path in sorted(folder.iterdir()):
        print(f"\n### {path.relative_to(ROOT)}")
        stats = pstats.Stats(str(path))
        stats.sort_stats("tottime").print_stats(15).sort_stats("cumulative").print_stats("/sayso/", 25)


def _machine() -> str:
    model = re.findall(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()) or [platform.machine()]
    redis = re.findall(r"v=(\S+)", subprocess.check_output(["redis-server", "--version"], text=True))[0]
    software = f"Python {platform.python_version()}, Redis {redis}, Postgres {postgres_server.version()}"
    return f"{time.strftime('%Y-%m-%d')}, on {len(os.sched_getaffinity(0))} cores of {model[0]}, {software}."


if __name__ == "__main__":
    main()
