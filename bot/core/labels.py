"""The labels under which a thread can be found. They follow from its log, so the index can be rebuilt."""

import re

from sayso.core.text import caseless
from sayso.core.thread import Thread

VERSION = 2
"""Raise it when a new label applies to old logs. Every thread is then labelled again, in the background."""

OPEN = "open"
"""The thread has an open request."""
HELD = "held"
"""Something in it waits for a halt to be lifted."""
HANDED_OVER, REPLY_OWED = "handed-over", "reply-owed"
"""Staff hold the conversation, and its customer waits for them."""
SETTLED = "settled"
"""Nothing more will happen in it unless someone writes."""
DOUBTED = "doubted"
"""It may have an attempt at a side effect whose outcome nobody knows. Only its log can say for sure."""

_CLOSED_REQUESTS = 100
"""Only the latest have a label, since all of a thread's labels are written at each visit."""
_TOOL_NAME = re.compile(r"[\w.:/-]{1,128}")
"""Another program's title can be a sentence, whose digest would let a guess at it be confirmed."""


def of_status(status: str) -> str:
    return f"status:{status}"


def of_request(request_id: str) -> str:
    """Return the label that a thread has while that request is open."""
    return f"request:{request_id}"


def of_closed_request(request_id: str) -> str:
    return f"closed:{request_id}"


def of_tool(name: str) -> str:
    """Return the label of a thread in which the tool was called, whether or not it then ran."""
    return f"tool:{caseless(name)}"


def awaiting(approver: str) -> str:
    """`approver` is an entry of `by`: an id, an address or a group."""
    return f"awaits:{approver}"


def signing_in(ticket: str) -> str:
    return f"sign-in:{ticket}"


def decided_by(name: str) -> str:
    return f"decided:{name}"


def involving(name: str) -> str:
    return f"person:{name}"


def naming(name: str) -> str:
    """`name` is the whole name that someone in the thread is shown under."""
    return f"name:{caseless(' '.join(name.split()))}"


def labels(thread: Thread) -> frozenset[str]:
    approvals, audience = thread.approvals, thread.audience
    if approvals.external and thread.runs.current:
        audience = audience.including(*thread.runs.current.askers)
    closed = [id for (id, _), state in approvals.requests.items() if state.closure]
    votes = (vote for state in approvals.requests.values() for vote in state.votes)
    found = {
        of_status(thread.status),
        *map(involving, audience.people),
        *map(naming, audience.display_names),
        *map(of_tool, _tools(thread)),
        *map(of_closed_request, closed[-_CLOSED_REQUESTS:]),
        *(decided_by(name) for vote in votes for name in vote.person.names),
        *map(decided_by, thread.remnant.voters if thread.remnant else ()),
    }
    for state in approvals.open:
        found |= {OPEN, of_request(state.request.id), *map(awaiting, state.by)}
    waiting = (call for call in thread.calls.unfinished if call.phase == "signing_in")
    found |= {signing_in(call.sign_in[0].ticket) for call in waiting if call.sign_in}
    if thread.handover:
        found |= {HANDED_OVER, REPLY_OWED} if thread.handover.is_owed else {HANDED_OVER}
    if thread.is_held:
        found.add(HELD)
    if any(call.has_unknown_attempt for call in thread.calls.by_id.values()):
        found.add(DOUBTED)
    outstanding = (
        approvals.open
        or approvals.grants
        or thread.calls.unfinished
        or thread.calls.timed
        or thread.runs.unreported
    )
    unsent = any(not delivery.drawn for delivery in thread.outbox.values())
    if thread.status in ("done", "failed", "cancelled") and not (outstanding or thread.inbox or unsent):
        found.add(SETTLED)
    return frozenset(found)


def _tools(thread: Thread) -> set[str]:
    calls = thread.calls.by_id.values()
    names = {
        call.proposal.name for call in calls if not call.outcome or call.outcome.status != "unknown_tool"
    }
    if external := thread.approvals.external:
        names.add(external.action.tool)
    return set(filter(_TOOL_NAME.fullmatch, names))
