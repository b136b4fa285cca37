"""Programs with their own tokens ask under the server's policies."""

import asyncio
import json
from datetime import timedelta

import pytest
from typer.testing import CliRunner

from sayso import Agent, Approval, Bot, Caller, Hooks, Limit, Veto
from sayso.adapters.cli.main import app
from sayso.client import Client
from sayso.core.events import WorkerLost
from sayso.core.snapshot import RequestSnapshot
from sayso.errors import SetupError
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.records.timeline import describe
from sayso.runtime import halting, operations
from sayso.runtime.direct import ADMIN
from sayso.store.catalogue import CALLER_MARKS, CallerMark
from sayso.store.threads import current
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, Conversation, told

CI, OTHER = "ci-3f9a1c77e0b24d58", "other-91b7d2aa60c34e1f"
LEADS = {"by": "@leads", "post_to": "#support"}
POLICIES = {
    "deploy": Approval(**LEADS, allow_requester=False, allow_for="1h"),
    "db": Approval(**LEADS, when=lambda rows: rows > 100, editable=["rows", "table", "absent"]),
    "pay": Approval(
        **LEADS, when=False, limits=[Limit(100, per="1d", of="usd"), Limit(5, per="1d", hard=True)]
    ),
    "root": Approval(by="ULEAD", post_to="#support", then=[Approval(**LEADS)]),
    "secret": Approval(**LEADS),
}


def gate(*agent, policies=POLICIES, **options):
    names = [name for name in policies if name != "secret"]
    ci = Caller("ci", token=CI, policies=names, agents=list(agent))
    return Bot(
        *agent, policies=policies, callers=[ci, Caller("other", token=OTHER, policies=["db"])], **options
    )


@pytest.fixture
async def bot(start):
    bot = await start(gate())
    bot.ci, bot.other = bot.program.holding(CI), bot.program.holding(OTHER)
    return bot


async def ask(client, policy, expect=201, key=None, on_behalf_of=None, editable=True, **details):
    body = {"title": "Do it", "policy": policy, "details": details, "editable": editable}
    return await client.post("/v1/requests", body | {"on_behalf_of": on_behalf_of}, expect=expect, key=key)


async def read(bot, request):
    await bot.settle()
    return await bot.ci.get(f"/v1/requests/{request['id']}")


async def card(slack):
    return await slack.until(
        lambda: next((m for m in slack.messages(CHANNEL) if "Approve" in m.buttons), None)
    )


async def test_the_policy_names_the_approvers_and_bars_whom_the_caller_acts_for(bot, slack, model):
    request = await ask(bot.ci, "deploy", on_behalf_of="Lead@Example.com", sha="4f2a")
    assert (request["status"], request["by"], request["kind"]) == ("pending", ["@leads"], "external")
    shown = await card(slack)
    assert all(words in shown.shown for words in ("Do it", "4f2a", "ci, for lead@example.com"))
    assert (shown.buttons, "model" in shown.shown) == (["Approve", "Reject"], False)
    await slack.click("ULEAD", shown, "Approve")
    await told(slack, "ULEAD", "You asked for this")
    poll = asyncio.create_task(bot.ci.get(f"/v1/requests/{request['id']}", wait=50))
    await slack.click("ULEAD2", shown, "Approve")
    done = await poll
    assert (done["status"], done["decided_by"], done["title"]) == ("approved", "Second lead", "Do it")
    assert (done["policy"], done["on_behalf_of"], done["details"]) == (
        "deploy",
        "lead@example.com",
        {"sha": "4f2a"},
    )
    await bot.settle()
    assert ("Done" in slack.messages(CHANNEL)[0].shown, model.requests) == (False, [])
    assert (await bot.ci.get(f"/v1/threads/{done['thread']}"))["status"] == "done"


async def test_a_slack_id_is_shown_by_name_and_one_that_slack_lacks_as_it_is(bot, slack):
    for who in ("ULEAD", "UNOBODY1"):
        assert (await ask(bot.ci, "deploy", on_behalf_of=who))["on_behalf_of"] == who
        await bot.settle()
    first, second = slack.messages(CHANNEL)
    assert ("ci, for Lead" in first.shown, "ci, for UNOBODY1" in second.shown) == (True, True)


async def test_whom_the_caller_acts_for_is_no_default_approver(start):
    bot = await start(gate(policies={"db": Approval()}), SAYSO_ADMIN_TOKEN="")
    request = await ask(bot.program.holding(CI), "db", on_behalf_of="lead@example.com")
    assert (request["status"], "Nobody may approve" in request["text"]) == ("withdrawn", True)


