from contextlib import AsyncExitStack

import aiohttp
import pytest

from sayso import Approval
from sayso.adapters.email import authentication
from sayso.adapters.email.imap import Connection
from sayso.adapters.sandbox import SlackStandIn
from tests.support.live import live
from tests.support.mail_dkim import Dns
from tests.support.mail_dovecot import dovecot
from tests.support.mail_sink import smtp_sink
from tests.support.model_server import ModelServer
from tests.support.office import MANAGER, Office
from tests.support.shop import shop
from tests.support.workspace import brain, furnish


@pytest.fixture(scope="session")
def mail_server():
    with dovecot(tls=False) as server:
        yield server


class Desk(Office):
    """A running bot with both channels. `post` uses the HTTP route, which says when a mail is stored."""

    async def start(self, agent=None, *, env=None, imap=False, **policy):
        approval = Approval(**{"when": lambda amount: amount > 10, "by": [MANAGER], **policy})
        environment = self.env | ({} if imap else {"IMAP_URL": ""}) | (env or {})
        running = live(
            agent or shop(approval=approval, public=True), self.slack, self.model, self.folder, **environment
        )
        self.bot = await self.stack.enter_async_context(running)
        return self.bot

    async def post(self, raw, *, status=200, authorization="Bearer inbound-token", kind=None, path=""):
        """Gives the mails that the bot sent as a result."""
        before = len(self.sink.mails)
        headers = {"Authorization": authorization} | ({"Content-Type": kind} if kind else {})
        async with (
            aiohttp.ClientSession() as session,
            session.post(f"{self.bot.url}/email/inbound{path}", data=raw, headers=headers) as response,
        ):
            self.told, self.response_headers = await response.text(), response.headers
            assert response.status == status, self.told
        await self.bot.settle()
        return self.sink.mails[before:]

    def hold_the_hour(self):
        """Put the clock at the start of an hour, so that no count begins again during the test."""
        now = self.bot.runtime.now()
        self.bot.ahead += now.replace(hour=1, minute=0, second=0) - now

    async def threads(self):
        return await self.bot.runtime.store.threads(limit=100)

    @property
    def heard(self):
        return self.model.requests[-1].decode()


@pytest.fixture
async def desk(mail_server, tmp_path, monkeypatch):
    async with (
        smtp_sink() as sink,
        SlackStandIn(rate_limits=False) as slack,
        ModelServer(brain) as model,
        AsyncExitStack() as stack,
    ):
        furnish(slack)
        slack.add_channel("CLEADS", "leads", private=True)
        desk = Desk(mail_server.mailbox(), sink)
        desk.slack, desk.model, desk.folder, desk.stack, desk.dns = slack, model, tmp_path, stack, Dns()
        monkeypatch.setattr(authentication, "resolve_txt", desk.dns)
        # Dovecot tells of new mail only after half a second or more. The end of an IDLE finds it at once.
        wait = Connection.wait
        monkeypatch.setattr(Connection, "wait", lambda connection, seconds: wait(connection, 0.1))
        yield desk
