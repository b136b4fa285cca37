"""Other agents use an MCP server through Sayso."""

import asyncio
import json
from contextlib import suppress

import aiohttp
import pytest
from aiohttp import web
from mcp import MCPError, types
from mcp.server.lowlevel import Server

from sayso import MCP, Approval, Bot, Caller, Hooks, Limit, Veto
from sayso.adapters.http.api.mcp import answer
from sayso.records import erasure
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.store.catalogue import PROXY_CALLS, PROXY_HANDED_OVER
from tests.support.api_client import TOKENS
from tests.support.forking import warm
from tests.support.programs import free_port
from tests.support.proxy import CODER, ERAS, card, connected, repository, said
from tests.support.workspace import CHANNEL

OTHER, KEY = "other-2c8e51f7a90d4b36", "desk-key-6a1f0e94c7b2"
LEADS = {"by": "@leads", "post_to": "#support"}
DAY = 86_400
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
SCHEMA = {
    "type": "object",
    "properties": {"to": {"$ref": "#/$defs/name"}, "usd": {"type": "number", "default": 1}},
    "$defs": {"name": {"type": "string"}},
}
OUTPUT = {"type": "object", "required": ["got"]}


class Desk:
    """The server behind the proxy. Every tool echoes its arguments, and fails if `to` is "nobody"."""

    def __init__(self):
        self.calls, self.headers, self.port = [], set(), free_port()
        self.release = asyncio.Event()

    async def serve(self, request):
        self.headers.update(request.headers.values())
        server = Server("desk", on_list_tools=self.list_tools, on_call_tool=self.call_tool)
        return await answer(server, request, await request.read())

    async def list_tools(self, context, params):
        names = ["look", "read.mail", "fetch", "export", "pay", "note", "reply", "hidden"]
        tools = [
            types.Tool(name=name, description=f"Can {name}.", input_schema=SCHEMA, output_schema=OUTPUT)
            for name in names
        ]
        broken = types.Tool(name="broken", input_schema={"type": "object", "$ref": "#/nowhere"})
        return types.ListToolsResult(tools=[*tools, broken])

    async def call_tool(self, context, params):
        self.calls.append((params.name, params.arguments))
        if params.arguments.get("to") == "slow":
            await self.release.wait()
        if params.arguments.get("to") == "list":
            return types.CallToolResult(content=[], structured_content=[1, 2], is_error=True)
        return types.CallToolResult(
            content=[{"type": "text", "text": f"{params.name} used {KEY}"}, IMAGE],
            structured_content={"got": params.arguments, "none": None},
            is_error=params.arguments.get("to") == "nobody",
        )

    def gateway(self, undo=None, **options):
        server = MCP(
            "desk",
            url=f"http://127.0.0.1:{self.port}/mcp",
            headers={"Authorization": f"Bearer {KEY}"},
            include=["[!h]*"],
            read_only=["look", "read.mail", "fetch", "export"],
            untrusted=["read.mail", "reply"],
            atomic=["reply"],
            undo=undo or {},
            undo_after=dict.fromkeys(undo or {}, "1h"),
            targets={"fetch": ["to"]},
            approval={
                "pay": Approval(**LEADS, editable=["usd"], limits=[Limit(99, per="1d", of="usd", hard=True)]),
                "export": Approval(**LEADS),
                "note": Approval(**LEADS, when=False),
                "reply": False,
            },
        )
        callers = [Caller("coder", token=CODER, proxy=[server]), Caller("other", token=OTHER, proxy=[server])]
        return Bot(callers=[*callers, Caller("ci", token="ci-0b7f3e6d1c9a")], **options)


