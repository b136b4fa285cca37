"""What one person sees from one place, and the page that renders it.

The page's URL holds both the person and the place, so each tab can be someone else. The browser long-polls
for the page, and gets an answer when something has changed.
"""

import asyncio
import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar, Literal, NamedTuple
from urllib.parse import urlencode

from sayso.adapters.email import links
from sayso.adapters.http.console.templates import templates
from sayso.adapters.sandbox import programs
from sayso.adapters.sandbox.mail import BOT_ADDRESS, Conversation, Mailbox
from sayso.adapters.sandbox.markup import link
from sayso.adapters.sandbox.sandbox import CUSTOMER, GENERAL, REQUESTER, Sandbox
from sayso.adapters.sandbox.slack.blocks import buttons, unescape
from sayso.adapters.sandbox.slack.wire import Json
from sayso.adapters.sandbox.slack.workspace import Channel, File, Message, User
from sayso.adapters.sandbox.slack.workspace import View as SlackView
from sayso.adapters.sandbox.tour import SCENES, Tour
from sayso.adapters.sandbox.twilio import BOT_NUMBER, Sms
from sayso.core.approvals.state import RequestState
from sayso.core.people import Person, Place
from sayso.core.reduce import fold
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.store.catalogue import EMAIL_LINKS, SLACK_CARDS, received_key
from sayso.store.threads import family

INBOX, PHONE, HOME, PROGRAMS = "inbox", "phone", "home", "programs"
"""In an address, each stands where a channel's id would."""
_SLACK, _EMAIL, _SMS = "slack", "email", "sms"


class Decider(NamedTuple):
    """A person who can decide an open request, and a link to where they can do so."""

    person: User
    url: str
    by: Literal["card", "mail", "text"]


class Suggestion(NamedTuple):
    title: str
    about: str
    text: str


@dataclass(frozen=True)
class View:
    sandbox: Sandbox
    person: User
    template: ClassVar[str]

    @property
    def place(self) -> tuple[str, str]:
        """The channel, and the open thread if there is one."""
        raise NotImplementedError

    async def logged_thread(self) -> str | None:
        """Return the thread whose log to show: the open one, or else the one that was last active."""
        return next(iter(await self.sandbox.store.threads(limit=1)), None)

    @property
    def query(self) -> dict[str, str]:
        channel, thread = self.place
        return {"as": self.person.id, "channel": channel, "thread": thread}

    def url(self, *, person: str = "", channel: str = "", thread: str = "") -> str:
        """Return the URL of this view as another person, or of another place."""
        query = self.query | {"as": person or self.person.id}
        if channel or thread:
            query |= {"channel": channel or query["channel"], "thread": thread}
        elif query["as"] != self.person.id and query["channel"] == INBOX:
            query["thread"] = ""  # No two people share a conversation.
        return "/?" + urlencode({name: value for name, value in query.items() if value})

    @property
    def channels(self) -> list[Channel]:
        slack = self.sandbox.slack
        if self.person.id in self.sandbox.personas.numbers:  # They are not in Slack.
            return []
        slack.dm(self.person.id)
        return [each for each in slack.channels.values() if self.person.id in slack.members(each.id)]

    def surface(self, name: str) -> Message | SlackView | None:
        """Find what a button is on: the modal, the Home tab, or a message by its `ts`."""
        slack, person = self.sandbox.slack, self.person.id
        return {"modal": slack.modal(person), HOME: slack.home(person)}.get(name)

    def deciders(self, thread: Thread) -> list[Decider]:
        """Return links to an open request that is not in sight: at most one to a card, a mail and a text."""
        found = list(self._deciders(thread))
        own = [each for each in found if each.person is self.person]
        if any(each.url == self.url() for each in own):
            return []
        first = {each.by: each for each in reversed(own or found)}
        return [first[by] for by in sorted(first)]

    def _deciders(self, thread: Thread) -> Iterator[Decider]:
        sandbox, slack = self.sandbox, self.sandbox.slack
        for delivery in thread.outbox.values():
            asked = thread.approvals.shown(delivery.content) if isinstance(delivery.content, tuple) else None
            if asked is None or asked.closure or not delivery.drawn:
                continue
            place, (channel, _, ts) = delivery.place, delivery.ref.partition(":")
            root = place.thread or (ts if thread.program else "")  # Programs' cards pile up in a channel.
            for person in (each for each in sandbox.personas.named_by(asked.by) if _is_awaited(each, asked)):
                if place.adapter == _EMAIL:
                    mailbox, token = sandbox.mailbox(person), links.token_of(thread.id, place, delivery.id)
                    if mailbox and (mail := mailbox.find_by_id(token)):
                        url = self.url(person=person.id, channel=INBOX, thread=mail.key)
                        yield Decider(person, url, "mail")
                elif number := sandbox.personas.numbers.get(person.id):
                    voter = Person(id=number)
                    if (place.adapter, place.channel) == (_SMS, number) and voter not in asked.approvers:
                        yield Decider(person, self.url(person=person.id, channel=PHONE), "text")
                elif channel in slack.channels and person.id in slack.members(channel):
                    url = self.url(person=person.id, channel=channel, thread=root)
                    yield Decider(person, url, "card")


