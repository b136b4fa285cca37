"""The doctor on a bot with several agents, team policies and toolsets."""

import json
import sys
from contextlib import asynccontextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import pytest

from sayso import MCP, Agent, Approval, Bot, Limit, Schedule, Webhook, tool
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.access import access, approvers, hand_over
from sayso.adapters.cli.doctor.app import triggers
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.cli.doctor.model import model as model_check
from sayso.adapters.cli.doctor.policies import tools
from sayso.adapters.cli.doctor.slack import slack_bot
from sayso.tools.tool import Toolset
from tests.support.mcp_server import Folder


def gated(**policy):
    @tool(approval=Approval(**policy))
    def deploy(tag: str) -> None: ...

    return deploy


def routed(*its_tools, **options):
    return Bot(Agent("front"), routes={"#ops": Agent("ops", tools=its_tools, **options)})


@pytest.fixture
def found(environment, slack, monkeypatch):
    slack.add_user("UA", "A", email="a@example.com")
    slack.add_user("UB", "B")
    slack.add_group("sre", ["UA", "UB"])
    slack.add_channel("COPS", "ops")

    async def run(bot, *checks, **changes):
        monkeypatch.setitem(sys.modules, "team", SimpleNamespace(bot=bot))
        settings = Settings.read(environment | changes)
        report = await examine("team:bot", settings, checks=checks)
        return [f"{finding.status}: {finding.text}" for findings in report.values() for finding in findings]

    return run


async def test_every_agents_tools_are_listed_with_their_whole_gate(found):
    strict = gated(by="@sre", quorum=2, allow_requester=False, escalate=("4h", "UBOSS"), editable=["tag"])
    lenient = gated(by=lambda tag: "@sre", allow_for="1h")
    bot = Bot(Agent("front", tools=[lenient]), routes={"#ops": Agent("ops", tools=[strict])})
    assert await found(bot, tools) == [
        "ok: team:bot defines the agents front and ops.",
        "ok: front: deploy always asks those whom its function names. An approver may allow it for 1 hour.",
        "ok: ops: deploy always asks 2 of @sre. Whoever asked cannot decide. "
        "After 4 hours it asks UBOSS too. An approver may edit tag.",
    ]


async def test_limits_stages_batches_and_undo_are_described(found):
    @tool(
        undo=lambda: None,
        undo_after="2h",
        approval=Approval(
            when=False,
            by="UA",
            limits=[Limit(2000, of="amount", per="1d", key="customer"), Limit(9, per="2h", hard=True)],
            then=[Approval(when=lambda amount: amount > 500, by="@sre", allow_requester=False)],
            batch=True,
        ),
    )
    def refund(customer: str, amount: int) -> None: ...

    assert (await found(Agent("shop", tools=[refund]), tools))[1:] == [
        "ok: refund asks UA only past a limit. The calls of one reply share a card. "
        "Past 2,000 in amount per day for each customer, it asks. Past 9 calls per 2 hours, it is refused. "
        "Then it asks @sre when its condition holds. Whoever asked cannot decide. It is undone after 2 hours."
    ]


async def test_a_limit_or_an_undo_that_cannot_do_its_job_is_warned_of(found, tmp_path):
    @tool(approval=False, undo=lambda: None, undo_after="2h")
    def grant() -> None: ...

    folder = Folder(tmp_path)
    folder.offer("add")
    crm = MCP(
        "crm", command=folder.command, approval=Approval(when=False, limits=[Limit(5, of="n", per="1d")])
    )
    agent = Agent("ops", tools=[grant, gated(limits=[Limit(5, per="1d")]), crm])
    undo, idle, misfit = (line for line in await found(agent, tools) if line.startswith("warning"))
    assert "If the timed undo of grant fails" in undo
    assert "deploy always asks, so its limit counts nothing" in idle
    assert "crm__add has no `n` for its limit" in misfit
    assert "warning" not in str(await found(Agent("ops", tools=[grant]), tools, SAYSO_APPROVERS="UA"))


