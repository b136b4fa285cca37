"""Strangers and forgers use up nothing that a member needs."""

import asyncio
from datetime import timedelta

import aiohttp

from tests.support import mail_client
from tests.support.office import MANAGER, STAFF, signed


async def flood(desk, mails):
    async with aiohttp.ClientSession(headers={"Authorization": "Bearer inbound-token"}) as session:
        posts = [session.post(f"{desk.bot.url}/email/inbound", data=raw) for raw in mails]
        assert {response.status for response in await asyncio.gather(*posts)} == {200}
    await desk.bot.settle()


async def assert_a_member_gets_a_coupon(desk):
    await desk.post(desk.letter("a $20 coupon", sender=STAFF))
    request = desk.sink.to(MANAGER)[-1]
    assert STAFF in request.text
    (again,) = await desk.post(desk.answer(request, "Maybe"))
    await desk.post(desk.answer(again, "Approve"))
    assert desk.sink.to(STAFF)[-1].text.strip() == "Result: gave 20"


async def test_a_member_works_through_a_flood_of_strangers(desk, caplog):
    limits = {"SAYSO_OUTSIDERS_OPEN_REQUESTS": "2", "EMAIL_SENDS_PER_HOUR": "2"}
    await desk.start(env=limits)
    desk.hold_the_hour()
    # As 196 earlier mails to strangers would. The cap is 200.
    window = f"mails:{desk.bot.runtime.now():%Y%m%d%H}"
    await desk.bot.runtime.store.count(window, "earlier", {"all outsiders": 196}, keep=timedelta(days=1))
    senders = [f"stranger{n}@example.net" for n in range(8)]
    await flood(desk, [mail_client.write("a $20 coupon", sender=each, to=desk.address) for each in senders])
    assert len(desk.sink.to(MANAGER)) == 2
    assert sum(len(desk.sink.to(each)) for each in senders) == 4
    assert "over 200 mails an hour for all outsiders" in caplog.text
    await assert_a_member_gets_a_coupon(desk)


async def test_strangers_spend_only_their_part_of_the_days_budget(desk):
    limits = {"SAYSO_USD_PER_DAY": "1.1", "SAYSO_OUTSIDERS_USD_PER_DAY": "0.3"}
    await desk.start(env=limits | {"SAYSO_MODEL": "unpriced"})
    desk.hold_the_hour()
    desk.model.usage = (0, 200_000)  # $0.20 a call.
    for number in range(6):
        await desk.post(mail_client.write("hi", sender=f"stranger{number}@example.net", to=desk.address))
    assert ["limit is reached" in mail.text for mail in desk.sink.mails] == [False] * 2 + [True] * 4
    await assert_a_member_gets_a_coupon(desk)


async def test_forgeries_use_up_neither_a_members_rate_limit_nor_their_caps(desk, caplog):
    await desk.start(env={"SAYSO_MESSAGES_PER_MINUTE": "7", "EMAIL_SENDS_PER_HOUR": "2"})
    desk.hold_the_hour()
    await flood(desk, [mail_client.write("hi", sender=STAFF, to=desk.address) for _ in range(8)])
    assert (len(desk.model.requests), len(desk.sink.to(STAFF))) == (7, 6)
    assert f"over 6 mails an hour for {STAFF} (unverified)" in caplog.text
    await assert_a_member_gets_a_coupon(desk)


async def test_a_forgery_cannot_take_a_mails_id_or_thread(desk):
    await desk.start()
    raw = mail_client.write("hi", sender=STAFF, to=desk.address, headers={"Message-ID": "<1@example.com>"})
    real = signed(raw, STAFF)
    assert [len(await desk.post(each)) for each in (raw, real, raw, real)] == [1, 1, 0, 0]
    assert len(await desk.threads()) == 2

    raw = mail_client.write("a race", sender=STAFF, to=desk.address)
    await flood(desk, [raw, signed(raw, STAFF)] * 2)
    heard = [each for each in desk.model.requests if b"a race" in each and b"(member)" in each]
    assert [b"(outsider)" in each for each in heard] == [False]

    for taken in ("<2@example.com>", "<3@example.com>"):
        await desk.post(mail_client.write("planted", sender=STAFF, headers={"Message-ID": taken}))
    for headers in (
        {"Message-ID": "<2@example.com>"},
        {"In-Reply-To": "<3@example.com>"},
        {"In-Reply-To": "<1@example.com>"},
    ):
        assert len(await desk.post(desk.letter("mine", sender=STAFF, headers=headers))) == 1
        assert ("planted" in desk.heard, "(outsider)" in desk.heard) == (False, False)
    assert "You said: hi" in desk.heard


async def test_forged_votes_and_reminders_use_up_nothing_of_the_approvers(desk):
    await desk.start(env={"EMAIL_SENDS_PER_HOUR": "1"}, remind="1m")
    desk.hold_the_hour()
    await flood(desk, [desk.letter("a $20 coupon", sender=f"c{n}@example.net") for n in range(4)])
    await desk.bot.settle(61)
    assert sum(mail.text.startswith("Reminder") for mail in desk.sink.to(MANAGER)) == 4

    request = desk.sink.to(MANAGER)[0]
    votes = [mail_client.reply(request.raw, "Approve") for _ in range(4)]
    await flood(desk, votes)
    assert len(await desk.post(desk.answer(request, "Maybe"))) == 1
    await desk.post(signed(votes[0], MANAGER))
    assert "gave 20" in desk.heard
    assert len(await desk.post(desk.letter("hi", sender=MANAGER))) == 1
