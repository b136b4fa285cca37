"""Give the threads that an earlier release stored the labels that this one finds them by."""

import asyncio
from datetime import timedelta

from sayso.core import labels
from sayso.core.events import UnreadableEvent
from sayso.core.record import replace
from sayso.runtime.runtime import Runtime, log
from sayso.store.batching import store_priority
from sayso.store.catalogue import RELABELLING, Relabelling
from sayso.store.damage import skippable
from sayso.store.locks import JobLock
from sayso.store.protocol import Store
from sayso.store.threads import recent

_AT_ONCE = 50
_OLD_WORKERS_LAST = timedelta(hours=1)
"""During a deployment, the earlier release's workers still write their own labels."""


async def is_complete(store: Store) -> bool:
    """Whether every stored thread has been given today's labels."""
    progress = await _progress(store)
    return progress.finished or progress.caught_up is not None


async def skip_if_empty(store: Store) -> None:
    """Note that a new store has nothing to label, before its first thread arrives."""
    if not await store.written(limit=1):
        await RELABELLING.at().put(store, Relabelling(version=labels.VERSION, finished=True))


async def relabel(runtime: Runtime, lock: JobLock) -> None:
    """Go on from where any process left off, to the thread that was written last."""
    store, began = runtime.store, runtime.now()
    if (await _progress(store)).finished or not await lock.acquire():
        return
    progress = await _progress(store)
    after = None if progress.reached is None else ("", progress.reached)
    with store_priority("new_work"):
        # Oldest first, so that a thread which is written to meanwhile is still ahead.
        while rows := await store.written(limit=_AT_ONCE, after=after, oldest_first=True):
            await asyncio.gather(*(_relabel(runtime, thread_id) for thread_id, _ in rows))
            after, progress = rows[-1], replace(progress, reached=rows[-1][1])
            await RELABELLING.at().put(store, progress)
            if not await lock.acquire():
                return
    since = progress.caught_up or runtime.now()
    finished = began > since + _OLD_WORKERS_LAST
    await RELABELLING.at().put(store, replace(progress, caught_up=since, finished=finished))


async def _progress(store: Store) -> Relabelling:
    with skippable(RELABELLING.name()):
        if (found := await RELABELLING.at().get(store)) and found.version >= labels.VERSION:
            return found
    return Relabelling(version=labels.VERSION)


async def _relabel(runtime: Runtime, thread_id: str) -> None:
    """Write a thread's labels. If its log has changed meanwhile, those were stale, so do it again."""
    store = runtime.store
    try:
        while True:
            thread = await recent(store, thread_id)
            found = labels.labels(thread) if thread.seq else ()  # It may just have been erased.
            await store.label(thread_id, found, at=thread.at or runtime.now())
            if await store.length(thread_id) == thread.seq:
                return
    except UnreadableEvent as error:
        log.warning("%s keeps its old labels. %s", thread_id, error)
