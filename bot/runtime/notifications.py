"""Hand due threads from one process to another through Postgres's NOTIFY.

Every worker hears each one, and the store's lease decides which of them works on the thread.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.postgres import PostgresStore
from sayso.store.postgres.listening import listen
from sayso.store.protocol import StoreUnavailable


@asynccontextmanager
async def notifications(runtime: Runtime, worker: Worker | None) -> AsyncIterator[Callable[[str], None]]:
    """Yield a function that tells a worker of a due thread: this process's own worker, if it has room."""
    store = runtime.store
    assert isinstance(store, PostgresStore)

    async def notify(thread_id: str) -> None:
        with suppress(StoreUnavailable):
            await store.notify(thread_id)

    def hint(thread_id: str) -> None:
        if not (worker and worker.offer(thread_id)):
            runtime.spawn(notify(thread_id))

    listener = runtime.spawn(listen(store.address, worker.offer)) if worker else None
    try:
        yield hint
    finally:
        if listener:
            listener.cancel()
            await asyncio.wait([listener])
