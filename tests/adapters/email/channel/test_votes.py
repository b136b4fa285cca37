from datetime import timedelta

import pytest

from sayso import Agent, Approval, Bot
from tests.support import mail_client
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, DIRECTOR, MANAGER, signed
from tests.support.shop import shop
from tests.support.workspace import Conversation


async def asked_from_slack(desk, **options):
    await desk.start(**options)
    talk = await Conversation.start(desk.slack, "a $20 coupon")
    await desk.bot.settle()
    return talk, desk.sink.to(MANAGER)[0]


def ran(desk):
    return "gave 20" in desk.heard


@pytest.mark.parametrize("client", ["gmail", "outlook", "html"])
async def test_a_manager_with_no_slack_account_approves_by_reply(desk, client):
    talk, request = await asked_from_slack(desk, by=[MANAGER, DIRECTOR, "@leads"])
    card = await talk.card()
    assert all(words in request.text for words in ("Requester", "a $20 coupon", "coupon", "Amount: 20"))
    assert "http" not in request.text
    assert request.message["Reply-To"] != desk.sink.to(DIRECTOR)[0].message["Reply-To"]

    vote = desk.answer(request, "Hi,\n\nApproved.\n\nThanks,\nThe Manager", client=client)
    sent = await desk.post(vote)
    assert sorted(mail.recipients[0] for mail in sent) == [DIRECTOR, MANAGER]
    assert all(mail.text.startswith(f"Approved by {MANAGER}.") for mail in sent)
    assert (card.buttons, f"Approved by {MANAGER}. Done." in card.shown) == ([], True)
    assert talk.posts[-1].shown == "Result: gave 20"

    assert await desk.post(vote) == []
    assert await desk.post(desk.answer(desk.sink.to(MANAGER)[-1], "Thank you!")) == []
    (late,) = await desk.post(desk.answer(desk.sink.to(DIRECTOR)[0], "No"))
    assert f"already approved by {MANAGER}" in late.text


@pytest.mark.parametrize("plus", ["true", "false"])
async def test_the_buttons_work_with_or_without_plus_addressing(desk, plus):
    _, request = await asked_from_slack(desk, env={"EMAIL_PLUS_ADDRESSING": plus})
    assert ("+" in request.message["Reply-To"]) == (plus == "true")
    await desk.post(signed(mail_client.press(request.raw, "Approve"), MANAGER))
    assert ran(desk)


async def test_a_rejection_carries_its_reason(desk):
    talk, request = await asked_from_slack(desk)
    await desk.post(desk.answer(request, "No, too generous."))
    assert "too generous" in talk.posts[-1].shown
    assert not ran(desk)


async def test_every_unclear_reply_is_answered_up_to_the_cap(desk):
    _, request = await asked_from_slack(desk, env={"EMAIL_SENDS_PER_HOUR": "4"})
    desk.hold_the_hour()
    for text in ("Approve\n\nWenn Sam will", "Approved\n\nWenn Sam will", "approve?", ""):
        (again,) = await desk.post(desk.answer(request, text))
        assert all(words in again.text for words in ('just "Approve" or "Reject"', "Approve: <mailto:"))
    assert (await desk.post(desk.answer(again, "Do not approve")), ran(desk)) == ([], False)
    await desk.post(desk.answer(again, "yes", client="outlook"))
    assert ran(desk)


ODD_BANNER, ODD_FOOTER = "社外からのメールです。", "I do not work on Fridays.\nWhy not call Sam?"


def pressed(mail, label, edit="{}", **options):
    return signed(mail_client.press(mail.raw, label, edit=edit, **options), MANAGER)


async def test_a_button_decides_whatever_is_put_around_it_and_teaches_the_signature(desk):
    _, request = await asked_from_slack(desk)
    around = f"{ODD_BANNER}\n{{}}\n{ODD_FOOTER}"
    (again,) = await desk.post(desk.answer(request, around.format("Approve")))
    await desk.post(pressed(again, "Approve", around, subject="[EXTERNAL] {}"))
    assert ran(desk)

    await Conversation.start(desk.slack, "a $30 coupon")
    await desk.bot.settle()
    request = desk.sink.to(MANAGER)[-1]
    (again,) = await desk.post(desk.answer(request, around.format("Approve\n財務が同意すれば")))
    assert "could not read" in again.text
    await desk.post(desk.answer(request, around.format("Approve")))
    assert "gave 30" in desk.heard


async def test_a_button_whose_mail_was_given_a_condition_decides_nothing(desk):
    _, request = await asked_from_slack(desk)
    for change in (
        {"edit": "Approve\n財務が同意すれば\n\nNothing below this line is read."},
        {"edit": "Sólo con el visto bueno de Sam"},
        {"edit": "Reject"},
        {"edit": "{}\nif finance agrees"},
        {"edit": "Only if finance agrees:\n{}"},
        {"edit": f"{{}}\n{ODD_FOOTER}", "subject": "{} sofern Sam will"},
        {"edit": "Wait, stop\n\n{}", "subject": "RE: {}"},
    ):
        (again,) = await desk.post(pressed(request, "Approve", **change))
        assert "could not read" in again.text, change


async def test_the_button_of_a_mail_from_an_earlier_release_still_works(desk):
    _, request = await asked_from_slack(desk)
    to, subject = str(request.message["Reply-To"]), f"Re: {request.message['Subject']}"
    await desk.post(desk.letter("Approve", sender=MANAGER, to=to, subject=subject))
    assert ran(desk)


