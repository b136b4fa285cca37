"""One connection to an MCP server, and the calls over it. For a command, it lasts as the process does."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
from mcp import Client, MCPError, types
from mcp.client import Transport
from mcp.shared.exceptions import SessionNotFoundError
from mcp.shared.message import SessionMessage
from mcp_types.methods import validate_server_result
from pydantic import ValidationError

from sayso.prompts.library import Prompts, shipped
from sayso.tools.context import ToolError
from sayso.tools.mcp.credentials import Credentials
from sayso.tools.mcp.transports import Streams, never_arrived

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
            result = self._credentials.hide_within(result)
        if message.method == "tools/list" and isinstance(result.get("tools"), list):
            result["tools"] = list(filter(self._is_well_formed, result["tools"][: MAX_LISTED + 1]))
        return result

    def _is_well_formed(self, tool: object) -> bool:
        """Check one entry in a list of tools, since the SDK would refuse the whole list for it."""
        if isinstance(tool, dict):
            for unused in ("outputSchema", "annotations", "icons"):
                tool.pop(unused, None)
        try:
            validate_server_result("tools/list", "2025-11-25", {"tools": [tool]})
        except ValidationError as error:
            name = tool.get("name") if isinstance(tool, dict) else None
            where = ".".join(map(str, error.errors()[0]["loc"][2:])) or "entry"
            self._warn(f"{name!r} is left out: its {where} is malformed.")
            return False
        return True


async def call(
    connection: Connection,
    credentials: Credentials,
    tool: str,
    arguments: dict[str, Any],
    *,
    read_only: bool,
    seconds: float,
) -> str:
    """Make one call. A failure is a `ToolError` if the call surely did not happen, or else a `ServerError`.

    Results and errors are not cut here, where a cut could split a secret that only the runtime knows.
    """
    try:
        # Not `client.call_tool`, which may send a call several times.
        result = await connection.client.session.call_tool(tool, arguments, seconds)
    except Exception as error:
        connection.mark_suspect()
        kind = ToolError if _surely_not_run(error) else ServerError
        failure = kind(credentials.hide(explain(error)))
    else:
        if not result.is_error:
            return as_text(result)
        # Servers set `isError` for any exception in a tool, even one raised after the effect.
        failure = (ToolError if read_only else ServerError)(as_text(result))
    raise failure  # Out here, so that no traceback can reach the original and its secrets.


def _surely_not_run(error: Exception) -> bool:
    """Whether an error proves that no tool ran. "Invalid params" does not: it can mean a bad result."""
    return (
        isinstance(error, SessionNotFoundError)
        or (isinstance(error, MCPError) and error.code == types.METHOD_NOT_FOUND)
        or never_arrived(error.__cause__)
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
    has_text = any(isinstance(block, types.TextContent) and block.text for block in result.content)
    if result.structured_content is not None and not has_text:  # Otherwise it repeats the text.
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(filter(None, parts))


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
