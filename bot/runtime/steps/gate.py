"""The gate: which stages of approval a call must pass, and why. The worker and the backtest both ask here."""

from dataclasses import dataclass
from functools import partial

from sayso.core.approvals.requests import Policy, staged
from sayso.core.calls import rules
from sayso.core.steps import RunTool
from sayso.runtime.steps.invocation import Invocation
from sayso.runtime.steps.requests import approvers
from sayso.store.damage import Damaged
from sayso.store.threads import relatives
from sayso.tools.approval import Approval


@dataclass(frozen=True)
class Gate:
    stages: tuple[Policy, ...]
    """The policies that the call must meet, in order. With none, it may run unasked."""
    why: str
    """Why it asks, unless that is the tool's own rule."""


async def gate(invocation: Invocation, step: RunTool, *, why: str = "") -> Gate:
    """Find the stages that apply. With a `why`, such as a limit that is passed, the first one does."""
    own = invocation.tool.approval
    first, *later = (own or Approval()).stages
    why = await _reason_to_ask(invocation, step) or why
    asked = [first] if why or (own and await _applies(invocation, first)) else []
    asked += [stage for stage in later if await _applies(invocation, stage)]
    # A call that a limit has put before people stays with them, though the window moves on.
    if not asked and (step.call.edited is not None or (step.call.approval and first.limits)):
        asked = [first]
    return Gate(staged([await policy_of(invocation, stage) for stage in asked]), why)


async def policy_of(invocation: Invocation, approval: Approval) -> Policy:
    return approval.policy(approvers(invocation.journal, await invocation.named_approvers(approval)))


async def _reason_to_ask(invocation: Invocation, step: RunTool) -> str:
    """Return why Sayso itself requires an approval, whatever the tool's rule says, or ""."""
    tool = invocation.tool
    if not tool.read_only and rules.repeats_unknown(invocation.journal.thread, step.call, invocation.action):
        return "An identical call was given up in doubt, and may already have happened."
    if not (tool.read_only or step.call.attempt) and (doubt := await _doubt_elsewhere(invocation, step)):
        return doubt
    return "An outsider has written in this thread." if step.outsider and not tool.public else ""


async def _doubt_elsewhere(invocation: Invocation, step: RunTool) -> str:
    """Return why another thread of this conversation may have made the same call, or ""."""
    runtime, thread = invocation.journal.runtime, invocation.journal.thread
    try:
        others = await runtime.retry_store(partial(relatives, runtime.store, thread))
    except Damaged:
        return "The log of another task in this thread is damaged, so this may already have happened."
    if rules.is_unsettled_in(others, step.call, invocation.action):
        return "Another task in this thread made an identical call, which may already have happened."
    return ""


async def _applies(invocation: Invocation, approval: Approval) -> bool:
    """Whether a stage's own rule asks about this call. It does if its `when` raises."""
    if not callable(approval.when):
        return approval.when is None
    try:
        return bool(await invocation.run_callback(approval.when))
    except Exception as error:
        invocation.log_error(error, source="the `when`")
        return True
