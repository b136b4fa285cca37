"""Read from a thread's log which calls the agent made in answer to the first message."""

from dataclasses import dataclass, replace
from typing import Any

from sayso.core.approvals.requests import Request
from sayso.core.calls.state import Call, Outcome
from sayso.core.events import MessageReceived
from sayso.core.reduce import fold
from sayso.core.thread import Thread
from sayso.store.protocol import Store

_INVALID = ("invalid_arguments", "unknown_tool", "duplicate")


@dataclass(frozen=True)
class TracedCall:
    """A valid tool call, with its request and its outcome."""

    tool: str
    written: dict[str, Any]
    arguments: dict[str, Any]
    """As the tool would receive them, before any edit."""
    read_only: bool
    request: Request | None
    outcome: Outcome | None


@dataclass(frozen=True)
class Trace:
    threads: list[Thread]
    """The thread, and then its children."""
    calls: list[TracedCall]
    message: MessageReceived | None


async def trace(store: Store, thread_id: str) -> Trace:
    """Collect the calls up to the first turn that asks a person, since nobody answers in an evaluation."""
    events = await store.read(thread_id)
    thread = fold(thread_id, events)
    messages = [event for event in events if isinstance(event, MessageReceived) and event.intent == "ask"]
    threads, calls, last_turn = [thread], list[TracedCall](), 0
    for call in (call for call in thread.calls.by_id.values() if not call.undoes):
        if 0 < last_turn < call.turn or (len(messages) > 1 and call.seen >= messages[1].seq):
            break
        if call.outcome and call.outcome.status in _INVALID:
            continue
        calls.append(_traced(thread, call))
        if call.child:
            child = await trace(store, call.child)
            threads += child.threads
            calls += child.calls
        if any(made.request for made in calls):
            last_turn = call.turn
    return Trace(threads, calls, next(iter(messages), None))


def _traced(thread: Thread, call: Call) -> TracedCall:
    requests = (
        asked.request
        for asked in thread.approvals.requests.values()
        if asked.request.kind not in ("doubt", "receipt")
    )
    request, written = next((r for r in requests if r.call == call.id), None), replace(call, edits=()).given
    action = (request and request.action) or call.action
    return TracedCall(
        tool=call.proposal.name,
        written=written,
        arguments=action.arguments if action else written,
        read_only=call.read_only,
        request=request,
        outcome=call.outcome,
    )
