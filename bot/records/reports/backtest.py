"""Put past calls before today's policies. It consults `when` and `by`, runs no tool and writes nothing."""

from dataclasses import replace
from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel

from sayso.core.approvals.requests import Action, Policy, Request
from sayso.core.calls.state import Call
from sayso.core.events import HumanRequested, ToolCleared, ToolStarted
from sayso.core.steps import RunTool
from sayso.core.thread import Thread
from sayso.errors import SetupError
from sayso.records.history import Moment, Period, Progress, scan
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.gate import gate
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.store.damage import skippable
from sayso.store.threads import interpreting


class Treatment(BaseModel):
    verdict: Literal["asked", "let_through", "refused"]
    by: list[str] = []
    quorum: int = 0
    reason: str = ""
    """Why it is refused."""


class Trial(BaseModel):
    at: datetime
    thread: str
    tool: str
    arguments: dict[str, Any]
    then: Treatment
    decision: str
    """How the request ended, where there was one."""
    decided_by: str
    now: Treatment
    changed: bool


async def backtest(runtime: Runtime, period: Period, progress: Progress) -> list[Trial]:
    """Judge each call of the period as the model first proposed it, oldest first."""
    trials = []
    async for thread, moments in scan(runtime.store, period, progress):
        reviews = []
        with skippable(thread.id), interpreting(thread.id):
            reviews = [
                (moment, *first, _then(thread, moment, first[1]))
                for moment in moments
                if (first := _first_review(moment))
            ]
        for moment, call, action, (then, decision, decided_by) in reviews:
            now = await _now(runtime, moment.before, call.id, action)
            trials.append(
                Trial(
                    at=moment.event.at,
                    thread=thread.id,
                    tool=action.tool,
                    arguments=action.arguments,
                    then=then,
                    decision=decision,
                    decided_by=decided_by,
                    now=now,
                    changed=now != then,
                )
            )
    return sorted(trials, key=lambda trial: trial.at)


def _first_review(moment: Moment) -> tuple[Call, Action] | None:
    event = moment.event
    review = (
        event.request if isinstance(event, HumanRequested) and event.request.kind == "approval" else event
    )
    if not isinstance(review, Request | ToolCleared | ToolStarted) or review.action is None:
        return None
    call = moment.before.calls.by_id[review.call]
    return None if call.action else (call, review.action)


def _then(thread: Thread, moment: Moment, action: Action) -> tuple[Treatment, str, str]:
    event = moment.event
    if isinstance(event, HumanRequested):
        state = thread.approvals.requests[event.request.key]
        return _asked(state.request.policy), state.closure or "pending", state.deciders
    if isinstance(event, ToolStarted) and event.granted:
        grant = moment.before.approvals.grants[action.tool]
        policy = thread.approvals.requests[grant.request].request.policy
        return _asked(policy), "allowed beforehand", grant.by.label
    return Treatment(verdict="let_through"), "", ""


async def _now(runtime: Runtime, thread: Thread, call_id: str, action: Action) -> Treatment:
    """Judge a call by today's policy. It uses the worker's own gate, so that the two cannot differ."""
    journal = Journal(runtime, thread.id)
    # With its action, so that a generated default, such as today's date, is judged as it was then.
    journal.thread, call = thread, replace(thread.calls.by_id[call_id], action=action)
    if action.tool not in journal.agent.tools and journal.agent.is_incomplete:
        raise SetupError(
            f"An MCP server has not listed its tools, so {action.tool} cannot be judged: start it."
        )
    step = RunTool(
        call, False, outsider=thread.audience.outsider, exposed=thread.audience.exposed, grant=None
    )
    try:
        policy = next(iter((await gate(await Invocation.of(journal, call), step)).stages), None)
    except Refused as error:
        return Treatment(verdict="refused", reason=f"{error.status}: {error}".removesuffix(": "))
    if policy is None:
        return Treatment(verdict="let_through")
    return _asked(policy) if policy.by else Treatment(verdict="refused", reason="no_approver")


def _asked(policy: Policy) -> Treatment:
    return Treatment(verdict="asked", by=sorted(policy.by), quorum=policy.quorum)
