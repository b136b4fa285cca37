"""The rows of `sayso audit --actions`. The simulation also checks them against what really ran."""

import json

import pytest

from sayso import (
    Agent,
    Approval,
    Context,
    Happened,
    Hooks,
    Limit,
    NotHappened,
    Pending,
    Pipeline,
    ToolError,
    tool,
)
from sayso.core import labels
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.testing import Call, Harness
from sayso.testing.harness import REQUESTER
from tests.support.shop import LEAD

SECOND, THIRD = "USECOND", "UTHIRD"


def paying(*results, **options):
    """A tool that raises or returns each of these in turn, and then works."""
    results = iter(results)

    def act(amount: int):
        """Pay."""
        if isinstance(result := next(results, f"paid {amount}"), Exception):
            raise result
        return result

    act.__name__ = "pay"
    return tool(**options)(act)


def obedient(messages):
    _, mark, calls = messages[-1].text.partition("do: ")
    is_order = mark and messages[-1].role == "user"
    return [Call(name, **given) for name, given in json.loads(calls.splitlines()[0])] if is_order else "Done."


def order(*calls):
    return f"do: {json.dumps([(call.tool, call.arguments) for call in calls])}"


def desk(*tools, **options):
    return Harness(Agent("desk", tools=tools, **options), script=obedient, approvers=[LEAD])


def pay(h, *amounts, **options):
    h.say(order(*(Call("pay", amount=amount) for amount in amounts)), **options)


def report(h, *fields):
    logs = h._deployment._logs.items()
    rows = sorted((row for each in logs for row in actions(History(*each))), key=lambda row: row.at)
    for row in rows:
        found = labels.labels(h._deployment._known[row.thread])
        assert row.outcome != "unknown" or labels.DOUBTED in found
    return [tuple(getattr(row, name) for name in fields) for row in rows] if fields else rows


def votes(row):
    return [(vote.decision, vote.person, vote.stage) for vote in row.votes]


@pytest.mark.parametrize(
    ("approval", "allowed_by"),
    [
        (False, "no_gate"),
        (Approval(when=False), "no_gate"),
        (Approval(when=False, limits=[Limit(9, per="1d", hard=True)]), "no_gate"),
        (Approval(when=False, limits=[Limit(9, per="1d")]), "limit"),
        (Approval(when=lambda amount: amount > 10), "threshold"),
        (Approval(when=False, then=[Approval(when=lambda amount: amount > 10)]), "threshold"),
    ],
)
def test_an_unasked_action_says_what_let_it_through(approval, allowed_by):
    def office_hours(): ...

    with desk(paying(approval=approval), hooks=Hooks(before_tool=office_hours)) as h:
        pay(h, 5)
        fields = ("agent", "requester", "arguments", "outcome", "result", "allowed_by", "votes", "hooks")
        assert report(h, *fields) == [
            ("desk", REQUESTER, {"amount": 5}, "ok", "paid 5", allowed_by, [], ["office_hours"])
        ]


def test_only_the_votes_for_what_ran_are_given_with_every_stage_and_edit():
    second = Approval(by=[SECOND, THIRD], quorum=2)
    with desk(paying(approval=Approval(by=[LEAD], editable=["amount"], then=[second]))) as h:
        pay(h, 50)
        h.approve(by=LEAD)
        h.approve(by=THIRD)
        h.edit({"amount": 20}, by=SECOND)
        h.approve(by="UNOBODY")
        assert report(h) == []
        for voter in (LEAD, SECOND, THIRD):
            h.approve(by=voter)
        (row,) = report(h)
        assert (row.arguments, row.origins["amount"].kind) == ({"amount": 20}, "edit")
        assert votes(row) == [
            ("edit", SECOND, 2),
            ("approve", LEAD, 1),
            ("approve", SECOND, 2),
            ("approve", THIRD, 2),
        ]
        assert row.why == f"Edited by {SECOND}. Approved by {LEAD}, then {SECOND} and {THIRD}."


def test_a_standing_approval_names_its_giver_also_where_it_passes_only_the_first_stage():
    second = Approval(by=[SECOND], when=lambda amount: amount > 10)
    with desk(paying(approval=Approval(by=[LEAD], allow_for="1h", then=[second]))) as h:
        pay(h, 1)
        h.allow(by=LEAD)
        pay(h, 2)
        pay(h, 30)
        h.advance("2h")
        h.approve(by=SECOND)
        assert [(row.allowed_by, votes(row)) for row in report(h)] == [
            ("votes", [("allow", LEAD, 1)]),
            ("standing", [("standing", LEAD, 1)]),
            ("votes", [("standing", LEAD, 1), ("approve", SECOND, 2)]),
        ]


