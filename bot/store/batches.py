"""Whatever is asked of a store during one batch shares the next, and so its wait for the disk or network.

A worker does nothing for long without asking the store. So the size of a batch also bounds how much work
runs between two of them, and an acknowledgement never queues behind a whole backlog.
"""

import asyncio
import heapq
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count
from typing import Any, Generic, TypeVar

J = TypeVar("J")

URGENT = 0
"""The rank of whatever has not been given one. It always goes with the next batch."""
ROOM = 16
"""How many other jobs a batch takes, the lowest ranks first."""
ROOM_BESIDE_URGENT = 4

_rank = ContextVar("rank", default=URGENT)


@contextmanager
def ranked(rank: int) -> Iterator[None]:
    """For all that is asked here, and by tasks that start here."""
    token = _rank.set(rank)
    try:
        yield
    finally:
        _rank.reset(token)


class Batches(Generic[J]):
    def __init__(self, run: Callable[[Sequence[J]], Awaitable[Sequence[Any]]]) -> None:
        """`run` gives a result for each job. One that is an exception is raised to that job's asker alone."""
        self._run = run
        self._queue: list[tuple[int, int, J, asyncio.Future[Any]]] = []
        self._arrivals = count()
        self._running: asyncio.Task[None] | None = None

    def ask(self, job: J) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        heapq.heappush(self._queue, (_rank.get(), next(self._arrivals), job, reply))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run_all())
        return reply

    async def finish(self) -> None:
        if self._running:
            await self._running

    async def _run_all(self) -> None:
        while self._queue:
            batch = self._take(ROOM_BESIDE_URGENT if self._queue[0][0] == URGENT else ROOM)
            try:
                results = await self._run([job for job, _ in batch])
            except Exception as error:
                # The store is down. The rest would each wait their turn to learn the same.
                batch += self._take(len(self._queue))
                results = [error] * len(batch)
            for (_, reply), result in zip(batch, results, strict=True):
                if not reply.done():
                    (reply.set_exception if isinstance(result, Exception) else reply.set_result)(result)
            await asyncio.sleep(0)  # Those who have been answered may have more to ask, and may rank first.

    def _take(self, room: int) -> list[tuple[J, asyncio.Future[Any]]]:
        batch = []
        while self._queue and (room or self._queue[0][0] == URGENT):
            rank, _, job, reply = heapq.heappop(self._queue)
            batch.append((job, reply))
            room -= rank != URGENT
        return batch
