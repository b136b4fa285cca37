"""Pages of threads and of open requests. Each docstring is its route's description."""

from sayso.adapters.http.api import models
from sayso.adapters.http.api.caller import Caller
from sayso.core.snapshot import RequestSnapshot, Snapshot
from sayso.records import listing


async def threads(caller: Caller, given: models.ThreadFilter) -> models.ThreadPage:
    """List threads, the most recently written first."""
    page = await listing.threads(caller.runtime.store, given.status, limit=given.limit, after=given.after)
    return models.ThreadPage(
        threads=list(map(Snapshot.of, page.threads)), next=page.next, unreadable=page.unreadable
    )


async def requests(caller: Caller, given: models.Paged) -> models.RequestPage:
    """List open requests, those of the longest idle threads first. `limit` counts their threads."""
    page = await listing.waiting(caller.runtime.store, limit=given.limit, after=given.after)
    found = [RequestSnapshot.of(thread, asked) for thread in page.threads for asked in thread.open_requests]
    return models.RequestPage(requests=found, next=page.next, unreadable=page.unreadable)
