import asyncio
import logging
import socket
import traceback

import pytest
import uvicorn
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from mcp.server.mcpserver import MCPServer

from sayso import ToolError
from sayso.tools.mcp import MCP
from sayso.tools.mcp.connection import ServerError
from tests.support.mcp_client import until, use
from tests.support.mcp_server import text

HEADERS = {"Authorization": "Bearer hunter2-hunter2"}


@pytest.fixture
async def site(folder):
    """The folder's server over HTTP. `site.on_call` answers a call in its place."""

    async def handle(request):
        if request.headers.get("Authorization") != HEADERS["Authorization"]:
            return web.Response(status=401)
        if request.method != "POST":
            return web.Response(status=405)
        if "id" not in (message := await request.json()):
            return web.Response(status=202)
        if message["method"] == "tools/call" and site.on_call:
            return await site.on_call(request, {"jsonrpc": "2.0", "id": message["id"]})
        return web.json_response(folder.answer(message), headers={"Mcp-Session-Id": "1"})

    folder.offer("add")
    async with RawTestServer(handle) as site:
        site.on_call = None
        site.url = str(site.make_url("/mcp"))
        yield site


async def test_the_sdks_own_server_on_the_newest_revision():
    calculator = MCPServer("calculator")

    @calculator.tool()
    def add(a: int, b: int = 2) -> int:
        return a + b

    with socket.create_server(("127.0.0.1", 0)) as listener:
        host = uvicorn.Server(uvicorn.Config(calculator.streamable_http_app(), log_config=None, ws="none"))
        serving = asyncio.create_task(host.serve([listener]))
        await until(lambda: host.started)
        try:
            async with MCP("sum", url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp").open(
                taken=()
            ) as supply:
                assert await use(supply, "add", a=1) == "3"
        finally:
            host.should_exit = True
            await serving


async def test_wrong_credentials_are_reported(site, caplog):
    async with MCP("crm", url=site.url).open(taken=()) as supply:
        assert supply.tools is None
    assert "HTTP 401 (check the credentials in `headers`)" in caplog.text


@pytest.mark.parametrize(
    ("status", "raised"), [(401, ToolError), (404, ToolError), (429, ToolError), (502, ServerError)]
)
async def test_a_status_says_whether_a_write_is_in_doubt_and_the_next_goes_through(site, status, raised):
    async def refuse(request, envelope):
        site.on_call = None
        return web.Response(status=status)

    site.on_call = refuse
    async with MCP("crm", url=site.url, headers=HEADERS).open(taken=()) as supply:
        with pytest.raises(raised):
            await use(supply, "add")
        assert await use(supply, "add") == "done"


async def test_a_refused_connection_is_no_cause_for_doubt(site):
    async with MCP("crm", url=site.url, headers=HEADERS).open(taken=()) as supply:
        await site.close()
        with pytest.raises(ToolError):
            await use(supply, "add")


async def test_a_refusal_while_resuming_an_answer_leaves_the_write_in_doubt(site):
    async def begin_and_vanish(request, envelope):
        for listening in list(site.runner.sites):
            await listening.stop()
        response = web.Response(text="id: 1\nretry: 1\ndata:\n\n", content_type="text/event-stream")
        response.force_close()
        return response

    site.on_call = begin_and_vanish
    async with MCP("crm", url=site.url, headers=HEADERS).open(taken=()) as supply:
        with pytest.raises(ServerError):
            await use(supply, "add")


@pytest.mark.parametrize(
    "echo",
    [
        lambda token: {"result": text(token, isError=True)},
        lambda token: {"error": {"code": 1, "message": token}},
        lambda token: {"error": f"{token} is not allowed to do this, as the server explains at length"},
    ],
)
async def test_an_echoed_token_reaches_no_error_and_no_logger(site, caplog, echo):
    async def answer(request, envelope):
        return web.json_response(envelope | echo(request.headers["Authorization"].split()[1]))

    site.on_call = answer
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.WARNING, "aiohttp.access")
    caplog.handler.setLevel(logging.DEBUG)
    async with MCP("crm", url=f"{site.url}?api_key=hunter2-in-url", headers=HEADERS).open(taken=()) as supply:
        with pytest.raises(ServerError) as raised:
            await use(supply, "add")
    assert "api_key=[secret]" in caplog.text
    assert "hunter2" not in caplog.text + "".join(traceback.format_exception(raised.value))
