"""A tool call's transitions, from its review to its outcome. Only a side effect's latest attempt counts."""

from itertools import dropwhile

from sayso.core import events as e
from sayso.core.calls import undo
from sayso.core.calls.state import ERRORS, WORKED, Call, Job, Outcome
from sayso.core.context.state import Result
from sayso.core.delivery import notices
from sayso.core.delivery.transitions import enqueue, relay
from sayso.core.people import DIRECT, Person
from sayso.core.record import replace
from sayso.core.thread import Thread

_PARENT = Person(id="parent", name="The parent thread", is_member=True)


def cleared(thread: Thread, event: e.ToolCleared) -> Thread:
    return move_call(thread, replace(thread.calls.by_id[event.call], phase="ready", action=event.action))


def started(thread: Thread, event: e.ToolStarted) -> Thread:
    call = thread.calls.by_id[event.call]
    running = replace(
        call,
        phase="running",
        action=event.action,
        read_only=event.read_only,
        attempt=event,
        untrusted=call.untrusted or event.untrusted,
        attempts=call.attempts + 1,
        unclaimed=replace(call, unclaimed=None),
        doubted_before=bool(call.doubt),
        callbacks=call.callbacks | {event.callback} - {""},
        overran=False,
        retry="",
        failure="",
        undo="",  # An undo while the last attempt was in doubt says nothing about this one.
        timer_spent=False,
    )
    return move_call(thread, running)


def finished(thread: Thread, event: e.ToolFinished) -> Thread:
    before, calls = thread, thread.calls
    thread, outcome = thread.with_progress(("call", event.call)), Outcome(event.status, event.text)
    if event.memories:
        memories = tuple(dict.fromkeys((*thread.context.memories, *event.memories)))
        thread = replace(thread, context=replace(thread.context, memories=memories))
    if not event.attempt:
        # A built-in never starts, so its success has no attempt either.
        unstarted = calls.by_id[event.call]
        unstarted = replace(unstarted, untrusted=unstarted.untrusted or event.untrusted)
        return (finish_call if event.status == "ok" else drop_call)(thread, unstarted, outcome)
    call = calls.by_id.get(event.call) if event.overtaken else calls.attempted(event.call, event.attempt)
    if call is None or call.is_settled:  # It is no progress, so the crashes that led to it still count.
        if call and call.undo and event.status == "ok" and not event.reconciled:
            return before.with_call(_ended_now(before, call))
        return before
    if event.context:
        call = replace(call, context=event.context)
    if event.untrusted:
        call = replace(call, untrusted=True)
    if call.doubted_before and event.status != "ok":
        # That this attempt did not happen says nothing about the one before.
        reason = f"one attempt was cut short, and the next said: {event.text[:500] or event.status}"
        return in_doubt(thread, e.ToolInDoubt(call=call.id, attempt=event.attempt, reason=reason))
    if event.status == "ok" and call.action and call.action.undoable:
        call = replace(call, result=event.text)
        if call.overran or not event.reconciled:
            call = _ended_now(thread, call)
        thread = undo.with_receipt(thread, call)
    elif event.status != "ok":  # It surely did not happen, so no undo is owed.
        call = replace(call, doubt="")
    if (call.outcome or call.abandoned) and not call.undoes:
        thread = enqueue(thread, call.id, notices.finished_after_all(thread, call, outcome))
    elif event.files and not call.undoes and (run := thread.runs.current):
        thread = thread.with_run(replace(run, files=(*run.files, *event.files)))
    return finish_call(thread, call, outcome)


def _ended_now(thread: Thread, call: Call) -> Call:
    """Owe a call's undo again if it began before the call ended, as the effect may have come later."""
    latest = thread.calls.by_id.get(call.undo)
    return replace(call, undo="", timer_spent=False) if latest and latest.attempt else call


def doubt_reported(thread: Thread, event: e.ToolInDoubt) -> Thread:
    """Put a call in doubt. If it is so already, and undone, this may be its attempt's late end."""
    call = thread.calls.attempted(event.call, event.attempt)
    if call and call.undo and not event.still_running:
        thread = thread.with_call(_ended_now(thread, call))
    return in_doubt(thread, event)


def in_doubt(thread: Thread, event: e.ToolInDoubt) -> Thread:
    call = thread.calls.attempted(event.call, event.attempt)
    if call is None or call.attempt is None or call.phase not in ("running", "pending"):
        return thread
    if call.read_only:
        return move_call(thread, replace(call, phase="ready"))
    doubted = replace(call, phase="in_doubt", doubt=event.reason, overran=event.still_running)
    thread = move_call(thread, doubted)
    if call.abandoned:
        return drop_call(thread, doubted, Outcome("cancelled"))
    if call.attempt.recoverable and call.attempts == 1 and thread.at and thread.at < call.attempt.deadline:
        return enqueue(thread, call.id, notices.interrupted(thread, call))
    return thread


def retry_allowed(thread: Thread, event: e.RetryAllowed) -> Thread:
    call = thread.calls.by_id[event.call]
    doubt = "" if event.because == "not_happened" else call.doubt
    return move_call(thread, replace(call, phase="ready", retry=event.because, doubt=doubt))