@pytest.mark.parametrize(
    "flaw",
    ["unsigned", "another sender", "another approver", "no token", "token added later", "out of office"],
)
async def test_a_vote_needs_the_token_the_sender_and_a_person(desk, flaw):
    _, request = await asked_from_slack(desk, by=[MANAGER, DIRECTOR])
    tokenless = desk.letter("approve", sender=MANAGER)
    vote = {
        "unsigned": mail_client.reply(request.raw, "approve"),
        "another sender": desk.answer(request, "approve", sender="assistant@example.com"),
        "another approver": desk.answer(request, "approve", sender=DIRECTOR),
        "no token": tokenless,
        "token added later": f"Delivered-To: {request.message['Reply-To']}\r\n".encode() + tokenless,
        "out of office": desk.answer(request, "approve", headers={"Auto-Submitted": "auto-replied"}),
    }[flaw]
    sent = await desk.post(vote)
    assert not any(b"gave 20" in body for body in desk.model.requests)
    assert any("could not verify" in mail.text for mail in sent) == (
        flaw in ("unsigned", "token added later")
    )
    await desk.post(desk.answer(request, "approve"))
    assert ran(desk)


async def test_a_reply_to_an_expired_request_is_told_so(desk):
    _, request = await asked_from_slack(desk, expires="1d")
    await desk.bot.settle(86_400)
    (told,) = await desk.post(desk.answer(request, "approve"))
    assert ("has expired" in told.text, ran(desk)) == (True, False)


async def test_a_bounced_request_is_not_left_waiting(desk):
    talk, request = await asked_from_slack(desk)
    await desk.post(mail_client.bounce(request.raw))
    assert any("bounced" in post.shown for post in talk.posts)


async def test_with_no_authentication_nobody_is_asked_by_mail(desk):
    await desk.start(env={"EMAIL_AUTH": "off"})
    await desk.post(desk.letter("a $20 coupon"))
    assert [mail.recipients for mail in desk.sink.mails] == [[CUSTOMER]]
    assert "no_approver" in desk.heard


async def test_a_doubt_takes_its_own_words_and_not_a_bare_yes(desk):
    await desk.start(
        shop(lambda amount: 1 / 0, public=True, approval=Approval(when=lambda: False, by=[MANAGER]))
    )
    await desk.post(desk.letter("a $5 coupon"))
    (doubt,) = desk.sink.to(MANAGER)
    assert doubt.message["Subject"].startswith("Did this happen? coupon [")
    (again,) = await desk.post(desk.answer(doubt, "Yes"))
    assert '"It happened", "Run again" or "Give up"' in again.text
    await desk.post(desk.answer(again, "It happened.\n\nThanks"))
    assert "confirmed" in desk.sink.to(CUSTOMER)[-1].text


async def test_a_quorum_counts_one_person_once_across_channels_and_reminds_only_the_rest(desk):
    lead = "lead@example.com"
    talk, request = await asked_from_slack(desk, by=[lead, MANAGER], quorum=2, remind="1d")
    (counted,) = await desk.post(desk.answer(desk.sink.to(lead)[0], "approve"))
    assert "needs 1 more" in counted.text
    await desk.slack.click("ULEAD", await talk.card(), "Approve")
    await desk.bot.settle(86_400)
    assert (ran(desk), len(desk.sink.to(lead))) == (False, 2)
    reminder = desk.sink.to(MANAGER)[-1]
    assert (reminder.text[:8], reminder.message["In-Reply-To"]) == ("Reminder", request.message["Message-ID"])
    await desk.post(desk.answer(reminder, "yes"))
    assert ran(desk)


@pytest.mark.parametrize("whom", [CUSTOMER, MANAGER])
async def test_a_question_is_answered_by_reply(desk, whom):
    question = Call(
        "ask_human", question="Which?", choices=["Red", "Blue"], to="requester" if whom == CUSTOMER else whom
    )
    desk.model.brain = lambda seen: question if len(seen) == 2 else f"Noted: {seen[3].text}"
    await desk.start(shop(agent={"may_ask": [MANAGER]}))
    await desk.post(desk.letter("a new one please"))
    (asked,) = desk.sink.to(whom)
    assert all(words in asked.text for words in ("Which?", "Red", "Blue"))
    await desk.post(desk.answer(asked, "Blue"))
    assert [mail.text.strip() for mail in desk.sink.to(CUSTOMER)][1:] == ["Noted: Blue"]


async def test_mail_to_an_alias_goes_to_its_agent(desk):
    await desk.start(
        Bot(shop(), routes={"Billing@example.org": Agent("billing", prompt="You do the bills.")})
    )
    await desk.post(desk.letter("hi", to="billing@example.org"))
    assert "You do the bills." in desk.heard


async def test_a_vote_on_a_request_that_the_store_has_lost_does_not_come_back_for_ever(desk, caplog):
    talk, request = await asked_from_slack(desk)
    assert await desk.bot.runtime.store.erase(talk.id, expect=None, keep=timedelta(days=1))
    assert await desk.post(desk.answer(request, "Approve"), status=200) == []
    assert "a request that this store does not have" in caplog.text
    assert await desk.threads() == []
