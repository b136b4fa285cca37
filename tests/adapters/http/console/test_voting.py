"""People who have signed in vote as themselves, and see only what is theirs."""

import asyncio
import re
from contextlib import AsyncExitStack
from typing import Literal

import pytest

from sayso import Agent, Approval, ToolError, tool
from sayso.adapters.http.console import requests
from sayso.adapters.http.console.urls import url_of, url_of_request
from sayso.client import Client
from sayso.core.events import HumanResponse
from sayso.records.history import history
from sayso.records.reports.audit import decisions
from sayso.runtime import operations
from tests.support.model_server import Call
from tests.support.operated import API_TOKEN, AS_ADMIN, operated
from tests.support.shop import shop
from tests.support.voting import Approver
from tests.support.workspace import Conversation, brain, told

LEAD = "lead@example.com"
OIDC = {
    "SAYSO_OIDC_ISSUER": "http://127.0.0.1:1",  # Never called: these tests begin with a session.
    "SAYSO_OIDC_CLIENT_ID": "sayso",
    "SAYSO_OIDC_CLIENT_SECRET": "a-secret",
    "SAYSO_PUBLIC_URL": "http://127.0.0.1:1",
}
ROLES = {"SAYSO_OPERATORS": "operator@example.com", "SAYSO_AUDITORS": f"auditor@example.com,{LEAD}"}


@pytest.fixture
async def start(tmp_path):
    async with AsyncExitStack() as stack:

        async def start(agent=None, *, env=None, brain=brain, **policy):
            given = []
            agent = agent or shop(given.append, approval=Approval(**{"by": ["@leads"], **policy}))
            bot = await stack.enter_async_context(operated(agent, tmp_path, brain=brain, **env or {}))
            bot.given = given
            return bot

        yield start


async def asked(bot, text="a $20 coupon", **options):
    talk = await Conversation.start(bot.slack, text, **options)
    await bot.settle()
    return talk


async def click(bot, talk, by, label="Approve"):
    await bot.slack.click(by, await talk.card(label), label)
    await bot.settle()


async def approval_of(bot, thread_id):
    """The path and the form that approve a thread's latest request, for someone who is shown no button."""
    *_, (request, revision) = (await bot.thread(thread_id)).approvals.requests
    return f"{url_of(thread_id)}/decide", {"request": request, "revision": revision, "choice": 0}


async def recorded(bot, thread_id):
    found = decisions(await history(bot.store, thread_id))
    return [(entry.person, entry.decision, entry.via, entry.refusal) for entry in found]


async def test_a_vote_is_confirmed_and_bears_the_voters_name_everywhere(start):
    bot = await start()
    talk, lead = await asked(bot), await Approver.of(bot, LEAD)
    card, page = await talk.card(), await lead.press()
    assert all(words in page.said for words in ("Your response is recorded.", "Approved by Lead."))
    assert (bot.given, "Approved by Lead. Done." in card.shown) == ([20], True)
    assert await recorded(bot, talk.id) == [("ULEAD", "approve", "console", "")]
    assert "Nothing is waiting for you" in (await lead.visit()).said


@pytest.mark.parametrize("who", [LEAD, "ULEAD"])
async def test_a_click_in_slack_and_one_here_are_one_vote_in_either_order(start, who):
    bot = await start(by=["@leads", LEAD], quorum=2)
    lead, first = await Approver.of(bot, who), await asked(bot)
    stale = await lead.form()
    await click(bot, first, "ULEAD")
    assert "1 of 2 approvals" in (await lead.visit(*stale)).said
    second = await asked(bot)
    await lead.press()
    await click(bot, second, "ULEAD")
    await told(bot.slack, "ULEAD", "already counted")
    assert bot.given == []
    await click(bot, second, "ULEAD2")
    assert bot.given == [20]


async def test_nobody_passes_two_stages_or_sees_one_that_is_not_theirs(start):
    bot = await start(by=[LEAD], then=[Approval(by=["@leads"])])
    talk, lead, second = await asked(bot), await Approver.of(bot, LEAD), await Approver.of(bot, "ULEAD2")
    assert "Nothing is waiting" in (await second.visit()).said
    assert "It goes on to @leads" in (await lead.press()).said
    assert "Nothing is waiting" in (await lead.visit()).said
    assert ((await lead.visit(*await approval_of(bot, talk.id))).status, bot.given) == (404, [])
    assert "Already approved by Lead" in (await second.visit()).said
    await second.press()
    assert bot.given == [20]


