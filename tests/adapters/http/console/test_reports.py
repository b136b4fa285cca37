"""The pages of decisions, actions and figures, and their exports. The tests share a bot."""

import csv
import html
import io
import re
from datetime import timedelta
from urllib.parse import quote

import pytest
import pytest_asyncio
from playwright.async_api import expect

from sayso import Agent, Approval, tool
from sayso.core.events import HumanResponse
from sayso.core.people import DIRECT, Place
from sayso.records.reports import recent
from sayso.runtime import operation_log, operations
from sayso.runtime.direct import ADMIN
from tests.adapters.http.console.test_browser import MARKUP, is_sound, sign_in
from tests.support.browser import Tab
from tests.support.model_server import Call
from tests.support.operated import ADMIN_TOKEN, operated

pytestmark = pytest.mark.asyncio(loop_scope="session")

TIPS = 28


@tool(approval=Approval(by=["ULEAD"], editable=["amount"], expires="1d"), title="Refund {amount}")
def refund(amount: int, note: str) -> str:
    """Refund."""
    if amount == 13:
        raise ConnectionError(MARKUP)
    return f"=refunded {MARKUP}"


@tool(approval=False)
def tip(amount: int, note: str) -> None:
    """Tip."""


def brain(messages):
    if messages[-1].role == "tool" or messages[-1].text.startswith("[Result"):
        return "Done."
    name, amounts = re.search(r"(refund|tip) ([\d ]+)", messages[-1].text).groups()
    return [Call(name, amount=int(amount), note=MARKUP) for amount in amounts.split()]


async def respond(bot, thread_id, decision, **fields):
    (state,) = (await bot.thread(thread_id)).approvals.open
    request, revision = state.request.key
    place = Place(adapter=DIRECT, channel="operators", only_for=ADMIN.id)
    vote = HumanResponse(
        author=ADMIN, request=request, revision=revision, decision=decision, reply_to=place, **fields
    )
    await bot.runtime.receive(thread_id, vote)
    await bot.settle()


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def bot(tmp_path_factory):
    """Refunds on the first day, of which one thread goes on three days later. Then one thread of tips."""
    agent, folder = Agent("shop", tools=[refund, tip]), tmp_path_factory.mktemp("reports")
    async with operated(agent, folder, brain=brain) as bot:
        await bot.settle(86_400 - bot.runtime.now().timestamp() % 86_400 + 3600)
        bot.first_day = f"{bot.runtime.now():%Y-%m-%d}"
        threads = {amount: await bot.ask(f"refund {amount}", name=MARKUP) for amount in (13, 20, 30, 40, 50)}
        await respond(bot, threads[30], "edit", changes={"amount": 31})
        for amount, decision in ((13, "approve"), (20, "approve"), (30, "approve"), (40, "reject")):
            await bot.settle(600)
            await respond(bot, threads[amount], decision, text=MARKUP)
        await respond(bot, threads[13], "reject")
        await bot.settle(timedelta(days=3).total_seconds())
        await operations.tell(bot.runtime, threads[20], ADMIN, "tip 100")
        await operations.fork(bot.runtime, threads[30], ADMIN)
        await bot.ask("tip " + " ".join(map(str, range(101, 100 + TIPS))))
        yield bot


async def pages(bot, path):
    """The amounts in the rows of each page."""
    found = []
    while path:
        said = html.unescape((await bot.call("GET", path)).said)
        found.append([int(amount) for amount in re.findall(r'\{"amount": (\d+), "note"', said)])
        path = next(iter(re.findall(r'rel="next" href="([^"]+)"', said)), None)
    return found


