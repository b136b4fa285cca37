"""Pages that keep themselves up to date, in Chromium. Its clock is moved by hand."""

import pytest
import pytest_asyncio
from playwright.async_api import expect

from sayso.adapters.http.console.urls import url_of
from tests.adapters.http.console.test_family import brain, desk
from tests.support.browser import Tab
from tests.support.operated import AS_ADMIN, operated

pytestmark = pytest.mark.asyncio(loop_scope="session")

ORDER = "pass manager pass shop give $20"


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def bot(tmp_path_factory):
    async with operated(desk(), tmp_path_factory.mktemp("live"), brain=brain) as bot:
        yield bot


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def page(bot, browser):
    options = {"viewport": {"width": 360, "height": 700}, "extra_http_headers": AS_ADMIN}
    tab = await Tab.open(browser, f"{bot.url}/console", **options)
    await tab.page.clock.install()
    yield tab.page
    assert tab.complaints == []


async def comes_to_show(page, selector, text):
    """Move the clock on until it does. With no text, until it is empty."""
    for _ in range(500):
        shown = "".join(await page.locator(selector).all_text_contents())
        if text in shown if text else not shown:
            return
        await page.clock.fast_forward(1000)
    raise AssertionError(f"{selector} shows {shown!r}, and not {text!r}")


async def test_a_grandchilds_request_appears_on_the_parents_page_and_is_decided_there(bot, page):
    thread_id = await bot.ask("hello")
    await page.goto(bot.url + url_of(thread_id))
    await bot.ask(ORDER, thread=thread_id.rpartition(":")[2])
    await comes_to_show(page, ".child", "It waits for shop")
    await page.get_by_role("button", name="Approve").press("Enter")
    await comes_to_show(page, "#answer", "gave 20")
    await expect(page).to_have_url(bot.url + url_of(thread_id))
    await expect(page.locator(".request")).to_have_count(0)


async def test_what_is_being_written_outlasts_its_request(bot, page):
    thread_id = await bot.ask(ORDER)
    await page.goto(bot.url + url_of(thread_id))
    await page.locator("summary", has_text="Reject").press("Enter")
    reason = page.locator(".request").get_by_label("Reason")
    await reason.fill("Half a thou")
    await bot.call("POST", f"{url_of(thread_id)}/cancel")
    await bot.settle()
    await comes_to_show(page, ".request", "This no longer applies")
    await expect(page.locator("#status")).to_have_text("cancelled")
    await expect(reason).to_be_focused()
    await expect(reason).to_have_value("Half a thou")
    await expect(page.get_by_role("button", name="Reject")).to_be_disabled()
    await expect(page.locator(".request button:enabled")).to_have_count(0)  # Approve is off, or gone.
    await page.keyboard.press("Escape")
    await comes_to_show(page, ".request", "")


@pytest.mark.parametrize("follows", [True, False])
async def test_a_page_says_that_it_has_lost_its_server_and_recovers(bot, page, follows):
    await page.goto(bot.url + (url_of(await bot.ask("hello")) if follows else "/console/threads"))
    box, hung = page.locator("#find input"), []
    await box.fill("half a wor")
    for answer, words in [
        (lambda route: route.abort(), "The server cannot be reached. This page was last updated at 20"),
        (lambda route: route.fulfill(status=502), "failing (error 502)"),
        (lambda route: route.continue_(headers={"Authorization": "Bearer wrong"}), "You are signed out"),
        (lambda route: hung.append(route), "not answering"),
    ]:
        await page.route("**/*", answer)
        await comes_to_show(page, "#connection", words)
        await expect(page.locator("#connection")).to_be_in_viewport()
        await page.unroute_all(behavior="ignoreErrors")
        await comes_to_show(page, "#connection", "")
    await expect(box).to_be_focused()
    await expect(box).to_have_value("half a wor")
