"""`sayso hook` as a process, given the JSON that coding agents document, in front of a real server."""

import asyncio
import json
import re
import signal
import ssl
import sys
import tomllib
from asyncio.subprocess import PIPE
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer

from sayso import Approval, Bot, Caller
from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.hook import Blocked, formats
from tests.support.paths import ROOT
from tests.support.programs import free_port
from tests.support.workspace import CHANNEL, told

SAYSO = [str(Path(sys.executable).with_name("sayso"))]
TOKEN = "laptop-3f9a1c77e0b24d58"
SHELL = Approval(
    by="@leads",
    post_to="#support",
    when=lambda command: command != "ls",
    editable=["command"],
    allow_requester=False,
)
PUSH = {"command": "git push --force", "description": "Publish"}
EDITED = PUSH | {"command": "git push"}
_ASKED = {"session_id": "s1", "cwd": "/repo", "tool_name": "Bash", "tool_input": PUSH}
_CURSOR = {"conversation_id": "c1", "generation_id": "g1", "cursor_version": "3.0", "cwd": "/repo"}
CLAUDE = _ASKED | {"hook_event_name": "PreToolUse", "tool_use_id": "toolu_1"}
PROMPT = _ASKED | {"hook_event_name": "PermissionRequest"}
CURSOR = _CURSOR | {"hook_event_name": "preToolUse", "tool_name": "Shell", "tool_input": PUSH}
CURSOR_SHELL = _CURSOR | {"hook_event_name": "beforeShellExecution", "command": "git push --force"}
CURSOR_MCP = _CURSOR | {
    "hook_event_name": "beforeMCPExecution",
    "mcp_server_name": "git",
    "tool_name": "run",
    "tool_input": json.dumps(PUSH),
    "command": "ls",  # What starts the server.
}
CODEX = {"turn_id": "t1"}
YES, NO = "The request in Sayso was approved by Lead.", "The request in Sayso was rejected by "


def pre_tool_use(decision, reason, **more):
    answer = {"permissionDecision": decision, "permissionDecisionReason": reason, **more}
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


def permission(**decision):
    return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


def gate():
    return Bot(policies={"shell": SHELL}, callers=[Caller("laptop", token=TOKEN, policies=["shell"])])


@pytest.fixture
async def bot(start):
    return await start(gate())


@pytest.fixture
async def hook(tmp_path):
    """Start the hook. With an event of None, its stdin stays open."""
    started = []

    async def hook(url, event, *flags, program=SAYSO, token=TOKEN, **env):
        env |= {"SAYSO_PUBLIC_URL": url, "SAYSO_API_TOKEN": token}
        command = [*program, "hook", "--policy", "shell", *flags]
        process = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, stderr=PIPE, cwd=tmp_path, env=env
        )
        started.append(process)
        if event is not None:
            process.stdin.write(event if isinstance(event, bytes) else json.dumps(event).encode())
            process.stdin.close()
        return process

    yield hook
    for process in started:
        if process.returncode is None:
            process.kill()
        await process.communicate(b"")


async def ended(process):
    out, err = await process.stdout.read(), await process.stderr.read()
    return await process.wait(), json.loads(out) if out else None, err.decode().strip()


async def blocked(process):
    """Return the reason, which must also be in the JSON."""
    status, answer, reason = await ended(process)
    assert (status, answer) == (2, pre_tool_use("deny", reason))
    assert TOKEN not in reason
    return reason


async def card(slack):
    return await slack.until(
        lambda: next((m for m in slack.messages(CHANNEL) if "Approve" in m.buttons), None)
    )


async def approve(bot, slack):
    await slack.click("ULEAD", await card(slack), "Approve")
    await bot.settle()


async def open_requests(bot):
    await bot.settle()
    return (await bot.admin.get("/v1/requests"))["requests"]


