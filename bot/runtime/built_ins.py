"""The tools that Sayso itself gives a model: questions, sleep, cut results, other agents and memory.

None acts outside the store, so none needs a claim, and repeating one after a crash changes nothing. Each
function here returns the event that records its call. The tools' descriptions are prompt files.
"""

import inspect
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from datetime import datetime
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt

from sayso.agent import Agent, Bot
from sayso.core.approvals import handover
from sayso.core.approvals.requests import Action
from sayso.core.calls.state import Call
from sayso.core.context import memory
from sayso.core.context.memory_entry import Kind, Memory, Scope, Source
from sayso.core.context.transcript import last_time
from sayso.core.events import (
    Assignment,
    ChildStarted,
    Event,
    HandedOff,
    HandoverAsked,
    SleepStarted,
    ToolFinished,
)
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.pipeline import Pipeline, inputs_of
from sayso.prompts.library import Prompts
from sayso.runtime import clock
from sayso.store.catalogue import MEMORIES
from sayso.store.protocol import Store
from sayso.tools import questions
from sayso.tools.approval import approver_list
from sayso.tools.context import ToolError
from sayso.tools.durations import LONGEST
from sayso.tools.durations import duration as read_duration
from sayso.tools.tool import Tool, tool

CHANGE_MEMORY = ("remember", "forget")
"""What these do outlasts the thread, so they ask once it has read untrusted text."""
CARRIES_THE_MARK = "remember"
"""It runs even if nobody can be asked, since its memory then marks whoever recalls it."""
_ROOM_FOR_THE_FOOTER = 100
_ENTRIES_ON_A_SHELF = 500
_RECALLED_AT_ONCE = 15


@dataclass(frozen=True, kw_only=True)
class BuiltInContext:
    """The `ctx` of a built-in tool, which sees the thread and the store."""

    thread: Thread
    call: Call
    action: Action
    key: str
    """The call's idempotency key."""
    store: Store
    render: Prompts
    now: datetime
    result_chars: int
    is_unreviewed: bool
    """Untrusted text may have steered the call, and nobody could be asked about it."""

    def result(self, text: str, memories: tuple[str, ...] = ()) -> ToolFinished:
        """Return the event for a successful call."""
        return ToolFinished(call=self.call.id, status="ok", text=text, memories=memories)


def built_ins(agent: Agent, bot: Bot, render: Prompts) -> list[Tool[..., Any]]:
    """Return the built-in tools that an agent gets."""
    tools = [
        questions.question_tool(render(questions.NAME), approver_list(agent.may_ask)),
        _make_tool(fetch_result, render("fetch_result"), read_only=True),
        _make_tool(sleep, render("sleep")),
    ]
    if names := agent.handoff_names:
        docstring = render("hand_off", agents=[bot.agents[name] for name in names])
        tools.append(_make_tool(hand_off, docstring, to=Literal[tuple(names)]))
    if agent.hand_to:
        tools.append(_make_tool(hand_over, render(handover.TOOL)))
    if agent.memory:
        tools += [
            _make_tool(remember, render("remember")),
            _make_tool(recall, render("recall"), read_only=True),
            _make_tool(forget, render("forget")),
        ]
    return [*(_agent_as_tool(helper, render) for helper in agent.helpers), *tools]


@lru_cache  # A schema takes milliseconds to build, and a crash drill starts hundreds of workers.
def _make_tool(
    function: Callable[..., Awaitable[Event]], docstring: str, *, read_only: bool = False, **types: Any
) -> Tool[..., Any]:
    """Make a tool from a copy of `function`, since its description and types differ from agent to agent."""

    async def copy(**values: Any) -> Event:
        return await function(**values)

    signature = inspect.signature(function)
    parameters = [
        each.replace(annotation=types.get(name, each.annotation))
        for name, each in signature.parameters.items()
    ]
    copy.__name__, copy.__doc__ = function.__name__, docstring
    copy.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    return replace(tool(read_only=read_only, approval=False)(copy), built_in=True)


async def fetch_result(ctx: BuiltInContext, call_id: str, offset: NonNegativeInt = 0) -> Event:
    """Return a page of a result that was cut, or of the thread's decisions."""
    thread = ctx.thread
    call = thread.calls.by_id.get(call_id)
    if call_id == "decisions":
        whole = ctx.render("decisions", decided=thread.decided, discreet=thread.audience.exposed)
    elif (
        call
        and call.outcome
        and call.turn > thread.context.last_handoff
        and call.finished_seq <= ctx.call.seen
    ):
        # Only a result that the model was shown, for the `after_tool` hooks have yet to see a newer one.
        whole = call.outcome.text
    else:
        raise ToolError(ctx.render("fetched", text="", more=0, missing=True))
    end = offset + max(ctx.result_chars - _ROOM_FOR_THE_FOOTER, 1)
    return ctx.result(
        ctx.render("fetched", text=whole[offset:end], more=end < len(whole) and end, missing=False)
    )


