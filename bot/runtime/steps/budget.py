"""Keep a run within its budget, and count what it spends."""

from contextlib import suppress
from datetime import datetime, timedelta

from sayso.core.approvals.requests import Policy
from sayso.core.context.messages import Usage
from sayso.core.events import RunFailed
from sayso.core.runs.budget import Budget, Daily, Obstacle, charge, obstacle
from sayso.core.runs.state import Run
from sayso.core.steps import CallModel
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal
from sayso.runtime.resolved_agent import ResolvedAgent
from sayso.runtime.steps.requests import NoApprover, approvers, ask
from sayso.tools.approval import approver_list

EVERYONE = "all"
OUTSIDERS = "outsiders"
DAYS_KEPT = 35


async def blocks_run(journal: Journal, step: CallModel) -> bool:
    """Whether a budget or repeated errors block the run. If so, a person is asked or the run fails."""
    runtime, run, shared = journal.runtime, step.run, _payer(journal).definition.budget
    day, counters = day_of(runtime.now()), spenders(journal.thread, run)
    everyone, agent, person, *outsiders = await runtime.retry_store(
        lambda: runtime.store.totals(day, counters)
    )
    today, own = agent if shared.usd_per_day else everyone, journal.agent.definition.budget
    budget = _with_defaults(journal, shared, run)
    daily = [
        Daily("The daily budget", today, budget.usd_per_day),
        Daily(f"The daily budget for {run.acting_for.label}", person, budget.usd_per_person_per_day),
        *(
            Daily("The daily budget for all outsiders", usd, runtime.limits.outsiders_usd_per_day)
            for usd in outsiders
        ),
    ]
    if why := obstacle(run, budget, own, daily):
        await _ask_or_fail(journal, step, why)
    return why is not None


async def count(journal: Journal, run: Run, attempt: str, usage: Usage) -> None:
    """Add a model call's cost to the day's counters, once for each attempt."""
    runtime, amounts = journal.runtime, dict.fromkeys(spenders(journal.thread, run), charge(usage))
    day, keep = day_of(runtime.now()), timedelta(days=DAYS_KEPT)
    await runtime.retry_store(lambda: runtime.store.count(day, attempt, amounts, keep=keep))


def day_of(moment: datetime) -> str:
    """Return the name under which a day's spending is counted."""
    return f"spend:{moment:%Y-%m-%d}"


def spenders(thread: Thread, run: Run) -> list[str]:
    """Return the counters that a run's model calls add to."""
    person = run.acting_for
    own = [EVERYONE, f"agent:{thread.payer}", f"person:{digest(person.account)}"]
    return own if person.is_member else [*own, OUTSIDERS]


def _payer(journal: Journal) -> ResolvedAgent:
    """Return the agent whose budget pays: for a child, that of the conversation."""
    parent = journal.thread.parent
    return journal.runtime.agent(parent.payer) if parent else journal.agent


def _with_defaults(journal: Journal, own: Budget, run: Run) -> Budget:
    limits = journal.runtime.limits
    budget = own.over(Budget(steps=limits.steps, usd=limits.usd, usd_per_day=limits.usd_per_day))
    if run.acting_for.is_member:
        return budget
    ceiling = limits.usd_per_outsider_per_day
    return Budget(usd_per_person_per_day=min(own.usd_per_person_per_day or ceiling, ceiling)).over(budget)


async def _ask_or_fail(journal: Journal, step: CallModel, why: Obstacle) -> None:
    # Failing the run would cancel its open requests, which nobody has asked for.
    if why.worth_asking or journal.thread.calls.open:
        named = approver_list(journal.agent.definition.escalate_to or _payer(journal).definition.escalate_to)
        with suppress(NoApprover):
            await ask(journal, step, why.kind, Policy(by=approvers(journal, named)), detail=why.detail)
            return
    await journal.decide(step, lambda _: [RunFailed(cause=why.kind, detail=why.detail)])
