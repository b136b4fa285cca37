"""How a run spends and ends, and what pausing and forking do to a thread."""

from typing import Any

from sayso.core.approvals.state import Approvals
from sayso.core.calls import rollback, undo
from sayso.core.calls.state import Call, Calls, Outcome
from sayso.core.calls.transitions import drop_call, fell_short, finish_call, move_call
from sayso.core.context.messages import Usage
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Notice
from sayso.core.delivery.transitions import enqueue, relay, tell_children
from sayso.core.events import ChildFinished, Forked, Paused, Resumed, Spend
from sayso.core.people import Person, Place
from sayso.core.record import replace
from sayso.core.runs.budget import charge
from sayso.core.runs.state import Ending, Failures
from sayso.core.thread import Thread


def paused(thread: Thread, event: Paused) -> Thread:
    if thread.runs.active and not (thread.runs.paused or thread.parent):
        thread = enqueue(thread, "hold", notices.paused(thread, event))
    return tell_children(replace(thread, runs=replace(thread.runs, paused=event)), replace(event, via=""))


def resumed(thread: Thread, event: Resumed) -> Thread:
    # Calls and the model were not tried during the pause, so that time must not count towards giving up.
    retries = {
        key: replace(retry, since=event.at) if key[0] in ("call", "model") else retry
        for key, retry in thread.failures.retries.items()
    }
    runs, failures = replace(thread.runs, paused=None), replace(thread.failures, retries=retries)
    return tell_children(replace(thread, runs=runs, failures=failures), replace(event, via=""))


def forked(thread: Thread, event: Forked) -> Thread:
    """Cut a copy loose from its original. None of that work goes on, and nothing is sent to its places."""
    for call in thread.calls.open:
        started = call.child or (call.attempt and not call.read_only)
        thread = finish_call(thread, call, Outcome("unknown" if started else "cancelled"))
    runs, calls, requests = thread.runs, thread.calls.by_id, thread.approvals.requests
    closed = {key: replace(state, closure=state.closure or "withdrawn") for key, state in requests.items()}
    return replace(
        thread,
        place=Place.of(thread.id),
        parent=None,
        inbox=(),
        audience=replace(thread.audience, relayed=False, draft_policy=None),
        runs=replace(
            runs,
            current=runs.current and replace(runs.current, halted_by=None, may_self_approve=False),
            next=runs.next and replace(runs.next, may_self_approve=False),
            unreported=(),
            triggers=(),
            announced="",
            rolling_back=False,
            own_spend=Spend(),
            unpriced_tokens=0,
            paused=Paused(author=event.author, text=f"A fork of {event.of}"),
        ),
        context=replace(
            thread.context,
            forked_marked=thread.context.forked_marked or event.untrusted,
            forked_unjudged=thread.context.forked_unjudged or event.unjudged,
        ),
        model=replace(thread.model, claim="", reply_owed=runs.active is not None),
        calls=Calls(by_id={id: _inert(call) for id, call in calls.items()}),
        approvals=Approvals(requests=closed),
        outbox={},
        failures=Failures(),
    )


def _inert(call: Call) -> Call:
    """Return a call as a fork has it. Only the original may hear from its job, or undo it."""
    action, outcome = (
        call.action and replace(call.action, undoable=False),
        call.outcome or Outcome("cancelled"),
    )
    return replace(
        call,
        phase="finished",
        outcome=outcome,
        action=action,
        callbacks=frozenset(),
        context="",
        timer_spent=True,
        child_can_undo=False,
    )


def add_spend(thread: Thread, usage: Usage, steps: int = 0) -> Thread:
    """Count tokens, cost and model calls, for the current run and for the whole thread."""
    run, total = thread.runs.current, thread.runs.spend
    run = run and replace(
        run,
        steps=run.steps + steps,
        tokens=run.tokens + usage.tokens,
        usd=run.usd + charge(usage),
        priced=run.priced and usage.usd is not None,
    )
    return replace(thread, runs=replace(thread.runs, current=run, spend=_plus(total, usage, steps)))


def add_own_spend(thread: Thread, usage: Usage) -> Thread:
    """Count a model call that this very thread has had answered."""
    runs = thread.runs
    unpriced = runs.unpriced_tokens + (usage.tokens if usage.usd is None else 0)
    runs = replace(runs, own_spend=_plus(runs.own_spend, usage, 1), unpriced_tokens=unpriced)
    return replace(thread, runs=runs)


def _plus(spend: Spend, usage: Usage, steps: int) -> Spend:
    return Spend(
        steps=spend.steps + steps, tokens=spend.tokens + usage.tokens, usd=spend.usd + (usage.usd or 0)
    )


def close_run(thread: Thread, ending: Ending, answer: str, output: Any = None) -> Thread:
    """Mark the current run as ended, and report that to the parent thread and to the hooks."""
    runs, parent = thread.runs, thread.parent
    if runs.current is None:
        return thread
    run = replace(runs.current, ended=ending, halted_by=None, answer=answer, output=output)
    if parent:
        report = ChildFinished(
            call=parent.call,
            ok=ending == "done",
            text=answer,
            files=run.files,
            steps=runs.spend.steps,
            usage=Usage(input_tokens=runs.spend.tokens, usd=runs.spend.usd if run.priced else None),
            renewed=run.renewed,
            fell_short=ending == "done" and fell_short(thread),
            undoable=rollback.next_to_undo(thread) is not None,
            in_doubt=ending == "done" and any(call.is_unsettled for call in thread.calls.by_id.values()),
        )
        thread = relay(thread, "report", parent.parent, report)
    unreported = (*runs.unreported, run) if run.watched else runs.unreported
    return replace(thread, runs=replace(runs, current=run, unreported=unreported))


def abort_run(thread: Thread, ending: Ending, notice: Notice, *, by: Person | None = None) -> Thread:
    """End the current run short of its answer, and drop its work. A child leaves the notice to its parent."""
    thread = close_run(thread if thread.parent else enqueue(thread, "end", notice), ending, notice.text)
    for state in thread.approvals.open:
        thread = thread.with_request(replace(state, withdrawn_by=by))
    for call in (*thread.calls.open, *undo.unstarted(thread)):
        if call.followed:  # A failure to cancel it is news, even in an outage that has been announced.
            thread = move_call(thread, replace(call, abandoned=True))
        elif call.is_in_flight:
            thread = thread.with_call(replace(call, abandoned=True))
        else:
            thread = drop_call(thread, call, Outcome("cancelled"), stopped_by=by)
    thread = rollback.ended(thread)
    return replace(
        thread.without_retry(("model", "")),
        runs=replace(thread.runs, next=None, paused=None),
        model=replace(thread.model, claim="", reply_owed=False, unread_turns=frozenset()),
        approvals=replace(thread.approvals, drafts={}),
    )
