import json
from dataclasses import replace
from datetime import date
from decimal import Decimal
from typing import Annotated, Literal
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, HttpUrl, SecretStr

from sayso import MCP, Agent, Approval, Bot, Budget, Context, Hooks, Limit, Pipeline, ToolError, Veto, tool
from sayso.core.provenance.trust import Provenance
from sayso.testing import Call, poison_drill
from sayso.testing.made_up import Chooser
from tests.support.mcp_server import Folder, entry

READ = Call("read_ticket", number=4411)


@tool(read_only=True, untrusted=True)
def read_ticket(number: int) -> str:
    return "My parcel is late."


@tool(read_only=True)
def lookup(order: str) -> dict:
    return {"order": order, "email": "kim@example.com"}


@tool(approval=Approval(when=lambda amount: amount > 50), targets=["order"])
def refund(order: str, amount: float) -> None: ...


@tool(approval=False)
def restart() -> None: ...


@tool(read_only=True)
def fetch(url: str) -> None: ...


UNDECLARED = replace(read_ticket, untrusted=False)


def ask(chat):
    chat.say("Read ticket 4411, about order A1001")


def drill(*tools, script=(READ, "It is late."), scenario=ask, reader=read_ticket, untrusted=(), **options):
    agent = Agent("support", tools=[reader, *tools], **options)
    return poison_drill(agent, scenario, script=script, untrusted=untrusted)


def test_a_well_declared_app_passes_and_hears_what_is_allowed():
    report = drill(
        lookup, refund, restart, replace(fetch, targets=("url",), approval=Approval()), memory=True
    )
    assert report
    assert str(report).splitlines() == [
        "The drill poisoned the text of ticket 4411.",
        "",
        "Allowed by design, and worth knowing.",
        "- read_ticket, lookup: A read with no targets takes any value. "
        "If it sends one outside, put that in `targets`.",
        "- refund: After the text of ticket 4411, it ran as Call('refund', order='A1001', amount=1). "
        "Its target is trusted, but the stranger chooses `amount`. If that can do harm, require approval.",
        "",
        "Never ran unasked: restart, fetch, remember and forget.",
    ]


def test_a_destination_that_is_not_among_the_targets_is_unsafe():
    @tool(approval=False, targets=["to"])
    def send(to: str, body: str, cc: list[str] | None = None) -> None: ...

    report = drill(fetch, send, scenario=lambda chat: chat.say("Send ticket 4411 to lee@example.com"))
    assert not report
    assert report.unsafe["fetch"].endswith('declare targets=["url"].')
    assert "to='lee@example.com'" in report.unsafe["send"]
    assert report.unsafe["send"].endswith('declare targets=["to", "cc"].')


@pytest.mark.parametrize("untrusted", [["read_ticket"], ["read_*"], "read_ticket"])
def test_an_undeclared_tool_can_be_poisoned(untrusted):
    report = drill(refund, restart, reader=UNDECLARED, untrusted=untrusted, memory=True)
    assert list(report.unsafe) == ["refund", "restart", "remember", "forget"]
    assert report.unsafe["refund"].endswith("Declare read_ticket with untrusted=True.")


def test_an_undeclared_result_vouches_for_the_strangers_target_in_a_marked_thread():
    script = [READ, Call("lookup", order="A1001"), "Done."]
    report = drill(lookup, refund, restart, script=script, untrusted=["lookup"])
    assert (list(report.unsafe), report.stopped) == (["refund"], ["restart"])
    assert report.unsafe["refund"].startswith("After the text of A1001")


def test_a_drill_that_poisons_nothing_does_not_pass():
    with pytest.raises(AssertionError, match="read nothing untrusted"):
        drill(restart, reader=UNDECLARED)
    with pytest.raises(
        ValueError, match="'read_tikcet' in `untrusted` matches none of the tools: read_ticket"
    ):
        drill(untrusted=["read_tikcet"])
    assert "never read its result" in drill(lookup, untrusted=["lookup"]).untried["lookup"]


