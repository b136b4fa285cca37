"""Limits, stages, batches, titles and undos on a server's tools."""

import pytest

from sayso import Agent, Approval, Limit
from sayso.runtime import ledgers
from sayso.testing import Call, Harness
from sayso.tools.mcp import MCP
from tests.support.mcp_client import named
from tests.support.mcp_server import entry

TEXT = {"type": "string"}
REFUND = entry("refund", {"customer": TEXT, "amount": {"type": "number"}})
GRANT = entry("grant", {"who": TEXT, "role": TEXT, "why": TEXT})
REVOKE = entry("revoke", {"who": TEXT, "role": {"enum": ["reader"]}, "notify": {"default": True}})


def desk(folder, **options):
    return Agent("desk", tools=[MCP("shop", command=folder.command, **options)])


def refund(customer, amount):
    return Call("shop__refund", customer=customer, amount=amount)


def test_limits_stages_and_batches_hold_for_a_servers_tool(folder):
    folder.offer(REFUND)
    rule = Approval(
        when=False,
        by="ULEAD",
        limits=[
            Limit(100, of="amount", per="1d", key="customer"),
            Limit(2000, of="amount", per="1d", hard=True),
        ],
        then=[Approval(when=lambda amount: amount > 500, by="UFINANCE", editable=["amount", "other"])],
        batch=True,
    )
    agent = desk(folder, approval=rule, title={"ref*": "Refund ${amount:.2f} to {customer}"})
    script = [
        refund("a", 60),
        [refund("a", 60), refund("a", 70)],
        refund("b", 900),
        refund("c", 1500),
        "Done.",
    ]
    with Harness(agent, script=script) as h:
        h.say("Go")
        assert [row.title for row in h.requests] == ["Refund $60.00 to a", "Refund $70.00 to a"]
        h.approve(by="ULEAD", leave_out=h.requests[:1])
        h.approve(by="ULEAD")
        assert (h.request.by, h.request.arguments["amount"]) == (("UFINANCE",), 900)
        assert h.request._request.policy.editable == ("amount",)
        h.approve(by="UFINANCE")
        assert "hard limit of 2,000" in h.seen[-1].text
    assert [arguments["amount"] for _, arguments in folder.noted("calls")] == [60, 70, 900]


@pytest.mark.parametrize(
    ("limit", "warning", "ran", "asks"),
    [
        (Limit(9, per="1d", of="amount"), "Every call will ask.", 0, True),
        (Limit(9, per="1d", of="amount", hard=True), "Every call will be refused.", 0, False),
        (Limit(1, per="1d", key="customer"), "All its calls will share one count.", 1, True),
        (Limit(9, per="1d", key=lambda customer: customer), "Every call will ask.", 0, True),
    ],
)
def test_a_limit_that_does_not_fit_a_tool_is_stricter_and_says_so(folder, caplog, limit, warning, ran, asks):
    folder.offer(GRANT)
    script = [Call("shop__grant", who="a"), Call("shop__grant", who="b"), "Done."]
    with Harness(desk(folder, approval=Approval(when=False, limits=[limit])), script=script) as h:
        h.say("Go")
        assert (len(folder.noted("calls")), bool(h.request)) == (ran, asks)
    assert warning in caplog.text


def test_a_narrower_rule_keeps_the_limits_and_the_stages_of_the_wider_ones():
    soft, hard, own = Limit(5, per="1h"), Limit(50, per="1d", hard=True), Limit(1, per="1h")
    finance, legal = Approval(by=["@finance"]), Approval(by=["@legal"])
    rules = {
        "*": Approval(by="@all", limits=[soft, hard], then=[finance]),
        "pay": Approval(by="@leads", limits=[own, hard], then=[legal, finance]),
        "close": True,
        "note": False,
    }
    shop = MCP("shop", command="shop", approval=rules)
    assert shop.approval_for("pay") == Approval(by="@leads", limits=(own, hard, soft), then=(legal, finance))
    assert shop.approval_for("close") == Approval(limits=(soft, hard), then=(finance,))
    assert shop.approval_for("note") == Approval(when=False, limits=[hard])


