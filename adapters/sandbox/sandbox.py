"""The state that the page shows and acts on: a workspace, mailboxes, phones, a worker, and its people.

The people and their channels are made up from what the app's policies name.
"""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from sayso.adapters.app.stores import DATABASE
from sayso.adapters.sandbox import file_watcher
from sayso.adapters.sandbox.mail import Mail, Mailbox, MailServer
from sayso.adapters.sandbox.markup import Formatter
from sayso.adapters.sandbox.reports import OPERATOR, Program, Report
from sayso.adapters.sandbox.slack.stand_in import SlackStandIn
from sayso.adapters.sandbox.slack.workspace import File, Message, User, Workspace
from sayso.adapters.sandbox.supervisor import Supervisor
from sayso.adapters.sandbox.twilio import Sms, TwilioStandIn
from sayso.core.addresses import is_group, is_phone
from sayso.core.text import digest
from sayso.store.protocol import Store
from sayso.store.sqlite import SqliteStore

REQUESTER, BYSTANDER, GUEST = "UREQUESTER", "UBYSTANDER", "UGUEST"
CUSTOMER = "CUSTOMER"
CUSTOMERS_NUMBER = "+15550100199"
GENERAL = "CGENERAL"
_LONGEST_ACRONYM = 3
_RETRY_SECONDS = 0.2


class Personas:
    """The sandbox's people. None is removed, as an open request may name someone whom a reload does not."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self.roles = {REQUESTER: "A member who asks", BYSTANDER: "A member with no say", GUEST: "An outsider"}
        self.roles |= {CUSTOMER: "By email or text", OPERATOR: "May halt all actions"}
        self.with_mail = {CUSTOMER}
        """The ids of the people who have a mailbox."""
        self.numbers = {CUSTOMER: CUSTOMERS_NUMBER}
        """The number of each person who has a phone."""
        self._customer = User(id=CUSTOMER, name="Customer", team_id="", email="customer@example.com")
        self._named: dict[str, list[str]] = {}
        workspace.add_user(REQUESTER, "Requester", email="requester@example.com")
        workspace.add_user(BYSTANDER, "Bystander", email="bystander@example.com")
        workspace.add_user(OPERATOR, "Operator", email="operator@example.com")
        workspace.add_user(GUEST, "Guest", email=self._customer.email, guest=True)
        workspace.add_channel(GENERAL, "general")

    @property
    def people(self) -> list[User]:
        """Everyone, in the page's order. The customer comes last, and alone is not in Slack."""
        usual = (REQUESTER, OPERATOR, BYSTANDER, GUEST, CUSTOMER)
        named = dict.fromkeys(user for users in self._named.values() for user in users if user not in usual)
        order = (REQUESTER, *named, OPERATOR, BYSTANDER, GUEST)
        return [*(self._workspace.users[user] for user in order), self._customer]

    def named_by(self, entries: tuple[str, ...]) -> list[User]:
        users = [user for entry in entries for user in self._named.get(entry, [entry])]
        return [self._workspace.users[user] for user in users if user in self._workspace.users]

    def name_of(self, id_or_address: str) -> str:
        return next(
            (user.name for user in self.people if id_or_address in (user.id, user.email)), id_or_address
        )

    def extend(self, report: Report) -> None:
        """Add the people and channels that a report from the worker names."""
        summary = report.summary
        for entry, size in (summary.people if summary else report.people).items():
            self._named[entry] = self._add_people(entry, max(size, len(self._named.get(entry, ()))))
        if summary:
            for channel in (*summary.channels, *summary.card_channels):
                self._add_channel(channel, private=channel not in summary.channels)
        if report.card_channel:
            self._add_channel(report.card_channel, private=True)
        for each in self._workspace.channels.values():
            if each.kind == "group":
                each.members = [user for user in self.roles if user not in (GUEST, CUSTOMER)]
        self._workspace.touch()

    def _add_people(self, entry: str, size: int) -> list[str]:
        if is_group(entry):
            role = re.sub(r"(?<!s)s$", "", re.sub(r"[-_.]", " ", entry[1:])).capitalize()
            role = entry[1:].upper() if len(entry[1:]) <= _LONGEST_ACRONYM else role
            numbers = range(1, size + 1)
            members = [self._add(_id("U", f"{entry} {n}"), f"{role} {n}", f"In {entry}") for n in numbers]
            return self._workspace.add_group(entry, members).members
        if is_phone(entry):
            owner = next((user for user, number in self.numbers.items() if number == entry), _id("U", entry))
            self.numbers[owner] = entry
            return [owner if owner == CUSTOMER else self._add(owner, entry, "Named by number")]
        if "@" in entry:
            owners = [user.id for user in self.people if user.email == entry]
            owners = owners or [self._add(_id("U", entry), entry, "Named by address", email=entry)]
            self.with_mail.update(owners)
            return owners
        return [self._add(entry, f"Approver {entry}", "Named by user id")]

    def _add(self, user: str, name: str, role: str, *, email: str | None = None) -> str:
        if user not in self._workspace.users:
            self._workspace.add_user(user, name, email=email or self._new_address(user, name))
            self.roles[user] = role
        return user

    def _new_address(self, user: str, name: str) -> str:
        """Spell the name, since a card shows whom a program asks for by address."""
        address = ".".join(re.findall(r"[a-z0-9]+", name.lower())) + "@example.com"
        is_taken = any(each.email == address for each in self._workspace.users.values())
        return f"{user.lower()}@example.com" if is_taken else address

    def _add_channel(self, given: str, *, private: bool) -> None:
        name = given.removeprefix("#").lower()
        channel = given if re.fullmatch(r"[A-Z0-9_]+", given) else _id("C", name)
        if not any(each.id == channel or each.name == name for each in self._workspace.channels.values()):
            self._workspace.add_channel(channel, name, private=private)


