"""Real processes in front of the real git server, killed at each step of a proxied call."""

import asyncio
import signal
import sys
from pathlib import Path

import pytest

from sayso.adapters.sandbox import SlackStandIn
from tests.support.deployment import Deployment
from tests.support.forking import warm
from tests.support.model_server import ModelServer
from tests.support.programs import free_port
from tests.support.proxy import CODER, card, connected, repository, said
from tests.support.workspace import CHANNEL, brain, furnish

APP = f"""
[mcp.git]
command = ["{{python}}", "-m", "mcp_server_git", "--repository", "repo"]
read_only = ["git_log"]
approval.by = "@leads"
approval.post_to = "#support"

[callers.coder]
token = "{CODER}"
proxy = ["git"]
"""
HOOK = """#!/bin/sh
touch ../committed
while [ -e ../hold ]; do sleep 0.05; done
"""


@pytest.fixture
async def site(tmp_path, redis_server):
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        site = Deployment(Path(sys.executable).with_name("sayso"), tmp_path, slack, model, redis_server)
        site.over_http()
        del site.env["OPENAI_API_KEY"]
        (tmp_path / "gate.toml").write_text(APP.format(python=warm() / "python"))
        site.app = ["gate.toml"]
        try:
            yield site
        finally:
            (tmp_path / "hold").unlink(missing_ok=True)
            await site.close()


async def test_one_card_and_one_effect_wherever_it_is_killed(site):
    slack, repo = site.slack, site.folder / "repo"
    git = repository(repo)
    (repo / "file").touch()
    git("add", "file")
    (hook := repo / ".git/hooks/post-commit").write_text(HOOK)
    hook.chmod(0o755)
    (site.folder / "hold").touch()

    async def call(name, era="2026-07-28", wait=60, **arguments):
        async with connected(f"{site.url}/mcp/git?wait={wait}", era) as client:
            return said(await client.call_tool(name, {"repo_path": str(repo), **arguments}))

    def commit(**options):
        return call("git_commit", message="Once", **options)

    def branch(name, **options):
        return call("git_create_branch", branch_name=name, **options)

    def worker():
        return site.start("worker", PORT="0")

    async def kill(*processes, cutting=None):
        await asyncio.gather(*map(site.kill, processes))
        if cutting:
            assert isinstance((await asyncio.gather(cutting, return_exceptions=True))[0], Exception)

    # Before the card. The web process reads with no worker.
    web = await site.start("web")
    assert "Begin" in await call("git_log")
    assert "call the same tool again" in await commit(wait=0)
    await kill(web)

    # While it waits.
    web, working = await asyncio.gather(site.start("web"), worker())
    held = asyncio.create_task(commit(era="legacy"))
    shown = await card(slack)
    assert "person's approval" in await commit(wait=0.2)
    await kill(working)

    # After the click, with the call still held.
    assert await slack.click("ULEAD", shown, "Approve")
    await kill(web, cutting=held)

    # During the effect.
    web, working = await asyncio.gather(site.start("web"), worker())
    held = asyncio.create_task(commit())
    await slack.until((site.folder / "committed").exists)
    await kill(working)
    port = free_port()
    _, other = await asyncio.gather(worker(), site.start("web", PORT=str(port)))
    await slack.click("ULEAD", await card(slack, "It happened"), "It happened")
    assert "Treat it as done" in await held
    assert git("log", "--format=%s").split() == ["Once", "Begin"]

    # Before the reply: another process takes the click, since this one is frozen.
    held = asyncio.create_task(branch("fix", era="legacy"))
    shown = await card(slack)
    web.send_signal(signal.SIGSTOP)
    site.over_http(port)
    await slack.click("ULEAD", shown, "Approve")
    await slack.until(lambda: "fix" in git("branch"))
    await kill(web, cutting=held)
    assert "Created branch 'fix'" in await branch("fix")
    assert len([message for message in slack.messages(CHANNEL) if "Approved" in message.shown]) == 2

    held = asyncio.create_task(branch("later"))
    await card(slack)
    other.terminate()
    assert ("call the same tool again" in await held, await other.wait()) == (True, 0)
    assert CODER not in site.logs
    assert "Traceback" not in site.logs