@pytest.mark.parametrize(
    ("details", "status"),
    [({"rows": 5}, "approved"), ({"rows": 500}, "pending"), ({}, "pending"), ({"rows": "5"}, "pending")],
)
async def test_only_what_the_rule_lets_through_passes_without_a_card(bot, slack, details, status):
    request = await ask(bot.ci, "db", **details)
    await bot.settle()
    assert (request["status"], request["approvers"], request["details"]) == (status, [], details)
    assert len(slack.messages(CHANNEL)) == (status == "pending")


async def test_no_rule_lets_through_what_was_masked_before_it_could_read_it(start, slack):
    def pushes(command):
        return "push" in command

    policy = Approval(**LEADS, when=pushes, then=[Approval(**LEADS, when=pushes)])
    bot = await start(gate(policies={"db": policy}))
    request = await ask(bot.program.holding(CI), "db", command="echo x://a:;push;@b")
    assert (request["status"], request["stages"]) == ("pending", 2)
    assert "could be anything" in (await card(slack)).shown


async def test_a_token_opens_only_what_is_listed_for_it(bot):
    mine = await ask(bot.ci, "deploy")
    path, thread = f"/v1/requests/{mine['id']}", f"/v1/threads/{mine['thread']}"
    for policy in ("secret", "none such", None):
        assert "deploy, db, pay, root" in (await ask(bot.ci, policy, expect=403))["message"]
    for rule in ({"by": ["UBY"]}, {"quorum": 1}, {"post_to": "#x"}, {"expires": "9d"}, {"remind": "1h"}):
        await bot.ci.post("/v1/requests", {"title": "x", "policy": "db"} | rule, expect=403)
    await bot.ci.post(f"{path}/response", {"decision": "approve", "revision": 1}, expect=403)
    await bot.ci.post("/v1/threads", {"text": "hello"}, expect=403)
    for listing in ("/v1/requests", "/v1/threads"):
        await bot.ci.get(listing, expect=403)
    for stranger in (bot.other, bot.program):
        for theirs in (path, thread, f"{thread}/events"):
            await stranger.get(theirs, expect=404)
        for theirs in (f"{path}/withdraw", f"{thread}/cancel", f"{thread}/pause", f"{thread}/fork"):
            await stranger.post(theirs, expect=404)
    await bot.ci.post(f"{thread}/messages", {"text": "yes"}, expect=409)
    await bot.ci.post(f"{thread}/fork", expect=409)
    assert (await bot.ci.post(f"{path}/withdraw"))["status"] == "withdrawn"


async def test_the_shared_tokens_may_ask_under_any_policy_and_never_decide_it(bot):
    assert (await ask(bot.program, "secret"))["status"] == "pending"
    await ask(bot.program, "none such", expect=422)
    await bot.program.post(
        "/v1/requests", {"title": "x", "by": "ULEAD", "on_behalf_of": "a@b.co"}, expect=422
    )
    path = f"/v1/requests/{(await ask(bot.admin, 'secret'))['id']}/response"
    await bot.admin.post(path, {"decision": "approve", "revision": 1}, expect=409)
    path = f"/v1/requests/{(await ask(bot.ci, 'deploy'))['id']}/response"
    assert (await bot.admin.post(path, {"decision": "approve", "revision": 1}))["status"] == "approved"


async def test_a_caller_talks_only_to_its_agents(start):
    helper = Agent("helper")
    bot = await start(Bot(shop(), callers=[Caller("ci", token=CI, agents=[helper])]))
    ci = bot.program.holding(CI)
    await ci.post("/v1/threads", {"text": "hi", "agent": "shop"}, expect=403)
    thread = await ci.post("/v1/threads", {"text": f"my token is {CI}"})
    done = await ci.get(f"/v1/threads/{thread['id']}", wait=30)
    assert (done["agent"], done["status"], CI in done["output"]) == ("helper", "done", False)


async def test_fifty_at_once_under_one_key_are_one_request_and_keys_are_each_callers_own(bot, slack):
    requests = await asyncio.gather(*(ask(bot.ci, "db", key="build-7", rows=500) for _ in range(50)))
    await ask(bot.ci, "db", key="build-7", rows=501, expect=409)
    theirs = await ask(bot.other, "db", key="build-7", rows=500)
    await bot.settle()
    assert (len({each["id"] for each in [*requests, theirs]}), len(slack.messages(CHANNEL))) == (2, 2)


async def test_limits_hold_for_many_at_once(bot):
    requests = await asyncio.gather(*(ask(bot.ci, "pay", usd=40) for _ in range(4)))
    assert (
        sorted([(await read(bot, each))["status"] for each in requests]) == ["approved"] * 2 + ["pending"] * 2
    )
    small = [await ask(bot.ci, "pay", usd=1) for _ in range(4)]
    assert [each["status"] for each in small] == ["approved"] * 3 + ["rejected"]
    assert "5" in small[-1]["text"]


