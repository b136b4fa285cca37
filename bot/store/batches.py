"""Whatever is asked of a store during one batch shares the next, and so its wait for the disk or network."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Generic, TypeVar

J = TypeVar("J")


class Batches(Generic[J]):
    """First come, first served, so nobody waits for more than the batch before their own."""

    def __init__(self, run: Callable[[Sequence[J]], Awaitable[Sequence[Any]]]) -> None:
        """`run` gives a result for each job. One that is an exception is raised to that job's asker alone."""
        self._run = run
        self._queued: list[tuple[J, asyncio.Future[Any]]] = []
        self._running: asyncio.Task[None] | None = None

    def ask(self, job: J) -> asyncio.Future[Any]:
        reply = asyncio.get_running_loop().create_future()
        self._queued.append((job, reply))
        if self._running is None or self._running.done():
            self._running = asyncio.create_task(self._run_all())
        return reply

    async def finish(self) -> None:
        if self._running:
            await self._running

    async def _run_all(self) -> None:
        while queued := self._queued:
            self._queued = []
            try:
                results = await self._run([job for job, _ in queued])
            except Exception as error:
                results = [error] * len(queued)
            for (_, reply), result in zip(queued, results, strict=True):
                if not reply.done():
                    (reply.set_exception if isinstance(result, Exception) else reply.set_result)(result)
