"""A model call, from its claim to its reply."""

import json

from sayso.core.calls.state import Call
from sayso.core.context.state import Note, Turn
from sayso.core.context.transcript import entries, without_images, without_replay
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer
from sayso.core.edits import close_run, edit_run, say, spend, succeeded, with_calls
from sayso.core.events import ModelReplied, ModelStarted, StepFailed
from sayso.core.record import replace
from sayso.core.thread import Run, Thread
from sayso.core.transitions import drafts

_OUTAGES_BEFORE_NOTICE = 3


def started(thread: Thread, event: ModelStarted) -> Thread:
    run = thread.run
    assert run is not None
    if event.summarising:
        return replace(thread, model_claim=event.id, summarising=event.summarising.entries)
    advising = run.advising
    if thread.next_run:
        # While an approval is open, anyone but the requester is asking about it, and not for more actions.
        # A child's requests are in its own log, so any child is taken to have one.
        pending = any(asked.request.kind == "approval" for asked in thread.open_requests)
        from_others = all(person.id != run.requester.id for person in thread.next_run.askers)
        advising = bool(pending or thread.children) and from_others
    return replace(
        edit_run(thread, steps=run.steps + 1, advising=advising, watched=event.watched),
        history=entries(thread),
        unanswered=(),
        news=(),
        next_run=None,
        fresh_turns=frozenset(),
        model_claim=event.id,
        model_seen=event.seen,
        summarising=0,
        shrinking=False,
        reply_owed=True,
        steps=thread.steps + 1,
    )


def replied(thread: Thread, event: ModelReplied) -> Thread:
    run, thread = thread.run, spend(thread, event.usage)
    if run is None or event.attempt != thread.model_claim:
        return thread
    thread = succeeded(replace(thread, model_claim="", prepared=False), ("model", ""))
    if not event.calls and not event.text.strip():
        return edit_run(replace(thread, reply_owed=False), quiet=False) if run.quiet else _empty_reply(thread)
    thread = replace(thread, history=(*thread.history, Turn(event)), turns=thread.turns + 1)
    if event.is_sent_back:
        return _send_back(thread, run, event)

    calls = {
        call.id: Call(
            proposal=call,
            turn=event.seq,
            seen=thread.model_seen,
            model_attempt=event.attempt,
            requester=run.acting_for,
            askers=run.askers,
            advising=run.advising or thread.advising,
            read_only=call.id in event.read_only,
        )
        for call in event.calls
    }
    thread = replace(with_calls(thread, calls), unanswered=tuple(calls), reply_owed=False)
    if event.excess:
        thread = replace(thread, news=(*thread.news, Note("steer", event.excess)))
    thread = edit_run(thread, quiet=False, advising=run.advising and bool(calls))
    text = event.text + (notices.CUT_OFF if event.cut_off and not calls else "")
    if event.output is not None and not thread.parent:
        text = f"```json\n{json.dumps(event.output, ensure_ascii=False, indent=2)}\n```"
    if event.text.strip() and not (run.quiet or thread.parent):
        thread = drafts.answer(thread, Answer(text, bool(calls), event.attempt, () if calls else run.files))
        thread = thread if calls else edit_run(thread, files=())
    if calls or thread.is_waiting or (thread.parent and thread.next_run):
        return thread
    thread = close_run(thread, "done", text, event.output)
    return replace(thread, run=thread.next_run or thread.run)


def _send_back(thread: Thread, run: Run, event: ModelReplied) -> Thread:
    note = Note("invalid_output", event.invalid) if event.invalid else Note("steer", event.follow_up)
    thread = replace(thread, news=(*thread.news, note))
    return (
        edit_run(thread, errors=(*run.errors, f"an invalid answer: {event.invalid}"))
        if event.invalid
        else thread
    )


def _empty_reply(thread: Thread) -> Thread:
    """The reply is still owed, so the model is asked again, until this has become three errors in a row."""
    assert thread.run is not None
    return edit_run(thread, errors=(*thread.run.errors, "an empty reply from the model."))


def failed(thread: Thread, event: StepFailed) -> Thread:
    run = thread.run
    if run is None:
        return thread
    thread = replace(thread, model_claim="")
    if event.retry_at is None:
        return edit_run(thread, model_fault=event.message)
    if event.fault == "stale_replay":
        return replace(thread, history=tuple(map(without_replay, thread.history)))
    if event.fault == "images":
        return replace(thread, history=tuple(map(without_images, thread.history)))
    if event.fault == "overflow":
        thread = replace(thread, window=event.window)
    if event.fault in ("outage", "overflow") and not thread.summarising:
        # The provider did no work, so the step is given back.
        thread = replace(edit_run(thread, steps=run.steps - 1), steps=thread.steps - 1)
    retry = thread.retries["model", ""]
    if event.fault != "overflow" and retry.count == _OUTAGES_BEFORE_NOTICE and not retry.announced:
        # Mail gets no interim notice, so there the outage is still to be announced.
        retries = {**thread.retries, ("model", ""): replace(retry, announced=not thread.relayed)}
        return say(replace(thread, retries=retries), "outage", notices.MODEL_DOWN)
    return thread
