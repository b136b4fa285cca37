"""A worker's hold on one thread: the lease, the folded state, and the appending of decisions and outcomes."""

import asyncio
import secrets
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from functools import reduce as fold_onto
from typing import Any, TypeVar

from sayso.channels.progress import progress_for
from sayso.core.events import Event, UnreadableEvent, dump, load
from sayso.core.labels import labels
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold, reduce
from sayso.core.runs.state import StepKey
from sayso.core.steps import Step
from sayso.core.thread import Thread
from sayso.runtime.resolved_agent import ResolvedAgent
from sayso.runtime.runtime import Runtime
from sayso.store.backend import CHUNK_SIZE
from sayso.store.batching import store_priority
from sayso.store.protocol import Appended, Leased, StoreUnavailable
from sayso.store.threads import PAGE, Checkpointer, caught_up, unread_pages

T = TypeVar("T")

_POLL_SECONDS = 0.5
"""How soon a busy worker notices an event whose hint went to another process."""
_LOOK_BACK = 8 * CHUNK_SIZE


class WorkCancelled(Exception):
    """Work was cut short because its run was stopped or its worker is leaving."""


class Rewound(Exception):
    """The log is shorter than what has been read of it: the store has lost writes."""


class Journal:
    """One thread's log as one worker sees it. Steps read `thread`, and write with `decide` and `record`."""

    def __init__(self, runtime: Runtime, thread_id: str) -> None:
        self.runtime = runtime
        self.lease = Lease(runtime, thread_id)
        self.thread = fold(thread_id, (), prunes=True)
        adapter = runtime.adapters.get(self.thread.place.adapter)
        self.progress = progress_for(adapter, runtime.host, self.thread)
        self.images: dict[str, str] = {}
        self.files: dict[str, bytes | None] = {}
        self.hinted = False
        self._labelled = 0
        self._checkpointer = Checkpointer()
        self._parents: dict[str, Thread] = {}
        self._is_slow = False
        self._changed = asyncio.Event()
        self._lock = asyncio.Lock()
        self._watched: dict[asyncio.Task[Any], Callable[[Thread], bool]] = {}
        self._put_off: dict[StepKey, tuple[Step, datetime]] = {}

    @property
    def in_charge(self) -> bool:
        """Whether this worker may start new steps."""
        return self.lease.is_held and not self.runtime.stopping

    @property
    def agent(self) -> ResolvedAgent:
        return self.runtime.agent(self.thread.agent)

    @property
    def agent_is_gone(self) -> bool:
        """Whether a deployment has renamed or removed the thread's agent."""
        return bool(self.thread.agent) and self.thread.agent not in self.runtime.bot.agents

    async def parent(self, thread_id: str) -> Thread:
        """Return a thread above this one as it is now. A later call reads only what has been added to it."""
        known = self._parents.get(thread_id) or fold(thread_id, (), prunes=True)
        found = await self.runtime.retry_store(partial(caught_up, self.runtime.store, known))
        self._parents[thread_id] = found
        return found

    async def conversation(self) -> Thread:
        """Return the thread that people write in. A child hears of them late."""
        return await self.parent(self.thread.place.id) if self.thread.parent else self.thread

    async def release(self, wake_at: datetime | None, *, if_current: bool) -> bool:
        """Give up the lease. With `if_current`, unread events prevent that: read them and return False."""
        seen = self.thread.seq if if_current else None
        await self._label()
        if self.lease.is_fresh:
            await self._checkpointer.save_if_due(self.runtime.store, self.thread)
        with suppress(TimeoutError):
            async with asyncio.timeout(self.runtime.limits.lease / 3):
                await self.progress.close()
        if await self.lease.release(seen=seen, wake_at=wake_at):
            return True
        await self._catch_up()
        return False

    async def compress(self, *, since: int) -> None:
        """Compress the log if it has filled another chunk. A later visit makes up for a failure."""
        if self.thread.seq // CHUNK_SIZE > since // CHUNK_SIZE:
            with suppress(StoreUnavailable, UnreadableEvent):
                await self.runtime.store.compress(self.thread.id, after=max(since - _LOOK_BACK, 0))

    async def _label(self) -> None:
        """Update the labels by which the store lists the thread, unless another worker has taken it over."""
        thread, label = self.thread, self.runtime.store.label
        if thread.at and thread.seq > self._labelled:
            await self.runtime.retry_store(
                partial(label, thread.id, labels(thread), at=thread.at, owner=self.lease.owner)
            )
            self._labelled = thread.seq

    def put_off(self, step: Step, until: datetime) -> None:
        """Rest a step that is still due but has nothing to record. The next visit starts it again at once."""
        self._put_off[step.key] = step, until

    def put_off_until(self, step: Step) -> datetime | None:
        rested, until = self._put_off.get(step.key, (None, None))
        return until if rested == step else None

    def wake(self) -> None:
        self._changed.set()

    def hint(self) -> None:
        """Note that the log may have grown, so that `wait` reads it."""
        self.hinted = True
        self.wake()

    async def wait(self) -> None:
        """Return when something may have changed, keeping the lease alive."""
        if not self._changed.is_set():
            seconds = min(_POLL_SECONDS, self.runtime.limits.lease / 4)
            poll = asyncio.get_running_loop().call_later(seconds, self._poll)
            await self._changed.wait()
            poll.cancel()
        await self.lease.renew_if_due()
        if self._is_slow:
            self._is_slow = False
            await self._label()  # A slow step must not hide an open request.
            await self.refresh()
        elif self.hinted:
            await self.refresh()
        if not self.hinted:
            self._changed.clear()
        for task, wanted in self._watched.items():
            if self.runtime.stopping or not wanted(self.thread):
                task.cancel()

    def _poll(self) -> None:
        self._is_slow = True
        self.wake()

    async def refresh(self) -> None:
        """Read and fold any new events."""
        async with self._lock:
            await self._read()

    async def _read(self) -> None:
        self.hinted = False
        await self.runtime.retry_store(self._read_pages)

    async def _read_pages(self) -> None:
        async for start, events in unread_pages(self.runtime.store, self.thread):
            if start:
                self.thread, self._checkpointer.saved = start, start.seq
            if start or events:
                self._fold(events)
            if start or len(events) == PAGE:
                await self.lease.renew_if_due()
        self._checkpointer.note_read(self.thread)

    def _fold(self, events: Iterable[Event]) -> None:
        self.thread = fold_onto(reduce, events, self.thread)
        self.progress.thread_changed(self.thread)
        self.wake()

    async def _catch_up(self) -> None:
        seen = self.thread.seq
        await self._read()
        if self.thread.seq == seen:
            raise Rewound("The store has lost the end of this log. Check that it persists its writes.")

    async def record(self, *events: Event) -> None:
        """Append an outcome, whatever else has been written since."""
        stamped = [self.runtime.stamp(event) for event in events]
        async with self._lock:
            if await self._append_next(stamped) == "written":
                return
        await self.runtime.record(self.thread.id, *stamped)
        await self.refresh()

    async def _append_next(self, events: Sequence[Event]) -> Appended:
        """Append events if the log has not grown, and fold them without reading them back."""
        thread = self.thread
        append = partial(self.runtime.store.append, thread.id, events, expect=thread.seq)
        appended = await self.runtime.retry_store(append)
        if appended == "written":
            # Through the stored form, so that this worker folds just what any other would.
            self._fold(load(dump(event), seq) for seq, event in enumerate(events, thread.seq + 1))
        return appended

    async def decide(self, step: Step, events: Callable[[Thread], Sequence[Event]]) -> Event | None:
        """Append a decision, provided that `step` still follows from the very last event in the log.

        Returns the first event as stored, or None if the step has been overtaken or gives no event.
        """
        async with self._lock:
            while step in next_steps(self.thread, self.runtime.now()):
                stamped = [self.runtime.stamp(event) for event in events(self.thread)]
                if not stamped:
                    break
                appended = await self._append_next(stamped)
                if appended != "written":
                    await self._catch_up()
                elif not self.lease.is_fresh:
                    await self._read()  # After a stall, another worker may have taken over.
                # The id is new, so a duplicate is this very write, repeated after a lost reply.
                if appended != "conflict":
                    return stamped[0]
        return None

    async def only_while(self, wanted: Callable[[Thread], bool], work: Coroutine[Any, Any, T]) -> T:
        """Run work that is safe to cancel, and cancel it once the thread no longer wants it."""
        task = asyncio.create_task(work)
        self._watched[task] = wanted
        try:
            await asyncio.wait([task])
        finally:
            del self._watched[task]
            task.cancel()
        if task.cancelled():
            raise WorkCancelled
        return task.result()


