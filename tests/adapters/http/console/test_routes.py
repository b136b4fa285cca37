"""Every route of the console, with every role."""

import re

import pytest

from sayso.adapters.http.console.routes import CONSOLE
from sayso.adapters.http.console.urls import THREAD, url_of
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.oidc import StrictProvider, settings_for
from tests.support.operated import ADMIN_TOKEN, API_TOKEN, AS_ADMIN, operated
from tests.support.shop import shop
from tests.support.sign_in import signed_in

METRICS_TOKEN = "metrics-token-0123456789"
SETTINGS = {
    "SAYSO_OPERATORS": "olga@example.com",
    "SAYSO_AUDITORS": "@audit.example",
    "SAYSO_METRICS_TOKEN": METRICS_TOKEN,
    "SAYSO_PUBLIC_URL": "https://bot.example.com",
}
PEOPLE = {"approver": "lead@example.com", "auditor": "aud@audit.example", "operator": "olga@example.com"}
STRANGERS = {
    "nobody": {},
    "wrong token": {"Authorization": "Bearer wrong"},
    "API token": {"Authorization": f"Bearer {API_TOKEN}"},
    "metrics token": {"Authorization": f"Bearer {METRICS_TOKEN}"},
    "token as a cookie": {"Cookie": f"sayso_console={ADMIN_TOKEN}", "Sec-Fetch-Site": "same-origin"},
    "garbled cookie": {"Cookie": "sayso_console=é.é", "Sec-Fetch-Site": "same-origin"},
}
OPERATORS = {"operator", "admin"}
AUDITORS = {"auditor", *OPERATORS}
APPROVERS = {"approver", *AUDITORS}

OPEN_TO_ANYONE = {
    "GET /static/{name}",
    "POST /sign-in",
    "GET /sign-in/provider",
    "GET /sign-in/callback",
    "POST /sign-in/ask",
    "GET /sign-in/link",
    "POST /sign-in/link",
}
LETS_IN = {
    "POST /sign-out": APPROVERS,
    "GET ": APPROVERS,
    "GET /": APPROVERS,
    "GET /sign-in": APPROVERS,
    "GET /requests/{request}": APPROVERS,
    "GET /requests/{request}/edit": APPROVERS,
    "POST /requests/{request}/edit": APPROVERS,
    "POST THREAD/decide": APPROVERS,
    "POST THREAD/undo": OPERATORS,
    "POST THREAD/hand-over": OPERATORS,
    "GET /threads": AUDITORS,
    "GET /alive": APPROVERS,
    "GET /find": AUDITORS,
    "GET THREAD": AUDITORS,
    "POST THREAD/pause": OPERATORS,
    "POST THREAD/resume": OPERATORS,
    "POST THREAD/cancel": OPERATORS,
    "POST THREAD/fork": OPERATORS,
    "GET /halt": AUDITORS,
    "POST /halt": OPERATORS,
    "POST /lift": OPERATORS,
    "GET /spend": AUDITORS,
    "GET /decisions": AUDITORS,
    "GET /decisions.csv": AUDITORS,
    "GET /actions": AUDITORS,
    "GET /actions.csv": AUDITORS,
    "GET /figures": AUDITORS,
}
"""Whom each other route lets in. Add a new route here."""


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path, **SETTINGS) as bot:
        yield bot


def routes(bot):
    return {f"{each.method} {each.path.replace(THREAD, 'THREAD')}" for each in bot.app[CONSOLE].table}


async def headers_of(bot, who):
    return await signed_in(bot, PEOPLE[who]) if who in PEOPLE else STRANGERS.get(who, AS_ADMIN)


async def call(bot, route, who, thread):
    """Call a route with all that it might need to have an effect."""
    method, _, path = route.partition(" ")
    request = thread.approvals.open[0].request.id
    path = f"/console{path}".replace("/consoleTHREAD", url_of(thread.id))
    path = re.sub(r"\{.*?\}", request, path) + f"?token={ADMIN_TOKEN}"
    form = (
        {"request": request, "revision": "1", "choice": "0", "reason": "A test"} if method == "POST" else {}
    )
    return await bot.call(method, path, headers=await headers_of(bot, who), **form)


