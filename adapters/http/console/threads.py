"""Lists of threads, one thread's page, and the buttons that steer it."""

import secrets
from functools import partial

from aiohttp import web

from sayso.adapters.http.console.forms import read_form, whole_number
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.templates import with_durations
from sayso.adapters.http.console.urls import ROOT, THREAD, redirect, url_of
from sayso.adapters.http.console.visitors import Route, visitor_of
from sayso.core import labels
from sayso.core.events import ChildStarted, Delegated, Forked
from sayso.core.text import digest
from sayso.records import listing
from sayso.records.history import History
from sayso.runtime import operations
from sayso.runtime.runtime import Runtime
from sayso.store.threads import folded

_EVENTS_SHOWN = 500


class Threads:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/threads", self._list, "auditor"),
            Route("GET", "/find", self._find, "auditor"),
            Route("GET", THREAD, self._thread, "auditor"),
            *(
                Route("POST", f"{THREAD}/{name}", partial(self._act, name), "operator")
                for name in ("pause", "resume", "cancel", "fork")
            ),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        status, after = request.query.get("status", ""), request.query.get("after", "")
        if status and status not in listing.STATUSES:
            raise LookupError(f"There is no such status. Choose from {', '.join(listing.STATUSES)}.")
        page = await listing.threads(self._runtime.store, status, limit=PAGE_SIZE, after=after)
        return await self._frame.page(request, "threads", listing=page, after=after, status=status)

    async def _find(self, request: web.Request) -> web.Response:
        """Redirect to a thread, given its id or an open request's, as a log line or a card shows them."""
        wanted = request.query.get("id", "").strip()
        asking = await self._runtime.store.labelled(labels.of_request(wanted), limit=1)
        return redirect(url_of(asking[0][0] if asking else wanted) if wanted else f"{ROOT}/threads")

    async def _thread(self, request: web.Request) -> web.Response:
        thread_id = request.match_info["id"]
        if not (events := await self._runtime.store.read(thread_id)):
            raise LookupError(f"There is no thread {thread_id}.")
        until = whole_number(request.query.get("until", str(len(events))), "the last event")
        relatives = {event.seq: relative for event in events if (relative := _related_thread(event))}
        if twin := History(thread_id, events).twin:
            relatives[1] = twin
        return await self._frame.page(
            request,
            "thread",
            thread=folded(thread_id, events),
            shown=list(with_durations(events[:until]))[-_EVENTS_SHOWN:],
            relatives=relatives,
            fork_name=secrets.token_hex(8),
        )

    async def _act(self, action: str, request: web.Request) -> web.Response:
        """Do what one of a thread's buttons says, and go to the resulting thread."""
        runtime, thread_id, form = self._runtime, request.match_info["id"], await read_form(request)
        person = visitor_of(request).person
        match action:
            case "pause":
                await operations.pause(runtime, thread_id, person, form.get("reason", ""), via="console")
            case "resume":
                await operations.resume(runtime, thread_id, person, via="console")
            case "cancel":
                await operations.cancel(runtime, thread_id, person, via="console")
            case "fork":
                at = whole_number(form["at"], "the last event to copy") if form.get("at") else None
                # The page's name for the copy, so that a double click makes one.
                name = digest(f"{thread_id} {at} {form['name']}")[:16] if form.get("name") else ""
                thread_id = await operations.fork(runtime, thread_id, person, at=at, name=name, via="console")
        return redirect(url_of(thread_id))


def _related_thread(event: object) -> str:
    match event:
        case ChildStarted(child=other) | Delegated(parent=other) | Forked(of=other):
            return other
    return ""
