"""Showing an answer in Chromium fetches nothing: as a mail, in the console, or in the sandbox."""

import email
import email.policy

import pytest

from sayso import Agent, Approval, File, tool
from sayso.adapters.email.composing import Outgoing, compose
from sayso.adapters.http.console.urls import url_of
from sayso.adapters.sandbox.markup import Formatter
from sayso.channels.drafts import draft_as_html
from tests.support.beacon import bait, beacon
from tests.support.model_server import Call
from tests.support.operated import ADMIN_TOKEN, operated

pytestmark = pytest.mark.asyncio(loop_scope="session")


def mail_of(text, **options):
    ends = {"sender": "bot@example.org", "recipient": "dana@example.com", "message_id": "<1@example.org>"}
    raw = compose(Outgoing(subject="Hello", text=text, kind="answer", **ends, **options))
    return email.message_from_bytes(raw, policy=email.policy.default)


async def test_rendered_markdown_fetches_nothing_even_with_no_content_policy(browser):
    async with beacon() as (url, fetched):
        text, page = bait(url), await browser.new_page()
        mails = [mail_of(text, markdown=markdown).get_body().get_content() for markdown in (True, False)]
        assert all('http-equiv="x-dns-prefetch-control" content="off"' in mail for mail in mails)
        for html in (*mails, draft_as_html(text), Formatter(None).markdown(text)):
            await page.set_content(html)
            assert "The end." in await page.inner_text("body")
        assert fetched == []
        await page.set_content(text)
        assert {"/img", "/import"} <= set(fetched), "the bait works where it is not escaped"


async def test_a_file_that_a_mail_client_would_render_is_only_a_download():
    files = [File(f"a.{ending}", b"a") for ending in ("html", "xhtml", "svg", "xml", "eml", "png")]
    parts = list(mail_of("Here", files=files).iter_attachments())
    assert [part.get_content_type() for part in parts] == ["application/octet-stream"] * 5 + ["image/png"]
    assert {part.get_content_disposition() for part in parts} == {"attachment"}


async def test_the_console_fetches_nothing_and_its_policy_would_stop_an_image(browser, tmp_path):
    @tool(approval=Approval(by=["ULEAD"]), preview=lambda text: text)
    def post(text: str) -> str:
        return text

    def brain(messages):
        return Call("post", text=bait(url)) if "Post" in messages[-1].text else bait(url)

    async with (
        beacon() as (url, fetched),
        operated(Agent("a", tools=[post]), tmp_path, brain=brain) as bot,
    ):
        threads = [await bot.ask(f"{verb} {bait(url)}") for verb in ("Post", "Say")]
        page = await browser.new_page()
        await page.goto(f"{bot.url}/console")
        await page.get_by_label("Admin token").fill(ADMIN_TOKEN)
        await page.keyboard.press("Enter")
        await page.get_by_role("heading", name="Open requests").wait_for()
        for path in ("/console", *map(url_of, threads)):
            response = await page.goto(bot.url + path)
            assert response.headers["x-dns-prefetch-control"] == "off"
            assert "The end." in await page.text_content("body")
        load = "src => new Promise(done => Object.assign(new Image(), {onload: done, onerror: done, src}))"
        await page.evaluate(load, f"{url}/forced")
        assert fetched == []
