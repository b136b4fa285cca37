"""The page that halts all actions, shows what is held, and lifts the halt."""

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import old_workers_warning
from sayso.adapters.http.console.forms import read_form
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.urls import ROOT, redirect
from sayso.adapters.http.console.visitors import Route, visitor_of
from sayso.core.text import visible
from sayso.core.thread import Thread
from sayso.records import listing
from sayso.runtime import halting
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime


class Halts:
    def __init__(self, runtime: Runtime, settings: Settings, frame: Frame) -> None:
        self._runtime, self._settings, self._frame = runtime, settings, frame
        frame.templates.filters["held"] = _held

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/halt", self._show, "auditor"),
            Route("POST", "/halt", self._halt, "operator"),
            Route("POST", "/lift", self._lift, "operator"),
        ]

    async def _show(self, request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        page = await listing.held(self._runtime.store, limit=PAGE_SIZE, after=after)
        warning = await old_workers_warning(self._settings)
        return await self._frame.page(request, "halt", listing=page, after=after, old_workers=warning)

    async def _halt(self, request: web.Request) -> web.Response:
        try:
            await halting.halt(
                self._runtime,
                visitor_of(request).person,
                (await read_form(request)).get("reason", ""),
                via="console",
            )
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None
        return redirect(f"{ROOT}/halt")

    async def _lift(self, request: web.Request) -> web.Response:
        """Lift the halt that was on the screen, and not one that was ordered since."""
        form, halt = await read_form(request), await halting.current(self._runtime)
        if halt and halt.id != form.get("halt"):
            raise Illegal(f"{halt.by.label} has ordered another halt since, so nothing has changed.")
        if halt:
            await halting.lift(self._runtime, visitor_of(request).person, via="console")
        return redirect(f"{ROOT}/halt")


def _held(thread: Thread) -> list[str]:
    """Name what waits for the halt to be lifted."""
    asked = thread.approvals.external
    actions = [asked.action] if asked else [call.action for call in thread.calls.held if call.action]
    return [visible(action.title or action.tool, prose=True) for action in actions]
