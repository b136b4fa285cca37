"""A customer writes by email, and staff decide in a private Slack channel."""

import pytest

from sayso.examples.support.app import bot as support
from tests.support import mail_client
from tests.support.model_server import Call
from tests.support.office import CUSTOMER
from tests.support.workspace import told

DRAFTS = {"EMAIL_DRAFT_APPROVERS": "@leads", "EMAIL_DRAFT_POST_TO": "#leads"}


async def click(desk, card, label, *, by="ULEAD", **typed):
    await desk.slack.click(by, card, label)
    if desk.slack.modal(by):
        await desk.slack.submit(by, **typed)
    await desk.bot.settle()


async def waiting(desk):
    await desk.start(by=["@leads"], post_to="#leads")
    (greeting,) = await desk.post(desk.letter("My desk is late <!channel>", subject="Order A1"))
    (holding,) = await desk.post(desk.answer(greeting, "I want a $20 coupon"))
    (card,) = desk.slack.messages("CLEADS")
    return holding, card


@pytest.mark.parametrize("label", ["Approve", "Reject"])
async def test_the_customer_gets_one_holding_reply_and_the_answer_and_no_names(desk, label):
    holding, card = await waiting(desk)
    assert all(
        words in card.shown for words in (CUSTOMER, "outsider", "Order A1", "My desk is late", "I want a $20")
    )
    assert not any("channel" in ping for ping in card.pings)
    await click(desk, card, label, reason="a known fraudster")
    _, _, answer = desk.sink.mails
    assert ("gave 20" in answer.text) == (label == "Approve")
    assert answer.message["In-Reply-To"] == holding.message["In-Reply-To"]
    everything = b"".join([*desk.model.requests, *(mail.raw for mail in desk.sink.mails)])
    assert not any(word in everything for word in (b"Lead", b"LEAD", b"leads", b"fraudster"))


async def test_staff_reply_from_the_card_which_follows_the_conversation(desk):
    _, card = await waiting(desk)
    await click(desk, card, "Reply", by="UBY", reply="Go away")
    await told(desk.slack, "UBY", "nothing was sent")
    await click(desk, card, "Reply", reply="Would $15 do?")
    reply = desk.sink.mails[-1]
    assert (len(desk.sink.mails), reply.text.strip(), reply.recipients) == (3, "Would $15 do?", [CUSTOMER])
    await desk.post(desk.answer(reply, "Not really"))
    assert ("Would $15 do?" in desk.heard, "Lead" in desk.heard) == (True, False)
    assert all(words in card.shown for words in ("Staff: Would $15 do?", "Not really", "Approve"))


async def test_staff_are_told_when_the_answer_bounces(desk):
    _, card = await waiting(desk)
    await click(desk, card, "Approve")
    await desk.post(mail_client.bounce(desk.sink.mails[-1].raw))
    assert "could not be delivered" in desk.slack.messages("CLEADS")[-1].shown


async def test_a_draft_is_sent_only_once_it_is_approved(desk):
    await desk.start(env=DRAFTS)
    assert await desk.post(desk.letter("hello")) == []
    (card,) = desk.slack.messages("CLEADS")
    assert "You said: hello" in card.shown
    await click(desk, card, "Approve", by="UBY")
    assert desk.sink.mails == []
    await click(desk, card, "Approve")
    assert [mail.text.strip() for mail in desk.sink.mails] == ["You said: hello"]


async def test_a_rejected_draft_is_never_sent_and_the_model_knows(desk):
    await desk.start(env=DRAFTS)
    await desk.post(desk.letter("hello"))
    (card,) = desk.slack.messages("CLEADS")
    await click(desk, card, "Reject", reason="rude")
    await click(desk, card, "Reply", reply="Good morning")
    (sent,) = desk.sink.mails
    await desk.post(desk.answer(sent, "thanks"))
    assert (sent.text.strip(), "was not sent" in desk.heard, "rude" in desk.heard) == (
        "Good morning",
        True,
        False,
    )


@pytest.mark.parametrize("approvers", ["@leads", "@nobody"])
async def test_a_draft_that_nobody_decides_ends_in_an_apology(desk, approvers):
    bot = await desk.start(env=DRAFTS | {"EMAIL_DRAFT_APPROVERS": approvers})
    await desk.post(desk.letter("hello"))
    await bot.settle(7 * 86_400)
    assert [mail.text[:5] for mail in desk.sink.mails] == ["Sorry"]


@pytest.mark.parametrize(
    ("order", "is_signed", "found"), [("A1001", True, True), ("A1003", True, False), ("A1001", False, False)]
)
async def test_in_the_support_example_a_customer_touches_only_their_own_orders(
    desk, monkeypatch, order, is_signed, found
):
    calls = [Call("lookup_order", order_id=order), Call("grant_coupon", order_id=order, amount=20)]
    desk.model.brain = lambda seen: (
        calls if len(seen) == 2 else " ".join(message.text for message in seen[-2:])
    )
    desk.slack.add_group("support-leads", ["ULEAD"])
    monkeypatch.setenv("SAYSO_DATA", str(desk.folder))
    await desk.start(support, env={"EMAIL_MEMBERS": ""})
    write = desk.letter if is_signed else mail_client.write
    (answer,) = await desk.post(write("help", sender="customer@example.com", to=desk.address))
    assert len(desk.slack.messages(desk.slack.dm("ULEAD"))) == found
    assert answer.text.count(f"There is no order {order}") == (0 if found else 2)
