"""The gateway as MCP tools. No session is kept, so any process can answer any call."""

import asyncio
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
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

VERSION = version("sayso")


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


async def serve(caller: ApiCaller, request: web.Request, body: bytes) -> web.StreamResponse:
    server: Server[Any] = Server(
        "sayso", version=VERSION, on_list_tools=_list_tools, on_call_tool=partial(_call_tool, caller)
    )
    return await answer(server, request, body)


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


class Reply(web.StreamResponse):
    was_sent = False
    """Whether the client was still there for its last part."""


async def answer(server: Server[Any], request: web.Request, body: bytes, *, stream: bool = False) -> Reply:
    """Pass an aiohttp request to the SDK's ASGI app, and send its response as that comes."""
    # It is never told of a hang-up, at which it would cancel a handler between two writes to the store.
    incoming: asyncio.Queue[dict[str, Any]] = asyncio.Queue()
    incoming.put_nowait({"type": "http.request", "body": body})
    response = Reply()

    async def send(message: MutableMapping[str, Any]) -> None:
        with suppress(ConnectionError):
            if message["type"] == "http.response.start":
                response.set_status(message["status"])
                response.headers.extend((k.decode(), v.decode()) for k, v in message.get("headers", ()))
                await response.prepare(request)
            elif response.prepared and message.get("body"):
                response.was_sent = False
                await response.write(message["body"])
                response.was_sent = True

    headers = [(name.lower(), value) for name, value in request.raw_headers]
    scope = {"type": "http", "method": request.method, "path": request.path, "headers": headers}
    manager = StreamableHTTPSessionManager(
        server, json_response=not stream, stateless=True, max_request_body_size=len(body) + 1
    )
    async with manager.run():
        await manager.handle_request(scope | {"query_string": b""}, incoming.get, send)
    return response
