"""Built-in tools that pass work to another agent: for good, or as a task."""

import inspect
from typing import Any

from sayso.agent import Agent
from sayso.core.events import Assignment, ChildStarted, Event, HandedOff, ToolFinished
from sayso.core.text import digest
from sayso.pipeline import Pipeline, inputs_of
from sayso.prompts.library import Prompts
from sayso.runtime.built_ins.desk import BuiltInContext, built_in
from sayso.tools.tool import Tool


async def hand_off(ctx: BuiltInContext, to: str, reason: str, context: str) -> Event:
    call = ctx.call
    others = (other for other in ctx.thread.calls.values() if other.id != call.id)
    # Their results would reach an agent that never made them, or nobody.
    if any(other.outcome is None or other.finished_seq > call.seen for other in others):
        return ToolFinished(call=call.id, status="busy")
    return HandedOff(call=call.id, to=to, reason=reason, context=context)


def as_tool(agent: Agent, render: Prompts) -> Tool[..., Any]:
    is_pipeline = isinstance(agent, Pipeline)

    async def delegate(ctx: BuiltInContext, **values: Any) -> Event:
        inputs = ctx.action.inputs  # Each stage validates its share again.
        assignment = Assignment(
            agent=agent.name, task=inputs.get("task", ""), inputs=inputs if is_pipeline else {}
        )
        # A fork shares its original's keys, and must not share its children.
        child = f"agent:{agent.name}:{digest(ctx.thread.id + ctx.key)}"
        return ChildStarted(call=ctx.call.id, action=ctx.action, child=child, assignment=assignment)

    ctx = inspect.Parameter("ctx", inspect.Parameter.KEYWORD_ONLY)
    delegate.__name__ = agent.name
    delegate.__signature__ = inspect.Signature([ctx, *inputs_of(agent)])  # type: ignore[attr-defined]
    return built_in(
        delegate, render("pipeline" if is_pipeline else "delegate", agent=agent, stages=agent.tool_names)
    )
