"""People decide a program's request by email."""

import pytest

from sayso import Approval, Bot, Caller
from sayso.client import Client

CI, LEAD, SECOND = "ci-3f9a1c77e0b24d58", "lead@example.com", "manager@example.com"


@pytest.mark.parametrize("author", [LEAD, "ULEAD"])
async def test_whom_a_caller_acts_for_cannot_approve_by_email(desk, author):
    policy = Approval(by=[LEAD, SECOND], allow_requester=False)
    bot = await desk.start(
        Bot(policies={"deploy": policy}, callers=[Caller("ci", token=CI, policies=["deploy"])])
    )
    sayso = Client(bot.url, token=CI)
    request = await sayso.request("Ship it", policy="deploy", details={"sha": "4f2a"}, on_behalf_of=author)
    await bot.settle()
    (mail,) = desk.sink.mails
    assert all(words in mail.text for words in ("Ship it", "4f2a", "ci, for"))
    await desk.post(desk.answer(mail, "approve", sender=LEAD))
    assert (await sayso.get(request.id)).status == "pending"
    await desk.post(desk.answer(mail, "approve"))
    assert (await sayso.get(request.id)).decided_by == SECOND
