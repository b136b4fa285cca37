"""The list of threads with its filters, and the box that takes an id or words."""

import asyncio
from datetime import UTC, date, datetime, time, timedelta
from urllib.parse import urlencode

from aiohttp import web

from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.urls import ROOT, redirect, url_of
from sayso.adapters.http.console.visitors import Route
from sayso.core.text import well_formed
from sayso.records import listing, references
from sayso.records.history import Period
from sayso.runtime.runtime import Runtime

_FIELDS = ("words", "person", "tool", "status", "from", "to")
_SEARCHES_AT_ONCE = 2
"""More would crowd out the bot's own work, with which they share a process and a store."""


class Finding:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        self._searching = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    def routes(self) -> list[Route]:
        return [Route("GET", "/threads", self._list, "auditor"), Route("GET", "/find", self._find, "auditor")]

    async def _list(self, request: web.Request) -> web.Response:
        query = {name: text for name in _FIELDS if (text := _given(request, name))}
        wanted, after = _filter(query), _given(request, "after")
        async with self._searching:
            page = await listing.filtered(self._runtime.store, wanted, limit=PAGE_SIZE, after=after)
        return await self._frame.page(
            request,
            "threads",
            listing=page,
            after=after,
            status=wanted.status,
            query=query,
            tools=sorted({name for agent in self._runtime.bot.agents.values() for name in agent.tool_names}),
        )

    async def _find(self, request: web.Request) -> web.Response:
        """Go to the thread that the text names, or else search for its words."""
        text = _given(request, "id")
        if thread_id := await references.thread_named(self._runtime.store, text):
            return redirect(url_of(thread_id))
        return redirect(f"{ROOT}/threads?{urlencode({'words': text})}")


def _given(request: web.Request, name: str) -> str:
    return well_formed(request.query.get(name, "")).strip()


def _filter(query: dict[str, str]) -> listing.Filter:
    status, first, last = query.get("status", ""), _day(query.get("from")), _day(query.get("to"))
    if status and status not in listing.STATUSES:
        raise LookupError(f"There is no such status. Choose from {', '.join(listing.STATUSES)}.")
    if first and last and first > last:
        raise web.HTTPBadRequest(text="The first day is after the last: change one of them.")
    return listing.Filter(
        status=status,
        person=query.get("person", ""),
        tool=query.get("tool", ""),
        words=query.get("words", ""),
        period=Period(first, last + timedelta(days=1) if last and last.date() < date.max else None),
    )


def _day(text: str | None) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(text), time(), UTC) if text else None
    except ValueError:
        raise web.HTTPBadRequest(text="That is not a date: write it like 2030-01-31.") from None
