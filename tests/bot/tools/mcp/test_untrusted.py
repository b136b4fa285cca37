"""Which of a server's results are untrusted, and which of its arguments are targets."""

import pytest

from sayso import Agent
from sayso.testing import Call, Harness
from sayso.tools.mcp import MCP
from tests.support.mcp_client import named
from tests.support.mcp_server import entry

TEXT = {"type": "string"}
PEOPLE = {"type": "array", "items": {"type": "object", "properties": {"address": TEXT}}}
TOOLS = (
    entry("get_ticket", {"id": TEXT}),
    entry("get_order", {"id": TEXT}),
    entry("send_mail", {"to": TEXT, "cc": TEXT, "body": TEXT}),
    entry("send_chat", {"channel": TEXT, "body": TEXT}),
    entry("invite", {"people": {"anyOf": [PEOPLE, {"type": "null"}]}}),
)


async def listed(folder, **options):
    folder.offer(*TOOLS)
    async with MCP("desk", command=folder.command, **options).open(taken=()) as supply:
        return named(supply)


@pytest.mark.parametrize(
    ("options", "declares"),
    [
        ({}, False),
        ({"trusted": ["*"]}, False),
        ({"untrusted": ["*"], "trusted": ["*"]}, False),
        ({"untrusted": ["*"], "trusted": ["get_*"]}, True),
    ],
)
def test_a_server_says_before_it_is_listed_whether_anything_is_untrusted(options, declares):
    assert MCP("desk", command="desk", **options).has_untrusted is declares


async def test_by_default_nothing_is_declared(folder):
    tools = await listed(folder)
    assert {(tool.untrusted, tool.public, tool.targets) for tool in tools.values()} == {(False, False, ())}


async def test_patterns_mark_tools_and_each_takes_the_targets_that_it_has(folder, caplog):
    targets = {"send_*": ["to", "channel"], "send_mail": ["cc", "to"], "invite": "people.address"}
    tools = await listed(
        folder, untrusted=["get_*"], trusted=["get_order"], public=["*_order"], targets=targets
    )
    assert [name for name, tool in tools.items() if tool.untrusted] == ["get_ticket"]
    assert [name for name, tool in tools.items() if tool.public] == ["get_order"]
    assert {name: tool.targets for name, tool in tools.items() if tool.targets} == {
        "send_mail": ("to", "cc"),
        "send_chat": ("channel",),
        "invite": ("people.address",),
    }
    assert not caplog.text


@pytest.mark.parametrize(
    ("targets", "tool", "lacked"),
    [
        ({"send_mail": ["to", "channel"]}, "send_mail", "channel"),
        ({"send_*": ["to", "channel", "ccc"]}, "send_mail", "ccc"),
        ({"send_*": ["to"]}, "send_chat", "to"),
        ({"invite": ["people.adress"]}, "invite", "people.adress"),
    ],
)
async def test_a_target_that_a_tool_lacks_is_kept_and_reported(folder, caplog, targets, tool, lacked):
    assert lacked in (await listed(folder, targets=targets))[tool].targets
    assert f"desk__{tool} has no `{lacked}` for a target" in caplog.text


async def test_a_pattern_that_matches_nothing_is_reported(folder, caplog):
    await listed(folder, untrusted=["tickt"], trusted=["ordr"], public=["faq"], targets={"send": ["to"]})
    given = {"tickt": "untrusted", "ordr": "trusted", "faq": "public", "send": "targets"}
    for pattern, option in given.items():
        assert f"{pattern!r} in `{option}` matches none of its tools. The nearest is" in caplog.text


@pytest.mark.parametrize(
    ("targets", "arguments", "asks"),
    [
        (["to"], {"to": "ana@example.com"}, False),
        (["to"], {"to": "eve@example.com"}, True),
        (["too"], {"to": "ana@example.com"}, True),
        (["too"], {"to": "eve@example.com", "too": "ana@example.com"}, True),
    ],
)
def test_a_target_that_the_schema_lacks_earns_nothing_even_if_it_is_given(folder, targets, arguments, asks):
    open_ended = {"type": "object", "properties": {"to": TEXT}, "additionalProperties": True}
    folder.offer("get_ticket", {"name": "send", "inputSchema": open_ended})
    desk = MCP("desk", command=folder.command, untrusted=["*"], targets={"send": targets}, read_only=["*"])
    script = [Call("desk__get_ticket"), Call("desk__send", **arguments), "Done."]
    with Harness(Agent("desk", tools=[desk]), script=script) as h:
        h.say("Send the ticket to ana@example.com")
        assert (bool(h.request), len(folder.noted("calls"))) == (asks, 1 if asks else 2)
