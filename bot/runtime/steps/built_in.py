"""Perform a call of a built-in tool, which is one decision."""

from sayso.core.events import ChildStarted, Event, HandedOff, ToolCleared
from sayso.core.people import DIRECT
from sayso.core.steps import RunTool
from sayso.core.thread import Thread
from sayso.runtime.built_ins.desk import BuiltInContext
from sayso.runtime.steps.admitting import works_with
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.runtime.steps.requests import ask
from sayso.tools import questions
from sayso.tools.context import ToolError


async def run(invocation: Invocation, step: RunTool) -> None:
    journal, call = invocation.journal, step.call
    event = (
        await _event(invocation, step)
        if step.may_start
        else ToolCleared(call=call.id, action=invocation.action)
    )
    if isinstance(event, HandedOff | ChildStarted):
        name = event.to if isinstance(event, HandedOff) else event.assignment.agent
        for person in call.askers:
            if not await works_with(journal, journal.runtime.bot.agents[name], person):
                raise Refused("not_allowed")
    await journal.decide(step, lambda _: [event])


async def _event(invocation: Invocation, step: RunTool) -> Event:
    journal, runtime = invocation.journal, invocation.journal.runtime
    ctx = BuiltInContext(
        thread=journal.thread,
        call=step.call,
        action=invocation.action,
        key=invocation.context.idempotency_key,
        store=runtime.store,
        render=journal.agent.render,
        now=runtime.now(),
        result_chars=journal.agent.result_chars,
    )
    try:
        event: Event = await runtime.retry_store(lambda: invocation.tool(ctx=ctx, **invocation.values))
    except ToolError as error:
        raise Refused("tool_error", str(error)) from None
    return event


async def ask_question(invocation: Invocation, step: RunTool) -> None:
    journal, call = invocation.journal, step.call
    try:
        question, policy = invocation.tool(**invocation.values)
    except ValueError as error:
        raise Refused("invalid_arguments", str(error)) from None
    about = {"call": call.id, "question": question}
    if policy.by != (questions.REQUESTER,):
        detail = "The answer may be passed on to an outsider." if step.exposed else ""
        await ask(journal, step, "question", policy, detail=detail, **about)
    elif journal.thread.draft_policy or _is_unattended(journal.thread):
        # Where answers are drafts, a question would reach them without having been approved.
        raise Refused("ask_in_answer")
    else:
        policy = policy.model_copy(update={"by": (call.requester.id,)})
        await ask(journal, step, "question", policy, places=[journal.thread.place], **about)


def _is_unattended(thread: Thread) -> bool:
    """A schedule or a webhook started it in a channel, and will answer nothing there."""
    return bool(thread.last_message and thread.last_message.via and thread.place.adapter != DIRECT)
