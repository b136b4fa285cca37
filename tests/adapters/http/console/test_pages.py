import html
import re
from datetime import UTC, datetime, timedelta

import pytest

from sayso import Approval
from sayso.adapters.http.console import requests, search, threads
from sayso.adapters.http.console.spend import Day, Spending
from sayso.adapters.http.console.templates import format_duration
from sayso.adapters.http.console.urls import url_of
from sayso.core.events import Resumed
from sayso.runtime.direct import ADMIN
from tests.support.operated import operated
from tests.support.shop import shop


@pytest.fixture
async def bot(tmp_path):
    async with operated(shop(), tmp_path) as bot:
        yield bot


async def press(bot, thread_id, choice, **form):
    *_, (request, revision) = (await bot.thread(thread_id)).approvals.requests
    form = {"request": request, "revision": revision, "choice": choice} | form
    return await bot.call("POST", f"{url_of(thread_id)}/decide", **form)


async def listed(bot, path):
    """The threads that each page links to, following "Next page" to the end."""
    page = (await bot.call("GET", path)).said
    more = re.search(r'rel="next" href="(.*?)"', page)
    rest = await listed(bot, html.unescape(more[1])) if more else []
    return [re.findall(r'href="/console/threads/api:threads:(\d+)"', page), *rest]


@pytest.mark.parametrize("on_redis", [False, True])
async def test_threads_and_requests_come_a_page_at_a_time(tmp_path, request, monkeypatch, on_redis):
    for module in (requests, search):
        monkeypatch.setattr(module, "PAGE_SIZE", 2)
    url = request.getfixturevalue("redis_server").url if on_redis else ""
    async with operated(shop(), tmp_path, REDIS_URL=url) as bot:
        for text in ("give $20", "hello", "give $30", "give $40"):
            await bot.ask(text)
        assert await listed(bot, "/console/threads") == [["4", "3"], ["2", "1"]]
        assert await listed(bot, "/console/threads?status=awaiting_human") == [["4", "3"], ["1"]]
        assert await listed(bot, "/console/threads?status=failed") == [[]]
        assert await listed(bot, "/console") == [["1", "3"], ["4"]]


async def test_the_timeline_says_how_long_a_request_waited_and_pages_back(bot, monkeypatch):
    thread_id = await bot.ask("give $20")
    await bot.settle(3 * 3600)
    await press(bot, thread_id, 0)
    thread = await bot.thread(thread_id)
    page = (await bot.call("GET", url_of(thread_id))).said
    took = dict(re.findall(r'"type">(\w+)</span>\s*<span class="when">\s*<span class="took">(.*?)<', page))
    assert took["request_closed"] == "3 h"
    assert {"model_replied", "tool_finished", "message_sent"} < set(took)
    assert f'id="cost">${thread.runs.spend.usd:.4f}<' in page

    monkeypatch.setattr(threads, "_EVENTS_SHOWN", 3)
    page = (await bot.call("GET", f"{url_of(thread_id)}?until=5")).said
    assert re.findall(r'"seq">(\d+)', page) == ["3", "4", "5"]
    assert '?until=2">Earlier events' in page


async def test_the_administrator_is_one_vote_of_a_quorum(tmp_path):
    async with operated(shop(approval=Approval(by=["@leads"], quorum=2)), tmp_path) as bot:
        thread_id = await bot.ask("give $20")
        assert (await press(bot, thread_id, 0)).status == 303
        assert (await press(bot, thread_id, 0)).status == 303
        page = (await bot.call("GET", "/console")).said
    assert "1 of 2 approvals" in page
    assert "Your response is recorded" in page


async def test_a_call_in_doubt_can_be_confirmed(tmp_path):
    async with operated(shop(lambda amount: 1 / 0), tmp_path, SAYSO_APPROVERS="ULEAD") as bot:
        thread_id = await bot.ask("give $5")
        assert ">It happened</button>" in (await bot.call("GET", "/console")).said
        await press(bot, thread_id, 0)
        (call,) = (await bot.thread(thread_id)).calls.by_id.values()
    assert call.outcome.status == "confirmed"


