"""The process's HTTP server, with its health routes and timeouts. It also runs the channels' listeners."""

import asyncio
import math
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from functools import partial

from aiohttp import StreamReader, web
from aiohttp.typedefs import Handler

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.auth import TOKENS, Tokens
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import READY
from sayso.store.protocol import StoreUnavailable

_TURNS_TO_ACCEPT = 3
"""How many turns of the event loop bring an accepted socket to its handler."""


@web.middleware
async def _allow_hang_ups(request: web.Request, handler: Handler) -> web.StreamResponse:
    """Log no error for a client that disconnects before its body is read. It will try again."""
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
        """Other ways in, such as Slack's socket. Each runs until it is cancelled."""
        self.app = web.Application(
            client_max_size=settings.http_body_bytes, middlewares=[deadlines, _allow_hang_ups]
        )
        self.app[TOKENS] = Tokens(runtime, settings)
        self.app.router.add_get("/healthz", self._alive)
        self.app.router.add_get("/readyz", self._ready)

    async def _alive(self, request: web.Request) -> web.Response:
        """Answers 200 while the process is up."""
        return web.json_response({"alive": True})

    async def _ready(self, request: web.Request) -> web.Response:
        """Answers 200 if the store takes a write and each channel is connected, and otherwise 503."""
        checks = {"store": False}
        with suppress(StoreUnavailable):
            await READY.at().put(self._runtime.store, "")
            checks["store"] = True
        checks |= {name: check() for name, check in self.checks.items()}
        ready = all(checks.values())
        return web.json_response({"ready": ready, **checks}, status=200 if ready else 503)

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
                await _close(server)
            await runner.cleanup()


async def _close(server: asyncio.Server) -> None:
    """Stop listening. asyncio would leave open, and never answer, a connection that it is just taking in."""
    with suppress(NotImplementedError):  # Windows
        for listening in server.sockets:
            asyncio.get_running_loop().remove_reader(listening.fileno())
    for _ in range(_TURNS_TO_ACCEPT):
        await asyncio.sleep(0)
    server.close()


class SlowRequest(TimeoutError):
    """Raised by a read of a request's body. aiohttp takes a `TimeoutError` there as a reason to hang up."""


class Connection(web.RequestHandler):
    """An aiohttp connection that times out a client that is slow to send a request or to read a reply."""

    def __init__(self, server: web.Server, settings: Settings) -> None:
        self._read_seconds, self._idle_seconds = settings.http_read_timeout, settings.http_idle_timeout
        loop = asyncio.get_running_loop()
        super().__init__(server, loop=loop, access_log=None, keepalive_timeout=self._idle_seconds)  # type: ignore[arg-type]
        self._first_byte_timer: asyncio.TimerHandle | None = None
        """Runs until the first byte."""
        self._request_timer: asyncio.TimerHandle | None = None
        """Runs from a request's first byte to its last."""
        self._write_timer: asyncio.TimerHandle | None = None
        """Runs while the client does not read what it is sent."""
        self._body: StreamReader | None = None
        """The body of the request that is being handled."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        assert isinstance(transport, asyncio.Transport)
        self._socket = transport  # aiohttp forgets its own as soon as it begins to close.
        transport.set_write_buffer_limits(0)  # So that any unsent byte calls `pause_writing`.
        self._first_byte_timer = self._loop.call_later(
            min(self._read_seconds, self._idle_seconds), self.force_close
        )

    def connection_lost(self, exc: BaseException | None) -> None:
        _cancel(self._first_byte_timer, self._request_timer, self._write_timer)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        _cancel(self._first_byte_timer)
        if data and self._body is None:
            self._expect_request()
        super().data_received(data)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._expect_reading()

    def _expect_reading(self, unsent_before: float = math.inf) -> None:
        if (unsent := self._socket.get_write_buffer_size()) < unsent_before:
            self._write_timer = self._loop.call_later(self._idle_seconds, self._expect_reading, unsent)
        else:
            self._socket.abort()

    def resume_writing(self) -> None:
        _cancel(self._write_timer)
        super().resume_writing()

    @contextmanager
    def handling(self, request: web.Request) -> Iterator[None]:
        """Time a request's body while its handler runs. Once that has arrived, the handler has no limit."""
        self._body = request.content
        self._expect_request()
        request.content.on_eof(self._arrived)
        try:
            yield
        finally:
            self._body = None

    def _expect_request(self) -> None:
        self._request_timer = self._request_timer or self._loop.call_later(self._read_seconds, self._overdue)

    def _arrived(self) -> None:
        _cancel(self._request_timer)
        self._request_timer = None

    def _overdue(self) -> None:
        self._request_timer = None
        if self._body is None:
            self.force_close()
        elif self.transport and not self.transport.is_reading():
            self._expect_request()  # The delay is ours: the handler has yet to take what has come.
        else:
            limit = f"{self._read_seconds:g} s (SAYSO_HTTP_READ_TIMEOUT)"
            self._body.set_exception(
                SlowRequest(f"The request did not arrive within {limit}: send it again.")
            )


def _cancel(*timers: asyncio.TimerHandle | None) -> None:
    for timer in filter(None, timers):
        timer.cancel()


@web.middleware
async def deadlines(request: web.Request, handler: Handler) -> web.StreamResponse:
    assert isinstance(request.protocol, Connection)
    with request.protocol.handling(request):
        try:
            response = await handler(request)
        except SlowRequest as error:
            response = web.Response(status=408, text=str(error))
    if isinstance(request.content.exception(), SlowRequest):
        response.force_close()
    return response
