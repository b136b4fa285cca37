"""The doubt step: settle a side effect that may have happened, by retrying, reconciling or asking."""

from typing import Any

from sayso.core.approvals.requests import Policy
from sayso.core.approvals.rules import could_count_twice
from sayso.core.calls.state import Call
from sayso.core.events import Event, RetryAllowed, ToolFinished
from sayso.core.steps import ResolveDoubt
from sayso.runtime import ledgers
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import log
from sayso.runtime.steps.execution import success_event
from sayso.runtime.steps.gate import policy_of
from sayso.runtime.steps.invocation import Invocation, Refused
from sayso.runtime.steps.requests import NoApprover, approvers, ask
from sayso.tools.approval import Approval
from sayso.tools.context import Happened, NotHappened

_UNASKED_ATTEMPTS = 3


async def resolve_doubt(journal: Journal, step: ResolveDoubt) -> None:
    call = step.call
    settled = await _without_a_person(journal, call)
    if settled is None:
        policy = await deciders(journal, call)
        try:
            about: dict[str, Any] = {"detail": call.failure or call.doubt, "failed": bool(call.failure)}
            if call.approval:  # To run it again is for the last stage, so an earlier one may not.
                about["earlier"] = journal.thread.approvals.requests[call.approval].request.earlier
            await ask(journal, step, "doubt", policy, call=call.id, action=call.action, **about)
            return
        except NoApprover as error:
            if call.cause == "timed":
                log.error("%s: %s is due, and has not worked.", journal.thread.id, call.proposal.name)
            settled = ToolFinished(call=call.id, status="no_approver", text=str(error))
    await journal.decide(step, lambda _: [settled])


async def deciders(journal: Journal, call: Call) -> Policy:
    """Return who decides a doubt or a job's question: those who approved the call, or would have had to.

    One of them is enough, and there is nothing to edit.
    """
    if approval := call.approval or journal.thread.calls.by_id[call.undoes or call.id].approval:
        asked = journal.thread.approvals.requests[approval]
        policy = asked.request.policy.model_copy(update={"by": asked.by})
    else:
        try:
            invocation = await Invocation.of(journal, call)
            policy = await policy_of(invocation, invocation.tool.approval or Approval())
        except Refused:
            policy = Policy(by=approvers(journal, ()))
    # A phone that could not approve it may not run it again.
    sms = policy.sms and not (policy.stage or could_count_twice(policy))
    return policy.alone.model_copy(
        update={"quorum": 1, "editable": (), "allow_for": None, "batch": False, "sms": sms}
    )


async def _without_a_person(journal: Journal, call: Call) -> Event | None:
    """Return the event that settles the doubt by an idempotent retry or by `reconcile`, if any."""
    if call.attempt is None or call.failure or not call.attempt.recoverable:
        return None
    try:
        invocation = await Invocation.of(journal, call)
    except Refused:
        return None
    if not invocation.action.same_as(call.attempt.action):
        return None
    may_retry = call.attempts < _UNASKED_ATTEMPTS
    if invocation.tool.idempotent and may_retry:
        return RetryAllowed(call=call.id, because="idempotent")
    if invocation.tool.reconcile is None:
        return None
    try:
        answer = await invocation.run_callback(invocation.tool.reconcile)
        result = await invocation.read(answer.result) if isinstance(answer, Happened) else None
    except Exception as error:
        invocation.log_error(error, source="the `reconcile`")
        return None
    if result is not None:
        found = await success_event(invocation, call.id, call.attempt.id, result)
        return found.model_copy(update={"reconciled": True})
    # An attempt that overran may yet happen, whatever is true at this moment.
    if isinstance(answer, NotHappened) and may_retry and not call.overran:
        await ledgers.release(journal.runtime, call.attempt.reserved, call.attempt.id)
        return RetryAllowed(call=call.id, because="not_happened")
    return None
