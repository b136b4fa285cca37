"""The two ways to reach an MCP server: a child process's standard streams, and HTTP."""

import asyncio
import os
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any, TextIO

import httpx2
from mcp import StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client

from sayso.tools.mcp.toolset import Options

MAX_EVENT_BYTES = 16 * 2**20
MAX_LINE_CHARS = 10_000

Streams = tuple[Any, Any]
"""A stream to read and a stream to write. The SDK does not export their types."""

# The SDK gives a server a process group of its own, which would outlive a worker that was killed. So a
# watcher joins that group, and ends it once the worker ($PPID) or the server ($$, after `exec`) is gone.
_WATCHED = """
( (while kill -0 $PPID && kill -0 $$; do sleep 1; done; kill -s KILL -- -$$) </dev/null >/dev/null 2>&1 & )
exec "$@"
"""


class TurnedAway(httpx2.RequestError):
    """An HTTP status which says that the request was not acted on."""


@asynccontextmanager
async def over_stdio(options: Options, on_stderr: Callable[[str], None]) -> AsyncIterator[Streams]:
    server = StdioServerParameters(
        command="/bin/sh", args=["-c", _WATCHED, "sh", *options.argv], env=dict(options.env)
    )
    ours, theirs = os.pipe()
    reader = threading.Thread(target=_relay, args=(os.fdopen(ours, errors="replace"), on_stderr), daemon=True)
    reader.start()
    try:
        with os.fdopen(theirs, "w") as stderr:
            async with stdio_client(server, errlog=stderr) as streams:
                yield streams
    finally:
        await asyncio.to_thread(reader.join, 0.5)  # Its last words may say why it ended.


def _relay(stderr: TextIO, on_line: Callable[[str], None]) -> None:
    """Pass on each line of a server's stderr. An overlong one is dropped, as a cut could split a secret."""
    with stderr:
        at_start = True
        while line := stderr.readline(MAX_LINE_CHARS):
            at_end = line.endswith("\n") or len(line) < MAX_LINE_CHARS
            if at_start and at_end and line.strip():
                on_line(line.strip())
            at_start = at_end


@asynccontextmanager
async def over_http(url: str, options: Options) -> AsyncIterator[Streams]:
    async with (
        httpx2.AsyncClient(
            headers=dict(options.headers),
            timeout=httpx2.Timeout(10, read=None),
            event_hooks={"response": [_notice_refusal]},
        ) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _notice_refusal(response: httpx2.Response) -> None:
    """Raise for a status that refuses a request. To the SDK it is a 500, which leaves a write in doubt."""
    if response.status_code in (401, 403, 429):
        remedy = "" if response.status_code == 429 else " (check the credentials in `headers`)"
        raise TurnedAway(f"HTTP {response.status_code}{remedy}", request=response.request)


def never_arrived(cause: BaseException | None) -> bool:
    """Whether a call surely never arrived. Only a POST carries one: a failed GET was fetching its answer."""
    unsent = TurnedAway | httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout
    return isinstance(cause, unsent) and cause.request.method == "POST"
