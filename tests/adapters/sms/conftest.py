from contextlib import AsyncExitStack
from datetime import timedelta

import pytest

from sayso import Approval, ToolError
from sayso.adapters.sandbox import SlackStandIn
from tests.support.live import live
from tests.support.model_server import ModelServer
from tests.support.programs import free_port
from tests.support.shop import shop
from tests.support.twilio import FaultyTwilio
from tests.support.workspace import brain, furnish

ON_CALL, SECOND, CUSTOMER = "+15551230000", "+15551230001", "+15559870000"


class Phones(FaultyTwilio):
    """A running bot with SMS and Slack, and the coupons that it has given."""

    async def start(self, agent=None, *, env=None, **policy):
        self.given, port = [], free_port()
        approval = Approval(**{"by": [ON_CALL], "sms": True, **policy})
        agent = agent or shop(self.give, approval=approval, public=True)
        self.webhook_url = f"http://127.0.0.1:{port}/sms/inbound"
        environment = self.settings | {"PORT": str(port), "SAYSO_PUBLIC_URL": f"http://127.0.0.1:{port}"}
        self.bot = await self.stack.enter_async_context(
            live(agent, self.slack, self.model, self.folder, **environment | (env or {}))
        )
        self.bot.url = f"http://127.0.0.1:{port}"
        self.now = self.bot.runtime.now
        await self.catch_up()
        # To the start of a month, so that no count begins again during the test.
        self.bot.ahead += (self.now() + timedelta(days=32)).replace(day=1, hour=0, minute=0) - self.now()

    def give(self, amount):
        self.given.append(amount)
        if amount == 13:
            raise ToolError("The shop is closed")
        return f"gave {amount:g}"

    async def text(self, number, body, files=()):
        """Gives what that number was sent as a result."""
        before = len(self.received(number))
        self.last = self.write(number, body, files)
        assert await self.offer(self.last)
        await self.bot.settle()
        return self.received(number)[before:]

    async def ask(self, amount=20, *, by=CUSTOMER):
        await self.text(by, f"A coupon for ${amount}")
        return self.code(ON_CALL)

    async def catch_up(self):
        await self.bot.runtime.adapters["sms"].catch_up()
        await self.bot.settle()

    def thread_of(self, number):
        return f"sms:{number}:{self.settings['SMS_NUMBER']}"

    async def errors(self, number=CUSTOMER):
        events = await self.bot.runtime.store.read(self.thread_of(number))
        return [event.message for event in events if event.type == "error"]

    @property
    def heard(self):
        return self.model.requests[-1].decode()


@pytest.fixture
async def phones(tmp_path):
    phones = Phones()
    phones.brain = brain
    async with (
        phones.listening(),
        SlackStandIn(rate_limits=False) as slack,
        ModelServer(lambda messages: phones.brain(messages)) as model,
        AsyncExitStack() as stack,
    ):
        furnish(slack)
        phones.slack, phones.model, phones.folder, phones.stack = slack, model, tmp_path, stack
        yield phones
