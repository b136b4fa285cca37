"""Everything around the bot, and the seeded order in which conversations and faults begin.

The seed does not fix the timing, so two runs differ. People answer an in-doubt card truthfully, from the
tool's ledger, and choose Run again only once the tool's timeout has passed.
"""

import asyncio
import os
from collections import Counter, defaultdict
from contextlib import AsyncExitStack
from random import Random

from sayso.adapters.sandbox import SlackStandIn
from tests.chaos.brain import brain
from tests.chaos.channels import INBOUND_TOKEN, MAILBOX, RECEIVER, RETRY_SECONDS
from tests.chaos.conversation import Conversation
from tests.chaos.faults import Faults
from tests.chaos.fleet import Fleet, until
from tests.chaos.topologies import TOPOLOGIES
from tests.support.mail_sink import smtp_sink
from tests.support.model_server import ModelServer

_PROGRESS_EVERY = 100


class World(AsyncExitStack):
    def __init__(self, folder, options):
        super().__init__()
        self.folder, self.options = folder, options
        self.fleet = Fleet(webs=options.webs, workers=options.workers)
        self.conversations, self.injected = [], Counter()
        self._effects, self._mail, self._mails_sorted = defaultdict(list), defaultdict(list), 0

    async def run(self, faults):
        """`faults` says how many there are of each, by its name in `Faults`."""
        await self._open()
        async with asyncio.TaskGroup() as group:
            env = self._env()
            chores = [member.keep_running(self.folder, env) for member in self.fleet.members]
            tasks = [group.create_task(chore) for chore in (*chores, self._redeliver())]
            await until(lambda: self.fleet.healthy == self.fleet.members)
            await self._play(faults)
            # Time for a dead worker's threads to be taken over, and for any late repeat to show.
            await until(lambda: self.fleet.healthy == self.fleet.members)
            await asyncio.sleep(3 * self.options.lease)
            for task in tasks:
                task.cancel()
        for conversation in self.conversations:
            conversation.look()

    async def _open(self):
        self.slack = await self.enter_async_context(SlackStandIn(rate_limits=False))
        self.model = await self.enter_async_context(ModelServer(brain))
        self.sink = await self.enter_async_context(smtp_sink())
        self.store = self.enter_context(TOPOLOGIES[self.options.store](self.folder))
        self._ledger = self.enter_context((self.folder / "ledger").open("x+"))
        await self.store.start()
        for desk in range(self.options.at_once):
            people = [self.slack.add_user(f"{role}{desk}", f"{role}{desk}").id for role in ("UASK", "ULEAD")]
            self.slack.add_channel(f"CDESK{desk}", f"desk{desk}", members=people)

    def _env(self):
        return {
            "PATH": os.environ["PATH"],
            **self.store.env,
            "SAYSO_REDIS_REPLICAS": str(self.options.replicas),
            "SAYSO_LEASE": str(self.options.lease),
            "SAYSO_USD_PER_DAY": "1000000",
            "SLACK_BOT_TOKEN": self.slack.bot_token,
            "SLACK_APP_TOKEN": self.slack.app_token,
            "SLACK_API_URL": self.slack.api_url,
            "OPENAI_API_KEY": self.model.api_key,
            "OPENAI_BASE_URL": self.model.url,
            "EMAIL_ADDRESS": MAILBOX,
            "SMTP_URL": self.sink.url,
            "EMAIL_INBOUND_TOKEN": INBOUND_TOKEN,
            "EMAIL_AUTH": f"header:{RECEIVER}",
            "EMAIL_ALLOW": "*",
            "EMAIL_MEMBERS": "@example.com",
        }

    async def _play(self, faults):
        """One queue holds both, so on a machine of any speed each fault meets conversations under way."""
        random = Random(self.options.seed)
        self.conversations = [Conversation(ticket, random) for ticket in range(self.options.conversations)]
        before = defaultdict(list)
        for name in Counter(faults).elements():
            before[random.randrange(len(self.conversations))].append(name)
        desks = asyncio.Queue()
        for desk in range(self.options.at_once):
            desks.put_nowait(desk)

        async def hold(conversation, desk):
            await conversation.hold(self, desk, patience=self.options.patience)
            desks.put_nowait(desk)

        async with asyncio.TaskGroup() as group:
            trouble = Faults(self, group, random)
            for number, conversation in enumerate(self.conversations):
                group.create_task(hold(conversation, await desks.get()))
                for name in before[number]:
                    await getattr(trouble, name)()
                    self.injected[name] += 1
                if (number + 1) % _PROGRESS_EVERY == 0:
                    print(f"{number + 1} conversations begun, {self.injected.total()} faults.", flush=True)

    async def _redeliver(self):
        """More doggedly than Slack, which gives up after three tries."""
        while True:
            await asyncio.sleep(2 * RETRY_SECONDS)
            await self.slack.redeliver()

    def effects(self, ticket):
        for line in self._ledger:
            number, amount, at = line.split()
            self._effects[int(number)].append((int(amount), float(at)))
        return self._effects[ticket]

    def mail_to(self, address):
        for mail in self.sink.mails[self._mails_sorted :]:
            for recipient in mail.recipients:
                self._mail[recipient].append(mail)
        self._mails_sorted = len(self.sink.mails)
        return self._mail[address]
