"""Mail that a list, a form or a help desk passes on. `../test_relays.py` has each kind of relay."""

import logging

import pytest

from sayso import Approval
from tests.support import mail_client
from tests.support.office import CUSTOMER, MANAGER, STAFF, signed
from tests.support.shop import shop

AUTHOR = "buyer@example.org"
FORM = "noreply@example.com"
GROUP = "support@example.com"
ASKED = "My parcel came late, so I would like a $5 coupon."
ABOVE_TEN = Approval(when=lambda amount: amount > 10, by=[MANAGER])
VOUCHED = {"EMAIL_ADDRESS": "bot@example.com", "EMAIL_AUTH": "header:mx.example.com"}
BEHIND_LIST = {"EMAIL_BEHIND_LIST": "true"}
LIST = {"List-Id": "<support.example.com>", "Precedence": "list"}


def vouched(raw, domain):
    return f"Authentication-Results: mx.example.com; dmarc=pass header.from={domain}\r\n".encode() + raw


def from_a_group():
    headers = LIST | {"Reply-To": AUTHOR, "X-Original-Sender": AUTHOR}
    sender = f"A Buyer via Support <{GROUP}>"
    return vouched(mail_client.write(ASKED, sender=sender, to=GROUP, headers=headers), "example.com")


def from_a_form():
    raw = mail_client.write(ASKED, sender=FORM, to="bot@example.com", headers={"Reply-To": AUTHOR})
    return vouched(raw, "example.com")


def recipients(mails):
    return [address for mail in mails for address in mail.recipients]


@pytest.mark.parametrize(
    ("write", "env"),
    [
        (from_a_group, BEHIND_LIST),
        (from_a_group, BEHIND_LIST | {"EMAIL_ADDRESS": GROUP}),
        (from_a_form, {}),
    ],
)
async def test_the_author_is_an_outsider_who_gets_the_answer_and_can_go_on(desk, write, env):
    await desk.start(shop(approval=ABOVE_TEN), env=VOUCHED | env)
    raw = write()
    sent = await desk.post(raw)
    assert sorted(recipients(sent)) == [AUTHOR, MANAGER]  # The $5 coupon waits for approval.
    assert AUTHOR in desk.heard
    assert ("(outsider)" in desk.heard, "(member)" in desk.heard) == (True, False)

    await desk.post(vouched(mail_client.reply(desk.sink.to(MANAGER)[0].raw, "Approve"), "example.com"))
    answer = desk.sink.to(AUTHOR)[-1]
    assert "gave 5" in answer.text
    (again,) = await desk.post(vouched(mail_client.reply(answer.raw, "Thank you"), "example.org"))
    assert (again.recipients, again.text.strip()) == ([AUTHOR], "You said: Thank you")
    assert await desk.post(raw) == []
    assert len(await desk.threads()) == 1


async def test_a_claimed_author_neither_steers_nor_reads_a_verified_thread(desk):
    desk.model.brain = lambda seen: "Noted."  # So that a quote of the answer does not repeat the secret.
    await desk.start(env=BEHIND_LIST)
    own = {"Message-ID": "<own@example.com>"}
    (answer,) = await desk.post(desk.letter("my secret", sender=STAFF, headers=own))
    # The list's copy of a mail that the bot also got directly.
    assert await desk.post(desk.letter("my secret", sender=STAFF, headers=own | LIST)) == []
    for claim in (
        desk.answer(answer, "one", sender=FORM, headers={"Reply-To": STAFF}),
        desk.answer(answer, "two", sender=GROUP, headers=LIST | {"X-Original-Sender": STAFF}),
        desk.answer(answer, "three", headers=LIST),
        desk.letter("four", sender=FORM, headers=own | {"Reply-To": STAFF}),
    ):
        assert recipients(await desk.post(claim)) == [STAFF]
        assert ("my secret" in desk.heard, f"{STAFF} (outsider)" in desk.heard) == (False, True)
    await desk.post(desk.answer(answer, "more", headers={"Reply-To": "team@example.com"}))
    assert ("my secret" in desk.heard, "(outsider)" in desk.heard) == (True, False)


async def test_a_relayed_reply_is_no_vote_but_one_with_a_reply_to_is(desk):
    await desk.start(env=BEHIND_LIST)
    await desk.post(desk.letter("a $20 coupon"))
    (request,) = desk.sink.to(MANAGER)
    as_a_form = {"subject": request.message["Subject"], "headers": {"Reply-To": AUTHOR}}
    for vote in (
        desk.answer(request, "Approve", headers=LIST),
        desk.answer(request, "Approve", headers={"Sender": "assistant@example.com"}),
        desk.answer(request, "Approve", sender=GROUP, headers=LIST | {"X-Original-From": MANAGER}),
        desk.answer(request, "Approve", sender=FORM, headers={"Reply-To": MANAGER}),
        desk.letter("Approve", sender=MANAGER, **as_a_form),
    ):
        (told,) = await desk.post(vote)
        assert (told.recipients, "could not verify" in told.text) == ([MANAGER], True)
    await desk.post(desk.answer(request, "Approve", headers={"Reply-To": "home@example.net"}))
    assert "gave 20" in desk.heard


async def test_only_the_teams_own_relay_can_name_someone_to_answer(desk, caplog):
    await desk.start(env=BEHIND_LIST | {"EMAIL_RELAYS": "@desk.example"})
    claims = {"Reply-To": AUTHOR, "X-Original-From": AUTHOR}
    strangers_list = {"sender": "list@example.net", "headers": claims | {"List-Id": "<list.example.net>"}}
    assert recipients(await desk.post(desk.letter("hi", headers=claims))) == [CUSTOMER]
    assert await desk.post(desk.letter("hi", **strangers_list)) == []
    assert "add list@example.net to EMAIL_RELAYS" in caplog.text
    assert await desk.post(mail_client.write("hi", sender=FORM, to=desk.address, headers=claims)) == []
    assert recipients(await desk.post(desk.letter("hi", sender="a@desk.example", headers=claims))) == [AUTHOR]


async def test_a_relays_old_mail_cannot_be_aimed_at_someone(desk):
    await desk.start()
    receipt = desk.letter("Your order", sender=FORM, to=CUSTOMER)
    assert await desk.post(f"Reply-To: {AUTHOR}\r\n".encode() + receipt) == []


async def test_the_bots_own_mail_is_not_answered_when_a_list_brings_it_back(desk):
    await desk.start(env=BEHIND_LIST | {"EMAIL_ADDRESS": GROUP})
    (answer,) = await desk.post(desk.letter("hi", to=GROUP))
    for trace in (
        {"X-Original-From": GROUP},
        {"Reply-To": str(answer.message["Reply-To"])},
        {"Message-ID": str(answer.message["Message-ID"]), "X-Original-From": AUTHOR},
    ):
        copy = mail_client.write(answer.text, sender=f"Bot via Support <{GROUP}>", headers=LIST | trace)
        assert await desk.post(signed(copy, GROUP)) == []


async def test_the_author_must_be_allowed_and_a_list_needs_its_setting(desk, caplog):
    caplog.set_level(logging.INFO, "sayso")
    await desk.start(env=VOUCHED | {"EMAIL_ALLOW": "@example.com"})
    for write, remedy in ((from_a_group, "EMAIL_BEHIND_LIST"), (from_a_form, "EMAIL_ALLOW")):
        assert await desk.post(write()) == []
        assert remedy in caplog.text
    assert await desk.threads() == []