async def test_every_route_has_an_expectation(bot, tmp_path):
    async with (
        StrictProvider() as provider,
        operated(shop(), tmp_path / "other", **settings_for(provider.issuer)) as other,
    ):
        assert routes(bot) | routes(other) == OPEN_TO_ANYONE | LETS_IN.keys()


async def test_every_route_refuses_all_others_and_changes_nothing(bot):
    thread = await bot.thread(await bot.ask("give $20"))
    for route in routes(bot):
        for who in {*STRANGERS, *APPROVERS} - LETS_IN.get(route, APPROVERS):
            response = await call(bot, route, who, thread)
            assert "give $20" not in response.said, (route, who)
            assert "sayso_console" not in response.cookies, (route, who)
            if route not in OPEN_TO_ANYONE:
                assert response.status == (401 if who in STRANGERS else 403), (route, who)
    assert await bot.store.threads(limit=5) == [thread.id]
    assert (await bot.thread(thread.id)).seq == thread.seq
    assert await halting.current(bot.runtime) is None


@pytest.mark.parametrize("who", sorted(APPROVERS))
async def test_every_route_lets_its_roles_in(bot, who):
    thread = await bot.thread(await bot.ask("give $20"))
    for route in (route for route, roles in LETS_IN.items() if who in roles):
        response = await call(bot, route, who, thread)
        assert response.status not in (401, 500), route
        assert "That takes the role" not in response.said, route


@pytest.mark.parametrize("who", ["approver", "auditor"])
@pytest.mark.parametrize("halted", [False, True])
async def test_a_page_offers_only_what_the_role_may_use(bot, who, halted):
    thread = await bot.thread(await bot.ask("give $20"))
    if halted:
        await halting.halt(bot.runtime, ADMIN, "A private reason", via="console")
    for route in (route for route, roles in LETS_IN.items() if who in roles and route.startswith("GET")):
        page = (await call(bot, route, who, thread)).said.replace(url_of(thread.id), "/consoleTHREAD")
        offered = {
            ("POST " if 'method="post"' in tag else "GET ") + path
            for tag, path in re.findall(r'(<(?:a|form) [^>]*(?:href|action)="/console([^"?#]*)[^>]*>)', page)
        }
        assert [each for each in offered if who not in LETS_IN.get(each, APPROVERS)] == [], route
        assert who != "approver" or "A private reason" not in page, route


@pytest.mark.parametrize(
    "settings", [{}, {"SAYSO_OPERATORS": "ULEAD"}, {"SAYSO_PUBLIC_URL": "https://a.example"}]
)
async def test_with_no_way_to_sign_in_the_console_is_closed(tmp_path, settings):
    async with operated(shop(), tmp_path, SAYSO_ADMIN_TOKEN="", **settings) as bot:
        for route in OPEN_TO_ANYONE | LETS_IN.keys():
            method, _, path = route.replace("THREAD", "/threads/a:b:c").partition(" ")
            response = await bot.call(
                method, f"/console{path}", headers=await signed_in(bot, "ULEAD"), token=""
            )
            assert (response.status, "set SAYSO_ADMIN_TOKEN" in response.said) == (401, True)


async def test_a_form_from_another_site_does_nothing(bot):
    thread_id = await bot.ask("give $20")
    cookie = {"Cookie": (await headers_of(bot, "operator"))["Cookie"]}
    for headers in (
        cookie,
        cookie | {"Origin": "http://127.0.0.1:1"},
        cookie | {"Origin": "null"},
        cookie | {"Sec-Fetch-Site": "same-site"},
        AS_ADMIN | {"Sec-Fetch-Site": "cross-site"},  # As behind a proxy that adds the header.
    ):
        assert (await bot.call("POST", f"{url_of(thread_id)}/cancel", headers=headers)).status == 403
    assert (await bot.thread(thread_id)).status == "awaiting_human"

    await bot.call("POST", f"{url_of(thread_id)}/cancel", headers=cookie | {"Origin": bot.url})
    assert (await bot.thread(thread_id)).status == "cancelled"