def pending(thread: Thread, event: e.ToolPending) -> Thread:
    # The event may come after its deadline has made the call doubtful, or after the job has called back.
    call = thread.calls.attempted(event.call, event.attempt)
    if call is None or call.phase not in ("running", "in_doubt", "awaiting_verdict"):
        return thread
    thread = thread.with_progress(("call", call.id))
    job = Job(id=event.job, since=event.at) if event.job else None
    call = replace(call, phase="pending", until=event.until, job=job, context=event.context)
    thread = move_call(thread, replace(call, doubt="", overran=False))
    if job and call.abandoned:
        return thread
    return enqueue(thread, call.id, notices.pending(thread, event.text)) if event.text.strip() else thread


def called_back(thread: Thread, event: e.CalledBack) -> Thread:
    attempt = thread.calls.by_id[event.call].attempt
    assert attempt is not None
    status: e.Status = "ok" if event.ok else "tool_error"
    return finished(
        thread, e.ToolFinished(call=event.call, attempt=attempt.id, status=status, text=event.text)
    )


def sleep_started(thread: Thread, event: e.SleepStarted) -> Thread:
    thread = move_call(thread, replace(thread.calls.by_id[event.call], phase="sleeping", until=event.until))
    return enqueue(thread, event.call, notices.sleeping(event.until))


def move_call(thread: Thread, call: Call) -> Thread:
    """Store a call that has entered a new phase. The failures of its last phase no longer count."""
    return thread.without_retry(("call", call.id)).with_call(call)


def finish_call(thread: Thread, call: Call, outcome: Outcome) -> Thread:
    """Give a call its outcome, for the model to read."""
    if call.undoes and undo.needs_a_person(call, outcome):
        return undo.failed(thread.without_retry(("call", call.id)), call, outcome)
    error = f"{call.proposal.name}: {outcome.text or outcome.status}"
    if thread.audience.exposed and outcome.status in ("exception", "unknown", "unavailable", "over_limit"):
        outcome = replace(outcome, text="")  # The model could repeat it to the outsider.
    if call.undoes:
        return undo.ended(thread.without_retry(("call", call.id)), call, outcome)
    if call.edited is not None:
        outcome = replace(outcome, edited=call.action.arguments if call.action else call.edited)
    if call.stop_on_failure and not call.read_only and _has_failed(thread, call, outcome):
        thread = _mark_later_calls(thread, call)
    ended = replace(call, phase="finished", outcome=outcome, finished_seq=thread.seq, unclaimed=None)
    thread = move_call(thread, ended)
    if call.id not in thread.context.unanswered:
        thread = thread.with_unread(Result(call.proposal, outcome, late=True))
    run = thread.runs.active
    if run is None or call.abandoned:
        return thread
    if outcome.status in ERRORS:
        thread = thread.with_run(run.with_error(error))
    elif outcome.status == "ok" and run.errors:
        thread = thread.with_run(replace(run, errors=()))
    return replace(thread, model=replace(thread.model, unread_turns=thread.model.unread_turns | {call.turn}))


def _has_failed(thread: Thread, call: Call, outcome: Outcome) -> bool:
    if outcome.status == "duplicate":  # It has joined another call, which later calls may not be waiting for.
        twin = thread.calls.by_id[outcome.text]
        return twin.turn != call.turn and not twin.worked
    return call.fell_short or outcome.status not in (*WORKED, "woke")


def fell_short(thread: Thread) -> bool:
    """Whether the last call to any of a thread's tools is a side effect that did not succeed."""
    calls = (call for call in thread.calls.by_id.values() if not (call.read_only or call.undoes))
    joined = ("duplicate", "nothing_to_withdraw")
    last = {call.proposal.name: call for call in calls if call.outcome and call.outcome.status not in joined}
    return any(call.outcome and _has_failed(thread, call, call.outcome) for call in last.values())


def _mark_later_calls(thread: Thread, failed: Call) -> Thread:
    """Mark the later side effects of other tools in the same reply. A conclusion then ends each."""
    after = dropwhile(lambda call: call.id != failed.id, thread.calls.open)
    name = failed.proposal.name
    later = (c for c in after if c.turn == failed.turn and not c.read_only and c.proposal.name != name)
    marked = (replace(call, skip_after=name) for call in later if not call.skip_after)
    return replace(thread, calls=thread.calls.including(*marked))


def drop_call(thread: Thread, call: Call, outcome: Outcome, *, stopped_by: Person | None = None) -> Thread:
    """End a call with no further attempt. If an earlier attempt is in doubt, the outcome says so instead."""
    if call.phase == "delegated":
        # The child's cards name whoever stopped it. The parent has already checked that they may.
        author = replace(_PARENT, name=stopped_by.label) if stopped_by else _PARENT
        stop = e.MessageReceived(author=author, text="stop", intent="stop", via=DIRECT)
        return finish_call(relay(thread, call.id, call.child, stop), call, Outcome("stopped"))
    if call.doubt:
        thread = finish_call(thread, call, Outcome("unknown", call.doubt, outcome.by))
        notice = notices.unknown(thread, call)
        return thread if outcome.status == "rejected" or call.undoes else enqueue(thread, call.id, notice)
    thread = finish_call(thread, call, outcome)
    if outcome.status in ("no_approver", "unavailable") and not call.undoes:
        return enqueue(thread, call.id, notices.not_run(thread, call, outcome.text))
    return thread
