"""A call, from its review to its outcome. Only a side effect's latest attempt counts."""

from sayso.core.calls.state import Call, Outcome
from sayso.core.delivery import notices
from sayso.core.edits import drop_call, edit_call, edit_run, finish_call, say, succeeded
from sayso.core.events import (
    CalledBack,
    RetryAllowed,
    SleepStarted,
    Status,
    ToolCleared,
    ToolFinished,
    ToolInDoubt,
    ToolPending,
    ToolStarted,
)
from sayso.core.record import replace
from sayso.core.thread import Thread


def cleared(thread: Thread, event: ToolCleared) -> Thread:
    return edit_call(thread, event.call, phase="ready", action=event.action)


def started(thread: Thread, event: ToolStarted) -> Thread:
    call = thread.calls[event.call]
    return edit_call(
        thread,
        call.id,
        phase="running",
        action=event.action,
        read_only=event.read_only,
        attempt=event,
        attempts=call.attempts + 1,
        doubted_before=bool(call.doubt),
        callbacks=call.callbacks | {event.callback} - {""},
        overran=False,
        retry="",
    )


def _attempted(thread: Thread, call_id: str, attempt: str) -> Call | None:
    call = thread.calls.get(call_id)
    return call if call and call.attempt and call.attempt.id == attempt else None


def finished(thread: Thread, event: ToolFinished) -> Thread:
    before = thread
    thread, outcome = succeeded(thread, ("call", event.call)), Outcome(event.status, event.text)
    if event.memories:
        thread = replace(thread, memories=tuple(dict.fromkeys((*thread.memories, *event.memories))))
    if not event.attempt:
        # A built-in never starts, so its success has no attempt either.
        return (finish_call if event.status == "ok" else drop_call)(thread, thread.calls[event.call], outcome)
    call = thread.calls.get(event.call) if event.overtaken else _attempted(thread, event.call, event.attempt)
    if call is None or (call.outcome and call.outcome.status != "unknown"):
        return before  # It is no progress, so the crashes that led to it still count.
    if call.doubted_before and event.status != "ok":
        # That this attempt did not happen says nothing about the one before.
        reason = f"one attempt was cut short, and the next said: {event.text[:500] or event.status}"
        return in_doubt(thread, ToolInDoubt(call=call.id, attempt=event.attempt, reason=reason))
    if call.outcome or call.abandoned:
        thread = say(thread, call.id, notices.finished_after_all(thread, call, outcome))
    elif thread.run and event.files:
        thread = edit_run(thread, files=(*thread.run.files, *event.files))
    return finish_call(thread, call, outcome)


def in_doubt(thread: Thread, event: ToolInDoubt) -> Thread:
    call = _attempted(thread, event.call, event.attempt)
    if call is None or call.attempt is None or call.phase not in ("running", "pending"):
        return thread
    if call.read_only:
        return edit_call(thread, call.id, phase="ready")
    thread = edit_call(thread, call.id, phase="in_doubt", doubt=event.reason, overran=event.still_running)
    if call.abandoned:
        return drop_call(thread, thread.calls[call.id], Outcome("cancelled"))
    if call.attempt.recoverable and call.attempts == 1 and thread.at and thread.at < call.attempt.deadline:
        return say(thread, call.id, notices.interrupted(thread, call))
    return thread


def retry_allowed(thread: Thread, event: RetryAllowed) -> Thread:
    doubt = "" if event.because == "not_happened" else thread.calls[event.call].doubt
    return edit_call(thread, event.call, phase="ready", retry=event.because, doubt=doubt)


def pending(thread: Thread, event: ToolPending) -> Thread:
    """It may come after its deadline has made the call doubtful, or after the job has called back."""
    call = _attempted(thread, event.call, event.attempt)
    if call is None or call.phase not in ("running", "in_doubt", "awaiting_verdict"):
        return thread
    thread = succeeded(thread, ("call", call.id))
    thread = edit_call(thread, call.id, phase="pending", until=event.until, doubt="", overran=False)
    return say(thread, call.id, notices.pending(thread, event.text)) if event.text.strip() else thread


def called_back(thread: Thread, event: CalledBack) -> Thread:
    attempt = thread.calls[event.call].attempt
    assert attempt is not None
    status: Status = "ok" if event.ok else "tool_error"
    return finished(thread, ToolFinished(call=event.call, attempt=attempt.id, status=status, text=event.text))


def sleep_started(thread: Thread, event: SleepStarted) -> Thread:
    thread = edit_call(thread, event.call, phase="sleeping", until=event.until)
    return say(thread, event.call, notices.sleeping(event.until))
