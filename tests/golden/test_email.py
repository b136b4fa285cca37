"""What the email channel sends is what `email/` holds. `UPDATE_GOLDEN=1` rewrites those files."""

from types import SimpleNamespace

import aiohttp
import pytest

from sayso import Approval
from sayso.adapters.email import authentication
from tests.golden.recording import check_mails, check_slack, message
from tests.support.mail_dkim import Dns
from tests.support.mail_sink import smtp_sink
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, MANAGER, Office
from tests.support.shop import shop
from tests.support.workspace import brain


class Desk(Office):
    """A bot that gets its mail over HTTP, and so needs no mail server."""

    def __init__(self, sink, start):
        super().__init__(SimpleNamespace(address="bot@example.org", url=lambda scheme: ""), sink)
        self.start = start

    async def ask(self, agent, text, **environment):
        self.bot = await self.start(agent, **self.env, **environment)
        await self.post(self.letter(text))

    async def post(self, raw):
        url, headers = f"{self.bot.url}/email/inbound", {"Authorization": "Bearer inbound-token"}
        async with aiohttp.ClientSession() as session, session.post(url, data=raw, headers=headers) as reply:
            assert reply.status == 200, await reply.text()
        await self.bot.settle()


@pytest.fixture
async def sink():
    async with smtp_sink() as sink:
        yield sink


@pytest.fixture
def desk(sink, start, monkeypatch):
    monkeypatch.setattr(authentication, "resolve_txt", Dns())
    return Desk(sink, start)


async def test_an_answer(desk, sink, model):
    model.brain = lambda seen: "It is **late** & [on its way](https://example.com/A1).\n\n- one\n- `two`"
    await desk.ask(shop(), "Where is my order?")
    check_mails("answer", sink.mails)


@pytest.mark.parametrize(("outcome", "vote"), [("approved", "Approve"), ("rejected", "No, too generous.")])
async def test_an_approval_and_its_outcome(desk, sink, outcome, vote):
    agent = shop(
        approval=Approval(by=[MANAGER]), public=True, preview=lambda amount: "This leaves $80 <net>."
    )
    await desk.ask(agent, "a $20 coupon")
    check_mails("approval-open", sink.to(MANAGER))
    await desk.post(desk.answer(sink.to(MANAGER)[0], vote))
    check_mails(f"approval-{outcome}", [*sink.to(MANAGER), *sink.to(CUSTOMER)])


async def test_a_question(desk, sink, model):
    question = Call("ask_human", question="Which colour?", context="Green is out.", choices=["Red", "Blue"])
    model.brain = lambda seen: question if len(seen) == 2 else brain(seen)
    await desk.ask(shop(), "A new one, please.")
    check_mails("question", sink.mails)


async def test_a_draft_for_review_in_slack_and_by_mail(desk, sink, slack):
    slack.add_channel("CLEADS", "leads", private=True)
    await desk.ask(shop(), "Hello", EMAIL_DRAFT_APPROVERS=f"@leads,{MANAGER}", EMAIL_DRAFT_POST_TO="#leads")
    check_slack("draft", [message(post) for post in slack.messages("CLEADS")])
    check_mails("draft", sink.mails)
