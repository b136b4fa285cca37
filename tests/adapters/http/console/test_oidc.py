"""Signing in through a provider, with the test as the browser."""

import subprocess
import sys
import time
from contextlib import asynccontextmanager
from html import unescape

import aiohttp
import pytest
import pytest_asyncio
from joserfc import jwt
from joserfc.jwk import OctKey
from joserfc.util import json_b64encode
from yarl import URL

from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.checks import examine
from sayso.adapters.cli.doctor.sign_in import sign_in as doctors_check
from sayso.errors import SetupError
from sayso.store.catalogue import SESSIONS
from tests.support.oidc import (
    CLIENT_ID,
    CLIENT_SECRET,
    StrictProvider,
    independent_provider,
    new_key,
    settings_for,
)
from tests.support.operated import operated
from tests.support.shop import shop
from tests.support.sign_in import session_in, visitor

pytestmark = pytest.mark.asyncio(loop_scope="module")

TEAM, USER = "https://slack.com/team_id", "https://slack.com/user_id"


@asynccontextmanager
async def bot_of(issuer, folder, **settings):
    given = {"SAYSO_ADMIN_TOKEN": "", "SAYSO_OPERATORS": "olga@example.com, @sre", **settings_for(issuer)}
    async with operated(shop(), folder, **given | settings) as bot:
        yield bot


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def shared(tmp_path_factory):
    async with StrictProvider() as provider, bot_of(provider.issuer, tmp_path_factory.mktemp("oidc")) as bot:
        yield bot, provider


@pytest.fixture
def bot(shared):
    return shared[0]


@pytest.fixture
def provider(shared):
    before = dict(vars(shared[1]))
    yield shared[1]
    vars(shared[1]).update(before)


async def leave(bot, then="/console/spend", **form):
    """Go to the provider. Gives the path that it sends the browser back to, and the browser's cookie."""
    left = await bot.call("GET", f"/console/sign-in/provider?then={then}", headers={})
    method, url = "POST" if form else "GET", left.headers["Location"]
    async with aiohttp.request(method, url, data=form or None, allow_redirects=False) as answer:
        back = URL(answer.headers["Location"]).path_qs
    return back, {"Cookie": "; ".join(f"{name}={each.value}" for name, each in left.cookies.items())}


async def sign_in(bot, **options):
    back, cookie = await leave(bot, **options)
    return await bot.call("GET", back, headers=cookie)


async def who(bot, **options):
    found = await visitor(bot, session_in(bot, await sign_in(bot, **options)))
    return found.person.id, found.person.email, found.role


def refusal(response):
    assert "sayso_console" not in response.cookies
    return response.status, unescape(response.said).partition('role="alert">')[2].partition("<")[0]


async def test_an_independent_provider_signs_people_in(tmp_path):
    users = {
        "olga": {"email": "Olga@example.com", "email_verified": True, "name": "Olga"},
        "sam": {"email": "sam@example.com", "email_verified": True, "groups": ["SRE"]},
        "lee": {"email": "lead@example.com", "email_verified": True},
        "mallory": {"email": "olga@example.com"},
    }
    with independent_provider(**users) as issuer:
        async with bot_of(issuer, tmp_path) as bot:
            assert (await sign_in(bot, sub="olga")).headers["Location"] == "/console/spend"
            assert await who(bot, sub="olga") == ("olga@example.com", "olga@example.com", "operator")
            assert await who(bot, sub="sam") == ("sam@example.com", "sam@example.com", "operator")
            assert await who(bot, sub="lee") == ("ULEAD", "lead@example.com", "approver")
            assert "has not verified" in refusal(await sign_in(bot, sub="mallory"))[1]
            assert refusal(await sign_in(bot, action="deny"))[0] in (401, 403)


async def test_a_return_works_once_and_only_in_the_browser_that_left(bot, provider):
    (back, cookie), (other_back, other_cookie) = await leave(bot), await leave(bot, then="//example.com")
    renamed = {"Cookie": cookie["Cookie"].partition("=")[0] + "=" + other_cookie["Cookie"].partition("=")[2]}
    for headers in ({}, other_cookie, renamed):
        assert "another browser" in refusal(await bot.call("GET", back, headers=headers))[1]
    stolen = URL(other_back).update_query(code=URL((await leave(bot))[0]).query["code"]).path_qs
    assert "invalid_grant" in refusal(await bot.call("GET", stolen, headers=other_cookie))[1]

    two_tabs = {"Cookie": f"{cookie['Cookie']}; {other_cookie['Cookie']}"}
    assert (await bot.call("GET", back, headers=two_tabs)).headers["Location"] == "/console/spend"
    assert (await bot.call("GET", other_back, headers=two_tabs)).headers["Location"] == "/console"
    assert "invalid_grant" in refusal(await bot.call("GET", back, headers=cookie))[1]


