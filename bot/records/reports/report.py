"""What the reports share: a report turns one log into rows, and a filter chooses among them."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from dataclasses import dataclass, field
from datetime import datetime
from typing import TypeVar

from pydantic import BaseModel, Field

from sayso.core import labels
from sayso.core.people import Person
from sayso.records.history import History, Period, Progress, logs
from sayso.records.spool import Spool
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.store.threads import interpreting

NAME_LABEL = "name_label"
"""The facet that finds people by name. Its values are `labels.naming`, so it matches as the index does."""

_LONG_LOG = 300
"""A log with more events than this is folded off the event loop."""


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
Report = Callable[[History], Iterable[R]]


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


async def rows_of(report: Report[R], log: History, own: Collection[int], chosen: Filter) -> list[R]:
    """Return the rows for a log's own events. A log that cannot be folded is skipped."""

    def work() -> list[R]:
        with skippable(log.id), interpreting(log.id):
            return [row for row in report(log) if row.seq in own and chosen.passes(row)]
        return []

    return await asyncio.to_thread(work) if len(log.events) > _LONG_LOG else work()


async def every_row(
    store: Store, report: Report[R], chosen: Filter, progress: Progress, *, label: str = ""
) -> AsyncGenerator[R, None]:
    """Yield a report's rows thread by thread, beginning with the longest idle."""
    async with aclosing(logs(store, chosen.period.since, progress, label=label)) as every_log:
        async for log, own in every_log:
            for row in await rows_of(report, log, own, chosen):
                yield row


async def oldest_first(rows: AsyncIterator[R], render: Callable[[R], str]) -> AsyncGenerator[str, None]:
    with Spool() as spool:
        async for row in rows:
            spool.add(render(row), row.at.timestamp())
        for line in spool:
            yield line