def test_the_stricter_of_two_like_limits_holds_when_calls_race(folder, monkeypatch):
    async def saw_room(runtime, charges):
        looks.append(charges)
        return "" if len(looks) <= 4 else await excess(runtime, charges)

    looks, excess = [], ledgers.excess
    monkeypatch.setattr(ledgers, "excess", saw_room)  # As if both calls had looked before either reserved.
    folder.offer(REFUND)
    rules = {
        "*": Approval(limits=[Limit(1, per="1d")]),
        "refund": Approval(when=False, limits=[Limit(5, per="1d")]),
    }
    with Harness(desk(folder, approval=rules), script=[refund("a", 1), refund("b", 2), "Done."]) as h:
        h.say("Go")
        assert (len(folder.noted("calls")), h.request.arguments["customer"]) == (1, "b")


def test_another_tool_undoes_a_call_with_the_arguments_that_they_share(folder):
    folder.offer(GRANT, REVOKE)
    agent = desk(folder, include=["grant"], undo={"*": "revoke"}, undo_after={"grant": "2h"})
    grants = [{"who": "a", "role": "owner"}, {"why": "x"}, {"who": "a", "role": "reader", "why": "x"}]
    with Harness(agent, script=[*(Call("shop__grant", **each) for each in grants), "Done."]) as h:
        h.say("Go")
        refusals = [message.text for message in h.seen if "revoke cannot undo a call" in message.text]
        assert ["'owner' is not one of" in text for text in refusals] == [True, False]
        h.approve()
        h.restart()
        h.advance("2h")
    assert folder.noted("calls") == [
        ["grant", grants[2]],
        ["revoke", {"who": "a", "role": "reader", "notify": True}],
    ]


def test_a_function_undoes_a_call_when_a_person_asks(folder):
    folder.offer(GRANT)
    undone = []
    agent = desk(folder, approval=False, undo={"grant": lambda who, result: undone.append((who, result))})
    with Harness(agent, script=[Call("shop__grant", who="a"), "Done."]) as h:
        h.say("Go")
        h.undo()
    assert undone == [("a", "done")]


async def test_a_tool_whose_undo_cannot_work_is_left_out_with_the_reason(folder, caplog):
    by_id = {"name": "by_id", "inputSchema": {"type": "object", "properties": {"id": {}}, "required": ["id"]}}
    undos = {
        "missing": ("revok", "its undo, 'revok', is none of the server's tools. The nearest is 'revoke'."),
        "needy": ("by_id", "its undo, 'by_id', needs `id`"),
        "unrelated": ("refund", "its undo, 'refund', shares no argument with it"),
        "context": ("scoped", "its undo, 'scoped', takes `ctx`"),
        "function": (lambda team: None, "The `undo` of shop__function takes `team`"),
    }
    offered = [entry(name, {"who": TEXT, "ctx": TEXT}) for name in (*undos, "timed", "scoped")]
    folder.offer(*offered, by_id, REVOKE, REFUND)
    undo = {name: undo for name, (undo, _) in undos.items()}
    shop = MCP("shop", command=folder.command, undo=undo, undo_after={"tim*": "1h"}, title={"re*": "{who}"})
    async with shop.open(taken=()) as supply:
        titles = {name: tool.title for name, tool in named(supply).items()}
    assert titles == {"by_id": None, "refund": None, "revoke": "{who}", "scoped": None}
    for name, (_, reason) in undos.items():
        assert f"{name!r} is left out: {reason}" in caplog.text
    assert "'timed' is left out: it has an `undo_after`, so give it an `undo` too." in caplog.text
    assert "shop__refund has no `who` for its title" in caplog.text
