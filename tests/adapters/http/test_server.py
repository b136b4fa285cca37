"""A connection that is idle, slow or abandoned is closed, and one that waits for us is not."""

import asyncio
import json
import socket
from contextlib import closing, suppress
from types import SimpleNamespace

import pytest
from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.server import Http
from tests.adapters.http.api.conftest import start
from tests.support.api_client import TOKENS
from tests.support.programs import free_port

__all__ = ["start"]

HEALTH = b"GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n"
SIGNED = f"Host: x\r\nAuthorization: Bearer {TOKENS['SAYSO_API_TOKEN']}\r\n"

NO_CALLERS = SimpleNamespace(bot=SimpleNamespace(callers=()))


class Wire:
    """Raw connections to a port, and the event loop's clock."""

    def __init__(self, monkeypatch):
        loop, self.port, self._ahead, self.writers = asyncio.get_running_loop(), 0, 0, []
        monkeypatch.setattr(loop, "time", lambda time=loop.time: time() + self._ahead)

    async def send(self, data):
        reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
        self.writers.append(writer)
        writer.write(data)
        return reader, writer

    async def wait(self, seconds):
        """A round trip before and after lets the server deal with all that came earlier."""
        for step in (seconds, 0):
            reader, writer = await self.send(HEALTH)
            await reader.readuntil(b"}")
            writer.close()
            self._ahead += step


@pytest.fixture
async def wire(monkeypatch):
    wire = Wire(monkeypatch)
    yield wire
    for writer in wire.writers:
        writer.close()


@pytest.fixture
async def answer(wire):
    """A server whose routes answer with whatever this future is given."""
    wire.port, answer = free_port(), asyncio.Future()
    limits = {"SAYSO_HTTP_READ_TIMEOUT": "1000", "SAYSO_HTTP_IDLE_TIMEOUT": "3000"}
    http = Http(NO_CALLERS, Settings.read({"PORT": str(wire.port), **limits}))

    async def handle(request):
        await request.read()
        return web.Response(body=await answer)

    http.app.router.add_route("*", "/", handle)
    async with http.serving():
        yield answer


@pytest.mark.parametrize(
    ("sent", "more", "said"),
    [
        (b"", b"", b""),
        (b"GET / HTTP/1.1\r\nHo", b"s", b""),
        (b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf", b".", b"SAYSO_HTTP_READ_TIMEOUT"),
        (b"POST / HTTP/1.1\r\nHost: x\r\nTransfer-Encoding: chunked\r\n\r\n", b"1\r\n.\r\n", b" 408 "),
    ],
)
async def test_a_request_must_arrive_in_time_however_it_trickles(wire, answer, caplog, sent, more, said):
    reader, writer = await wire.send(sent)
    await wire.wait(600)
    assert not reader.at_eof()
    writer.write(more)
    await wire.wait(600)
    assert said in await asyncio.wait_for(reader.read(), 30)
    assert caplog.text == ""


async def test_a_handler_may_take_long_and_then_the_connection_idles_out(wire, answer):
    reader, writer = await wire.send(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\nhi")
    await wire.wait(9000)
    answer.set_result(b"done")
    await reader.readuntil(b"done")
    await wire.wait(2000)
    writer.write(HEALTH)
    await reader.readuntil(b"}")
    await wire.wait(3100)
    assert await asyncio.wait_for(reader.read(), 30) == b""


async def test_a_client_that_stops_reading_is_cut_off(wire, answer):
    answer.set_result(body := bytes(2**25))
    reader, _ = await wire.send(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
    for _ in range(3):  # The system's own buffers may take some more at first.
        await wire.wait(3100)
    with pytest.raises((asyncio.IncompleteReadError, ConnectionError)):
        await reader.readexactly(len(body))


async def test_a_client_that_keeps_reading_may_take_long(wire, answer):
    answer.set_result(bytes(2**25))
    reader, _ = await wire.send(b"GET / HTTP/1.1\r\nHost: x\r\n\r\n")
    await reader.readuntil(b"\r\n\r\n")
    for _ in range(4):
        assert len(await reader.readexactly(2**23)) == 2**23
        await wire.wait(2000)


async def test_the_api_refuses_a_slow_body_in_its_own_form(start, wire):
    bot = await start()
    wire.port = int(bot.url.rpartition(":")[2])
    reader, _ = await wire.send(f"POST /v1/threads HTTP/1.1\r\n{SIGNED}Content-Length: 9\r\n\r\n{{".encode())
    await wire.wait(31)
    assert json.loads((await reader.read()).partition(b"\r\n\r\n")[2])["error"] == "too_slow"


async def test_a_long_poll_ends_when_its_caller_hangs_up(start, wire, monkeypatch):
    bot, began, ended, watch = await start(), asyncio.Event(), asyncio.Event(), ApiCaller.watch
    wire.port = int(bot.url.rpartition(":")[2])
    request = await bot.program.post("/v1/requests", {"title": "Go?", "by": "ULEAD"})

    async def watched(*arguments):
        began.set()
        threads = await watch(*arguments)
        ended.set()
        return threads

    monkeypatch.setattr(ApiCaller, "watch", watched)
    _, writer = await wire.send(f"GET /v1/requests/{request['id']}?wait=50 HTTP/1.1\r\n{SIGNED}\r\n".encode())
    await began.wait()
    writer.close()
    await asyncio.wait_for(ended.wait(), 20)


async def test_a_caller_that_hangs_up_before_its_body_is_read_is_not_an_error(caplog):
    port, reading, ended = free_port(), asyncio.Event(), asyncio.Event()
    http = Http(NO_CALLERS, Settings.read({"PORT": str(port)}))

    async def read(request):
        reading.set()
        try:
            await request.read()
        finally:
            ended.set()

    http.app.router.add_post("/", read)
    async with http.serving():
        _, caller = await asyncio.open_connection("127.0.0.1", port)
        caller.write(b"POST / HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\nhalf")
        await reading.wait()
        caller.close()
        await ended.wait()
    assert caplog.text == ""


@pytest.mark.parametrize("turns", range(6))
async def test_a_connection_that_comes_as_the_server_stops_is_not_left_hanging(turns):
    port = free_port()
    async with Http(NO_CALLERS, Settings.read({"PORT": str(port)})).serving():
        caller = socket.create_connection(("127.0.0.1", port))
        for _ in range(turns):
            await asyncio.sleep(0)
    reader, writer = await asyncio.open_connection(sock=caller)
    with closing(writer), suppress(ConnectionResetError):
        assert await asyncio.wait_for(reader.read(), 20) == b""
