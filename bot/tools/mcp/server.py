"""Keep one MCP server connected, and its list of tools current."""

import asyncio
import logging
import math
import time
from collections import deque
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any, Self

import anyio
import httpx2
from mcp import types

from sayso.core.approvals.requests import same_json
from sayso.core.text import clip
from sayso.tools.context import ToolError
from sayso.tools.mcp.catalog import Catalog
from sayso.tools.mcp.connection import Connection, Credentials, explain, over_http, over_stdio
from sayso.tools.mcp.toolset import MCP
from sayso.tools.tool import Tool

# All in seconds.
PATIENCE = 10.0
"""How long a starting worker, a call or a fetch of the list waits for the server."""
START_LIMIT = 120.0
"""How long a server may take to start. A command may first have to download it."""
REFRESH, SHORTEST_REFRESH = 30.0, 0.2
FIRST_BACKOFF, LONGEST_BACKOFF = 0.5, 60.0
LATE_ANSWER = 300.0
"""How long after its timeout a write's answer is still awaited, since it would settle the doubt."""

log = logging.getLogger("sayso.mcp")


class Server:
    """Supervises the connection to one server: it reconnects, refreshes the tools and routes their calls."""

    def __init__(self, options: MCP, taken: Collection[str]) -> None:
        self.tools: Sequence[Tool[..., Any]] | None = None
        self.entries: dict[str, types.Tool] = {}
        """The server's own description of each tool that it lists, by Sayso's name for the tool."""
        self._options = options
        self._credentials = Credentials(options)
        self._auth: httpx2.Auth | None = None
        self._warn_once = lru_cache(maxsize=10_000)(self._warn)
        self._catalog = Catalog(options, frozenset(taken), self._call, self._warn_once)
        self._listed: list[dict[str, Any]] | None = None
        self._connection: Connection | None = None
        """The connection, but only while the server is known to answer."""
        self._tried = asyncio.Event()
        self._deadlines: list[float] = []
        self._stderr_tail: deque[str] = deque(maxlen=3)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        # The SDK shields a child's shutdown from anyio's cancellation, but not from asyncio's.
        scope = anyio.CancelScope()
        with self._credentials.hidden_from_sdk_logs():
            supervisor = asyncio.create_task(self._supervise(scope))
            try:
                if not await _is_set(self._tried, within=PATIENCE):
                    self._warn("it has not answered yet. Its tools will be offered once it does.")
                yield self
            finally:
                scope.cancel()
                await asyncio.shield(supervisor)

    async def _supervise(self, scope: anyio.CancelScope) -> None:
        backoff = FIRST_BACKOFF
        with scope:
            while True:
                began = time.monotonic()
                self._stderr_tail.clear()
                try:
                    reason = await self._connect_and_serve()
                except Exception as error:
                    reason = explain(error)
                await anyio.lowlevel.checkpoint()
                if time.monotonic() - began > START_LIMIT + LONGEST_BACKOFF:
                    backoff = FIRST_BACKOFF
                said = f" It last said: {list(self._stderr_tail)}" if self._stderr_tail else ""
                self._warn(f"{reason.rstrip('.')}. Trying again in {backoff:g} s.{said}")
                self._tried.set()
                await anyio.sleep(backoff)
                backoff = min(backoff * 2, LONGEST_BACKOFF)

    async def _connect_and_serve(self) -> str:
        """Connect, and serve until that fails. Return the reason."""
        options, reason = self._options, f"it did not start within {START_LIMIT:g} s"
        transport = (
            over_http(options.url, options, self._auth)
            if options.url
            else over_stdio(options, self._on_stderr)
        )
        connection = Connection(transport, self._credentials, self._warn_once)
        with anyio.move_on_after(START_LIMIT) as scope:
            async with connection.client:
                scope.deadline = math.inf
                try:
                    await self._serve(connection)
                except Exception as error:
                    reason = explain(error)
                finally:
                    self._connection = None
                scope.cancel()  # Or the SDK would wait for ever to say goodbye to a hung HTTP server.
        return reason

    async def _serve(self, connection: Connection) -> None:
        while True:
            connection.suspect = False
            connection.needs_refresh.clear()
            listed = await self._fetch(connection)
            if not same_json(entries := [entry.model_dump() for entry in listed], self._listed):
                self.tools, self._listed = await asyncio.to_thread(self._catalog.tools, listed), entries
                self.entries = {self._catalog.name_for(entry.name): entry for entry in listed}
                log.info("MCP %s offers %d tools.", self._options.name, len(self.tools))
            self._connection = connection
            self._tried.set()
            await anyio.sleep(SHORTEST_REFRESH)
            await _is_set(connection.needs_refresh, within=REFRESH)
            self._connection = None

    async def _fetch(self, connection: Connection) -> list[types.Tool]:
        """Fetch the list of tools. Calls in flight get their time first: many servers do one at a time."""
        fetching = asyncio.create_task(connection.list_tools())
        try:
            await asyncio.wait([fetching], timeout=PATIENCE)
            while max(self._deadlines, default=0) > time.monotonic():
                if fetching.done() and not fetching.exception():
                    break
                await anyio.sleep(SHORTEST_REFRESH)
            await asyncio.wait([fetching], timeout=PATIENCE / 10)  # The list may be next in its queue.
            if not fetching.done():
                raise TimeoutError("it has stopped answering")
            return fetching.result()
        finally:
            fetching.cancel()

    async def _call(self, tool: str, arguments: dict[str, Any]) -> str:
        options, read_only = self._options, self._options.is_read_only(tool)
        deadline = time.monotonic() + options.timeout
        connection = await self._healthy_connection()
        self._deadlines.append(deadline)
        overdue = asyncio.get_running_loop().call_later(options.timeout, connection.mark_suspect)
        seconds = options.timeout + (0 if read_only else LATE_ANSWER)
        try:
            return await connection.call(tool, arguments, atomic=options.is_atomic(tool), seconds=seconds)
        except asyncio.CancelledError:  # The core gives up on a read at its timeout.
            connection.mark_suspect()
            raise
        finally:
            overdue.cancel()
            self._deadlines.remove(deadline)

    async def _healthy_connection(self) -> Connection:
        """Wait out a restart or a check, rather than send a write where its fate would be unknown."""
        with anyio.move_on_after(min(PATIENCE, self._options.timeout / 2)):
            while self._connection is None or self._connection.suspect:
                await anyio.sleep(SHORTEST_REFRESH / 10)
            return self._connection
        raise ToolError(f"The {self._options.name} server is not answering, so the call was not sent.")

    def _on_stderr(self, line: str) -> None:
        self._stderr_tail.append(line := self._credentials.hide(line)[:300])
        log.debug("MCP %s says: %r", self._options.name, line)

    def _warn(self, problem: str) -> None:
        log.warning("MCP %s: %s", self._options.name, clip(self._credentials.hide(problem), 1_500))


async def _is_set(event: asyncio.Event, *, within: float) -> bool:
    with anyio.move_on_after(within):
        await event.wait()
    return event.is_set()
