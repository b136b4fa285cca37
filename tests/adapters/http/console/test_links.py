"""Signing in by a link in a Slack DM."""

import asyncio
import re
from functools import partial

import pytest

from sayso.adapters.http.console import sessions
from sayso.store.catalogue import SIGN_IN_LINKS
from tests.support.operated import operated
from tests.support.shop import shop
from tests.support.sign_in import session_in, visitor

PUBLIC_URL = "https://bot.example.com"
SETTINGS = {"SAYSO_ADMIN_TOKEN": "", "SAYSO_OPERATORS": "@example.com", "SAYSO_PUBLIC_URL": PUBLIC_URL + "/"}


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path, **SETTINGS) as bot:
        yield bot


async def ask(bot, address="lead@example.com", *, headers=None, **form):
    response = await bot.call("POST", "/console/sign-in/ask", headers=headers or {}, address=address, **form)
    await asyncio.gather(*bot.runtime.host.background._tasks, return_exceptions=True)
    return response


def keys(bot, user="ULEAD"):
    texts = " ".join(message.text for message in bot.slack.messages(bot.slack.dm(user)))
    return re.findall(rf"<{PUBLIC_URL}/console/sign-in/link\?key=([\w-]+)>", texts)


async def use(bot, key):
    return await bot.call("POST", "/console/sign-in/link", headers={"Origin": PUBLIC_URL}, key=key)


async def test_a_link_survives_scanners_and_works_once_for_fifty_at_once(bot):
    await ask(bot, " Lead@Example.com ", then="/console/spend", headers={"Host": "elsewhere.example"})
    (key,) = keys(bot)
    assert key[-64:] not in str(await SIGN_IN_LINKS.all(bot.store))
    for method in ("HEAD", "GET", "GET"):
        opened = await bot.call(method, f"/console/sign-in/link?key={key}", headers={})
        assert (opened.status, dict(opened.cookies)) == (200, {})
    assert "This link is for <strong><bdi>Lead<" in opened.said

    answers = await asyncio.gather(*(use(bot, key) for _ in range(50)))
    assert sorted(each.status for each in answers) == [303] + [401] * 49
    won = min(answers, key=lambda each: each.status)
    found = await visitor(bot, session_in(bot, won))
    assert (found.person.names, found.role) == ({"ULEAD", "lead@example.com"}, "operator")
    assert (won.headers["Location"], won.cookies["sayso_console"]["secure"]) == ("/console/spend", True)


async def test_a_link_works_once_across_processes(tmp_path, redis_server):
    process = partial(operated, shop(), tmp_path, REDIS_URL=redis_server.url, **SETTINGS)
    async with process() as one, process() as other:
        await ask(one)
        answers = await asyncio.gather(*(use(each, keys(one)[0]) for each in [one, other] * 25))
    assert sorted(each.status for each in answers) == [303] + [401] * 49


async def test_a_link_that_is_altered_old_or_posted_from_elsewhere_does_nothing(bot):
    await ask(bot)
    await ask(bot, "requester@example.com")
    (key,) = keys(bot)
    for wrong in ("", "é", key[:-1], key.replace("ULEAD", "UASK"), key[:-64] + "0" * 64):
        assert (await use(bot, wrong)).status == 401
    foreign = await bot.call(
        "POST", "/console/sign-in/link", headers={"Sec-Fetch-Site": "cross-site"}, key=key
    )
    assert foreign.status == 403
    await bot.settle(600)
    assert "has expired" in (await use(bot, key)).said
    await sessions.sweep(bot.runtime)
    assert len(await SIGN_IN_LINKS.all(bot.store)) == 2
    await bot.settle(86_400)
    await sessions.sweep(bot.runtime)
    assert await SIGN_IN_LINKS.all(bot.store) == {}


async def test_the_page_does_not_say_who_exists_and_only_our_own_people_get_a_link(bot):
    bot.slack.add_user("UFAR", "Far", email="far@example.com", team_id="TOTHER")
    bot.slack.add_user("UTYPED", "Typed", email="typed@example.com", email_confirmed=False)
    pages = set()
    for address in (f"{name}@example.com" for name in ("lead", "nobody", "far", "typed")):
        response = await ask(bot, address)
        pages.add((response.status, response.said.replace(address, "")))
    assert len(pages) == 1
    assert [call.arguments["channel"] for call in bot.slack.calls if call.method == "chat.postMessage"] == [
        "ULEAD"
    ]
    assert (await ask(bot, "ULEAD")).status == 400


async def test_a_stranger_can_neither_flood_a_dm_nor_keep_its_owner_out(bot):
    await asyncio.gather(*(ask(bot) for _ in range(50)))
    await bot.settle(3600)
    await ask(bot)
    assert len(keys(bot)) == 3

    await bot.slack.open_home("ULEAD")
    await bot.slack.click(
        "ULEAD", await bot.slack.until(lambda: bot.slack.home("ULEAD")), "Sign in to the console"
    )
    (key,) = await bot.slack.until(lambda: keys(bot)[3:])
    assert (await use(bot, key)).status == 303
    await ask(bot)
    assert len(keys(bot)) == 5


async def test_a_link_that_slack_did_not_take_is_not_counted(bot):
    bot.slack.fail("chat.postMessage", "channel_not_found", times=3)
    for _ in range(4):
        await ask(bot)
    assert len(keys(bot)) == 1


async def test_one_client_can_ask_for_only_so_many_addresses(bot):
    now = bot.runtime.now()
    bot.runtime.now = lambda: now
    statuses = [(await ask(bot, f"{number}@example.com")).status for number in range(22)]
    assert statuses == [200] * 20 + [429] * 2


async def test_a_reply_under_the_link_does_not_bring_it_into_a_thread(bot):
    await ask(bot)
    (message,), (key,) = bot.slack.messages(bot.slack.dm("ULEAD")), keys(bot)
    await bot.slack.say("ULEAD", message.channel, f"What is {key}?", thread_ts=message.ts)
    await bot.settle()
    log = " ".join(await bot.store.texts(f"slack:{message.channel}:{message.ts}"))
    assert ("Sign in to the Sayso console" in log, key[-64:] in log) == (True, False)
