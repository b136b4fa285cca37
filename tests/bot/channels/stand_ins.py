"""People in each of Sayso's own channels, as the contract's `StandIn`."""

import io
import re
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from html import unescape
from itertools import count

import aiohttp
from rich.console import Console

from sayso import ChannelError
from sayso.adapters.cli.terminal import Terminal
from sayso.adapters.sandbox.mail import MailServer
from sayso.channels.inbox import Inbox, buttons_of
from sayso.runtime.steps.sending import spelled_out
from sayso.store.protocol import StoreUnavailable
from sayso.testing.channel import Channel
from tests.support.twilio import FaultyTwilio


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


class InMail(MailServer):
    """Mail clients and a real SMTP server. As Gmail does, it keeps one copy of each Message-ID."""

    def __init__(self):
        super().__init__(on_change=lambda: None)
        self._said, self._threads, self._delivered, self._losing = {}, {}, set(), False

    async def handle_DATA(self, server, session, envelope):
        message_id = re.search(rb"(?im)^Message-ID:\s*(\S+)", envelope.original_content)[1]
        if message_id not in self._delivered:
            self._delivered.add(message_id)
            await super().handle_DATA(server, session, envelope)
        lost, self._losing = self._losing, False
        return "451 Try again later" if lost else "250 OK"

    async def start(self, url, people, groups):
        self._url = url

    async def say(self, person, text, *, id, thread):
        if id not in self._said:
            if thread in self._threads:
                self._mailbox(person).reply(self._threads[thread], text)
            else:
                self._threads[thread] = self._mailbox(person).write("Hello", text)
            self._said[id] = self._threads[thread].mails[-1]
        return await self._post(self._said[id])

    async def press(self, person, label):
        conversation, mail = [each for each in self._received(person) if label in _buttons(each[1])][-1]
        self._mailbox(person).press(conversation, _buttons(mail)[label])
        await self._post(conversation.mails[-1])

    def shown(self, person):
        ids = {conversation: id for id, conversation in self._threads.items()}
        return [
            (ids.get(where, ""), mail.text, list(_buttons(mail))) for where, mail in self._received(person)
        ]

    def lose_reply(self):
        self._losing = True

    def _mailbox(self, person):
        return self.mailbox(person.email or "guest@example.net")

    def _received(self, person):
        conversations = self._mailbox(person).conversations.values()
        return [(each, mail) for each in conversations for mail in each.mails if mail.received]

    async def _post(self, mail):
        headers = {"Authorization": f"Bearer {self.settings['EMAIL_INBOUND_TOKEN']}"}
        async with aiohttp.request("POST", self._url, data=bytes(mail.message), headers=headers) as response:
            return response.ok


def _buttons(mail):
    links = re.findall(r'<a href="(mailto:[^"]*)"[^>]*>([^<]*)</a>', mail.html)
    return {label.strip(): unescape(address) for address, label in links}


class InSms(FaultyTwilio):
    """A number has one conversation with the bot, so a person takes a new phone for each."""

    LEAD = "+15551230000"

    def __init__(self):
        super().__init__()
        self._said, self._phones = {}, {("ULEAD", ""): self.LEAD}

    async def start(self, url, people, groups):
        self.webhook_url = url

    async def say(self, person, text, *, id, thread):
        number = self._phones.setdefault((person.id, thread), f"+1555123{len(self._phones):04}")
        if id not in self._said:
            self._said[id] = self.write(number, text)
        return await self.offer(self._said[id])

    async def press(self, person, label):
        await self.offer(
            self.write(self.LEAD, f"{'YES' if label == 'Approve' else 'NO'} {self.code(self.LEAD)}")
        )

    def shown(self, person):
        return [
            (thread, text, ["Approve", "Reject"] if re.search(r"YES (\d+), or NO \1", text) else [])
            for (owner, thread), number in self._phones.items()
            if owner == person.id
            for text in self.received(number)
        ]


class InTerminal:
    """One person, who opens a terminal for each conversation."""

    def __init__(self):
        self._windows = {}

    @asynccontextmanager
    async def serve(self, runtime):
        self._runtime = runtime
        yield ""

    async def start(self, url, people, groups):
        pass

    async def say(self, person, text, *, id, thread):
        if thread not in self._windows:
            self._windows[thread] = screen = io.StringIO()
            self._terminal = Terminal(Console(file=screen, width=200), self._runtime.host, person.id)
            self._runtime.adapters[Terminal.name] = self._terminal
        await self._terminal.take(text)
        return True

    async def press(self, person, label):
        await self._terminal.take(label.lower())

    def shown(self, person):
        return [
            (
                thread,
                text,
                [
                    label.title()
                    for typed in re.findall(r"Type: ([\w /]+\w)", text)
                    for label in typed.split(" / ")
                ],
            )
            for thread, screen in self._windows.items()
            for text in re.findall(r"(?s)╭.*?╯|[^\n]+", screen.getvalue())
        ]


class InTestChannel:
    """The harness's channel. People reach it through the public `Inbox`, and all can read its one room."""

    def __init__(self):
        self._groups, self._presses = {"@leads": []}, count()
        self.channel = Channel(self._groups)

    @asynccontextmanager
    async def serve(self, runtime):
        runtime.adapters[Channel.name] = self.channel
        self._inbox = Inbox(self.channel, runtime.host)
        yield ""

    async def start(self, url, people, groups):
        self._groups |= groups
        self._approvers = {id for members in groups.values() for id in members}

    async def say(self, person, text, *, id, thread):
        with suppress(StoreUnavailable):
            await self._inbox.message(id=id, author=person, text=text, channel="general", thread=thread)
            return True
        return False

    async def press(self, person, label):
        value = [post.buttons[label] for post in self._visible(person) if label in post.buttons][-1]
        await self._inbox.press(id=str(next(self._presses)), author=person, value=value)

    def shown(self, person):
        return [(post.thread, post.text, list(post.buttons)) for post in self._visible(person)]

    def lose_reply(self):
        send = self.channel.send

        async def lose_once(post):
            del self.channel.send
            await send(post)
            raise ChannelError("unclear", "The reply was lost.")

        self.channel.send = lose_once

    def _visible(self, person):
        rooms = ("general", "approvers") if person.id in self._approvers else ("general",)
        posts = self.channel.posts.values()
        return [self._drawn(post) for post in posts if post.person == person.id or post.channel in rooms]

    def _drawn(self, post):
        if not post.card:
            return post
        return replace(post, text=spelled_out(post.card), buttons=buttons_of(self.channel, post.card))
