"""What the contestants on DBOS share: a conversation is a workflow, which waits in `DBOS.recv`."""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

from dbos import DBOS, SetWorkflowID

from benchmarks.contestants.protocol import WAITING

Workflow = Callable[[str, str], Awaitable[str]]

_URL = os.environ.get("BENCH_POSTGRES_URL", "sqlite:///dbos.db")
DBOS(config={"name": "bench", "system_database_url": _URL, "enable_otlp": False})
stops: defaultdict[str, asyncio.Queue[str]] = defaultdict(asyncio.Queue)
"""Says that a workflow has stopped, without the cost of polling for it."""


async def approval(thread: str) -> bool:
    stops[thread].put_nowait(WAITING)
    return bool(await DBOS.recv_async(timeout_seconds=3600))


class Dbos:
    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._results: dict[str, asyncio.Task[str]] = {}

    async def start(self, thread: str, text: str) -> str:
        with SetWorkflowID(thread):
            handle = await DBOS.start_workflow_async(self._workflow, thread, text)
        self._results[thread] = asyncio.create_task(handle.get_result())
        return WAITING if await stops[thread].get() == WAITING else await self._results[thread]

    async def approve(self, thread: str) -> str:
        await DBOS.send_async(thread, True)
        return await self._results[thread]

    async def recover(self, thread: str) -> str:
        """DBOS has restarted the workflow by itself."""
        return await (await DBOS.retrieve_workflow_async(thread)).get_result()


@asynccontextmanager
async def launched(workflow: Workflow) -> AsyncIterator[Dbos]:
    DBOS.launch()
    try:
        yield Dbos(workflow)
    finally:
        DBOS.destroy()