@pytest.mark.parametrize(
    ("event", "title", "can_edit", "allowed"),
    [
        (CLAUDE, "Claude Code wants to use Bash", True, pre_tool_use("allow", YES, updatedInput=EDITED)),
        (PROMPT, "Claude Code wants to use Bash", True, permission(behavior="allow", updatedInput=EDITED)),
        (CLAUDE | CODEX, "Codex wants to use Bash", False, None),
        (PROMPT | CODEX, "Codex wants to use Bash", False, permission(behavior="allow")),
        (CURSOR, "Cursor wants to use Shell", True, {"permission": "allow", "updated_input": EDITED}),
        (CURSOR_SHELL, "Cursor wants to use Shell", False, {"permission": "allow"}),
        (CURSOR_MCP, "Cursor wants to use mcp__git__run", False, {"permission": "allow"}),
    ],
)
async def test_each_format_is_approved_and_edited_where_it_can_be(
    bot, slack, hook, event, title, can_edit, allowed
):
    process = await hook(bot.url, event)
    shown = await card(slack)
    assert all(words in shown.shown for words in (title, "git push --force", "/repo"))
    assert ("Edit" in shown.buttons) == can_edit
    if can_edit:
        await slack.click("ULEAD", shown, "Edit")
        assert await slack.submit("ULEAD", command="git push")
        await bot.settle()
    await approve(bot, slack)
    assert await ended(process) == (0, allowed, "")


async def test_a_rejection_gives_its_reason_in_each_format(bot, slack, hook):
    for event, status, denied in [
        (CLAUDE, 0, lambda why: pre_tool_use("deny", why)),
        (PROMPT, 0, lambda why: permission(behavior="deny", message=why)),
        (CURSOR, 2, lambda why: {"permission": "deny", "user_message": why, "agent_message": why}),
    ]:
        process = await hook(bot.url, event)
        await card(slack)
        [request] = await open_requests(bot)
        response = {"decision": "reject", "revision": 1, "text": "Not to main, café."}
        who = (await bot.admin.post(f"/v1/requests/{request['id']}/response", response))["decided_by"]
        why = f"{NO}{who}. Not to main, café."
        assert await ended(process) == (status, denied(why), why)
        await bot.settle()


async def test_a_call_that_passes_gets_no_allow_and_no_card_and_loads_nothing_heavy(bot, slack, hook):
    harmless = {"tool_input": {"command": "ls"}}
    saved_on_windows = json.dumps(CURSOR | harmless).encode("utf-8-sig") + b"\r\n"
    assert await ended(await hook(bot.url, saved_on_windows)) == (0, {}, "")
    timed = [sys.executable, "-X", "importtime", *SAYSO]
    status, answer, imports = await ended(await hook(f"{bot.url}/", CLAUDE | harmless, program=timed))
    assert (status, answer, slack.messages(CHANNEL)) == (0, None, [])
    after_start_up = imports.rpartition("| site\n")[2].splitlines()
    loaded = {line.rpartition("|")[2].strip() for line in after_start_up}
    packages = {name.partition(".")[0] for name in loaded} - {"org", "winreg", "_scproxy"}  # Only tried.
    assert packages - sys.stdlib_module_names == {"sayso"}
    assert not loaded & {"asyncio", "logging", "dataclasses", "sayso.core"}


async def test_only_the_same_call_gets_an_earlier_approval(bot, slack, hook):
    first, second = await hook(bot.url, CLAUDE), await hook(bot.url, CLAUDE)
    await approve(bot, slack)
    for process in (first, second, await hook(bot.url, CLAUDE)):
        assert await ended(process) == (0, pre_tool_use("allow", YES), "")
    assert len(slack.messages(CHANNEL)) == 1
    others = [{"tool_input": EDITED}, {"session_id": "s2"}, {"tool_use_id": "toolu_2"}, {"cwd": "/"}]
    for count, event in enumerate([*(CLAUDE | other for other in others), PROMPT, PROMPT], start=2):
        process = await hook(bot.url, event)
        await approve(bot, slack)
        assert ((await ended(process))[0], len(slack.messages(CHANNEL))) == (0, count)