@pytest.mark.parametrize(
    "claims",
    [
        *({name: None} for name in ("iss", "sub", "aud", "exp", "iat", "nonce")),
        {"iss": "https://other.example"},
        {"aud": "another-client"},
        {"aud": [CLIENT_ID, "another-client"]},
        {"azp": "another-client"},
        {"nonce": "another"},
        {"nonce": ""},
        {"exp": 1},
        {"exp": "never"},
        {"iat": 2**33},
        {"nbf": 2**33},
    ],
    ids=str,
)
async def test_a_token_with_a_wrong_claim_is_refused(bot, provider, claims):
    provider.claims = provider.claims | claims
    status, problem = refusal(await sign_in(bot))
    assert (status, "ID token is not valid" in problem) == (401, True)


@pytest.mark.parametrize(
    "sign",
    [
        lambda claims: jwt.encode({"alg": "ES256", "kid": "first"}, claims, new_key("first")),
        lambda claims: jwt.encode({"alg": "ES256", "kid": "unknown"}, claims, new_key("unknown")),
        lambda claims: jwt.encode({"alg": "HS256", "kid": "first"}, claims, OctKey.import_key(CLIENT_SECRET)),
        lambda claims: b".".join([json_b64encode({"alg": "none"}), json_b64encode(claims), b""]).decode(),
        lambda claims: b".".join([json_b64encode({"alg": []}), json_b64encode(claims), b""]).decode(),
        lambda claims: "no token \ud800",
    ],
)
async def test_a_token_that_the_provider_did_not_sign_is_refused(bot, provider, sign):
    provider.sign = sign
    assert "ID token is not valid" in refusal(await sign_in(bot))[1]


@pytest.mark.parametrize(
    "claims",
    [
        {"email_verified": False},
        {"email_verified": "false"},
        {"email_verified": None},
        {"email_verified": False, "xms_edov": True},
        {"email": None},
        {"email": "admin"},
        {"email": "ULEAD"},
        {"email": "schedule:a@example.com"},
        {"email": "a@far.example@example.com"},
        {"email": "\N{KELVIN SIGN}im@example.com"},
        {"email": ["lead@example.com"]},
    ],
    ids=ascii,
)
async def test_only_a_verified_address_counts(bot, provider, claims):
    provider.claims = provider.claims | claims
    assert refusal(await sign_in(bot))[0] == 403


async def test_providers_differences_are_taken_in_stride(bot, provider):
    lead, usual = ("ULEAD", "lead@example.com", "approver"), provider.claims
    for claims in (
        {"email_verified": "true"},
        {"email_verified": None, "xms_edov": True},
        {"aud": [CLIENT_ID, "an-api"], "azp": CLIENT_ID},
        {"iat": int(time.time()) + 30},
        {"name": 7, "groups": {"sre": True}},
    ):
        provider.claims = usual | claims
        assert await who(bot) == lead
    provider.key = new_key("rotated")
    provider.metadata = {"scopes_supported": ["openid", "groups"]}
    assert await who(bot) == lead
    assert provider.asked["scope"] == "openid email profile groups"


async def test_user_info_fills_in_a_thin_token_but_only_about_the_same_person(bot, provider):
    provider.claims = {"email": "olga@example.com"}
    provider.userinfo = {"sub": "1", "email": "lead@example.com", "email_verified": True, "groups": "sre"}
    assert await who(bot) == ("ULEAD", "lead@example.com", "operator")
    provider.userinfo = {"sub": "1", "email_verified": True}
    assert refusal(await sign_in(bot))[0] == 403
    provider.userinfo = {"sub": "2", "email": "olga@example.com", "email_verified": True}
    assert "someone else" in refusal(await sign_in(bot))[1]


async def test_a_session_is_kept_under_every_name_that_may_be_forgotten(bot, provider):
    await sign_in(bot)
    latest = max((await SESSIONS.all(bot.store)).values(), key=lambda session: session.expires)
    assert SESSIONS.owner.without(latest, ["ULEAD"]) is None


