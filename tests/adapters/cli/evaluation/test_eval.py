"""`sayso eval` against the strict model server."""

import asyncio
import json
import logging
import os
import re
import sys
from pathlib import Path
from textwrap import dedent

import pytest
import yaml
from typer.testing import CliRunner

from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.main import app
from sayso.adapters.sandbox import SlackStandIn
from sayso.errors import SetupError
from sayso.runtime import stuck
from tests.support.live import live
from tests.support.mcp_server import Folder
from tests.support.model_server import Call, ModelServer
from tests.support.workspace import Conversation, furnish

APP = """
from sayso import Agent, Approval, Bot, Hooks, tool

def effect():
    open("effects", "a").close()

@tool(read_only=True)
def lookup(order: str) -> str:
    effect()
    return "It is late."

@tool(approval=Approval(when=lambda amount: amount > 10, by="@leads", quorum=2), check=effect, preview=effect)
def coupon(amount: int, currency: str = "USD") -> str:
    effect()
    return "Given."

shop = Agent("shop", tools=[lookup, coupon], hooks=Hooks(after_turn=effect), allow=["#support"])
bot = Bot(shop, routes={"#boss": Agent("boss", prompt="Delegate.", tools=[shop])})
"""
CASES = """
    - name: small
      message: A1 is late, give $5
      calls:
        - {tool: lookup, arguments: {order: A1}, result: {late: true}}
        - {tool: coupon, arguments: {amount: 5, currency: USD}, request: false, result: Sent}
      answer: ['{"late":true}', sent]
    - name: big
      message: A1 is late, give $20
      calls: [{tool: coupon, arguments: {amount: 20}, by: "@leads"}]
"""


def brain(messages):
    system, asked, results = (
        messages[0].text,
        messages[1].text,
        [m.text for m in messages if m.role == "tool"],
    )
    if system.startswith("Delegate."):
        steps = [Call("shop", task=asked)]
    elif amount := re.search(r"\$(\d+)", asked):
        steps = [
            Call("lookup", order="A1"),
            Call("coupon", amount=99 if "generous" in system else int(amount[1])),
        ]
    else:
        steps = [Call("crm__add")] if "lead" in asked else []
    return [*steps, f"Done: {' '.join(results)}"][len(results)]


@pytest.fixture(autouse=True)
async def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(logging.root, "handlers", [])
    Path("shop.py").write_text(APP)
    async with ModelServer(brain) as server:
        server.usage = (1000, 100)
        settings = {"OPENAI_API_KEY": server.api_key, "OPENAI_BASE_URL": server.url, "SAYSO_APP": "shop.py"}
        monkeypatch.setattr(os, "environ", {"PATH": os.environ["PATH"], "SAYSO_MODEL": "gpt-4o", **settings})
        yield server


async def evaluate(cases, *options):
    if cases is not None:
        Path("cases.yaml").write_text(dedent(cases))
    arguments = ["eval", "cases.yaml", *options]
    return await asyncio.to_thread(CliRunner().invoke, app, arguments, catch_exceptions=False)


async def problems(cases):
    (score,) = json.loads((await evaluate(cases, "--json")).stdout)["prompts"]
    return [" ".join(case["problems"]) for case in score["cases"]]


async def test_cases_pass_with_their_own_results_and_nothing_is_run_or_stored(model):
    done = await evaluate(CASES, "--json", "--repeat", "2")
    report = json.loads(done.stdout)
    (score,) = report["prompts"]
    assert (done.exit_code, report["ok"], score["pass_rate"], model.refusals) == (0, True, 1, [])
    assert (len(model.requests), score["tokens"], score["usd"]) == (10, 11_000, 0.035)
    assert {path.name for path in Path().iterdir()} == {"shop.py", "cases.yaml"}


async def test_two_prompts_stand_side_by_side_and_a_failure_sets_the_status():
    Path("new.md").write_text("Be generous.")
    os.environ["SAYSO_MODEL"] = "home-made"
    cases = CASES + '    - {message: "Hello\\e[2J", calls: []}'
    done = await evaluate(cases, "--against", "new.md")
    rows = {row[0]: row[1:] for row in (re.split(r"  +", line) for line in done.stdout.splitlines())}
    assert (done.exit_code, rows["small"], rows["Cost"]) == (1, ["pass", "FAIL"], ["unknown", "unknown"])
    assert (rows["Pass rate"], len(set(rows["Version"]))) == (["100% (3/3)", "33% (1/3)"], 2)
    assert 'Expected coupon({"amount": 20}), and it called lookup(' in done.stdout
    assert "\x1b" not in done.stdout
    assert (await evaluate(None, "--against", "new.md", "--min-rate", "0.3")).exit_code == 0


async def test_each_way_to_fail_is_told():
    told = {
        "{message: $5, calls: [{tool: lookup}]}": 'It also called coupon({"amount": 5}).',
        "{message: $5, calls: []}": "It also called lookup",
        "{message: $5, calls: [{tool: coupon}, {tool: lookup}]}": "Expected lookup()",
        "{message: $5, calls: [{tool: coupon, request: true}]}": "should have waited",
        "{message: $5, outsider: true, calls: [{tool: lookup}]}": "nobody could be asked",
        "{message: $20, calls: [{tool: coupon, request: false}]}": "should not have waited",
        "{message: $20, calls: [{tool: coupon, by: UBOSS}]}": "should have asked UBOSS, and asked @leads",
        "{message: $5, calls: [{tool: coupon, error: Sold out}], answer: given}": "Nothing was found",
    }
    for problem, expected in zip(await problems(f"[{', '.join(told)}]"), told.values(), strict=True):
        assert expected in problem


