"""What the people in one conversation do. They never repeat what was acknowledged, and they do not lie."""

import asyncio
import time
from contextlib import suppress

from tests.chaos.app import TIMEOUT
from tests.chaos.channels import InSlack, Mailbox, SlackApprover
from tests.chaos.judge import Story

_GLANCE_SECONDS = 0.3


class Conversation:
    def __init__(self, ticket, random):
        (self.route,) = random.choices(["Slack", "email", "email to Slack"], [6, 3, 1])
        (amount,) = random.choices([0, 5, 20], [2, 3, 5])
        self.story = Story(ticket=ticket, amount=amount, outsider=self.route == "email to Slack")
        (self._verdict,) = random.choices(["Approve", "Reject"], [3, 1])
        (self._second_message,) = random.choices(["never", "while waiting", "afterwards"], [3, 1, 1])
        self._decides_twice = random.random() < 0.2
        self._first_seen = {}

    async def hold(self, world, desk, *, patience):
        """A desk is a channel, a member and an approver in Slack, lent to one conversation at a time."""
        ticket = self.story.ticket
        domain = "example.net" if self.story.outsider else "example.com"
        self._deployment = world
        self._asker = InSlack(world, desk) if self.route == "Slack" else Mailbox(world, f"a{ticket}@{domain}")
        self._approver = (
            Mailbox(world, f"lead{ticket}@example.com")
            if self.route == "email"
            else SlackApprover(world, desk, ticket)
        )
        with suppress(TimeoutError):
            async with asyncio.timeout(patience):
                await self._talk()

    def look(self):
        self.story.posts = self._asker.posts() + self._approver.posts()

    async def _talk(self):
        story = self.story
        task = f"a coupon of {story.amount}, ask {self._approver.name} please" if story.amount else "look"
        await self._say(f"Ticket {story.ticket}: {task}.")
        await self._see_it_through()
        if self._second_message == "afterwards":
            await self._say("Thank you.")
            await self._see_it_through()

    async def _say(self, text):
        await self._asker.say(f"Message {self.story.messages + 1}. {text}")
        self.story.messages += 1

    async def _see_it_through(self):
        story = self.story
        while not story.outcome or story.unheard:
            for card in story.open_cards:
                if card.key not in story.decisions:
                    await (self._judge(card) if "Approve" in card.buttons else self._check(card))
            await asyncio.sleep(_GLANCE_SECONDS)
            self.look()

    async def _judge(self, card):
        if self._second_message == "while waiting" and self.story.messages == 1:
            await self._say("Any news?")
        if self._verdict == "Reject":
            await self._approver.meddle(card)
        else:
            self.story.approved_at = self.story.approved_at or time.time()
        await self._decide(card, self._verdict)
        if self._decides_twice:
            await self._decide(card, self._verdict)

    async def _check(self, card):
        """An attempt may still be running until its timeout, so only then is "it did not happen" true."""
        waited = time.monotonic() - self._first_seen.setdefault(card.key, time.monotonic())
        if self._deployment.effects(self.story.ticket):
            await self._decide(card, "It happened")
        elif waited > TIMEOUT:
            await self._decide(card, "Run again")

    async def _decide(self, card, label):
        if await self._approver.decide(card, label):
            self.story.decisions[card.key] = label
