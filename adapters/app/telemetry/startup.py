"""Start the kinds of telemetry that are on. With none of them, a step is not observed at all."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.telemetry import spans
from sayso.adapters.app.telemetry.logs import log_step
from sayso.adapters.app.telemetry.observer import Observer, Watcher
from sayso.adapters.http.auth import SCRAPER, authenticate
from sayso.adapters.http.server import Http
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

_EXPOSITION = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8", "Cache-Control": "no-store"}


@asynccontextmanager
async def telemetry(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    watchers: list[Watcher] = []
    if settings.log_format == "json":
        watchers.append(log_step)
    if spans.is_set_up():
        watchers.append(spans.Spans(runtime.bot.agent.name))
    if http and (settings.metrics_token or settings.admin_token):
        from sayso.adapters.app.telemetry.metrics import Metrics

        watchers.append(metrics := Metrics(runtime))
    if watchers:
        runtime.observe = Observer(runtime, watchers)

    async def scrape(request: web.Request) -> web.Response:
        """Gives Prometheus metrics to the metrics token or the admin token."""
        if not await authenticate(request, SCRAPER, ADMIN):
            raise web.HTTPUnauthorized(
                text="Set SAYSO_METRICS_TOKEN or SAYSO_ADMIN_TOKEN, and send it as `Authorization: Bearer`.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        return web.Response(body=await metrics.scrape(), headers=_EXPOSITION)

    if http:
        http.app.router.add_get("/metrics", scrape)
    yield