def _id(prefix: str, name: str) -> str:
    return prefix + digest(name)[:8].upper()


class Sandbox:
    def __init__(self, app: str, slack: SlackStandIn, store: Store, data: Path) -> None:
        self.app = app
        self.slack = slack
        self.store = store
        self.data = data
        self.personas = Personas(slack)
        self.formatter = Formatter(slack)
        self.mail_server = MailServer(on_change=slack.touch)
        self.twilio = TwilioStandIn(on_change=slack.touch)
        self.worker = Supervisor(
            app, slack, self.mail_server, self.twilio, data, on_report=self.personas.extend
        )
        self._unannounced: asyncio.Queue[Message] = asyncio.Queue()
        self._unposted: asyncio.Queue[Mail | Sms] = asyncio.Queue()

    @property
    def programs(self) -> dict[str, Program]:
        return self.worker.summary.programs if self.worker.summary else {}

    @property
    def lacks_agent(self) -> bool:
        return bool(self.worker.summary and not self.worker.summary.has_agent)

    def say(self, user: str, channel: str, text: str, *, thread_ts: str | None, files: list[File]) -> Message:
        message = self.slack.post(user, channel, text, thread_ts=thread_ts, files=files)
        self._unannounced.put_nowait(message)
        return message

    def mailbox(self, person: User) -> Mailbox | None:
        has_mailbox = person.id in self.personas.with_mail
        return self.mail_server.mailbox(person.email) if has_mailbox and person.email else None

    def unread(self, person: User) -> int:
        mailbox, number = self.mailbox(person), self.personas.numbers.get(person.id, "")
        return (mailbox.unread if mailbox else 0) + self.twilio.unread(number)

    def send(self, message: Mail | Sms) -> None:
        self._unposted.put_nowait(message)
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
        """Offer each mail and text until a worker has stored it. One that is stored twice counts once."""
        while True:
            message = await self._unposted.get()
            while message.pending:
                await self._until_running()
                if isinstance(message, Sms):
                    await self.twilio.offer(message)
                else:
                    await self.mail_server.offer(message, port=self.worker.port)
                await asyncio.sleep(_RETRY_SECONDS if message.pending else 0)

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
        await stack.enter_async_context(sandbox.twilio.listening())
        yield sandbox
