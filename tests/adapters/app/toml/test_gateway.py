"""Policies and callers in TOML, and the shipped gateway as a real process with no model."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from sayso.adapters.app.loading import load_app
from sayso.adapters.sandbox import SlackStandIn
from sayso.client import Client, GatewayError
from sayso.errors import SetupError
from tests.support.deployment import Deployment
from tests.support.model_server import ModelServer
from tests.support.paths import ROOT
from tests.support.programs import free_port
from tests.support.workspace import furnish

EXAMPLE = ROOT / "examples/gateway/sayso.toml"
TOKENS = {"CI_TOKEN": "the-token-of-ci", "CODING_AGENT_TOKEN": "the-token-of-the-agent"}
POLICY = '[policies.deploy]\nby = "@sre"\n'
CALLER = POLICY + '[callers.ci]\ntoken = "hunter2"\n'
SERVERS = '[mcp.git]\ncommand = "git"\n[mcp.wiki]\ncommand = "wiki"\n'


def test_a_file_with_no_agent_needs_no_model(load):
    bot = load(CALLER + 'policies = "deploy"\nproxy = ["git", "wiki"]\n' + SERVERS)
    (ci,) = bot.callers
    assert (bot.needs_model, ci.token, ci.policies) == (False, "hunter2", ["deploy"])
    assert (bot.policies["deploy"].by, list(bot.proxied)) == (["@sre"], ["git", "wiki"])
    assert load(CALLER + 'agents = "helper"\n[agents.helper]').needs_model


@pytest.mark.parametrize(("tools", "given"), [("", ["wiki"]), ('tools = ["git", "wiki"]', ["git", "wiki"])])
def test_the_default_agent_gets_a_proxied_server_only_by_name(load, tools, given):
    bot = load(f'{CALLER}proxy = "git"\n{SERVERS}[agent]\n{tools}')
    assert ([server.name for server in bot.agent.tools], list(bot.proxied)) == (given, ["git"])


@pytest.mark.parametrize(
    ("text", "told"),
    [
        ("[policy.deploy]", "policy: there is no such key. Did you mean policies?"),
        ('[policies]\nby = "@sre"', "policies.by: it should be a table"),
        ('[policies."two words"]', "policies.\"two words\": 'two words' cannot name a policy"),
        ("[policies.ask_human]", "policies.ask_human: The policy ask_human has the name of a built-in"),
        (POLICY + "quorum = 0", "policies.deploy: Approval(quorum=0)"),
        (POLICY + "then.when.n.abve = 1", "policies.deploy.then.when.n.abve: there is no such key"),
        (POLICY + 'token = "hunter2"', "policies.deploy.token: there is no such key"),
        (POLICY + '[webhooks.a]\nsecret = "hunter2"\nprompt = "Go"', "webhooks.a: no agent could act on it"),
        (POLICY + '[schedules.a]\ncron = "0 9 * * *"\nprompt = "Go"', "schedules.a: no agent could act"),
        ("[callers.ci]", "callers.ci.token: it is missing"),
        ('[callers]\nci = "hunter2"', "callers.ci: it should be a table"),
        ('[callers.ci]\ntoken = ["hunter2"]', "callers.ci.token: it should be text"),
        ("[callers.ci]\ntoken = hunter2", "is not valid TOML"),
        ('[callers.ci]\ntoken = "Bearer hunter2"', "callers.ci: The token of ci must be ASCII text"),
        ('[callers.ci]\ntoken = "${NOT_SET}"', "callers.ci.token: the variable NOT_SET is not set"),
        ('[callers."c i"]\ntoken = "hunter2"', "callers.\"c i\": 'c i' cannot name a caller"),
        (CALLER + '[callers.cd]\ntoken = "${SECRET}"', "callers.cd.token: ci has the same token"),
        (CALLER + 'policy = "deploy"', "callers.ci.policy: there is no such key. Did you mean"),
        (CALLER + 'policies = "deplyo"', "callers.ci.policies: no policy is called 'deplyo'. Did you mean"),
        (CALLER + 'policies = "${SECRET}"', "callers.ci.policies: no policy is called '${SECRET}'"),
        (CALLER + 'agents = "assistant"', "callers.ci.agents: no agent is called 'assistant'"),
        (CALLER + 'proxy = "gti"\n' + SERVERS, "callers.ci.proxy: no MCP server is called 'gti'"),
        (CALLER + 'proxy = "git"\n' + SERVERS, "mcp.wiki: nothing uses it"),
    ],
)
def test_a_mistake_names_its_key_and_no_token(load, monkeypatch, text, told):
    monkeypatch.setenv("SECRET", "hunter2")
    with pytest.raises(SetupError, match=f"^sayso.toml.*{re.escape(told)}") as caught:
        load(text)
    assert "hunter2" not in str(caught.value)


def test_only_a_callers_token_is_made_up_and_only_on_request(tmp_path, monkeypatch):
    monkeypatch.setenv("CI_TOKEN", "mine")
    monkeypatch.delenv("CODING_AGENT_TOKEN", raising=False)
    tokens = [caller.token for caller in load_app(str(EXAMPLE), make_token=str.lower).callers]
    assert tokens == ["mine", "coding_agent_token"]
    with pytest.raises(SetupError, match="CODING_AGENT_TOKEN is not set"):
        load_app(str(EXAMPLE))
    (other := tmp_path / "a.toml").write_text('[agent]\n[mcp.a]\ncommand = "a"\nenv.token = "${NOT_SET}"')
    with pytest.raises(SetupError, match="NOT_SET is not set"):
        load_app(str(other), make_token=str.lower)


def test_the_examples_shell_policy_passes_only_plain_commands():
    asks = load_app(str(EXAMPLE), make_token=str.lower).policies["shell"].when
    plain = ["ls", "ls -la src/my_app", "pwd", "git status"]
    joined = [f"ls {mark}rm x" for mark in (*";&|<>`\n\r\t\\'\"", "$(", "<(", ". && ")]
    others = ["ls; rm x", "ls\n", "lsblk", "rm x", "git diff --output x", "git log -p", "", ["ls"], None]
    assert [command for command in (*plain, *joined, *others) if not asks(command=command)] == plain
    assert asks(file_path="notes.txt")


async def test_the_example_serves_with_no_model_key(tmp_path):
    shutil.copy(EXAMPLE, tmp_path)
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(lambda messages: "Unused") as model:
        furnish(slack)
        slack.add_group("database-admins", ["ULEAD"])
        slack.add_channel("CDATABASE", "database")
        deployment = Deployment(Path(sys.executable).with_name("sayso"), tmp_path, slack, model)
        deployment.app, port = [], free_port()
        del deployment.env["OPENAI_API_KEY"], deployment.env["OPENAI_BASE_URL"]
        ci, agent = (Client(f"http://127.0.0.1:{port}", token=token) for token in TOKENS.values())
        try:
            await deployment.start(PORT=str(port), **TOKENS)
            assert await agent.ask("List", policy="shell", details={"command": "ls"})
            with pytest.raises(GatewayError, match="may ask under: shell"):
                await agent.request("Ship", policy="deploy")
            for rows in (100, 100):
                assert await ci.ask("Tidy", policy="prod-db", details={"rows": rows})
            past_the_limit = await ci.request("Tidy", policy="prod-db", details={"rows": 51})
            await slack.until(lambda: slack.channels["CDATABASE"].messages)
            await slack.click("ULEAD", slack.channels["CDATABASE"].messages[0], "Approve")
            assert [person.id for person in (await ci.wait(past_the_limit.id)).approvers] == ["ULEAD"]
        finally:
            await deployment.close()
    assert not re.search(r"WARNING|\bmodel\b|the-token", deployment.logs)
