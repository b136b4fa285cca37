"""The worker: it finds the threads that are due, leases them and drives them, on any store."""

import asyncio
from datetime import timedelta
from functools import partial
from itertools import count

from sayso.core.backoff import backoff
from sayso.core.events import UnreadableEvent, WorkerLost
from sayso.core.next_steps import CRASH_LIMIT
from sayso.core.thread import Thread
from sayso.runtime import halting
from sayso.runtime.journal import Journal, Rewound
from sayso.runtime.loop import drive
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps.signing_in import wake_signed_in
from sayso.store.batching import store_priority
from sayso.store.protocol import StoreUnavailable

SWEEP_SECONDS = 0.5
_IDLE_SWEEPS_FOR_SIGN_INS = 4
_IDLE_SWEEPS_FOR_HELD = 120
"""An idle worker looks once in so many sweeps. Only a dead worker leaves a held thread unwatched."""
_SUSPECTS_AT_ONCE = {2: 64, 3: 8, CRASH_LIMIT - 1: 1}
"""How many crash suspects may run at a time, by a thread's share of the blame for crashes."""


class ForeignThread(Exception):
    """The thread belongs to a channel that another process serves."""


class Worker:
    """Drives many threads at once. A visit is its work on one thread, from the lease to the release."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._visits: dict[str, tuple[Journal, asyncio.Task[None]]] = {}
        self._postponements: dict[str, int] = {}
        self._driving_suspects: set[Journal] = set()
        self._visits_ended = 0
        self._none_held_after: int | None = None

    def offer(self, thread_id: str) -> bool:
        """Start a visit to a thread, or make its visit look again. Return False if there is no room."""
        if thread_id in self._visits:
            self._visits[thread_id][0].hint()
        elif self._runtime.stopping or len(self._visits) >= self._runtime.limits.concurrency:
            return False
        else:
            journal = Journal(self._runtime, thread_id)
            with store_priority("work"):
                self._visits[thread_id] = journal, self._runtime.spawn(self._visit(journal))
        return True

    async def sweep(self) -> int:
        """Offer every due thread. This fires timers, and recovers lost hints and dead workers' threads."""
        await halting.wake_held(self._runtime)
        await wake_signed_in(self._runtime)
        return await self._offer_due()

    async def _offer_due(self) -> int:
        due = await self._runtime.store.due(self._runtime.now(), limit=self._runtime.limits.concurrency)
        return sum(self.offer(thread_id) for thread_id, _ in due)

    async def sweep_forever(self) -> None:
        for number in count():
            await self._runtime.retry_store(partial(self._sweep_sparingly, number))
            await asyncio.sleep(SWEEP_SECONDS)

    async def _sweep_sparingly(self, number: int) -> None:
        """Sweep with one command for as long as nothing happens, since metered plans bill each."""
        ended = self._visits_ended  # Any visit may have held its thread.
        if ended != self._none_held_after or self._visits or number % _IDLE_SWEEPS_FOR_HELD == 0:
            self._none_held_after = None if await halting.wake_held(self._runtime) else ended
        if number % _IDLE_SWEEPS_FOR_SIGN_INS == 0:
            await wake_signed_in(self._runtime)
        await self._offer_due()

    async def idle(self) -> None:
        """Wait until no visit is in progress."""
        while self._visits:
            await asyncio.wait([task for _, task in self._visits.values()])

    async def drain(self) -> None:
        """Start nothing new, let side effects and sends finish, and hand every thread back."""
        self._runtime.stopping = True
        for journal, _ in self._visits.values():
            journal.wake()
        await self.idle()
        if late := self._runtime.effects:
            log.warning("Waiting for %d side effects that are past their timeout.", len(late))
            await asyncio.wait(late)

    async def _visit(self, journal: Journal) -> None:
        try:
            leased = await journal.lease.take()
            if leased != "refused":
                await self._work_on(journal, inherited=leased == "inherited")
        except StoreUnavailable as error:
            log.warning("%s: leaving it to the next worker (%s)", journal.thread.id, error)
        finally:
            del self._visits[journal.thread.id]
            self._visits_ended += 1
        if journal.hinted:  # It came too late for this visit.
            self.offer(journal.thread.id)

    async def _work_on(self, journal: Journal, *, inherited: bool) -> None:
        try:
            await journal.refresh()
            found = journal.thread.seq - len(journal.thread.inbox)
            if journal.thread.place.adapter not in self._runtime.adapters:
                raise ForeignThread(f"This worker has no {journal.thread.place.adapter} channel.")
            if inherited or journal.thread.has_claims:
                await journal.record(WorkerLost())
            await self._drive_apart_from_suspects(journal)
            self._postponements.pop(journal.thread.id, None)
            await journal.compress(since=found)
        except* Exception as errors:
            await self._postpone(journal, errors.exceptions[0])

    async def _drive_apart_from_suspects(self, journal: Journal) -> None:
        """Drive a thread, unless it is a crash suspect and too many suspects are running.

        After each further crash fewer suspects run together, until the guilty thread runs alone.
        """
        threads = (other.thread for other in (journal, *self._driving_suspects))
        limits = [limit for limit in map(_suspect_limit, threads) if limit]
        if not _suspect_limit(journal.thread):
            await drive(journal)
        elif len(limits) > min(limits):
            await journal.release(self._runtime.now(), if_current=False)
        else:
            self._driving_suspects.add(journal)
            try:
                await drive(journal)
            finally:
                self._driving_suspects.remove(journal)

    async def _postpone(self, journal: Journal, error: BaseException) -> None:
        """Release a thread that this worker cannot drive, to be tried again after a backoff."""
        thread_id = journal.thread.id
        earlier = self._postponements.get(thread_id, 0)
        self._postponements[thread_id], delay = earlier + 1, backoff(earlier)
        expected = isinstance(error, UnreadableEvent | ForeignThread | Rewound | StoreUnavailable)
        log.warning(
            "%s: postponed for %g s. %s", thread_id, delay, error, exc_info=None if expected else error
        )
        await journal.release(self._runtime.now() + timedelta(seconds=delay), if_current=False)


def _suspect_limit(thread: Thread) -> int | None:
    """Return how many suspects may run at once with this thread, or None if it is not a suspect.

    A thread stops being a suspect when it makes progress.
    """
    return _SUSPECTS_AT_ONCE.get(min(int(sum(thread.failures.crashes)), CRASH_LIMIT - 1))
