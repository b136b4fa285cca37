"""One channel is down, and the other goes on."""

from tests.support.office import MANAGER


async def test_with_slack_down_a_mail_is_decided_by_mail_and_slack_gets_its_card_later(desk):
    bot = await desk.start(by=[MANAGER, "@leads"], post_to="#leads")
    desk.slack.down = True
    mails = await desk.post(desk.letter("I want a $20 coupon"))
    (request,) = (mail for mail in mails if mail.recipients == [MANAGER])
    desk.slack.down = False
    await bot.settle(5)
    (card,) = desk.slack.messages("CLEADS")
    desk.slack.down = True
    mails = await desk.post(desk.answer(request, "Approve"))
    assert any("gave 20" in mail.text for mail in mails)
    desk.slack.down = False
    await bot.settle(60)
    assert "Approved" in card.shown


async def test_with_slack_down_for_good_the_writer_is_told_and_then_answered(desk):
    bot = await desk.start(by=["@leads"], post_to="#leads")
    desk.slack.down = True
    assert await desk.post(desk.letter("I want a $20 coupon")) == []
    await bot.settle(130)
    await bot.settle(3600)
    waiting, answer = (mail.text for mail in desk.sink.mails)
    assert ("longer than usual" in waiting, '"unavailable"' in answer, "Slack" in answer) == (
        True,
        True,
        False,
    )


async def test_with_the_model_down_the_writer_is_told_once(desk):
    bot = await desk.start()
    desk.model.down = True
    await desk.post(desk.letter("Hello"))
    for _ in range(6):
        await bot.settle(40)
    assert [mail.text.strip() for mail in desk.sink.mails] == [
        "This is taking longer than usual. I will answer here."
    ]
