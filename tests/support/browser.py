"""Run `sayso dev` as a user does, and look at it in the system's Chromium."""

import os
import re
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest_asyncio
from playwright.async_api import async_playwright, expect

from tests.support.forking import PROGRAMS, warm
from tests.support.programs import require

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-pings",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
# Chromium obeys only the last such list, so this has those of Playwright's that bear on these tests.
_UNWANTED = """
    AvoidUnnecessaryBeforeUnloadCheckSync DestroyProfileOnBrowserClose HttpsUpgrades MediaRouter
    NetworkTimeServiceQuerying OptimizationHints PaintHolding PreconnectToSearch ThirdPartyStoragePartitioning
    SpareRendererForSitePerProcess WebUIOmniboxAimPopup WebUIOmniboxPopup
"""
LIGHT = [
    "--disable-gpu",
    "--disable-software-rasterizer",
    f"--disable-features={','.join(_UNWANTED.split())}",
]
"""Without these, each tab starts more processes, for an address bar that nobody sees."""
PATIENCE_MS = 40_000

expect.set_options(timeout=PATIENCE_MS)


@dataclass
class Sandbox:
    url: str
    process: subprocess.Popen
    folder: Path

    @property
    def data(self):
        (found,) = (self.folder / ".tmp").glob("sayso-dev-*")
        return found


def environment(folder, **settings):
    """None of the developer's own settings, and a scratch folder that the test can find."""
    (folder / ".tmp").mkdir(exist_ok=True)
    return {"PATH": os.environ["PATH"], "TMPDIR": str(folder / ".tmp"), **settings}


@contextmanager
def sayso_dev(folder, *arguments, cold=False, **settings):
    with subprocess.Popen(
        [(PROGRAMS if cold else warm()) / "sayso", "dev", "--no-open", *arguments],
        cwd=folder,
        env=environment(folder, **{"PORT": "0", **settings}),
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            yield Sandbox(re.search(r"http://\S+", process.stdout.readline())[0], process, folder)
        finally:
            process.terminate()


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def chromium():
    path = shutil.which("chromium-headless-shell") or require("chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=[*OFFLINE, *LIGHT])
        yield browser
        await browser.close()


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def browser(chromium):
    """One Chromium serves all tests, so they run in the session's loop. A module's tabs end with it."""
    yield chromium
    for context in chromium.contexts:
        await context.close()


class Tab:
    """The sandbox's page, in a person's terms."""

    def __init__(self, page):
        self.page = page
        self.messages = page.get_by_role("log")
        self.card = page.locator(".card").last
        self.mail = page.frame_locator("iframe").last.locator("body")
        """The last one received in the open conversation."""
        self.complaints = []
        """Script errors, breaches of the content policy, and requests to anywhere else."""

    @classmethod
    async def open(cls, browser, url, **options):
        tab = cls(page := await browser.new_page(reduced_motion="reduce", **options))
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", tab.complaints.append)
        page.on("console", lambda line: "Content Security" in line.text and tab.complaints.append(line.text))
        page.on("request", lambda request: request.url.startswith(url) or tab.complaints.append(request.url))
        await page.goto(url)
        return tab

    async def say(self, text):
        """Send a message, and wait until its thread is open."""
        box = self.page.get_by_role("textbox", name="Message")
        await box.fill(text)
        await box.press("Enter")
        await expect(self.page.locator("#place h2")).to_have_text("Thread")

    async def write(self, text, *, subject=None):
        if subject:
            await self.page.get_by_role("textbox", name="Subject").fill(subject)
        await self.page.get_by_role("textbox", name="Message").fill(text)
        await self.press("Send")
        await self.sees(text)

    async def act_as(self, name):
        await self._follow(self.page.get_by_role("navigation", name="Act as"), name)

    async def take_over_as(self, name):
        """Follow the link to the next person whose decision is awaited."""
        await self.page.get_by_role("link", name=f"Act as {name}").click()
        await expect(self.page.locator('#people [aria-current="true"]')).to_contain_text(name)

    async def visit(self, channel):
        await self._follow(self.page.get_by_role("navigation", name="Conversations"), channel)

    async def _follow(self, navigation, name):
        link = navigation.get_by_role("link", name=name).first
        await link.click()
        await expect(link).to_have_attribute("aria-current", "true")

    async def press(self, label):
        await self.page.get_by_role("button", name=label, exact=True).last.click()

    async def sees(self, text):
        await expect(self.messages).to_contain_text(text)

    async def worker_is(self, state):
        await expect(self.page.locator("#worker-state")).to_have_text(state)

    async def status_is(self, status):
        await expect(self.page.locator("#status")).to_have_text(status)

    async def events(self):
        return await self.page.locator("#events .type").all_inner_texts()
