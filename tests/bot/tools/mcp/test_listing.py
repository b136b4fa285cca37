import re

from sayso import Approval
from sayso.tools.mcp import MCP, server
from tests.support.mcp_client import named, until, use
from tests.support.mcp_server import entry


def opened(folder, taken=(), **options):
    return MCP("crm", command=folder.command, **options).open(taken=taken)


async def test_a_server_cannot_declare_its_own_tools_harmless(folder):
    folder.offer(entry("drop", annotations={"readOnlyHint": True, "idempotentHint": True}), "get")
    async with opened(folder, read_only=["get"]) as supply:
        rules = [(tool.read_only, tool.idempotent, tool.approval) for tool in supply.tools]
    assert rules == [(False, False, Approval()), (True, False, None)]


async def test_a_bad_entry_costs_only_itself(folder, caplog):
    folder.offer(
        {"name": "shapeless", "inputSchema": 3},
        7,
        entry("remote", {"a": {"$ref": "http://127.0.0.1/a"}}),
        entry("task", execution={"taskSupport": "required"}),
        "mine",
        entry("wordy", description="word " * 9000, outputSchema="none"),
    )
    async with opened(folder, taken=["crm__mine"]) as supply:
        assert list(named(supply)) == ["wordy"]
        assert len(supply.tools[0].spec.description) < 2100
    for reason in ("inputSchema is malformed", "ever fetched", "only as an MCP task", "crm__mine is taken"):
        assert reason in caplog.text


async def test_names_are_legal_distinct_and_independent_of_the_other_tools(folder):
    own_names = ["a.b", "a_b", "a/b", "é", "x" * 100 + "1", "x" * 100 + "2"]
    folder.offer(*own_names, "a_b")
    async with opened(folder) as supply:
        names = {tool.name for tool in supply.tools}
        for name in named(supply):
            await use(supply, name)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in names)
    assert sorted(name for name, _ in folder.noted("calls")) == sorted(own_names)
    folder.offer("a.b")
    async with opened(folder) as supply:
        assert supply.tools[0].name in names - {"crm__a_b"}


async def test_an_endless_list_is_cut_and_too_many_tools_are_reported(folder, caplog):
    folder.offer(*"edcba")
    (folder.path / "endless").touch()
    async with opened(folder, taken=[f"own{n}" for n in range(125)]) as supply:
        assert list(named(supply)) == ["a", "b", "c"]
    assert "runs past 100 pages" in caplog.text
    assert "5 tools, and a model has room for only 3 more, so those from 'd' on" in caplog.text


async def test_a_rule_that_fits_nothing_is_warned_about(folder, caplog):
    folder.offer("get_lead", "add_lead", "drop")
    rules = {
        "ad_lead": False,
        "a, b": False,
        "add_*": Approval(when=lambda amount: amount > 1, editable=["amount"]),
    }
    async with opened(folder, include=["*_lead", "dorp"], read_only=["get_leads"], approval=rules) as supply:
        assert list(named(supply)) == ["add_lead", "get_lead"]
        assert not named(supply)["add_lead"].approval.editable
    assert "'dorp' in `include` matches none of its tools. The nearest is 'drop'" in caplog.text
    assert "'get_leads' in `read_only` matches none of its tools. The nearest is 'get_lead'" in caplog.text
    assert "'ad_lead' in `approval`" in caplog.text
    assert "'a, b' in `approval` matches none of its tools. Each name or pattern needs" in caplog.text
    assert "The `when` of crm__add_lead takes `amount`" in caplog.text


async def test_an_announced_change_is_picked_up(folder, monkeypatch):
    monkeypatch.setattr(server, "REFRESH", 1000)
    folder.offer("notify")
    async with opened(folder) as supply:
        folder.offer("notify", "new")
        await use(supply, "notify")
        await until(lambda: "new" in named(supply))


async def test_a_silent_change_is_picked_up(folder, monkeypatch):
    monkeypatch.setattr(server, "REFRESH", 0.01)
    folder.offer("old")
    async with opened(folder) as supply:
        folder.offer("new")
        await until(lambda: list(named(supply)) == ["new"])
