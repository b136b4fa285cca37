"""The list of open requests, and one request's page."""

from typing import NamedTuple

from aiohttp import web

from sayso.adapters.http.console.forms import Form, whole_number
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.urls import REQUEST, url_of_request
from sayso.adapters.http.console.visitors import RECORDED, Route, Voter, voter_of
from sayso.core.approvals.cards import Card, prose
from sayso.core.approvals.drawing import card
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.sign_in import account_holder
from sayso.core.events import HumanResponse, UnreadableEvent
from sayso.core.people import CONSOLE
from sayso.core.record import replace
from sayso.core.thread import Thread
from sayso.records import listing, references
from sayso.runtime import operations
from sayso.runtime.runtime import Runtime
from sayso.store.threads import current

_MISSING = "There is no such request, or it closed long ago, or it is not yours to decide."
_NO_GROUPS = "Slack cannot say which groups you are in, so nothing has changed. Try again once it is back."
_WAITS = "Your response is stored, and is waiting to be checked. This page will show what comes of it."
_EDITED = "Your edit is saved. It is not an approval: the request asks again, with the new values."


class Found(NamedTuple):
    """One revision of a request, which the visitor may see."""

    voter: Voter
    thread: Thread
    asked: RequestState

    @property
    def latest(self) -> RequestState:
        """The last revision that they may see."""
        return _revisions(self.voter, self.thread, self.asked.request.id)[-1]


class Requests:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        frame.templates.filters |= {"cards": _cards, "undoable": _undoable, "request_url": url_of_request}
        frame.templates.filters["waits"] = _waits

    def routes(self) -> list[Route]:
        return [
            *(Route("GET", path, self._list, "approver") for path in ("", "/", "/sign-in")),
            Route("GET", REQUEST, self._show, "approver"),
        ]

    async def _list(self, request: web.Request) -> web.Response:
        store, after = self._runtime.store, request.query.get("after", "")
        voter = await voter_of(self._runtime, request)
        is_asked_for = "mine" in request.query and not voter.author.person.is_shared
        mine = is_asked_for or not voter.visitor.has("auditor")

        def listed(thread: Thread) -> list[Card]:
            cards = (card(thread, asked.card) for asked in thread.approvals.open_cards)
            return [
                each for each in cards if not (mine and (each.verdict or voter.why_no_vote(thread, each)))
            ]

        if mine:
            page = await listing.awaiting(store, voter.names, listed, limit=PAGE_SIZE, after=after)
        else:
            page = await listing.waiting(store, limit=PAGE_SIZE, after=after)
        return await self._frame.page(
            request, "requests", listing=page, after=after, mine=mine, listed=listed
        )

    async def _show(self, request: web.Request) -> web.Response:
        found = await find(self._runtime, request, request.query)
        person, request_id = found.voter.author.person, found.asked.request.id

        def is_theirs(event: object) -> bool:
            return isinstance(event, HumanResponse) and (event.request, event.via) == (request_id, CONSOLE)

        notice = problem = ""
        for response, refusal in await operations.responses_of(self._runtime.store, found.thread.id, person):
            if is_theirs(response):
                notice = "" if refusal else _confirmation(response, found.asked)
                problem = refusal if response.revision == found.asked.request.revision else ""
        if any(is_theirs(event) and event.author.is_same(person) for event in found.thread.inbox):
            notice, problem = _WAITS, ""
        return await request_page(self._frame, request, found, notice=notice, problem=problem)


async def find(runtime: Runtime, request: web.Request, given: Form) -> Found:
    """Return the request that a URL or a form names, at its `revision` or else at its latest.

    To someone with no role, one that is not theirs is just like one that does not exist.
    """
    voter, store = await voter_of(runtime, request), runtime.store
    request_id = request.match_info.get("request") or given.get("request", "")
    # A vote is for the revision that was on the screen, so that nothing newer is approved unseen.
    has_revision = "revision" in given or request.method == "POST"
    revision = whole_number(given.get("revision", ""), "the revision") if has_revision else None
    try:
        thread_id = request.match_info.get("id") or await references.thread_of_request(store, request_id)
        thread = await operations.existing(store, thread_id or "")
        if thread.remnant and all(id != request_id for id, _ in thread.approvals.requests):
            # Reports link to requests of any age. Only their readers may have the whole log folded.
            thread = await current(store, thread.id) if voter.visitor.has("auditor") else thread
        for asked in reversed(_revisions(voter, thread, request_id)):
            if revision in (None, asked.request.revision):
                return Found(voter, thread, asked)
    except (KeyError, IndexError):  # These are bugs.
        raise
    except LookupError:
        pass
    except UnreadableEvent:
        if voter.visitor.has("auditor"):
            raise
    if voter.lacks_groups and not voter.visitor.has("auditor"):
        raise web.HTTPFailedDependency(text=_NO_GROUPS)
    raise LookupError(_MISSING)


async def request_page(
    frame: Frame, request: web.Request, found: Found, *, notice: str = "", problem: str = ""
) -> web.Response:
    shown = card(found.thread, found.asked.card)
    if shown.verdict and not found.voter.visitor.has("auditor"):
        shown = replace(shown, conversation=())  # It follows the thread, which they may not read.
    return await frame.page(
        request,
        "one_request",
        thread=found.thread,
        shown=shown,
        newer=found.latest if found.latest is not found.asked else None,
        notice=notice,
        problem=problem,
        is_live=request.method == "GET",
    )


def _revisions(voter: Voter, thread: Thread, request_id: str) -> list[RequestState]:
    revisions = (asked for (id, _), asked in thread.approvals.requests.items() if id == request_id)
    return [asked for asked in revisions if voter.may_see(asked)]


def _confirmation(response: HumanResponse, shown: RequestState) -> str:
    """Confirm a response that has counted. One on another revision says nothing of this one."""
    if response.decision == "edit" and shown.request.revision - response.revision in (0, 1):
        return _EDITED
    return RECORDED if response.revision == shown.request.revision else ""


def _cards(thread: Thread) -> list[Card]:
    """Return the cards that have a button: those that are open, and those of standing approvals."""
    approvals = thread.approvals
    keys = [*(asked.card for asked in approvals.open_cards), *(g.request for g in approvals.grants.values())]
    return [card(thread, key) for key in dict.fromkeys(keys)]


def _undoable(thread: Thread) -> list[Card]:
    """Return the card, or the row of a batch, of each action that can be undone or has been."""
    keys = dict.fromkeys(asked.card for asked in undo.requests_by_call(thread).values())
    rows = (row for key in keys for shown in [card(thread, key)] for row in shown.rows or [shown])
    return [row for row in rows if row.may_undo or row.undo_due or row.undo_note]


def _waits(thread: Thread) -> list[str]:
    """Describe the waits that have no card: for a sign-in, and for a remote agent."""
    waits = []
    for call in thread.calls.unfinished:
        if call.phase == "signing_in" and call.sign_in:
            what = f"{prose(account_holder(thread, call).label)} to sign in to {call.sign_in[0].server}"
        elif call.followed:
            what = f"{call.proposal.name} to {'cancel' if call.is_unwanted else 'finish'} its task"
        else:
            continue
        waits.append(f"{what}, until {call.until:%d %b at %H:%M} UTC")
    return list(dict.fromkeys(waits))