_NEVER = datetime.fromtimestamp(0, UTC)


class Lease:
    """One worker's exclusive right to work on a thread, which expires unless it is renewed."""

    def __init__(self, runtime: Runtime, thread_id: str) -> None:
        self._runtime = runtime
        self._thread_id = thread_id
        self.owner = secrets.token_hex(8)
        self._renew_at: datetime | None = None

    @property
    def is_held(self) -> bool:
        return self._renew_at is not None

    @property
    def is_fresh(self) -> bool:
        """Whether the lease was renewed so recently that nobody else can have taken it over."""
        return self._renew_at is not None and self._runtime.now() < self._renew_at

    async def take(self) -> Leased:
        with store_priority("new_work"):  # Until a busy worker gets to it, any other may take the thread.
            leased = await self._runtime.retry_store(self._acquire)
        await self.renew_if_due()  # Much of it may have gone in that wait.
        return leased if self.is_held else "refused"

    async def renew_if_due(self) -> None:
        if self.is_held and not self.is_fresh:
            with store_priority("urgent"):
                await self._runtime.retry_store(self._acquire)

    async def release(self, *, seen: int | None, wake_at: datetime | None) -> bool:
        release = partial(
            self._runtime.store.release, self._thread_id, self.owner, seen=seen, wake_at=wake_at
        )
        return await self._runtime.retry_store(release)

    async def _acquire(self) -> Leased:
        runtime = self._runtime
        now, length = runtime.now(), timedelta(seconds=runtime.limits.lease)
        # Nobody could renew during an outage, so for a while after one no lease counts as expired.
        recovering = runtime.store_failed_at and now < runtime.store_failed_at + length / 2
        leased = await runtime.store.lease(
            self._thread_id, self.owner, now=_NEVER if recovering else now, until=now + length
        )
        self._renew_at = None if leased == "refused" else now + length / 3
        return leased
