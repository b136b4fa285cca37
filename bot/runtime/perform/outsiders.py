"""Limit how many requests outsiders together have open, so that a flood cannot bury the approvers.

The count is a tally for each UTC day: one more as a request opens, and one less as it closes.
"""

from datetime import datetime, timedelta

from sayso.core.events import RequestClosed
from sayso.core.people import Person
from sayso.core.requests import Request
from sayso.core.steps import Conclude
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime

_KEEP = timedelta(days=2)


def is_limited(runtime: Runtime, request: Request, requester: Person) -> bool:
    """A doubt, a revision and a question to the outsider themselves are always asked."""
    return (
        runtime.limits.outsiders_open_requests is not None
        and not requester.is_member
        and request.revision == 1
        and request.kind not in ("doubt", "external")
        and request.policy.by != (requester.id,)
    )


async def reserve(runtime: Runtime, request: Request, opened: datetime) -> bool:
    """Count a request that is about to open. False, with nothing counted, if it is over the limit."""
    if await _count(runtime, request, opened, +1) <= (runtime.limits.outsiders_open_requests or 0):
        return True
    await release(runtime, request, opened)
    return False


async def release(runtime: Runtime, request: Request, opened: datetime) -> None:
    await _count(runtime, request, opened, -1)


async def release_closing(journal: Journal, step: Conclude) -> None:
    for event in step.events:
        if isinstance(event, RequestClosed) and event.closure != "edited":
            asked = journal.thread.requests[event.request, 1]
            if is_limited(journal.runtime, asked.request, asked.requester):
                await release(journal.runtime, asked.request, asked.at)


async def _count(runtime: Runtime, request: Request, opened: datetime, change: int) -> float:
    """Each change of each request counts once, however often it is repeated."""
    window, entry = f"outsiders:{opened:%Y-%m-%d}", f"{request.id}{change:+}"
    (total,) = await runtime.patiently(
        lambda: runtime.store.count(window, entry, {"open": change}, keep=_KEEP)
    )
    return total