async def test_a_provider_that_is_down_gives_a_clear_page_and_stops_nothing(tmp_path, caplog):
    async with StrictProvider() as provider:
        provider.down = True
        async with bot_of(provider.issuer, tmp_path) as bot:
            status, problem = refusal(await bot.call("GET", "/console/sign-in/provider", headers={}))
            assert (status, "The provider answered 502" in problem, problem in caplog.text) == (
                503,
                True,
                True,
            )
            provider.down = False
            olga, (back, cookie) = session_in(bot, await sign_in(bot)), await leave(bot)
            await provider.__aexit__()
            assert "does not answer" in refusal(await bot.call("GET", back, headers=cookie))[1]
            assert await visitor(bot, olga)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({"issuer": "https://other.example"}, "calls itself https://other.example"),
        ({"authorization_endpoint": "javascript:alert(1)"}, "no usable authorization_endpoint"),
        ({"jwks_uri": None}, "no usable jwks_uri"),
    ],
)
async def test_a_wrong_discovery_document_is_named(bot, provider, metadata, cause):
    provider.metadata = metadata
    assert cause in refusal(await bot.call("GET", "/console/sign-in/provider", headers={}))[1]


async def test_sign_in_with_slack_takes_only_our_workspaces(tmp_path):
    async with (
        StrictProvider(like_slack=True) as slack,
        bot_of(slack.issuer, tmp_path, SLACK_MEMBER_TEAMS="EGRID") as bot,
    ):
        olga = {"email": "olga@example.com", "email_verified": True}
        slack.claims = olga | {TEAM: "TFOREIGN", USER: "ULEAD"}
        assert "another Slack workspace" in refusal(await sign_in(bot))[1]
        slack.claims = olga
        assert "names no workspace" in refusal(await sign_in(bot))[1]
        slack.claims = olga | {TEAM: bot.slack.team_id, USER: "admin"}
        assert "names no user" in refusal(await sign_in(bot))[1]

        slack.claims = olga | {TEAM: bot.slack.team_id, USER: "UBY", "email_verified": False}
        assert await who(bot) == ("UBY", None, "approver")
        slack.claims = olga | {TEAM: "TSISTER", "https://slack.com/enterprise_id": "EGRID", USER: "UOLGA"}
        assert await who(bot) == ("UOLGA", "olga@example.com", "operator")


async def test_a_wrong_secret_and_a_missing_setting_are_named(provider, tmp_path):
    async with bot_of(provider.issuer, tmp_path, SAYSO_OIDC_CLIENT_SECRET="a-wrong-secret") as bot:
        assert "(invalid_client)" in refusal(await sign_in(bot))[1]
    with pytest.raises(SetupError, match="SAYSO_OIDC_CLIENT_ID is not set"):
        async with bot_of(provider.issuer, tmp_path, SAYSO_OIDC_CLIENT_ID=""):
            pass


async def test_the_doctor_checks_the_settings_and_the_provider(provider, tmp_path):
    app = tmp_path / "app.py"
    app.write_text("from sayso import Agent\nagent = Agent('a')")

    async def said(**settings):
        given = settings_for(provider.issuer) | {"SAYSO_OPERATORS": "@sre, a@example.com"} | settings
        report = await examine(str(app), Settings.read(given), checks=[doctors_check])
        return "\n".join(f"{each.status}: {each.text}" for each in report["sign_in"])

    fine = await said(SAYSO_PUBLIC_URL="https://bot.example.com/")
    assert "https://bot.example.com/console/sign-in/callback" in fine
    assert {line.partition(":")[0] for line in fine.splitlines()} == {"ok", "skipped"}
    assert "set SAYSO_PUBLIC_URL" in await said()
    assert "failed: SAYSO_OIDC_CLIENT_SECRET is not set" in await said(SAYSO_OIDC_CLIENT_SECRET="")
    provider.down = True
    assert "failed: Nobody can sign in through SAYSO_OIDC_ISSUER. The provider answered 502" in await said()


async def test_the_library_is_not_imported_unless_a_provider_is_set():
    program = (
        "import sys, sayso.adapters.app.wiring as wiring; wiring.services();"
        "assert not {'joserfc', 'slack_sdk'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-P", "-c", program]).returncode == 0
