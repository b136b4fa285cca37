"""Open requests, and the buttons on their cards."""

from aiohttp import web

from sayso.adapters.http.console.forms import Form, read_form, whole_number
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.urls import THREAD, redirect, url_of
from sayso.adapters.http.console.visitors import Route, visitor_of
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card
from sayso.core.calls import undo
from sayso.core.events import Admitted, HumanResponse
from sayso.core.thread import Thread
from sayso.records import listing
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import Runtime


class Requests:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        frame.templates.globals["why_no_vote"] = _why_no_vote
        frame.templates.filters |= {"cards": _cards, "undoable": _undoable}

    def routes(self) -> list[Route]:
        return [
            *(Route("GET", path, self._list, "auditor") for path in ("", "/", "/sign-in")),
            Route("POST", f"{THREAD}/decide", self._decide, "operator"),
            Route("POST", f"{THREAD}/undo", self._undo, "operator"),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        page = await listing.waiting(self._runtime.store, limit=PAGE_SIZE, after=after)
        return await self._frame.page(request, "requests", listing=page, after=after)

    async def _decide(self, request: web.Request) -> web.Response:
        await _decide(self._runtime, request.match_info["id"], await read_form(request))
        return redirect(url_of(request.match_info["id"]))

    async def _undo(self, request: web.Request) -> web.Response:
        thread_id, call = request.match_info["id"], (await read_form(request)).get("call", "")
        await operations.undo(self._runtime, thread_id, visitor_of(request).person, call)
        return redirect(url_of(thread_id))


async def _decide(runtime: Runtime, thread_id: str, form: Form) -> None:
    """Record a vote on the revision that was on the screen, so that nothing newer is approved unseen."""
    key = form.get("request", ""), whole_number(form.get("revision", ""), "the revision")
    approvals = (await operations.existing(runtime.store, thread_id)).approvals
    asked = approvals.requests.get(key)
    choices = {str(index): button for index, button in enumerate(asked.request.choices)} if asked else {}
    if (choice := choices.get(form.get("choice", ""))) is None:
        raise LookupError("This thread has no such request, or the request has no such button.")
    text, shown = choice.text or form.get("text", ""), form.get("rows", "").split()
    if shown and shown != [row.request.id for row in approvals.rows(key)]:
        raise Illegal("Those are not the rows of that batch, so nothing has changed. Load the page again.")
    left_out = [row for row in shown if choice.decision == "approve" and f"row-{row}" not in form]
    if shown and left_out == shown:
        raise web.HTTPBadRequest(text="No row is ticked, so nothing has changed. Tick some, or reject all.")
    await operations.decide(
        runtime, thread_id, *key, choice.decision, text, whole_card=bool(shown), left_out=left_out
    )


def _cards(thread: Thread) -> list[Card]:
    return [card(thread, asked.card) for asked in thread.approvals.open_cards]


def _undoable(thread: Thread) -> list[Card]:
    """Return the card, or the row of a batch, of each action that can be undone or has been."""
    keys = dict.fromkeys(asked.card for asked in undo.requests_by_call(thread).values())
    rows = (row for key in keys for shown in [card(thread, key)] for row in shown.rows or [shown])
    return [row for row in rows if row.may_undo or row.undo_due or row.undo_note]


def _why_no_vote(thread: Thread, shown: Card) -> str:
    """Say why the administrator has no buttons on a card, even if no worker has counted their vote yet."""
    unread = (event for event in thread.inbox if isinstance(event, HumanResponse) and event.author == ADMIN)
    request, revision = key = shown.request.key
    rows = [row for row in thread.approvals.rows(key) if not row.closure]
    if key in ((one.request, one.revision) for one in unread) or all(ADMIN in row.approvers for row in rows):
        return "Your response is recorded."
    no = HumanResponse(
        author=ADMIN, request=request, revision=revision, decision="reject", reply_to=thread.place
    )
    standing = Admitted(of=0, person=ADMIN, roles=shown.by)
    return "" if shown.verdict or shown.request.question else rules.refusal(thread, no, standing)
