import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.routes import Console
from sayso.adapters.http.console.urls import url_of
from tests.support.operated import ADMIN_TOKEN, API_TOKEN, AS_ADMIN, NOT_AS_ADMIN, operated
from tests.support.shop import shop

OPEN_TO_ANYONE = {("GET", "/console/static/{name}"), ("POST", "/console/sign-in")}


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path) as bot:
        yield bot


def routes(bot):
    return {(route.method, route.path) for route in Console(bot.runtime, Settings()).routes()}


async def sign_in(bot, token=ADMIN_TOKEN, *, headers=None, **form):
    return await bot.call("POST", "/console/sign-in", headers=headers or {}, token=token, **form)


async def cookie(bot, token=ADMIN_TOKEN):
    return {"Cookie": f"sayso_console={(await sign_in(bot, token)).cookies['sayso_console'].value}"}


async def test_every_route_refuses_a_missing_or_wrong_token_and_changes_nothing(bot):
    thread = await bot.thread(await bot.ask("give $20"))
    form = {"request": thread.approvals.open[0].request.id, "revision": "1", "choice": "0"}
    forged = [
        {"Cookie": f"sayso_console={value}", "Origin": bot.url} for value in (ADMIN_TOKEN, "a" * 43, "é.é")
    ]
    for method, path in routes(bot) - OPEN_TO_ANYONE:
        path = path.replace("{request}", form["request"])
        path = path.replace("/console/threads/{id:[^/]+}", url_of(thread.id)) + f"?token={ADMIN_TOKEN}"
        for headers in (*NOT_AS_ADMIN, *forged):
            response = await bot.call(method, path, headers=headers, **form if method == "POST" else {})
            assert (response.status, "give $20" in response.said) == (401, False), (path, headers)
    assert await bot.store.threads(limit=5) == [thread.id]
    assert (await bot.thread(thread.id)).seq == thread.seq


async def test_without_an_admin_token_every_route_is_closed(tmp_path):
    async with operated(shop(), tmp_path, SAYSO_ADMIN_TOKEN="") as bot:
        for method, path in routes(bot):
            response = await bot.call(
                method, path.replace("{id:[^/]+}", "a:b:c").replace("{request}", "a"), token=""
            )
            assert (response.status, "set SAYSO_ADMIN_TOKEN" in response.said) == (401, True)


async def test_only_the_admin_token_signs_in_and_the_cookie_does_not_hold_it(bot):
    for wrong in ("", "wrong", API_TOKEN):
        response = await sign_in(bot, wrong)
        assert (response.status, dict(response.cookies)) == (401, {})

    given = (await sign_in(bot, headers={"Origin": bot.url.replace("http", "https")})).cookies[
        "sayso_console"
    ]
    assert ADMIN_TOKEN not in given.value
    assert [given[name] for name in ("httponly", "secure", "samesite", "path")] == [
        True,
        True,
        "Lax",
        "/console",
    ]


async def test_a_sign_in_ends_after_twelve_hours_or_with_a_new_token(bot, tmp_path):
    signed_in = await cookie(bot)
    async with operated(shop(), tmp_path / "other", SAYSO_ADMIN_TOKEN="a-new-token") as rotated:
        assert (await rotated.call("GET", "/console", headers=signed_in)).status == 401
    await bot.settle(11 * 3600)
    page = await bot.call("GET", "/console", headers=signed_in)
    assert page.status == 200
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
    await bot.settle(3600)
    assert (await bot.call("GET", "/console", headers=signed_in)).status == 401


async def test_signing_in_leads_only_to_a_page_of_the_console(bot):
    assert (await sign_in(bot, then="/console/spend")).headers["Location"] == "/console/spend"
    for elsewhere in ("//example.com", "https://example.com/console", "/console\r\nX: y", "/consoled"):
        assert (await sign_in(bot, then=elsewhere)).headers["Location"] == "/console"


async def test_a_form_from_another_site_does_nothing(bot):
    thread_id, signed_in = await bot.ask("give $20"), await cookie(bot)
    for headers in (
        signed_in,
        signed_in | {"Origin": "http://127.0.0.1:1"},
        signed_in | {"Origin": "null"},
        signed_in | {"Sec-Fetch-Site": "same-site"},
        AS_ADMIN | {"Sec-Fetch-Site": "cross-site"},  # As behind a proxy that adds the header.
    ):
        assert (await bot.call("POST", f"{url_of(thread_id)}/cancel", headers=headers)).status == 403
    assert (await bot.thread(thread_id)).status == "awaiting_human"

    await bot.call("POST", f"{url_of(thread_id)}/cancel", headers=signed_in | {"Origin": bot.url})
    assert (await bot.thread(thread_id)).status == "cancelled"
