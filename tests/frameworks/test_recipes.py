"""The recipes in examples/frameworks, on the real libraries and a real server: `make frameworks`."""

import asyncio
import json
import shutil
import sys
from asyncio.subprocess import PIPE

import pytest

from sayso import Approval, Bot, Caller
from tests.frameworks.app import FRAMEWORKS, PAUSED, TOKEN, OpenAiAgents
from tests.support.live import live
from tests.support.paths import ROOT
from tests.support.workspace import CHANNEL

REFUNDS = Approval(by="@leads", post_to="#support", when=lambda usd: usd > 10, editable=["usd"])
A, B, SMALL = {"order": "A1001", "usd": 50}, {"order": "B1002", "usd": 70}, {"order": "C1003", "usd": 5}


@pytest.fixture
async def bot(slack, model, tmp_path):
    gate = Bot(policies={"refunds": REFUNDS}, callers=[Caller("agent", token=TOKEN, policies=["refunds"])])
    async with live(gate, slack, model, tmp_path / "server") as bot:
        yield bot
        bot.runtime.stopping = True


@pytest.fixture(params=FRAMEWORKS)
def paused(request, bot, tmp_path):
    """Start a run whose model makes these calls, a list for each turn."""

    async def paused(*turns, name="run"):
        app = FRAMEWORKS[request.param](tmp_path / name, bot.url)
        app.folder.mkdir()
        (app.folder / "ledger").touch()
        (app.folder / "script.json").write_text(json.dumps(turns))
        assert await app.start() == PAUSED
        return app

    return paused


def ledger(app):
    return sorted((app.folder / "ledger").read_text().splitlines())


async def card(slack, call):
    def find():
        return [m for m in slack.messages(CHANNEL) if "Approve" in m.buttons and call["order"] in m.shown]

    return (await slack.until(find, 60))[0]


async def approved(bot, slack, app, call):
    resuming = asyncio.create_task(app.resume())
    await slack.click("ULEAD", await card(slack, call), "Approve")
    await bot.settle()
    return await resuming


async def test_one_turn_is_approved_rejected_and_let_through_call_by_call(paused, slack):
    app = await paused([A, B, SMALL])
    resuming = asyncio.create_task(app.resume())
    first, second = await card(slack, A), await card(slack, B)
    await slack.click("ULEAD", second, "Reject")
    assert await slack.submit("ULEAD", reason="It was delivered.")
    assert ledger(app) == []
    await slack.click("ULEAD", first, "Approve")
    assert "The request was rejected. It was delivered." in await resuming
    assert (ledger(app), len(slack.messages(CHANNEL))) == (["A1001 50", "C1003 5"], 2)


async def test_an_edit_is_applied_or_not_offered(paused, bot, slack):
    app = await paused([A])
    resuming, shown = asyncio.create_task(app.resume()), await card(slack, A)
    can_edit = not isinstance(app, OpenAiAgents)
    assert ("Edit" in shown.buttons) == can_edit
    if can_edit:
        await slack.click("ULEAD", shown, "Edit")
        assert await slack.submit("ULEAD", usd="20")
        await bot.settle()
    await slack.click("ULEAD", await card(slack, A), "Approve")
    await resuming
    assert ledger(app) == ["A1001 20" if can_edit else "A1001 50"]


async def test_an_expiry_is_a_refusal(paused, bot, slack):
    app = await paused([A])
    resuming = asyncio.create_task(app.resume())
    await card(slack, A)
    await bot.settle(8 * 86_400)
    assert ("The request was expired." in await resuming, ledger(app)) == (True, [])


async def test_a_repeated_resume_asks_once_even_in_a_new_process(paused, bot, slack):
    app = await paused([A])
    before = shutil.copy(app.saved, app.folder / "before")
    abandoned, shown = asyncio.create_task(app.resume()), await card(slack, A)
    abandoned.cancel()
    await asyncio.wait([abandoned])
    command = sys.executable, "-m", "tests.frameworks.app", type(app).__name__, app.folder, bot.url
    process = await asyncio.create_subprocess_exec(*command, cwd=ROOT, stdout=PIPE)
    await slack.click("ULEAD", shown, "Approve")
    assert (await process.communicate())[0].endswith(b"Refunded 50.\n")
    assert ledger(app) == ["A1001 50"]
    shutil.copy(before, app.saved)
    assert await app.resume() == "Refunded 50."
    # The framework runs the tool again, as the manual warns.
    assert (len(slack.messages(CHANNEL)), ledger(app)) == (1, ["A1001 50"] * 2)


async def test_the_same_call_in_another_turn_or_run_asks_again(paused, bot, slack):
    first, second = await paused([A], [A]), await paused([A], name="other")
    assert await approved(bot, slack, first, A) == PAUSED
    assert await approved(bot, slack, first, A) == "Refunded 50. Refunded 50."
    assert await approved(bot, slack, second, A) == "Refunded 50."
    assert len(slack.messages(CHANNEL)) == 3
