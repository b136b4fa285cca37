"""Another program asks: over HTTP, through MCP, from Python and from a shell."""

import asyncio
import json
import signal

import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from typer.testing import CliRunner

from sayso.adapters.cli.main import app
from sayso.client import Client, GatewayError
from sayso.runtime.redact import Redactor
from tests.support.api_client import TOKENS
from tests.support.forking import warm
from tests.support.mcp_client import until
from tests.support.workspace import CHANNEL

TOKEN = TOKENS["SAYSO_API_TOKEN"]
ASK = {"title": "Drop the table", "details": {"table": "<!channel>"}, "by": ["@leads"], "post_to": "#support"}
APPROVE = {"decision": "approve", "revision": 1}


async def card(slack):
    return await slack.until(
        lambda: next((m for m in slack.messages(CHANNEL) if "Approve" in m.buttons), None)
    )


async def ask(client, **changes):
    return f"/v1/requests/{(await client.post('/v1/requests', ASK | changes, expect=201))['id']}"


async def test_clicks_in_slack_approve_a_request_and_end_its_long_poll(start, slack, model):
    bot = await start()
    path = await ask(bot.program, quorum=2)
    poll = asyncio.create_task(bot.program.get(path, wait=50))
    shown = await card(slack)
    assert "Asked by A program.\n0 of 2" in shown.shown
    assert ("…" in shown.shown, "cannot decide" in shown.shown) == (False, False)
    assert all(words in shown.shown for words in ("Drop the table", "Table: <!channel>"))
    for user in ("UBY", "ULEAD"):
        await slack.click(user, shown, "Approve")
    await bot.settle()
    request = await bot.program.get(path)
    assert (request["status"], [person["id"] for person in request["approvers"]]) == ("pending", ["ULEAD"])
    await slack.click("ULEAD2", await card(slack), "Approve")
    request = await poll
    assert (request["status"], request["decided_by"]) == ("approved", "Lead and Second lead")
    await bot.settle()
    assert (await bot.program.get(path, wait=50), model.requests) == (request, [])
    await bot.program.post(f"{path}/withdraw", expect=409)


async def test_the_asker_never_decides_whichever_token_it_holds(start):
    bot = await start()
    programs, admins = await ask(bot.program), await ask(bot.admin)
    await bot.program.post(f"{programs}/response", APPROVE, expect=403)
    assert (
        "You asked for this" in (await bot.admin.post(f"{admins}/response", APPROVE, expect=409))["message"]
    )
    thread = f"/v1/threads/{(await bot.admin.get(admins))['thread']}"
    await bot.admin.post(f"{thread}/messages", {"text": "yes"}, expect=409)
    await bot.admin.post(f"{thread}/fork", expect=409)
    await bot.program.post(f"{admins}/withdraw", expect=404)
    assert (await bot.admin.get(admins))["status"] == "pending"


async def test_the_admin_is_one_voter_on_one_revision(start):
    bot = await start()
    path = await ask(bot.program, quorum=2)
    await bot.admin.post(f"{path}/response", APPROVE | {"revision": 2}, expect=409)
    assert (await bot.admin.post(f"{path}/response", APPROVE))["status"] == "pending"
    await bot.admin.post(f"{path}/response", APPROVE, expect=409)
    request = await bot.admin.post(f"{path}/response", {"decision": "reject", "revision": 1, "text": "Later"})
    assert (request["status"], request["text"]) == ("rejected", "Later")
    assert "already rejected" in (await bot.admin.post(f"{path}/response", APPROVE, expect=409))["message"]


async def test_withdrawing_expiry_and_having_nobody_to_ask(start, slack):
    bot = await start(SAYSO_ADMIN_TOKEN="")
    path, shown = await ask(bot.program), await card(slack)
    for _ in range(2):
        assert (await bot.program.post(f"{path}/withdraw"))["status"] == "withdrawn"
    await slack.until(lambda: not shown.buttons)
    path = await ask(bot.program, expires="1h")
    await bot.settle(3600)
    assert (await bot.program.get(path))["status"] == "expired"
    request = await bot.program.get(await ask(bot.program, quorum=3), wait=30)
    assert (request["status"], "only 2 can be reached" in request["text"]) == ("withdrawn", True)