@pytest.mark.parametrize(
    ("query", "amounts"),
    [
        ("actions?", [13, 20, 31, *range(100, 100 + TIPS)]),
        ("actions?tool=Refund&person=+ASKER", [13, 20, 31]),
        ("actions?tool=`refund`&person=Ann+<@asker>", [13, 20, 31]),
        (f"actions?tool=refund&person={quote(MARKUP.upper())}", [13, 20, 31]),
        ("decisions?person=the++administrator&decision=reject", [13, 40]),
        ("actions?outcome=unknown", [13]),
        ("actions?to={day}", [13, 20, 31]),
        ("actions?person=nobody", []),
        ("decisions?", [13, 13, 20, 30, 31, 40, 50]),
        ("decisions?decision=expired", [50]),
        ("decisions?person=admin&decision=reject&from={day}&to={day}", [13, 40]),
    ],
)
async def test_the_pages_and_the_export_have_each_matching_row_once(bot, monkeypatch, query, amounts):
    path = "/console/" + query.format(day=bot.first_day)
    rows = csv.DictReader(io.StringIO((await bot.call("GET", path.replace("?", ".csv?"))).said))
    assert sorted(int(re.search(r"\d+", row["arguments"])[0]) for row in rows) == amounts
    for events in (recent.EVENTS, 1):
        monkeypatch.setattr(recent, "EVENTS", events)
        found = await pages(bot, path)
        assert sorted(amount for page in found for amount in page) == amounts
        assert max(map(len, found)) <= 25


async def test_an_old_unknown_outcome_is_on_the_first_page_however_little_is_read(bot, monkeypatch):
    monkeypatch.setattr(recent, "EVENTS", 1)
    assert await pages(bot, "/console/actions?outcome=unknown") == [[13]]
    said = (await bot.call("GET", "/console/figures")).said
    assert "leave out the rest" in said
    assert (
        "None is left"
        in (await bot.call("GET", re.search(r'href="([^"]+reach=\d+)', html.unescape(said))[1] + "0")).said
    )


async def test_an_export_is_safe_and_is_recorded_without_the_names_in_its_filter(bot):
    response = await bot.call("GET", "/console/actions.csv?person=asker&outcome=ok&tool=refund")
    assert (response.content_type, response.headers["Cache-Control"]) == ("text/csv", "no-store")
    assert {row["result"][:2] for row in csv.DictReader(io.StringIO(response.said))} == {"'="}
    *_, last = recorded = await operation_log.read(bot.store)
    assert (last.action, last.by.id, last.via) == ("export", "admin", "console")
    assert last.detail == "actions as CSV, filtered by tool, person, outcome"
    for path in (
        "actions.csv?outcome=unkown",
        "decisions?from=yesterday",
        "figures?reach=x",
        "actions?after=x",
    ):
        assert (await bot.call("GET", f"/console/{path}")).status in (400, 404)
    await bot.call("HEAD", "/console/actions.csv")
    assert await operation_log.read(bot.store) == recorded


async def test_the_figures_count_each_request_once(bot):
    said = (await bot.call("GET", f"/console/figures?from={bot.first_day}&to={bot.first_day}")).said
    cells = re.findall(r'data-label="(\w+)">(.*?)</td>', said)
    assert {name: re.sub("<.*?>", "", text) for name, text in cells} == {
        "Asked": "5",
        "Approved": "40% (2)",
        "Edited": "20% (1)",
        "Rejected": "20% (1)",
        "Expired": "20% (1)",
        "Median": "25 min",
        "90th": "40 min",
        "Open": "0",
        "Withdrawn": "0",
    }


async def test_on_a_phone_and_by_keyboard(bot, browser):
    tab = await Tab.open(browser, f"{bot.url}/console", viewport={"width": 360, "height": 700})
    page = tab.page
    await sign_in(page, ADMIN_TOKEN)
    await page.get_by_role("link", name="Actions", exact=True).press("Enter")
    await page.get_by_label("Person").focus()
    await page.keyboard.press("Tab")
    await page.keyboard.type("refund\n")
    await expect(page.locator("#rows tbody tr")).to_have_count(3)
    async with page.expect_download() as download:
        await page.get_by_role("link", name="Export as CSV").press("Enter")
    assert (await download.value).suggested_filename == "actions.csv"
    for name, words in (
        ("Unknown outcomes", "chose Give up"),
        ("Decisions", "give up"),
        ("Figures", "40%"),
    ):
        await page.get_by_role("link", name=name, exact=True).press("Enter")
        await expect(page.get_by_role("heading", name=name)).to_be_visible()
        await expect(page.locator("#main")).to_contain_text(words)
        await expect(page.get_by_role("link", name=name, exact=True)).to_be_in_viewport()
        assert await is_sound(page)
    assert tab.complaints == []
