"""Whatever is asked of a store during one batch shares the next, and so its wait for the disk or network.

A worker does little without asking the store. So the size of a batch also bounds how much work runs before
the next one, and an acknowledgement never queues behind a whole backlog.
"""

import asyncio
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Generic, Literal, NamedTuple, TypeVar, get_args

J = TypeVar("J")

Priority = Literal["urgent", "work", "new_work"]
"""All that is urgent goes with the next batch. Work in hand fills its room, and new work what is left."""

ROOM = 16
ROOM_BESIDE_URGENT = 4
ROOM_PER_IDLE_SECOND = 2000
"""A distant or slow store leaves the process idle, and larger batches then delay nobody."""
LONGEST_WAIT_SECONDS = 0.25
"""After that, work in hand goes even without room: it has a lease to keep, and a "stop" to notice."""
START_EVERY_SECONDS = 0.05
"""New work starts at least this often, so that a click is not held up for good."""

_priority: ContextVar[Priority] = ContextVar("priority", default="urgent")


@contextmanager
def asking_as(priority: Priority) -> Iterator[None]:
    """For all that is asked here, and by tasks that start here."""
    token = _priority.set(priority)
    try:
        yield
    finally:
        _priority.reset(token)


class _Asked(NamedTuple):
    job: Any
    reply: asyncio.Future[Any]
    at: float


class Batches(Generic[J]):
    def __init__(self, run: Callable[[Sequence[J]], Awaitable[Sequence[Any]]]) -> None:
        """`run` gives a result for each job. One that is an exception is raised to that job's asker alone."""
        self._run = run
        self._queues: dict[Priority, deque[_Asked]] = {priority: deque() for priority in get_args(Priority)}
        self._running: asyncio.Task[None] | None = None
        self._last_start = time.monotonic()

    def ask(self, job: J) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._queues[_priority.get()].append(_Asked(job, reply, time.monotonic()))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run_all())
        return reply

    async def finish(self) -> None:
        if self._running:
            await self._running

    async def _run_all(self) -> None:
        idle = 0.0
        while any(self._queues.values()):
            batch, idle_before = self._take(idle), _idle_seconds()
            try:
                results = await self._run([asked.job for asked in batch])
            except Exception as error:
                # The store is down. The rest would each wait their turn to learn the same.
                for queue in self._queues.values():
                    batch += queue
                    queue.clear()
                results = [error] * len(batch)
            for (_, reply, _), result in zip(batch, results, strict=True):
                if not reply.done():
                    (reply.set_exception if isinstance(result, Exception) else reply.set_result)(result)
            await asyncio.sleep(0)  # What the answered ask next goes ahead of new work.
            idle = max(0, _idle_seconds() - idle_before)

    def _take(self, idle: float) -> list[_Asked]:
        (urgent, work, new_work), now = self._queues.values(), time.monotonic()
        size = len(urgent) + (ROOM_BESIDE_URGENT if urgent else ROOM) + idle * ROOM_PER_IDLE_SECOND
        batch = list(urgent)
        urgent.clear()
        while work and (len(batch) < size or now - work[0].at > LONGEST_WAIT_SECONDS):
            batch.append(work.popleft())
        while new_work and (len(batch) < size or now - self._last_start > START_EVERY_SECONDS):
            batch.append(new_work.popleft())
            self._last_start = now
        return batch


def _idle_seconds() -> float:
    """A clock that runs only while this process does not."""
    return time.monotonic() - time.process_time()