async def test_no_role_is_a_vote_and_a_requester_stays_barred(start):
    bot = await start(env=ROLES, allow_requester=False)
    own = await asked(bot, by="ULEAD")
    for who, status, words in [
        ("operator@example.com", 403, "You are not one of its approvers"),
        ("auditor@example.com", 403, "You are not one of its approvers"),
        (LEAD, 409, "You asked for this"),
    ]:
        visitor = await Approver.of(bot, who)
        page, refused = await visitor.visit(), await visitor.visit(*await approval_of(bot, own.id))
        assert (words in page.said, ">Approve<" in page.said) == (True, False)
        assert (refused.status, words in refused.said) == (status, True)
    await asked(bot, "a $30 coupon")
    mine = (await visitor.visit("/console?mine=1")).said
    assert ("$20" in mine, "$30" in mine) == (False, True)
    await visitor.press()
    assert bot.given == [30]


async def test_someone_who_has_just_left_the_group_is_refused_and_told(start):
    bot = await start()
    await asked(bot)
    lead = await Approver.of(bot, LEAD)
    form = await lead.form()
    bot.slack.add_group("leads", ["ULEAD2"])
    page = await lead.visit(*form)
    assert (page.status, "not allowed to decide this" in page.said, bot.given) == (409, True, [])


@pytest.mark.parametrize("address", [LEAD, "alias@example.com"])
async def test_while_slack_is_down_a_vote_by_address_counts_and_only_once(start, address):
    env = {"SLACK_ADDRESSES": "alias@example.com=ULEAD"}
    bot = await start(env=env, by=["@leads", address], quorum=2)
    talk, lead = await asked(bot), await Approver.of(bot, address, name="Lee")
    bot.slack.down = True
    assert "Approved by Lee" in (await lead.press()).said
    bot.slack.down = False
    await bot.settle(60)
    await click(bot, talk, "ULEAD")
    await told(bot.slack, "ULEAD", "already counted")
    await click(bot, talk, "ULEAD2")
    assert bot.given == [20]


async def test_an_approval_here_does_not_pass_a_rejection_that_waits_for_slack(start, monkeypatch):
    monkeypatch.setattr("sayso.adapters.http.console.votes._VOTE_SECONDS", 0.01)
    bot = await start(by=["@leads", LEAD])
    talk, lead = await asked(bot), await Approver.of(bot, LEAD)
    bot.slack.fail("usergroups.users.list", "internal_error")
    await bot.slack.click("ULEAD2", await talk.card(), "Reject")
    await bot.slack.submit("ULEAD2")
    await bot.settle()
    page = await lead.press()
    assert "waiting to be checked" in page.said
    await bot.settle(60)
    assert ("already rejected by Second lead" in (await lead.visit(page.url.path)).said, bot.given) == (
        True,
        [],
    )


async def test_an_address_that_slack_has_not_confirmed_cannot_be_a_second_voice(start):
    bot = await start(env=OIDC, by=["@leads", LEAD], quorum=2)
    bot.slack.add_user("ULEAD", "Lead", email=LEAD, email_confirmed=False)
    await click(bot, await asked(bot), "ULEAD")
    page = await (await Approver.of(bot, LEAD)).press()
    assert (f"add {LEAD}=ULEAD to SLACK_ADDRESSES" in page.said, bot.given) == (True, [])


@pytest.mark.parametrize(("env", "status"), [(OIDC, "approved"), ({}, "withdrawn")])
async def test_with_only_the_api_an_approver_who_can_sign_in_is_reachable(start, env, status):
    no_slack = {"SLACK_BOT_TOKEN": "", "SLACK_SIGNING_SECRET": "", "SAYSO_ADMIN_VOTES": "false"}
    bot = await start(env=no_slack | env)
    client = Client(bot.url, token=API_TOKEN)
    request = await client.request("Deploy", by=[LEAD])
    await bot.settle()
    if env:
        await (await Approver.of(bot, LEAD, name="Lee")).press()
    verdict = await client.get(request.id)
    assert (verdict.status, verdict.decided_by) == (status, f"Lee <{LEAD}>" if env else "")


