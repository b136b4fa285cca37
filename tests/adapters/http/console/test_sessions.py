"""Sessions, the admin's sign-in, and the role that a session has at each request."""

from functools import partial

import pytest
from aiohttp import web

from sayso.adapters.app import wiring
from sayso.adapters.app.roles import is_named, role_entries
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console import sessions
from sayso.adapters.http.console.routes import add_page, console
from sayso.adapters.http.console.visitors import visitor_of
from sayso.core.people import Person
from sayso.errors import SetupError
from sayso.runtime import halting
from sayso.store.catalogue import SESSIONS
from tests.support.operated import ADMIN_TOKEN, API_TOKEN, operated
from tests.support.shop import shop
from tests.support.sign_in import session_in, signed_in, visitor

ROLES = {"SAYSO_OPERATORS": "Olga@Example.com, @leads", "SAYSO_AUDITORS": "@audit.example, UGUEST"}


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path, EMAIL_MEMBERS="@staff.example", **ROLES) as bot:
        yield bot


async def sign_in(bot, token=ADMIN_TOKEN, *, headers=None, **form):
    return await bot.call("POST", "/console/sign-in", headers=headers or {}, token=token, **form)


async def status(bot, headers):
    return (await bot.call("GET", "/console/threads", headers=headers)).status


async def test_only_the_admin_token_signs_in_and_neither_cookie_nor_store_holds_it(bot):
    for wrong in ("", "wrong", API_TOKEN):
        response = await sign_in(bot, wrong)
        assert (response.status, dict(response.cookies)) == (401, {})

    response = await sign_in(bot, headers={"Origin": bot.url.replace("http", "https")})
    given, stored = response.cookies["sayso_console"], str(await SESSIONS.all(bot.store))
    assert [given[name] for name in ("httponly", "secure", "samesite")] == [True, True, "Lax"]
    assert ADMIN_TOKEN not in given.value + stored
    assert given.value not in stored


async def test_a_session_holds_in_every_process_until_it_is_signed_out_of_in_one(tmp_path, redis_server):
    process = partial(operated, shop(), tmp_path, REDIS_URL=redis_server.url)
    async with process() as bot, process() as second:
        mine, another = session_in(bot, await sign_in(bot)), session_in(bot, await sign_in(bot))
        assert await status(second, mine) == 200
        await bot.call("POST", "/console/sign-out", headers=mine)
        assert [await status(second, mine), await status(bot, mine), await status(bot, another)] == [
            401,
            401,
            200,
        ]


async def test_a_new_admin_token_ends_only_its_sessions_and_a_lost_role_is_gone_at_once(tmp_path):
    async with operated(shop(), tmp_path, **ROLES) as bot:
        admin, olga = session_in(bot, await sign_in(bot)), await signed_in(bot, "olga@example.com")
        assert [await status(bot, admin), await status(bot, olga)] == [200, 200]
    async with operated(shop(), tmp_path, SAYSO_ADMIN_TOKEN="a-new-token") as restarted:
        assert [await status(restarted, admin), await status(restarted, olga)] == [401, 403]


async def test_a_session_ends_after_twelve_hours_and_is_then_swept(bot):
    early = session_in(bot, await sign_in(bot))
    await bot.settle(11 * 3600)
    late = session_in(bot, await sign_in(bot))
    page = await bot.call("GET", "/console", headers=early)
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    await bot.settle(3600)
    assert await status(bot, early) == 401
    await sessions.sweep(bot.runtime)
    assert (len(await SESSIONS.all(bot.store)), await status(bot, late)) == (1, 200)


async def test_signing_in_leads_only_to_a_page_of_the_console(bot):
    assert (await sign_in(bot, then="/console/spend")).headers["Location"] == "/console/spend"
    for elsewhere in (
        "//example.com",
        "https://example.com/console",
        "/console\r\nX: y",
        "/consoled",
        "/console/\\",
    ):
        assert (await sign_in(bot, then=elsewhere)).headers["Location"] == "/console"


async def test_a_page_outside_the_console_can_ask_who_is_signed_in(tmp_path, monkeypatch):
    async def greet(request):
        return web.Response(text=f"{visitor_of(request).person.name} opened {request.match_info['id']}")

    def with_a_page(runtime, settings, http):
        add_page(http.app, "GET", "/private/{id}", greet)
        return console(runtime, settings, http)

    services = [with_a_page if each is console else each for each in wiring.services()]
    monkeypatch.setattr("tests.support.live.services", lambda: services)
    async with operated(shop(), tmp_path) as bot:
        asked = await bot.call("GET", "/private/7?a=b", headers={})
        assert (asked.status, 'name="then" value="/private/7?a=b"' in asked.said) == (401, True)
        back = await sign_in(bot, then="/private/7?a=b")
        assert (back.headers["Location"], back.cookies["sayso_console"]["path"]) == ("/private/7?a=b", "/")
        lead = await signed_in(bot, "lead@example.com")
        assert (await bot.call("GET", "/private/7", headers=lead)).said == "Lead opened 7"