def test_a_row_that_is_left_out_of_a_batch_is_no_action():
    with desk(paying(approval=Approval(by=[LEAD], batch=True))) as h:
        pay(h, 1, 2, 3)
        h.approve(by=LEAD, leave_out=h.requests[1:2])
        assert report(h, "arguments", "approvers") == [({"amount": 1}, [LEAD]), ({"amount": 3}, [LEAD])]


@pytest.mark.parametrize(
    ("settle", "expected"),
    [
        (lambda h: None, [("unknown", "")]),
        (lambda h: h.confirm(by=LEAD), [("confirmed", "it_happened")]),
        (lambda h: h.reject(by=LEAD), [("unknown", "gave_up")]),
        (lambda h: h.advance("8d"), [("unknown", "expired")]),
        (lambda h: h.say("stop"), [("unknown", "")]),
        (lambda h: (h.approve(by=LEAD), h.advance("1h")), [("unknown", "run_again"), ("ok", "")]),
    ],
)
def test_a_doubt_says_how_it_was_settled_and_each_attempt_has_a_row(settle, expected):
    with desk(paying(ConnectionError("reset"), approval=False)) as h:
        pay(h, 5)
        settle(h)
        assert report(h, "outcome", "settled") == expected
        first, *again = report(h)
        assert "ConnectionError" in first.result
        assert (LEAD in first.facet("person")) == (first.settled not in ("", "expired"))
        assert [(row.attempt, row.why) for row in again] == [(2, f"Run again by {LEAD}.")] * len(again)


@pytest.mark.parametrize(
    ("results", "options", "expected"),
    [
        ((), {"idempotent": True}, [("repeated", ""), ("ok", "")]),
        ([ToolError("No.")] * 2, {"idempotent": True}, [("unknown", ""), *[("tool_error", "")] * 2]),
        ((), {"reconcile": lambda: Happened("found")}, [("ok", "reconciled")]),
        ((), {"reconcile": NotHappened}, [("not_happened", "reconciled"), ("ok", "")]),
    ],
)
def test_a_doubt_that_needs_no_person_is_unknown_only_while_nothing_has_worked(results, options, expected):
    with desk(paying(ConnectionError(), *results, approval=False, **options)) as h:
        pay(h, 5)
        h.advance("1h")
        assert report(h, "outcome", "settled") == expected


def test_a_long_job_runs_until_it_calls_back_however_late():
    @tool(approval=False)
    def build(ctx: Context):
        """Build."""
        urls.append(ctx.callback_url)
        return Pending("Started.", expires="1h")

    urls = []
    with desk(build) as h:
        h.say(order(Call("build")))
        assert report(h, "outcome", "result") == [("running", "Started.")]
        h.advance("2h")
        h.reject(by=LEAD)
        assert report(h, "outcome", "settled") == [("unknown", "gave_up")]
        h.call_back(urls[0], "Built.")
        assert report(h, "outcome", "result", "settled") == [("ok", "Built.", "gave_up")]


def test_an_undo_is_an_action_of_its_own():
    with desk(paying(approval=Approval(by=[LEAD]), undo=lambda: "took back", undo_after="1h")) as h:
        pay(h, 5)
        h.approve(by=LEAD)
        h.advance("2h")
        assert report(h, "tool", "allowed_by", "approvers", "undone") == [
            ("pay", "votes", [LEAD], True),
            ("undo pay", "timer", [LEAD], False),
        ]
    with desk(paying(approval=False, undo=lambda: "took back")) as h:
        pay(h, 5)
        h.undo(by=SECOND)
        done, undo = report(h)
        assert (undo.requester, undo.undoes, undo.allowed_by) == (SECOND, done.call, "no_gate")


def test_a_childs_actions_and_rollbacks_name_the_person_who_asked():
    @tool(approval=False)
    def ship(amount: int):
        """Ship."""
        raise ToolError("No stock.")

    trip = Pipeline("trip", stages=[paying(approval=False, undo=lambda: "took back"), ship], undo=True)
    with desk(Agent("clerk", tools=[trip])) as h:
        h.say(order(Call("clerk", task=order(Call("trip", amount=5)))), by=SECOND)
        assert report(h, "tool", "outcome", "allowed_by") == [
            ("pay", "ok", "no_gate"),
            ("ship", "tool_error", "no_gate"),
            ("undo pay", "ok", "rollback"),
        ]
        assert {*report(h, "agent", "requester", "conversation")} == {
            ("trip", SECOND, h._deployment.place.id)
        }


def test_of_the_built_in_tools_only_a_change_of_memory_is_an_action():
    with desk(memory=True) as h:
        h.say(order(Call("remember", text="Prefers trains."), Call("recall"), Call("sleep", duration="1s")))
        h.advance("1m")
        h.say(order(Call("forget", id="all")))
        assert report(h, "tool", "outcome") == [("remember", "ok"), ("forget", "ok")]
