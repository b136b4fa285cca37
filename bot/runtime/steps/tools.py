"""The tool step: review a call, then ask for approval, or have it executed.

A gated call passes through `run_tool` twice. The first review opens a request. Once that is approved, the
whole review is repeated just before `execute`, so nothing that changed during the wait is missed.
"""

from collections.abc import Sequence
from dataclasses import replace

from sayso.core.calls import rules
from sayso.core.calls.state import Call
from sayso.core.events import ChildStarted, Event, HandedOff, ToolCleared, ToolFinished
from sayso.core.inbox import admission
from sayso.core.people import DIRECT
from sayso.core.steps import RunTool
from sayso.core.thread import Thread
from sayso.runtime import ledgers
from sayso.runtime.built_ins import CARRIES_THE_MARK, BuiltInContext
from sayso.runtime.journal import Journal
from sayso.runtime.ledgers import Charge
from sayso.runtime.steps import signing_in
from sayso.runtime.steps.admitting import works_with
from sayso.runtime.steps.charges import charges_of
from sayso.runtime.steps.execution import execute
from sayso.runtime.steps.gate import Gate, gate, why_unasked
from sayso.runtime.steps.hooks import run_hooks
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.runtime.steps.requests import NoApprover, ask
from sayso.runtime.stuck import Waiting
from sayso.tools import questions
from sayso.tools.context import ToolError
from sayso.tools.sign_in import SignInRequired


async def run_tool(journal: Journal, step: RunTool) -> None:
    """Take a call one stage further. A call that is refused finishes with the reason as its result."""
    try:
        invocation = await Invocation.of(journal, step.call)
        if invocation.tool.name == questions.NAME:
            await _ask_question(invocation, step)
            return
        if step.call.cause in ("timed", "rollback"):  # The approval of the action has covered its undo.
            if await _is_signed_in(invocation, step):
                await execute(invocation, step, ())
            return
        await _precheck(invocation, step)
        if await _is_signed_in(invocation, step):
            await (_run_built_in if invocation.tool.built_in else _review)(invocation, step)
    except (Refused, NoApprover) as error:
        status = error.status if isinstance(error, Refused) else "no_approver"
        refusal = ToolFinished(call=step.call.id, status=status, text=str(error))
        await journal.decide(step, lambda _: [refusal])


async def _is_signed_in(invocation: Invocation, step: RunTool) -> bool:
    """Ask for the sign-in that a call lacks. It comes first, so that nobody approves what cannot run."""
    try:
        await signing_in.require(invocation, step.call)
    except SignInRequired as error:
        asked = await signing_in.ask(invocation, step.call, error.ticket)
        await invocation.journal.decide(step, lambda _: [asked])
        return False
    return True


async def _precheck(invocation: Invocation, step: RunTool) -> None:
    """Apply the checks and hooks that can refuse any kind of call before anyone is asked."""
    journal, tool, call = invocation.journal, invocation.tool, step.call
    if not tool.read_only and call.advising:
        raise Refused("read_only")
    if not tool.read_only and (twin := rules.duplicate_of(journal.thread, call, invocation.action)):
        raise Refused("duplicate", twin.id)
    if call.undoes and not await works_with(
        journal, journal.runtime.agent(call.agent).definition, call.requester
    ):
        raise Refused("not_allowed", f"this agent does not work with {call.requester.label}.")
    about = {"tool": tool.name, "arguments": invocation.action.arguments}
    if ran := await run_hooks(journal, "before_tool", invocation.context, call.id, **about):
        await journal.record(*ran)
        if ran[-1].decision != "pass":
            raise Refused("vetoed", ran[-1].text if ran[-1].decision == "veto" else "")
    if (tool.confidential or not (tool.read_only or call.undoes)) and step.may_start:
        await wait_for_parents(journal)


async def wait_for_parents(journal: Journal) -> None:
    """Raise `Waiting` while a parent thread has unread messages, or a change that it has yet to pass on.

    A "cancel that" in a parent's thread, or an outsider there, counts as it would in this thread.
    """
    child = journal.thread
    while child.parent:
        parent = await journal.parent(child.parent.parent)
        unread = admission.holds_up_work(parent) or parent.model_is_due
        untold = (
            child.id not in parent.calls.children
            or parent.runs.paused
            or parent.audience.outsider > journal.thread.audience.outsider
            or parent.audience.exposed > journal.thread.audience.exposed
        )
        if unread or untold:
            raise Waiting("The parent thread has news to deal with first.")
        child = parent


