"""Run an app's hooks, and turn their decisions into events."""

import asyncio
from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

from sayso.core.approvals import handover
from sayso.core.calls.state import Call
from sayso.core.context.state import Result
from sayso.core.context.transcript import entries
from sayso.core.events import Event, HandoverAsked, HookPoint, HookRan
from sayso.core.runs.state import Run
from sayso.core.steps import AfterTurn
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal
from sayso.runtime.request_builder import RequestBuilder
from sayso.runtime.resolved_agent import ResolvedAgent
from sayso.runtime.runtime import log
from sayso.runtime.steps import attachments
from sayso.tools import user_code
from sayso.tools.context import Context
from sayso.tools.hooks import DECISIONS

_GUARDS = ("before_tool", "after_tool")
_HAS_A_RESULT = ("ok", "unfinished")


async def run_hooks(
    journal: Journal, point: HookPoint, ctx: Context, subject: str = "", **values: Any
) -> list[HookRan]:
    """Run the hooks of one point in order, and return an event for each.

    A guard that vetoes or fails is the last to run. Each hook sees the result as the one before left it.
    """
    ran: list[HookRan] = []
    for function, seconds in _hooked(journal, subject).hooks(point):
        # Copied, so that no hook can change what was approved.
        given = {name: deepcopy(value) if name == "arguments" else value for name, value in values.items()}
        decision, text = await _decision(journal, point, function, seconds, {**given, "ctx": ctx})
        name = getattr(function, "__name__", type(function).__name__)
        ran.append(HookRan(point=point, name=name, subject=subject, decision=decision, text=text))
        if decision == "replace":
            values["result"] = text
        if point in _GUARDS and decision in ("veto", "failed"):
            break
    return ran


async def after_turn(journal: Journal, step: AfterTurn) -> None:
    run, subject = step.run, str(step.run.id)
    ran = await run_hooks(
        journal, "after_turn", context_of(journal, run), subject, answer=run.answer, status=run.ended
    )
    await journal.decide(step, lambda _: ran or [HookRan(point="after_turn", name="", subject=subject)])


def is_prepared(journal: Journal, thread: Thread) -> bool:
    """Whether every hook that must come before the next model call has run."""
    prepared = thread.model.prepared or not journal.agent.hooks("before_model")
    return prepared and not unchecked(journal, thread)


async def prepare(journal: Journal, run: Run, builder: RequestBuilder) -> Sequence[Event]:
    """Run the hooks that are next due before a model call."""
    thread, ctx = journal.thread, context_of(journal, run)
    for call in unchecked(journal, thread):
        assert call.action is not None
        assert call.outcome is not None
        about = {"tool": call.action.tool, "arguments": call.action.arguments, "result": call.outcome.text}
        return await run_hooks(journal, "after_tool", ctx, call.id, **about)
    ran = await run_hooks(journal, "before_model", ctx, messages=builder.transcript(thread, journal.images))
    rule = next((hook for hook in ran if hook.decision == "handover"), None)
    if rule is None or not handover.is_open_to_agent(thread):
        return ran
    return [*ran, HandoverAsked(summary=rule.text or f"The rule {rule.name} has handed this over.")]


def unchecked(journal: Journal, thread: Thread) -> list[Call]:
    """Return the calls whose results the `after_tool` hooks must see before the model does."""
    if not journal.agent.hooks("after_tool"):
        return []
    new = (
        entry.call.id for entry in entries(thread)[len(thread.context.history) :] if isinstance(entry, Result)
    )
    calls = (thread.calls.by_id[call_id] for call_id in dict.fromkeys(new))
    return [
        c for c in calls if c.action and c.outcome and c.outcome.status in _HAS_A_RESULT and not c.checked
    ]


def context_of(journal: Journal, run: Run) -> Context:
    """Return the `ctx` for a callback that belongs to a run, and not to one call."""
    thread_id = journal.thread.id
    return Context(
        requester=run.acting_for,
        approvers=(),
        thread_id=thread_id,
        idempotency_key=digest(f"{thread_id}:{run.id}"),
        deps=journal.runtime.resources.deps,
        files=attachments.shared(journal, until=journal.thread.seq),
    )


def _hooked(journal: Journal, subject: str) -> ResolvedAgent:
    """Return whose hooks apply. A pipeline has its caller's, or a vetoed tool could run as a stage."""
    parent = journal.thread.parent
    if parent and journal.thread.runs.stage:
        return journal.runtime.agent(parent.caller)
    call = journal.thread.calls.by_id.get(subject)  # An undo may come after a handoff.
    return journal.runtime.agent(call.agent) if call and call.undoes else journal.agent


async def _decision(
    journal: Journal, point: HookPoint, function: Callable[..., Any], seconds: float, values: dict[str, Any]
) -> tuple[Any, str]:
    runtime = journal.runtime
    try:
        async with asyncio.timeout(seconds):
            answer = await user_code.call(function, values)
        if answer is None:
            return "pass", ""
        if not isinstance(answer, DECISIONS[point]):
            allowed = ", ".join(kind.__name__ for kind in DECISIONS[point])
            raise TypeError(f"It may return {allowed} or None, and not a {type(answer).__name__}.")
        text = runtime.result_excerpt()(str(answer.text))  # type: ignore[attr-defined]
        return type(answer).__name__.lower(), text
    except Exception as error:
        log.warning("%s: a `%s` hook failed.", journal.thread.id, point, exc_info=error)
        return "failed", type(error).__name__
