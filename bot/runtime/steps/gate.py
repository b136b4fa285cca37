"""The gate: which stages of approval a call must pass, and why. The worker and the backtest both ask here."""

import json
from dataclasses import dataclass
from datetime import datetime

from sayso.channels.protocol import UnderCard
from sayso.core.approvals.layout import label_of
from sayso.core.approvals.requests import Policy, staged
from sayso.core.approvals.state import Grant
from sayso.core.calls import rules
from sayso.core.events import Unasked
from sayso.core.runs import programs
from sayso.core.steps import RunTool
from sayso.core.text import listed
from sayso.core.thread import Thread
from sayso.runtime.built_ins import CHANGE_MEMORY
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.runtime.steps.requests import approvers
from sayso.tools.approval import Approval

_PLAIN = Approval()


@dataclass(frozen=True, kw_only=True)
class Gate:
    stages: tuple[Policy, ...]
    """The policies that the call must meet, in order."""
    why: str
    """Why it asks, unless that is the tool's own rule."""
    untrusted: bool
    """That reason is untrusted text."""
    grant: Grant | None
    """The standing approval that passes the first stage."""
    skips_first: bool
    """Nobody in the tool's first stage is asked. Past an ordinary limit they would be."""

    @property
    def asked(self) -> tuple[Policy, ...]:
        """The stages that people must decide. With none, the call runs unasked."""
        return self.stages[1:] if self.grant else self.stages


async def gate(
    invocation: Invocation, step: RunTool, now: datetime, *, why: str = "", heeds_mark: bool = True
) -> Gate:
    """Find the stages that apply. With a `why`, such as a limit that is passed, the first one does.

    Without `heeds_mark`, it answers as if nothing were untrusted, for the backtest to compare.
    """
    if invocation.tool.confidential and _may_reach_an_outsider(invocation.journal.thread, step):
        raise Refused("vetoed", invocation.journal.agent.render("confidential"))
    own, call, grant = invocation.tool.approval, step.call, step.grant
    first, *later = (own or _PLAIN).stages
    reason = await _reason_to_ask(invocation, step)
    steered = await _untrusted_text(invocation, step) if heeds_mark and not reason else ""
    why = reason or steered or why
    has_first = bool(why or (own and await _applies(invocation, first)))
    later = [stage for stage in later if await _applies(invocation, stage)]
    # An edited call is always decided again. Nor may one that was asked about pass a limit as an unasked one.
    has_first |= not later and (call.edited is not None or bool(call.approval and first.limits))
    stages = staged(
        [await policy_of(invocation, stage) for stage in ([first, *later] if has_first else later)]
    )
    thread, action = invocation.journal.thread, invocation.action
    if not (
        grant and has_first and not why and rules.is_granted(thread, grant, call, action, stages[0], now)
    ):
        grant = None
    return Gate(
        stages=stages, why=why, untrusted=bool(steered), grant=grant, skips_first=bool(grant) or not has_first
    )


def _may_reach_an_outsider(thread: Thread, step: RunTool) -> bool:
    """Whether one asks or can read the thread, or it is under a hand-over's card, where drafts are made."""
    if step.exposed or not all(each.is_member for each in (step.call.requester, *step.call.askers)):
        return True
    # No child can be started there, so a parent need not be asked.
    under = UnderCard.of(thread.audience.last_message)
    return under is not None and under.is_handover


def why_unasked(own: Approval | None) -> Unasked:
    """Say what lets a call through when no stage applies to it."""
    if own and any(callable(stage.when) for stage in own.stages):
        return "threshold"
    return "limit" if own and any(not limit.hard for limit in own.limits) else "no_gate"


async def policy_of(invocation: Invocation, approval: Approval) -> Policy:
    by = approvers(invocation.journal, await invocation.named_approvers(approval))
    return programs.fitted(invocation.journal.thread, approval.policy(by))


async def _reason_to_ask(invocation: Invocation, step: RunTool) -> str:
    """Return why Sayso itself requires an approval, whatever the tool's rule says, or ""."""
    tool = invocation.tool
    if tool.built_in:
        return ""
    thread, call = invocation.journal.thread, step.call
    if _is_masked(invocation) and any(each.when is not False for each in (tool.approval or _PLAIN).stages):
        return "Part of this is masked as [secret], and could be anything. No rule has read that part."
    repeats_earlier = thread.program and thread.program.repeats_unknown and not call.undoes
    if not tool.read_only and (repeats_earlier or rules.repeats_unknown(thread, call, invocation.action)):
        return "An identical call was given up in doubt, and may already have happened."
    if not (tool.read_only or step.call.attempt) and (doubt := await _doubt_elsewhere(invocation, step)):
        return doubt
    if (person := invocation.acting_for) and not all(map(person.is_same, step.call.askers)):
        return "Someone other than the owner of the account has had a say in this call."
    return "An outsider has written in this thread." if step.outsider and not tool.public else ""


def _is_masked(invocation: Invocation) -> bool:
    """Whether a program will act on text that was taken out of its request, such as a URL's password."""
    return invocation.journal.thread.is_request and "[secret]" in json.dumps(invocation.action.arguments)


async def _doubt_elsewhere(invocation: Invocation, step: RunTool) -> str:
    """Return why another thread of this conversation may have made the same call, or ""."""
    others = await invocation.relatives()
    if others is None:
        return "The log of another task in this thread is damaged, so this may already have happened."
    if rules.is_unsettled_in(others, step.call, invocation.action):
        return "Another task in this thread made an identical call, which may already have happened."
    return ""


async def _untrusted_text(invocation: Invocation, step: RunTool) -> str:
    """Return which stranger's text could have decided what this call does, or where it sends data, or ""."""
    tool, call = invocation.tool, step.call
    reaches_out = tool.name in CHANGE_MEMORY if tool.built_in else tool.targets or not tool.read_only
    if not reaches_out or call.undoes:  # No model asks for an undo.
        return ""
    provenance = await invocation.provenance()
    if not (read := provenance.marked_by(call)):
        return ""
    after = f"This follows {'text' if step.exposed else read}, which a stranger may have written."
    if not tool.targets:
        return after
    targets = tool.lacked_targets or provenance.untrusted_targets(call, invocation.action, tool.targets)
    named = listed([f'"{label_of(target) or target}"' for target in targets], "or")
    return named and f"{after} No member or trusted tool gave the value of {named}."


async def _applies(invocation: Invocation, approval: Approval) -> bool:
    """Whether a stage's own rule asks about this call. It does if its `when` cannot tell."""
    if not callable(approval.when):
        return approval.when is None
    if _is_masked(invocation):
        return True
    try:
        return bool(await invocation.run_callback(approval.when))
    except Exception as error:
        invocation.log_error(error, source="the `when`")
        return True
