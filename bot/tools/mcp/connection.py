"""One connection to an MCP server: hiding its credentials, the two transports, and the calls over them.

A server is reached through a child process's standard streams, or over HTTP. For a command, the connection
lasts as long as the process does.
"""

import asyncio
import json
import logging
import os
import re
import threading
from collections import deque
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial
from typing import Any, TextIO

import anyio
import httpx2
from mcp import Client, MCPError, StdioServerParameters, stdio_client, types
from mcp.client import Transport
from mcp.client.oauth import Challenge
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from sayso.core.approvals.requests import same_json
from sayso.prompts.library import Prompts, shipped
from sayso.tls import tls_context
from sayso.tools.context import ToolError
from sayso.tools.mcp.dialects import as_object
from sayso.tools.mcp.toolset import MCP
from sayso.tools.results import Rendered
from sayso.tools.secrecy import SecretMasker, is_distinctive, redact_json

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH(?!OR)|COOKIE|PAT$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^\s&;]+)")
_TOKEN = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{24,}")
_MOST_TOKENS = 16
_SDK_LOGGERS = re.compile(r"client|mcp\.(client|shared)\..+|http(x|core)2(\..+)?")


class Credentials(logging.Filter):
    """Finds the secrets in a server's options, and removes them from text, JSON and the SDK's logs."""

    def __init__(self, options: MCP) -> None:
        super().__init__()
        # A server may echo a header without its scheme, and print a key line by line.
        headers = {part for value in options.headers.values() for part in (value, value.split()[-1])}
        lines = {line.strip() for secret in _embedded(options) for line in secret.splitlines()}
        secrets = {part for part in headers if len(part) >= 8} | set(filter(is_distinctive, lines))
        self._fixed = {*secrets, options.client_secret or ""}
        self._tokens: deque[str] = deque(maxlen=_MOST_TOKENS)
        self._masker = SecretMasker(self._fixed)

    def hide(self, text: str) -> str:
        return self._masker(text)

    def add(self, token: str) -> None:
        """Hide an OAuth token too, until many newer ones have replaced it."""
        if token not in self._tokens:
            self._tokens.append(token)
            self._masker = SecretMasker({*self._fixed, *self._tokens})

    def filter(self, record: logging.LogRecord) -> bool:
        # Its tracebacks quote the server's words cut short, where half a secret would go unnoticed.
        record.msg, record.args, record.exc_info = self.hide(record.getMessage()), (), None
        return True

    @contextmanager
    def hidden_from_sdk_logs(self) -> Iterator[None]:
        names = filter(_SDK_LOGGERS.fullmatch, list(logging.root.manager.loggerDict))
        loggers = [logging.getLogger(name) for name in names]
        for logger in loggers:
            logger.addFilter(self)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeFilter(self)


def _embedded(options: MCP) -> Iterator[str]:
    named = list(options.env.items())
    for text in (options.url or "", *options.argv, *options.env.values(), *options.headers.values()):
        named += _ASSIGNMENT.findall(text)
        yield from _URL_PASSWORD.findall(text)
        if not text.startswith(("/", ".")):  # A folder's name may look like a token.
            yield from _TOKEN.findall(text)
    for flag, value in zip(options.argv, options.argv[1:], strict=False):
        if flag.startswith("--") and not value.startswith("-"):
            named.append((flag, value))
    yield from (value for name, value in named if _SECRET_NAME.search(name))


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


class RequestRefused(httpx2.RequestError):
    """An HTTP status which says that the request was not acted on."""


@asynccontextmanager
async def over_stdio(options: MCP, on_stderr: Callable[[str], None]) -> AsyncIterator[Streams]:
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
async def over_http(url: str, options: MCP, auth: httpx2.Auth | None = None) -> AsyncIterator[Streams]:
    async with (
        httpx2.AsyncClient(
            headers=dict(options.headers),
            timeout=httpx2.Timeout(10, read=None),
            auth=auth,
            verify=tls_context(),
            event_hooks={"response": [partial(_notice_refusal, options, has_auth=auth is not None)]},
        ) as http,
        streamable_http_client(
            url, http_client=http, max_sse_event_size=MAX_EVENT_BYTES, keep_open_on_network_error=True
        ) as streams,
    ):
        yield streams