@dataclass(frozen=True)
class ChatView(View):
    channel: Channel
    root: Message | None
    """The first message of the open thread, if one is open."""
    template = "conversation.jinja"

    @property
    def place(self) -> tuple[str, str]:
        return self.channel.id, self.root.ts if self.root else ""

    @property
    def messages(self) -> list[Message]:
        private = [each for each in self.channel.ephemerals if each.only_for == self.person.id]
        root_ts = self.root.ts if self.root else None
        here = [m for m in (*self.channel.messages, *private) if m.thread_ts == root_ts or m is self.root]
        return sorted(here, key=lambda message: message.ts)

    @property
    def suggestions(self) -> list[Suggestion]:
        """The bot's own suggested prompts, where it has set some."""
        if prompts := self.channel.prompts:
            return [Suggestion(each["title"], "", each["message"]) for each in prompts]
        summary = self.sandbox.worker.summary
        return _offered(
            summary.routed_suggestions.get(self.channel.name, summary.suggestions) if summary else {}
        )

    def surface(self, name: str) -> Message | SlackView | None:
        return next((each for each in self.messages if each.ts == name), None) or super().surface(name)

    async def logged_thread(self) -> str | None:
        if self.root and not (self.root.from_bot and len(self.channel.thread(self.root.ts)) == 1):
            return Place(adapter=_SLACK, channel=self.channel.id, thread=self.root.ts).id
        if self.root and (card := await SLACK_CARDS.at(":".join(self.place)).get(self.sandbox.store)):
            return card.thread
        return await super().logged_thread()


@dataclass(frozen=True)
class HomeView(View):
    template = "home.jinja"

    @property
    def place(self) -> tuple[str, str]:
        return HOME, ""


@dataclass(frozen=True)
class MailView(View):
    mailbox: Mailbox
    conversation: Conversation | None
    template = "mail.jinja"

    @property
    def place(self) -> tuple[str, str]:
        return INBOX, self.conversation.key if self.conversation else ""

    @property
    def suggestions(self) -> list[Suggestion]:
        summary = self.sandbox.worker.summary
        return _offered(summary.first_mails if summary else {})

    async def logged_thread(self) -> str | None:
        if not self.conversation:
            return await super().logged_thread()
        first = self.conversation.mails[0]
        address = self.mailbox.address
        own_keys = [received_key(name, first.id) for name in (address, Person(id=address).account)]
        for key in links.keys_of_sent(first.id) if first.received else own_keys:
            if link := await EMAIL_LINKS.at(key).get(self.sandbox.store):
                return link.thread
        return None


@dataclass(frozen=True)
class PhoneView(View):
    number: str
    template = "texts.jinja"

    @property
    def place(self) -> tuple[str, str]:
        return PHONE, ""

    @property
    def texts(self) -> list[Sms]:
        return self.sandbox.twilio.on_phone(self.number)

    @property
    def suggestions(self) -> list[Suggestion]:
        summary = self.sandbox.worker.summary
        return _offered(summary.first_texts if summary else {})

    async def logged_thread(self) -> str | None:
        """Return their own conversation, unless they are an approver, whose texts are about others'."""
        own = Place(adapter=_SMS, channel=self.number, thread=BOT_NUMBER).id
        return own if self.person.id == CUSTOMER else await super().logged_thread()


@dataclass(frozen=True)
class ProgramsView(View):
    chosen: str
    """The thread of the request whose log was asked for, if any."""
    template = "programs.jinja"

    @property
    def place(self) -> tuple[str, str]:
        return PROGRAMS, self.chosen

    @property
    def choices(self) -> list[tuple[str, str]]:
        """Each caller's name, with each policy that it may ask under."""
        return [(each.name, policy) for each in self.sandbox.programs.values() for policy in each.policies]

    def shell_line(self, asked: programs.Asked) -> str:
        program = self.sandbox.programs.get(asked.event.author.id)
        if not (program and asked.event.is_request):
            return ""
        return programs.shell_line(self.sandbox.worker.url, program, asked.event)

    async def logged_thread(self) -> str | None:
        is_listed = self.chosen in await programs.latest_threads(self.sandbox.store)
        return self.chosen if is_listed else await super().logged_thread()


def _offered(suggestions: dict[str, str]) -> list[Suggestion]:
    return [Suggestion(text, about, text) for text, about in suggestions.items()]


def _is_awaited(user: User, asked: RequestState) -> bool:
    person = Person(id=user.id, email=user.email)
    has_approved = any(map(person.is_same, asked.approvers))
    return not (has_approved or asked.bars(person))


