"""`sayso chat`, where one person stands in for everyone."""

import io

import pytest
from rich.console import Console

from sayso import Agent, Approval, Bot, tool
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import open_runtime
from sayso.adapters.cli.chat import hold_chat
from sayso.testing import Call
from sayso.testing.script import ScriptedModel


async def chat(monkeypatch, calls, lines, **options):
    """Type the lines to a bot that makes these calls. Return what ran and was undone, and what was shown."""
    ran = []

    @tool(undo=lambda amount: ran.append(-amount), **options)
    def refund(amount: int) -> None:
        ran.append(amount)

    model = ScriptedModel(
        lambda seen: [Call("refund", amount=n) for n in calls] if len(seen) == 1 else "Done.", None
    )
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(["Go", *lines])))
    console, settings = Console(file=io.StringIO(), width=200), Settings.read({"SAYSO_DATA": "data"})
    async with open_runtime(Bot(Agent("a", tools=[refund])), settings, model=model) as runtime:
        await hold_chat(runtime, console)
    return ran, console.file.getvalue()


async def test_one_person_approves_every_stage_and_then_the_undo(monkeypatch):
    staged = Approval(by=["@leads"], then=[Approval(by=["@finance"], quorum=2)])
    ran, shown = await chat(monkeypatch, [5], [*"yyy", "undo", *"yyy"], approval=staged)
    assert (ran, "type: undo" in shown) == ([5, -5], True), shown


async def test_undo_takes_back_the_latest_action_first(monkeypatch):
    ran, shown = await chat(monkeypatch, [1, 2], ["undo", "Undo now"], approval=False, undo_after="2h")
    assert (ran, "It is due at" in shown) == ([1, 2, -2, -1], True), shown


async def test_the_rows_of_a_batch_are_edited_left_out_and_undone_by_themselves(monkeypatch):
    lines = ['edit 2: {"amount": 20}', "leave out: 9", "leave out: 1, 4", "y", "undo", "y"]
    ran, shown = await chat(
        monkeypatch, [1, 2, 3, 4], lines, approval=Approval(batch=True, editable=["amount"])
    )
    assert (sorted(ran[:2]), len(ran), -ran[2] in ran) == ([3, 20], 3, True), shown
    assert (await chat(monkeypatch, [1, 2], ["Approve all"], approval=Approval(batch=True)))[0] == [1, 2]


async def test_each_argument_has_its_origin_under_it(monkeypatch):
    _, shown = await chat(monkeypatch, [5], ["n"])
    lines = [line.strip("│ ") for line in shown.splitlines()]
    assert lines[lines.index("amount: 5") + 1] == "← written by the model"


@pytest.mark.parametrize("command", [["chat"], ["eval", "cases.yml"]])
async def test_a_gateway_has_no_agent_to_chat_with_or_evaluate(sayso, tmp_path, command):
    (tmp_path / "sayso.toml").write_text('[policies.deploy]\nby = "@sre"')
    done = await sayso(*command)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr.startswith("sayso: This app is a gateway, with no agent to")


async def test_one_person_is_both_the_customer_and_the_staff(monkeypatch):
    model = ScriptedModel(
        lambda seen: Call("hand_over", summary="Late.") if len(seen) == 1 else "Back.", None
    )
    lines = ["A person", "take it", "reply: It ships today.", "And my lamp?", "hand back"]
    monkeypatch.setattr("sys.stdin", io.StringIO("\n".join(lines)))
    console, settings = Console(file=io.StringIO(), width=200), Settings.read({"SAYSO_DATA": "data"})
    async with open_runtime(Bot(Agent("a", hand_to=["@support", "#desk"])), settings, model=model) as runtime:
        await hold_chat(runtime, console)
    shown = console.file.getvalue()
    once = ["take it / reply: your words / hand back", "passed this to a person", "It ships today.", "Back."]
    assert [shown.count(words) for words in once] == [1] * 4, shown
