"""`sayso access`."""

import csv
import io
import json
from pathlib import Path

APP = """
from sayso import MCP, Agent, Approval, Bot, Limit, Webhook, tool

def never(): raise SystemError

@tool(read_only=True, public=True)
def lookup(order: str): ...

@tool(approval=False)
def note(text: str): ...

@tool(approval=Approval(when=False, limits=[Limit(200, of="amount", per="1d")], allow_for="1h"))
def coupon(amount: int): ...

second = Approval(when=never, by=never)
first = Approval(
    by="@leads", quorum=2, allow_requester=False, editable=["amount"], escalate=("4h", "UGONE"), then=[second]
)

@tool(approval=first, undo=never)
def refund(amount: int): ...

billing = Agent("billing", tools=[refund], allow=["@leads", "#billing"])
bot = Bot(
    Agent("desk", tools=[lookup, note, coupon, billing]),
    webhooks=[Webhook("alerts", secret="hush-hush-hush", prompt="Look.")],
)
"""
SETTINGS = {
    "SAYSO_APPROVERS": "a@example.com",
    "SAYSO_OPERATORS": "@leads,@example.com",
    "SAYSO_ADMIN_TOKEN": "hush-admin-0123456789",
    "SAYSO_ADMIN_VOTES": "false",
}


async def test_each_right_is_listed_with_the_people_behind_its_groups(sayso, slack, environment):
    slack.add_user("UA", "Ana", email="a@example.com")
    slack.add_user("UB", "=Bo\x1b[2J")
    slack.add_group("leads", ["UA", "UB"])
    Path("app.py").write_text(APP)
    ran = [
        await sayso("access", "app.py", *how, **environment, **SETTINGS)
        for how in (["--json"], ["--csv"], [])
    ]
    assert [(each.returncode, "hush" in each.stdout, "\x1b" in each.stdout) for each in ran] == [
        (0, False, False)
    ] * 3

    rows = json.loads(ran[0].stdout)
    fields = ("name", "may", "who", "gate", "stage", "side_effect", "open_to_outsiders")
    assert [tuple(map(row.get, fields)) for row in rows if row["kind"] == "tool"] == [
        ("lookup", "call unasked", [], "none", None, False, True),
        ("note", "call unasked", [], "none", None, True, False),
        ("coupon", "approve", ["a@example.com"], "past_limit", 1, True, False),
        ("refund", "approve", ["@leads"], "always", 1, True, False),
        ("refund", "approve after 4 hours", ["UGONE"], "always", 1, True, False),
        ("refund", "approve", [], "callback", 2, True, False),
        ("refund", "ask for an undo", [], None, None, True, False),
    ]
    first = {row["name"]: row for row in reversed(rows)}
    leads = ["UA (Ana, a@example.com)", "UB (=Bo\x1b[2J)"]
    assert [first[name]["people"] for name in ("refund", "billing", "SAYSO_OPERATORS")] == [leads] * 3
    assert [first["refund"][name] for name in ("quorum", "requester_may_approve", "editable")] == [
        2,
        False,
        ["amount"],
    ]
    assert (first["coupon"]["standing"], len(first["coupon"]["limits"])) == ("1 hour", 1)
    assert (first["SAYSO_API_TOKEN"]["notes"], first["alerts"]["may"]) == (
        ["It is not set."],
        "write as an outsider",
    )

    assert [row["may"] for row in csv.DictReader(io.StringIO(ran[1].stdout))] == [row["may"] for row in rows]
    table = " ".join(ran[2].stdout.split())
    for words in (
        "2 of @leads UA (Ana",
        "whomever a callback names",
        "Nobody in this workspace is UGONE",
        "cannot vote",
    ):
        assert words in table


async def test_it_says_what_it_could_not_find_out(sayso):
    Path("app.py").write_text(APP.replace("tools=[refund]", "tools=[refund, MCP('dead', command=['false'])]"))
    ran = await sayso("access", "app.py", "--json", SLACK_SIGNING_SECRET="s")
    assert (ran.returncode, "not complete" in ran.stderr) == (1, True)
    refund = next(row for row in json.loads(ran.stdout) if row["name"] == "refund")
    assert (refund["people"], "can be looked up once" in refund["notes"][-1]) == ([], True)


async def test_those_who_take_a_conversation_over_include_whom_a_wait_brings_in(sayso):
    Path("app.py").write_text("from sayso import Agent\nagent = Agent('a', hand_to='UA', escalate_to='UB')")
    rows = csv.DictReader(io.StringIO((await sayso("access", "app.py", "--csv")).stdout))
    staff = " ".join(str(row) for row in rows if row["may"] == "take a conversation over, and reply")
    assert ("UA" in staff, "UB" in staff) == (True, True)
