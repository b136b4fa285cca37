"""Limits, stages, batches, undo and the halt, in the console."""

import re
from contextlib import AsyncExitStack

import pytest

from sayso import Approval, Limit
from sayso.adapters.http.console.urls import url_of
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from tests.support.model_server import Call
from tests.support.operated import AS_ADMIN, operated
from tests.support.shop import shop
from tests.support.workspace import brain

BATCH = Approval(by=["ULEAD"], batch=True)


def three_coupons(seen):
    return [Call("coupon", amount=amount) for amount in (11, 12, 13)] if len(seen) == 2 else brain(seen)


@pytest.fixture
async def start(tmp_path):
    async with AsyncExitStack() as stack:

        async def start(brain=brain, **options):
            given = []
            agent = shop(given.append, title="Give ${amount:g}", **options)
            bot = await stack.enter_async_context(operated(agent, tmp_path, brain=brain))
            bot.given = given
            return bot

        yield start


async def page(bot, path="/console"):
    await bot.settle()
    return (await bot.call("GET", path)).said


def first_form(html):
    """What a browser would send from the first card's first button, with every box left as it is."""
    hidden = re.findall(r'type="hidden" name="(\w+)" value="(.*?)"', html)
    return dict(reversed(hidden)) | dict.fromkeys(re.findall(r'name="(row-\w+)"', html), "on")


async def decide(bot, thread_id, form):
    response = await bot.call("POST", f"{url_of(thread_id)}/decide", **form)
    await bot.settle()
    return response


async def test_a_card_has_its_title_and_says_which_limit_asked(start):
    bot = await start(approval=Approval(when=False, by=["ULEAD"], limits=[Limit(10, of="amount", per="1d")]))
    await bot.ask("give $20")
    shown = await page(bot)
    assert all(
        words in shown for words in ("<h3>Give $20</h3>", "<dt>Amount", "limit of 10 in amount per day")
    )


async def test_a_staged_request_says_its_stage_and_why_the_administrator_has_no_vote(start):
    bot = await start(approval=Approval(by=["ULEAD"], then=[Approval(by=["ULEAD2"])]))
    thread = await bot.thread(await bot.ask("give $20"))
    shown = await page(bot)
    assert all(
        words in shown for words in ("Stage 1 of 2", "also need ULEAD2", "only named people may decide")
    )
    assert ">Approve<" not in shown
    form = {"request": thread.approvals.open[0].request.id, "revision": 1, "choice": 0}
    assert (await decide(bot, thread.id, form)).status == 409


async def test_a_batch_is_one_card_and_only_its_ticked_rows_run(start):
    bot = await start(three_coupons, approval=BATCH)
    thread_id = await bot.ask("three")
    shown = await page(bot)
    form = first_form(shown)
    rows = form["rows"].split()
    assert (shown.count("<article"), len(rows)) == (1, 3)
    unticked = {name: value for name, value in form.items() if not name.startswith("row-")}
    assert (await decide(bot, thread_id, unticked)).status == 400
    assert (await decide(bot, thread_id, form | {"rows": " ".join(rows[:2])})).status == 409
    assert bot.given == []
    del form[f"row-{rows[1]}"]
    await decide(bot, thread_id, form)
    assert bot.given == [11, 13]
    assert f"and its batch, except {rows[1]}" in await page(bot, url_of(thread_id))


async def test_a_form_that_lists_no_rows_decides_only_its_own_and_reject_all_decides_the_rest(start):
    bot = await start(three_coupons, approval=BATCH)
    thread_id = await bot.ask("three")
    form = first_form(await page(bot))
    await decide(bot, thread_id, {name: form[name] for name in ("request", "revision", "choice")})
    assert (bot.given, (await page(bot)).count('type="checkbox"')) == ([11], 2)
    await decide(bot, thread_id, form | {"choice": 1})
    assert (bot.given, (await bot.thread(thread_id)).status) == ([11], "done")


async def test_an_action_that_ran_unasked_is_no_open_request_and_is_undone_once(start):
    undone = []
    bot = await start(undo=lambda amount: undone.append(amount))
    path = url_of(await bot.ask("give $5"))
    assert "Nothing is waiting" in await page(bot)
    form = {"call": first_form(await page(bot, path))["call"]}
    assert (await bot.call("POST", f"{path}/undo", **form)).status == 303
    shown = await page(bot, path)
    assert ("It was undone" in shown, "Undo the action" in shown) == (True, False)
    assert ((await bot.call("POST", f"{path}/undo", **form)).status, undone) == (303, [5])


async def test_a_halt_is_on_every_page_with_what_it_holds_and_only_the_one_shown_is_lifted(start):
    bot = await start()
    assert (await bot.call("POST", "/console/halt", reason=" ")).status == 400
    await halting.halt(bot.runtime, ADMIN, "A bad deploy", settle=0)
    path = url_of(await bot.ask("give $5"))
    pages = [await page(bot, each) for each in ("/console/halt", path, "/console/threads", "/console")]
    assert all("All actions are halted." in shown and "A bad deploy" in shown for shown in pages)
    assert ("Give $5" in pages[0], "<li>Give $5</li>" in pages[1], ">held<" in pages[2]) == (True, True, True)

    form = first_form(pages[0])
    assert (await bot.call("POST", "/console/lift", halt="an earlier one")).status == 409
    forged = AS_ADMIN | {"Sec-Fetch-Site": "cross-site"}
    assert (await bot.call("POST", "/console/lift", headers=forged, **form)).status == 403
    assert await halting.current(bot.runtime)
    await bot.call("POST", "/console/lift", **form)
    await bot.settle(60)
    assert ("are halted" in await page(bot), bot.given) == (False, [5])
