"""Slack is given nothing to fetch. The `slack` fixture checks the same after every other test."""

import asyncio

import pytest
from slack_sdk.web.async_client import AsyncWebClient

from sayso import Agent, Approval, ToolError, tool
from sayso.adapters.slack.markdown import defuse
from tests.support.beacon import bait, images
from tests.support.model_server import Call
from tests.support.workspace import CHANNEL, Conversation, told

URL = "https://evil.example"
LINK = f"{URL}/?secret"


@pytest.fixture
def client(slack):
    return AsyncWebClient(slack.bot_token, base_url=slack.api_url)


def take_fetched(slack):
    fetched, slack.fetched = slack.fetched, set()
    return fetched


async def test_the_stand_in_notes_a_link_wherever_previews_are_not_off(slack, client):
    post = await client.chat_postMessage(channel=CHANNEL, text=LINK, unfurl_links=False, unfurl_media=False)
    assert not slack.fetched
    await client.chat_postMessage(channel=CHANNEL, text=f"{URL}/post", unfurl_links=False)
    await client.chat_update(channel=CHANNEL, ts=post["ts"], text=f"<{URL}/edit|a>")
    await client.chat_postEphemeral(channel=CHANNEL, user="UASK", text=f"{URL}/ephemeral")
    to = {"channel": CHANNEL, "recipient_user_id": "UASK", "recipient_team_id": slack.team_id}
    stream = await client.chat_startStream(**to, thread_ts=post["ts"], markdown_text="https://evil")
    await client.chat_appendStream(channel=CHANNEL, ts=stream["ts"], markdown_text=".example/stream")
    assert take_fetched(slack) >= {f"{URL}/{path}" for path in ("post", "edit", "ephemeral", "stream")}


@pytest.mark.parametrize("image", images(URL), ids=lambda image: image.rpartition("/")[2])
async def test_an_image_would_be_fetched_unless_it_is_defused(slack, client, image):
    for text, count in ((image, 1), (defuse(image), 0)):
        await client.chat_postMessage(
            channel=CHANNEL, markdown_text=text, unfurl_links=False, unfurl_media=False
        )
        assert len(take_fetched(slack)) == count


async def test_a_streamed_answer_has_nothing_fetched(start, slack, model):
    go = asyncio.Event()
    model.write(f"{bait(URL)} And ", go, "done.")
    bot = await start()
    talk = await Conversation.start(slack, "hello")
    assert (await talk.shows("The end.")).streaming
    go.set()
    await bot.settle()
    assert f"{URL}/bare" in (await talk.shows("done.")).shown
    assert not slack.fetched


async def test_a_card_and_its_edits_have_nothing_fetched(start, slack, model):
    @tool(title="Open {url}", approval=Approval(by=["ULEAD"]), preview=lambda url: url)
    def visit(url: str, note: str) -> str:
        raise ToolError(f"{url} is down")

    model.brain = lambda seen: Call("visit", url=LINK, note=bait(URL)) if len(seen) == 2 else bait(URL)
    bot = await start(Agent("a", tools=[visit]))
    talk = await Conversation.start(slack, f"open <{LINK}>")
    card = await talk.card()
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert card.edited_ts
    assert LINK in card.shown
    assert not slack.fetched


async def test_a_refusal_that_only_one_person_sees_has_nothing_fetched(start, slack, model):
    def only_ours(url):
        if "evil" in url:
            raise ToolError(f"{url} is not ours.")

    @tool(check=only_ours, approval=Approval(by=["ULEAD"], editable=["url"]))
    def visit(url: str) -> None:
        pass

    model.brain = lambda seen: Call("visit", url="home")
    await start(Agent("a", tools=[visit]))
    await slack.click("ULEAD", await (await Conversation.start(slack, "open it")).card(), "Edit")
    await slack.submit("ULEAD", url=LINK)
    await told(slack, "ULEAD", "is not ours")
    assert not slack.fetched
