"""The metrics token, and the limit on wrong tokens."""

import asyncio
from contextlib import asynccontextmanager
from datetime import UTC, datetime

from sayso.store.protocol import StoreUnavailable
from tests.support.operated import ADMIN_TOKEN, API_TOKEN, operated
from tests.support.shop import shop
from tests.support.sign_in import signed_in

METRICS_TOKEN = "metrics-token-0123456789"
SETTINGS = {"SAYSO_WRONG_TOKENS": "4", "SAYSO_METRICS_TOKEN": METRICS_TOKEN, "SAYSO_AUDITORS": "ULEAD"}


@asynccontextmanager
async def process(folder, **settings):
    async with operated(shop(), folder, **SETTINGS | settings) as bot:
        set_minute(bot, 1)
        yield bot


def set_minute(bot, minute):
    bot.runtime.now = lambda: datetime(2030, 1, 1, 0, minute, tzinfo=UTC)


async def send(bot, token, path="/v1/halt", *, forwarded=None):
    headers = {"X-Forwarded-For": forwarded} if forwarded else {}
    if path == "/console/sign-in":
        return await bot.call("POST", path, headers=headers, token=token)
    return await bot.call("GET", path, headers=headers | {"Authorization": f"Bearer {token}"})


async def status(*arguments, **options):
    return (await send(*arguments, **options)).status


async def test_the_metrics_token_opens_the_metrics_and_nothing_else(tmp_path):
    async with process(tmp_path) as bot:
        tokens = (METRICS_TOKEN, ADMIN_TOKEN, API_TOKEN)
        assert [await status(bot, token, "/metrics") for token in tokens] == [200, 200, 401]
        for path in ("/v1/halt", "/v1/threads", "/console", "/console/sign-in"):
            assert await status(bot, METRICS_TOKEN, path) == 401
    async with process(tmp_path, SAYSO_ADMIN_TOKEN="") as bot:
        assert "sayso_halted" in (await send(bot, METRICS_TOKEN, "/metrics")).said


async def test_guesses_count_together_at_every_door_of_every_process(tmp_path, redis_server):
    doors = ("/v1/halt", "/metrics", "/console", "/console/sign-in")
    shared = {"REDIS_URL": redis_server.url}
    async with process(tmp_path, **shared) as one, process(tmp_path, **shared) as other:
        auditor = await signed_in(one, "ULEAD")
        for bot, door in zip([one, other] * 2, doors, strict=True):
            assert await status(bot, f"guess at {door}", door) == 401
        for door in doors:
            for token in (ADMIN_TOKEN, "another guess"):
                refused = await send(one, token, door)
                assert (refused.status, refused.headers["Retry-After"]) == (429, "540")
                assert "SAYSO_WRONG_TOKENS" in refused.said
        assert (await one.call("GET", "/console/threads", headers=auditor)).status == 200
        assert (await one.call("GET", "/console", headers={})).status == 401
        set_minute(one, 10)
        assert await status(one, ADMIN_TOKEN) == 200


async def test_fifty_guesses_at_once_get_no_more_answers(tmp_path):
    async with process(tmp_path) as bot:
        statuses = await asyncio.gather(*(status(bot, f"guess {number}") for number in range(50)))
        assert sorted(statuses) == [401] * 4 + [429] * 46


async def test_a_program_that_repeats_an_old_token_locks_nobody_out(tmp_path):
    async with process(tmp_path) as bot:
        assert {await status(bot, "the old token") for _ in range(20)} == {401}
        assert await status(bot, API_TOKEN) == 200


async def test_on_heroku_each_client_has_its_own_count_whatever_it_claims(tmp_path, redis_server):
    async with process(tmp_path, DYNO="web.1", HOST="127.0.0.1", REDIS_URL=redis_server.url) as bot:
        for number in range(20):
            await send(bot, f"guess {number}", forwarded=f"198.51.100.{number}, 203.0.113.9:{number + 1}")
            await send(bot, f"guess {number}", forwarded=f"[2001:db8::{number}]:1")
            await send(bot, f"guess {number}", forwarded=f"192.0.2.{number}")
        clients = ("203.0.113.9", "::ffff:203.0.113.9", "2001:db8::ffff", "198.51.100.1")
        assert [await status(bot, API_TOKEN, forwarded=each) for each in clients] == [429, 429, 429, 200]


async def test_an_undeclared_proxys_clients_are_told_apart_but_a_forged_header_buys_little(tmp_path):
    async with process(tmp_path) as bot:
        for number in range(20):
            await send(bot, f"guess {number}", forwarded="203.0.113.9")
        assert await status(bot, API_TOKEN, forwarded="198.51.100.1") == 200
        statuses = [await status(bot, f"try {number}", forwarded=f"192.0.2.{number}") for number in range(20)]
        assert statuses == [401] * 8 + [429] * 12


async def test_while_the_store_is_down_right_tokens_work_and_wrong_ones_still_count(tmp_path, monkeypatch):
    async def down(*arguments, **options):
        raise StoreUnavailable

    async with process(tmp_path) as bot:
        for method in ("count", "totals"):
            monkeypatch.setattr(bot.store, method, down)
        assert await status(bot, API_TOKEN) == 200
        assert [await status(bot, f"guess {number}") for number in range(5)] == [401] * 4 + [429]
