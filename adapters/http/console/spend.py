"""What was spent on each recent day, from the tallies that budgets are held to."""

import asyncio
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self

from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import EVERYONE, day_of

_DAYS = 30
_LEAST_SCALE = 0.04
_GRID_STEPS = 4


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
        """Round amounts for the chart's lines, from zero to at least the dearest day."""
        most = max(_LEAST_SCALE, *(day.usd for day in self.days))
        unit = 10.0 ** math.floor(math.log10(most / _GRID_STEPS))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times * _GRID_STEPS >= most)
        return [step * line for line in range(math.ceil(most / step) + 1)]
