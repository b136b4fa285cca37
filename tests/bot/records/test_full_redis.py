"""Erasing is how a full Redis gets room, so it must not need any."""

import asyncio
import secrets
from datetime import timedelta

import pytest

from sayso import Bot
from sayso.adapters.app.background import retention_job
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import dispatch, open_runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import StoreUnavailable
from tests.support.mcp_client import until


@pytest.mark.parametrize("keys", [["SAYSO_ENCRYPTION_KEY"], ["SAYSO_ENCRYPTION_KEY", "SAYSO_AUDIT_KEY"]])
async def test_forget_works_and_a_new_process_starts_and_applies_retention(site, redis_server, keys):
    env = {"REDIS_URL": redis_server.url} | {key: secrets.token_hex(32) for key in keys}
    await site.start(site.shop(agent={"memory": True}), **env)
    dm = site.slack.dm("UASK")
    for text in ("one", "two", "three"):
        await site.slack.say("UASK", dm, text)
        await site.bot.settle()
    first, *others = await site.store.every_thread()
    await site.ask('do remember {"text": "likes tea"}', by="ULEAD")
    bot = Bot(site.shop())
    settings = Settings.read(site.env | {"SAYSO_RETENTION": "1d", "SAYSO_ARCHIVE": "archive"})

    redis_server.client.config_set("maxmemory", 1)
    redis_server.client.script_flush()
    with pytest.raises(StoreUnavailable, match="memory"):
        await site.store.put("anything", "")
    await site.run("threads", "export", "all.jsonl.gz")
    await site.run("threads", "forget", first, "--yes")
    assert (await site.json("threads", "forget", "--person", "ULEAD", "--yes"))["memories"] == 1
    assert await site.store.every_thread() == others
    assert first not in await site.store.get(f"slack:dm:{dm}")

    async with open_runtime(bot, settings, model=object(), serving=True) as runtime:
        runtime.now = lambda: site.bot.runtime.now() + timedelta(days=2)
        async with dispatch(runtime, settings, Worker(runtime)), retention_job(runtime, settings, None):
            await until(lambda: not redis_server.client.keys("*:value:slack:*"))
    assert await site.store.every_thread() == []
    assert len(await asyncio.to_thread(list, settings.archive.iterdir())) == 1
    if "SAYSO_AUDIT_KEY" in keys:
        assert (await site.json("audit", "--verify", "--json"))["erased_threads"] == 4