async def test_it_is_pending_until_the_last_stage(bot, slack):
    request = await ask(bot.ci, "root")
    await slack.click("ULEAD", await card(slack), "Approve")
    between = await read(bot, request)
    assert (between["status"], between["stage"], between["stages"]) == ("pending", 2, 2)
    await slack.click("ULEAD2", await card(slack), "Approve")
    done = await read(bot, request)
    assert (done["status"], [each["id"] for each in done["earlier_approvers"]]) == ("approved", ["ULEAD"])


async def test_an_edit_reaches_the_caller_and_is_not_offered_if_it_cannot_apply_one(bot, slack):
    request = await ask(bot.ci, "db", rows=500, table="users", why="cleanup")
    await slack.click("ULEAD", await card(slack), "Edit")
    assert await slack.submit("ULEAD", rows="50", table="old users")
    assert (await read(bot, request))["status"] == "pending"
    await slack.click("ULEAD", await card(slack), "Approve")
    done, changes = await read(bot, request), {"rows": 50, "table": "old users"}
    assert (done["status"], done["changes"], done["details"]) == (
        "approved",
        changes,
        changes | {"why": "cleanup"},
    )
    await ask(bot.ci, "db", rows=500, editable=False)
    assert (await card(slack)).buttons == ["Approve", "Reject"]


@pytest.mark.parametrize("typed", [{"rows": "1e999"}, {"table": '{"name": users}'}])
async def test_an_edit_cannot_change_the_type_of_a_value(bot, slack, typed):
    request = await ask(bot.ci, "db", rows=500, table={"name": "orders"})
    await slack.click("ULEAD", await card(slack), "Edit")
    await slack.submit("ULEAD", **typed)
    await told(slack, "ULEAD", "it must stay a JSON")
    assert ((now := await read(bot, request))["revision"], now["changes"]) == (1, {})


async def test_a_halt_holds_back_what_was_approved_and_what_needed_no_approval(bot, slack):
    await halting.halt(bot.runtime, ADMIN, "Incident")
    requests = [await ask(bot.ci, "db", rows=rows) for rows in (5, 500)]
    await slack.click("ULEAD", await card(slack), "Approve")
    assert [((now := await read(bot, each))["status"], now["held"]) for each in requests] == [
        ("pending", True)
    ] * 2
    await halting.lift(bot.runtime, ADMIN)
    assert [(await read(bot, each))["status"] for each in requests] == ["approved"] * 2


async def test_a_pause_holds_back_the_verdict(bot, slack):
    request = await ask(bot.ci, "deploy")
    await operations.pause(bot.runtime, request["thread"], ADMIN)
    await slack.click("ULEAD", await card(slack), "Approve")
    assert ((now := await read(bot, request))["status"], now["held"]) == ("pending", True)
    await bot.ci.post(f"/v1/threads/{request['thread']}/resume", expect=403)
    await operations.resume(bot.runtime, request["thread"], ADMIN)
    assert (await read(bot, request))["status"] == "approved"


async def test_a_rejection_an_expiry_and_a_veto_are_told_as_such(start, slack):
    hooks = Hooks(before_tool=lambda arguments: Veto("Not on Fridays.") if arguments.get("friday") else None)
    bot = await start(gate(hooks=hooks))
    bot.ci = bot.program.holding(CI)
    vetoed, rejected, left = [await ask(bot.ci, "deploy", friday=friday) for friday in (True, False, False)]
    response = {"decision": "reject", "revision": 1, "text": "No."}
    await bot.admin.post(f"/v1/requests/{rejected['id']}/response", response)
    await bot.settle(8 * 86_400)
    assert [((now := await read(bot, each))["status"], now["text"]) for each in (vetoed, rejected, left)] == [
        ("rejected", "Not on Fridays."),
        ("rejected", "No."),
        ("expired", ""),
    ]


@pytest.mark.parametrize("policies", [{"db": Approval(**LEADS)}, {}], ids=["another", "none"])
async def test_a_request_whose_policy_is_removed_is_never_approved(bot, start, slack, model, policies):
    request = await ask(bot.ci, "deploy")
    shown = await card(slack)
    bot = await start(Bot(shop(), policies=policies, callers=[Caller("ci", token=CI)]))
    bot.ci = bot.program.holding(CI)
    await slack.click("ULEAD", shown, "Approve")
    gone = await read(bot, request)
    assert (gone["status"], gone["text"], model.requests) == (
        "withdrawn",
        "The app no longer has that policy.",
        [],
    )


