"""The labels under which a thread can be found. They follow from its log, so the index can be rebuilt."""

from sayso.core.thread import Thread

OPEN = "open"
"""The thread has an open request."""
HELD = "held"
"""Something in it waits for a halt to be lifted."""
SETTLED = "settled"
"""Nothing more will happen in it unless someone writes."""


def of_status(status: str) -> str:
    return f"status:{status}"


def of_request(request_id: str) -> str:
    """Return the label that a thread has while that request is open."""
    return f"request:{request_id}"


def awaiting(approver: str) -> str:
    """`approver` is an entry of `by`: an id, an address or a group."""
    return f"awaits:{approver}"


def decided_by(name: str) -> str:
    return f"decided:{name}"


def involving(name: str) -> str:
    return f"person:{name}"


def labels(thread: Thread) -> frozenset[str]:
    approvals = thread.approvals
    votes = (vote for state in approvals.requests.values() for vote in state.votes)
    found = {
        of_status(thread.status),
        *map(involving, thread.audience.people),
        *(decided_by(name) for vote in votes for name in vote.person.names),
    }
    for state in approvals.open:
        found |= {OPEN, of_request(state.request.id), *map(awaiting, state.by)}
    if thread.is_held:
        found.add(HELD)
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
