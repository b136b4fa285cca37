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


def _tick(due: float) -> None:
    if (late := time.monotonic() - due) > _TICK_SECONDS / 2:
        with job.STALLS.open("a") as stalls:
            print(late * 1000, file=stalls)
    asyncio.get_running_loop().call_later(_TICK_SECONDS, _tick, time.monotonic() + _TICK_SECONDS)


if os.environ.get("BENCH_STALLS"):
    signal.signal(
        signal.SIGUSR2, lambda *_: asyncio.get_running_loop().call_soon_threadsafe(_tick, time.monotonic())
    )

if profile_path := os.environ.get("BENCH_PROFILE"):
    profile = cProfile.Profile()
    # The signal comes once the process is up, so that imports stay out of the profile.
    signal.signal(signal.SIGUSR1, lambda *_: profile.enable())
    atexit.register(profile.dump_stats, profile_path)
