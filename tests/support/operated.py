"""A live bot with both tokens set, and someone who calls its HTTP routes."""

from contextlib import asynccontextmanager
from itertools import count

import aiohttp

from sayso.adapters.sandbox import SlackStandIn
from sayso.core.events import MessageReceived
from sayso.core.people import DIRECT, Person
from sayso.store.threads import current
from tests.support.live import live
from tests.support.model_server import ModelServer
from tests.support.workspace import brain, furnish

ADMIN_TOKEN, API_TOKEN = "admin-token-0123456789", "api-token-0123456789"
AS_ADMIN = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
NOT_AS_ADMIN = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {API_TOKEN}"}]


class Operated:
    def __init__(self, running, model, session, slack=None):
        self.app = running.http.app
        self.runtime, self.store = running.runtime, running.runtime.store
        self.url, self.settle, self.slack = running.url, running.settle, slack
        self.model, self._session, self._numbers = model, session, count(1)

    async def ask(self, text, *, name="Requester", thread=None, settle=True):
        """Start a thread, and give its id."""
        thread_id = f"{DIRECT}:threads:{thread or next(self._numbers)}"
        author = Person(id="asker", name=name, is_member=True)
        await self.runtime.receive(thread_id, MessageReceived(author=author, text=text, via=DIRECT))
        if settle:
            await self.settle()
        return thread_id

    async def thread(self, thread_id):
        await self.settle()
        return await current(self.store, thread_id)

    async def call(self, method, path, *, headers=AS_ADMIN, **form):
        """The response, with its text as `said`."""
        options = {"headers": headers, "data": form or None, "allow_redirects": False}
        async with self._session.request(method, self.url + path, **options) as response:
            response.said = await response.text()
        return response


@asynccontextmanager
async def operated(agent, folder, *, brain=brain, **environment):
    tokens = {"SAYSO_ADMIN_TOKEN": ADMIN_TOKEN, "SAYSO_API_TOKEN": API_TOKEN}
    async with SlackStandIn(rate_limits=False) as slack, ModelServer(brain) as model:
        furnish(slack)
        async with (
            live(
                agent, slack, model, folder, **{"SAYSO_MODEL": "gpt-4o", **tokens, **environment}
            ) as running,
            aiohttp.ClientSession(cookie_jar=aiohttp.DummyCookieJar()) as session,
        ):
            yield Operated(running, model, session, slack)