async def test_a_key_makes_one_request_and_secrets_stay_out_of_it(start):
    bot = await start(SAYSO_APPROVERS="ULEAD")
    bot.runtime.redact = Redactor({"DB_PASSWORD": "c0rrect-h0rse-9"})
    body = {"title": "Use c0rrect-h0rse-9", "details": {"argv": [{"p": "c0rrect-h0rse-9"}]}}
    first, second = [await bot.program.post("/v1/requests", body, key="k") for _ in range(2)]
    assert (first["id"], first["by"]) == (second["id"], ["ULEAD"])
    assert "h0rse" not in str(await bot.program.get(f"/v1/threads/{first['thread']}/events"))
    await bot.program.post("/v1/requests", body | {"details": "Another"}, key="k", expect=409)
    await bot.program.post("/v1/requests", body | {"details": {"all": 1}}, key="n")
    await bot.program.post("/v1/requests", body | {"details": {"all": True}}, key="n", expect=409)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_real_mcp_client_asks_waits_and_withdraws(start, slack, mode):
    bot = await start()
    async with (
        httpx2.AsyncClient(headers=bot.admin.headers) as http,
        mcp.Client(streamable_http_client(f"{bot.url}/mcp", http_client=http), mode=mode) as client,
    ):

        async def use(name, **arguments):
            result = await client.call_tool(name, arguments)
            assert result.is_error == ("error" in result.structured_content)
            return result.structured_content

        tools = (await client.list_tools()).tools
        assert [tool.name for tool in tools] == ["request_approval", "await_approval", "withdraw_approval"]
        assert all(each["description"] for tool in tools for each in tool.input_schema["properties"].values())
        request = await use("request_approval", **ASK, key="k")
        assert (await use("request_approval", **ASK, key="k"))["id"] == request["id"]
        await slack.click("ULEAD", await card(slack), "Approve")
        assert (await use("await_approval", id=request["id"]))["status"] == "approved"
        another = await use("request_approval", **ASK)
        assert (await use("withdraw_approval", id=another["id"]))["status"] == "withdrawn"
        assert "title" in (await use("request_approval"))["message"]
        assert (await use("approve", id=another["id"]))["error"] == "not_found"


async def test_the_python_client_waits_through_a_restart_and_only_approval_is_true(start, slack, caplog):
    bot = await start()
    client = Client(bot.url, token=TOKEN, patience=0)
    request = await client.request(**ASK, key="día 1")
    assert not request
    waiting = asyncio.create_task(
        asyncio.to_thread(Client(bot.url, token=TOKEN).ask_sync, **ASK, key="día 1")
    )
    shown = await card(slack)
    await bot.stop()
    await until(lambda: "does not answer" in caplog.text)
    with pytest.raises(GatewayError, match="does not answer"):
        await client.get(request.id)
    await start(PORT=bot.url.rpartition(":")[2])
    slack.request_url = f"{bot.url}/slack/events"
    await slack.click("ULEAD", shown, "Approve")
    verdict = await waiting
    assert (bool(verdict), verdict.id) == (True, request.id)
    with pytest.raises(GatewayError, match="SAYSO_API_TOKEN") as refused:
        await Client(bot.url, token="wrong").get(request.id)
    assert refused.value.status == 401
    with pytest.raises(GatewayError, match="malformed"):
        Client("localhost", token=TOKEN).ask_sync("Inside a running loop")


def command(bot):
    return ["requests", "ask", "Deploy", "--by", "@leads", "--post-to", "#support", "--url", bot.url]


async def test_the_commands_exit_status_says_how_it_ended(start, slack, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)
    bot = await start()

    async def run(ending, *options, token=TOKEN):
        arguments, environment = [*command(bot), *options], {"SAYSO_API_TOKEN": token}
        running = asyncio.create_task(
            asyncio.to_thread(CliRunner().invoke, app, arguments, env=environment, input='{"sha": "4f2"}')
        )
        if ending:
            await card(slack)
            await bot.settle()
            await ending(f"/v1/requests/{(await bot.admin.get('/v1/requests'))['requests'][0]['id']}")
            await bot.settle()
        return await running

    result = await run(lambda path: bot.admin.post(f"{path}/response", APPROVE), "--details", "-", "--json")
    assert (result.exit_code, json.loads(result.stdout)["details"]) == (0, {"sha": "4f2"})
    no = {"decision": "reject", "revision": 1, "text": "Friday\x1b[2J"}
    result = await run(lambda path: bot.admin.post(f"{path}/response", no))
    assert (result.exit_code, result.stdout) == (3, "Rejected by The administrator: Friday\ufffd[2J\n")
    assert (await run(lambda path: bot.settle(60), "--expires", "1m")).exit_code == 4
    assert (await run(None, "--quorum", "9")).exit_code == 5
    result = await run(None, token="wrong")
    assert (result.exit_code, "SAYSO_API_TOKEN" in str(result.exception)) == (1, True)


async def test_a_command_that_is_terminated_withdraws_its_request(start, tmp_path):
    bot = await start()
    process = await asyncio.create_subprocess_exec(
        warm() / "sayso",
        *command(bot),
        env={"SAYSO_API_TOKEN": TOKEN},
        cwd=tmp_path,
        stderr=asyncio.subprocess.PIPE,
    )
    try:
        request_id = (await process.stderr.readline()).split()[1].decode()
    finally:
        process.send_signal(signal.SIGTERM)
    assert await process.wait() == 130
    assert (await bot.program.get(f"/v1/requests/{request_id}"))["status"] == "withdrawn"
