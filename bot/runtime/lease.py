"""One worker's right to work on one thread, for a while."""

import secrets
from datetime import UTC, datetime, timedelta
from functools import partial

from sayso.runtime.runtime import Runtime
from sayso.store.batches import asking_as
from sayso.store.protocol import Leased

_NEVER = datetime.fromtimestamp(0, UTC)


class Lease:
    def __init__(self, runtime: Runtime, thread_id: str) -> None:
        self._runtime = runtime
        self._thread_id = thread_id
        self._owner = secrets.token_hex(8)
        self._renew_at: datetime | None = None

    @property
    def is_held(self) -> bool:
        return self._renew_at is not None

    @property
    def is_fresh(self) -> bool:
        """Nobody else can have taken it over."""
        return self._renew_at is not None and self._runtime.now() < self._renew_at

    async def take(self) -> Leased:
        with asking_as("new_work"):  # Until a busy worker gets to it, any other may take the thread.
            leased = await self._runtime.retry_store(self._ask)
        await self.keep()  # Much of it may have gone in that wait.
        return leased if self.is_held else "refused"

    async def keep(self) -> None:
        if self.is_held and not self.is_fresh:
            with asking_as("urgent"):
                await self._runtime.retry_store(self._ask)

    async def release(self, *, seen: int | None, wake_at: datetime | None) -> bool:
        release = partial(
            self._runtime.store.release, self._thread_id, self._owner, seen=seen, wake_at=wake_at
        )
        return await self._runtime.retry_store(release)

    async def _ask(self) -> Leased:
        runtime = self._runtime
        now, length = runtime.now(), timedelta(seconds=runtime.limits.lease)
        # Nobody could renew during an outage, so for a while after one no lease counts as expired.
        recovering = runtime.store_failed_at and now < runtime.store_failed_at + length / 2
        leased = await runtime.store.lease(
            self._thread_id, self._owner, now=_NEVER if recovering else now, until=now + length
        )
        self._renew_at = None if leased == "refused" else now + length / 3
        return leased
