import subprocess
import sys

import pytest

from sayso import A2A, Approval
from sayso.adapters.app.toml.loader import load_toml
from sayso.adapters.cli.doctor.app import load
from sayso.adapters.cli.doctor.findings import failed, ok
from sayso.errors import SetupError

URL = "https://research.example.com"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"name": URL}, "short name first"),
        ({"name": "my agent"}, "Models refuse"),
        ({"url": "agent.example.com"}, "must begin with https://"),
        ({"url": f"{URL} "}, "have no space"),
        ({"url": "http://me:hunter2@research.example.com"}, "Put a secret in `headers`"),
        ({"headers": {"Authorization": "hunter2\n"}}, "one line of ASCII"),
        ({"approval": "yes"}, "ambiguous"),
        ({"approval": Approval(editable=["amount"])}, "has no `amount`"),
        ({"expires": "soon"}, "soon"),
        ({"timeout": 0}, "above zero"),
    ],
)
def test_a_mistake_is_named_and_no_secret_is(options, message):
    with pytest.raises((ValueError, TypeError), match=message) as raised:
        A2A(**{"name": "research", "url": URL, **options})
    assert "hunter2" not in str(raised.value)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr("sayso.errors.find_spec", lambda name: None)
    with pytest.raises(SetupError, match=r"pip install 'a2a-sdk"):
        A2A("research", url=URL)


def test_defining_one_does_not_import_the_sdk():
    code = f"import sys, sayso; sayso.A2A('r', url='{URL}'); assert 'a2a' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_toml(tmp_path):
    path = tmp_path / "app.toml"
    path.write_text(f'[agent]\n[a2a.research]\nurl = "{URL}"\nexpires = "2h"\napproval.by = "@leads"\n')
    (research,) = load_toml(path).agent.tools
    assert (research.name, research.url, list(research.approval.by)) == ("research", URL, ["@leads"])
    path.write_text(f'[agent]\n[a2a.x]\nurl = "{URL}"\n[mcp.x]\nurl = "{URL}"\n')
    with pytest.raises(SetupError, match=r"a2a\.x: an MCP server already has that name"):
        load_toml(path)


async def test_the_doctor_fetches_the_card(tmp_path, remote):
    path = tmp_path / "app.toml"
    path.write_text(f'[agent]\n[a2a.up]\nurl = "{remote.url}"\n[a2a.wrong]\nurl = "{remote.url}/nowhere"\n')
    app, findings = await load(str(path), seconds=30)
    assert findings[1:] == [
        ok("The card of up, a remote agent, can be used."),
        failed("The card of wrong cannot be used: it answered HTTP 404, so check `url`."),
    ]
    assert {tool.name for tool in app.every_tool} == {"up", "wrong"}
