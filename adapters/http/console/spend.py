"""The page of what the model has cost."""

import asyncio
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from aiohttp import web

from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.visitors import Route
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import EVERYONE, day_of

_DAYS = 30
_LEAST_SCALE = 0.04
_GRID_STEPS = 4


class Spend:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame

    def routes(self) -> list[Route]:
        return [Route("GET", "/spend", self._show, "auditor")]

    async def _show(self, request: web.Request) -> web.Response:
        spending = await Spending.of(self._runtime)
        return await self._frame.page(
            request, "spend", spending=spending, limit=self._runtime.limits.usd_per_day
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
        now, agents = runtime.now(), list(runtime.bot.agents)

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
