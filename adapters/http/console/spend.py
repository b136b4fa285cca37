"""The page of what the model has cost."""

import asyncio
import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from aiohttp import web

from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.visitors import Route
from sayso.core import events
from sayso.core.context.messages import Usage
from sayso.core.runs.budget import charge
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import EVERYONE, day_of

_DAYS = 30
_LEAST_SCALE = 0.04
_GRID_STEPS = 4


class Spend:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        frame.templates.filters["spent"] = _spent

    def routes(self) -> list[Route]:
        return [Route("GET", "/spend", self._show, "auditor")]

    async def _show(self, request: web.Request) -> web.Response:
        spending = await Spending.of(self._runtime)
        return await self._frame.page(
            request, "spend", spending=spending, limit=self._runtime.limits.usd_per_day
        )


def _spent(threads: Sequence[Thread]) -> events.Spend:
    """Add up what some threads have spent themselves. Tokens of unknown price get a nominal one."""
    own = [thread.runs.own_spend for thread in threads]
    nominal = charge(Usage(input_tokens=sum(thread.runs.unpriced_tokens for thread in threads)))
    return events.Spend(
        steps=sum(each.steps for each in own),
        tokens=sum(each.tokens for each in own),
        usd=sum(each.usd for each in own) + nominal,
    )


class Day(NamedTuple):
    at: datetime
    usd: float
    by_agent: list[float]


@dataclass(frozen=True)
class Spending:
    agents: list[str]
    days: list[Day]
    """Today is the last."""

    @classmethod
    async def of(cls, runtime: Runtime) -> Self:
        now, agents = runtime.now(), list(runtime.bot.own_agents)

        async def day(at: datetime) -> Day:
            spenders = [EVERYONE, *(f"agent:{name}" for name in agents)]
            usd, *by_agent = await runtime.store.totals(day_of(at), spenders)
            return Day(at, usd, by_agent)

        dates = (now - timedelta(days=ago) for ago in reversed(range(_DAYS)))
        return cls(agents, await asyncio.gather(*map(day, dates)))

    @property
    def grid(self) -> list[float]:
        """Round amounts for the chart's lines, from zero to at least the costliest day."""
        most = max(_LEAST_SCALE, *(day.usd for day in self.days))
        unit = 10.0 ** math.floor(math.log10(most / _GRID_STEPS))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times * _GRID_STEPS >= most)
        return [step * line for line in range(math.ceil(most / step) + 1)]
