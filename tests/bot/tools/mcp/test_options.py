import subprocess
import sys

import pytest

from sayso import Approval
from sayso.tools.mcp import MCP

URL = "http://127.0.0.1/mcp?key=hunter2-hunter2"


@pytest.mark.parametrize(
    ("name", "options", "complaint"),
    [
        (URL, {}, "short name first"),
        ("a__b", {"url": URL}, "short name first"),
        ("a_", {"url": URL}, "short name first"),
        ("crm", {}, "either `url` or `command`"),
        ("crm", {"url": URL, "command": "crm"}, "either `url` or `command`"),
        ("crm", {"url": "127.0.0.1/hunter2"}, "must begin with https://"),
        ("crm", {"url": URL, "env": {"A": "hunter2"}}, "use `headers`"),
        ("crm", {"url": URL, "headers": {"Authorization": "Bearer hunter2\n"}}, "one line"),
        ("crm", {"url": URL, "headers": {"Authorization": "Bearer "}}, "variable is set"),
        ("crm", {"url": URL, "headers": {"Authorization: hunter2": "x"}}, "header's name"),
        ("crm", {"command": []}, "write `command` like"),
        ("crm", {"command": "crm 'hunter2"}, "write `command` like"),
        ("crm", {"command": "crm", "headers": {"A": "hunter2"}}, "use `env`"),
        ("crm", {"command": "crm", "env": {"A": None}}, "must be text"),
        ("crm", {"command": "crm", "read_only": "get_*"}, "list of patterns"),
        ("crm", {"command": "crm", "read_only": True}, "list of patterns"),
        ("crm", {"command": "crm", "include": []}, "is empty"),
        ("crm", {"command": "crm", "approval": None}, "ambiguous"),
        ("crm", {"command": "crm", "approval": {"*": None}}, "ambiguous"),
        ("crm", {"command": "crm", "timeout": 0}, "above zero"),
        ("crm", {"command": "crm", "title": "Add {name}"}, "`title` goes by tool"),
        ("crm", {"command": "crm", "title": {"add": "Add {name"}}, "malformed"),
        ("crm", {"command": "crm", "undo": {"add": True}}, "must be text or a function"),
        ("crm", {"command": "crm", "undo": {"add": "add"}}, "add cannot undo add"),
        ("crm", {"command": "crm", "undo": {"add": "get"}, "read_only": ["get"]}, "get cannot undo add"),
        ("crm", {"command": "crm", "undo": {"get": "add"}, "read_only": ["get"]}, "nothing to undo"),
        ("crm", {"command": "crm", "undo_after": {"add": "2h"}}, "give it an `undo` too"),
        ("crm", {"command": "crm", "undo": {"add": "drop"}, "undo_after": {"add": 2}}, "not a duration"),
        ("crm", {"command": "crm", "untrusted": True}, "`untrusted` takes a list of patterns"),
        ("crm", {"command": "crm", "public": "get_*"}, "`public` takes a list of patterns"),
        ("crm", {"command": "crm", "trusted": ["get_*"]}, "makes exceptions to `untrusted`, which is empty"),
        ("crm", {"command": "crm", "untrusted": ["get_mail"], "trusted": ["get_*"]}, "covers it too"),
        ("crm", {"command": "crm", "targets": ["to"]}, "`targets` goes by tool"),
        ("crm", {"command": "crm", "targets": {"send": True}}, "for send, targets=True must list"),
    ],
)
def test_a_mistake_is_named_without_quoting_a_secret(name, options, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint) as raised:
        MCP(name, **options)
    assert "hunter2" not in str(raised.value)


def test_the_repr_holds_no_secret():
    assert "hunter2" not in repr(MCP("crm", url=URL, headers={"X-Key": "hunter2"}))


def test_one_rule_covers_the_tools_that_are_not_read_only():
    rule = Approval(by="@ops")
    crm = MCP("crm", command="crm", read_only=["get_*"], approval=rule)
    assert [crm.approval_for(name) for name in ("get_lead", "GET_lead", "drop")] == [None, rule, rule]


def test_the_most_specific_pattern_wins_in_any_order():
    strict = Approval(quorum=2)
    crm = MCP("crm", command="crm", approval={"lead_*": False, "lead_drop*": strict, "lead_drop": True})
    rules = [crm.approval_for(name) for name in ("lead_add", "lead_drop_all", "lead_drop", "other")]
    assert rules == [None, strict, Approval(), Approval()]


def test_defining_a_server_imports_no_heavy_library():
    code = (
        "import sys; from sayso.tools.mcp import MCP; MCP('a', command='a');"
        "assert not {'mcp', 'jsonschema'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"auth": "oauth"}, '"person" or "shared"'),
        ({"auth": "person", "url": None, "command": "crm"}, "`auth` is for a `url`"),
        ({"auth": "person", "url": "http://localhost.example.com/mcp"}, "must begin with https://"),
        ({"auth": "person", "headers": {"authorization": "Bearer a"}}, "take that out of `headers`"),
        ({"auth": "shared", "client_id": "a"}, "needs `issuer`"),
        ({"auth": "shared", "client_secret": "a"}, "needs its `client_id`"),
        ({"auth": "shared", "client_id": ""}, "comes from a variable"),
        ({"scopes": ["read"]}, "is for OAuth"),
    ],
)
def test_a_mistake_in_the_options_for_oauth_is_explained(options, complaint):
    with pytest.raises(ValueError, match=complaint):
        MCP("crm", **{"url": "https://crm.example.com/mcp", **options})
