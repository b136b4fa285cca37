"""What a store must do. `tests/bot/store` holds every implementation to it."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime, timedelta
from typing import Literal, Protocol

from sayso.core.events import Event

Appended = Literal["written", "duplicate", "conflict"]
Leased = Literal["taken", "inherited", "renewed", "refused"]
Row = tuple[str, float]
"""A thread id and a timestamp. The last row of one page is the `after` of the next."""


class StoreUnavailable(Exception):
    """The store did not answer. A write may or may not have happened, so repeat it with the same id."""


class Log(Protocol):
    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        """Write all the events and mark the thread due, or do nothing.

        It is a duplicate if the first event's id is in the log or its tombstone, and else a conflict if
        `expect` is given and is not the last `seq`.
        """

    async def append_texts(
        self, thread_id: str, texts: Sequence[tuple[str, str]], *, at: datetime, expect: int | None
    ) -> Appended:
        """Append events that are given as an id and JSON each, which is stored as it is."""

    async def texts(self, thread_id: str, after: int = 0, limit: int | None = None) -> list[str]:
        """Return the JSON of each event after a `seq`, as it was stored."""

    async def readable_texts(self, thread_id: str) -> dict[int, str]:
        """Return the JSON of those events of a damaged log that can still be read, by their `seq`."""

    async def read(self, thread_id: str, *, after: int = 0, limit: int | None = None) -> list[Event]:
        """Return the events after a `seq`. Raises an `UnreadableEvent` rather than leave an event out."""

    async def salvage(self, thread_id: str) -> list[Event]:
        """Return those events of an unreadable log that can still be read. Raises `MissingKey`."""

    async def compress(self, thread_id: str, *, after: int = 0) -> None:
        """Compress the log's whole chunks from about a `seq` on. It reads the same afterwards."""

    async def length(self, thread_id: str) -> int: ...

    async def threads(self, *, limit: int) -> list[str]:
        """Return thread ids, the most recently written first."""

    async def written(self, *, limit: int, after: Row | None = None, oldest_first: bool = False) -> list[Row]:
        """Return a page of all threads, each with the time of its last write."""

    async def every_thread(self) -> list[str]:
        """Return every thread id. Unlike pages of `written`, it cannot miss one that is being written to."""


class Labels(Protocol):
    """Threads by label, such as their status. The labels can be rebuilt from the logs."""

    async def label(self, thread_id: str, labels: Collection[str], *, at: datetime, owner: str = "") -> None:
        """Replace all of a thread's labels at once. With an `owner`, only if the lease is still theirs."""

    async def labelled(
        self, label: str, *others: str, limit: int, after: Row | None = None, oldest_first: bool = False
    ) -> list[Row]:
        """Return a page of the threads that have all the labels, each with its `at`."""

    async def count_labelled(self, label: str) -> int: ...


class DueIndex(Protocol):
    """When each thread next needs a worker. While a worker holds a lease, that is the lease's end."""

    async def due(self, now: datetime, *, limit: int) -> list[Row]:
        """Return the threads that need a worker, each with the time at which it fell due, oldest first."""

    async def lease(self, thread_id: str, owner: str, *, now: datetime, until: datetime) -> Leased:
        """Take or renew a thread. It is inherited if its last owner never released it."""

    async def release(
        self, thread_id: str, owner: str, *, seen: int | None, wake_at: datetime | None
    ) -> bool:
        """Give a thread up until `wake_at`. False, with the lease kept, if it has events after `seen`."""


class Tallies(Protocol):
    async def count(
        self, window: str, entry: str, amounts: Mapping[str, float], *, keep: timedelta
    ) -> list[float]:
        """Add to counters, such as one day's spend, and give their totals. An entry is counted only once."""

    async def totals(self, window: str, names: Sequence[str]) -> list[float]: ...


class Jobs(Protocol):
    async def hold(self, job: str, owner: str, *, seconds: float) -> bool:
        """Take or keep a job that only one process should do at a time. For 0 seconds, it is left free."""


class Store(Log, Labels, DueIndex, Tallies, Jobs, Protocol):
    async def erase(
        self, thread_id: str, *, expect: int | None, keep: timedelta, ids: Collection[str] = ()
    ) -> bool:
        """Remove a thread's log, labels, shelf and places in the indexes, or do nothing.

        False if `expect` is given and is not the last `seq`, or if a worker's lease is still running.
        For `keep`, a tombstone makes duplicates of the erased events, and of any with these `ids`.
        A new event starts a new log.
        """

    async def close(self) -> None: ...