async def _review(invocation: Invocation, step: RunTool) -> None:
    """Ask for approval if the call needs one that it lacks, or else start it or clear it to start later."""
    journal, tool, call = invocation.journal, invocation.tool, step.call
    # On an idempotent retry, `check` and `preview` could trip over the first attempt's own effect.
    retrying = call.retry == "idempotent"
    if not retrying:
        await invocation.check()

    charges = await charges_of(invocation, call.id)
    hard = [charge for charge in charges if charge.hard]
    if excess := await ledgers.excess(journal.runtime, hard):
        raise Refused("over_limit", excess)
    needs = await gate(invocation, step, journal.runtime.now())
    excess = await _past_ordinary_limit(journal, call, charges) if needs.skips_first else ""
    if excess:
        needs = await gate(invocation, step, journal.runtime.now(), why=excess)
    grant, asks = needs.grant, bool(needs.asked)

    if grant:
        invocation = replace(invocation, context=replace(invocation.context, approvers=(grant.by,)))
    if asks and tool.preview:
        preview = call.action.preview if retrying and call.action else await invocation.preview(tool.preview)
        invocation = invocation.showing(preview=preview)
    if title := await invocation.title():
        invocation = invocation.showing(title=title)

    if await _ask_next_stage(invocation, step, needs, over_limit=bool(excess)):
        return
    if step.may_start:
        granted = grant.request[0] if grant else ""
        unasked = "" if needs.stages or tool.read_only else why_unasked(tool.approval)
        await execute(invocation, step, hard if asks else charges, granted=granted, unasked=unasked)
    else:
        await journal.decide(step, lambda _: [ToolCleared(call=call.id, action=invocation.action)])


async def _ask_next_stage(
    invocation: Invocation, step: RunTool, needs: Gate, *, over_limit: bool = False
) -> bool:
    """Open a request for the first stage that has yet to approve the call. Return False if all have."""
    journal, call, action = invocation.journal, step.call, invocation.action
    passed = 1 if needs.grant else rules.stages_passed(journal.thread, call, action, needs.stages)
    if passed >= len(needs.stages):
        return False
    program = None if call.undoes else journal.thread.program
    await ask(
        journal,
        step,
        "approval",
        needs.stages[passed],
        revises=call.approval,
        request_id=program.request if program else "",
        call=call.id,
        action=action,
        detail=needs.why,
        over_limit=over_limit,
        descriptions=invocation.descriptions,
        origins=(await invocation.provenance()).origins(call, action),
        earlier=invocation.context.approvers if passed else (),
    )
    return True


async def _past_ordinary_limit(journal: Journal, call: Call, charges: Sequence[Charge]) -> str:
    """Return which ordinary limit a call would exceed, or "". That is settled once people have been asked."""
    asked = journal.thread.approvals.requests[call.approval] if call.approval else None
    if asked and asked.closure != "edited":
        return asked.request.detail if asked.request.over_limit else ""
    return await ledgers.excess(journal.runtime, (charge for charge in charges if not charge.hard))


async def _run_built_in(invocation: Invocation, step: RunTool) -> None:
    """Run a built-in tool. It needs no claim, so its event is a single decision."""
    journal, call = invocation.journal, step.call
    is_unreviewed = False
    try:
        if await _ask_next_stage(invocation, step, await gate(invocation, step, journal.runtime.now())):
            return
    except NoApprover:
        if invocation.tool.name != CARRIES_THE_MARK:
            raise
        is_unreviewed = True
    cleared = ToolCleared(call=call.id, action=invocation.action)
    event = (
        await _built_in_event(invocation, step, is_unreviewed=is_unreviewed) if step.may_start else cleared
    )
    if isinstance(event, HandedOff | ChildStarted):
        name = event.to if isinstance(event, HandedOff) else event.assignment.agent
        for person in call.askers:
            if not await works_with(journal, journal.runtime.bot.agents[name], person):
                raise Refused("not_allowed")
    await journal.decide(step, lambda _: [event])


async def _built_in_event(invocation: Invocation, step: RunTool, *, is_unreviewed: bool) -> Event:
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
        is_unreviewed=is_unreviewed,
    )
    try:
        event: Event = await runtime.retry_store(lambda: invocation.tool(ctx=ctx, **invocation.values))
    except ToolError as error:
        raise Refused("tool_error", str(error)) from None
    return event


async def _ask_question(invocation: Invocation, step: RunTool) -> None:
    """Open the request for a call to `ask_human`."""
    journal, call = invocation.journal, step.call
    try:
        question, policy = invocation.tool(**invocation.values)
    except ValueError as error:
        raise Refused("invalid_arguments", str(error)) from None
    about = {"call": call.id, "question": question}
    if policy.by != (questions.REQUESTER,):
        detail = "The answer may be passed on to an outsider." if step.exposed else ""
        await ask(journal, step, "question", policy, detail=detail, **about)
    elif not can_ask_requester(journal.thread):
        raise Refused("ask_in_answer")
    else:
        policy = policy.model_copy(update={"by": (call.requester.id,)})
        await ask(journal, step, "question", policy, places=[journal.thread.place], **about)


def can_ask_requester(thread: Thread) -> bool:
    """Where answers are drafts, a question would reach the requester without having been approved."""
    return not (thread.audience.draft_policy or _is_unattended(thread))


def _is_unattended(thread: Thread) -> bool:
    """Whether a schedule or a webhook started the thread in a channel, where it can answer nothing."""
    return bool(
        thread.audience.last_message and thread.audience.last_message.via and thread.place.adapter != DIRECT
    )
