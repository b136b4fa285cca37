"""Pausing, forking, and threads that no person began."""

from sayso.core.calls.state import Outcome
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Notice
from sayso.core.edits import edit_run, finish_call, relay, say, tell_children
from sayso.core.events import ApprovalAsked, Forked, Paused, Resumed, Triggered
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.thread import Run, Thread


def paused(thread: Thread, event: Paused) -> Thread:
    if thread.active_run and not (thread.paused or thread.parent):
        thread = say(thread, "hold", notices.paused(thread, event))
    return tell_children(replace(thread, paused=event), event)


def resumed(thread: Thread, event: Resumed) -> Thread:
    # Calls and the model were not tried during the pause, so that time must not count towards giving up.
    retries = {
        key: replace(retry, since=event.at) if key[0] in ("call", "model") else retry
        for key, retry in thread.retries.items()
    }
    return tell_children(replace(thread, paused=None, retries=retries), event)


def forked(thread: Thread, event: Forked) -> Thread:
    """Nothing that the original was doing goes on here, and nothing is sent where it spoke."""
    for call in thread.open_calls:
        started = call.child or (call.attempt and not call.read_only)
        thread = finish_call(thread, call, Outcome("unknown" if started else "cancelled"))
    return replace(
        edit_run(thread, halted_by=None, may_self_approve=False),
        place=Place.of(thread.id),
        paused=Paused(author=event.author, text=f"A fork of {event.of}"),
        parent=None,
        errand=None,
        trigger=None,
        inbox=(),
        next_run=thread.next_run and replace(thread.next_run, may_self_approve=False),
        ended_runs=(),
        reply_owed=thread.active_run is not None,
        relayed=False,
        draft_policy=None,
        drafts={},
        model_claim="",
        requests={key: replace(a, closure=a.closure or "withdrawn") for key, a in thread.requests.items()},
        calls={id: replace(call, callbacks=frozenset()) for id, call in thread.calls.items()},
        grants={},
        outbox={},
        retries={},
        crashes=(),
    )


def triggered(thread: Thread, event: Triggered) -> Thread:
    return say(replace(thread, trigger=event), "trigger", Notice(event.text), event.place)


def announced(thread: Thread, under: str) -> Thread:
    """Start the run under its announcement or, if that could not be posted, in this very thread."""
    if thread.trigger is None:
        return thread
    return relay(replace(thread, trigger=None), "start", under, thread.trigger.message)


def approval_asked(thread: Thread, event: ApprovalAsked) -> Thread:
    asker = event.author
    run = Run(id=event.seq, requester=asker, may_self_approve=False, goal="", askers=(asker,))
    return replace(thread, errand=event, run=run)