async def sleep(ctx: BuiltInContext, duration: str = "", until: str = "") -> Event:
    if bool(duration) == bool(until):
        raise ToolError('Give either a duration, such as "3h", or until, such as "2030-01-31 09:00".')
    # The zone that the model last read, for someone in another may have written since.
    told = last_time(ctx.thread.context.history)
    zone = told.zone if told else ""
    try:
        end = clock.moment(until, zone) if until else ctx.now + read_duration(duration)
    except ValueError as error:
        raise ToolError(str(error)) from None
    if not ctx.now < end <= ctx.now + LONGEST:
        raise ToolError(
            f"{until!r} is not in the next ten years: it is now {clock.local_time(ctx.now, zone)}."
        )
    return SleepStarted(call=ctx.call.id, until=end)


async def hand_off(ctx: BuiltInContext, to: str, reason: str, context: str) -> Event:
    """Pass the conversation to another agent for good."""
    call = ctx.call
    others = (other for other in ctx.thread.calls.by_id.values() if other.id != call.id and not other.undoes)
    # Their results would reach an agent that never made them, or nobody.
    if any(other.outcome is None or other.finished_seq > call.seen for other in others):
        return ToolFinished(call=call.id, status="busy")
    return HandedOff(call=call.id, to=to, reason=reason, context=context)


async def hand_over(ctx: BuiltInContext, summary: Annotated[str, Field(min_length=1)]) -> Event:
    if not handover.is_open_to_agent(ctx.thread):
        raise ToolError(ctx.render("handover", kind="in_task" if ctx.thread.parent else "just_back"))
    return HandoverAsked(call=ctx.call.id, summary=summary)


def _agent_as_tool(agent: Agent, render: Prompts) -> Tool[..., Any]:
    """Make a tool that gives a task to an agent or a pipeline, in a child thread."""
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
    return _make_tool(
        delegate, render("pipeline" if is_pipeline else "delegate", agent=agent, stages=agent.tool_names)
    )


async def remember(
    ctx: BuiltInContext,
    text: Annotated[str, Field(min_length=1, max_length=1000)],
    kind: Kind = "fact",
    scope: Scope = "person",
) -> Event:
    thread, person = ctx.thread, ctx.call.requester
    shelf = memory.shelves(thread, ctx.call).get(scope)
    if shelf is None:
        raise ToolError(ctx.render("memory", what="outsider" if thread.audience.has_outsiders else "several"))
    entry = Memory(
        id=f"m{ctx.key[:8]}",
        kind=kind,
        scope=scope,
        text=text,
        source=Source(thread=thread.id, person=person),
        at=ctx.now,
        confined_to=memory.confinement(thread),
        untrusted=ctx.is_unreviewed,
    )
    if len((await MEMORIES.all(ctx.store, shelf)).keys() - {entry.id}) >= _ENTRIES_ON_A_SHELF:
        raise ToolError(ctx.render("memory", what="full", limit=_ENTRIES_ON_A_SHELF))
    await MEMORIES.at(entry.id, shelf=shelf).put(ctx.store, entry)
    return ctx.result(ctx.render("memory", what="remembered", entry=entry), (entry.id,))


async def recall(ctx: BuiltInContext, query: str = "", offset: NonNegativeInt = 0) -> Event:
    kept = [entry for _, entry in await _reachable_memories(ctx)]
    visible = memory.best_first((entry for entry in kept if memory.is_visible(entry, ctx.thread)), query)
    page = visible[offset : offset + _RECALLED_AT_ONCE]
    hidden = sum(entry.scope == "person" and not memory.is_visible(entry, ctx.thread) for entry in kept)
    text = ctx.render(
        "memory",
        what="recalled",
        entries=page,
        more=len(visible[offset + _RECALLED_AT_ONCE :]),
        elsewhere=0 if query or ctx.thread.audience.has_outsiders else hidden,
    )
    result = ctx.result(text, tuple(entry.id for entry in page))
    return result.model_copy(update={"untrusted": any(entry.untrusted for entry in page)})


async def forget(ctx: BuiltInContext, id: str) -> Event:
    thread = ctx.thread
    if not memory.shelves(thread, ctx.call):
        raise ToolError(ctx.render("memory", what="outsider"))

    def is_meant(entry: Memory) -> bool:
        # Anyone can claim an outsider's address, so they reach only what they could also list.
        if id == "all" and entry.scope == "person":
            return memory.is_visible(entry, thread) or not thread.audience.has_outsiders
        return entry.id == id and memory.is_visible(entry, thread)

    meant = [(shelf, entry) for shelf, entry in await _reachable_memories(ctx) if is_meant(entry)]
    for shelf, entry in meant:
        await MEMORIES.at(entry.id, shelf=shelf).delete(ctx.store)
    return ctx.result(ctx.render("memory", what="forgotten", count=len(meant)), tuple(e.id for _, e in meant))


async def _reachable_memories(ctx: BuiltInContext) -> list[tuple[str, Memory]]:
    """Return each memory that this call may reach, with its shelf."""
    shelves = memory.shelves(ctx.thread, ctx.call).values()
    return [(shelf, entry) for shelf in shelves for entry in (await MEMORIES.all(ctx.store, shelf)).values()]
