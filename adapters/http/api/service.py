"""Start the API, the gateway and its request events in one process."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from importlib import import_module

from aiohttp import ClientSession, web
from aiohttp.typedefs import Handler

from sayso.adapters.app.background import repeating
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.api import bodies
from sayso.adapters.http.api.errors import Refusal, or_refusal
from sayso.adapters.http.api.request_events import RequestEvents
from sayso.adapters.http.api.route import authorise
from sayso.adapters.http.api.routes import ROUTES
from sayso.adapters.http.server import Http
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime


@asynccontextmanager
async def api(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http:
        for route in ROUTES:
            http.app.router.add_route(route.method, route.path, partial(route.serve, runtime, settings))
        http.app.router.add_post("/mcp", partial(_mcp, runtime, settings))
        http.app.middlewares.append(_strays)
    if not settings.request_events_url:
        yield
        return
    if not settings.request_events_secret:
        raise SetupError("Request events are signed: set SAYSO_REQUEST_EVENTS_SECRET, or unset their URL.")
    async with ClientSession() as session:
        events = RequestEvents(runtime, session, settings.request_events_url, settings.request_events_secret)
        await events.window()
        async with events.turn, repeating(runtime, "Sending request events", events.catch_up, pause=0.5):
            yield


async def _mcp(runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
    return await or_refusal(_answer_mcp(runtime, settings, request))


async def _answer_mcp(runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
    caller = authorise(runtime, settings, request, "either_token")
    body = await bodies.read(request, settings)
    bodies.parse(body, settings)
    # The SDK is slow to import, and most deployments never need it.
    await asyncio.to_thread(import_module, "sayso.adapters.http.api.mcp")
    from sayso.adapters.http.api.mcp import serve

    return await serve(caller, request, body)


@web.middleware
async def _strays(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A call that misses every route is refused in JSON too."""
    miss = request.match_info.http_exception
    if miss is None or not request.path.startswith("/v1/"):
        return await handler(request)
    if allowed := miss.headers.get("Allow"):
        return Refusal("wrong_method", f"That route takes {allowed}.", {"Allow": allowed}).response()
    return Refusal("not_found", "There is no such route: /v1/openapi.json lists them.").response()
