"""The history of decisions and of actions, their CSV exports, and the figures for each gate."""

import asyncio
import json
from collections.abc import Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any

from aiohttp import web

from sayso.adapters.http.console.forms import read_choice, read_period, read_query, whole_number
from sayso.adapters.http.console.frame import PAGE_SIZE, Frame
from sayso.adapters.http.console.templates import browser_headers
from sayso.adapters.http.console.visitors import Route, visitor_of
from sayso.core import labels
from sayso.core.text import visible
from sayso.errors import SetupError
from sayso.records import references
from sayso.records.reports import actions, audit, figures
from sayso.records.reports.recent import labels_for, recent
from sayso.records.reports.report import NAME_LABEL, Filter, Report, Row, every_row
from sayso.records.reports.rows import csv_header, csv_note, csv_row
from sayso.runtime import operation_log
from sayso.runtime.runtime import Runtime
from sayso.store.damage import collecting_skipped
from sayso.store.protocol import StoreUnavailable

_AT_ONCE = 2
"""How many pages, and how many long reports, are read at once. More would crowd out the bot's own work."""
_FIGURES_DAYS = 30
_FIGURES_REACH, _FURTHEST_REACH = 3, 300
_MOST_TOOLS = 200


@dataclass(frozen=True)
class _Kind:
    name: str
    row: type[Row]
    report: Report[Any]
    facet: str
    """What it is filtered by, besides the tool, the person and the dates."""
    choices: Sequence[str]


_KINDS = (
    _Kind("decisions", audit.Entry, audit.decisions, "decision", audit.DECISIONS),
    _Kind("actions", actions.Entry, actions.actions, "outcome", actions.OUTCOMES),
)


class Reports:
    def __init__(self, runtime: Runtime, frame: Frame) -> None:
        self._runtime, self._frame = runtime, frame
        self._quick, self._long = asyncio.Semaphore(_AT_ONCE), asyncio.Semaphore(_AT_ONCE)
        frame.templates.filters["as_text"] = _as_text

    def routes(self) -> list[Route]:
        return [
            *(Route("GET", f"/{kind.name}", partial(self._list, kind), "auditor") for kind in _KINDS),
            *(Route("GET", f"/{kind.name}.csv", partial(self._export, kind), "auditor") for kind in _KINDS),
            Route("GET", "/figures", self._figures, "auditor"),
        ]

    async def _list(self, kind: _Kind, request: web.Request) -> web.Response:
        query, after = _query(kind, request), request.query.get("after", "")
        async with self._quick:
            page = await recent(
                self._runtime.store, kind.report, await self._filter(query), limit=PAGE_SIZE, after=after
            )
        return await self._frame.page(request, kind.name, kind=kind, listing=page, after=after, query=query)

    async def _export(self, kind: _Kind, request: web.Request) -> web.StreamResponse:
        """Send each thread's rows as it is read. Sorting would keep a proxy waiting until all had been."""
        query, store = _query(kind, request), self._runtime.store
        chosen, response = await self._filter(query), web.StreamResponse(headers=browser_headers("sandbox"))
        response.content_type, response.charset = "text/csv", "utf-8"
        response.headers["Content-Disposition"] = f'attachment; filename="{kind.name}.csv"'
        if request.method == "HEAD":
            return response

        def unless_gone(*_: int) -> None:
            if request.transport is None:
                raise ConnectionResetError

        async with self._room_for_a_long_reading():
            label = labels.DOUBTED if labels.DOUBTED in await labels_for(store, chosen) else ""
            # The filters' values may name a person.
            detail = f"{kind.name} as CSV" + f", filtered by {', '.join(query)}" * bool(query)
            await operation_log.record(self._runtime, "export", visitor_of(request).person, "console", detail)
            with suppress(ConnectionError), collecting_skipped() as skipped:
                await response.prepare(request)
                await response.write(csv_header(kind.row).encode())
                try:
                    async with aclosing(
                        every_row(store, kind.report, chosen, unless_gone, label=label)
                    ) as rows:
                        async for row in rows:
                            await response.write(csv_row(row).encode())
                    problem = f"These threads cannot be read: {', '.join(skipped)}" * bool(skipped)
                except StoreUnavailable:
                    problem = "The store stopped answering: export it again."
                except SetupError as error:
                    problem = str(error)
                if problem:
                    await response.write(csv_note(f"This export is not complete. {problem}").encode())
        return response

    async def _figures(self, request: web.Request) -> web.Response:
        query = read_query(request, "from", "to")
        query = query or {"from": f"{self._runtime.now() - timedelta(days=_FIGURES_DAYS - 1):%Y-%m-%d}"}
        reach = min(whole_number(request.query.get("reach", "0"), "the reach"), _FURTHEST_REACH)
        reach = max(reach, _FIGURES_REACH)
        async with self._room_for_a_long_reading() if reach > _FIGURES_REACH else self._quick:
            page = await recent(
                self._runtime.store, figures.requests, await self._filter(query), limit=None, reach=reach
            )
        total, gates = figures.figures(row for row in page.rows if isinstance(row, figures.Asked))
        return await self._frame.page(
            request,
            "figures",
            listing=page,
            query=query,
            total=total,
            gates=gates,
            desk=figures.desk_figures([row for row in page.rows if isinstance(row, figures.HandedOver)]),
            most_tools=_MOST_TOOLS,
            further=min(reach * 10, _FURTHEST_REACH) if reach < _FURTHEST_REACH else None,
        )

    async def _filter(self, query: Mapping[str, str]) -> Filter:
        """Read a person and a tool as the list of threads does."""
        wanted = {name: query[name] for name in query.keys() - {"from", "to", "person"}}
        if "tool" in wanted and references.bare(wanted["tool"]) in self._frame.tools:
            wanted["tool"] = references.bare(wanted["tool"])
        if "person" in query:
            who = await references.person_named(self._runtime.store, query["person"])
            wanted |= {NAME_LABEL: who.label} if who.is_name else {"person": who.text}
        return Filter(read_period(query), {name: [value] for name, value in wanted.items()})

    def _room_for_a_long_reading(self) -> asyncio.Semaphore:
        if self._long.locked():
            raise web.HTTPTooManyRequests(
                text="Two long reports are being read: try again once one has ended."
            )
        return self._long


def _query(kind: _Kind, request: web.Request) -> dict[str, str]:
    query = read_query(request, "tool", "person", kind.facet, "from", "to")
    read_choice(query, kind.facet, kind.choices)
    return query


def _as_text(value: object, most: int = 300) -> str:
    """Return a value on one short line, with its invisible characters spelt out."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return visible(" ".join(text[:most].split())) + "…" * (len(text) > most)
