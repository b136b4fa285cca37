"""The gateway as MCP tools. No session is kept, so any process can answer any call."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from functools import cache, partial
from importlib.metadata import version
from typing import Any, NamedTuple

import docstring_parser
from aiohttp import web
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from pydantic import BaseModel, Field

from sayso.adapters.http.api import gateway, schemas
from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.errors import refusal_for, validating
from sayso.core.snapshot import RequestSnapshot
from sayso.prompts.library import Prompts, shipped


class _KeyedAsk(schemas.Ask):
    key: str = Field(default="", max_length=255)


class _Awaited(schemas.Awaited):
    wait: float = Field(default=25, ge=0)


class _Tool(NamedTuple):
    takes: type[BaseModel]
    run: Callable[[ApiCaller, Any], Awaitable[RequestSnapshot]]
    read_only: bool = False


async def _ask(caller: ApiCaller, arguments: _KeyedAsk) -> RequestSnapshot:
    return await gateway.ask(caller, schemas.Keyed.model_construct(key=arguments.key), arguments)


# None of them decides, whichever token is used.
_TOOLS = {
    "request_approval": _Tool(_KeyedAsk, _ask),
    "await_approval": _Tool(_Awaited, gateway.read, read_only=True),
    "withdraw_approval": _Tool(schemas.Identified, gateway.withdraw),
}


async def serve(caller: ApiCaller, request: web.Request, body: bytes) -> web.Response:
    server: Server[Any] = Server(
        "sayso", version=version("sayso"), on_list_tools=_list_tools, on_call_tool=partial(_call_tool, caller)
    )
    manager = StreamableHTTPSessionManager(
        server, json_response=True, stateless=True, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        return await _through_asgi(manager.handle_request, request, body)


async def _list_tools(context: object, params: object) -> types.ListToolsResult:
    return types.ListToolsResult(tools=[_definition(name) for name in _TOOLS])


@cache
def _definition(name: str) -> types.Tool:
    tool, words = _TOOLS[name], docstring_parser.parse(Prompts(shipped())(name))
    schema = tool.takes.model_json_schema()
    for parameter in words.params:
        schema["properties"][parameter.arg_name]["description"] = parameter.description
    return types.Tool(
        name=name,
        description=words.description,
        input_schema=schema | {"title": name},
        annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
    )


async def _call_tool(
    caller: ApiCaller, context: object, params: types.CallToolRequestParams
) -> types.CallToolResult:
    result: BaseModel
    try:
        if (tool := _TOOLS.get(params.name)) is None:
            raise LookupError(f"There is no such tool: use one of {', '.join(_TOOLS)}.")
        with validating():
            arguments = tool.takes.model_validate(params.arguments or {})
        result = await tool.run(caller, arguments)
    except Exception as error:
        result = refusal_for(error).problem
    return types.CallToolResult(
        content=[types.TextContent(text=result.model_dump_json())],
        structured_content=result.model_dump(mode="json"),
        is_error=not isinstance(result, RequestSnapshot),
    )


async def _through_asgi(
    app: Callable[..., Awaitable[None]], request: web.Request, body: bytes
) -> web.Response:
    """Pass an aiohttp request to the SDK's ASGI app. That answers with one JSON body, so nothing streams."""
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    sent: list[MutableMapping[str, Any]] = []

    async def send(message: MutableMapping[str, Any]) -> None:
        sent.append(message)

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "headers": headers}
    await app(scope | {"query_string": b""}, incoming.get, send)
    start, *parts = sent
    return web.Response(
        status=start["status"],
        headers=[(name.decode(), value.decode()) for name, value in start.get("headers", ())],
        body=b"".join(part.get("body", b"") for part in parts),
    )
