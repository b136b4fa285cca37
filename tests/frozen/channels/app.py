"""The app behind the samples of the Slack and email channels. Both the old code and today's run it."""

import re
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace
from unittest import mock

import aiohttp

from sayso import Agent, Approval, tool
from tests.frozen.app import KEY
from tests.support.live import live
from tests.support.mail_dkim import key_record
from tests.support.mail_sink import smtp_sink
from tests.support.model_server import Call
from tests.support.office import MANAGER, Office

STORES = ("sqlite", "sqlite-encrypted", "redis")
START = datetime(2020, 1, 6, 9, tzinfo=UTC)
"""When the samples begin. It is in the past, so that any new Slack message comes after theirs."""

ADDRESS = "bot@example.org"
STRANGER = "stranger@example.net"
POLICIES = {
    "coupon": Approval(by=["@leads"]),
    "refund": Approval(by=["@leads"], post_to="#leads"),
    "credit": Approval(by=["@leads"], editable=["amount"]),
    "waive": Approval(by=["ULEAD"]),
    "upgrade": Approval(by=["ULEAD2"]),
    "discount": Approval(by=[MANAGER]),
}


def agent(ran):
    """Return an agent with a tool for each policy. Each call that runs is added to `ran`."""

    def gated(name, approval):
        def run(amount: int) -> str:
            """Give the customer money."""
            ran.append((name, amount))
            return f"gave {amount}"

        run.__name__ = name
        return tool(approval=approval, public=True)(run)

    return Agent("shop", tools=[gated(*each) for each in POLICIES.items()], may_ask=["ULEAD"])


def brain(messages):
    """Call a tool for "coupon $20", ask the lead, or list the orders that the conversation has named."""
    last = messages[-1]
    if last.role == "tool" or last.text.startswith("[Result"):
        return f"Result: {last.text.splitlines()[-1]}"
    if "Which orders" in last.text:
        return "Orders: " + " ".join(re.findall(r"order ([A-Z]\d)\b", " ".join(m.text for m in messages[1:])))
    if "Ask the lead" in last.text:
        return Call("ask_human", question="Which colour?", to="ULEAD")
    if wanted := re.search(r"(\w+) \$(\d+)", last.text):
        return Call(wanted[1], amount=int(wanted[2]))
    return "Noted."


def add_channels(slack):
    slack.add_channel("CLEADS", "leads", private=True, members=["ULEAD", "ULEAD2"])
    for user in ("UASK", "ULEAD", "ULEAD2"):
        slack.dm(user)


def store_settings(store, folder, redis_server):
    return {
        "SAYSO_DATA": str(folder),
        "REDIS_URL": redis_server.url if redis_server else "",
        "SAYSO_ENCRYPTION_KEY": KEY if "encrypted" in store else "",
    }


class Shop:
    """A running bot with both channels, which is at rest after each act."""

    def __init__(self, bot, slack, office, ran):
        self.bot, self.slack, self.office, self.sink, self.ran = bot, slack, office, office.sink, ran

    async def say(self, user, channel, text, **options):
        message = await self.slack.say(user, channel, text, **options)
        await self.bot.settle()
        return message

    async def click(self, user, surface, label):
        assert await self.slack.click(user, surface, label)
        await self.bot.settle()

    async def mail(self, raw):
        """Hand the bot a mail, and return the mails that it then sends."""
        before = len(self.sink.mails)
        url, headers = f"{self.bot.url}/email/inbound", {"Authorization": "Bearer inbound-token"}
        async with aiohttp.ClientSession() as session, session.post(url, data=raw, headers=headers) as reply:
            assert reply.status == 200, await reply.text()
        await self.bot.settle()
        return self.sink.mails[before:]


@asynccontextmanager
async def running(slack, model, settings):
    """Start the bot on the store in `settings`. Its clock stands at `START` until `settle` moves it."""
    slack.deadline = 60  # A busy machine may take more than Slack's three seconds.
    model.brain, ran = brain, []
    async with smtp_sink() as sink:
        office = Office(SimpleNamespace(address=ADDRESS, url=lambda scheme: ""), sink)
        environment = {**office.env, **settings, "SLACK_STREAMING": "false"}
        # The DNS library is patched, since Sayso's own look-up is not in the same module in each release.
        records = [SimpleNamespace(strings=[key_record()])]
        with mock.patch("dns.asyncresolver.resolve", mock.AsyncMock(return_value=records)):
            async with live(agent(ran), slack, model, settings["SAYSO_DATA"], **environment) as bot:
                bot.runtime.now = lambda: START + bot.ahead
                yield Shop(bot, slack, office, ran)
