"""What the model has been used for, and at what cost."""

from collections.abc import Iterator
from datetime import datetime

from pydantic import BaseModel

from sayso.core.context.messages import Usage
from sayso.core.events import ModelReplied, ModelStarted, Summarised
from sayso.core.thread import Thread
from sayso.records.history import Period, Progress
from sayso.records.paging import Moment
from sayso.records.reports.report import Filter, Report, Row, every_row
from sayso.store.catalogue import SETUPS
from sayso.store.damage import skippable
from sayso.store.protocol import Store


class Total(BaseModel):
    agent: str
    model: str
    prompt_version: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced_calls: int = 0

    def add(self, used: Usage) -> None:
        self.input_tokens += used.input_tokens
        self.output_tokens += used.output_tokens
        self.usd = round(self.usd + (used.usd or 0), 9)
        self.calls += 1
        self.unpriced_calls += used.usd is None


class _Answered(Row):
    """A model call that was answered. It is dated by its start."""

    agent: str
    setup: str
    used: Usage


class _Reader:
    def __init__(self) -> None:
        self._started: dict[str, tuple[datetime, str, str]] = {}
        self._rows: list[_Answered] = []

    def read(self, moment: Moment) -> None:
        match event := moment.event:
            case ModelStarted():
                self._started[event.id] = event.at, moment.before.agent, event.setup
            case ModelReplied() | Summarised() if event.attempt in self._started:
                at, agent, setup = self._started.pop(event.attempt)
                self._rows.append(_Answered(at=at, seq=event.seq, agent=agent, setup=setup, used=event.usage))

    def finished(self, thread: Thread, kept: Thread | None) -> Iterator[tuple[int, _Answered]]:
        rows, self._rows = self._rows, []
        return ((row.seq, row) for row in rows)


async def usage(store: Store, period: Period, progress: Progress) -> list[Total]:
    """Total the answered model calls that began in the period, the most expensive first."""
    totals: dict[tuple[str, str, str], Total] = {}
    versions: dict[str, tuple[str, str]] = {}
    async for call in every_row(store, Report(_Reader), Filter(period), progress):
        if call.setup not in versions:
            versions[call.setup] = await _version(store, call.setup)
        model, prompt = versions[call.setup]
        empty = Total(agent=call.agent, model=model, prompt_version=prompt)
        totals.setdefault((call.agent, model, prompt), empty).add(call.used)
    return sorted(totals.values(), key=lambda total: (-total.usd, -total.calls, total.agent))


async def _version(store: Store, digest: str) -> tuple[str, str]:
    with skippable(SETUPS.name(digest)):
        if setup := await SETUPS.at(digest).get(store):
            return setup.model, setup.prompt_version
    return "unknown", "unknown"