@pytest.fixture
async def desk():
    desk = Desk()
    runner = web.ServerRunner(web.Server(desk.serve), shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", desk.port).start()
    yield desk
    await runner.cleanup()


@pytest.fixture
async def bot(desk, start):
    return await start(desk.gateway(), SAYSO_APPROVERS="ULEAD")


async def post(bot, method, params, *, wait=20, token=CODER, capabilities=None, path="/mcp/desk"):
    """Send one request of the newer protocol, and return the status and the body."""
    meta = {"protocolVersion": "2026-07-28", "clientCapabilities": capabilities or {}}
    meta = {f"io.modelcontextprotocol/{key}": value for key, value in meta.items()}
    headers = {"Authorization": f"Bearer {token}", "MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method}
    headers |= {"Mcp-Name": params.get("name") or params.get("taskId", ""), "Accept": "application/json"}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    async with aiohttp.request("POST", f"{bot.url}{path}?wait={wait}", json=body, headers=headers) as reply:
        return reply.status, await reply.json()


async def call(bot, name, *, wait=20, token=CODER, **arguments):
    _, body = await post(bot, "tools/call", {"name": name, "arguments": arguments}, wait=wait, token=token)
    return types.CallToolResult.model_validate(body["result"])


async def task(bot, verb, id, **options):
    _, body = await post(bot, f"tasks/{verb}", {"taskId": id}, **{"capabilities": TASKS} | options)
    return body.get("result") or body["error"]


async def start_task(bot, name, **arguments):
    _, body = await post(bot, "tools/call", {"name": name, "arguments": arguments}, capabilities=TASKS)
    return body["result"]


async def threads(bot):
    await bot.settle()
    return await bot.runtime.store.every_thread()


async def handed_over(bot):
    """Wait for the note that follows the reply of the latest call."""
    store = bot.runtime.store
    async with asyncio.timeout(10):
        while not await PROXY_HANDED_OVER.at((await store.threads(limit=1))[0]).get(store):
            await asyncio.sleep(0)


async def test_a_real_client_of_either_era_reads_and_writes_through_the_real_git_server(
    start, slack, tmp_path
):
    git, repo = repository(tmp_path / "repo"), str(tmp_path / "repo")
    command = [warm() / "python", "-m", "mcp_server_git", "--repository", repo]
    server = MCP("git", command=command, read_only=["git_log"], approval=Approval(**LEADS))
    bot = await start(Bot(callers=[Caller("coder", token=CODER, proxy=[server])]))
    for era in ERAS:
        heard = []

        async def hear(progress, total, message, heard=heard):
            heard.append(message)

        async with connected(f"{bot.url}/mcp/git", era) as client:
            assert "git_commit" in [tool.name for tool in (await client.list_tools()).tools]
            assert "Begin" in said(await client.call_tool("git_log", {"repo_path": repo}))
            branch = {"repo_path": repo, "branch_name": era}
            held = asyncio.create_task(client.call_tool("git_create_branch", branch, progress_callback=hear))
            shown = await card(slack)
            assert (era in shown.shown, "coder" in shown.shown, era in git("branch")) == (True, True, False)
            await slack.until(lambda heard=heard: any("person's approval" in message for message in heard))
            await slack.click("ULEAD", shown, "Approve")
            assert said(await held) == f"Created branch '{era}' from 'main'"
            assert era in git("branch")
        await bot.settle()
    assert len(await threads(bot)) == 2


@pytest.mark.parametrize("era", ERAS)
async def test_lists_and_results_are_the_servers_own_and_no_token_crosses(bot, desk, model, era):
    async with connected(f"{bot.url}/mcp/desk", era) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert list(tools) == ["export", "fetch", "look", "note", "pay", "read.mail", "reply"]
        pay = tools["pay"]
        assert (pay.description, pay.input_schema, pay.output_schema) == ("Can pay.", SCHEMA, OUTPUT)
        assert (pay.annotations.read_only_hint, tools["look"].annotations.read_only_hint) == (False, True)
        for name in ("look", "note"):
            result = await client.call_tool(name, {"to": "Zoë"})
            assert (said(result), result.is_error) == (f"{name} used [secret]", False)
            assert result.content[1].model_dump(by_alias=True, exclude_none=True) == IMAGE
            assert result.structured_content == {"got": {"to": "Zoë", "usd": 1}, "none": None}
        for name in ("hidden", "broken", "desk__pay"):
            with pytest.raises(MCPError, match="There is no tool"):
                await client.call_tool(name, {})
    assert ([h for h in desk.headers if CODER in h], len(await threads(bot)), model.requests) == ([], 1, [])


async def test_structured_content_that_the_older_protocol_cannot_carry_comes_as_text(bot):
    assert (await call(bot, "look", to="list")).structured_content == [1, 2]
    async with connected(f"{bot.url}/mcp/desk", "legacy") as client:
        assert said(await client.call_tool("look", {"to": "list"})) == "[1, 2]"


async def test_only_a_caller_with_that_server_gets_in(bot):
    statuses = {"": 401, "wrong": 401, "ci-0b7f3e6d1c9a": 403} | dict.fromkeys(TOKENS.values(), 403)
    assert {token: (await post(bot, "tools/list", {}, token=token))[0] for token in statuses} == statuses
    assert (await post(bot, "tools/list", {}, path="/mcp/git"))[0] == 403
    assert [(await post(bot, "tools/list", {}, wait=wait))[0] for wait in ("soon", "nan", -1)] == [422] * 3


async def test_bad_arguments_raise_no_card_and_reach_no_server(bot, desk):
    for name in ("pay", "look"):
        assert "usd: 'ten' is not" in said(await call(bot, name, usd="ten"))
        assert "hold a token" in said(await call(bot, name, to=f"my {CODER}"))
    assert "over the limit" in said(await call(bot, "pay", to="x" * 100_001))
    assert (await threads(bot), desk.calls) == ([], [])


async def test_a_halt_holds_writes_and_lets_reads_pass(bot, desk):
    await halting.halt(bot.runtime, ADMIN, "Incident")
    assert ((await call(bot, "look")).is_error, await threads(bot)) == (False, [])
    await call(bot, "note", wait=0)
    await bot.settle()
    assert "on hold" in said(await call(bot, "note", wait=0))
    await halting.lift(bot.runtime, ADMIN)
    await bot.settle()
    assert ((await call(bot, "note")).is_error, len(desk.calls)) == (False, 2)


async def test_fifty_identical_calls_are_one_until_five_minutes_after_the_result(bot, desk, slack):
    forms = [{"to": "a"}, {"usd": 1.0, "to": "a"}]
    calls = asyncio.gather(*(call(bot, "pay", **forms[n % 2]) for n in range(50)))
    await slack.click("ULEAD", await card(slack), "Approve")
    assert {result.content[0].text for result in await calls} == {"pay used [secret]"}
    await handed_over(bot)
    await bot.settle(280)
    assert "Nothing was run again" in said(await call(bot, "pay", to="a"))
    assert (len(desk.calls), len(slack.messages(CHANNEL)), len(await threads(bot))) == (1, 1, 1)
    await call(bot, "pay", to="a", token=OTHER, wait=0)
    await bot.settle(21)
    assert "exactly the same arguments" in said(await call(bot, "pay", to="a", wait=0))
    assert len(await threads(bot)) == 3


@pytest.mark.parametrize(("days", "effects"), [(6, 1), (8, 2)])
async def test_a_result_waits_a_week_for_a_client_that_was_away(bot, desk, days, effects):
    assert (await call(bot, "note", to="slow", wait=0)).is_error
    desk.release.set()
    await bot.settle(days * DAY)
    assert ((await call(bot, "note", to="slow")).is_error, len(desk.calls)) == (False, effects)


async def test_a_result_that_is_collected_after_its_undo_says_so(start, desk):
    bot = await start(desk.gateway(undo={"note": "hidden"}))
    await call(bot, "note", to="slow", wait=0)
    desk.release.set()
    await bot.settle()
    await bot.settle(DAY)
    assert "has since been undone" in said(await call(bot, "note", to="slow"))
    assert [name for name, _ in desk.calls] == ["note", "hidden"]


@pytest.mark.parametrize("era", ERAS)
async def test_a_client_that_gives_up_withdraws_nothing_and_is_not_taken_to_have_the_result(
    bot, desk, slack, era
):
    async with connected(f"{bot.url}/mcp/desk?wait=600", era) as client:
        held = asyncio.create_task(client.call_tool("pay", {}))
        shown = await card(slack)
        held.cancel()
        with suppress(asyncio.CancelledError):
            await held
    await slack.click("ULEAD", shown, "Approve")
    await bot.settle(DAY)
    assert ("pay used" in said(await call(bot, "pay")), len(desk.calls)) == (True, 1)


async def test_each_ending_is_told_in_plain_words(bot, desk, slack):
    async def pay(usd):
        await bot.settle()
        return await call(bot, "pay", usd=usd, wait=0)

    assert "over a limit" in said(await call(bot, "pay", usd=100))
    await pay(2)
    await slack.click("ULEAD", await card(slack), "Reject")
    await slack.submit("ULEAD")
    assert ("rejected by Lead" in said(result := await pay(2)), result.is_error) == (True, True)
    await pay(3)
    await bot.settle(8 * DAY)
    assert "Nobody decided in time" in said(await pay(3))
    await pay(40)
    await slack.click("ULEAD", await card(slack), "Edit")
    await slack.submit("ULEAD", usd="4")
    await bot.settle()
    await slack.click("ULEAD", await card(slack), "Approve")
    assert 'changed the arguments to {"usd": 4}' in said(await pay(40))
    assert desk.calls == [("pay", {"usd": 4})]


async def test_after_a_call_is_given_up_in_doubt_the_same_one_asks_until_it_has_worked(bot, desk, slack):
    async def note():
        await bot.settle()
        return said(await call(bot, "note", to="nobody", wait=0))

    await note()
    shown = await card(slack, "Give up")
    assert "may have happened" in await note()
    await slack.click("ULEAD", shown, "Give up")
    assert "may or may not have happened" in await note()
    for verdict in ("Reject", "Approve"):
        await handed_over(bot)
        await bot.settle(301)
        await note()
        shown = await card(slack)
        assert ("given up in doubt" in shown.shown, len(desk.calls)) == (True, 1)
        await slack.click("ULEAD", shown, verdict)
        if verdict == "Reject":
            await slack.submit("ULEAD")
        await note()
    await slack.click("ULEAD", await card(slack, "It happened"), "It happened")
    assert "Treat it as done" in await note()
    await handed_over(bot)
    await bot.settle(301)
    await note()
    await card(slack, "Give up")
    assert len(desk.calls) == 3


@pytest.mark.parametrize(
    ("name", "to"), [("read.mail", "me"), ("read.mail", "nobody"), ("reply", "me"), ("reply", "nobody")]
)
async def test_an_untrusted_result_makes_that_callers_writes_and_targeted_reads_ask(
    bot, desk, slack, name, to
):
    result = await call(bot, name, to=to)
    assert (result.is_error, result.structured_content["got"]["to"]) == (to == "nobody", to)
    await call(bot, "note", wait=0)
    assert "a stranger may have written" in (await card(slack)).shown
    await call(bot, "fetch", to="elsewhere", wait=0)
    await bot.settle()
    assert "person's approval" in said(await call(bot, "fetch", to="elsewhere", wait=0))
    assert not (await call(bot, "look")).is_error
    assert not (await call(bot, "note", token=OTHER)).is_error
    await bot.settle(3601)
    assert not (await call(bot, "fetch", to="elsewhere")).is_error
    assert [name for name, _ in desk.calls[1:]] == ["look", "note", "fetch"]


async def test_a_caller_can_withdraw_a_call_but_gets_its_result_only_from_the_proxy(bot, slack):
    await call(bot, "pay", wait=0)
    (thread,), coder = await threads(bot), bot.program.holding(CODER)
    for path in ("", "/events"):
        await coder.get(f"/v1/threads/{thread}{path}", expect=403)
    await coder.post(f"/v1/threads/{thread}/undo", {"call": "any"}, expect=403)
    await bot.admin.get(f"/v1/threads/{thread}")
    assert (await coder.post(f"/v1/requests/{thread.rpartition(':')[2]}/withdraw"))["status"] == "withdrawn"


async def test_a_read_with_a_rule_or_a_hook_is_gated_and_an_unasked_one_is_never_stale(start, desk, slack):
    def guard(arguments):
        return Veto("Not that one.") if arguments.get("to") == "vault" else None

    bot = await start(desk.gateway(hooks=Hooks(before_tool=guard)))
    assert "Not that one." in said(await call(bot, "look", to="vault"))
    assert [said(await call(bot, "look")) for _ in range(2)] == ["look used [secret]"] * 2
    failed = await call(bot, "look", to="nobody")
    assert (failed.is_error, len(failed.content), len(desk.calls)) == (True, 2, 3)
    held = asyncio.create_task(call(bot, "export"))
    await slack.click("ULEAD", await card(slack), "Approve")
    assert said(await held) == "export used [secret]"


async def test_a_task_survives_a_restart_and_is_its_callers_alone(bot, start, desk, slack):
    created = await start_task(bot, "pay", usd=5)
    id = created["taskId"]
    assert (created["resultType"], created["status"]) == ("task", "working")
    assert (await start_task(bot, "pay", usd=5))["taskId"] == id
    await bot.settle()
    bot = await start(desk.gateway())
    for verb in ("get", "update", "cancel"):
        assert (await task(bot, verb, id, token=OTHER))["code"] == types.INVALID_PARAMS
        assert (await task(bot, verb, id, capabilities={}))[
            "code"
        ] == types.MISSING_REQUIRED_CLIENT_CAPABILITY
    assert (await task(bot, "update", id))["resultType"] == "complete"
    assert "approval" in (await task(bot, "get", id))["statusMessage"]
    await slack.click("ULEAD", await card(slack), "Approve")
    await bot.settle()
    done = await task(bot, "get", id)
    assert (done["status"], done["result"]["structuredContent"]["got"]) == ("completed", {"usd": 5})


async def test_cancelling_a_task_withdraws_its_card_unless_the_call_has_started(bot, desk, slack):
    waiting, running = [(await start_task(bot, name, to="slow"))["taskId"] for name in ("pay", "note")]
    await card(slack)
    await slack.until(lambda: desk.calls)
    for id in (waiting, running, waiting):
        assert (await task(bot, "cancel", id))["resultType"] == "complete"
    desk.release.set()
    await bot.settle()
    assert [(await task(bot, "get", id))["status"] for id in (waiting, running)] == ["cancelled", "completed"]
    assert ([m for m in slack.messages(CHANNEL) if m.buttons], len(desk.calls)) == ([], 1)


async def test_stopping_answers_a_held_call(bot, slack):
    held = asyncio.create_task(call(bot, "pay", wait=600))
    await card(slack)
    await bot.stop()
    assert "call the same tool again" in said(await held)


async def test_a_result_too_large_to_keep_comes_as_text(start, desk):
    bot = await start(desk.gateway(), SAYSO_FILE_BYTES="50")
    assert "It ran. Only the text" in (text := said(await call(bot, "note")))
    assert "note used [secret]" in text


async def test_a_server_that_is_down_gives_no_empty_list(start):
    bot = await start(Desk().gateway())
    assert "not answering" in json.dumps(await post(bot, "tools/list", {}))
    assert "not answering" in said(await call(bot, "pay"))


async def test_the_rate_limit_counts_new_calls_only(start, desk):
    bot = await start(desk.gateway(), SAYSO_CALLER_REQUESTS_PER_MINUTE="1")
    now = bot.runtime.now()
    bot.runtime.now = lambda: now
    told = [said(await call(bot, "pay", usd=usd, wait=0)) for usd in (1, 1, 2)]
    assert ["SAYSO_CALLER_REQUESTS_PER_MINUTE" in text for text in told] == [False, False, True]


async def test_forgetting_a_call_leaves_nothing_of_it(bot, desk):
    await call(bot, "note")
    await handed_over(bot)
    (thread,), store = await threads(bot), bot.runtime.store
    plan = await erasure.plan_for_thread(store, thread)
    await erasure.forget(bot.runtime, plan, lambda *_: None, by=ADMIN, via="cli")
    assert await PROXY_CALLS.entries(store) == []
    assert ((await call(bot, "note")).is_error, len(desk.calls)) == (False, 2)
