"""A thread's events, each with the time since whatever it brings to an end."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from sayso.core import events as e

_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


class Moment(NamedTuple):
    event: e.Event
    took: timedelta | None


def moments(events: Iterable[e.Event]) -> Iterator[Moment]:
    began: dict[object, datetime] = {}
    for event in events:
        since = began.get(_ends(event))
        yield Moment(event, event.at - since if since else None)
        if subject := _begins(event):
            began[subject] = event.at


def _begins(event: e.Event) -> object:
    match event:
        case e.ModelStarted():
            return event.id
        case e.ToolStarted() | e.SleepStarted() | e.ChildStarted():
            return event.call
        case e.HumanRequested():
            return event.request.key
        case e.SendStarted():
            return event.delivery
        case e.Paused():
            return e.Paused
    return None


def _ends(event: e.Event) -> object:
    match event:
        case e.ModelReplied() | e.Summarised() | e.StepFailed():
            return event.attempt
        case e.ToolFinished() | e.ToolInDoubt() | e.ToolPending() | e.CalledBack() | e.ChildFinished():
            return event.call
        case e.HumanResponse() | e.RequestClosed():
            return event.request, event.revision
        case e.MessageSent():
            return event.delivery
        case e.Resumed():
            return e.Paused
    return None


def roughly(length: timedelta, decimals: int = 0) -> str:
    seconds = max(length.total_seconds(), 0)  # Workers' clocks differ.
    for unit, size in _UNITS:
        if seconds >= size:
            count = seconds / size
            return f"{round(count, decimals if count < 10 else 0):g} {unit}"
    return f"{seconds * 1000:.0f} ms"
