"""A thread in which another program takes the model's place, and makes one call."""

from sayso.core.approvals.requests import Policy
from sayso.core.calls.state import Call
from sayso.core.events import ProgramCalled
from sayso.core.record import replace
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import close_run
from sayso.core.thread import Thread


def called(thread: Thread, event: ProgramCalled) -> Thread:
    askers = (event.author, *filter(None, [event.on_behalf_of]))
    run = Run(id=event.seq, requester=event.author, may_self_approve=False, goal="", askers=askers)
    call = Call(
        proposal=event.call,
        agent=event.agent,
        turn=event.seq,
        seen=event.seq,
        model_attempt=event.id,
        requester=event.author,
        askers=askers,
        advising=False,
        read_only=event.read_only,
    )
    thread = replace(thread, program=event, agent=event.agent, audience=thread.audience.including(*askers))
    return thread.with_run(run).with_call(call)


def end_with_its_call(thread: Thread) -> Thread:
    """End the run once the call has an outcome. The program reads that from the log."""
    outcome = thread.programs_call and thread.programs_call.outcome
    return (
        close_run(thread, "done", outcome.text or outcome.status)
        if outcome and thread.runs.active
        else thread
    )


def fitted(thread: Thread, policy: Policy) -> Policy:
    """Leave out of a policy what cannot hold for a program's call."""
    program, call = thread.program, thread.programs_call
    if not (program and call):
        return policy
    editable = (name for name in policy.editable if name in call.given or not program.is_request)
    return replace(
        policy,
        editable=tuple(editable) if program.editable else (),
        allow_for=None,  # It would end with this thread, which has no further call.
        batch=False,
        allow_requester=policy.allow_requester and not program.author.is_shared,
    )