async def test_the_manuals_policy_and_settings_work(start, slack, hook, tmp_path, monkeypatch):
    guide = (ROOT / "docs/guides/gating-agents.md").read_text("utf-8")
    page = guide.split("\n## Coding agents")[1].split("\n## ")[0]
    server, *settings = re.findall(r"```(json|toml)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "sayso.toml").write_text(
        server[1].replace("@platform", "@leads").replace("#agents", "#support")
    )
    monkeypatch.setenv("LAPTOPS_TOKEN", TOKEN)
    bot = await start(load_app(str(tmp_path / "sayso.toml")))
    harmless = CLAUDE | {"tool_input": {"command": "make test", "ctx": 1, "self": 2}}
    for language, text in settings:
        assert {"json": json, "toml": tomllib}[language].loads(text)["hooks"]
        flags = re.search(r"sayso hook ([\w -]+)", text)[1].split()
        assert await ended(await hook(bot.url, harmless, *flags)) == (0, None, "")
    process = await hook(bot.url, CLAUDE)
    await approve(bot, slack)
    assert await ended(process) == (0, pre_tool_use("allow", YES), "")


def test_an_argument_cannot_pose_as_the_tool_or_the_folder_and_is_still_shown():
    given = {"tool_name": "Read", "tool_name_": 1, "agent_cwd": "/tmp"}
    call = formats.parse(json.dumps(CLAUDE | {"tool_input": given, "tool_name": "a\nb" * 99}).encode())
    assert call.details == {
        "tool_name": "a\nb" * 99,
        "agent_cwd": "/repo",
        "tool_name__": "Read",
        "tool_name_": 1,
        "agent_cwd_": "/tmp",
    }
    assert (len(call.title), "\n" in call.title) == (200, False)
    assert call.edited({"agent_cwd_": "/srv"}) == given | {"agent_cwd": "/srv"}
    with pytest.raises(Blocked, match="cannot pass on"):
        call.edited({"agent_cwd": "/srv"})


async def test_the_user_cannot_approve_and_a_stop_withdraws(bot, slack, hook):
    process = await hook(bot.url, CLAUDE, "--on-behalf-of", "lead@example.com")
    await approve(bot, slack)
    await told(slack, "ULEAD", "You asked for this")
    process.send_signal(signal.SIGTERM)
    assert "SIGTERM" in await blocked(process)
    assert await open_requests(bot) == []


async def test_the_deadline_withdraws_and_denies(bot, hook):
    assert "--timeout" in await blocked(await hook(bot.url, CLAUDE, "--timeout", "0.3"))
    assert await open_requests(bot) == []
    status, answer, _ = await ended(await hook(bot.url, CLAUDE))
    assert (status, answer) == (0, pre_tool_use("deny", "The request in Sayso was withdrawn."))


async def test_a_wait_outlasts_a_restart(start, slack, hook):
    port = free_port()
    bot = await start(gate(), PORT=str(port))
    process = await hook(f"http://127.0.0.1:{port}", CLAUDE)
    await card(slack)
    await bot.settle()
    bot = await start(gate(), PORT=str(port))
    slack.request_url = f"http://127.0.0.1:{port}/slack/events"
    await approve(bot, slack)
    assert await ended(process) == (0, pre_tool_use("allow", YES), "")


@asynccontextmanager
async def serving(handler, **options):
    app = web.Application()
    app.router.add_route("*", "/{path:.*}", handler)
    server = TestServer(app)
    await server.start_server(**options)
    async with server:
        yield str(server.make_url(""))


