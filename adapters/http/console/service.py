"""Serve the console, if there is an admin token to open it with."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.access import ROOT
from sayso.adapters.http.server import Http
from sayso.runtime.runtime import Runtime


@asynccontextmanager
async def console(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    if http and settings.admin_token:
        from sayso.adapters.http.console.routes import Console

        http.app.add_routes(Console(runtime, settings).routes())
    elif http:
        http.app.router.add_route("*", ROOT + "{rest:(/.*)?}", _closed)
    yield


async def _closed(request: web.Request) -> web.Response:
    raise web.HTTPUnauthorized(
        text="The console is closed: set SAYSO_ADMIN_TOKEN to open it.",
        headers={"WWW-Authenticate": "Bearer"},
    )