@pytest.mark.parametrize(
    ("later", "changes", "warns"),
    [
        ("a@example.com", {}, True),
        (lambda: "a@example.com", {}, True),
        ("UA", {}, False),
        ("a@example.com", {"SLACK_ADDRESSES": "a@example.com=UA"}, False),
        ("a@example.com", {"EMAIL_ADDRESS": ""}, False),
    ],
)
async def test_two_stages_in_channels_that_cannot_be_tied(found, slack, later, changes, warns):
    bot, changes = routed(gated(by="@sre", then=[Approval(by=later)])), {"EMAIL_ADDRESS": "b@x.com"} | changes
    warning = "warning: One person could approve two stages of deploy"
    assert warning not in str(await found(bot, approvers, **changes))
    slack.scopes.remove("users:read.email")
    assert (warning in str(await found(bot, approvers, **changes))) == warns


@pytest.mark.parametrize(
    ("policy", "said"),
    [
        ({"by": "@sre", "quorum": 2}, "ok: @sre has 2 members."),
        ({"by": "@sre", "quorum": 3}, "failed: deploy needs 3 of @sre, who come to 2: add approvers"),
        (
            {"by": "UA, a@example.com", "quorum": 2},
            "failed: deploy needs 2 of UA, a@example.com, who come to 1",
        ),
        ({"by": "UA", "quorum": 2, "escalate": ("1h", "UB")}, "failed: deploy needs 2 of UA"),
        ({"by": "@sre", "quorum": 2, "allow_requester": False}, "warning: deploy needs 2 of @sre"),
        ({"allow_requester": False}, "failed: The requester alone cannot approve deploy"),
        ({"by": "@typo", "quorum": 2}, "failed: Slack has no user group @typo"),
        ({"by": lambda: "UA", "quorum": 2}, "ok: team:bot defines"),
        ({"by": "@sre", "then": [Approval(by="@sre")]}, "ok: @sre has 2 members."),
        ({"by": "UA", "then": [Approval(by="UGONE")]}, "failed: Nobody in this workspace is UGONE"),
        ({"by": "UA", "then": [Approval(by="UB", post_to="#gone")]}, "failed: #gone"),
        ({"by": "UA", "then": [Approval(by="UB", quorum=2)]}, "failed: stage 2 of deploy needs 2 of UB"),
        (
            {"by": "UA", "then": [Approval(by="UB"), Approval(by="a@example.com")]},
            "failed: Stages 1 and 3 of deploy need 2 different people, and have 1 (UA, a@example.com)",
        ),
        ({"by": "@sre", "then": [Approval(by="@sre")] * 2}, "failed: Stages 1, 2 and 3 of deploy need 3"),
        ({"then": [Approval()]}, "failed: Stages 1 and 2 of deploy need 2 different people"),
        ({"by": "@sre", "then": [Approval(by="UA")]}, "warning: deploy is refused at stage 2 if"),
    ],
)
async def test_whether_a_quorum_can_be_met(found, policy, said):
    assert (await found(routed(gated(**policy)), approvers))[-1].startswith(said)


async def test_another_channels_id_is_taken_for_no_address(found):
    report = await found(Bot(Agent("ops", tools=[gated(by=["rooms:ann@example.com"])])), approvers)
    assert "rooms:ann@example.com needs the adapter rooms" in str(report)


async def test_the_default_approvers_count_towards_a_quorum(found):
    report = await found(routed(gated(quorum=3)), approvers, SAYSO_APPROVERS="@sre")
    assert report[-1].startswith("failed: deploy needs 3 of @sre")


@pytest.mark.parametrize(
    ("option", "check"), [("may_ask", approvers), ("escalate_to", approvers), ("allow", access)]
)
async def test_whoever_a_routed_agent_names_is_looked_up(found, option, check):
    report = await found(routed(**{option: ["UGONE"]}), check)
    assert any(line.startswith("failed: Nobody in this workspace is UGONE") for line in report)


async def test_the_places_in_allow_and_routes(found, slack):
    slack.add_channel("CHR", "hr", joined=False)
    ops = Agent("ops", allow=["@sre", "#hr"])
    assert (await found(Bot(Agent("front"), routes={"#ops": ops, "ops@example.com": ops}), access))[1:] == [
        "ok: ops serves only @sre and #hr.",
        "ok: #ops goes to ops.",
        "ok: ops@example.com goes to ops.",
        "warning: ops@example.com needs email: set EMAIL_ADDRESS, or leave the route out.",
        "ok: @sre has 2 members.",
        "failed: The bot is not in #hr: add it there with /invite.",
        "ok: The bot is in #ops.",
    ]


