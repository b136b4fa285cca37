"""What operators have done to threads and to the whole deployment, and through what."""

from datetime import datetime

from pydantic import BaseModel

from sayso.core import events as e
from sayso.core.people import DIRECT, Person
from sayso.records.history import Period, Progress, scan
from sayso.runtime import operation_log
from sayso.runtime.operations import VIA
from sayso.store.protocol import Store


class Entry(BaseModel):
    """One operation. Programs read it, so fields are only ever added, at the end."""

    at: datetime
    operation: str
    thread: str
    person: str
    person_name: str
    via: str
    detail: str


async def operations(store: Store, period: Period, progress: Progress) -> list[Entry]:
    """Return every operation of the period, oldest first."""
    whole = (each for each in await operation_log.read(store) if each.at in period)
    found = [_entry(each.at, "", each.action, each.by, each.via, each.detail) for each in whole]
    async for thread, moments in scan(store, period, progress):
        done = ((moment.event.at, _operation(moment.event, thread.parent is not None)) for moment in moments)
        found += [_entry(at, thread.id, *operation) for at, operation in done if operation]
    return sorted(found, key=lambda entry: entry.at)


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


def _entry(at: datetime, thread: str, operation: str, by: Person, via: str, detail: str) -> Entry:
    return Entry(
        at=at, operation=operation, thread=thread, person=by.id, person_name=by.name, via=via, detail=detail
    )
