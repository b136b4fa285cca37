import asyncio
import base64

import pytest

from sayso.store.threads import current
from tests.frozen.app import KEY
from tests.support import mail_client
from tests.support.mail_sink import HANG_UP
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, STAFF, signed


async def test_a_mailbox_conversation_is_threaded_and_the_model_gets_only_new_text(desk):
    bot = await desk.start(imap=True)
    async with asyncio.timeout(20):  # Mail from before the first start is left alone.
        while not await bot.runtime.store.get(f"email:cursor:{desk.address}"):
            await asyncio.sleep(0.01)
    first = desk.letter(
        "Where is it?", subject="My desk", files=[("a.csv", "text/csv", b"x,1"), ("b.png", "image/png", b"0")]
    )
    desk.mailbox.deliver(first)
    answer = await desk.sink.wait_for(1)
    assert all(words in desk.heard for words in ("Subject: My desk", "x,1", "b.png, which you cannot read"))
    assert (answer.recipients, answer.message["Subject"]) == ([CUSTOMER], "Re: My desk")
    assert answer.message["In-Reply-To"].encode() in first

    desk.mailbox.deliver(b"From: a@\r\n\r\nbroken")
    desk.mailbox.deliver(first)
    desk.mailbox.deliver(
        desk.answer(answer, "And the lamp?", client="outlook"), to=answer.message["Reply-To"]
    )
    second = await desk.sink.wait_for(2)
    assert second.text.strip() == "You said: And the lamp?"
    assert answer.message["Message-ID"] in second.message["References"]
    assert (len(await desk.threads()), len(desk.model.requests)) == (1, 2)


@pytest.mark.parametrize("clue", ["reply-to", "in-reply-to", "the provider's id", "their own first id", None])
async def test_a_reply_finds_its_thread_by_any_one_clue_but_never_by_subject(desk, clue):
    await desk.start()
    desk.sink.data_replies.append("250 Ok 0100019b-provider-id-0000")
    (answer,) = await desk.post(desk.letter("one"))
    headers = {
        "in-reply-to": {"In-Reply-To": str(answer.message["Message-ID"])},
        "the provider's id": {"In-Reply-To": "<0100019b-provider-id-0000@mail.example.org>"},
        "their own first id": {"In-Reply-To": "<x@y>", "References": str(answer.message["References"])},
    }
    to = answer.message["Reply-To"].upper() if clue == "reply-to" else desk.address
    await desk.post(desk.letter("two", to=to, subject="Re: Hello", headers=headers.get(clue)))
    assert len(await desk.threads()) == (1 if clue else 2)


@pytest.mark.parametrize("who", ["someone else", "a forger"])
async def test_whoever_was_not_part_of_a_thread_starts_a_new_one(desk, who):
    desk.model.brain = lambda seen: "Noted."  # So that a quote of the answer does not repeat the secret.
    await desk.start()
    (answer,) = await desk.post(desk.letter("my secret"))
    forged = mail_client.reply(answer.raw, "hello", sender=CUSTOMER)
    await desk.post(forged if who == "a forger" else desk.answer(answer, "hello", sender="other@example.net"))
    assert (len(await desk.threads()), "my secret" in desk.heard) == (2, False)


async def test_the_model_reads_the_history_of_a_thread_that_it_is_added_to_once(desk):
    await desk.start(env={"SAYSO_ENCRYPTION_KEY": KEY})
    case = mail_client.write("Order A1001 has not arrived.", sender=CUSTOMER, to=STAFF)
    added = mail_client.reply(case, "Please handle the below.", client="outlook", to=desk.address)
    desk.model.brain = lambda seen: "I will look into it."
    await desk.post(signed(added, STAFF))
    assert "Order A1001 has not arrived." in desk.heard
    await desk.post(signed(mail_client.reply(added, "It is urgent.", sender=STAFF, to=desk.address), STAFF))
    (thread_id,) = await desk.threads()
    heard = (await current(desk.bot.runtime.store, thread_id)).context.heard
    assert [each.own_words for each in heard] == ["Please handle the below.", None]
    assert heard[1].said.text == "It is urgent."


@pytest.mark.parametrize("client", ["gmail", "outlook", "html", "outlook-html"])
async def test_a_quoted_notice_is_known_as_an_answer_is(desk, client):
    await desk.start()
    await desk.post(desk.letter("a $20 coupon"))
    await desk.post(desk.answer(desk.sink.to(CUSTOMER)[0], "Any news?", client=client))
    (thread_id,) = await desk.threads()
    events = await desk.bot.runtime.store.read(thread_id)
    assert [event.text for event in events if event.type == "message_received"] == [
        "a $20 coupon",
        "Any news?",
    ]


async def test_mails_that_share_a_message_id_are_not_lost(desk):
    await desk.start()
    for text in ("one", "two", "two"):
        await desk.post(desk.letter(text, headers={"Message-ID": "<same@example.net>"}))
    assert [mail.text.strip() for mail in desk.sink.mails] == ["You said: one", "You said: two"]


