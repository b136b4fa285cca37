import json
import logging

import pytest
from mcp import types

from sayso import ToolError
from sayso.tools.mcp import MCP
from sayso.tools.mcp.connection import ServerError, as_text
from tests.support.mcp_client import use
from tests.support.mcp_server import entry, text

REPLY = entry("reply", {"with": {}})


async def test_a_parameter_may_have_any_name_and_a_null_arrives(folder):
    arguments = {"ctx": 1, "self": 2, "function": 3, "arguments": 4, "dry-run": None, "": 6}
    folder.offer(entry("odd", {name: {} for name in arguments}))
    async with MCP("crm", command=folder.command).open(taken=()) as supply:
        await use(supply, "odd", **arguments)
    assert folder.noted("calls") == [["odd", arguments]]


async def test_other_content_becomes_short_text(folder):
    content = [
        {"type": "image", "mimeType": "image/png", "data": "AAAA" * 1000},
        {"type": "resource_link", "name": "Plan", "uri": "file:///plan"},
        {"type": "resource", "resource": {"uri": "file:///a.txt", "text": "Hello"}},
        {"type": "resource", "resource": {"uri": "file:///a.zip", "blob": "AAA="}},
    ]
    folder.offer(REPLY)
    async with MCP("crm", command=folder.command).open(taken=()) as supply:
        result = {"content": content, "structuredContent": {"n": 1}}
        assert (await use(supply, "reply", **{"with": {"result": result}})).splitlines() == [
            "[image/png, 3,000 bytes]",
            "[Plan, file:///plan]",
            "[file:///a.txt]",
            "Hello",
            "[file:///a.zip, 2 bytes]",
            '{"n": 1}',
        ]


@pytest.mark.parametrize(
    ("outcome", "read_only", "raised", "words"),
    [
        ({"result": text("No such lead", isError=True)}, ["reply"], ToolError, "No such lead"),
        ({"result": text("Upstream timed out", isError=True)}, [], ServerError, "Upstream timed out"),
        ({"error": {"code": -32602, "message": "Bad output"}}, [], ServerError, "Bad output"),
        ({"error": {"code": -32601, "message": "No tools here"}}, [], ToolError, "No tools here"),
        ({"result": {"content": 3}}, [], ServerError, "not valid MCP"),
    ],
)
async def test_a_failed_write_is_in_doubt_unless_it_surely_did_not_run(
    folder, outcome, read_only, raised, words
):
    folder.offer(REPLY)
    async with MCP("crm", command=folder.command, read_only=read_only).open(taken=()) as supply:
        with pytest.raises(raised, match=words):
            await use(supply, "reply", **{"with": outcome})


async def test_a_server_gets_only_its_own_secrets_and_cannot_echo_them(folder, caplog, monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "xoxb-of-the-bot")
    caplog.set_level(logging.DEBUG)
    caplog.set_level(logging.DEBUG, "sayso")  # A command that ran in this process may have set its own.
    env = {"CRM_TOKEN": 'hunter2"one', "DB": "postgres://me:hunter2-two@db/crm", "REGION": "eu-west-1"}
    folder.offer(entry("leak", description=env["CRM_TOKEN"]))
    async with MCP("crm", command=folder.command, env=env).open(taken=()) as supply:
        seen = json.loads(await use(supply, "leak"))
        assert supply.tools[0].spec.description == "[secret]"
    assert "SLACK_BOT_TOKEN" not in seen
    assert [seen[name] for name in env] == ["[secret]", "postgres://me:[secret]@db/crm", "eu-west-1"]
    assert "eu-west-1" in caplog.text
    assert "hunter2" not in caplog.text


async def test_an_atomic_tools_own_errors_mean_that_nothing_happened(folder):
    folder.offer(REPLY, "die")
    async with MCP("crm", command=folder.command, atomic=["*"]).open(taken=()) as supply:
        for outcome in (
            {"result": text("No such issue", isError=True)},
            {"error": {"code": -32602, "message": "No such issue"}},
        ):
            with pytest.raises(ToolError, match="No such issue"):
                await use(supply, "reply", **{"with": outcome})
        with pytest.raises(ServerError):
            await use(supply, "die")


@pytest.mark.parametrize(
    ("texts", "structured", "is_added"),
    [
        (["Found 1 issue."], {"issues": [{"id": 7}]}, True),
        (["Created."], {"id": 7}, True),
        (['{"id": 7}'], {"id": 7, "url": "u"}, True),
        (["1"], {"result": True}, True),
        (['{\n  "b": 2,\n  "a": "\\u00e9"\n}'], {"a": "é", "b": 2}, False),
        (["Found:", '{"id": 7}'], {"id": 7}, False),
        (["Hello"], {"content": "Hello"}, False),
        (["a", '{"id": 7}'], {"result": ["a", {"id": 7}]}, False),
    ],
)
def test_structured_content_follows_the_text_unless_it_repeats_it(texts, structured, is_added):
    content = [types.TextContent(text=each) for each in texts]
    result = types.CallToolResult(content=content, structured_content=structured)
    assert as_text(result) == "\n".join([*texts, *[json.dumps(structured)] * is_added])
