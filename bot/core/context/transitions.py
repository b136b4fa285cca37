"""Transitions for what the model reads and writes: its calls, edited messages, and the hooks' decisions."""

import json
from functools import partial

from sayso.core.approvals import handover
from sayso.core.calls.state import Call
from sayso.core.context.state import Entry, ModelCall, Note, Result, Said, Summary, Turn
from sayso.core.context.transcript import as_read, without_images, without_replay
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer
from sayso.core.delivery.transitions import enqueue
from sayso.core.events import HookRan, MessageChanged, ModelReplied, ModelStarted, StepFailed
from sayso.core.record import replace
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import add_spend, close_run
from sayso.core.thread import Thread

_OUTAGES_BEFORE_NOTICE = 3


def model_started(thread: Thread, event: ModelStarted) -> Thread:
    """Claim a model call. Unless the call is for a summary, all that was unread joins the history."""
    runs, model, run = thread.runs, thread.model, thread.runs.current
    assert run is not None
    if event.summarising:
        return replace(thread, model=replace(model, claim=event.id, summarising=event.summarising.entries))
    advising = run.advising
    if runs.next:
        # While an approval is open, anyone but the requester is asking about it, and not for more actions.
        # A child's requests are in its own log, so any child is taken to have one.
        pending = any(state.request.kind == "approval" for state in thread.approvals.open)
        from_others = all(person.id != run.requester.id for person in runs.next.askers)
        advising = bool(pending or thread.calls.children) and from_others
    run = replace(run, advising=advising, watched=event.watched)
    return replace(
        thread,
        runs=replace(runs, current=run, next=None).with_steps(1),
        context=replace(as_read(thread, event.now).context, shrinking=False),
        model=ModelCall(claim=event.id, seen=event.seen, reply_owed=True, prepared=model.prepared),
    )


def model_replied(thread: Thread, event: ModelReplied) -> Thread:
    """Add a reply to the history and open its calls. A reply that leaves nothing open ends the run."""
    thread = add_spend(thread, event.usage)
    run = thread.runs.current
    if run is None or event.attempt != thread.model.claim:
        return thread
    is_empty = not (event.calls or event.text.strip())
    # After an empty reply the model is asked again, until that has become three errors in a row.
    ask_again = not run.quiet if is_empty else event.is_sent_back
    model = replace(thread.model, claim="", prepared=False, reply_owed=ask_again and thread.model.reply_owed)
    thread = replace(thread.with_progress(("model", "")), model=model)
    if is_empty:
        error = "an empty reply from the model."
        return thread.with_run(replace(run, quiet=False) if run.quiet else run.with_error(error))
    old = thread.context
    thread = replace(thread, context=replace(old, history=(*old.history, Turn(event)), turns=old.turns + 1))
    if event.invalid:
        thread = thread.with_run(run.with_error(f"an invalid answer: {event.invalid}"))
    if event.follow_up:
        return thread.with_unread(Note("steer", event.follow_up))
    if event.invalid:
        return thread.with_unread(Note("invalid_output", event.invalid))
    return _answer(_open_calls(thread, run, event), run, event)


def model_failed(thread: Thread, event: StepFailed) -> Thread:
    run, context = thread.runs.current, thread.context
    if run is None:
        return thread
    thread = replace(thread, model=replace(thread.model, claim=""))
    if event.retry_at is None:
        return thread.with_run(replace(run, model_fault=event.message))
    if event.fault in ("stale_replay", "images"):
        refused = partial(without_images, cause="the model refused an image")
        repair = refused if event.fault == "images" else without_replay
        return replace(thread, context=replace(context, history=tuple(map(repair, context.history))))
    if event.fault == "overflow":
        thread = replace(thread, context=replace(context, window=event.window))
    if event.fault in ("outage", "overflow") and not thread.model.summarising:
        # The provider did no work, so the step is given back.
        thread = replace(thread, runs=thread.runs.with_steps(-1))
    retry = thread.failures.retries["model", ""]
    if event.fault != "overflow" and retry.count == _OUTAGES_BEFORE_NOTICE and not retry.announced:
        # Mail gets no interim notice, so there the outage is still to be announced.
        retry = replace(retry, announced=not thread.audience.relayed)
        thread = replace(thread, failures=thread.failures.with_retry(("model", ""), retry))
        return enqueue(thread, "outage", notices.MODEL_DOWN)
    return thread


