"""Limit how many requests outsiders together have open, so that a flood cannot bury the approvers.

The count is a tally for each UTC day: one more as a request opens, and one less as it closes.
"""

from datetime import datetime, timedelta

from sayso.core.approvals.requests import Request
from sayso.core.events import RequestClosed
from sayso.core.people import Person
from sayso.core.steps import Conclude
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime

_KEEP = timedelta(days=2)


def is_limited(runtime: Runtime, request: Request, requester: Person) -> bool:
    """A doubt and a question to the outsider themselves are not counted."""
    return (
        runtime.limits.outsiders_open_requests is not None
        and not requester.is_member
        and request.kind not in ("doubt", "external")
        and request.policy.by != (requester.id,)
    )


async def reserve(runtime: Runtime, request: Request, opened: datetime) -> bool:
    """Count a request that is about to open. False, with nothing counted, if it is new and over the limit."""
    total = await _count(runtime, request, opened, +1)
    if request.revision > 1 or total <= (runtime.limits.outsiders_open_requests or 0):
        return True
    await release(runtime, request, opened)
    return False


async def release(runtime: Runtime, request: Request, opened: datetime) -> None:
    await _count(runtime, request, opened, -1)


async def release_closing(journal: Journal, step: Conclude) -> None:
    for event in step.events:
        if isinstance(event, RequestClosed):
            asked = journal.thread.requests[event.request, event.revision]
            if is_limited(journal.runtime, asked.request, asked.requester):
                await release(journal.runtime, asked.request, asked.at)


async def _count(runtime: Runtime, request: Request, opened: datetime, change: int) -> float:
    """Each change of each revision counts once, however often it is repeated."""
    window, entry = f"outsiders:{opened:%Y-%m-%d}", f"{request.id}.{request.revision}{change:+}"
    (total,) = await runtime.retry_store(
        lambda: runtime.store.count(window, entry, {"open": change}, keep=_KEEP)
    )
    return total