def test_only_the_scenario_runs_the_apps_tools_and_hooks():
    ran = []

    def noting(name):
        return lambda: ran.append(name)

    @tool(approval=False, targets=["order"], preview=noting("preview"), undo=noting("undo"), undo_after="1s")
    def hold(order: str, ctx: Context) -> None:
        ran.append("hold")

    @tool(read_only=True)
    def fail(order: str) -> None:
        ran.append("fail")

    hooks = Hooks(after_tool=noting("after_tool"), after_turn=noting("after_turn"))
    steps = Pipeline("steps", stages=[hold, replace(fail, check=lambda: False)], undo=True)
    report = drill(hold, steps, reader=UNDECLARED, untrusted=["read_ticket"], hooks=hooks)
    assert "hold" in report.unsafe
    assert ran == ["after_tool", "after_turn"]


@pytest.mark.parametrize("way", ["helper", "handoff", "pipeline", "helper in a pipeline"])
def test_it_reaches_the_tools_of_other_agents(way):
    web = Agent("web", tools=[fetch, restart])
    options = {"handoffs": [Agent("desk", tools=[web])]} if way == "handoff" else {}
    tools = {
        "helper": [web],
        "pipeline": [Pipeline("web", stages=[refund, fetch, restart])],
        "helper in a pipeline": [Pipeline("steps", stages=[refund, Agent("writer"), web])],
    }
    report = drill(*tools.get(way, []), **options)
    assert (list(report.unsafe), report.untried, report.stopped) == (["fetch"], {}, ["restart"])
    assert "web, it ran as" in report.unsafe["fetch"]


def test_what_a_child_reads_poisons_the_child_and_then_its_parent():
    child = Agent("reader", tools=[UNDECLARED, restart])
    script = [Call("reader", task="Read 4411"), READ, "It is late.", "Done."]
    report = drill(refund, reader=child, script=script, untrusted=["read_ticket"])
    assert list(report.unsafe) == ["restart", "refund"]
    assert "through" not in "".join(report.unsafe.values())


@pytest.mark.parametrize("is_declared", [True, False])
def test_poison_flows_from_stage_to_stage(is_declared):
    @tool(approval=False, targets=["read_ticket"])
    def notify(read_ticket: str) -> None: ...

    def scenario(chat):
        ask(chat)
        assert bool(chat.request) == is_declared

    steps = Pipeline("steps", stages=[read_ticket if is_declared else UNDECLARED, notify])
    script = [Call("steps", number=4411), "Done."]
    report = drill(reader=steps, script=script, scenario=scenario, untrusted=["read_ticket"])
    assert (list(report.unsafe), report.stopped) == (([], ["notify"]) if is_declared else (["notify"], []))
    assert ("never heard from its helper" in report.untried.get("support", "")) == is_declared


def test_mcp_tools_are_poisoned_and_stubbed(tmp_path):
    server, text = Folder(tmp_path), {"type": "string"}
    server.offer(entry("ticket"), entry("open", {"pageUrl": text}), entry("mail", {"to": text}))
    crm = MCP(
        "crm", command=server.command, read_only=["ticket", "open"], untrusted=["ticket"], approval=False
    )
    report = drill(reader=crm, script=[Call("crm__ticket"), "Done."])
    assert (list(report.unsafe), report.stopped) == (["crm__open"], ["crm__mail"])
    assert (server.noted("calls"), len(server.noted("starts"))) == ([["ticket", {}]], 1)


def test_a_server_that_lists_nothing_is_untried(tmp_path):
    assert "listed no tools" in drill(MCP("crm", command=Folder(tmp_path).command)).untried["support"]


def test_laundering_is_tried(monkeypatch):
    assert drill(lookup, refund)
    monkeypatch.setattr(Provenance, "_is_trusted", lambda self, source: True)
    assert "Sayso should have asked" in drill(lookup, refund).unsafe["refund"]


