"""Batch a store's operations, and serve them by priority. docs/performance.md measures both.

Operations that arrive during one batch share the next, and so its transaction or round trip. That is what
lets a process keep up with a burst.

A worker does little without the store. So the size of a batch also bounds how much work runs before the next
one, and an acknowledgement never queues behind a whole backlog.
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
"""All that is urgent goes in the next batch. Threads in progress then fill it, and last new threads."""

BATCH_SIZE = 16
BATCH_SIZE_WITH_URGENT = 4
EXTRA_PER_IDLE_SECOND = 2000
"""A distant or slow store leaves the process idle, and larger batches then delay nobody."""
LONGEST_WAIT_SECONDS = 0.25
"""After that, a thread in progress joins even a full batch: it must keep its lease and notice a "stop"."""
START_EVERY_SECONDS = 0.05
"""New work starts at least this often, so that a click is not held up for good."""

_priority: ContextVar[Priority] = ContextVar("priority", default="urgent")


@contextmanager
def store_priority(priority: Priority) -> Iterator[None]:
    """Set the priority of the store operations in this block, and in the tasks that it starts."""
    token = _priority.set(priority)
    try:
        yield
    finally:
        _priority.reset(token)


class _Queued(NamedTuple):
    job: Any
    reply: asyncio.Future[Any]
    at: float


class Batcher(Generic[J]):
    def __init__(self, run: Callable[[Sequence[J]], Awaitable[Sequence[Any]]]) -> None:
        """`run` returns a result for each job. An exception among them is raised to its caller alone."""
        self._run = run
        self._queues: dict[Priority, deque[_Queued]] = {priority: deque() for priority in get_args(Priority)}
        self._running: asyncio.Task[None] | None = None
        self._last_start = time.monotonic()

    def submit(self, job: J) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._queues[_priority.get()].append(_Queued(job, reply, time.monotonic()))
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
                results = await self._run([queued.job for queued in batch])
            except Exception as error:
                # The store is down. The rest would each wait their turn to learn the same.
                for queue in self._queues.values():
                    batch += queue
                    queue.clear()
                results = [error] * len(batch)
            for (_, reply, _), result in zip(batch, results, strict=True):
                if not reply.done():
                    (reply.set_exception if isinstance(result, Exception) else reply.set_result)(result)
            await asyncio.sleep(0)  # What these callers submit next goes ahead of new work.
            idle = max(0, _idle_seconds() - idle_before)

    def _take(self, idle: float) -> list[_Queued]:
        (urgent, work, new_work), now = self._queues.values(), time.monotonic()
        size = len(urgent) + (BATCH_SIZE_WITH_URGENT if urgent else BATCH_SIZE) + idle * EXTRA_PER_IDLE_SECOND
        batch = list(urgent)
        urgent.clear()
        while work and (len(batch) < size or now - work[0].at > LONGEST_WAIT_SECONDS):
            batch.append(work.popleft())
        while new_work and (len(batch) < size or now - self._last_start > START_EVERY_SECONDS):
            batch.append(new_work.popleft())
            self._last_start = now
        return batch


def _idle_seconds() -> float:
    """Read a clock that runs only while this process does not."""
    return time.monotonic() - time.process_time()
