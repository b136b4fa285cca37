"""The list of threads with its filters, and the search box, which takes an id or words."""

import asyncio
from urllib.parse import urlencode

from aiohttp import web

from sayso.adapters.http.console.forms import read_choice, read_period, read_query
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.urls import ROOT, redirect, url_of
from sayso.adapters.http.console.visitors import Route
from sayso.records import listing, references
from sayso.runtime.runtime import Runtime

_FIELDS = ("words", "person", "tool", "status", "from", "to")
_SEARCHES_AT_ONCE = 2
"""More would crowd out the bot's own work, with which they share a process and a store."""


class Search:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        self._searching = asyncio.Semaphore(_SEARCHES_AT_ONCE)

    def routes(self) -> list[Route]:
        return [Route("GET", "/threads", self._list, "auditor"), Route("GET", "/find", self._find, "auditor")]

    async def _list(self, request: web.Request) -> web.Response:
        query = read_query(request, *_FIELDS)
        wanted, after = _filter(query), request.query.get("after", "")
        async with self._searching:
            page = await listing.filtered(self._runtime.store, wanted, limit=PAGE_SIZE, after=after)
        return await self._frame.page(
            request,
            "threads",
            listing=page,
            after=after,
            status=wanted.status,
            query=query,
        )

    async def _find(self, request: web.Request) -> web.Response:
        """Go to the thread that the text names, or else search for its words."""
        text = read_query(request, "id").get("id", "")
        if thread_id := await references.thread_named(self._runtime.store, text):
            return redirect(url_of(thread_id))
        return redirect(f"{ROOT}/threads?{urlencode({'words': text})}")


def _filter(query: dict[str, str]) -> listing.Filter:
    return listing.Filter(
        status=read_choice(query, "status", listing.STATUSES),
        person=query.get("person", ""),
        tool=query.get("tool", ""),
        words=query.get("words", ""),
        period=read_period(query),
    )