async def test_one_mail_for_one_answer_to_the_sender_alone(desk):
    desk.model.brain = lambda seen: (
        ["Let me look.", Call("coupon", amount=5)] if len(seen) == 2 else "**Done**"
    )
    await desk.start()
    headers = {"Cc": "cc@example.net", "Reply-To": "elsewhere@example.net"}
    (answer,) = await desk.post(desk.letter("go", headers=headers))
    assert (answer.recipients, "<strong>Done</strong>" in answer.html) == ([CUSTOMER], True)


@pytest.mark.parametrize(
    ("env", "how", "standing"),
    [
        ({}, "signed", "(member)"),
        ({}, "unsigned", "(outsider)"),
        ({}, "signed by another domain", "(outsider)"),
        ({}, "signed for another recipient", "(outsider)"),
        ({"EMAIL_BEHIND_LIST": "true"}, "signed for another recipient", "(member)"),
        ({"EMAIL_AUTH": "off"}, "signed", "(outsider)"),
        ({"EMAIL_AUTH": "header:mx.example.org"}, "vouched for", "(member)"),
        ({"EMAIL_ALLOW": ""}, "signed", "(member)"),
        ({"EMAIL_ALLOW": ""}, "unsigned", None),
        ({"EMAIL_ALLOW": "@ample.com", "EMAIL_MEMBERS": ""}, "signed", None),
    ],
)
async def test_who_may_write_and_who_is_a_member(desk, env, how, standing):
    await desk.start(env=env)
    raw = mail_client.write("hi", sender=STAFF, to="x@example.net" if "recipient" in how else desk.address)
    vouched = b"Authentication-Results: mx.example.org; dmarc=pass header.from=example.com\r\n" + raw
    mails = {"unsigned": raw, "vouched for": vouched, "signed by another domain": signed(raw, CUSTOMER)}
    sent = await desk.post(mails.get(how) or signed(raw, STAFF))
    assert f"{STAFF} {standing}" in desk.heard if standing else sent == []


@pytest.mark.parametrize("headers", [{"Auto-Submitted": "auto-replied"}, {"Precedence": "bulk"}])
async def test_machine_mail_and_our_own_are_never_answered(desk, headers):
    await desk.start()
    (answer,) = await desk.post(desk.letter("hi"))
    assert await desk.post(desk.answer(answer, "I am away", headers=headers)) == []
    assert await desk.post(answer.raw) == []
    assert await desk.post(desk.letter("hi", sender=desk.address)) == []


@pytest.mark.parametrize(("threaded", "most"), [(True, 2), (False, 6)])
async def test_a_robot_that_hides_what_it_is_cannot_loop(desk, caplog, threaded, most):
    await desk.start(env={"EMAIL_SENDS_PER_HOUR": "2"})
    desk.hold_the_hour()
    sent = await desk.post(desk.letter("hi"))
    while sent:
        sent = await desk.post(desk.answer(sent[0], "beep") if threaded else desk.letter("beep"))
    assert len(desk.sink.mails) == most
    assert "EMAIL_SENDS_PER_HOUR" in caplog.text


async def test_a_retry_backs_off_and_keeps_its_message_id(desk):
    bot = await desk.start()
    desk.sink.data_replies += ["451 Busy", HANG_UP]
    assert await desk.post(desk.letter("hi")) == []
    for _ in range(3):
        await bot.settle(30)
    first, again = desk.sink.mails
    assert first.message["Message-ID"] == again.message["Message-ID"]


@pytest.mark.parametrize("how", ["550", "bounce"])
async def test_an_answer_that_does_not_arrive_fails_the_run(desk, caplog, how):
    bot = await desk.start()
    desk.sink.rcpt_replies += ["550 No such user"] * (how == "550")
    for answer in await desk.post(desk.letter("hi")):
        assert await desk.post(mail_client.bounce(answer.raw)) == []
    (thread_id,) = await desk.threads()
    assert (await current(bot.runtime.store, thread_id)).status == "failed"
    assert "No such user" in caplog.text


async def test_the_http_route_stores_before_it_acknowledges(desk, caplog):
    await desk.start(env={"EMAIL_BYTES": "2000000"})
    mail = desk.letter("hi", files=[("big.bin", "application/pdf", b"0" * 1_200_000)])
    for wrong in ("", "Bearer wrong", "Basic !"):
        await desk.post(b"", status=401, authorization=wrong)
    await desk.post(mail + b"x" * 500_000, status=413)
    await desk.post(b"\xff not a mail")
    await desk.post(b"From: a@\r\n\r\nbroken")
    await desk.post(b'{"RawEmail": "From: a@\\r\\n\\r\\nbroken"}', status=400)
    assert "is set aside" in caplog.text
    desk.dns.down.add("test._domainkey.example.net")
    await desk.post(desk.letter("hi"), status=503)
    assert await desk.threads() == []
    desk.dns.down.clear()
    basic = base64.b64encode(b"any:inbound-token").decode()
    assert len(await desk.post(mail, authorization=f"Basic {basic}")) == 1
