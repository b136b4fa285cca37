"""Hand-overs in the console, the API and the metrics."""

import asyncio

import aiohttp
import pytest

from sayso.adapters.http.console.urls import url_of, url_of_request
from tests.adapters.http.console.test_voting import LEAD, OIDC
from tests.support.operated import AS_ADMIN, operated
from tests.support.shop import shop
from tests.support.voting import Approver
from tests.support.workspace import Conversation


@pytest.fixture
async def bot(tmp_path):
    roles = {"SAYSO_OPERATORS": "operator@example.com"}
    async with operated(shop(agent={"hand_to": ["@leads"]}), tmp_path, **OIDC, **roles) as bot:
        yield bot


async def test_an_operator_hands_over_and_staff_work_from_the_console(bot):
    talk = await Conversation.start(bot.slack, "Hello")
    await bot.settle()
    (thread_id,) = await bot.store.threads(limit=10)
    operator, lead = await Approver.of(bot, "operator@example.com"), await Approver.of(bot, LEAD)
    assert "Hand it over" in (await operator.visit(url_of(thread_id))).said
    assert (await lead.visit(f"{url_of(thread_id)}/hand-over", {"note": ""})).status == 403
    await operator.visit(f"{url_of(thread_id)}/hand-over", {"note": "A <b>regular</b>"})
    (asked,) = (await bot.thread(thread_id)).approvals.open
    page = url_of_request(asked.request.id)
    assert "sayso_handovers_waiting 1.0" in (await bot.call("GET", "/metrics")).said

    action, form = await lead.form(page, text="It ships today.")
    assert (await operator.visit(action, form)).status == 403
    for _ in range(2):  # A double click.
        await lead.visit(action, form)
    await lead.press(page, text="It ships today.")
    assert [post.shown for post in talk.posts][2:] == ["It ships today."] * 2
    metrics = (await bot.call("GET", "/metrics")).said
    assert ("sayso_handovers 1.0" in metrics, "sayso_handovers_waiting 0.0" in metrics) == (True, True)

    assert "Handed back by Lead" in (await lead.press(page, button="", choice=1)).said
    late = await lead.visit(action, form | {"key": "later"})
    assert (late.status, "so nothing was sent" in late.said) == (409, True)
    assert "<dt>Handed over</dt><dd>1</dd>" in (await operator.visit("/console/figures")).said


async def post(bot, path, body, **headers):
    async with aiohttp.request("POST", bot.url + path, json=body, headers=AS_ADMIN | headers) as response:
        return await response.json()


async def test_a_programs_thread_is_handed_over_taken_answered_and_handed_back(bot):
    thread_id = await bot.ask("Hello")
    (request,) = (await post(bot, f"/v1/threads/{thread_id}/hand-over", {"note": "A regular"}))["requests"]
    assert (request["kind"], request["reply_owed"]) == ("handover", True)
    path = f"/v1/requests/{request['id']}/response"
    assert (await post(bot, path, {"decision": "take", "revision": 1}))["holder"][
        "name"
    ] == "The administrator"
    for _ in range(2):
        reply = {"decision": "reply", "revision": 1, "text": "Hi."}
        assert not (await post(bot, path, reply, **{"Idempotency-Key": "k"}))["reply_owed"]
    assert (await post(bot, path, {"decision": "answer", "revision": 1}))["status"] == "answered"
    assert [getattr(event, "text", "") for event in await bot.store.read(thread_id)].count("Hi.") == 1


async def test_fifty_at_once_each_get_a_card(bot):
    async def one(number):
        thread_id = await bot.ask(f"Hello {number}", settle=False)
        await bot.call("GET", f"/v1/threads/{thread_id}?wait=30")
        await post(bot, f"/v1/threads/{thread_id}/hand-over", {})
        return thread_id

    threads = await asyncio.gather(*map(one, range(50)))
    await bot.settle()
    assert len(bot.slack.messages(bot.slack.dm("ULEAD"))) == len(threads)
