from dataclasses import replace

import pytest

from sayso.channels.progress import Progress
from sayso.core.delivery.outbox import Answer, Delivery
from sayso.core.reduce import fold
from sayso.runtime import stuck
from sayso.runtime.steps.sending import deliver
from tests.support.workspace import CHANNEL, Conversation

PINGS = "<!channel> <!here|here> <!everyone> <!subteam^S1|@all> @here **@channel** `<!channel>`"


async def test_model_text_pings_no_crowd_and_unfurls_nothing(start, slack, model):
    model.brain = lambda messages: f"**Hi** {PINGS} https://example.com/?secret"
    await start()
    post = await (await Conversation.start(slack, "hello")).shows("Hi")
    sent = next(call.arguments for call in slack.calls if call.method == "chat.postMessage")
    assert not post.pings
    assert (sent["unfurl_links"], sent["unfurl_media"]) == (False, False)


async def test_a_long_answer_arrives_whole_and_in_order_through_faults(start, slack, model):
    words = [f"wörd{number}" for number in range(6000)]
    model.brain = lambda messages: " ".join(words)
    bot = await start()
    slack.lose_reply("chat.postMessage", times=2)
    slack.fail("chat.postMessage", "fatal_error")
    slack.fail("chat.postMessage", "rate_limited")
    talk = await Conversation.start(slack, "hello")
    for _ in range(5):
        await bot.settle(30)
    assert len(talk.posts) > 4
    assert " ".join(post.shown for post in talk.posts).split() == words


@pytest.mark.parametrize("post_to", [None, "#leads"])
async def test_a_card_whose_reply_was_lost_is_not_posted_twice_and_still_works(start, slack, post_to):
    slack.add_channel("CLEADS", "leads", private=True)
    bot = await start(post_to=post_to)
    slack.lose_reply("chat.postMessage", times=2)
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle(30)
    (card,) = slack.messages("CLEADS") if post_to else talk.posts
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    await bot.settle(30)
    assert (card.buttons, "Approved by Lead. Done." in card.shown) == ([], True)


@pytest.mark.parametrize("got_through", [False, True])
async def test_once_an_outsider_has_written_a_card_with_no_receipt_is_only_looked_for(
    start, slack, monkeypatch, got_through
):
    monkeypatch.setattr(stuck, "backoff", lambda failures: 300)  # Only a move of the clock brings a retry.
    bot = await start()
    if not got_through:
        slack.fail("chat.postMessage", "fatal_error")
    slack.lose_reply("chat.postMessage", times=2)
    talk = await Conversation.start(slack, "a $20 coupon")
    await bot.settle()
    await talk.say("Hello", by="UGUEST")
    for _ in range(4):
        await bot.settle(300)
    shown = [post for post in talk.posts if "Amount" in post.shown]
    assert len(shown) == got_through
    (card,) = shown or slack.messages(slack.dm("ULEAD"))
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    await bot.settle(300)
    assert "Approve" not in card.buttons


async def test_a_429_is_waited_out(start, slack):
    bot = await start()
    slack.rate_limit("chat.postMessage", retry_after=1)
    talk = await Conversation.start(slack, "hello")
    await bot.settle(5)  # Even a timer that fires early does not get past it.
    bot.runtime.spawn(bot.worker.sweep_forever())
    await talk.shows("You said: hello")
    assert (slack.too_soon, len(talk.posts)) == ([], 1)


async def test_markdown_that_slack_refuses_is_posted_plainly(start, slack, model):
    model.brain = lambda messages: f"Plain {PINGS}"
    await start()
    slack.fail("chat.postMessage", "msg_blocks_too_long", times=2)
    assert not (await (await Conversation.start(slack, "hello")).shows("Plain")).pings


async def test_an_answer_that_cannot_be_posted_is_logged_with_the_fix(start, slack, caplog):
    bot = await start()
    slack.fail("chat.postMessage", "not_in_channel")
    await Conversation.start(slack, "hello")
    await bot.settle()
    assert "/invite" in caplog.text
    assert await bot.runtime.store.due(bot.runtime.now().replace(year=2100), limit=1) == []


async def test_a_place_given_by_name_is_posted_to_once(start, slack):
    bot = await start()
    thread = fold("slack:#support:", ())
    delivery = Delivery(id="1.answer", place=thread.place, content=Answer("Hello"), since=bot.runtime.now())
    for attempt in (delivery, replace(delivery, unsure=True)):
        await deliver(bot.runtime, thread, attempt, delivery.content, Progress())
    assert [post.shown for post in slack.messages(CHANNEL)] == ["Hello"]
