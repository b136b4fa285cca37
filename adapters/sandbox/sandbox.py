"""The state that the page shows and acts on: a workspace, mailboxes, people, a worker and its store."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.adapters.app.stores import DATABASE
from sayso.adapters.sandbox import file_watcher
from sayso.adapters.sandbox.mail import Mail, Mailbox, MailServer
from sayso.adapters.sandbox.markup import Formatter
from sayso.adapters.sandbox.personas import Personas
from sayso.adapters.sandbox.slack.stand_in import SlackStandIn
from sayso.adapters.sandbox.slack.workspace import File, Message, User
from sayso.adapters.sandbox.supervisor import Supervisor
from sayso.store.protocol import Store
from sayso.store.sqlite import SqliteStore

_RETRY_SECONDS = 0.2


class Sandbox:
    def __init__(self, app: str, slack: SlackStandIn, store: Store, data: Path) -> None:
        self.app = app
        self.slack = slack
        self.store = store
        self.data = data
        self.personas = Personas(slack)
        self.formatter = Formatter(slack)
        self.mail_server = MailServer(on_change=slack.touch)
        self.worker = Supervisor(app, slack, self.mail_server, data, on_report=self.personas.extend)
        self._unannounced: asyncio.Queue[Message] = asyncio.Queue()
        self._unposted: asyncio.Queue[Mail] = asyncio.Queue()

    def say(self, user: str, channel: str, text: str, *, thread_ts: str | None, files: list[File]) -> Message:
        message = self.slack.post(user, channel, text, thread_ts=thread_ts, files=files)
        self._unannounced.put_nowait(message)
        return message

    def mailbox(self, person: User) -> Mailbox | None:
        has_mailbox = person.id in self.personas.with_mail
        return self.mail_server.mailbox(person.email) if has_mailbox and person.email else None

    def send(self, mail: Mail) -> None:
        self._unposted.put_nowait(mail)
        self.slack.touch()

    async def run(self) -> None:
        """Keep the worker going, pass it messages and mail, and reload it on a save, until cancelled."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self.worker.supervise())
            tasks.create_task(self._announce_in_order())
            tasks.create_task(self._post_in_order())
            async for saved in file_watcher.saves(file_watcher.folder_of(self.app)):
                self.worker.reload(saved)

    async def _announce_in_order(self) -> None:
        """Send messages one at a time. Slack's retries could put a reply before its mention, and lose it."""
        while True:
            message = await self._unannounced.get()
            await self._until_running()
            await self.slack.announce(message)

    async def _post_in_order(self) -> None:
        """Offer each mail until a worker has stored it. A mail that is stored twice counts once."""
        while True:
            mail = await self._unposted.get()
            while mail.pending:
                await self._until_running()
                await self.mail_server.offer(mail, port=self.worker.port)
                await asyncio.sleep(_RETRY_SECONDS if mail.pending else 0)

    async def _until_running(self) -> None:
        while self.worker.state != "running":
            await self.slack.changed(self.slack.version)


@asynccontextmanager
async def open_sandbox(app: str) -> AsyncIterator[Sandbox]:
    async with AsyncExitStack() as stack:
        data = Path(stack.enter_context(TemporaryDirectory(prefix="sayso-dev-", ignore_cleanup_errors=True)))
        slack = await stack.enter_async_context(SlackStandIn(auto_retry=True, rate_limits=False))
        store = await SqliteStore.open(data / DATABASE)
        stack.push_async_callback(store.close)
        sandbox = Sandbox(app, slack, store, data)
        await stack.enter_async_context(sandbox.mail_server.listening())
        yield sandbox
