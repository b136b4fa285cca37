"""Signing in with Chromium, at a phone's width and by keyboard alone."""

import re

import pytest
from playwright.async_api import expect

from tests.support.browser import Tab
from tests.support.oidc import independent_provider, settings_for
from tests.support.operated import operated
from tests.support.programs import free_port
from tests.support.shop import shop

pytestmark = pytest.mark.asyncio(loop_scope="session")

PHONE = {"viewport": {"width": 360, "height": 700}}
NAME = "<b>Olga</b> " + "Long" * 30


async def press(page, role, name):
    """Tab to a control, and press Enter."""
    control = page.get_by_role(role, name=name)
    await expect(control).to_be_visible()
    for _ in range(20):
        if await control.evaluate("control => control === document.activeElement"):
            return await page.keyboard.press("Enter")
        await page.keyboard.press("Tab")
    pytest.fail(f"The keyboard cannot reach {name}.")


async def fits(page):
    return await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_through_a_provider_and_back_to_the_page_that_was_asked_for(browser, tmp_path):
    with independent_provider(
        olga={"email": "olga@example.com", "email_verified": True, "name": NAME}
    ) as issuer:
        async with operated(shop(), tmp_path, SAYSO_OPERATORS="@example.com", **settings_for(issuer)) as bot:
            page = (await Tab.open(browser, f"{bot.url}/console/halt", **PHONE)).page
            await page.route("https://**", lambda route: route.abort())  # The provider's style sheet.
            assert await fits(page)
            await press(page, "link", "Sign in with")
            await press(page, "button", "olga")
            await expect(page.get_by_role("button", name="Halt all actions")).to_be_visible()
            await expect(page.locator("#visitor")).to_have_text(f"{NAME} operator")
            assert await fits(page)

            await press(page, "button", "Sign out")
            await expect(page.get_by_role("heading", name="Sign in")).to_be_visible()
            assert await page.context.cookies() == []


async def test_by_a_link_from_slack(browser, tmp_path):
    port = str(free_port())
    settings = {"PORT": port, "SAYSO_PUBLIC_URL": f"http://127.0.0.1:{port}", "SAYSO_AUDITORS": "@leads"}
    async with operated(shop(), tmp_path, SAYSO_ADMIN_TOKEN="", **settings) as bot:
        tab = await Tab.open(browser, f"{settings['SAYSO_PUBLIC_URL']}/console", **PHONE)
        page = tab.page
        await expect(page.get_by_label("Your email address")).to_be_focused()
        await page.keyboard.type("lead@example.com\n")
        await expect(page.get_by_role("status")).to_contain_text("a link is on its way")
        (message,) = await bot.slack.until(lambda: bot.slack.messages(bot.slack.dm("ULEAD")))

        await page.goto(re.search(r"http[^>]+", message.text)[0])
        assert await fits(page)
        await press(page, "button", "Sign in")
        await expect(page.locator("#visitor")).to_have_text("Lead auditor")
        assert (await fits(page), tab.complaints) == (True, [])