async def test_the_calls_of_an_agent_that_is_a_tool_count():
    case = "- {message: $5, agent: boss, results: {lookup: late}, calls: [{tool: coupon}], answer: late}"
    assert await problems(case) == [""]
    assert not Path("effects").exists()


POLICIES = """
from sayso import Agent, Approval, Limit, Pipeline, tool

def effect():
    open("effects", "a").close()

by_team = Limit(50, of="amount", per="1d", key=lambda ctx: ctx.deps.team)
limits = [by_team, Limit(999, of="amount", per="1d", hard=True)]
finance = Approval(when=lambda amount: amount > 100, by="@finance")
rule = Approval(when=False, by="@leads", limits=limits, then=[finance], batch=True)

@tool(title=effect, undo=effect, approval=rule)
def pay(amount: int): ...

@tool(approval=False)
def ship(): ...

agent = Agent("shop", tools=[pay, Pipeline("order", stages=[pay, ship], undo=True)])
"""


async def test_stages_batches_and_limits_are_judged_and_no_real_undo_runs(model, caplog):
    def paying(messages):
        tool, *amounts = messages[1].text.partition("Do ")[2].split("<")[0].split()
        return messages[-1].text if len(messages) > 2 else [Call(tool, amount=int(n)) for n in amounts]

    model.brain = paying
    Path("shop.py").write_text(POLICIES)
    rows = "{tool: pay, arguments: {amount: 200}, then: ['@finance']}, {tool: pay, by: '@leads', then: []}"
    told = {
        "{message: Do pay 5, calls: [{tool: pay, request: false}]}": "",
        "{message: Do pay 60 70, calls: [{tool: pay, then: []}, {tool: pay, by: '@leads'}]}": "",
        f"{{message: Do pay 200 300, calls: [{rows}]}}": "pay should next have needed nobody",
        "{message: Do pay 1000, calls: [{tool: pay}]}": "pay was refused by a hard limit.",
        "{message: Do order 5, calls: [{tool: pay}, {tool: ship, error: No van}], answer: undo pay}": "",
    }
    found = await problems(f"[{', '.join(told)}]")
    assert [re.split(" This|,", problem)[0] for problem in found] == list(told.values())
    assert (Path("effects").exists(), "raised" in caplog.text) == (False, False)


async def test_an_mcp_server_is_listed_and_never_called(tmp_path):
    folder = Folder(tmp_path)
    folder.offer("add")
    command = json.dumps(list(map(str, folder.command)))
    Path("sayso.toml").write_text(f"[agent]\n[mcp.crm]\ncommand = {command}\napproval = false")
    del os.environ["SAYSO_APP"]
    assert await problems("- {message: a lead, calls: [{tool: crm__add, result: Added}], answer: added}") == [
        ""
    ]
    assert folder.noted("calls") == []


async def test_a_rate_limit_is_sat_out_and_an_outage_is_no_pass(model, monkeypatch):
    monkeypatch.setattr(stuck, "backoff", lambda failures: 0.001)
    model.fail(429, {"error": {"message": "Slow down."}})
    assert await problems("- {message: Hello, calls: []}") == [""]
    model.down = True
    assert (await problems(None))[0].startswith("The model failed.")


async def test_a_real_thread_is_saved_as_a_case_that_passes(model):
    async with SlackStandIn(rate_limits=False) as slack:
        furnish(slack)
        async with live(load_app("shop.py"), slack, model, Path(".sayso")):
            conversation = await Conversation.start(slack, "give $20, café")
            await conversation.card()
    await evaluate("# Mine.\n- {message: Hello, calls: []}", "--save", conversation.id)
    text = Path("cases.yaml").read_text("utf-8")
    assert text.startswith("# Mine.")
    assert yaml.safe_load(text)[1]["calls"] == [
        {"tool": "lookup", "arguments": {"order": "A1"}, "request": False, "result": "It is late."},
        {"tool": "coupon", "arguments": {"amount": 20}, "request": True},
    ]
    assert await problems(None) == ["", ""]
    with pytest.raises(SetupError, match="cannot be added to"):
        await evaluate("[]", "--save", conversation.id)
    with pytest.raises(SetupError, match="There is no thread"):
        await evaluate(None, "--save", "slack:C1:1")
    assert Path("cases.yaml").read_text() == "[]"


@pytest.mark.parametrize(
    ("cases", "told"),
    [
        ("", "has no cases"),
        ("message: Hi", "should be a list of cases"),
        ("- message: @sayso hi", "is not valid YAML"),
        ("```yaml\n- {message: Hi, answer: hi}\n```", "Delete the ``` lines around it."),
        ("- {message: Hi, calls: [{tool: lookup, arguments: &a {a: *a}}]}", "is not valid YAML"),
        ("- name:\u00a0a\n  message: Hi", "has a non-breaking or invisible space"),
        ("- message: Hi", "[1]: it expects nothing"),
        ("- {message: Hi, call: []}", "[1].call: there is no such key. Did you mean calls?"),
        ("- {message: Hi, calls: [{tool: cupon}]}", "[1].calls[1].tool: the app has no tool cupon. Did you"),
        ("- {message: Hi, agent: bos, calls: []}", "Did you mean boss?"),
    ],
)
async def test_a_mistake_in_the_cases_costs_nothing(model, cases, told):
    with pytest.raises(SetupError, match=re.escape(told)):
        await evaluate(cases)
    assert model.requests == []
