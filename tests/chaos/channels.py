"""How people write, read and decide, in Slack and by mail. Each act tells whether it was acknowledged."""

import asyncio
import re
from contextlib import suppress

import aiohttp

from tests.chaos.judge import Post
from tests.support import mail_client

MAILBOX = "bot@example.org"
RECEIVER = "mx.example.org"
INBOUND_TOKEN = "inbound-token"
RETRY_SECONDS = 0.5
_CHOICES = ("Approve", "Reject", "It happened", "Run again")


def _slack_posts(messages):
    for message in messages:
        if message.from_bot and not message.streaming:
            tag = message.metadata["event_payload"]["id"] if message.metadata else message.ts
            yield Post(tag, message.shown, tuple(b for b in message.buttons if b in _CHOICES), message)


class InSlack:
    """A member, in a thread of their own."""

    def __init__(self, world, desk):
        self._slack, self._user, self._channel = world.slack, f"UASK{desk}", f"CDESK{desk}"
        self._root = None

    async def say(self, text):
        mention = f"<@{self._slack.bot_user_id}> {text}"
        message = await self._slack.say(self._user, self._channel, mention, thread_ts=self._root)
        self._root = self._root or message.ts
        while not message.acknowledged:  # The world has Slack deliver it again.
            await asyncio.sleep(RETRY_SECONDS)

    def posts(self):
        return list(_slack_posts(self._slack.messages(self._channel, self._root)))


class SlackApprover:
    def __init__(self, world, desk, ticket):
        self._slack, self.name, self._requester = world.slack, f"ULEAD{desk}", f"UASK{desk}"
        self._dm = self._slack.channels[self._slack.dm(self.name)]
        self._earlier, self._ticket = len(self._dm.messages), ticket

    def posts(self):
        return [
            post
            for post in _slack_posts(self._dm.messages[self._earlier :])
            if f"Ticket {self._ticket}:" in post.text
        ]

    async def decide(self, card, label):
        self._slack.modals.pop(self.name, None)
        acknowledged = await self._click(self.name, card, label)
        if acknowledged and label == "Reject" and self._slack.modal(self.name):
            return await self._slack.submit(self.name, reason="No.")
        return acknowledged

    async def meddle(self, card):
        """The requester, who is no approver, presses Approve."""
        if card.source.channel != self._dm.id:
            await self._click(self._requester, card, "Approve")

    async def _click(self, user, card, label):
        return label in card.source.buttons and await self._slack.click(user, card.source, label)


class Mailbox:
    """A person whose mail reaches the bot through a provider, which posts it until it is acknowledged."""

    def __init__(self, world, name):
        self._deployment, self.name = world, name
        self._first_id = None
        self._read = []

    async def say(self, text):
        headers = {"In-Reply-To": self._first_id, "References": self._first_id}
        raw = mail_client.write(text, sender=self.name, to=MAILBOX, headers=headers)
        self._first_id = self._first_id or re.search(rb"Message-ID: (\S+)", raw)[1].decode()
        await self._deliver(raw, self.name)

    def posts(self):
        for mail in self._deployment.mail_to(self.name)[len(self._read) :]:
            text = mail.text
            buttons = tuple(label for label in _CHOICES if f"{label}: <mailto:" in text)
            self._read.append(Post(mail.message["Message-ID"], text, buttons, mail))
        return list(self._read)

    async def decide(self, card, label):
        await self._deliver(mail_client.press(card.source.raw, label, sender=self.name), self.name)
        return True

    async def meddle(self, card):
        """A colleague, to whom the card was forwarded, presses Approve."""
        colleague = f"colleague.of.{self.name}"
        await self._deliver(mail_client.press(card.source.raw, "Approve", sender=colleague), colleague)

    async def _deliver(self, raw, sender):
        verdict = f"Authentication-Results: {RECEIVER}; dmarc=pass header.from={sender.partition('@')[2]}\r\n"
        while True:
            with suppress(aiohttp.ClientError, TimeoutError):
                async with aiohttp.request(
                    "POST",
                    f"{self._deployment.fleet.next_url()}/email/inbound",
                    data=verdict.encode() + raw,
                    headers={"Authorization": f"Bearer {INBOUND_TOKEN}"},
                    timeout=aiohttp.ClientTimeout(total=3),
                ) as response:
                    if response.ok:
                        return
            await asyncio.sleep(RETRY_SECONDS)
