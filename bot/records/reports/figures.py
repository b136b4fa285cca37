"""How each gate has fared: what people decided, and how long they took."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from statistics import median
from typing import Literal

from sayso.core import events as e
from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.thread import Thread
from sayso.records.history import History
from sayso.records.reports.report import Row

Ending = Literal["approved", "edited", "rejected", "expired", "withdrawn", "open"]
_GATED = ("approval", "external", "draft")


class Asked(Row):
    """A request for approval, through all its stages and edits. It is dated by its first card."""

    tool: str
    ending: Ending
    took: timedelta | None


def asked(log: History) -> Iterator[Asked]:
    thread, opened = log.thread, dict[str, e.HumanRequested]()
    latest: dict[str, RequestState] = {}
    closed = {(each.request, each.revision): each for each in log.events if isinstance(each, e.RequestClosed)}
    for event in log.events:
        if isinstance(event, e.HumanRequested) and event.request.kind in _GATED:
            opened.setdefault(event.request.id, event)
            latest[event.request.id] = thread.approvals.requests[event.request.key]
    for request_id, first in opened.items():
        last = latest[request_id].request
        ending = _ending(thread, latest[request_id])
        is_decided = ending in ("approved", "edited", "rejected")
        yield Asked(
            at=first.at,
            seq=first.seq,
            tool=last.action.tool if last.action else "",
            ending=ending,
            took=max(closed[last.key].at - first.at, timedelta()) if is_decided else None,
        )


class HandedOver(Row):
    """A hand-over, with the wait for its first reply."""

    took: timedelta | None
    is_open: bool


def handed_over(log: History) -> Iterable[HandedOver]:
    if not any(each.request.kind == "handover" for each in log.events if isinstance(each, e.HumanRequested)):
        return ()  # This spares most logs a second fold.
    found: dict[RequestKey, HandedOver] = {}
    for moment in log.moments():
        was, now, event = moment.before.handover, moment.after.handover, moment.event
        if now and now.request:
            row = found.get(now.request) or HandedOver(at=event.at, seq=event.seq, took=None, is_open=True)
            if row.took is None and not now.is_owed:
                row = row.model_copy(update={"took": max(event.at - row.at, timedelta())})
            found[now.request] = row
        elif was and was.request:
            found[was.request] = found[was.request].model_copy(update={"is_open": False})
    return found.values()


def requests(log: History) -> Iterator[Asked | HandedOver]:
    yield from asked(log)
    yield from handed_over(log)


def _ending(thread: Thread, last: RequestState) -> Ending:
    call = thread.calls.by_id.get(last.request.call)
    match last.closure:
        case "approved" if not last.request.policy.then:
            return "edited" if call and call.edits else "approved"
        case "rejected" | "expired":
            return last.closure
        case None:
            return "open"
    return "open" if call and call.phase == "proposed" else "withdrawn"  # Its next card may be on the way.


@dataclass
class Figures:
    counts: Counter[Ending] = field(default_factory=Counter)
    waits: list[timedelta] = field(default_factory=list)

    def share(self, ending: Ending) -> float | None:
        """Of the requests that were decided or expired."""
        ended = len(self.waits) + self.counts["expired"]
        return self.counts[ending] / ended if ended else None

    @property
    def median(self) -> timedelta | None:
        return timedelta(seconds=median(map(timedelta.total_seconds, self.waits))) if self.waits else None

    @property
    def ninetieth(self) -> timedelta | None:
        """The time within which nine in ten were decided."""
        return sorted(self.waits)[math.ceil(len(self.waits) * 9 / 10) - 1] if self.waits else None


def figures(requests: Iterable[Asked]) -> tuple[Figures, dict[str, Figures]]:
    """Return the figures in all, and those of each tool, the most asked about first."""
    total, tools = Figures(), defaultdict[str, Figures](Figures)
    for request in requests:
        for each in (total, tools[request.tool]):
            each.counts[request.ending] += 1
            each.waits += [] if request.took is None else [request.took]
    return total, dict(sorted(tools.items(), key=lambda item: (-item[1].counts.total(), item[0])))


def desk_figures(handovers: Sequence[HandedOver]) -> Figures:
    """Count one that got a reply as approved, and one that ended without any as expired."""
    return Figures(
        Counter("approved" if h.took is not None else "open" if h.is_open else "expired" for h in handovers),
        [each.took for each in handovers if each.took is not None],
    )