async def test_without_admin_votes_the_token_decides_nothing_and_can_still_undo(start):
    undone = []
    agent = shop(undo=lambda amount: undone.append(amount))
    bot = await start(agent, env={"SAYSO_ADMIN_VOTES": "false"})
    talk, admin = await asked(bot), Approver(bot, AS_ADMIN)
    path, form = await approval_of(bot, talk.id)
    page = await admin.visit()
    assert ("SAYSO_ADMIN_VOTES" in page.said, ">Approve<" in page.said) == (True, False)
    for refused in (
        await admin.visit(path, form),
        await admin.visit(f"{url_of_request(form['request'])}/edit"),
    ):
        assert (refused.status, "SAYSO_ADMIN_VOTES" in refused.said) == (403, True)
    bot.runtime.admin_votes = True  # As in a command line that lacks the setting.
    bot.runtime.hint = lambda thread_id: None
    await operations.decide(bot.runtime, talk.id, form["request"], 1, "approve")
    bot.runtime.admin_votes = False
    await bot.settle()
    ((person, _, via, refusal),) = await recorded(bot, talk.id)
    assert (person, via, "SAYSO_ADMIN_VOTES" in refusal) == ("admin", "api", True)
    await admin.press(url_of((await asked(bot, "a $5 coupon")).id))
    assert undone == [5]


async def test_a_request_that_is_not_yours_is_like_one_that_does_not_exist(start):
    bot = await start(by=lambda amount: [LEAD] if amount == 20 else ["ULEAD2"], editable=["amount"])
    mine, other = await asked(bot), await asked(bot, "a $30 coupon")
    lead, (path, form) = await Approver.of(bot, LEAD), await approval_of(bot, other.id)
    page = (await lead.visit()).said
    assert ("$20" in page, "$30" in page, 'href="/console/threads' in page) == (True, False, False)

    async def answers(request, decide):
        here, sent = url_of_request(request), form | {"request": request}
        tries = [(here, None), (f"{here}/edit", None), (f"{here}/edit", sent), (decide, sent)]
        pages = [await lead.visit(*each) for each in tries]
        return [(each.status, each.said) for each in pages]

    real = await answers(form["request"], path)
    assert {status for status, _ in real} == {404}
    assert real == await answers("0" * 16, path) == await answers("0" * 16, "/console/threads/a:b:c/decide")
    assert (await lead.visit(url_of(mine.id))).status == 403


@pytest.mark.parametrize("on_redis", [False, True])
async def test_your_list_merges_your_names_in_order_and_reads_few_logs(start, request, monkeypatch, on_redis):
    monkeypatch.setattr(requests, "PAGE_SIZE", 2)
    monkeypatch.setattr("sayso.records.listing._READS_FOR_AN_ENTRY", 1)
    named = {21: [LEAD], 22: ["ULEAD2"], 23: ["@leads", LEAD], 24: ["ULEAD"], 25: ["@leads"], 26: [LEAD]}
    env = {"REDIS_URL": request.getfixturevalue("redis_server").url if on_redis else ""}
    bot = await start(env=env, by=lambda amount: named[amount], allow_requester=False)
    for amount in named:
        await asked(bot, f"a ${amount} coupon", by="ULEAD" if amount == 25 else "UASK")
    lead, path, pages = await Approver.of(bot, LEAD), ["/console"], []
    while path:
        page = (await lead.visit(path[0])).said
        pages.append(re.findall(r"a \$(\d+) coupon", page))
        path = re.findall(r'rel="next" href="(.*?)"', page)
    assert pages == [["21", "23"], ["24"], ["26"]]


async def test_a_request_that_was_decided_in_slack_still_has_its_page(start):
    bot = await start()
    talk = await asked(bot)
    (state,) = (await bot.thread(talk.id)).approvals.open
    await click(bot, talk, "ULEAD")
    await bot.call("POST", f"{url_of(talk.id)}/fork")
    path = url_of_request(state.request.id)
    assert "Approved" in (await (await Approver.of(bot, LEAD)).visit(path)).said
    assert f'href="{url_of(talk.id)}"' in (await bot.call("GET", path)).said
    assert (await (await Approver.of(bot, "UBY")).visit(path)).status == 404
    assert (await bot.call("GET", f"/v1/requests/{state.request.id}")).status == 200


async def test_a_childs_request_is_decided(start):
    def delegating(seen):
        return Call("shop", task="a $20 coupon") if "delegate" in seen[-1].text else brain(seen)

    bot = await start(Agent("front", tools=[shop()]), brain=delegating)
    talk = await asked(bot, "delegate")
    await (await Approver.of(bot, LEAD)).press()
    assert "gave 20" in talk.posts[-1].shown


