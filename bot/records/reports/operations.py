"""What operators have done to threads and to the whole deployment, and through what."""

from collections.abc import AsyncIterator, Iterator
from datetime import datetime

from sayso.core import events as e
from sayso.core.people import DIRECT, Person
from sayso.core.thread import Thread
from sayso.records.history import Progress
from sayso.records.paging import Moment
from sayso.records.reports.report import Filter, Report, Row, every_row
from sayso.runtime import operation_log
from sayso.runtime.operations import VIA
from sayso.store.protocol import Store


class Entry(Row):
    """Something that an operator did."""

    operation: str
    """`pause`, `resume`, `cancel`, `fork`, `halt`, `lift`, `export`, `import` or `forget`."""
    thread: str
    person: str
    person_name: str
    via: str
    """`console`, `api`, `slack`, or `cli:` and the account that ran the command."""
    detail: str


async def operations(store: Store, chosen: Filter, progress: Progress) -> AsyncIterator[Entry]:
    for each in await operation_log.read(store):
        if chosen.passes(entry := _entry(each.at, "", 0, each.action, each.by, each.via, each.detail)):
            yield entry
    async for entry in every_row(store, Report(_Reader), chosen, progress):
        yield entry


class _Reader:
    def __init__(self) -> None:
        self._events: list[e.Event] = []

    def read(self, moment: Moment) -> None:
        if _operation(moment.event, is_in_child=False):
            self._events.append(moment.event)

    def finished(self, thread: Thread, kept: Thread | None) -> Iterator[tuple[int, Entry]]:
        for event in () if kept else self._events:  # Only its end tells a child from the fork of one.
            if operation := _operation(event, thread.parent is not None):
                yield event.seq, _entry(event.at, thread.id, event.seq, *operation)


def _operation(event: e.Event, is_in_child: bool) -> tuple[str, Person, str, str] | None:
    match event:
        # A parent passes its pauses and its stops on to its children, with no `via` of their own.
        case e.Paused() if event.via or not is_in_child:
            return "pause", event.author, event.via, event.text
        case e.Resumed() if event.via or not is_in_child:
            return "resume", event.author, event.via, ""
        case e.Forked():
            return "fork", event.author, event.via, f"of {event.of}"
        case e.MessageReceived(intent="stop") if VIA in event.origin or (
            event.via == DIRECT and not is_in_child
        ):
            return "cancel", event.author, event.origin.get(VIA, ""), ""
    return None


def _entry(at: datetime, thread: str, seq: int, operation: str, by: Person, via: str, detail: str) -> Entry:
    return Entry(
        at=at,
        operation=operation,
        thread=thread,
        seq=seq,
        people=(by,),
        person=by.id,
        person_name=by.name,
        via=via,
        detail=detail,
    )