async def test_a_fork_sent_twice_makes_one_copy(bot):
    path = f"{url_of(await bot.ask('give $20'))}/fork"
    first, second = [await bot.call("POST", path, name="once", at="2") for _ in range(2)]
    copy = first.headers["Location"].rpartition("/")[2]
    assert second.headers["Location"] == url_of(copy)
    assert [event.type for event in await bot.store.read(copy)][1:3] == ["admitted", "forked"]


async def test_bad_input_is_refused_in_words_and_changes_nothing(bot):
    thread = await bot.thread(await bot.ask("give $20"))
    here, asked = url_of(thread.id), {"request": thread.approvals.open[0].request.id}
    for method, path, form, status, words in [
        ("GET", "/console/threads/nothing", {}, 404, "There is no thread nothing"),
        ("GET", "/console/threads/%00%ff", {}, 404, "There is no thread"),
        ("GET", "/console/threads?status=lost", {}, 400, "Choose from running"),
        ("GET", "/console/threads?after=nan~x", {}, 404, "not a cursor"),
        ("GET", "/console/static/..%2Faccess.py", {}, 404, "Not Found"),
        ("GET", f"{here}?until=-1", {}, 400, "whole number"),
        ("POST", f"{here}/resume", {}, 409, "only a paused one"),
        ("POST", f"{here}/fork", {"at": "999"}, 404, "no such event"),
        ("POST", f"{here}/pause", {"reason": "x" * 1_000_001}, 413, "SAYSO_HTTP_BODY_BYTES"),
        ("POST", f"{here}/decide", asked, 400, "whole number"),
        ("POST", f"{here}/decide", asked | {"revision": 2, "choice": 0}, 404, "no such request"),
        ("POST", f"{here}/decide", asked | {"revision": 1, "choice": -1}, 404, "no such button"),
    ]:
        response = await bot.call(method, path, **form)
        assert (response.status, words in response.said) == (status, True), path
    assert (await bot.thread(thread.id)).seq == thread.seq


async def test_a_thread_is_found_by_its_id_or_by_that_of_its_request(bot):
    thread = await bot.thread(await bot.ask("give $20"))
    for wanted in (thread.id, thread.approvals.open[0].request.id):
        assert (await bot.call("GET", f"/console/find?id={wanted}")).headers["Location"] == url_of(thread.id)


async def test_a_thread_of_a_newer_release_hides_no_other(bot):
    newer, _ = await bot.ask("give $20"), await bot.ask("give $30")
    await bot.store.append(newer, [Resumed(id="new", author=ADMIN).model_copy(update={"v": 2})])
    for path in ("/console", "/console/threads"):
        page = (await bot.call("GET", path)).said
        assert "newer release" in page
        assert "give $30" in page
    assert "upgrade" in (await bot.call("GET", url_of(newer))).said


async def test_spend_is_drawn_for_the_day_on_which_it_was_made(bot):
    bot.model.usage = (1_000_000, 0)
    await bot.ask("hello")
    first_day = bot.runtime.now()
    await bot.settle(2 * 86_400)
    bars = re.findall(
        r'height="([\d.]+)%".*?<title>(.*?)<', (await bot.call("GET", "/console/spend")).said, re.S
    )
    assert len(bars) == 30
    assert [bar for bar in bars if float(bar[0])] == [bars[-3]] == [("83.33", f"{first_day:%d %b}: $2.50")]


@pytest.mark.parametrize(("most", "top"), [(0, 0.04), (0.07, 0.08), (4, 4), (4.01, 6), (1234, 1500)])
def test_the_charts_scale_is_round_and_holds_the_dearest_day(most, top):
    assert Spending([], [Day(datetime.now(UTC), most, [])]).grid[-1] == pytest.approx(top)


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(-1, "0 ms"), (0.25, "250 ms"), (1.26, "1.3 s"), (754, "13 min"), (129_600, "1.5 d")],
)
def test_a_duration_has_about_two_digits(seconds, text):
    assert format_duration(timedelta(seconds=seconds), 1) == text
