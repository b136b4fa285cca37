"""The last release runs as a real process, and today's code follows it or runs beside it, in this one."""

import asyncio
import logging
import os
import runpy
import shutil
from pathlib import Path

import aiohttp
import pytest
from typer.testing import CliRunner

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import dispatch
from sayso.adapters.cli.doctor.store import halt as check_halt
from sayso.adapters.cli.main import app as commands
from sayso.channels.protocol import Author
from sayso.core.people import CONSOLE, Person
from sayso.runtime import operations
from sayso.store.threads import recent
from tests.frozen.channels.app import brain
from tests.support.deployment import Deployment
from tests.support.live import live
from tests.support.workspace import Conversation

TOKEN = "the-operators-own-token"


@pytest.fixture
async def old(request, last_release, tmp_path, slack, model):
    redis = request.getfixturevalue("redis_server") if request.param == "redis" else None
    slack.deadline, model.brain = 60, brain
    deployment = Deployment(last_release / "sayso", tmp_path, slack, model, redis)
    deployment.over_http()
    shutil.copy(Path(__file__).with_name("app.py"), tmp_path)
    yield deployment
    await deployment.close()
    assert model.refusals == []


def today(old):
    """Start today's code on the same app and store. Slack now sends its events there."""
    agent, url = runpy.run_path(str(old.folder / "app.py"))["agent"], old.env.get("REDIS_URL", "")
    return live(agent, old.slack, old.model, old.folder / ".sayso", REDIS_URL=url, SAYSO_ADMIN_TOKEN=TOKEN)


async def stop(process):
    process.terminate()
    assert await process.wait() == 0


@pytest.mark.parametrize("old", ["sqlite", "redis"], indirect=True)
async def test_the_requests_that_it_left_open_are_finished_from_its_cards(old, slack):
    process = await old.start()
    talks = [await Conversation.start(slack, text) for text in ("coupon $20", "refund $30", "Ask the lead.")]
    coupon, refund, question = talks
    cards = [(await talk.card()).snapshot() for talk in (coupon, refund)]
    asked = (await question.card("Answer")).snapshot()
    assert await slack.click("ULEAD", cards[1], "Approve")
    await refund.shows("1 of 2")
    await stop(process)

    async with today(old) as bot:

        async def click(user, card, label="Approve"):
            assert await slack.click(user, card, label)
            await bot.settle()

        await click("ULEAD", cards[1])
        assert old.ledger == [], "The vote that the old release counted is not counted again."
        for card in cards * 2:
            await click("ULEAD2", card)
        await click("ULEAD", asked, "Answer")
        await slack.until(lambda: slack.modal("ULEAD"))
        assert await slack.submit("ULEAD", answer="Green")
        await bot.settle(3600)

    assert old.ledger == [(20, os.getpid()), (30, os.getpid())]
    for talk, card, result in zip(talks, [*cards, asked], ["gave 20", "gave 30", "Green"], strict=True):
        decided, answer = talk.posts
        assert (decided.ts, decided.buttons) == (card.ts, [])
        assert answer.shown.startswith(f"Result: {result}")


@pytest.mark.parametrize("old", ["redis"], indirect=True)
async def test_an_old_worker_leaves_what_it_cannot_read_and_is_named_by_a_halt(old, slack, monkeypatch):
    monkeypatch.chdir(old.folder)
    monkeypatch.setattr(logging.root, "handlers", [])  # A command replaces them.
    environment = {"REDIS_URL": old.redis.url}
    settings = Settings.read(environment)

    async def halt(*words):
        return await asyncio.to_thread(CliRunner().invoke, commands, ["halt", *words], env=environment)

    async def warnings():
        """What `sayso halt`, `sayso doctor` and the console say."""
        headers = {"Authorization": f"Bearer {TOKEN}"}
        async with aiohttp.request("GET", f"{bot.url}/console/halt", headers=headers) as page:
            found = [finding.text async for finding in check_halt(None, settings)]
            return [str((await halt("--status")).exception), str(found), await page.text()]

    async with today(old) as bot:
        begun_today = await Conversation.start(slack, "coupon $10")
        await bot.settle()
        # From here on, today's code only stores events, and the old process is the one worker.
        bot.runtime.hint, slack.request_url = lambda _: None, f"{old.url}/slack/events"
        process = await old.start()
        voted_today, all_old = [await Conversation.start(slack, f"coupon ${n}") for n in (20, 30)]
        await voted_today.card()
        await all_old.card()

        slack.request_url = f"{bot.url}/slack/events"
        assert await slack.click("ULEAD", await begun_today.card(), "Approve")
        # A worker must look up the groups of someone who votes in the console, and an old one would not.
        lead = Author(Person(id="ULEAD", is_member=True), ("@leads",))
        (asked,) = (await recent(bot.runtime.store, voted_today.id)).approvals.open
        await operations.decide(
            bot.runtime, voted_today.id, *asked.request.key, "approve", voter=lead, via=CONSOLE
        )
        for talk in (begun_today, voted_today):
            refusal = f"{talk.id}: postponed for 1 s. This release cannot read event"
            await slack.until(lambda refusal=refusal: refusal in old.logs)

        assert (await halt("--reason", "An incident")).exit_code == 1
        assert [f"#{process.pid}." in said for said in await warnings()] == [True] * 3
        assert await slack.click("ULEAD", await all_old.card(), "Approve")
        await all_old.shows("gave 30")
        assert old.ledger == [(30, process.pid)], "An old worker runs actions during a halt."

        await stop(process)
        async with dispatch(bot.runtime, settings, bot.worker):
            await slack.until(lambda: old.redis.client.zcard("sayso-hints:workers") == 1)
            assert ["earlier release" in said for said in await warnings()] == [False] * 3
            await bot.settle(3600)
            assert old.coupons == [30]
            assert (await halt("--lift")).exit_code == 0
            await bot.settle()
            await begun_today.shows("gave 10")
            await voted_today.shows("gave 20")
    assert sorted(old.ledger) == [(10, os.getpid()), (20, os.getpid()), (30, process.pid)]
