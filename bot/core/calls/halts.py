"""What a halt, and its lifting, do to a thread."""

from sayso.core import events as e
from sayso.core.calls.transitions import finished, move_call
from sayso.core.delivery import notices
from sayso.core.delivery.transitions import enqueue, relay
from sayso.core.record import replace
from sayso.core.thread import Thread


def held(thread: Thread, event: e.Held) -> Thread:
    """Make a call wait, and tell the conversation once for each halt."""
    call = thread.calls.by_id.get(event.call)
    if call and call.job and not event.action:
        if call.followed is None or call.is_unwanted or call.job.stage not in ("answered", "answering"):
            return thread
        thread = move_call(thread, replace(call, job=replace(call.job, stage="answered", held=True)))
        call = None
    elif call and event.attempt:
        if call.phase != "running" or not thread.calls.attempted(call.id, event.attempt):
            return thread  # Another worker has taken over, and has put the attempt in doubt.
        if call.abandoned:
            return finished(thread, e.ToolFinished(call=call.id, attempt=event.attempt, status="cancelled"))
        assert call.unclaimed is not None
        call = replace(call.unclaimed, cause=call.cause)
        if call.cause == "timed":  # Its time came meanwhile, so the halt no longer applies.
            return move_call(thread, replace(call, phase="ready"))
    if call:
        thread = move_call(thread, replace(call, phase="held", action=event.action))
    if thread.parent:
        return relay(thread, "held", thread.place.id, e.Held(halt=event.halt))
    if thread.approvals.external:
        return replace(thread, approvals=replace(thread.approvals, held=True))
    if thread.runs.told_of_halt == event.halt.id:
        return thread
    thread = replace(thread, runs=replace(thread.runs, told_of_halt=event.halt.id))
    return enqueue(thread, "held", notices.halted(thread, event.halt))


def lifted(thread: Thread) -> Thread:
    """Send each held call back to its review, which decides whether it may still run."""
    for call in thread.calls.held:
        job = call.followed
        freed = replace(call, job=replace(job, held=False)) if job else replace(call, phase="ready")
        thread = move_call(thread, freed)
    return replace(thread, approvals=replace(thread.approvals, held=False))
