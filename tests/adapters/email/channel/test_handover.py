"""A customer, by mail or in a shared channel, and the staff who take over in Slack."""

import pytest

from tests.adapters.slack.test_home import home, shows
from tests.support import mail_client
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, MANAGER, signed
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
    desk.slack.channels["CLEADS"].members = ["ULEAD", "ULEAD2"]

    async def start(*hand_to, **env):
        desk.model.brain = brain
        await desk.start(shop(agent={"hand_to": hand_to or ["@leads", "#leads"]}), env=env)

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


@pytest.mark.parametrize("channel", ["#support", "#partners", "#leads"])
async def test_a_channel_that_the_customer_may_read_is_never_the_desk(desk, start, channel):
    desk.slack.add_channel("CPARTNERS", "partners", shared=True)
    desk.slack.channels["CLEADS"].members.append("UGUEST")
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


async def test_a_channel_that_does_not_exist_leaves_each_their_own_copy(desk, start):
    await start("@leads", "#nowhere")
    (first,) = await desk.post(desk.letter("I want a person"))
    await desk.post(desk.answer(first, "Hello?"))
    assert "Hello?" in under(desk.slack, card_in(desk.slack, desk.slack.dm("ULEAD")))[-1].shown


async def test_attachments_and_the_whole_of_a_long_message_reach_the_desk(desk, start):
    await start()
    slack = desk.slack
    (first,) = await desk.post(desk.letter("I want a person", files=[("bill.csv", "text/csv", b"a,b\n")]))
    await desk.post(desk.answer(first, "Late again.\n" * 600 + "The end"))
    card = card_in(slack)
    files, long = under(slack, card)
    assert [file.name for file in files.files] == ["bill.csv"]
    assert long.shown.endswith("For the rest, press Show all on the card.")
    await slack.click("ULEAD", card, "Show all")
    assert "The end" in slack.modal("ULEAD").shown


async def test_staff_hear_of_an_edit_and_a_deletion(desk, start):
    await start()
    slack = desk.slack
    conversation = await Conversation.start(slack, "I want a person", by="UGUEST")
    await desk.bot.settle()
    message = await slack.say("UGUEST", "CSUPPORT", "Order A1", thread_ts=conversation.root.ts)
    await desk.bot.settle()
    await slack.edit(message, "Order A2")
    await desk.bot.settle()
    await slack.delete(message)
    await desk.bot.settle()
    _, edit, deletion = (each.shown for each in under(slack, card_in(slack)))
    assert ("edited a message" in edit, "Order A2" in edit, "has deleted" in deletion) == (True,) * 3


async def test_a_draft_that_was_waiting_is_not_shown_as_sent_and_its_answer_is_still_owed(desk, start):
    await start(EMAIL_DRAFT_APPROVERS="@leads", EMAIL_DRAFT_POST_TO="#leads")
    slack = desk.slack
    await desk.post(desk.letter("Hello"))
    await slack.click("ULEAD", slack.messages("CLEADS")[0], "Hand over")
    await slack.submit("ULEAD", note="")
    await desk.bot.settle()
    card = card_in(slack)
    assert "How can I help?" not in card.shown
    await slack.click("ULEAD", card, "Hand back")
    await desk.bot.settle()
    assert "Approve" in slack.messages("CLEADS")[-1].buttons
    assert not any("How can I help?" in mail.text for mail in desk.sink.to(CUSTOMER))


async def test_staff_by_mail_take_it_and_hand_it_back_and_nothing_that_they_write_goes_out(desk, start):
    await start(MANAGER)
    await desk.post(desk.letter("I want a person"))
    (first,), (card,) = desk.sink.to(CUSTOMER), desk.sink.to(MANAGER)
    warning = "A reply to this mail never reaches the customer. Write to them with: sayso requests reply"
    assert warning in card.text
    for words in ("approve", "No", SECRET):
        (refusal,) = await desk.post(desk.answer(card, words))
        assert (refusal.recipients, "That was not sent on" in refusal.text) == ([MANAGER], True)
    (taken,) = await desk.post(signed(mail_client.press(card.raw, "Take it", sender=MANAGER), MANAGER))
    assert "has taken this" in taken.text
    (passed_on,) = await desk.post(desk.answer(first, "Hello?"))
    assert (passed_on.recipients, "Hello?" in passed_on.text) == ([MANAGER], True)
    assert warning in passed_on.text
    assert desk.sink.to(CUSTOMER) == [first]
    await desk.post(desk.answer(passed_on, "Hand back, thanks"))
    assert "How can I help?" in desk.sink.to(CUSTOMER)[-1].text


async def test_the_home_tab_has_the_card_and_its_buttons(desk, start):
    await start()
    slack = desk.slack
    await desk.post(desk.letter("I want a person"))
    await slack.click("ULEAD", await home(slack, "ULEAD", "needs a person"), "Take it")
    await slack.click("ULEAD", await shows(slack, "ULEAD", "With Lead"), "Reply")
    await slack.submit("ULEAD", reply="On its way.")
    await slack.click("ULEAD", await shows(slack, "ULEAD", "On its way."), "Hand back")
    await shows(slack, "ULEAD", "Handed back by Lead")
    await desk.bot.settle()
    assert "On its way." in desk.sink.to(CUSTOMER)[-1].text
