import asyncio
import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.cli.doctor.access import approvers, outsiders
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.cli.doctor.findings import ok
from sayso.adapters.cli.doctor.model import model as model_check
from sayso.adapters.cli.doctor.slack import slack_bot, slack_events
from sayso.adapters.cli.doctor.store import halt, store
from sayso.adapters.slack.manifest import SCOPES
from sayso.core.events import Halt
from sayso.core.people import Person
from sayso.store.catalogue import HALT
from tests.support.model_server import Call
from tests.support.programs import free_port
from tests.support.redis_server import RedisServer

APP = """
from pathlib import Path
from sayso import Agent, Approval, tool

print("Loading")

@tool(read_only=True, public=True)
def look(): Path("ran").touch()

@tool(approval=False)
def jot(): Path("ran").touch()

@tool
def wipe(): Path("ran").touch()

@tool(approval=Approval(when=lambda: True, by=["@leads", "lead@example.com"], post_to="#approvals"))
def refund(): Path("ran").touch()

agent = Agent("shop", tools=[look, jot, wipe, refund], escalate_to="ULEAD")
"""
BY_MAIL = {"EMAIL_ADDRESS": "bot@example.com", "EMAIL_ALLOW": "*"}
LIMITED = {"SAYSO_OUTSIDERS_USD_PER_DAY": "5", "SAYSO_OUTSIDERS_OPEN_REQUESTS": "7"}


@pytest.fixture(autouse=True)
def workspace(own_folder, slack):
    Path("shop.py").write_text(APP)
    slack.add_user("ULEAD", "Lead", email="lead@example.com")
    slack.add_group("leads", ["ULEAD"])
    slack.add_channel("CAPPROVALS", "approvals")


@pytest.fixture
def found(environment):
    async def run(check, status="failed", **changes):
        report = await examine("shop.py", Settings.read(environment | changes), checks=[check])
        return [finding.text for finding in report[check.__name__] if finding.status == status]

    return run


async def test_a_healthy_set_up_passes_and_nothing_is_touched(sayso, environment, slack, model):
    result = await sayso("doctor", "shop.py", "--json", **environment)

    report = json.loads(result.stdout)
    assert (result.returncode, report["ok"]) == (0, True)
    assert {finding["status"] for finding in report["findings"]} == {"ok"}
    assert [finding["text"] for finding in report["findings"] if finding["check"] == "tools"] == [
        "look only reads, and is open to outsiders.",
        "jot acts without asking.",
        "wipe always asks the requester.",
        "refund asks @leads or lead@example.com in #approvals when its condition holds.",
    ]
    assert not [call for call in slack.calls if call.method.startswith(("chat.", "conversations.open"))]
    [request] = model.requests
    assert [tool["function"]["name"] for tool in json.loads(request)["tools"]] == ["probe"]
    assert [path.name for path in Path().iterdir()] == ["shop.py"]


async def test_every_failure_is_reported_at_once_and_no_secret_is(sayso, environment):
    Path("leaky.py").write_text("import os\nraise ValueError(os.environ['SLACK_BOT_TOKEN'])")
    wrong = {
        "SLACK_BOT_TOKEN": "xoxb-hunter2hunter2",
        "SLACK_APP_TOKEN": "xapp-hunter2hunter2",
        "OPENAI_API_KEY": "sk-hunter2hunter2",
        "REDIS_URL": f"redis://:hunter2hunter2@127.0.0.1:{free_port()}",
    }
    result = await sayso("doctor", "leaky.py", **environment | wrong, SAYSO_APPROVERS="@leads")

    assert (result.returncode, result.stderr) == (1, "")
    assert all(name in result.stdout for name in [*wrong, "leaky.py", "skipped  @leads", "5 to fix."])
    assert "hunter2" not in result.stdout


async def test_a_setting_that_cannot_be_read_is_a_finding_too(sayso, environment):
    result = await sayso("doctor", "--json", **environment | {"PORT": "http"})
    [finding] = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["status"]) == (1, "failed")
    assert finding["text"].startswith("PORT is wrong")


async def test_a_check_that_hangs_or_breaks_keeps_its_findings_and_stops_no_other():
    async def hangs(app, settings):
        yield ok("So far.")
        await asyncio.Event().wait()

    async def breaks(app, settings):
        yield ok({}["field"])

    async def works(app, settings):
        yield ok("Fine.")

    report = await examine(None, Settings(), checks=[hangs, breaks, works], seconds=0.01)
    assert {check: [finding.status for finding in findings] for check, findings in report.items()} == {
        "app": ["warning"],
        "hangs": ["ok", "failed"],
        "breaks": ["failed"],
        "works": ["ok"],
    }


@pytest.mark.parametrize("scope", SCOPES)
async def test_a_missing_scope(found, slack, scope):
    slack.scopes.remove(scope)
    [text] = await found(slack_bot)
    assert f"needs {scope} to" in text
    assert "reinstall" in text


async def test_swapped_tokens(found, slack):
    [text] = await found(slack_bot, SLACK_BOT_TOKEN=slack.app_token, SLACK_APP_TOKEN=slack.bot_token)
    assert "swapped" in text


async def test_an_app_token_without_its_scope(found, slack):
    slack.fail("apps.connections.open", "missing_scope")
    assert "lacks connections:write" in (await found(slack_events))[0]


async def test_a_rate_limit_is_not_a_wrong_token(found, slack):
    slack.rate_limit("apps.connections.open", retry_after=40)
    assert "Try again in 40 s" in (await found(slack_events, "warning"))[0]


