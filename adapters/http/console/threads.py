"""One thread's page, and the buttons that steer it."""

import secrets
from contextlib import suppress
from functools import partial

from aiohttp import web

from sayso.adapters.http.console.forms import read_form, whole_number
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.templates import with_durations
from sayso.adapters.http.console.urls import THREAD, redirect, url_of
from sayso.adapters.http.console.visitors import Route, visitor_of
from sayso.core.events import ChildStarted, Delegated, Forked
from sayso.core.people import CONSOLE
from sayso.core.text import digest
from sayso.records.history import History, lineage
from sayso.runtime import operations
from sayso.runtime.operations import Repeated
from sayso.runtime.runtime import Runtime
from sayso.store.damage import collecting_skipped

_EVENTS_SHOWN = 500


class Threads:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/alive", self._alive, "approver"),
            Route("GET", THREAD, self._thread, "auditor"),
            *(
                Route("POST", f"{THREAD}/{name}", partial(self._act, name), "operator")
                for name in ("pause", "resume", "cancel", "fork", "undo", "hand-over")
            ),
        ]

    async def _alive(self, request: web.Request) -> web.Response:
        """Tell a page that does not update itself that the server, the store and its session are there."""
        await self._runtime.store.written(limit=1)
        return web.Response(status=204)

    async def _thread(self, request: web.Request) -> web.Response:
        thread_id = request.match_info["id"]
        if not (events := await self._runtime.store.read(thread_id)):
            raise LookupError(f"There is no thread {thread_id}.")
        until = whole_number(request.query.get("until", str(len(events))), "the last event")
        relatives = {event.seq: relative for event in events if (relative := _related_thread(event))}
        found = History(thread_id, events)
        if twins := found.twins:
            relatives[1] = twins[-1]
        with collecting_skipped() as unreadable:
            # Their own logs are read, since a child reports its spend only if it gets to finish.
            below = [each for child in found.children for each in await lineage(self._runtime.store, child)]
        return await self._frame.page(
            request,
            "thread",
            thread=found.thread,
            children=[each.thread for each in below],
            unreadable=list(unreadable),
            may_hand_over=self._runtime.may_hand_over(found.thread),
            is_copy=bool(found.forks),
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
                await operations.pause(runtime, thread_id, person, form.get("reason", ""), via=CONSOLE)
            case "resume":
                await operations.resume(runtime, thread_id, person, via=CONSOLE)
            case "cancel":
                await operations.cancel(runtime, thread_id, person, via=CONSOLE)
            case "fork":
                at = whole_number(form["at"], "the last event to copy") if form.get("at") else None
                # The page's name for the copy, so that a double click makes one.
                name = digest(f"{thread_id} {at} {form['name']}")[:16] if form.get("name") else ""
                thread_id = await operations.fork(runtime, thread_id, person, at=at, name=name, via=CONSOLE)
            case "undo":
                call, key = form.get("call", ""), form.get("key", "")
                with suppress(Repeated):
                    await operations.undo(runtime, thread_id, person, call, key=key, via=CONSOLE)
            case "hand-over":
                operations.check_staff(runtime, await operations.existing(runtime.store, thread_id))
                with suppress(Repeated):
                    await operations.hand_over(runtime, thread_id, person, form.get("note", ""), via=CONSOLE)
        return redirect(url_of(thread_id))


def _related_thread(event: object) -> str:
    match event:
        case ChildStarted(child=other) | Delegated(parent=other) | Forked(of=other):
            return other
    return ""