def view_at(sandbox: Sandbox, query: Mapping[str, str]) -> View:
    """Return the view that a query asks for, or else the nearest one that exists and the person may see."""
    slack, people = sandbox.slack, {person.id: person for person in sandbox.personas.people}
    person, in_inbox = people.get(query.get("as", ""), people[REQUESTER]), query.get("channel") == INBOX
    number = sandbox.personas.numbers.get(person.id)
    if number and (query.get("channel") == PHONE or person.id != CUSTOMER):
        return PhoneView(sandbox, person, number)
    if (mailbox := sandbox.mailbox(person)) and (in_inbox or person.id == CUSTOMER):
        return MailView(sandbox, person, mailbox, mailbox.conversations.get(query.get("thread", "")))
    if query.get("channel") == HOME:
        return HomeView(sandbox, person)
    if sandbox.programs and query.get("channel", PROGRAMS if sandbox.lacks_agent else "") == PROGRAMS:
        return ProgramsView(sandbox, person, query.get("thread", ""))
    channel = slack.channels.get(query.get("channel", ""), slack.channels[GENERAL])
    if person.id not in slack.members(channel.id):
        channel = slack.channels[slack.dm(person.id) if channel.kind == "im" else GENERAL]
    return ChatView(sandbox, person, channel, channel.find(channel.root_of(query.get("thread")) or ""))


_POLL_SECONDS = 0.1
"""How often to look at the store, since the worker writes to it without telling this process."""
_LONG_POLL_SECONDS = 20
_ON_CLOSED_CARDS = {"Show all", "Reply", "Revoke", "Undo", "Undo now"}
_PICTURES = ("image/png", "image/jpeg", "image/gif", "image/webp")
_EXCERPT_BYTES = 600
_EXCERPT_LINES = 5


class Page:
    def __init__(self, sandbox: Sandbox, tour: Tour) -> None:
        self._sandbox, self._tour = sandbox, tour
        self._templates = templates(__package__)
        self._templates.globals.update(slack=sandbox.slack, personas=sandbox.personas, worker=sandbox.worker)
        self._templates.globals.update(INBOX=INBOX, HOME=HOME, PROGRAMS=PROGRAMS, BOT_ADDRESS=BOT_ADDRESS)
        self._templates.globals.update(PHONE=PHONE, BOT_NUMBER=BOT_NUMBER, twilio=sandbox.twilio)
        self._templates.globals.update(tour=tour, SCENES=SCENES)
        self._templates.filters |= {
            "mrkdwn": sandbox.formatter.mrkdwn,
            "markdown": sandbox.formatter.markdown,
            "token": sandbox.formatter.token,
            "link": link,
            "unescape": unescape,
            "unwire": sandbox.formatter.unwire,
            "named": sandbox.formatter.named,
            "buttons": buttons,
            "key": key_of,
            "excerpt": excerpt,
            "clock": _clock,
            "json": partial(json.dumps, ensure_ascii=False),
        }
        self._templates.tests |= {"open_card": _is_open_card, "picture": is_picture}

    async def render(self, view: View) -> str:
        version, thread_id = await self._version(view), await view.logged_thread()
        logs = {each.id: await self._sandbox.store.read(each.id) for each in await self._family(thread_id)}
        threads = [fold(name, events) for name, events in logs.items() if events]
        if isinstance(view, MailView) and view.conversation:
            view.conversation.mark_read()
        if isinstance(view, PhoneView):
            self._sandbox.twilio.mark_read(view.number)
        requests = (
            await programs.latest_requests(self._sandbox.store) if isinstance(view, ProgramsView) else []
        )
        template = self._templates.get_template("page.jinja")
        narration = await self._tour.narrate(view.place[1])
        return template.render(
            view=view, version=version, threads=threads, logs=logs, requests=requests, narration=narration
        )

    async def changed(self, view: View, *, since: str) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_LONG_POLL_SECONDS):
                while await self._version(view) == since:
                    await asyncio.sleep(_POLL_SECONDS)

    async def _version(self, view: View) -> str:
        sandbox, thread_id = self._sandbox, await view.logged_thread()
        length = sum(thread.seq for thread in await self._family(thread_id))
        if isinstance(view, ProgramsView):
            length += sum(
                [await sandbox.store.length(each) for each in await programs.latest_threads(sandbox.store)]
            )
        return f"{sandbox.data.name} {sandbox.slack.version} {thread_id} {length}"

    async def _family(self, thread_id: str | None) -> list[Thread]:
        return await family(self._sandbox.store, thread_id) if thread_id else []


def _is_open_card(message: Message) -> bool:
    labels = {button["text"]["text"] for button in buttons(message.blocks) if button["type"] == "button"}
    return bool(labels - _ON_CLOSED_CARDS)


def _clock(at: datetime | str, pattern: str = "%H:%M") -> str:
    """Format an event's time or a Slack timestamp as local time. The browser is on this machine too."""
    moment = datetime.fromtimestamp(float(at), UTC) if isinstance(at, str) else at
    return moment.astimezone().strftime(pattern)


def is_picture(file: File) -> bool:
    return file.mimetype in _PICTURES


def excerpt(file: File) -> str:
    """Return the first lines of a text file, and nothing for any other file."""
    if not file.mimetype.startswith("text/") and file.mimetype != "application/json":
        return ""
    return "\n".join(file.content[:_EXCERPT_BYTES].decode(errors="ignore").splitlines()[:_EXCERPT_LINES])


def key_of(button: Json) -> str:
    """Identify a button by its value too, so that a stale click cannot hit another request or revision."""
    return digest(json.dumps([button.get(part) for part in ("action_id", "value", "text")]))