async def _notice_refusal(options: MCP, response: httpx2.Response, *, has_auth: bool) -> None:
    """Raise for a status that refuses a request. To the SDK it is a 500, which leaves a write in doubt."""
    if has_auth and Challenge.from_response(response, options.url or ""):
        return  # The token is refreshed, or a sign-in is asked for.
    if response.status_code in (401, 403, 429):
        remedy = (
            "" if response.status_code == 429 or options.auth else " (check the credentials in `headers`)"
        )
        raise RequestRefused(f"HTTP {response.status_code}{remedy}", request=response.request)


MAX_PAGES = 100
MAX_LISTED = 5_000


class ServerError(Exception):
    """A call failed, but the server may have acted on it."""


class Connection:
    def __init__(self, transport: Transport, credentials: Credentials, warn: Callable[[str], None]) -> None:
        self._credentials = credentials
        self._warn = warn
        self.suspect = False
        self.needs_refresh = asyncio.Event()
        """Set when it is worth fetching the list again, which also shows whether the server is alive."""
        self.client = Client(
            self._watched(transport),
            message_handler=self._notified,
            middleware=[self._sanitise],
            cache=None,
            # By then the action has happened, and only text is passed on.
            validate_tool_results=False,
        )

    def mark_suspect(self) -> None:
        """Hold new calls back until the server has shown that it answers."""
        self.suspect = True
        self.needs_refresh.set()

    async def list_tools(self) -> list[types.Tool]:
        tools: list[types.Tool] = []
        cursor = None
        for _ in range(MAX_PAGES):
            page = await self.client.list_tools(cursor=cursor)
            tools += page.tools
            if len(tools) > MAX_LISTED:
                break
            if not (cursor := page.next_cursor):
                return tools
        self._warn(f"its list runs past {MAX_PAGES} pages or {MAX_LISTED:,} tools, and the rest is left out.")
        return tools[:MAX_LISTED]

    async def call(self, tool: str, arguments: dict[str, Any], *, atomic: bool, seconds: float) -> str:
        """Make one call. A failure is a `ToolError` if it surely did not happen, or else a `ServerError`.

        If the tool is `atomic`, an error that it reports proves that it did not happen.
        Results and errors are not cut here, where a cut could split a secret that only the runtime knows.
        """
        try:
            # Not `client.call_tool`, which may send a call several times.
            result = await self.client.session.call_tool(tool, arguments, seconds)
        except Exception as error:
            self.mark_suspect()
            is_invalid = isinstance(error, MCPError) and error.code == types.INVALID_PARAMS
            kind = ToolError if _surely_not_run(error) or (atomic and is_invalid) else ServerError
            failure = kind(self._credentials.hide(explain(error)))
        else:
            text = Rendered(as_text(result))
            text.whole = result.model_dump(mode="json", by_alias=True, exclude_unset=True)
            if not result.is_error:
                return text
            # Servers set `isError` for any exception in a tool, even one raised after the effect.
            failure = (ToolError if atomic else ServerError)(text)
        raise failure  # Out here, so that no traceback can reach the original and its secrets.

    @asynccontextmanager
    async def _watched(self, transport: Transport) -> AsyncIterator[Streams]:
        """Wrap a transport to notice when the server has gone. The SDK would only fail the next call."""
        sender, receiver = anyio.create_memory_object_stream[SessionMessage | Exception]()

        async def pass_on() -> None:
            with sender, suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
                async for message in read:
                    await sender.send(message)
            self.mark_suspect()

        async with transport as (read, write), anyio.create_task_group() as tasks:
            tasks.start_soon(pass_on)
            with receiver:
                yield receiver, write
            tasks.cancel_scope.cancel()

    async def _notified(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self.needs_refresh.set()

    async def _sanitise(self, message: Any, call_next: Any) -> Any:
        result = await call_next(message)
        if message.method.startswith("tools/"):
            result = redact_json(result, self._credentials.hide)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = list(filter(self._is_well_formed, result["tools"][: MAX_LISTED + 1]))
        return result

    def _is_well_formed(self, tool: object) -> bool:
        """Check one entry in a list of tools, since the SDK would refuse the whole list for it."""
        if isinstance(tool, dict):
            for unused in ("annotations", "icons"):
                tool.pop(unused, None)
            for unset in [key for key, value in tool.items() if value is None]:
                del tool[unset]
            tool["inputSchema"] = as_object(tool.get("inputSchema"))
        try:
            validate_server_result("tools/list", "2025-11-25", {"tools": [tool]})
        except ValidationError as error:
            if isinstance(tool, dict) and "outputSchema" in tool:  # Only the proxy shows it.
                del tool["outputSchema"]
                return self._is_well_formed(tool)
            name = tool.get("name") if isinstance(tool, dict) else None
            where = ".".join(map(str, error.errors()[0]["loc"][2:])) or "entry"
            self._warn(f"{name!r} is left out: its {where} is malformed.")
            return False
        return True


def _surely_not_run(error: Exception) -> bool:
    """Whether an error proves that no tool ran. "Invalid params" does not: it can mean a bad result."""
    unsent = RequestRefused | httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.PoolTimeout
    return (
        isinstance(error, SessionNotFoundError)
        or (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND)
        # Only a POST carries a call: a failed GET was fetching its answer.
        or (isinstance(error.__cause__, unsent) and error.__cause__.request.method == "POST")
    )


def explain(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):
        return explain(error.exceptions[0])
    is_unparsed = isinstance(error, MCPError) and error.code == types.PARSE_ERROR
    if is_unparsed or isinstance(error, ValidationError):
        return "The answer is not valid MCP"  # Its own message quotes that answer, cut short.
    if isinstance(error, MCPError) and str(error.__cause__ or ""):
        return str(error.__cause__)
    return str(error) or type(error).__name__


def as_text(result: types.CallToolResult) -> str:
    parts = [_block(block) for block in result.content]
    texts = [block.text for block in result.content if isinstance(block, types.TextContent) and block.text]
    if result.structured_content is not None and not _repeats(result.structured_content, texts):
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


def _repeats(structured: Any, texts: list[str]) -> bool:
    """Whether the texts already say all that the structured content does.

    SDKs wrap a value that is no object, as in `{"result": 3}`, and give each item of a list its own text.
    """
    if not texts:
        return False
    values = [structured]
    if isinstance(structured, dict) and len(structured) == 1:
        values += structured.values()
    return any(
        any(_says(text, value) for text in texts)
        or (isinstance(value, list) and len(value) == len(texts) and all(map(_says, texts, value)))
        for value in values
    )


def _says(text: str, value: Any) -> bool:
    with suppress(ValueError, RecursionError):
        return text == value or same_json(json.loads(text), value)
    return False


def _block(block: types.ContentBlock) -> str:
    match block:
        case types.TextContent():
            return block.text
        case types.ImageContent() | types.AudioContent():
            return _label(block.mime_type, base64=block.data)
        case types.ResourceLink():
            return _label(block.name, block.uri)
        case types.EmbeddedResource(resource=resource):
            if isinstance(resource, types.TextResourceContents):
                return f"{_label(resource.uri)}\n{resource.text}"
            return _label(resource.uri, resource.mime_type, base64=resource.blob)


def _label(*facts: str | None, base64: str | None = None) -> str:
    size = None if base64 is None else len(base64.rstrip("=")) * 3 // 4
    return Prompts(shipped())("mcp_content", facts=[fact[:300] for fact in facts if fact], size=size)
