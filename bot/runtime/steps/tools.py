"""Review a call, and then ask about it, clear it or start it.

The whole review is repeated just before a tool starts, so nothing that has changed during a wait is missed.
"""

from dataclasses import replace
from functools import partial

from sayso.core import inbox
from sayso.core.approvals.asked import Grant
from sayso.core.approvals.requests import Policy
from sayso.core.calls import clearance
from sayso.core.events import ToolCleared, ToolFinished
from sayso.core.steps import RunTool
from sayso.runtime.journal import Journal
from sayso.runtime.steps import built_in
from sayso.runtime.steps.attempt import start
from sayso.runtime.steps.hooks import run_hooks
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.runtime.steps.requests import NoApprover, approvers, ask
from sayso.runtime.stuck import Waiting
from sayso.store.damage import Damaged
from sayso.store.reading import current, relatives
from sayso.tools import questions
from sayso.tools.approval import Approval


async def run_tool(journal: Journal, step: RunTool) -> None:
    try:
        invocation = await Invocation.of(journal, step.call)
        if invocation.tool.name == questions.NAME:
            await built_in.ask_question(invocation, step)
            return
        await _screen(invocation, step)
        await (built_in.run if invocation.tool.built_in else _review)(invocation, step)
    except (Refused, NoApprover) as error:
        status = error.status if isinstance(error, Refused) else "no_approver"
        refusal = ToolFinished(call=step.call.id, status=status, text=str(error))
        await journal.decide(step, lambda _: [refusal])


async def _screen(invocation: Invocation, step: RunTool) -> None:
    """What can refuse a call before anyone is asked, whatever kind of tool it is for."""
    journal, tool, call = invocation.journal, invocation.tool, step.call
    if not tool.read_only and call.advising:
        raise Refused("read_only")
    if not tool.read_only and (twin := clearance.joins(journal.thread, call, invocation.action)):
        raise Refused("duplicate", twin.id)
    about = {"tool": tool.name, "arguments": invocation.action.arguments}
    if ran := await run_hooks(journal, "before_tool", invocation.context, call.id, **about):
        await journal.record(*ran)
        if ran[-1].decision != "pass":
            raise Refused("vetoed", ran[-1].text if ran[-1].decision == "veto" else "")
    if not tool.read_only and step.may_start:
        await _heed_parents(journal)


async def _heed_parents(journal: Journal) -> None:
    """A "cancel that" in the parent's thread, or an outsider there, counts as it would in this one."""
    runtime, child = journal.runtime, journal.thread
    while child.parent:
        parent = await runtime.retry_store(partial(current, runtime.store, child.parent.parent))
        unread = inbox.holds_up_work(parent) or parent.model_is_due
        untold = child.id not in parent.children or parent.paused or parent.outsider > journal.thread.outsider
        if unread or untold:
            raise Waiting("The parent thread has news to deal with first.")
        child = parent


async def _review(invocation: Invocation, step: RunTool) -> None:
    journal, tool, call = invocation.journal, invocation.tool, step.call
    # On an idempotent retry, `check` and `preview` could trip over the first attempt's own effect.
    retrying = call.retry == "idempotent"
    if not retrying:
        await invocation.check()

    policy, why = await gate(invocation, step)
    grant = _covering_grant(invocation, step, policy) if policy and not why else None
    if grant:
        policy = None
        invocation = replace(invocation, context=replace(invocation.context, approvers=(grant.by,)))
    if policy and tool.preview:
        preview = call.action.preview if retrying and call.action else await invocation.preview(tool.preview)
        invocation = replace(invocation, action=invocation.action.model_copy(update={"preview": preview}))

    action = invocation.action
    if policy and not clearance.is_approved(journal.thread, call, action, policy):
        await ask(
            journal, step, "approval", policy, revises=call.approval, call=call.id, action=action, detail=why
        )
    elif step.may_start:
        await start(invocation, step, granted=grant.request[0] if grant else "")
    else:
        await journal.decide(step, lambda _: [ToolCleared(call=call.id, action=action)])


def _covering_grant(invocation: Invocation, step: RunTool, policy: Policy) -> Grant | None:
    thread, now, grant = invocation.journal.thread, invocation.journal.runtime.now(), step.grant
    covers = grant and clearance.is_granted(thread, grant, step.call, invocation.action, policy, now)
    return grant if covers else None


async def gate(invocation: Invocation, step: RunTool) -> tuple[Policy | None, str]:
    """The policy that this call must meet, if any, and the reason if it is not the tool's own rule."""
    tool, journal = invocation.tool, invocation.journal
    why = ""
    if not tool.read_only and clearance.repeats_unknown(journal.thread, step.call, invocation.action):
        why = "An identical call was given up in doubt, and may already have happened."
    elif not (tool.read_only or step.call.attempt) and (doubt := await _doubt_elsewhere(invocation, step)):
        why = doubt
    elif step.outsider and not tool.public:
        why = "An outsider has written in this thread."
    elif step.call.edited is None and not await _own_rule_asks(invocation):
        return None, ""
    by = approvers(journal, await invocation.named_approvers())
    return (tool.approval or Approval()).policy(by), why


async def _doubt_elsewhere(invocation: Invocation, step: RunTool) -> str:
    """Why another thread of this conversation may have made the same call. Empty if none can have."""
    runtime, thread = invocation.journal.runtime, invocation.journal.thread
    try:
        others = await runtime.retry_store(partial(relatives, runtime.store, thread))
    except Damaged:
        return "The log of another task in this thread is damaged, so this may already have happened."
    if clearance.is_unsettled_in(others, step.call, invocation.action):
        return "Another task in this thread made an identical call, which may already have happened."
    return ""


async def _own_rule_asks(invocation: Invocation) -> bool:
    approval = invocation.tool.approval
    if approval is None or approval.when is None:
        return approval is not None
    try:
        return bool(await invocation.consult(approval.when))
    except Exception as error:
        invocation.report(error, source="the `when`")
        return True
