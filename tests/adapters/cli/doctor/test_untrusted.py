"""What doctor says of untrusted text that an app has not declared."""

import json
from pathlib import Path

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.cli.doctor.policies import tools
from sayso.adapters.cli.doctor.untrusted import untrusted_text
from tests.support.mcp_server import Folder, entry

PARTS = """
import json
from pathlib import Path
from typing import Literal
from pydantic import BaseModel, HttpUrl
from sayso import MCP, Agent, Approval, Bot, Pipeline, tool

class Attachment(BaseModel):
    name: str
    source: HttpUrl | None = None

def fetcher(**options):
    def fetch(url: str): ...
    return tool(**{"read_only": True} | options)(fetch)

def payer(approval):
    def pay(amount: int): ...
    return tool(approval=approval)(pay)

def wiki(**options):
    return MCP("wiki", command=json.loads(Path("command").read_text()), read_only=["*"], **options)

@tool(read_only=True, untrusted=True)
def ticket(number: int): ...

@tool(read_only=True, untrusted=True, targets=["pageURL"])
def scan(pageURL: str, links: list[str], files: list[Attachment], max_urls: int, curl: str,
         follow_links: bool, endpoint: Literal["eu", "us"]): ...

free, fetch = payer(False), fetcher()
"""
SERVER = "The MCP server wiki declares nothing untrusted"
INCOMING, OUTGOING = "Set untrusted=True.", 'Set targets=["url"].'


@pytest.fixture
def said(own_folder):
    async def examined(agent, check=untrusted_text):
        server = Folder(Path.cwd())
        server.offer("search", entry("get", {"page": {"type": "string", "format": "uri"}}))
        Path("command").write_text(json.dumps(list(map(str, server.command))))
        Path("app.py").write_text(f"{PARTS}\nagent = {agent}")
        report = await examine("app.py", Settings.read({}), checks=[check])
        assert {finding.status for finding in report["app"]} == {"ok"}
        return report.get(check.__name__, [])

    return examined


@pytest.mark.parametrize(
    ("agent", "warnings"),
    [
        ("tools=[fetch, payer(True)]", []),
        ("tools=[fetch, payer(Approval(when=False, then=[Approval()]))]", []),
        ("tools=[fetcher(untrusted=True, targets=['url']), free]", []),
        ("tools=[fetcher(read_only=False, approval=False, untrusted=True)]", []),
        ("tools=[fetcher(approval=True), ticket]", []),
        ("tools=[fetch, free]", [INCOMING, OUTGOING]),
        ("tools=[fetch], memory=True", ["could steer remember, which can run unasked", OUTGOING]),
        ("tools=[fetcher(untrusted=True), payer(Approval(allow_for='1h'))]", [OUTGOING]),
        ("tools=[fetcher(targets=['url']), payer(Approval(when=lambda amount: amount > 5))]", [INCOMING]),
        ("tools=[fetch, ticket]", [OUTGOING]),
        ("tools=[scan]", ['Set targets=["pageURL", "links", "files.source"].']),
        ("tools=[Agent('b', tools=[fetch]), Agent('c', tools=[fetch, free])]", [INCOMING, OUTGOING]),
        ("tools=[fetch, Pipeline('p', stages=[free])]", ["could steer pay", OUTGOING]),
        ("tools=[fetch], handoffs=[Agent('b', tools=[free], handoffs=['a'])]", [INCOMING, OUTGOING]),
        ("tools=[wiki(), payer(True)]", []),
        ("tools=[wiki(include=['search']), free]", [SERVER]),
        ("tools=[wiki(include=['search'], trusted=['*']), free]", []),
        ("tools=[wiki(untrusted=['*'], targets={'get': ['page']}), free]", []),
        ("tools=[wiki(untrusted=['search']), free]", ["`untrusted` cover get", 'give get ["page"]']),
    ],
)
async def test_it_warns_of_each_gap_once_and_of_nothing_else(said, agent, warnings):
    found = await said(f"Agent('a', {agent})")
    assert [finding.status for finding in found] == ["warning"] * len(warnings)
    for finding, words in zip(found, warnings, strict=True):
        assert words in finding.text


async def test_agents_that_never_meet_are_judged_apart(said):
    assert await said("Bot(Agent('a', tools=[fetch]), routes={'#pay': Agent('b', tools=[free])})") == []


async def test_a_tools_description_has_what_it_declares(said):
    [finding] = await said("Agent('a', tools=[fetcher(untrusted=True, targets=['url'])])", tools)
    assert finding.text == "fetch only reads. Its result is untrusted. Its target is url."