async def test_http_needs_no_app_token(found):
    assert await found(slack_events, SLACK_APP_TOKEN="", SLACK_SIGNING_SECRET="abc123") == []


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda slack: slack.groups.clear(), "no user group @leads: create it"),
        (lambda slack: slack.add_group("leads", []), "@leads is empty"),
        (lambda slack: setattr(slack, "paid_plan", False), "name approvers by user id"),
        (lambda slack: slack.scopes.remove("usergroups:read"), "Add the usergroups:read scope"),
        (lambda slack: slack.add_user("ULEAD", "Lead"), "Nobody in this workspace is lead@example.com"),
        (lambda slack: slack.users.pop("ULEAD"), "Nobody in this workspace is ULEAD"),
        (lambda slack: setattr(slack.users["ULEAD"], "deleted", True), "ULEAD is deactivated"),
        (lambda slack: slack.channels.clear(), "Check the channel's name"),
        (lambda slack: slack.add_channel("CAPPROVALS", "approvals", joined=False), "/invite"),
        (lambda slack: setattr(slack.channels["CAPPROVALS"], "archived", True), "#approvals is archived"),
    ],
)
async def test_an_approver_or_channel_that_cannot_be_reached(found, slack, spoil, said):
    spoil(slack)
    assert said in " ".join(await found(approvers))


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
async def test_the_model_is_tried_on_its_own_api(found, model, api):
    anthropic = {"ANTHROPIC_BASE_URL": model.url, "ANTHROPIC_API_KEY": model.api_key}
    assert await found(model_check, "ok", SAYSO_MODEL="m", SAYSO_MODEL_API=api, **anthropic) == [
        f"m called a tool, over the {api} API."
    ]


@pytest.mark.parametrize("answer", ["ready", Call("other", word="ready"), Call.raw("probe", '{"wo')])
async def test_a_model_that_makes_no_valid_call(found, model, answer):
    model.brain = lambda messages: answer
    assert "choose a SAYSO_MODEL" in (await found(model_check))[0]


async def test_a_model_that_asks_for_responses_is_asked_again_there(found, model):
    model.fail(
        400, {"error": {"message": "Function tools are not supported. Please use /v1/responses instead."}}
    )
    model.brain = lambda messages: Call("probe", word="ready")
    assert "over the responses API" in (await found(model_check, "ok", SAYSO_MODEL_API=""))[0]


async def test_no_model(found):
    assert "OPENAI_API_KEY is not set" in (await found(model_check, OPENAI_API_KEY="", OPENAI_BASE_URL=""))[0]


@pytest.mark.parametrize(
    ("options", "status", "said"),
    [
        ((), "ok", "It never evicts."),
        (("--maxmemory-policy", "allkeys-lru"), "failed", "`noeviction`"),
        (("--appendonly", "no"), "warning", "`appendonly yes`"),
        (("--maxclients", "10"), "failed", "raise `maxclients`"),
        (("--maxmemory", "1"), "failed", "memory to spare"),
    ],
)
async def test_how_redis_is_configured(found, tmp_path, options, status, said):
    with RedisServer(tmp_path, *options) as redis:
        assert said in " ".join(await found(store, status, REDIS_URL=redis.url))


async def test_a_full_redis(found, redis_server):
    redis_server.client.config_set("maxmemory", 1)
    assert "memory to spare" in " ".join(await found(store, REDIS_URL=redis_server.url))


@pytest.mark.parametrize(
    ("changes", "status", "said"),
    [
        ({}, "ok", "set SAYSO_OUTSIDERS_USD_PER_DAY=25 and SAYSO_OUTSIDERS_OPEN_REQUESTS=200."),
        (BY_MAIL | {"SAYSO_USD_PER_DAY": "9"}, "warning", "SAYSO_OUTSIDERS_USD_PER_DAY=4.5 and"),
        (BY_MAIL | {"SAYSO_OUTSIDERS_USD_PER_DAY": "5"}, "warning", "set SAYSO_OUTSIDERS_OPEN_REQUESTS=200."),
        (LIMITED | {"SAYSO_USD_PER_DAY": "5"}, "warning", "leave members nothing"),
        (BY_MAIL | LIMITED, "ok", "held to $5 of $50 a day, and 7 open requests"),
    ],
)
async def test_limits_on_outsiders_are_advised(found, changes, status, said):
    [text] = await found(outsiders, status, **changes)
    assert said in text


async def test_too_few_replicas(found, tmp_path):
    with RedisServer(tmp_path) as redis:
        [text] = await found(store, REDIS_URL=redis.url, SAYSO_REDIS_REPLICAS="1")
    assert "lower SAYSO_REDIS_REPLICAS" in text


@pytest.mark.parametrize(
    ("changes", "said"),
    [({"DYNO": "run.1"}, "set REDIS_URL"), ({"SAYSO_DATA": "shop.py/data"}, "SAYSO_DATA")],
)
async def test_a_disk_that_sqlite_cannot_use(found, changes, said):
    assert said in (await found(store, **changes))[0]


async def test_a_halt_in_force_is_told(found, environment):
    settings = Settings.read(environment)
    async with open_store(settings) as opened:
        assert "halt" not in await examine("shop.py", settings, checks=[halt])
        at = datetime(2030, 1, 7, 9, tzinfo=UTC)
        await HALT.at().put(opened, Halt(id="1", by=Person(id="UOPS"), reason="Bad deploy", at=at))
    assert await found(halt, "warning") == [
        "UOPS halted all actions at 2030-01-07 09:00 UTC: Bad deploy. "
        "No side effect starts until `sayso halt --lift`."
    ]
