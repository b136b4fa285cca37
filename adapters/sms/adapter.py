"""SMS on the channel protocol: how to listen, who wrote, which approvers are texted, and what is sent."""

import asyncio
from collections.abc import Sequence
from functools import partial
from typing import Self

from aiohttp import web

from sayso.adapters.http.console.urls import link_to_request
from sayso.adapters.sms import limits, segments, wording
from sayso.adapters.sms.account import NAME, PATH, Account, approvers_place
from sayso.adapters.sms.api import Twilio
from sayso.adapters.sms.codes import Codes, code_of
from sayso.adapters.sms.intake import Intake
from sayso.adapters.sms.outbox import Outbox
from sayso.adapters.sms.webhook import Webhook
from sayso.channels import protocol
from sayso.channels.host import Host, log
from sayso.channels.inbox import Inbox
from sayso.channels.news import news_of
from sayso.channels.protocol import Author, ChannelError, DetailedPost, Download, Post, Visibility
from sayso.core.addresses import is_phone
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery import notices
from sayso.core.delivery.routing import Contact
from sayso.core.events import Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import digest
from sayso.store.locks import JobLock

_CATCH_UP_SECONDS = 60


class SmsAdapter(protocol.ChatAdapter, protocol.Directory, protocol.Downloads, protocol.OwnRoutes):
    name = NAME
    paths = (PATH,)
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(self, account: Account, host: Host) -> None:
        self._account, self._host, self._twilio = account, host, Twilio(account)
        self._outbox = Outbox(account, self._twilio, host)
        self._intake = Intake(account, self._twilio, self._outbox, host)
        self._webhook = Webhook(account, self._twilio, self._intake, self._outbox, host)
        self.catch_up = self._webhook.catch_up

    async def __aenter__(self) -> Self:
        await self._twilio.__aenter__()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._twilio.__aexit__()

    # Listening

    async def handle(self, request: web.Request, inbox: Inbox) -> web.StreamResponse:
        """Takes Twilio's signed messages and delivery reports."""
        return await self._webhook.post(request)

    async def listen(self, inbox: Inbox) -> None:
        lock = JobLock(self._host.store, "sms:catch-up", seconds=2 * _CATCH_UP_SECONDS)
        async with lock:
            while True:
                try:
                    if await self._host.retry_store(lock.acquire):
                        await self._host.retry_store(self.catch_up)
                except ChannelError as error:
                    log.warning("Missed texts will be looked for again. %s", error)
                await asyncio.sleep(_CATCH_UP_SECONDS)

    def readiness(self) -> None:
        return None

    # Facts

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        return Author(event.author)

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        return Visibility(relayed=True)

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        return [Contact(Person(id=number), approvers_place(number)) for number in filter(is_phone, policy.by)]

    async def download(self, file_id: str, *, most_bytes: int) -> Download:
        sid, _, media_sid = file_id.partition("/")
        return (
            await self._twilio.download(sid, media_sid, most_bytes=most_bytes) if media_sid else Download("")
        )

    # Sending. A text cannot be redrawn, and each is billed, so only what someone needs to hear is sent.

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        if post.interim:
            pass
        elif post.in_thread:
            await self._to_requester(post)
        elif post.card:
            await (self._send_outcome if post.card.verdict else self._send_request)(post, post.card)
        elif not post.reminder:
            await self._reply(post, wording.note(post.text))
        elif post.follows:
            await self._remind(post, post.follows.card)
        return ""

    async def _to_requester(self, post: DetailedPost) -> None:
        """Answer in the conversation itself. The only card that is sent there is an open question."""
        text, card = post.text, post.card
        if card:
            if card.verdict or not card.request.question:
                return
            text = wording.question(card.request.question)
        if post.by_staff:
            await self._reply(post, _whole(text))
        elif body := wording.answer(text, markdown=post.markdown, files=[file.name for file in post.files]):
            await self._reply(post, body)

    async def _reply(self, post: DetailedPost, body: str) -> None:
        # With the time, because a number's log begins again once erased, and repeats its deliveries' ids.
        key, per_hour = digest(f"{post.key} {post.since}"), self._account.settings.sms_sends_per_hour
        await limits.count_reply(
            self._host, key, post.channel, per_hour=per_hour, to_approver=not post.in_thread
        )
        await self._outbox.send(post, key, body)

    async def _send_request(self, post: DetailedPost, card: Card) -> None:
        """Ask once for each revision. A changed tally is not worth a text."""
        code = await self._host.retry_store(partial(Codes(self._host, post.channel).issue, card))
        link = link_to_request(self._account.settings, card.request.id)
        elsewhere = f"at {link}" if link else "with: sayso requests list"
        await self._outbox.send(post, _key(post, card), wording.request(card, code, elsewhere=elsewhere))

    async def _remind(self, post: DetailedPost, card: Card) -> None:
        """Remind someone who was texted the request and has not voted. An edit is sent as a new request."""
        number = post.channel
        if post.text != notices.reminder(card.request.key).text or any(
            p.id == number for p in card.approvers
        ):
            return
        code = code_of(card, await self._host.retry_store(Codes(self._host, number).all))
        if code and await self._outbox.has_gone(_key(post, card), number):
            await self._outbox.send(post, _key(post, card, post.delivery), wording.reminder(card, code))

    async def _send_outcome(self, post: DetailedPost, card: Card) -> None:
        """Tell an approver once that their request has closed, and once of each piece of news after that."""
        host, codes = self._host, Codes(self._host, post.channel)
        held, latest = await host.retry_store(codes.all), news_of(card, host.now())
        code = code_of(card, held)
        is_untold = bool(code) and not held[code].closed
        is_worth_it = (is_untold or latest) and card.verdict != "Edited"
        if is_worth_it and await self._outbox.has_gone(_key(post, card), post.channel):
            await self._outbox.send(post, _key(post, card, f"outcome {latest}"), wording.outcome(card))
        if is_untold:
            await host.retry_store(partial(codes.close, code))


def _whole(reply: str) -> str:
    """Return a staff member's reply as typed, or refuse it. They would not know that it had been cut."""
    body = wording.cheaper(reply.strip())
    if (fitting := segments.fit(body, wording.REQUEST_SEGMENTS, cut="")) != body:
        raise ChannelError(
            "refused",
            f"It has {len(body)} characters, and {len(fitting)} fit in a text: send it in shorter parts.",
        )
    return body


def _key(post: DetailedPost, card: Card, topic: str = "request") -> str:
    return digest(f"{post.log} {post.channel} {card.request.id} {card.request.revision} {topic}")
