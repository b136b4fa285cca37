"""A job: the outside work of a pending call, which Sayso follows by its id until it ends.

The log holds only what changes. A look that finds nothing new leaves no event, so a job of days costs a few.
"""

from datetime import UTC, datetime, timedelta

from sayso.core import events as e
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import Call, Job
from sayso.core.calls.transitions import move_call
from sayso.core.context.state import Note
from sayso.core.delivery import notices
from sayso.core.delivery.transitions import enqueue
from sayso.core.inbox import admission
from sayso.core.record import replace
from sayso.core.steps import FollowJob
from sayso.core.thread import Thread

_AT_ONCE = datetime.min.replace(tzinfo=UTC)
_SHORTEST_WAIT, _LONGEST_WAIT = timedelta(seconds=1), timedelta(minutes=5)


def next_look(job: Job, now: datetime) -> datetime:
    """Return when to look again. A result is then late by at most a tenth of the time that it took."""
    return now + min(max((now - job.since) / 10, _SHORTEST_WAIT), _LONGEST_WAIT)


def next_step(thread: Thread, call: Call, job: Job) -> tuple[datetime, FollowJob]:
    """Return what a job needs, and from when. Nothing that holds up a run holds up a look or a cancel."""
    if call.is_unwanted and not job.uncancelled:
        return _AT_ONCE, FollowJob(call, "cancel")
    if not (call.is_unwanted or thread.runs.paused or admission.holds_up_work(thread)):
        if job.stage == "asked" and not job.request:
            return _AT_ONCE, FollowJob(call, "ask")
        # The model reads every message first, since one that was taken for the answer may say "never mind".
        if job.stage == "answered" and not (job.held or thread.model_is_due or thread.model.claim):
            return _AT_ONCE, FollowJob(call, "answer")
    return next_look(job, job.since), FollowJob(call, "look")


def changed(thread: Thread, event: e.JobChanged) -> Thread:
    call = thread.calls.by_id[event.call]
    if (job := call.followed) is None:
        return thread
    match event.change:
        case "withdrawn" | "unanswered":
            job = replace(job, dropped=event.change, held=False)
        case "uncancelled":
            job = replace(job, uncancelled=True)
            thread = enqueue(thread, call.id, notices.not_cancelled(thread, call))
        case "answering":
            job = replace(job, stage="answering", since=event.at)
        case "asked":
            again = job.stage == "answering" and job.question == event.key
            job = replace(job, stage="asked", question=event.key, request="", again=again, held=False)
        case "blocked":
            if event.text != job.blocked_by:  # An agent that keeps trying again goes to and fro.
                thread = enqueue(thread, call.id, notices.job_blocked(thread, call, event.text))
            job = replace(job, stage="blocked", blocked_by=event.text, request="", held=False)
        case "working":
            job = replace(job, stage="working", request="", held=False)
        case "reached":
            pass
    said = (*call.said, (event.seq, event.text)) if event.text else call.said
    return thread.with_progress(("call", call.id)).with_call(replace(call, job=job, said=said))


def question_closed(thread: Thread, state: RequestState, call: Call) -> Thread:
    """Keep a person's answer for the job or, if there is none, have the job cancelled."""
    if (job := call.followed) is None:
        return thread
    if state.closure != "answered":
        return move_call(thread, replace(call, job=replace(job, dropped="unanswered", request="")))
    job = replace(job, stage="answered", answer=state.votes[-1].text, request="")
    if thread.model_is_due and state.request.question:  # The model would take a typed answer for a new task.
        thread = thread.with_unread(Note("job_answered", state.request.question.text))
    return move_call(thread, replace(call, job=job))


def overdue(call: Call, how: str) -> e.ToolInDoubt:
    assert call.attempt is not None
    reason = f"its task outlasted its time limit, and {how}"
    return e.ToolInDoubt(call=call.id, attempt=call.attempt.id, reason=reason)
