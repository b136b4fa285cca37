"""How each gate has fared: what people decided, and how long they took."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import median
from typing import Literal

from sayso.core import events as e
from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import RequestState
from sayso.core.thread import Thread
from sayso.records.paging import Moment
from sayso.records.reports.report import Report, Row

Ending = Literal["approved", "edited", "rejected", "expired", "withdrawn", "open"]
_GATED = ("approval", "external", "draft")


class Asked(Row):
    """A request for approval, through all its stages and edits. It is dated by its first card."""

    tool: str
    ending: Ending
    took: timedelta | None


class HandedOver(Row):
    """A hand-over, with the wait for its first reply."""

    took: timedelta | None
    is_open: bool


class _Reader:
    def __init__(self) -> None:
        self._opened: dict[str, tuple[e.HumanRequested, RequestKey]] = {}
        """By a request's id, its first card and its latest revision."""
        self._closed: dict[RequestKey, datetime] = {}
        self._handovers: dict[RequestKey, HandedOver] = {}

    def read(self, moment: Moment) -> None:
        was, now, event, found = moment.before.handover, moment.after.handover, moment.event, self._handovers
        if isinstance(event, e.HumanRequested) and event.request.kind in _GATED:
            first, _ = self._opened.get(event.request.id, (event, None))
            self._opened[event.request.id] = first, event.request.key
        elif isinstance(event, e.RequestClosed):
            self._closed[event.request, event.revision] = event.at
        if now and now.request:
            row = found.get(now.request) or HandedOver(at=event.at, seq=event.seq, took=None, is_open=True)
            if row.took is None and not now.is_owed:
                row = row.model_copy(update={"took": max(event.at - row.at, timedelta())})
            found[now.request] = row
        elif was and was.request:
            found[was.request] = found[was.request].model_copy(update={"is_open": False})

    def finished(self, thread: Thread, kept: Thread | None) -> Iterator[tuple[int, Asked | HandedOver]]:
        live = kept.approvals.requests if kept else {}
        for first, key in [each for each in self._opened.values() if each[1] not in live]:
            del self._opened[key[0]]
            last = thread.approvals.requests[key]
            ending, action = _ending(thread, last), last.request.action
            is_decided = ending in ("approved", "edited", "rejected")
            took = max(self._closed[key] - first.at, timedelta()) if is_decided else None
            tool = action.tool if action else ""
            yield first.seq, Asked(at=first.at, seq=first.seq, tool=tool, ending=ending, took=took)
        self._closed = {key: at for key, at in self._closed.items() if key in live}
        for row in () if kept else self._handovers.values():
            yield row.seq, row


requests: Report[Asked | HandedOver] = Report(_Reader)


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