async def test_who_each_person_is_and_their_role(bot):
    for who, groups, expected in [
        ("lead@example.com", [], ("ULEAD", "lead@example.com", True, "operator")),
        ("ULEAD2", [], ("ULEAD2", None, True, "operator")),
        ("UGUEST", [], ("UGUEST", None, True, "auditor")),
        ("requester@example.com", [], ("UASK", "requester@example.com", True, "approver")),
        ("olga@example.com", [], ("olga@example.com", "olga@example.com", True, "operator")),
        ("a@audit.example", [], ("a@audit.example", "a@audit.example", True, "auditor")),
        ("a@staff.example", [], ("a@staff.example", "a@staff.example", True, "approver")),
        ("a@far.example", [], ("a@far.example", "a@far.example", False, "approver")),
        ("a@far.example", ["Leads"], ("a@far.example", "a@far.example", True, "operator")),
    ]:
        found = await visitor(bot, await signed_in(bot, who, groups=groups))
        assert (found.person.id, found.person.email, found.person.is_member, found.role) == expected


async def test_someone_who_has_left_the_slack_group_cannot_act(bot):
    lead = await signed_in(bot, "lead@example.com")
    assert await status(bot, lead) == 200
    bot.slack.add_group("leads", ["ULEAD2"])
    assert (await bot.call("POST", "/console/halt", headers=lead, reason="Spite")).status == 403


async def test_a_deactivated_slack_account_is_signed_out(bot):
    bot.slack.users["UGUEST"].deleted = True
    assert await status(bot, await signed_in(bot, "UGUEST")) == 401


async def test_while_slack_is_down_an_operator_named_by_address_can_halt(bot):
    bot.slack.add_user("UOLGA", "Olga", email="olga@example.com")
    bot.slack.down = True
    lead, olga = await signed_in(bot, "lead@example.com"), await signed_in(bot, "olga@example.com")
    assert (await bot.call("POST", "/console/halt", headers=lead, reason="An incident")).status == 403
    assert (await bot.call("POST", "/console/halt", headers=olga, reason="An incident")).status == 303
    assert (await halting.current(bot.runtime)).by.email == "olga@example.com"


async def test_a_page_that_is_polled_does_not_use_up_slacks_rate_limits(tmp_path):
    async with operated(shop(), tmp_path, SAYSO_AUDITORS="@only-at-the-provider") as bot:
        for who in ("a@far.example", "lead@example.com"):
            headers = await signed_in(bot, who, groups=["only-at-the-provider"])
            await status(bot, headers)
            calls = len(bot.slack.calls)
            assert [await status(bot, headers) for _ in range(3)] == [200] * 3
            assert len(bot.slack.calls) == calls


@pytest.mark.parametrize(
    ("entries", "email", "claimed", "expected"),
    [
        ("@Example.com", "ann@example.com", [], True),
        ("@example.com", "ann@sub.example.com", [], False),
        ("@example.com", "ann@notexample.com", [], False),
        ("Platform Team, /ops", None, ["platform team"], True),
        (
            "@example.com, bo@example.com, U2",
            None,
            ["example.com", "@example.com", "bo@example.com", "U2"],
            False,
        ),
        ("ann@example.com", None, [], False),
    ],
)
def test_whom_an_entry_names(entries, email, claimed, expected):
    person = Person(id="ann@example.com", email=email)
    assert is_named(person, role_entries(entries), claimed=claimed) is expected


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"SAYSO_OPERATORS": "*"}, "SAYSO_OPERATORS is wrong"),
        ({"SAYSO_OPERATORS": "a@example.com b@example.com"}, "with commas between"),
        (
            {"SAYSO_AUDITORS": "example.com"},
            "SAYSO_AUDITORS is wrong: write 'example.com' as an address, @domain",
        ),
        ({"SAYSO_OIDC_ISSUER": "http://login.example.com"}, "must begin with https://"),
        ({"SAYSO_METRICS_TOKEN": "same", "SAYSO_ADMIN_TOKEN": "same"}, "another token too"),
    ],
)
def test_a_wrong_setting_is_named(settings, problem):
    with pytest.raises(SetupError, match=problem):
        Settings.read(settings)
