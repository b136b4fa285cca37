"""Let one process at a time do a job, such as reading the mailbox."""

import secrets
from contextlib import suppress

from sayso.store.protocol import Jobs, StoreUnavailable


class JobLock:
    """A lock that all processes share. It lapses after `seconds`, or is released on leaving the context."""

    def __init__(self, store: Jobs, job: str, *, seconds: float) -> None:
        self._store, self._job, self._seconds = store, job, seconds
        self._holder = secrets.token_hex(8)

    async def acquire(self) -> bool:
        """Take or renew the lock. Return False while another process has it."""
        return await self._store.hold(self._job, self._holder, seconds=self._seconds)

    async def release(self) -> None:
        with suppress(StoreUnavailable):
            await self._store.hold(self._job, self._holder, seconds=0)

    async def __aenter__(self) -> None:
        pass

    async def __aexit__(self, *exception: object) -> None:
        await self.release()
