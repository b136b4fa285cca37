"""From a request's id to its thread, also once it has closed and has left the index."""

from sayso.core.people import DIRECT, Place
from sayso.core.snapshot import RequestSnapshot
from sayso.runtime.operations import thread_of_request
from sayso.store.catalogue import REQUEST_THREADS
from sayso.store.protocol import Store


def own_thread(request_id: str) -> str:
    """Each request made through the gateway has a thread to itself."""
    return Place(adapter=DIRECT, channel="requests", thread=request_id).id


async def thread_of(store: Store, request_id: str) -> str:
    if await store.length(own_thread(request_id)):
        return own_thread(request_id)
    return await REQUEST_THREADS.at(request_id).get(store) or await thread_of_request(store, request_id)


async def remember(store: Store, request: RequestSnapshot) -> None:
    """Whoever has been shown an agent's request can go on asking after it."""
    entry = REQUEST_THREADS.at(request.id)
    if request.thread != own_thread(request.id) and not await entry.get(store):
        await entry.put(store, request.thread)
