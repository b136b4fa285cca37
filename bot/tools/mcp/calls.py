"""Make one call, and decide what its failure says about whether it happened."""

from typing import Any

from mcp import MCPError, types
from mcp.shared.exceptions import SessionNotFoundError
from pydantic import ValidationError

from sayso.tools.context import ToolError
from sayso.tools.mcp.connection import Connection
from sayso.tools.mcp.credentials import Credentials
from sayso.tools.mcp.results import as_text
from sayso.tools.mcp.transports import never_arrived


class ServerError(Exception):
    """The server may have acted on the call."""


async def call(
    connection: Connection,
    credentials: Credentials,
    tool: str,
    arguments: dict[str, Any],
    *,
    read_only: bool,
    seconds: float,
) -> str:
    """Results and errors are not cut here, where a cut could split a secret that only the runtime knows."""
    try:
        # Not `client.call_tool`, which may send a call several times.
        result = await connection.client.session.call_tool(tool, arguments, seconds)
    except Exception as error:
        connection.doubt()
        kind = ToolError if _surely_not_run(error) else ServerError
        failure = kind(credentials.hide(explain(error)))
    else:
        if not result.is_error:
            return as_text(result)
        # Servers set `isError` for any exception in a tool, even one raised after the effect.
        failure = (ToolError if read_only else ServerError)(as_text(result))
    raise failure  # Out here, so that no traceback can reach the original and its secrets.


def _surely_not_run(error: Exception) -> bool:
    """Not "invalid params": servers also answer that when a tool has run and its result is malformed."""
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
