"""An approver by mail is the same voter in the console."""

from sayso import Approval
from tests.support.office import DIRECTOR, MANAGER
from tests.support.voting import Approver

NO_SLACK = {"SLACK_BOT_TOKEN": "", "SLACK_SIGNING_SECRET": "", "SAYSO_ADMIN_TOKEN": "admin-token-0123456789"}


async def waiting(desk, **policy):
    await desk.start(env=NO_SLACK, by=[MANAGER, DIRECTOR], **policy)
    await desk.post(desk.letter("a $20 coupon"))
    return await Approver.of(desk.bot, MANAGER, name="Mona")


async def test_a_reply_and_a_click_are_one_vote_and_mails_name_who_clicked(desk):
    manager = await waiting(desk, quorum=2)
    await manager.press()
    (refusal,) = await desk.post(desk.answer(desk.sink.to(MANAGER)[0], "Approve"))
    assert ("already counted" in refusal.text, "gave 20" in desk.heard) == (True, False)
    await desk.post(desk.answer(desk.sink.to(DIRECTOR)[0], "Approve"))
    assert f"Approved by Mona <{MANAGER}> and {DIRECTOR}" in desk.sink.to(DIRECTOR)[-1].text


async def test_whoever_passed_a_stage_by_mail_has_no_part_in_the_next(desk):
    manager = await waiting(desk, then=[Approval(by=[MANAGER, DIRECTOR])])
    path, form = await manager.form()
    await desk.post(desk.answer(desk.sink.to(MANAGER)[0], "Approve"))
    assert (await manager.visit(path, form | {"revision": 2})).status == 404
    await (await Approver.of(desk.bot, DIRECTOR)).press()
    assert "gave 20" in desk.heard
