"""Every route of the API. The router and the OpenAPI document are both made from this table."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any, Literal, get_type_hints

from aiohttp import web
from aiohttp.typedefs import Handler
from pydantic import BaseModel

from sayso.adapters.app.settings import Settings
from sayso.adapters.http import auth, bodies
from sayso.adapters.http.api import callbacks, gateway, openapi, threads
from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.api.threads import EventStream
from sayso.adapters.http.errors import Refusal, refusing_in_json, validating
from sayso.adapters.http.server import Http
from sayso.core.snapshot import Snapshot
from sayso.errors import SetupError
from sayso.runtime.callbacks import ROUTE as CALLBACK
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

Access = Literal["either_token", "admin_token", "caller_token", "secret_url"]


@dataclass(frozen=True)
class Route:
    """One API route. Its handler takes any of `caller`, `runtime`, `settings`, `params` and `body`."""

    operation_id: str
    """Public, for generated clients name their methods after it."""
    method: Literal["GET", "POST"]
    path: str
    handler: Callable[..., Awaitable[BaseModel | EventStream | dict[str, Any]]]
    access: Access = "either_token"
    status: int = 200

    @cached_property
    def types(self) -> dict[str, Any]:
        return get_type_hints(self.handler)

    @refusing_in_json
    async def serve(self, runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
        result = await self.handler(**await self._arguments(runtime, settings, request))
        if isinstance(result, EventStream):
            return await result.serve(request)
        if isinstance(result, BaseModel):
            return web.json_response(text=result.model_dump_json(), status=self.status)
        return web.json_response(result)

    async def _arguments(self, runtime: Runtime, settings: Settings, request: web.Request) -> dict[str, Any]:
        known: dict[str, Any] = {"runtime": runtime, "settings": settings}
        if self.access != "secret_url":
            known["caller"] = await _authorise(runtime, request, self.access)
        with validating():
            if model := self.types.get("params"):
                known["params"] = model.model_validate(_parameters(request, model))
            if model := self.types.get("body"):
                body = await bodies.read(request, settings)
                known["body"] = body if model is bytes else model.model_validate(bodies.parse(body, settings))
        return {name: value for name, value in known.items() if name in self.types}


async def _authorise(runtime: Runtime, request: web.Request, access: Access) -> ApiCaller:
    callers = {caller.person: caller for caller in runtime.bot.callers}
    person = await auth.authenticate(request, ADMIN, auth.PROGRAM, *callers)
    if person is None:
        names = "SAYSO_ADMIN_TOKEN" if access == "admin_token" else "SAYSO_API_TOKEN or SAYSO_ADMIN_TOKEN"
        message = f"Send the server's {names} as `Authorization: Bearer TOKEN`. It must be set there too."
        if access == "caller_token":
            message = "Send your caller's token as `Authorization: Bearer TOKEN`."
        raise Refusal("unauthorized", message, {"WWW-Authenticate": "Bearer"})
    if access == "admin_token" and person != ADMIN:
        raise Refusal("forbidden", "That takes SAYSO_ADMIN_TOKEN: no other token lists or decides.")
    return ApiCaller(runtime, person, callers.get(person), has_disconnected=lambda: request.transport is None)


def _parameters(request: web.Request, model: type[BaseModel]) -> dict[str, str]:
    headers = [field.alias for field in model.model_fields.values() if field.alias]
    found = {
        **request.query,
        **{name: request.headers[name] for name in headers if request.headers.get(name)},
        **request.match_info,
    }
    # aiohttp hands on bytes that are not UTF-8 as surrogates, which nothing can store.
    return {name: value.encode(errors="backslashreplace").decode() for name, value in found.items()}


async def document() -> dict[str, Any]:
    """Read the OpenAPI 3.1 document."""
    return _document()


async def snapshot_schema() -> dict[str, Any]:
    """Read the JSON Schema of a thread's status."""
    return {"$schema": openapi.DIALECT, **Snapshot.model_json_schema()}


