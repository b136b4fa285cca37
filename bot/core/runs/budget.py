"""Budgets, and the other limits that can stop a run before its next model call."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Literal, NamedTuple

from sayso.core.context.messages import Usage
from sayso.core.events import Spend
from sayso.core.runs.state import Run

ERRORS_IN_A_ROW = 3
NOMINAL_USD_PER_TOKEN = 1e-6


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Limits on an agent. The first three are for one run. One left out is taken from the settings.

    Args:
        steps: Model calls in a run. Each stage of a pipeline counts as one.
        usd: Dollars in a run.
        tokens: Tokens in a run, in and out.
        usd_per_day: Dollars in a UTC day. It counts only this agent's spend, and takes the place of
            `SAYSO_USD_PER_DAY`, which counts that of all agents.
        usd_per_person_per_day: Dollars in a UTC day for one requester. An outsider never gets more than
            `SAYSO_USD_PER_OUTSIDER_PER_DAY`.
    """

    steps: int | None = None
    usd: float | None = None
    tokens: int | None = None
    usd_per_day: float | None = None
    usd_per_person_per_day: float | None = None

    def __post_init__(self) -> None:
        for name in (field.name for field in fields(self)):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, int | float) and value > 0):
                raise ValueError(f"Budget({name}={value!r}) must be a number above zero, or left out.")

    def over(self, defaults: "Budget") -> "Budget":
        return Budget(**{f.name: getattr(self, f.name) or getattr(defaults, f.name) for f in fields(self)})


@dataclass(frozen=True)
class Obstacle:
    kind: Literal["budget", "daily_budget", "errors"]
    detail: str
    worth_asking: bool
    """A person's yes would let the run go on."""


class Daily(NamedTuple):
    """One of the daily budgets that a run spends from."""

    name: str
    spent: float
    limit: float | None


def charge(usage: Usage) -> float:
    """Return a call's cost for budgets. With an unknown price, tokens stand in, so spend stays bounded."""
    return usage.tokens * NOMINAL_USD_PER_TOKEN if usage.usd is None else usage.usd


def obstacle(run: Run, budget: Budget, own: Budget, daily: Iterable[Daily]) -> Obstacle | None:
    """Return the limit that a run has hit, if any. `budget` is shared with its parents, and `own` is not."""
    if run.model_fault:
        return Obstacle("errors", run.model_fault, worth_asking=False)
    if not run.past_daily_budget:
        for whose, spent, limit in daily:
            if limit and spent >= limit:
                detail = f"{whose} of {_dollars(limit)} is spent, until midnight UTC."
                return Obstacle("daily_budget", detail, worth_asking=False)
    if len(run.errors) >= ERRORS_IN_A_ROW:
        detail = f"{len(run.errors)} tool calls in a row have failed. The last was {run.errors[-1][:500]}"
        return Obstacle("errors", detail, worth_asking=True)
    if spent_up := _spent_up(run, budget, run.inherited) or _spent_up(run, own, Spend()):
        return Obstacle("budget", f"This run has used its budget of {spent_up}.", worth_asking=True)
    return None


def _spent_up(run: Run, budget: Budget, before: Spend) -> str | None:
    if budget.steps and before.steps + run.steps >= budget.steps:
        return f"{budget.steps} model calls"
    if budget.tokens and before.tokens + run.tokens >= budget.tokens:
        return f"{budget.tokens:,} tokens"
    if budget.usd and before.usd + run.usd >= budget.usd:
        return _dollars(budget.usd) if run.priced else f"{budget.usd / NOMINAL_USD_PER_TOKEN:,.0f} tokens"
    return None


def _dollars(amount: float) -> str:
    return f"${amount:,.2f}" if amount >= 0.01 else f"${amount:g}"
