"""A customer, by mail or in a shared channel, and the staff who take over in Slack."""

import pytest

from tests.support.model_server import Call
from tests.support.office import CUSTOMER
from tests.support.shop import shop
from tests.support.workspace import Conversation, told

SECRET = "Between us, they are a nuisance"


def brain(messages):
    last = messages[-1].text
    if "a person" in last:
        return Call("hand_over", summary="Their desk is late.")
    return "We are sorry about your lamp." if "draft" in last.lower() else "How can I help?"


@pytest.fixture
def start(desk):
    async def start(*hand_to):
        desk.model.brain = brain
        await desk.start(shop(agent={"hand_to": hand_to or ["@leads", "#leads"]}))

    return start


def card_in(slack, channel="CLEADS"):
    return next(each for each in reversed(slack.messages(channel)) if "Hand back" in each.buttons)


def under(slack, card):
    return slack.messages(card.channel, card.ts)[1:]


async def test_a_whole_hand_over_by_mail(desk, start):
    await start()
    slack, settle = desk.slack, desk.bot.settle
    (first,) = await desk.post(desk.letter("I want a person", subject="Late desk"))
    assert "passed this to a person" in first.text
    card = card_in(slack)
    assert "Their desk is late." in card.shown
    assert list(card.buttons) == ["Take it", "Reply", "Draft a reply", "Hand back"]

    await slack.click("ULEAD", card, "Take it")
    await settle()
    assert await desk.post(desk.answer(first, "And my *lamp* is broken <!channel>")) == []
    passed_on = under(slack, card)[-1]
    assert "And my *lamp* is broken <!channel>" in passed_on.shown
    assert passed_on.pings == ["<@ULEAD>"]

    calls = len(desk.model.requests)
    await slack.say("ULEAD2", "CLEADS", SECRET, thread_ts=card.ts)
    await settle()
    assert (len(desk.model.requests), under(slack, card)[-1].text) == (calls, SECRET)

    await slack.click("ULEAD", card, "Draft a reply")
    await settle()
    assert "my *lamp* is broken" in desk.heard
    draft = under(slack, card)[-1]
    assert desk.sink.to(CUSTOMER) == [first]

    await slack.click("ULEAD", draft, "Use in a reply")
    assert slack.modal("ULEAD").blocks[0]["element"]["initial_value"] == "We are sorry about your lamp."
    await slack.submit("ULEAD", reply="We are sorry. A new lamp is on its way.")
    await settle()
    reply = desk.sink.to(CUSTOMER)[-1]
    assert "A new lamp is on its way." in reply.text
    assert reply.message["Subject"] == "Re: Late desk"
    assert first.message["In-Reply-To"] in reply.message["References"]

    await desk.post(desk.answer(reply, "Which colour?"))
    await slack.say("ULEAD", "CLEADS", f"<@{slack.bot_user_id}> another draft", thread_ts=card.ts)
    await settle()
    assert desk.heard.count("Which colour?") == desk.heard.count("my *lamp* is broken") == 1

    await slack.click("ULEAD", card, "Hand back")
    await settle()
    assert "How can I help?" in desk.sink.to(CUSTOMER)[-1].text
    assert "Handed back by Lead" in card.shown
    assert SECRET not in desk.heard
    assert not any(word in mail.text for mail in desk.sink.to(CUSTOMER) for word in (SECRET, "desk is late"))


async def test_a_reply_that_cannot_be_delivered_is_reported_under_the_card(desk, start):
    await start()
    await desk.post(desk.letter("I want a person"))
    card = card_in(desk.slack)
    desk.sink.rcpt_replies.append("550 No such user")
    await desk.slack.click("ULEAD", card, "Reply")
    await desk.slack.submit("ULEAD", reply="Hello")
    await desk.bot.settle()
    assert "could not be delivered" in under(desk.slack, card)[-1].shown


async def test_without_a_channel_each_gets_a_copy_and_only_the_holder_hears_more(desk, start):
    await start("@leads")
    slack = desk.slack
    (first,) = await desk.post(desk.letter("I want a person"))
    mine, theirs = (card_in(slack, slack.dm(user)) for user in ("ULEAD", "ULEAD2"))
    await slack.click("ULEAD", mine, "Take it")
    await desk.bot.settle()
    await desk.post(desk.answer(first, "Hello?"))
    assert "Hello?" in under(slack, mine)[-1].shown
    assert not any("Hello?" in each.shown for each in under(slack, theirs))
    assert "With Lead" in theirs.shown


@pytest.mark.parametrize("channel", ["#support", "#partners"])
async def test_a_channel_that_the_customer_may_read_is_never_the_desk(desk, start, channel):
    desk.slack.add_channel("CPARTNERS", "partners", shared=True)
    await start("@leads", channel)
    conversation = await Conversation.start(desk.slack, "I want a person", by="UGUEST")
    await desk.bot.settle()
    assert card_in(desk.slack, desk.slack.dm("ULEAD"))
    assert [each for each in desk.slack.messages("CSUPPORT") if each.from_bot] == conversation.posts
    assert [each.shown for each in conversation.posts] == [
        "I have passed this to a person on our team, who will answer here."
    ]
    assert desk.slack.messages("CPARTNERS") == []


async def test_a_member_hands_over_from_an_answer_and_an_outsider_cannot(desk, start):
    await start()
    slack = desk.slack
    conversation = await Conversation.start(slack, "Hello", by="UGUEST")
    await desk.bot.settle()
    for user in ("UGUEST", "UBY"):
        await slack.click(user, conversation.posts[0], "Hand over")
        await slack.submit(user, note=SECRET)
        await desk.bot.settle()
    await told(slack, "UGUEST", "Only the team can hand this over")
    card = card_in(slack)
    assert f"Bystander has handed this over. {SECRET}" in card.shown

    await conversation.say("I am on it", by="ULEAD")
    await desk.bot.settle(3600)
    assert "I am on it" in under(slack, card)[-1].shown
    assert len(conversation.posts) == 2
