"""The small changes to a thread that several transitions share."""

from collections.abc import Mapping
from typing import Any, TypeVar

from sayso.core.approvals.state import RequestKey
from sayso.core.calls.state import Call, Outcome
from sayso.core.context.messages import Usage
from sayso.core.context.state import Result
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Content, Delivery, Notice, Relay
from sayso.core.events import ChildFinished, Event, MessageReceived, Spend
from sayso.core.people import DIRECT, Person, Place
from sayso.core.record import replace
from sayso.core.runs.budget import charge
from sayso.core.thread import Ending, StepKey, Thread

K = TypeVar("K")
V = TypeVar("V")

_PARENT = Person(id="parent", name="The parent thread", is_member=True)
ERRORS = {"unfinished", "tool_error", "invalid_arguments", "unknown_tool", "exception", "timeout"}


def without(mapping: Mapping[K, V], key: K) -> dict[K, V]:
    return {other: value for other, value in mapping.items() if other != key}


def edit_run(thread: Thread, **changes: Any) -> Thread:
    return replace(thread, run=replace(thread.run, **changes)) if thread.run else thread


def edit_call(thread: Thread, call_id: str, **changes: Any) -> Thread:
    if "phase" in changes and thread.retries:
        thread = unstuck(thread, ("call", call_id))
    return with_calls(thread, {call_id: replace(thread.calls[call_id], **changes)})


def with_calls(thread: Thread, changed: Mapping[str, Call]) -> Thread:
    after = replace(thread, calls={**thread.calls, **changed})
    were_open = {call.id: call for call in thread.open_calls}
    if all(call_id in were_open or call_id not in thread.calls for call_id in changed):
        # Saves `open_calls` a search of every call that a long thread has ever made.
        still_open = (call for call in {**were_open, **changed}.values() if call.phase != "finished")
        vars(after)["open_calls"] = tuple(still_open)
    return after


def edit_request(thread: Thread, key: RequestKey, **changes: Any) -> Thread:
    return replace(thread, requests={**thread.requests, key: replace(thread.requests[key], **changes)})


def edit_delivery(thread: Thread, delivery: Delivery, **changes: Any) -> Thread:
    return replace(thread, outbox={**thread.outbox, delivery.id: replace(delivery, **changes)})


def unstuck(thread: Thread, step: StepKey) -> Thread:
    """Forget a step's failures, so that the next one starts a new count."""
    return replace(thread, retries=without(thread.retries, step))


def succeeded(thread: Thread, step: StepKey) -> Thread:
    return replace(thread, retries=without(thread.retries, step), crashes=())


def say(thread: Thread, topic: str, content: Content, place: Place | None = None) -> Thread:
    """Queue a message. The log refers to it by an id made of the current event and `topic`."""
    assert thread.at is not None
    delivery = Delivery(
        id=f"{thread.seq}.{topic}", place=place or thread.place, content=content, since=thread.at
    )
    return edit_delivery(thread, delivery)


def relay(thread: Thread, topic: str, to: str, event: Event) -> Thread:
    return say(thread, topic, Relay(to, event), Place(adapter=DIRECT, channel="threads", thread=to))


def tell_children(thread: Thread, event: Event) -> Thread:
    for index, child in enumerate(thread.children):
        thread = relay(thread, f"{event.type}{index}", child, event)
    return thread


def say_waiting(thread: Thread) -> Thread:
    """Once in a run, tell the conversation that someone has been asked elsewhere."""
    if thread.parent or thread.run is None or thread.run.said_waiting:
        return thread
    return say(edit_run(thread, said_waiting=True), "waiting", notices.WAITING)


def spend(thread: Thread, usage: Usage, steps: int = 0) -> Thread:
    if run := thread.run:
        thread = edit_run(
            thread,
            steps=run.steps + steps,
            tokens=run.tokens + usage.tokens,
            usd=run.usd + charge(usage),
            priced=run.priced and usage.usd is not None,
        )
    return replace(
        thread,
        steps=thread.steps + steps,
        tokens=thread.tokens + usage.tokens,
        usd=thread.usd + (usage.usd or 0),
    )


def renew_budget(thread: Thread) -> Thread:
    return edit_run(thread, steps=0, tokens=0, usd=0.0, inherited=Spend(), renewed=True)


def finish_call(thread: Thread, call: Call, outcome: Outcome) -> Thread:
    error = f"{call.proposal.name}: {outcome.text or outcome.status}"
    if thread.exposed and outcome.status in ("exception", "unknown", "unavailable"):
        outcome = replace(outcome, text="")  # The model could repeat it to the outsider.
    if call.edited is not None:
        outcome = replace(outcome, edited=call.action.arguments if call.action else call.edited)
    thread = edit_call(thread, call.id, phase="finished", outcome=outcome, finished_seq=thread.seq)
    if call.id not in thread.unanswered:
        thread = replace(thread, news=(*thread.news, Result(call.proposal, outcome, late=True)))
    run = thread.active_run
    if run is None or call.abandoned:
        return thread
    if outcome.status in ERRORS:
        thread = edit_run(thread, errors=(*run.errors, error))
    elif outcome.status == "ok":
        thread = edit_run(thread, errors=())
    return replace(thread, fresh_turns=thread.fresh_turns | {call.turn})


def drop_call(thread: Thread, call: Call, outcome: Outcome) -> Thread:
    """End a call with no further attempt. If an earlier one is in doubt, the outcome says so instead."""
    if call.phase == "delegated":
        stop = MessageReceived(author=_PARENT, text="stop", intent="stop", via=DIRECT)
        return finish_call(relay(thread, call.id, call.child, stop), call, Outcome("stopped"))
    if call.doubt:
        thread = finish_call(thread, call, Outcome("unknown", call.doubt, outcome.by))
        return thread if outcome.status == "rejected" else say(thread, call.id, notices.unknown(thread, call))
    thread = finish_call(thread, call, outcome)
    if outcome.status in ("no_approver", "unavailable"):
        return say(thread, call.id, notices.not_run(thread, call, outcome.text))
    return thread


def close_run(thread: Thread, ending: Ending, answer: str, output: Any = None) -> Thread:
    thread = edit_run(thread, ended=ending, halted_by=None, answer=answer, output=output)
    run, parent = thread.run, thread.parent
    if run and parent:
        usage = Usage(input_tokens=thread.tokens, usd=thread.usd if run.priced else None)
        report = ChildFinished(
            call=parent.call,
            ok=ending == "done",
            text=answer,
            files=run.files,
            steps=thread.steps,
            usage=usage,
            renewed=run.renewed,
        )
        thread = relay(thread, "report", parent.parent, report)
    return replace(thread, ended_runs=(*thread.ended_runs, run)) if run and run.watched else thread


def end_run(thread: Thread, ending: Ending, notice: Notice) -> Thread:
    """End it short of its answer. A child leaves the telling to its parent."""
    thread = close_run(thread if thread.parent else say(thread, "end", notice), ending, notice.text)
    for call in thread.open_calls:
        if call.phase in ("running", "pending") and not call.read_only:
            thread = edit_call(thread, call.id, abandoned=True)
        else:
            thread = drop_call(thread, call, Outcome("cancelled"))
    return replace(
        thread,
        next_run=None,
        drafts={},
        paused=None,
        model_claim="",
        reply_owed=False,
        fresh_turns=frozenset(),
        retries=without(thread.retries, ("model", "")),
    )