ROUTES = (
    Route("threads_launch", "POST", "/v1/threads", threads.launch, status=201),
    Route("listing_threads", "GET", "/v1/threads", threads.list_threads, "admin_token"),
    Route("threads_status", "GET", "/v1/threads/{id}", threads.status),
    Route("threads_events", "GET", "/v1/threads/{id}/events", threads.events),
    Route("threads_tell", "POST", "/v1/threads/{id}/messages", threads.tell),
    Route("threads_pause", "POST", "/v1/threads/{id}/pause", threads.pause),
    Route("threads_resume", "POST", "/v1/threads/{id}/resume", threads.resume),
    Route("threads_cancel", "POST", "/v1/threads/{id}/cancel", threads.cancel),
    Route("threads_undo", "POST", "/v1/threads/{id}/undo", threads.undo),
    Route("threads_hand_over", "POST", "/v1/threads/{id}/hand-over", threads.hand_over),
    Route("threads_fork", "POST", "/v1/threads/{id}/fork", threads.fork, status=201),
    Route("threads_halt", "GET", "/v1/halt", threads.halt),
    Route("gateway_ask", "POST", "/v1/requests", gateway.ask, status=201),
    Route("listing_requests", "GET", "/v1/requests", gateway.list_requests, "admin_token"),
    Route("gateway_read", "GET", "/v1/requests/{id}", gateway.read),
    Route("gateway_withdraw", "POST", "/v1/requests/{id}/withdraw", gateway.withdraw),
    Route("gateway_respond", "POST", "/v1/requests/{id}/response", gateway.respond, "admin_token"),
    Route("callbacks_finish", "POST", CALLBACK, callbacks.finish, "secret_url"),
    Route("routes_document", "GET", "/v1/openapi.json", document),
    Route("routes_snapshot_schema", "GET", "/v1/snapshot.schema.json", snapshot_schema),
)


_document = cache(partial(openapi.document, ROUTES))


@asynccontextmanager
async def api(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    for caller in runtime.bot.callers:
        if settings.is_own_token(caller.token):
            raise SetupError(f"{caller.name} has one of the server's own tokens: give it another.")
    if http:
        for route in ROUTES:
            http.app.router.add_route(route.method, route.path, partial(route.serve, runtime, settings))
        http.app.router.add_post("/mcp", partial(_mcp, runtime, settings))
        http.app.router.add_post("/mcp/{server}", partial(_proxy, runtime, settings))
        http.app.middlewares.append(_refuse_unknown_routes)
    yield


@refusing_in_json
async def _mcp(runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
    """Serves the gateway as MCP tools, to the same tokens as the API."""
    caller = await _authorise(runtime, request, "either_token")
    body = await bodies.read(request, settings)
    bodies.parse(body, settings)
    # The SDK is slow to import, and most deployments never need it.
    await asyncio.to_thread(import_module, "sayso.adapters.http.api.mcp")
    from sayso.adapters.http.api.mcp import serve

    return await serve(caller, request, body)


@refusing_in_json
async def _proxy(runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
    """Proxies one of the app's MCP servers for a caller, and gates its tools."""
    caller, name = await _authorise(runtime, request, "caller_token"), request.match_info["server"]
    allowed = [server.name for server in caller.listed.proxy] if caller.listed else []
    if name not in allowed:
        has = ", ".join(allowed) or "none"
        raise Refusal("forbidden", f"That takes a caller with the server in its `proxy`. This has: {has}.")
    body = await bodies.read(request, settings)
    from sayso.adapters.http.api.proxy import serve  # Opening the server has loaded the SDK.

    return await serve(caller, name, request, body, bodies.parse(body, settings))


@web.middleware
async def _refuse_unknown_routes(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Answer an unknown path or method under /v1/ with a JSON error, as the routes do."""
    miss = request.match_info.http_exception
    if miss is None or not request.path.startswith("/v1/"):
        return await handler(request)
    if allowed := miss.headers.get("Allow"):
        return Refusal("wrong_method", f"That route takes {allowed}.", {"Allow": allowed}).response()
    return Refusal("not_found", "There is no such route: /v1/openapi.json lists them.").response()
