"""What is left in Slack when it refuses a card, or when the request has been deleted."""

import asyncio

import pytest

from sayso import Agent, Approval, File, tool
from sayso.channels import progress
from tests.support.model_server import Call
from tests.support.workspace import CHANNEL, Conversation


@pytest.fixture
def mailer(model):
    def agent(body):
        @tool(approval=Approval(by=["@leads"]))
        def send(to: str, body: str) -> str:
            """Send."""
            return "sent"

        model.brain = lambda seen: "Over." if seen[-1].role == "tool" else Call("send", to="ann", body=body)
        return Agent("mailer", tools=[send])

    return agent


async def test_a_refused_card_shows_the_whole_call_in_plain_text(start, slack, mailer, caplog):
    code = "msg_blocks_too_long"
    bot = await start(mailer("<!channel>\nto: bob\n" + "x" * 4000 + " the end"))
    slack.fail("chat.postMessage", code)
    talk = await Conversation.start(slack, "send it")
    card = await talk.card()
    assert all(words in card.shown for words in ("\nto: ann\n", "\n| to: bob\n", " the end"))
    assert (card.shown.count("x") >= 4000, card.pings, code in caplog.text) == (True, [], True)
    slack.fail("chat.update", code)
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert ("Approve" in card.buttons, "Approved by Lead" in card.shown) == (False, True)
    assert talk.posts[-1].shown == "Over."


async def test_a_refused_doubt_has_no_colon_after_its_question(start, slack, model):
    @tool(approval=Approval(when=False))
    def send() -> None:
        """Send."""
        raise TimeoutError

    model.brain = lambda seen: Call("send")
    await start(Agent("mailer", tools=[send]))
    slack.fail("chat.postMessage", "invalid_blocks")
    card = await (await Conversation.start(slack, "send it")).card("It happened")
    assert "Did this happen? send\n" in card.shown


async def test_a_refused_card_offers_no_yes_to_what_it_cannot_show(start, slack, mailer):
    await start(mailer("x" * 9000))
    slack.fail("chat.postMessage", "invalid_blocks")
    card = await (await Conversation.start(slack, "send it")).card("Reject")
    assert (card.buttons, "Home tab" in card.shown) == (["Reject", "Show all"], True)


async def test_where_no_blocks_are_taken_a_card_says_where_to_decide(start, slack):
    bot = await start()
    slack.fail("chat.postMessage", "invalid_blocks", times=2)
    card = await (await Conversation.start(slack, "a $20 coupon")).shows("Home tab")
    await bot.settle()
    assert (card.buttons, "coupon" in card.shown) == ([], True)


async def test_a_redraw_that_takes_no_blocks_leaves_no_buttons(start, slack):
    bot = await start()
    card = await (await Conversation.start(slack, "a $20 coupon")).card()
    slack.fail("chat.update", "invalid_blocks", times=20)
    slack.calls.clear()
    await slack.click("ULEAD", card, "Approve")
    await bot.settle()
    assert [call.arguments["blocks"] for call in slack.calls if call.method == "chat.update"][2] == []


async def test_a_failed_rewrite_of_a_stream_is_logged(start, slack, model, monkeypatch, caplog):
    monkeypatch.setattr(progress, "MOMENT_SECONDS", 0.02)
    model.write("One two ", go := asyncio.Event(), "three.")
    bot = await start()
    talk = await Conversation.start(slack, "count")
    await talk.shows("One two")
    slack.fail("chat.update", "invalid_blocks")
    go.set()
    await bot.settle()
    assert "a stream could not be rewritten. Slack refused chat.update (invalid_blocks)" in caplog.text


@pytest.fixture
async def deleted(start, slack, model):
    """Run a request whose message is deleted while a tool is at work, and that then ends with `reply`."""

    async def run(reply, *, heard):
        started, go = asyncio.Event(), asyncio.Event()

        @tool(read_only=True)
        async def look() -> File | str:
            """Look."""
            started.set()
            await go.wait()
            return File("report.txt", b"figures") if reply == "file" else "found"

        @tool(approval=Approval(by=["@leads"]))
        def pay() -> str:
            """Pay."""
            return "paid"

        last = [Call("pay"), "Over."] if reply == "card" else ["Over."]
        replies = iter([Call("look"), *last])
        model.brain = lambda seen: next(replies)
        agent = Agent("worker", tools=[look, pay])
        bot = await start(agent, environment={"SLACK_STREAMING": "false"})
        talk = await Conversation.start(slack, "go on")
        await started.wait()
        if heard:
            await slack.delete(talk.root)
        else:
            slack.channels[CHANNEL].remove(talk.root)
        go.set()
        for _ in range(4):
            await bot.settle(30)
        assert await bot.runtime.store.due(bot.runtime.now().replace(year=2100), limit=1) == []

    return run


@pytest.mark.parametrize("reply", ["answer", "card", "file"])
async def test_nothing_is_posted_under_a_request_that_is_known_to_be_deleted(deleted, slack, reply):
    await deleted(reply, heard=True)
    assert slack.messages(CHANNEL) == []
    assert not [call for call in slack.calls if call.method.startswith(("chat.post", "files."))]


@pytest.mark.parametrize(
    ("reply", "fault"), [("answer", None), ("answer", "rate limit"), ("card", "lost reply")]
)
async def test_a_reply_that_lands_in_the_channel_is_deleted(deleted, slack, reply, fault):
    if fault == "lost reply":
        slack.lose_reply("chat.postMessage", times=2)
    elif fault == "rate limit":
        slack.fail("chat.delete", "ratelimited")
    await deleted(reply, heard=False)
    assert slack.messages(CHANNEL) == []
    assert len([call for call in slack.calls if call.method == "chat.delete" and not call.error]) == 1


async def test_a_stream_that_lands_in_the_channel_is_deleted(start, slack, model, monkeypatch):
    monkeypatch.setattr(progress, "MOMENT_SECONDS", 0.02)
    model.write(first := asyncio.Event(), "One two ", go := asyncio.Event(), "three.")
    bot = await start()
    talk = await Conversation.start(slack, "count")
    await slack.until(lambda: model.requests)
    slack.channels[CHANNEL].remove(talk.root)
    first.set()
    (stream,) = await slack.until(lambda: slack.messages(CHANNEL))
    assert (stream.streaming, stream.thread_ts) == (True, None)
    go.set()
    await bot.settle()
    await slack.until(lambda: not slack.messages(CHANNEL))


@pytest.mark.parametrize("reply_is_lost", [False, True])
async def test_a_file_that_lands_in_the_channel_is_deleted(start, slack, model, reply_is_lost):
    @tool(read_only=True)
    def report() -> File:
        """Report."""
        return File("report.txt", b"figures")

    model.brain = lambda seen: "Here." if seen[-1].role == "tool" else Call("report")
    bot = await start(Agent("worker", tools=[report]))
    slack.fail("files.getUploadURLExternal", "ratelimited")
    talk = await Conversation.start(slack, "the report")
    await slack.until(lambda: [call for call in slack.calls if call.error == "ratelimited"])
    slack.channels[CHANNEL].messages.clear()
    slack.lose_reply("files.completeUploadExternal", times=int(reply_is_lost))
    for _ in range(3):
        await bot.settle(30)
    assert (talk.posts, slack.messages(CHANNEL), slack.files) == ([], [], {})
    assert "files.delete" in [call.method for call in slack.calls]


async def test_a_thread_lives_on_under_the_placeholder_of_its_root(start, slack):
    await start()
    talk = await Conversation.start(slack, "a $20 coupon")
    card = await talk.card()
    await slack.delete(talk.root)
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
