"""The console's pages. None of them changes anything."""

import asyncio
import math
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple, Self
from urllib.parse import quote

from aiohttp import web

from sayso.adapters.http.console.templates import html, templates, with_durations
from sayso.channels.drafts import draft_as_html
from sayso.core import labels
from sayso.core.approvals import rules
from sayso.core.approvals.cards import Card
from sayso.core.approvals.drawing import card
from sayso.core.calls import undo
from sayso.core.events import Admitted, ChildStarted, Delegated, Forked, HumanResponse, UnreadableEvent
from sayso.core.snapshot import Snapshot
from sayso.core.text import visible
from sayso.core.thread import Thread
from sayso.records import listing
from sayso.records.history import History
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps.budget import EVERYONE, day_of
from sayso.store.damage import Damaged, MissingKey
from sayso.store.threads import folded

ROOT = "/console"
_PAGE_SIZE = 25
_EVENTS_SHOWN = 500
_DAYS = 30
_LEAST_SCALE = 0.04
_GRID_STEPS = 4


def url_of(thread_id: str) -> str:
    return f"{ROOT}/threads/{quote(thread_id, safe=':')}"


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})


def whole_number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"Give {what} as a whole number.")
    return int(text)


def explain_unreadable(error: UnreadableEvent) -> str:
    if isinstance(error, Damaged | MissingKey):
        return str(error)
    return "A newer release of Sayso has written to it: upgrade to read it."


def _cause(error: UnreadableEvent) -> str:
    return {Damaged: "damaged", MissingKey: "key missing"}.get(type(error), "newer release")


class Pages:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._templates = templates()
        self._templates.globals |= {"ROOT": ROOT, "app": runtime.bot.agent.name, "why_no_vote": _why_no_vote}
        self._templates.filters |= {"url": url_of, "snapshot": Snapshot.of, "draft": draft_as_html}
        self._templates.filters |= {"cards": _cards, "undoable": _undoable, "held": _held}
        self._templates.filters |= {"cause": _cause, "explained": explain_unreadable}

    async def requests(self, request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        page = await listing.waiting(self._runtime.store, limit=_PAGE_SIZE, after=after)
        return await self._render_page("requests", listing=page, after=after)

    async def threads(self, request: web.Request) -> web.Response:
        status, after = request.query.get("status", ""), request.query.get("after", "")
        if status and status not in listing.STATUSES:
            raise LookupError(f"There is no such status. Choose from {', '.join(listing.STATUSES)}.")
        page = await listing.threads(self._runtime.store, status, limit=_PAGE_SIZE, after=after)
        return await self._render_page("threads", listing=page, after=after, status=status)

    async def find(self, request: web.Request) -> web.Response:
        """Redirect to a thread, given its id or an open request's, as a log line or a card shows them."""
        wanted = request.query.get("id", "").strip()
        asking = await self._runtime.store.labelled(labels.of_request(wanted), limit=1)
        return redirect(url_of(asking[0][0] if asking else wanted) if wanted else f"{ROOT}/threads")

    async def thread(self, request: web.Request) -> web.Response:
        thread_id = request.match_info["id"]
        if not (events := await self._runtime.store.read(thread_id)):
            raise LookupError(f"There is no thread {thread_id}.")
        until = whole_number(request.query.get("until", str(len(events))), "the last event")
        relatives = {event.seq: relative for event in events if (relative := _related_thread(event))}
        if twin := History(thread_id, events).twin:
            relatives[1] = twin
        return await self._render_page(
            "thread",
            thread=folded(thread_id, events),
            shown=list(with_durations(events[:until]))[-_EVENTS_SHOWN:],
            relatives=relatives,
            fork_name=secrets.token_hex(8),
        )

    async def halt(self, request: web.Request) -> web.Response:
        after = request.query.get("after", "")
        page = await listing.held(self._runtime.store, limit=_PAGE_SIZE, after=after)
        return await self._render_page("halt", listing=page, after=after)

    async def spend(self, request: web.Request) -> web.Response:
        spending = await Spending.of(self._runtime)
        return await self._render_page("spend", spending=spending, limit=self._runtime.limits.usd_per_day)

    def sign_in(self, *, then: str, problem: str = "") -> web.Response:
        page = self._templates.get_template("sign_in.jinja").render(then=then, problem=problem)
        return html(page, status=401, headers={"WWW-Authenticate": "Bearer"})

    def problem(self, status: int, problem: str, *, back: str = ROOT) -> web.Response:
        page = self._templates.get_template("problem.jinja").render(problem=problem, back=back)
        return html(page, status=status)

    async def _render_page(self, page: str, **values: object) -> web.Response:
        store = self._runtime.store
        waiting, counts = await store.count_labelled(labels.OPEN), await listing.count_by_status(store)
        frame = {
            "page": page,
            "waiting": waiting,
            "counts": counts,
            "halt": await halting.current(self._runtime),
        }
        template = self._templates.get_template(f"{page}.jinja")
        return html(template.render(frame | values, now=self._runtime.now()))


def _cards(thread: Thread) -> list[Card]:
    return [card(thread, asked.card) for asked in thread.approvals.open_cards]


def _undoable(thread: Thread) -> list[Card]:
    """Return the card, or the row of a batch, of each action that can be undone or has been."""
    keys = dict.fromkeys(asked.card for asked in undo.requests_by_call(thread).values())
    rows = (row for key in keys for shown in [card(thread, key)] for row in shown.rows or [shown])
    return [row for row in rows if row.may_undo or row.undo_due or row.undo_note]


def _held(thread: Thread) -> list[str]:
    """Name what waits for the halt to be lifted."""
    asked = thread.approvals.external
    actions = [asked.action] if asked else [call.action for call in thread.calls.held if call.action]
    return [visible(action.title or action.tool, prose=True) for action in actions]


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


def _related_thread(event: object) -> str:
    match event:
        case ChildStarted(child=other) | Delegated(parent=other) | Forked(of=other):
            return other
    return ""


class Day(NamedTuple):
    at: datetime
    usd: float
    by_agent: list[float]


@dataclass(frozen=True)
class Spending:
    agents: list[str]
    days: list[Day]
    """Today is the last."""

    @classmethod
    async def of(cls, runtime: Runtime) -> Self:
        now, agents = runtime.now(), list(runtime.bot.agents)

        async def day(at: datetime) -> Day:
            spenders = [EVERYONE, *(f"agent:{name}" for name in agents)]
            usd, *by_agent = await runtime.store.totals(day_of(at), spenders)
            return Day(at, usd, by_agent)

        dates = (now - timedelta(days=ago) for ago in reversed(range(_DAYS)))
        return cls(agents, await asyncio.gather(*map(day, dates)))

    @property
    def grid(self) -> list[float]:
        """Round amounts for the chart's lines, from zero to at least the costliest day."""
        most = max(_LEAST_SCALE, *(day.usd for day in self.days))
        unit = 10.0 ** math.floor(math.log10(most / _GRID_STEPS))
        step = next(unit * times for times in (1, 2, 5, 10) if unit * times * _GRID_STEPS >= most)
        return [step * line for line in range(math.ceil(most / step) + 1)]
