import secrets
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest
from aiohttp import web

from sayso.adapters.app.channels import slack as slack_channel
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.adapters.sandbox import SlackStandIn
from sayso.testing import check_adapter
from sayso.testing.contract import check_channel
from tests.bot.channels.rooms import TOKEN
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


class InSlack:
    def __init__(self, slack):
        self.slack, self.said = slack, {}

    async def start(self, url, people, groups):
        self.slack.request_url = url
        self.slack.add_channel("CGENERAL", "general")
        for person in people:
            self.slack.add_user(person.id, person.name, email=person.email, guest=not person.is_member)
        for handle, members in groups.items():
            self.slack.add_group(handle.removeprefix("@"), members)

    async def say(self, person, text, *, id, thread):
        if id not in self.said:
            root = self.said[thread].ts if thread in self.said else None if thread == id else thread
            mention = f"<@{self.slack.bot_user_id}> {text}"
            self.said[id] = self.slack.post(person.id, "CGENERAL", mention, thread_ts=root)
        return await self.slack.announce(self.said[id])

    async def press(self, person, label):
        await self.slack.click(person.id, [m for m in self._visible(person) if label in m.buttons][-1], label)

    def shown(self, person):
        ids = {message.ts: id for id, message in self.said.items()}
        return [(ids.get(m.thread_ts, m.thread_ts or ""), m.shown, m.buttons) for m in self._visible(person)]

    def lose_reply(self):
        self.slack.lose_reply("chat.postMessage")

    def _visible(self, person):
        slack = self.slack
        seen = [
            *slack.messages("CGENERAL"),
            *slack.messages(slack.dm(person.id)),
            *slack.ephemerals(person.id),
        ]
        return sorted((message for message in seen if message.from_bot), key=lambda message: message.ts)


async def test_slack_keeps_the_contract():
    @asynccontextmanager
    async def serve(runtime):
        settings = Settings.read(
            {
                "SLACK_BOT_TOKEN": slack.bot_token,
                "SLACK_API_URL": slack.api_url,
                "SLACK_SIGNING_SECRET": slack.signing_secret,
                "SLACK_STREAMING": "false",
                "PORT": str(free_port()),
            }
        )
        http = Http(runtime, settings)
        async with slack_channel(runtime, settings, http), http.serving():
            yield f"http://127.0.0.1:{settings.port}/slack/events"

    async with SlackStandIn(rate_limits=False, auto_retry=False) as slack:
        await check_channel(serve, InSlack(slack))
