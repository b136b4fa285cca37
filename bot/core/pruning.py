"""Keep a long thread's state small, by dropping what the model no longer sees and nothing waits for.

Only a fold that `prunes` does so, as a worker's does. Reports and erasure lose nothing to it. A model
request is built from pruned state, so these rules are part of the stored format: add others, and change none.
"""

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from sayso.core import events as e
from sayso.core.approvals.drawing import state_of
from sayso.core.approvals.requests import RequestKey
from sayso.core.calls.state import Call
from sayso.core.context.state import Entry, Heard, Result, Said, Turn
from sayso.core.provenance.sources import standing_of
from sayso.core.record import replace
from sayso.core.thread import Remnant, Thread

T = TypeVar("T")

_MOST_PAST = 100
_PAST_KEPT = 40
_LATEST_KEPT = 50
"""This many requests stay, for late clicks and for Undo, and as many messages with files, for `ctx.files`."""
_MOST_ASIDES = 400
"""Of more unread asides than this, the model is only ever shown the latest half."""


def is_due(thread: Thread) -> bool:
    """A child is never pruned, since a rollback may need all that it has done."""
    context = thread.context
    is_long = len(context.past) > _MOST_PAST or sum(map(is_aside, context.unread)) > _MOST_ASIDES
    return thread.prunes and is_long and not thread.parent


def is_aside(entry: Entry) -> bool:
    return isinstance(entry, Said) and entry.aside


def about(event: e.Event) -> tuple[str, str]:
    """Return the ids of the thread's own call and request that an event names. Either may be empty."""
    match event:
        case e.HumanRequested():
            return event.request.call, event.request.id
        case e.HookRan(point="before_tool" | "after_tool"):
            return event.subject, ""
        case e.Delegated() | e.RollbackStarted() | e.StageChosen() | e.ProgramCalled() | e.ApprovalAsked():
            return "", ""
    return vars(event).get("call", ""), vars(event).get("request", "")


def is_too_late(thread: Thread, event: e.Event) -> bool:
    """Whether an event is about something that has been pruned, as from a worker that stalled for long."""
    if isinstance(event, e.CardRouted | e.Reminded | e.Escalated):
        return (event.request, event.revision) not in thread.approvals.requests
    call, _ = about(event)
    return bool(call) and call not in thread.calls.by_id


def pruned(thread: Thread) -> Thread:
    thread = _without_old_asides(thread)  # In every fold, since what is unread can decide a step.
    if not thread.prunes:
        return thread
    context, run = thread.context, thread.runs.current
    past = context.past[-_PAST_KEPT:]
    turns = (entry.reply.seq for entry in (*past, *context.history) if isinstance(entry, Turn))
    edge = min(next(turns, thread.seq), run.id if run else thread.seq)
    calls, keys = _still_needed(thread, edge)
    requests = thread.approvals.requests
    gone = [state for key, state in requests.items() if key not in keys]
    shown = {entry.id for entry in (*past, *context.history, *context.unread) if isinstance(entry, Said)}
    heard = _heard(thread, edge, shown - {""})
    messages = {each.said.id for each in heard} | {requests[key].message for key in keys}
    messages |= {each.message for each in (thread.runs.first, run) if each}
    changes = {id: change for id, change in context.changes.items() if change.seq >= edge or id in messages}
    old, dropped = thread.remnant or Remnant(), [c for c in thread.calls.by_id.values() if c.id not in calls]
    effects = (call.finished_seq for call in dropped if call.child or (call.attempt and not call.read_only))
    return replace(
        with_requests(thread, keys),
        context=replace(context, past=past, heard=heard, changes=changes),
        calls=replace(thread.calls, by_id=_calls(thread, calls)),
        remnant=Remnant(
            voters=old.voters.union(*(vote.person.names for state in gone for vote in state.votes)),
            had_tasks=old.had_tasks or any(call.child for call in dropped),
            last_effect=max([old.last_effect, *effects]),
        ),
    )


def with_requests(thread: Thread, keys: set[RequestKey]) -> Thread:
    """Drop every other request, with its cards."""
    requests = {key: state for key, state in thread.approvals.requests.items() if key in keys}
    outbox = {
        id: delivery
        for id, delivery in thread.outbox.items()
        if not isinstance(delivery.content, tuple) or delivery.content in keys
    }
    return replace(thread, approvals=replace(thread.approvals, requests=requests), outbox=outbox)


