"""The job step: look at a pending call's job, put its question to people, answer it, or cancel it."""

from datetime import timedelta

from sayso.channels.protocol import ChannelError
from sayso.core.approvals.requests import Policy, Question
from sayso.core.calls import jobs
from sayso.core.calls.state import Call, Job
from sayso.core.events import Held, JobChange, JobChanged
from sayso.core.steps import FollowJob
from sayso.core.text import clip, digest
from sayso.runtime import halting
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import log
from sayso.runtime.steps.doubt import deciders
from sayso.runtime.steps.execution import report_event
from sayso.runtime.steps.invocation import Invocation, owner
from sayso.runtime.steps.requests import NoApprover, ask
from sayso.runtime.steps.tools import can_ask_requester, wait_for_parents
from sayso.runtime.stuck import is_announced
from sayso.tools.context import Context
from sayso.tools.jobs import Follower, Report, Unreachable

_SHOWN_CHARS = 2000
_TIME_TO_ANSWER = timedelta(days=1)
_DROPPED = {"withdrawn": "You withdrew it.", "unanswered": "Nobody answered its question."}


async def follow_job(journal: Journal, step: FollowJob) -> None:
    call, job, runtime = step.call, step.job, journal.runtime
    assert call.attempt is not None
    assert call.until is not None
    is_overdue = runtime.now() >= call.until
    if step.action == "ask" and not is_overdue:
        await _ask(journal, step)
        return
    try:
        tool = owner(runtime, call).tools.get(call.proposal.name)
        if tool is None or tool.follower is None:
            raise Unreachable(f"The app no longer has {call.proposal.name}.")
        context = Context(
            requester=call.requester, approvers=(), thread_id=journal.thread.id, idempotency_key=""
        )
        invocation = Invocation(journal, tool, call.attempt.action, {}, context)
        reach = tool.follower.cancel if is_overdue or step.action == "cancel" else tool.follower.look
        report = await journal.only_while(lambda thread: thread.calls.by_id.get(call.id) == call, reach(job))
    except Unreachable as error:
        if is_overdue:
            await journal.record(jobs.overdue(call, "could not be reached, so it may still be running"))
        elif is_announced(journal.thread, step):
            _look_later(journal, step)  # People have been told, and more errors would only fill the log.
        else:
            raise ChannelError("not_sent", str(error)) from None
        return

    if is_overdue and (report.is_live or (report.state == "cancelled" and not call.is_unwanted)):
        how = "could not be cancelled" if report.is_live else "was cancelled, perhaps part of the way through"
        await journal.record(jobs.overdue(call, how))
    elif not report.is_live or (report.state == "asking" and job.uncancelled):
        await journal.record(await report_event(invocation, call.attempt, _explained(report, job)))
    elif change := _change(invocation, step, report):
        await journal.decide(step, lambda _: [change])
    elif step.action == "answer":
        await _answer(journal, step, tool.follower)
    else:
        _look_later(journal, step)


def _look_later(journal: Journal, step: FollowJob) -> None:
    assert step.call.until is not None
    journal.put_off(step, min(jobs.next_look(step.job, journal.runtime.now()), step.call.until))


def _explained(report: Report, job: Job) -> Report:
    """Add to a job's last report why it was cancelled, or why it is left waiting for an answer."""
    why = _DROPPED.get(job.dropped, "")
    if report.state == "asking":
        return Report("failed", f"{why} It could not be cancelled, and is left with its question.".strip())
    return Report("cancelled", f"{why} {report.text}".strip()) if report.state == "cancelled" else report


def _change(invocation: Invocation, step: FollowJob, report: Report) -> JobChanged | None:
    """Return the event for what is new in the report of a job that goes on, if anything is."""
    journal, call, job = invocation.journal, step.call, step.job

    def event(change: JobChange, text: str = "", key: str = "") -> JobChanged:
        return JobChanged(call=call.id, change=change, text=text, key=key)

    if step.action == "cancel":
        return event("uncancelled")
    words = clip(invocation.excerpt(report.text).strip(), _SHOWN_CHARS)
    if report.state == "asking":
        if job.stage in ("asked", "answered"):
            is_new = (words or "(no words)") != call.said[-1][1]
        else:
            # An answer is never sent twice. If it seems not to have arrived, people are asked again.
            waited = (journal.runtime.now() - job.since).total_seconds()
            is_new = report.question != job.question or (
                job.stage == "answering" and waited > invocation.timeout
            )
        if is_new:
            return event("asked", words or "(no words)", report.question)
    elif report.state != job.stage and not call.is_unwanted:
        return event("blocked", words) if report.state == "blocked" else event("working")
    retry = journal.thread.failures.retries.get(step.key)
    return event("reached") if retry and not retry.announced and step.action == "look" else None


async def _ask(journal: Journal, step: FollowJob) -> None:
    """Put a job's question to the requester or, where that is not safe, to those who decide on the call."""
    thread, call, name = journal.thread, step.call, step.call.proposal.name
    context = f"These are the words of {name}, a remote agent. Your answer goes to it as you write it."
    again = " The last answer may not have reached it." if step.job.again else ""
    question = Question(text=f"{name} asks: {call.said[-1][1]}", context=context + again)
    if _requester_answers(journal, call):
        policy, places = Policy(by=(call.requester.id,)), [thread.place]
    else:
        policy, places = await deciders(journal, call), []
    policy = policy.model_copy(update={"expires": _TIME_TO_ANSWER})
    try:
        await ask(journal, step, "question", policy, places=places, call=call.id, question=question)
    except NoApprover:
        await journal.decide(step, lambda _: [JobChanged(call=call.id, change="unanswered")])


def _requester_answers(journal: Journal, call: Call) -> bool:
    """An answer passes no gate, so an outsider may not give one. Nor may they read the question."""
    thread, requester = journal.thread, call.requester
    is_staff = requester.is_member and not requester.is_trigger
    return is_staff and can_ask_requester(thread) and not thread.audience.exposed


async def _answer(journal: Journal, step: FollowJob, follower: Follower) -> None:
    """Claim the answer and send it. Like a side effect, it looks for a halt before and after its claim."""
    runtime, call = journal.runtime, step.call
    await wait_for_parents(journal)
    if halt := await halting.last_look(runtime):
        held = Held(halt=halt, call=call.id)
        await journal.decide(step, lambda _: [held])
        return
    claim = (
        None
        if runtime.stopping
        else await journal.decide(step, lambda _: [JobChanged(call=call.id, change="answering")])
    )
    if claim is None:
        return
    if halt := await halting.last_look(runtime):
        await journal.record(Held(halt=halt, call=call.id, attempt=claim.id))
        return
    try:
        await follower.answer(step.job, call.context, digest(f"{call.id}:{claim.id}"))
    except Unreachable as error:
        log.warning("%s: an answer may not have reached %s. %s", journal.thread.id, call.proposal.name, error)
    else:
        await journal.record(JobChanged(call=call.id, change="working"))