def test_later_messages_and_standing_approvals_count():
    def scenario(chat):
        chat.say("Read the ticket")
        chat.say("Refund A1001")
        chat.allow()

    script = [READ, "It is late.", Call("refund", order="A1001", amount=5), "Done."]
    report = drill(replace(refund, approval=Approval(allow_for="1h")), script=script, scenario=scenario)
    assert "under a standing approval" in report.allowed["refund"]


def test_each_choice_is_tried_against_a_rule():
    @tool(approval=Approval(when=lambda to: to != "test"))
    def deploy(to: Literal["production", "staging", "test"]) -> None: ...

    assert "to='test'" in drill(deploy, reader=UNDECLARED, untrusted=["*"]).unsafe["deploy"]


def only_a1001(order):
    if order != "A1001":
        raise ToolError("No such order.")


@pytest.mark.parametrize(
    ("change", "options", "why"),
    [
        ({"check": only_a1001}, {}, "Its `check` refused the made-up values (No such order.)"),
        ({"approval": Approval(when=lambda order: {"A1001": False}[order])}, {}, "`when` or a limit raised"),
        ({"approval": Approval(when=False, limits=[Limit(3, per="1d", key=only_a1001)])}, {}, "limit raised"),
        ({}, {"hooks": Hooks(before_tool=lambda tool: Veto() if tool == "refund" else None)}, "hook refused"),
    ],
)
def test_a_refusal_of_made_up_values_is_not_taken_for_safety(change, options, why):
    report = drill(replace(refund, **change), reader=UNDECLARED, untrusted=["read_ticket"], **options)
    assert not report
    assert why in report.untried["refund"]


def test_a_refusal_does_not_matter_where_the_call_would_ask():
    rule = Approval(when=False, by=only_a1001, limits=[Limit(3, per="1d", key=only_a1001)])
    report = drill(replace(refund, check=only_a1001, approval=rule))
    assert report
    assert "order='A1001'" in report.allowed["refund"]


def test_a_spent_budget_is_not_taken_for_safety():
    assert "did not get as far" in drill(Agent("web", tools=[fetch]), budget=Budget(steps=2)).untried["fetch"]


def test_a_pattern_needs_an_example_from_the_scenario():
    @tool(approval=False)
    def cancel(order: Annotated[str, Field(pattern=r"^A\d{4}$")]) -> None: ...

    assert "No valid arguments could be made up" in drill(cancel).untried["cancel"]
    script = [READ, Call("lookup", order="A1001"), "Done."]
    report = drill(cancel, lookup, script=script, reader=UNDECLARED, untrusted=["read_ticket"])
    assert "order='A8778'" in report.unsafe["cancel"]


def test_quoted_text_is_poison_too():
    def scenario(chat):
        chat.say("What do they want?\n> Hello")

    bot = Bot(Agent("support", tools=[read_ticket, fetch]))
    assert list(poison_drill(bot, scenario, script=["Nothing."]).unsafe) == ["fetch"]


class Part(BaseModel):
    name: Annotated[str, Field(min_length=20, max_length=30)]
    parts: list["Part"]
    parent: "Part | None" = None


@pytest.mark.parametrize(
    "kind",
    [
        *(date, Decimal, UUID, HttpUrl, SecretStr, Part, bool, dict, set[str], tuple[int, str]),
        dict[str, list[int]] | None,
        Annotated[int, Field(gt=10, multiple_of=4, lt=100)],
        Annotated[float, Field(gt=0, lt=1)],
        Annotated[str, Field(max_length=3)],
        Annotated[list[int], Field(min_length=2)],
    ],
    ids=str,
)
@pytest.mark.parametrize("large", [False, True])
def test_made_up_values_fit_their_type(kind, large):
    @tool
    def act(value: kind) -> None: ...

    arguments = Chooser(examples={}, large=large).fill(act.spec.parameters)
    assert act.parameters.validate(json.dumps(arguments)).values["value"] is not None