def message_changed(thread: Thread, event: MessageChanged) -> Thread:
    """Show later model calls a message as edited or deleted. No run starts, and nothing is undone."""
    last = thread.context.changes.get(event.message)
    if last and (last.text is None or (last.changed_at > event.changed_at and event.text is not None)):
        return thread
    context = replace(thread.context, changes={**thread.context.changes, event.message: event})
    everything = (*context.past, *context.history, *context.unread)
    old = next((e.text for e in everything if isinstance(e, Said) and e.id == event.message), None)

    def updated(entry: Entry) -> Entry:
        if isinstance(entry, Summary) and entry.goal == old:
            return replace(entry, goal=event.text or "")
        return context.as_changed(entry) if isinstance(entry, Said) and entry.id == event.message else entry

    if (run := thread.runs.current) and run.goal == old:
        thread = thread.with_run(replace(run, goal=event.text or ""))
    past, history, unread = (tuple(map(updated, s)) for s in (context.past, context.history, context.unread))
    thread = replace(thread, context=replace(context, past=past, history=history, unread=unread))
    if first := next((heard for heard in context.heard if heard.said.id == event.message), None):
        thread = handover.edited(thread, first.said, event.text) if thread.handover else thread
        return thread.with_heard(replace(first, seq=event.seq, said=context.as_changed(first.said)))
    return thread


def hook_ran(thread: Thread, event: HookRan) -> Thread:
    """Apply a hook's decision. One that acts at once, such as a veto, has an event of its own beside this."""
    match event.point:
        case "before_model":
            thread = replace(thread, model=replace(thread.model, prepared=True))
        case "after_tool":
            return _result_checked(thread, event)
        case "after_turn":
            left = tuple(run for run in thread.runs.unreported if str(run.id) != event.subject)
            thread = replace(thread.with_progress(("hook", "")), runs=replace(thread.runs, unreported=left))
        case _:
            return thread
    return thread.with_unread(Note("steer", event.text)) if event.decision == "steer" else thread


def _open_calls(thread: Thread, run: Run, event: ModelReplied) -> Thread:
    calls = [
        Call(
            proposal=proposal,
            agent=thread.agent,
            turn=event.seq,
            seen=thread.model.seen,
            model_attempt=event.attempt,
            requester=run.acting_for,
            askers=run.askers,
            advising=run.advising or thread.audience.advising,
            read_only=proposal.id in event.read_only,
            stop_on_failure=event.stop_on_failure,
        )
        for proposal in event.calls
    ]
    context = replace(thread.context, unanswered=tuple({call.id: call for call in calls}))
    thread = replace(thread, calls=thread.calls.including(*calls), context=context)
    return thread.with_unread(Note("steer", event.excess)) if event.excess else thread


def _answer(thread: Thread, run: Run, event: ModelReplied) -> Thread:
    """Queue a reply's text for people, and end the run if it has nothing left to wait for."""
    interim = bool(event.calls)
    text = event.text + (notices.CUT_OFF if event.cut_off and not interim else "")
    if event.output is not None and not thread.parent:
        text = f"```json\n{json.dumps(event.output, ensure_ascii=False, indent=2)}\n```"
    if event.text.strip() and not (run.quiet or thread.parent):
        thread = _send_or_hold(thread, Answer(text, interim, event.attempt, () if interim else run.files))
        run = run if interim else replace(run, files=())
    if run.quiet or run.advising or not interim:
        thread = thread.with_run(replace(run, quiet=False, advising=run.advising and interim))
    if interim or thread.is_waiting or (thread.parent and thread.runs.next):
        return thread
    thread = close_run(thread, "done", text, event.output)
    return thread.with_run(thread.runs.next) if thread.runs.next else thread


def _send_or_hold(thread: Thread, answer: Answer) -> Thread:
    """Queue an answer, or hold it as a draft where answers need approval. There, interim text is dropped."""
    if thread.audience.draft_policy is None:
        return enqueue(thread, "answer", answer)
    drafts = {**thread.approvals.drafts, thread.seq: answer}
    return thread if answer.interim else replace(thread, approvals=replace(thread.approvals, drafts=drafts))


def _result_checked(thread: Thread, event: HookRan) -> Thread:
    call = thread.calls.by_id[event.subject]
    outcome = call.outcome
    assert outcome is not None
    if event.decision != "pass":
        outcome = replace(outcome, text=event.text, withheld=event.decision != "replace")
    unread = tuple(
        replace(entry, outcome=outcome) if isinstance(entry, Result) and entry.call.id == call.id else entry
        for entry in thread.context.unread
    )
    thread = replace(thread, context=replace(thread.context, unread=unread))
    return thread.with_call(replace(call, outcome=outcome, checked=True))