@pytest.mark.parametrize(
    ("form", "words"),
    [({}, "Approved by Lead"), ({"choice": 1}, "Rejected by Lead"), ({"button": "allow"}, "without asking")],
)
async def test_the_same_decision_again_is_no_error_and_is_stored_once(start, form, words):
    bot = await start(allow_for="1h")
    talk, lead = await asked(bot), await Approver.of(bot, LEAD)
    path, sent = await lead.form(**form)
    pages = [*await asyncio.gather(*(lead.visit(path, sent) for _ in range(5))), await lead.visit(path, sent)]
    assert {(page.status, words in page.said, 'role="alert"' in page.said) for page in pages} == {
        (200, True, False)
    }
    assert len([event for event in await bot.store.read(talk.id) if isinstance(event, HumanResponse)]) == 1
    other = await lead.visit(path, sent | {"choice": 1 - int(sent["choice"]), "button": ""})
    assert (other.status, "already" in other.said) == (409, True)


async def test_a_double_click_on_undo_tries_once_even_if_that_fails(start):
    def undo(amount):
        tries.append(amount)
        raise ToolError("Not now.")

    tries, bot = [], await start(shop(undo=undo), env=ROLES)
    path, operator = (
        url_of((await asked(bot, "a $5 coupon")).id),
        await Approver.of(bot, "operator@example.com"),
    )
    form = await operator.form(path)
    pages = await asyncio.gather(operator.visit(*form), operator.visit(*form))
    await bot.settle()
    pages.append(await operator.visit(*form))
    await bot.settle()
    assert ([page.status for page in pages], tries) == ([200] * 3, [5])
    await operator.press(path)
    assert tries == [5, 5]


async def test_a_standing_approval_heeds_the_ticks_and_is_revoked(start):
    def two(seen):
        return (
            [Call("coupon", amount=amount) for amount in (11, 12)] if "two" in seen[-1].text else brain(seen)
        )

    bot = await start(brain=two, batch=True, allow_for="1h")
    talk, lead = await asked(bot, "two"), await Approver.of(bot, LEAD)
    path, form = await lead.form(button="allow")
    del form[f"row-{form['rows'].split()[0]}"]
    page = await lead.visit(path, form)
    await talk.say("a $30 coupon")
    await bot.settle()
    assert "without asking" not in (await lead.press(page.url.path)).said
    await talk.say("a $40 coupon")
    await bot.settle()
    assert bot.given == [12, 30]


async def test_an_edit_is_checked_by_field_keeps_what_was_typed_and_asks_again(start):
    def check(amount):
        if amount > 100:
            raise ToolError("The amount is over the order's total.")

    @tool(approval=Approval(by=["@leads"], editable=["amount", "speed", "note"]), check=check)
    def refund(amount: float, speed: Literal["slow", "fast"], note: str, order: str) -> None:
        """Refund an order."""
        ran.append((amount, speed, note, order))

    def refunding(seen):
        return Call("refund", amount=20, speed="slow", note="a\nb", order="A1") if len(seen) == 2 else "Done."

    ran, bot = [], await start(Agent("shop", tools=[refund]), brain=refunding)
    talk, lead = await asked(bot), await Approver.of(bot, LEAD)
    (path,) = re.findall(r'href="(.*?)">Edit<', (await lead.visit()).said)
    assert re.findall(r'name="field-(\w+)"', (await lead.visit(path)).said) == ["amount", "speed", "note"]
    form = {"revision": 1, "field-speed": 1, "field-note": "a\r\nb", "field-order": "B2"}
    for typed, words in (("$40", "unit"), ("1,000", "1,000"), ("500", "over the order's total")):
        page = await lead.visit(path, form | {"field-amount": typed})
        (problem,) = re.findall(r'id="field-1-about">\s*<p.*?>(.*?)</p>', page.said)
        assert (page.status, words in problem) == (422, True), problem
        assert all(kept in page.said for kept in (f'value="{typed}"', '"1" selected>fast'))
    form["field-amount"] = "40,5"
    pages = [
        *await asyncio.gather(lead.visit(path, form), lead.visit(path, form)),
        await lead.visit(path, form),
    ]
    assert all("Your edit is saved" in page.said and "Now: 40.5" in page.said for page in pages)
    assert (ran, "Edited by Lead" in (await talk.card()).shown) == ([], True)
    late = await lead.visit(path, form | {"field-amount": "41"})
    assert (late.status, "has changed since" in late.said) == (409, True)
    await lead.press()
    assert ran == [(40.5, "fast", "a\nb", "A1")]