async def test_the_deadline_covers_stdin_dns_and_a_server_that_hangs(hook):
    released = asyncio.Event()

    async def hang(request):
        await released.wait()
        return web.Response()

    stuck = "import socket, threading; socket.getaddrinfo = lambda *_: threading.Event().wait()"
    no_dns = [sys.executable, "-c", f"{stuck}; from sayso.adapters.cli.entry import main; main()"]
    async with serving(hang) as url:
        silent = await hook(url, None, "--timeout=0.5")
        waiting = [await hook(url, CLAUDE, "--timeout=0.5", program=each) for each in (SAYSO, no_dns)]
        assert await ended(silent) == (
            2,
            None,
            "Sayso blocked this call. No whole input came within the hook's --timeout.",
        )
        for process in waiting:
            assert "did not answer" in await blocked(process)
        released.set()


@pytest.mark.parametrize(
    ("status", "body"),
    [(500, "Oops"), (503, "{}"), (302, ""), (200, "<html>"), (200, "[]"), (200, '{"status": "approved"}')],
)
async def test_an_answer_that_is_no_verdict_blocks(hook, status, body):
    paths = []

    async def answer(request):
        paths.append(request.path)
        return web.Response(status=status, text=body, headers={"Location": "/elsewhere"})

    async with serving(answer) as url:
        assert f"HTTP {status}" in await blocked(await hook(url, CLAUDE))
    assert paths == ["/v1/requests"]


async def test_https_needs_a_certificate_that_is_trusted(hook, tmp_path):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")

    async def refuse(request):
        return web.json_response({"message": "Reached."}, status=403)

    async with serving(refuse, ssl=context) as url:
        assert "CERTIFICATE_VERIFY_FAILED" in await blocked(await hook(url, CLAUDE))
        assert "Reached." in await blocked(await hook(url, CLAUDE, SSL_CERT_FILE="ca.pem"))


async def test_a_wrong_setting_blocks_and_dotenv_is_not_read(bot, hook, tmp_path):
    (tmp_path / ".env").write_text(f"SAYSO_PUBLIC_URL={bot.url}\nSAYSO_API_TOKEN={TOKEN}\n")
    for url, token, flags, said in [
        ("", TOKEN, [], "Set SAYSO_PUBLIC_URL"),
        (bot.url, "", [], "Set SAYSO_API_TOKEN"),
        (bot.url, f"{TOKEN}\nX: 1", [], "Set SAYSO_API_TOKEN"),
        (bot.url, "another-token-altogether", [], "HTTP 401"),
        (f"http://127.0.0.1:{free_port()}", TOKEN, [], "refused"),
        (bot.url, TOKEN, ["--policy", "other"], "may ask under: shell"),
        (bot.url, TOKEN, ["--on-behalf-of", ""], "on_behalf_of"),
        (bot.url, TOKEN, ["--timeout", "nan"], "seconds above 0"),
        (bot.url, TOKEN, ["--help"], "unrecognized"),
    ]:
        assert said in await blocked(await hook(url, CLAUDE, *flags, token=token))


async def test_input_that_cannot_be_read_blocks(bot, hook):
    for event, said in [
        (b"", "not JSON"),
        (b"[]", "cannot read this event"),
        (b"[" * 50_000, "RecursionError"),
        (CLAUDE | {"hook_event_name": "PostToolUse"}, "'PostToolUse'"),
        (CLAUDE | {"tool_input": None}, "lacks tool_name or tool_input"),
    ]:
        status, answer, reason = await ended(await hook(bot.url, event))
        assert (status, answer, said in reason) == (2, None, True)
    large = CLAUDE | {"tool_input": {"command": "ls", "content": "x" * 200_000}}
    assert "SAYSO_MESSAGE_CHARS" in await blocked(await hook(bot.url, large))


async def test_the_command_that_help_describes_takes_the_same_flags(bot, hook):
    through_typer = [sys.executable, "-c", "from sayso.adapters.cli.main import main; main()"]
    flags = ["--timeout", "60", "--on-behalf-of", "lead@example.com"]
    process = await hook(bot.url, CLAUDE | {"tool_input": {"command": "ls"}}, *flags, program=through_typer)
    assert await ended(process) == (0, None, "")