async def test_a_request_that_a_crash_interrupts_goes_on_at_once(bot):
    request, store = await ask(bot.ci, "db", rows=5), bot.runtime.store
    events = await store.read(request["thread"])
    assert [event.type for event in events[:2]] == ["program_called", "tool_started"]
    await operations.write_thread(
        store, "api:requests:crashed", [*events[:2], bot.runtime.stamp(WorkerLost())], {}
    )
    await bot.settle()
    assert (
        RequestSnapshot.latest(await current(store, "api:requests:crashed"), request["id"]).status
        == "approved"
    )


async def test_untrusted_text_marks_one_caller_for_an_hour(bot, slack):
    mark = CallerMark(read="the result of web__fetch", until=bot.runtime.now() + timedelta(hours=1))
    await CALLER_MARKS.at("caller:ci").put(bot.runtime.store, mark)
    assert [(await ask(each, "db", rows=5))["status"] for each in (bot.ci, bot.other)] == [
        "pending",
        "approved",
    ]
    assert "This follows the result of web__fetch" in (await card(slack)).shown
    await bot.settle(3601)
    assert (await ask(bot.ci, "db", rows=5))["status"] == "approved"


async def test_calls_have_their_own_rate_limit(start):
    bot = await start(gate(), SAYSO_CALLER_REQUESTS_PER_MINUTE="2", SAYSO_MESSAGES_PER_MINUTE="1")
    now = bot.runtime.now()
    bot.runtime.now = lambda: now
    for expect in (201, 201, 429):
        await ask(bot.program.holding(CI), "db", expect=expect, rows=1)


async def test_a_gateway_with_no_agent_says_what_it_is_for(bot, slack, model):
    talk = await Conversation.start(slack, "a $20 coupon")
    await talk.shows("I only bring other programs' requests")
    assert model.requests == []
    assert "it answers: I only bring" in " ".join(map(describe, await bot.runtime.store.read(talk.id)))


async def test_the_client_and_the_shell_ask_under_a_policy(bot, slack):
    assert await Client(bot.url, token=CI).ask("Tidy", policy="db", details={"rows": 1})
    words = [
        "requests",
        "ask",
        "Tidy",
        "--policy",
        "db",
        "--details",
        json.dumps({"rows": 500}),
        "--url",
        bot.url,
    ]
    asking = asyncio.create_task(
        asyncio.to_thread(CliRunner().invoke, app, words, env={"SAYSO_API_TOKEN": CI})
    )
    shown = await card(slack)
    assert shown.buttons == ["Approve", "Reject"]  # An exit status cannot carry an edit.
    await slack.click("ULEAD", shown, "Approve")
    assert (await asking).exit_code == 0


@pytest.mark.parametrize(
    ("make", "said"),
    [
        (lambda: Caller("c i", token=CI), "cannot name a caller"),
        (lambda: Caller("ci", token=""), "check that the variable is set"),
        (lambda: Caller("ci", token=CI, policies="db"), "takes a list"),
        (lambda: Caller("ci", token=CI, proxy=["git"]), "the servers themselves"),
        (lambda: Bot(callers=[Caller("ci", token=CI, policies=["db"])]), "the bot has: none"),
        (lambda: Bot(shop(), callers=[Caller("ci", token=CI, agents=["shp"])]), "the bot has: shop"),
        (lambda: Bot(callers=[Caller("a", token=CI), Caller("b", token=CI)]), "same token"),
        (lambda: Bot(policies={"db": True}), "must be an Approval"),
        (lambda: Bot(policies={"ask_human": Approval()}), "built-in"),
        (Bot, "takes an Agent"),
    ],
)
def test_a_mistake_in_the_app_is_named(make, said):
    with pytest.raises((TypeError, ValueError), match=said) as raised:
        make()
    assert CI not in str(raised.value) + repr(Caller("ci", token=CI))


async def test_a_caller_cannot_have_the_shared_token(start):
    with pytest.raises(SetupError, match="give it another"):
        await start(gate(), SAYSO_API_TOKEN=CI)


async def test_the_audit_has_each_request_that_went_ahead_and_why(bot, slack):
    await ask(bot.ci, "db", rows=5)
    await ask(bot.ci, "deploy", on_behalf_of="requester@example.com")
    await slack.click("ULEAD", await card(slack), "Approve")
    await ask(bot.ci, "db", rows=500)
    await bot.settle()
    logs = [
        History(each, await bot.runtime.store.read(each)) for each in await bot.runtime.store.every_thread()
    ]
    rows = [row for log in logs for row in actions(log)]
    assert sorted((row.tool, row.allowed_by, row.approvers, row.askers) for row in rows) == [
        ("db", "threshold", [], ["caller:ci"]),
        ("deploy", "votes", ["ULEAD"], ["caller:ci", "requester@example.com"]),
    ]
