"""The buttons on a request's card, and its Edit form."""

from collections.abc import Mapping
from typing import Any

from aiohttp import web

from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.console.forms import Form, read_form
from sayso.adapters.http.console.frame import Frame
from sayso.adapters.http.console.requests import Found, find, request_page
from sayso.adapters.http.console.urls import (
    REQUEST,
    THREAD,
    redirect,
    referring_thread,
    url_of,
    url_of_request,
)
from sayso.adapters.http.console.visitors import NOT_NAMED, Route
from sayso.channels.forms import FormField, under_a_field
from sayso.channels.host import ThreadView
from sayso.core.approvals.drawing import card
from sayso.core.approvals.requests import Button, Decision, Request
from sayso.core.people import CONSOLE
from sayso.core.thread import Thread
from sayso.runtime import operations, voters
from sayso.runtime.operations import Illegal, Repeated
from sayso.runtime.runtime import Runtime

_VOTE_SECONDS = 2.0
"""How long a browser waits for a worker to judge a vote. After that, the request's page shows the outcome."""
_EDIT_SECONDS = 20.0
"""An edit also waits for the tool's `check`."""
_FIELD = "field-"


class _Refused(Exception):
    """A response changes nothing. The message says why, in words for its author."""

    def __init__(self, why: str, status: int = 409) -> None:
        super().__init__(why)
        self.status = status


class Votes:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame

    def routes(self) -> list[Route]:
        return [
            Route("POST", f"{THREAD}/decide", self._decide, "approver"),
            Route("GET", f"{REQUEST}/edit", self._open_form, "approver"),
            Route("POST", f"{REQUEST}/edit", self._edit, "approver"),
        ]

    async def _decide(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        found = await find(self._runtime, request, form)
        button = _pressed(found.asked.request, form)
        try:
            left_out = _left_out(found, button.decision, form)
            text = button.text or form.get("text", "")
            rows = {"whole_card": "rows" in form, "left_out": left_out}
            await self._send(found, button.decision, text=text, key=form.get("key", ""), **rows)
        except _Refused as refusal:
            return await self._refuse(request, found, refusal)
        return _onward(request, found, f"?revision={found.asked.request.revision}")

    async def _open_form(self, request: web.Request) -> web.Response:
        found = await find(self._runtime, request, {})
        voter, thread, asked = found
        try:
            self._check_voter(found, "edit")
            if why := voter.why_no_vote(thread, card(thread, asked.card)):
                raise _Refused(why)
            if asked.closure or not self._fields(found):
                raise _Refused("That request has closed, or has nothing that can be edited here.")
        except _Refused as refusal:
            return await self._refuse(request, found, refusal)
        return await self._form(request, found, {}, {})

    async def _edit(self, request: web.Request) -> web.Response:
        form = await read_form(request)
        found = await find(self._runtime, request, form)
        typed = {
            each.name: form[name] for each in self._fields(found) if (name := _FIELD + each.name) in form
        }
        changes, errors = (
            self._view(found.thread).read_edit(found.asked.request.key, typed) if typed else ({}, {})
        )
        try:
            self._check_voter(found, "edit")
            if not errors:
                await self._send(found, "edit", changes=changes)
                return _onward(request, found)
        except _Refused as refusal:
            if refusal.status == 403 or found.asked.closure or not typed:
                return await self._refuse(request, found, refusal)
            errors = under_a_field(str(refusal), list(changes or typed))
        response = await self._form(request, found, typed, errors)
        response.set_status(422)
        return response

    async def _send(self, found: Found, decision: Decision, **content: Any) -> None:
        """Store a response, and wait a moment for its effect. To repeat one that has counted is no error."""
        runtime, (voter, thread, asked) = self._runtime, found
        self._check_voter(found, decision)
        try:
            response_id = await operations.decide(
                runtime, thread.id, *asked.request.key, decision, voter=voter.author, via=CONSOLE, **content
            )
        except Repeated:
            refusal: str | None = ""
        except Illegal as error:
            refusal = str(error)
        else:
            seconds = _EDIT_SECONDS if decision == "edit" else _VOTE_SECONDS
            refusal = await runtime.host.refusal_of(thread.id, response_id, within=seconds)
        if refusal:
            raise _Refused(refusal)
        if refusal is not None:
            caller = ApiCaller(runtime, voter.author.person)
            await caller.watch(thread.id, lambda threads: self._view(threads[0]).is_settled)

    def _check_voter(self, found: Found, decision: Decision) -> None:
        voter, _, asked = found
        if not (voter.may_revoke(asked) if decision == "revoke" else voter.is_named(asked)):
            raise _Refused(f"{NOT_NAMED} It is up to {', '.join(asked.by)}, so nothing has changed.", 403)
        if refusal := voters.standing(self._runtime, voter.author, asked.by, decision).refusal:
            raise _Refused(refusal, 403)

    async def _refuse(self, request: web.Request, found: Found, refusal: _Refused) -> web.Response:
        """Say why nothing has changed, above the request as it now stands."""
        found = found._replace(thread=await operations.existing(self._runtime.store, found.thread.id))
        found = found._replace(asked=found.latest)
        response = await request_page(self._frame, request, found, problem=str(refusal))
        response.set_status(refusal.status)
        return response

    async def _form(
        self, request: web.Request, found: Found, typed: Form, errors: Mapping[str, str]
    ) -> web.Response:
        whole = card(found.thread, found.asked.card)
        shown = next(row for row in whole.rows or [whole] if row.request.key == found.asked.request.key)
        inputs = self._fields(found)
        return await self._frame.page(request, "edit", shown=shown, inputs=inputs, typed=typed, errors=errors)

    def _fields(self, found: Found) -> list[FormField]:
        return self._view(found.thread).edit_fields(found.asked.request.key) or []

    def _view(self, thread: Thread) -> ThreadView:
        return ThreadView(thread, self._runtime.host.tools)


def _pressed(request: Request, form: Form) -> Button:
    """Return the button that sent a form: one of the request's choices, or else one that has a name."""
    buttons = {str(index): button for index, button in enumerate(request.choices)}
    buttons |= {"allow": Button("allow", "Allow"), "revoke": Button("revoke", "Revoke")}
    buttons |= {"reply": Button("reply", "Reply")} if request.kind == "handover" else {}
    if (button := buttons.get(form.get("button") or form.get("choice", ""))) is None:
        raise LookupError("That request has no such button.")
    return button


def _left_out(found: Found, decision: Decision, form: Form) -> list[str]:
    """Return the rows of a batch that have no tick, if the others are being approved."""
    if "rows" not in form:
        return []
    shown = form["rows"].split()
    if shown != [row.request.id for row in found.thread.approvals.rows(found.asked.request.key)]:
        raise _Refused("Those are not the rows of that batch, so nothing has changed.")
    left_out = [row for row in shown if decision in ("approve", "allow") and f"row-{row}" not in form]
    if left_out == shown:
        raise _Refused("No row is ticked, so nothing has changed. Tick some, or reject all.", 400)
    return left_out


def _onward(request: web.Request, found: Found, query: str = "") -> web.Response:
    """Go to the thread or back to its parent's page, or for someone who may not read that, to the request."""
    if found.voter.visitor.has("auditor"):
        return redirect(url_of(referring_thread(request) or found.thread.id))
    return redirect(url_of_request(found.asked.request.id) + query)
