"""The process's way in: one HTTP server with its health routes, and the channels' other listeners."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.connections import Connection, deadlines
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import READY
from sayso.store.protocol import StoreUnavailable


@web.middleware
async def _allow_hang_ups(request: web.Request, handler: Handler) -> web.StreamResponse:
    """One that gave up before its body was read will try again. That is no fault of ours to log."""
    try:
        return await handler(request)
    except ConnectionResetError:
        if request.transport and not request.transport.is_closing():
            raise
        return web.Response(status=400)


class Http:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime = runtime
        self._settings = settings
        self.checks: dict[str, Callable[[], bool]] = {}
        self.listeners: list[Callable[[], Coroutine[None, None, None]]] = []
        """Each runs until it is cancelled."""
        self.app = web.Application(
            client_max_size=settings.http_body_bytes, middlewares=[deadlines, _allow_hang_ups]
        )
        self.app.router.add_get("/healthz", self._alive)
        self.app.router.add_get("/readyz", self._ready)

    async def _alive(self, request: web.Request) -> web.Response:
        return web.json_response({"alive": True})

    async def _ready(self, request: web.Request) -> web.Response:
        checks = {
            "store": await self._store_answers(),
            **{name: check() for name, check in self.checks.items()},
        }
        ready = all(checks.values())
        return web.json_response({"ready": ready, **checks}, status=200 if ready else 503)

    async def _store_answers(self) -> bool:
        try:
            await READY.at().put(self._runtime.store, "")
        except StoreUnavailable:
            return False
        return True

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        host, port = self._settings.host, self._settings.port
        runner = web.AppRunner(self.app, shutdown_timeout=3)
        await runner.setup()
        assert runner.server is not None
        connection, server = partial(Connection, runner.server, self._settings), None
        tasks: list[asyncio.Task[None]] = []
        try:
            try:
                server = await asyncio.get_running_loop().create_server(connection, host, port, backlog=128)
            except OSError as error:
                raise SetupError(
                    f"Cannot listen on {host}:{port} ({error.strerror}): set HOST or PORT."
                ) from None
            tasks += (asyncio.create_task(listen()) for listen in self.listeners)
            self.checks["listeners"] = lambda: not any(task.done() for task in tasks)
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if server:
                server.close()
            await runner.cleanup()
