import asyncio
from types import SimpleNamespace

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from tests.support.programs import free_port


async def test_a_caller_that_hangs_up_before_its_body_is_read_is_not_an_error(caplog):
    port, reading, ended = free_port(), asyncio.Event(), asyncio.Event()
    http = Http(SimpleNamespace(), Settings.read({"PORT": str(port)}))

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
