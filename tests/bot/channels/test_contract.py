import secrets
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial

import pytest
from aiohttp import web

from sayso.adapters.app import channels
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.adapters.sandbox import SlackStandIn
from sayso.testing import check_adapter
from sayso.testing.contract import check_channel
from tests.bot.channels.rooms import TOKEN
from tests.bot.channels.stand_ins import InMail, InSlack, InSms, InTerminal, InTestChannel
from tests.support.programs import free_port


async def test_the_manuals_adapter_is_short_and_keeps_the_contract(source, documented, rooms):
    assert len(source.splitlines()) < 60
    await check_adapter(documented(rooms.url, TOKEN), rooms)


async def test_a_careless_adapter_is_told_each_rule_that_it_breaks(documented, rooms):
    class Careless(documented):
        async def handle(self, request, inbox):
            try:
                return await super().handle(request, inbox)
            except Exception:
                return web.Response()

        async def send(self, post):
            return await super().send(replace(post, key=secrets.token_hex(), person=""))

    with pytest.raises(AssertionError) as raised:
        await check_adapter(Careless(rooms.url, TOKEN), rooms)
    assert str(raised.value).splitlines()[1:] == [
        "Only what is stored is acknowledged: a lost message was acknowledged.",
        "Only an approver decides a card: others saw what was for one person.",
        "An outsider sees no card: the guest saw it.",
        "A post whose reply is lost appears once: it was posted twice.",
    ]


@asynccontextmanager
async def served(channel, path, environment, runtime):
    """Start a channel as `sayso run` does."""
    settings = Settings.read(environment | {"PORT": str(free_port())})
    http = Http(runtime, settings)
    async with channel(runtime, settings, http), http.serving():
        yield f"http://127.0.0.1:{settings.port}{path}"


async def test_slack_keeps_the_contract():
    async with SlackStandIn(rate_limits=False, auto_retry=False) as slack:
        environment = {
            "SLACK_BOT_TOKEN": slack.bot_token,
            "SLACK_API_URL": slack.api_url,
            "SLACK_SIGNING_SECRET": slack.signing_secret,
            "SLACK_STREAMING": "false",
        }
        await check_channel(partial(served, channels.slack, "/slack/events", environment), InSlack(slack))


async def test_email_keeps_the_contract():
    mail = InMail()
    async with mail.listening():
        environment = mail.settings | {"EMAIL_MEMBERS": "@example.com"}
        serve = partial(served, channels.email, "/email/inbound", environment)
        await check_channel(serve, mail, lacks={"rooms", "redraws"})


async def test_sms_keeps_the_contract():
    phones = InSms()
    async with phones.listening():
        serve = partial(served, channels.sms, "/sms/inbound", phones.settings)
        await check_channel(serve, phones, lacks={"rooms", "redraws"}, lead=phones.LEAD)


async def test_the_terminal_keeps_the_contract():
    terminal = InTerminal()
    await check_channel(terminal.serve, terminal, lacks={"rooms", "redraws", "outsiders", "network"})


async def test_the_harnesss_channel_keeps_the_contract():
    channel = InTestChannel()
    await check_channel(channel.serve, channel)
