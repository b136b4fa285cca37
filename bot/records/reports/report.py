"""What the reports share: a report turns one log into rows, and a filter chooses among them."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from pydantic import BaseModel, Field

from sayso.core import labels
from sayso.core.people import Person
from sayso.core.thread import Thread
from sayso.records.history import History, IsNew, Period, Progress, active_threads, own_events
from sayso.records.paging import Moment, pages
from sayso.records.spool import Spool
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.store.threads import interpreting

NAME_LABEL = "name_label"
"""The facet that finds people by name. Its values are `labels.naming`, so it matches as the index does."""


class Row(BaseModel):
    """One line of a report. Programs read it, so fields are only ever added, at the end."""

    at: datetime
    """When it happened, or began."""
    seq: int = Field(default=0, exclude=True)
    """The event that it stands for."""
    people: tuple[Person, ...] = Field(default=(), exclude=True)
    """Everyone who asked for it or decided it."""

    def facet(self, name: str) -> Iterable[str]:
        """Return the values by which a filter of this name finds the row."""
        if name == "person":
            return (each for person in self.people for each in person.names)
        if name == NAME_LABEL:
            return (labels.naming(person.name) for person in self.people)
        return [getattr(self, name)]


R = TypeVar("R", bound=Row)
R_co = TypeVar("R_co", bound=Row, covariant=True)


class Reader(Protocol[R_co]):
    """Makes one log's rows. A row also says how things ended, so it is finished long after it is begun."""

    def read(self, moment: Moment) -> None: ...

    def finished(self, thread: Thread, kept: Thread | None) -> Iterable[tuple[int, R_co]]:
        """Give up the rows that `kept` has nothing more for, or else all. Each comes after its rank."""


@dataclass(frozen=True)
class Report(Generic[R]):
    reader: Callable[[], Reader[R]]

    def __call__(self, log: History) -> list[R]:
        """Return the rows of a log that is in memory."""
        reader, thread = self.reader(), None
        for moment in log.moments():
            reader.read(moment)
            thread = moment.after
        return [row for _, row in reader.finished(thread, None)] if thread else []


@dataclass(frozen=True)
class Filter:
    period: Period = field(default_factory=Period)
    wanted: Mapping[str, Collection[str]] = field(default_factory=dict)
    """By facet, the values of which a row must have one, in any case. With none, any will do."""

    def passes(self, row: Row) -> bool:
        return row.at in self.period and all(
            _folded(values) & _folded(row.facet(name)) for name, values in self.wanted.items() if values
        )


def _folded(values: Iterable[str]) -> set[str]:
    return {value.strip().casefold() for value in values}


async def rows_of(
    store: Store, thread_id: str, report: Report[R], chosen: Filter, is_new: IsNew
) -> AsyncGenerator[R, None]:
    """Yield the rows for a log's own events. One that cannot be read and folded to its end gives none."""
    reader, spool = report.reader(), None
    rows: Iterable[R] = ()
    async with AsyncExitStack() as stack:
        with skippable(thread_id):
            is_own = await own_events(store, thread_id, is_new)
            async for moments, kept in await stack.enter_async_context(aclosing(pages(store, thread_id))):
                with interpreting(thread_id):
                    for moment in moments:
                        reader.read(moment)
                    finished = reader.finished(moments[-1].after, kept)
                    found = [(rank, row) for rank, row in finished if is_own(row.seq) and chosen.passes(row)]
                if kept and spool is None:
                    spool = stack.enter_context(Spool[R]())
                if spool:
                    for rank, row in found:
                        spool.add(row, rank)
                if kept is None:
                    rows = spool or [row for _, row in found]
        for row in rows:
            yield row


async def every_row(
    store: Store, report: Report[R], chosen: Filter, progress: Progress, *, label: str = ""
) -> AsyncGenerator[R, None]:
    """Yield a report's rows thread by thread, beginning with the longest idle."""
    async with aclosing(active_threads(store, chosen.period.since, progress, label=label)) as threads:
        async for thread_id, is_new in threads:
            async with aclosing(rows_of(store, thread_id, report, chosen, is_new)) as rows:
                async for row in rows:
                    yield row


async def oldest_first(rows: AsyncIterator[R], render: Callable[[R], str]) -> AsyncGenerator[str, None]:
    with Spool[str]() as spool:
        async for row in rows:
            spool.add(render(row), row.at.timestamp())
        for line in spool:
            yield line
