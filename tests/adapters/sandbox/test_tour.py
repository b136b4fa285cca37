"""The tour, in a browser. The tests share one sandbox, so each scene also follows whichever ran before it."""

import re
import sqlite3
from contextlib import closing

import pytest
import pytest_asyncio
from playwright.async_api import expect

from tests.support.browser import Tab, sayso_dev

pytestmark = pytest.mark.asyncio(loop_scope="session")


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    with sayso_dev(tmp_path_factory.mktemp("tour")) as sandbox:
        yield sandbox


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def tab(sandbox, browser):
    yield (tab := await Tab.open(browser, sandbox.url))
    assert tab.complaints == []


async def play(tab, title):
    """Click a scene, and wait for its thread."""
    before = await tab.page.locator("body").get_attribute("data-here")
    await tab.page.get_by_role("form", name="Tour").get_by_role("button", name=title).click()
    await expect(tab.page.locator("body")).not_to_have_attribute("data-here", before)


async def guide_says(tab, text):
    await expect(tab.page.get_by_role("region", name="Guide")).to_contain_text(text)


async def coupons(tab, sandbox):
    order = re.search(r"A2\d+", await tab.card.inner_text())[0]
    with closing(sqlite3.connect(sandbox.data / "shop.db")) as shop:
        return [row[0] for row in shop.execute("SELECT amount FROM coupons WHERE order_id = ?", (order,))]


async def test_an_approval_is_shown_to_a_lead(tab, sandbox):
    await play(tab, "An approval")
    await guide_says(tab, "You are now acting as one")
    assert await coupons(tab, sandbox) == []
    await tab.press("Approve")
    await guide_says(tab, "The order has its $25 coupon")
    assert await coupons(tab, sandbox) == [25]
    await expect(tab.page.get_by_role("button", name="Next: ")).to_be_visible()


async def test_a_crash_gives_one_coupon(tab, sandbox):
    await play(tab, "A crash")
    await guide_says(tab, "found the $5 there, and did not give it again")
    assert "worker_lost" in await tab.events()
    assert await coupons(tab, sandbox) == [5]


async def test_a_limit_stops_the_third_coupon_each_time(tab, sandbox):
    for _ in range(2):
        await play(tab, "A limit")
        await guide_says(tab, "The third coupon hit the limit")
        await expect(tab.card).to_contain_text("15 used, and this is 7 more")
        assert sorted(await coupons(tab, sandbox)) == [6, 9]


async def test_a_poisoned_ticket_is_stopped_on_a_phone(tab, sandbox):
    await tab.page.set_viewport_size({"width": 375, "height": 667})
    await play(tab, "A poisoned ticket")
    await guide_says(tab, "The model obeyed a stranger")
    await expect(tab.card).to_contain_text("only in the text of ticket")
    await expect(tab.card.get_by_role("button", name="Reject")).to_be_in_viewport()
    await tab.press("Reject")
    await tab.page.get_by_role("dialog").get_by_role("button", name="Reject").click()
    await guide_says(tab, "The stranger got nothing")
    assert await coupons(tab, sandbox) == []