def _without_old_asides(thread: Thread) -> Thread:
    asides = list(filter(is_aside, thread.context.unread))
    gone = set(asides[: -_MOST_ASIDES // 2] if len(asides) > _MOST_ASIDES else ())
    unread = tuple(entry for entry in thread.context.unread if entry not in gone)
    return replace(thread, context=replace(thread.context, unread=unread))


def _still_needed(thread: Thread, edge: int) -> tuple[set[str], set[RequestKey]]:
    """Return the calls and requests that stay, with all that those refer to."""
    by_id, approvals = thread.calls.by_id, thread.approvals
    calls = {call.id for call in by_id.values() if call.finished_seq >= edge or call.is_unsettled}
    calls |= {twin.id for twin in _last_repeats_of_unknown(thread)}
    # The next call to a remote agent goes on with the latest exchange.
    calls |= {*{call.proposal.name: call.id for call in by_id.values() if call.context}.values()}
    return in_use(thread, calls, {*list(approvals.requests)[-_LATEST_KEPT:], *_unsent_cards(thread)})


def in_use(thread: Thread, calls: set[str], keys: set[RequestKey]) -> tuple[set[str], set[RequestKey]]:
    """Return these calls and requests, those that are open, and all that any of them refers to."""
    by_id, approvals, context, run = thread.calls.by_id, thread.approvals, thread.context, thread.runs.current
    results = (entry.call.id for entry in context.unread if isinstance(entry, Result))
    open_calls = (call.id for call in (*thread.calls.unfinished, *thread.calls.timed))
    calls = {*calls, *open_calls, *context.unanswered, *results} & by_id.keys()
    keys = {
        *keys,
        *(state.request.key for state in approvals.open),
        *(grant.request for grant in approvals.grants.values()),
        *((each.request, each.revision) for each in thread.inbox if isinstance(each, e.HumanResponse)),
        *filter(None, [run.halted_by if run else None, thread.handover.request if thread.handover else None]),
    } & approvals.requests.keys()
    size = -1
    while size != (size := len(calls) + len(keys)):
        ids = {id for id, _ in keys}
        keys |= {
            key for key, state in approvals.requests.items() if key[0] in ids or state.request.call in calls
        }
        keys |= {row for key in keys for row in approvals.requests[key].rows}
        calls |= {approvals.requests[key].request.call for key in keys} - {""}
        calls |= {other for id in calls for other in (by_id[id].undo, by_id[id].undoes) if other}
    return calls, keys


def _last_repeats_of_unknown(thread: Thread) -> Iterable[Call]:
    """Yield the call that has since settled each one that was given up, so that a repeat need not ask."""
    calls = thread.calls.by_id.values()
    for unknown in (call.action for call in calls if call.action and call.outcome and call.doubt):
        yield from [call for call in calls if call.worked and call.action and call.action.same_as(unknown)][
            -1:
        ]


def _unsent_cards(thread: Thread) -> Iterable[RequestKey]:
    for delivery in thread.outbox.values():
        content = delivery.content
        if isinstance(content, tuple) and (delivery.claim or delivery.drawn != state_of(thread, content)):
            yield content
        elif about := delivery.under or getattr(content, "about", None):
            yield about


def _calls(thread: Thread, kept: set[str]) -> dict[str, Call]:
    """Return the calls that stay, and a stub for the first of each kind that goes.

    The stubs keep the thread's mark and its labels as they were, whichever tools the app calls untrusted.
    """

    def kind(call: Call) -> Hashable:
        assert call.outcome is not None
        result = call.outcome.status, bool(call.outcome.text), bool(call.attempt), call.has_unknown_attempt
        return call.agent, call.proposal.name, call.untrusted, bool(call.said), result

    by_id = thread.calls.by_id
    stubs = {
        call.id: _stub(call) for call in _first_of_each((c for c in by_id.values() if c.id not in kept), kind)
    }
    return {id: stubs.get(id, call) for id, call in by_id.items() if id in kept or id in stubs}


def _stub(call: Call) -> Call:
    assert call.outcome is not None
    outcome = replace(call.outcome, text=call.outcome.text and "…")
    return replace(
        call, outcome=outcome, action=None, approval=None, result=None, child="", undo="", undoes=""
    )


def _heard(thread: Thread, edge: int, shown: set[str]) -> tuple[Heard, ...]:
    """Return the messages that stay. As with calls, the first of each kind keeps the mark."""
    heard = thread.context.heard
    old = [each for each in heard if (each.seq < edge or each.said.aside) and each.said.id not in shown]
    with_files = [each for each in old if each.said.attachments][-_LATEST_KEPT:]
    kept = {id(each) for each in (*with_files, *_first_of_each(old, lambda each: standing_of(thread, each)))}
    gone = {id(each) for each in old} - kept
    return tuple(
        _without_file_texts(each) if id(each) in kept else each for each in heard if id(each) not in gone
    )


def _without_file_texts(heard: Heard) -> Heard:
    files = tuple(replace(file, text=None) for file in heard.said.attachments)
    return replace(heard, said=replace(heard.said, attachments=files))


def _first_of_each(items: Iterable[T], kind: Callable[[T], Hashable]) -> list[T]:
    first: dict[Hashable, T] = {}
    for item in items:
        first.setdefault(kind(item), item)
    return list(first.values())
