"""The job as a Sayso app."""

import asyncio
import atexit
import cProfile
import os
import signal
import time

from benchmarks import job
from sayso import Agent, Approval, tool

APPROVER = "ULEAD"
_TICK_SECONDS = 0.01

agent = Agent(
    "support",
    prompt=job.PROMPT,
    tools=[tool(read_only=True)(job.lookup_order), tool(approval=Approval(by=[APPROVER]))(job.grant_coupon)],
)


def _tick(last: float, cpu: float) -> None:
    now = time.monotonic(), time.process_time()
    if (late := now[0] - last - _TICK_SECONDS) > _TICK_SECONDS / 2:
        with job.STALLS.open("a") as stalls:
            print(late * 1000, (now[1] - cpu) * 1000, file=stalls)
    asyncio.get_running_loop().call_later(_TICK_SECONDS, _tick, *now)


def _start_ticking(*_: object) -> None:
    asyncio.get_running_loop().call_soon_threadsafe(_tick, time.monotonic(), time.process_time())


if os.environ.get("BENCH_STALLS"):
    signal.signal(signal.SIGUSR2, _start_ticking)

if profile_path := os.environ.get("BENCH_PROFILE"):
    profile = cProfile.Profile()
    # The signal comes once the process is up, so that imports stay out of the profile.
    signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
    atexit.register(profile.dump_stats, profile_path)
