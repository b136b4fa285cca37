"""Serve one contestant: a command on each line of input, and its result on a line of output, in JSON."""

import asyncio
import importlib
import json
import os
import secrets
import sys
import time

from benchmarks import job
from benchmarks.contestants.protocol import WAITING, Contestant
from benchmarks.meters import server_cpu_seconds


class Commands:
    def __init__(self, contestant: Contestant) -> None:
        self.start, self.approve, self.recover = contestant.start, contestant.approve, contestant.recover
        self._servers = [*map(int, os.environ.get("BENCH_SERVER_PID", "").split())]

    async def approvals(self, count: int, at_once: int) -> list[float]:
        """Milliseconds of CPU for each conversation: the process's, then its store's server's."""
        before = self._clocks()
        for _ in range(count // at_once):
            await asyncio.gather(*(self._converse() for _ in range(at_once)))
        return _each(before, self._clocks(), count)

    async def rate(self, seconds: float, at_once: int) -> list[float]:
        """Conversations a second, when each is followed at once by another. Then the CPU for each."""

        async def keep_conversing() -> int:
            count = 0
            while time.monotonic() < start + seconds:
                await self._converse()
                count += 1
            return count

        before, start = self._clocks(), time.monotonic()
        count = sum(await asyncio.gather(*(keep_conversing() for _ in range(at_once))))
        return [count / (time.monotonic() - start), *_each(before, self._clocks(), count)]

    async def _converse(self) -> None:
        order = secrets.token_hex(8)
        _expect(await self.start(order, job.coupon(order)), WAITING)
        _expect(await self.approve(order), f"{job.ANSWER} {order}.")

    async def begin_survey(self, steps: int) -> None:
        """Start a long run, and hold it in its first tool call."""
        self._order, self._steps_left = secrets.token_hex(4), 1
        self._held, self._released = asyncio.Event(), asyncio.Event()
        job.on_lookup[:] = [self._count_step]
        self._survey = asyncio.create_task(self.start(self._order, job.survey(self._order, steps)))
        await self._until_held()

    async def advance(self, steps: int) -> list[float]:
        """Milliseconds of CPU for each of the next steps, from one tool's start to the next one's."""
        before, self._steps_left = self._clocks(), steps
        self._released.set()
        await self._until_held()
        return _each(before, self._clocks(), steps)

    async def end_survey(self) -> None:
        job.on_lookup.clear()
        self._released.set()
        _expect(await self._survey, f"{job.ANSWER} {self._order}.")

    async def _count_step(self) -> None:
        self._steps_left -= 1
        if self._steps_left == 0:
            self._released.clear()
            self._held.set()
            await self._released.wait()

    async def _until_held(self) -> None:
        held = asyncio.create_task(self._held.wait())
        await asyncio.wait([held, self._survey], return_when=asyncio.FIRST_COMPLETED)
        if self._survey.done():
            raise RuntimeError(f"The run ended early, with {self._survey.result()!r}.")
        self._held.clear()

    async def approve_twice_at_once(self, thread: str) -> list[str]:
        outcomes = await asyncio.gather(self.approve(thread), self.approve(thread), return_exceptions=True)
        return [each if isinstance(each, str) else repr(each) for each in outcomes]

    def _clocks(self) -> list[float]:
        return [time.process_time(), *map(server_cpu_seconds, self._servers)]


def _each(before: list[float], after: list[float], count: int) -> list[float]:
    return [(end - start) * 1000 / count for start, end in zip(before, after, strict=True)]


def _expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise RuntimeError(f"The job was not done: expected {wanted!r}, and got {found!r}.")


async def serve(module: str, *options: str) -> None:
    results, sys.stdout = sys.stdout, sys.stderr
    async with importlib.import_module(f"benchmarks.contestants.{module}").contestant(*options) as contestant:
        commands = Commands(contestant)
        print(json.dumps("ready"), file=results, flush=True)
        while line := await asyncio.to_thread(sys.stdin.readline):
            name, *arguments = json.loads(line)
            print(json.dumps(await getattr(commands, name)(*arguments)), file=results, flush=True)


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