async def test_without_a_bot_token_the_names_wait(found):
    report = await found(routed(), access, SLACK_BOT_TOKEN="")
    assert report[-1] == "skipped: #ops can be looked up once the bot can sign in to Slack."


async def test_each_model_is_tried_once(found, model):
    bot = Bot(Agent("a"), routes={"#b": Agent("b", model="large"), "#c": Agent("c", model="large")})
    report = await found(bot, model_check, SAYSO_MODEL="small")
    assert [line.partition(" called")[0] for line in report[1:]] == ["ok: small", "ok: large"]
    assert sorted(json.loads(request)["model"] for request in model.requests) == ["large", "small"]


@dataclass
class Shelf(Toolset):
    stock: list | None
    is_open: bool = False
    name: str = "shelf"

    @asynccontextmanager
    async def open(self, *, taken):
        self.is_open = True
        yield SimpleNamespace(tools=self.stock)
        self.is_open = False


async def test_a_toolsets_tools_are_checked_like_any_other(found):
    shelf = Shelf([gated(by="@sre", quorum=3)])
    report = await found(Agent("ops", tools=[shelf]), tools, approvers)
    assert report[1:3] == [
        "ok: The Shelf at tools[0] of ops gives deploy.",
        "ok: deploy always asks 3 of @sre.",
    ]
    assert (report[-1].startswith("failed: deploy needs 3"), shelf.is_open) == (True, False)


@pytest.mark.parametrize(
    ("stock", "said"),
    [
        (None, "failed: The Shelf at tools[0] of ops did not list"),
        ([], "warning: The Shelf at tools[0] of ops gives no tools"),
    ],
)
async def test_a_toolset_with_nothing_to_give(found, stock, said):
    assert (await found(Agent("ops", tools=[Shelf(stock)])))[-1].startswith(said)


async def test_each_triggers_channel_is_looked_up(found):
    bot = Bot(
        Agent("ops"),
        schedules=[
            Schedule("new-year", cron="0 9 1 1 *", timezone="Asia/Tokyo", prompt="Go.", post_to="#ops")
        ],
        webhooks=[
            Webhook("ci", secret="s", prompt="Go.", post_to="#gone"),
            Webhook("cd", secret="s", prompt="Go.", post_to="rooms:ops"),
        ],
    )
    *report, gone = (await found(bot, triggers))[1:]
    assert report == [
        "ok: new-year next fires on 01 Jan at 09:00 JST, and posts to #ops.",
        "ok: ci listens at /hooks/ci as an outsider, and posts to #gone.",
        "failed: cd posts to rooms:ops: add rooms to Bot(adapters=), or leave post_to out.",
        "ok: The bot is in #ops.",
    ]
    assert gone.startswith("failed: #gone")


async def test_a_bot_with_only_a_webhook_is_not_asked_for_slack(found):
    bot = Bot(Agent("ops"), webhooks=[Webhook("ci", secret="s", prompt="Go.", trusted=True)])
    report = await found(bot, slack_bot, triggers, SLACK_BOT_TOKEN="", SLACK_APP_TOKEN="")
    assert report[1:] == ["ok: ci listens at /hooks/ci as a member, and posts to no channel."]


@pytest.mark.parametrize(
    ("hand_to", "finding"),
    [
        (["@sre", "#desk"], "ok: #desk is private, and is not shared."),
        (["@sre", "#ops"], "warning: Every member can read the conversations in #ops"),
        (["@sre", "#partners"], "failed: #partners is shared with another organisation"),
        (["@sre", "#nowhere"], "failed: #nowhere: the bot is in no channel of that name"),
        (["@nobody"], "failed: Slack has no user group @nobody"),
        (["#desk"], "failed: Nobody can take over from front"),
        (["far@example.com"], "warning: A mail from far@example.com never reaches a customer"),
    ],
)
async def test_a_hand_overs_staff_and_channel(found, slack, hand_to, finding):
    slack.add_channel("CDESK", "desk", private=True)
    slack.add_channel("CPARTNERS", "partners", shared=True)
    mail = {"EMAIL_ADDRESS": "bot@example.com", "SMTP_URL": "smtp://127.0.0.1:1"}
    findings = await found(Bot(Agent("front", hand_to=hand_to)), hand_over, **mail)
    assert any(each.startswith(finding) for each in findings), findings
