"""Email on the channel protocol: how to listen, who wrote, which approvers get a mail, and how to send."""

import asyncio
import secrets
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from aiohttp import web

from sayso.adapters.email import links, wording
from sayso.adapters.email.account import NAME, Account
from sayso.adapters.email.composing import Outgoing, compose
from sayso.adapters.email.errors import LoginRefused, PermanentError, ServerError
from sayso.adapters.email.imap import Reader
from sayso.adapters.email.intake import Intake
from sayso.adapters.email.smtp import Sender
from sayso.adapters.email.webhook import PATHS, Webhook
from sayso.channels import protocol
from sayso.channels.caps import Cap, Counters
from sayso.channels.host import Host, log
from sayso.channels.inbox import Inbox
from sayso.channels.news import news_of
from sayso.channels.protocol import Author, ChannelError, DetailedPost, Post, SentCard, Visibility
from sayso.core.addresses import is_email
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.text import digest
from sayso.store.catalogue import EMAIL_CURSORS, EMAIL_LINKS, EmailLink
from sayso.store.locks import JobLock

_UNVERIFIED = (
    "I could not verify that this mail came from you, so it is not a decision and nothing has changed. "
    "Send your reply straight to me, from your own mailbox."
)
_UNDO_NOT_UNDERSTOOD = (
    'I could not read that for certain, so nothing was undone. Please reply with just "Undo". '
    'For a batch, write "Undo all", or give the rows\' numbers, as in "Undo 1, 2".'
)
_MOST_RECEIPTS = 3
"""For each mail that a member writes."""

Letter = tuple[Outgoing, EmailLink]


class EmailAdapter(protocol.ChatAdapter, protocol.Directory, protocol.OwnRoutes):
    name = NAME
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(self, account: Account, host: Host) -> None:
        self._host = host
        self._account = account
        self._counters = Counters(host, "mails")
        self._sender = Sender(account.smtp, tokens=account.tokens)
        settings, intake = account.settings, Intake(host, account)
        self._webhook = Webhook(intake, settings)
        self.paths = PATHS if settings.email_inbound_token else ()
        self._cursor = EMAIL_CURSORS.at(account.address)
        self._reader = account.imap and Reader(
            server=account.imap,
            tokens=account.tokens,
            load_cursor=partial(self._cursor.get, host.store),
            save_cursor=partial(self._cursor.put, host.store),
            handle=intake.take,
            set_aside=_set_aside,
            max_bytes=settings.email_bytes,
        )

    # Listening. A mail holds more than `Inbox` takes, so `Intake` gives it straight to the host.

    async def handle(self, request: web.Request, inbox: Inbox) -> web.StreamResponse:
        return await self._webhook.post(request)

    async def listen(self, inbox: Inbox) -> None:
        await (self._read_in_turn(self._reader) if self._reader else super().listen(inbox))

    def readiness(self) -> bool | None:
        return self._reader.health.problem is None if self._reader else None

    async def _read_in_turn(self, reader: Reader) -> None:
        """Read the mailbox while no other process does. Two would do no harm: a mail is stored once."""
        seconds = self._account.settings.lease
        lock = JobLock(self._host.store, self._cursor.name, seconds=seconds)
        reading: asyncio.Task[None] | None = None
        try:
            while True:
                mine = await self._host.retry_store(lock.acquire)
                if mine and reading is None:
                    log.info("This process now reads the mailbox.")
                    reading = asyncio.create_task(reader.run())
                elif reading and not mine:
                    reading.cancel()
                    reading = None
                await asyncio.sleep(seconds / 4)
        finally:
            if reading:
                reading.cancel()
                await asyncio.wait([reading])
                await lock.release()

    # Facts

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        # A mail is authenticated as it arrives, while its bytes are at hand.
        if not isinstance(event, HumanResponse):
            return Author(event.author)
        if not event.author.email:
            return Author(event.author, refusal=_UNVERIFIED)
        # `replies` keeps the words of an undo only if it could not read them.
        is_unread = event.decision == "undo" and event.text
        return Author(event.author, refusal=_UNDO_NOT_UNDERSTOOD if is_unread else "")

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        settings, address = self._account.settings, message.author.email
        drafts = Policy(by=settings.email_draft_approvers, post_to=settings.email_draft_post_to)
        venue = f"{NAME}:{address}" if address else ""
        return Visibility(relayed=True, venue=venue, draft_policy=drafts if drafts.by else None)

    async def aliases(self, place: Place, message: MessageReceived) -> Sequence[str]:
        return [*message.origin["to"].split(), self._account.address]

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        addresses = list(filter(is_email, policy.by))
        if addresses and not self._account.can_take_votes:
            log.warning(
                "With EMAIL_AUTH=off no mail is a vote, so %s will not be asked.", ", ".join(addresses)
            )
            return []
        return [
            Contact(
                Person(id=address, email=address),
                Place(adapter=NAME, channel=address, thread=secrets.token_hex(16)),
            )
            for address in addresses
        ]

    # Sending

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        # A mail cannot be looked for or redrawn, so it needs no id. One sent again has the same Message-ID.
        place = Place(adapter=NAME, channel=post.channel, thread=post.thread)
        if post.card and post.card.verdict:
            await (self._send_receipt if post.in_thread else self._send_outcome)(post, post.card, place)
            return ""
        write = self._to_requester if post.in_thread else self._to_approver
        if not (post.interim or post.last_shown) and (letter := write(post, place)):
            mail, link = letter
            if not post.card:
                await self._enforce_limits(post, place, mail)
            await self._submit(replace(mail, files=post.files), link)
        return ""

    def _to_requester(self, post: DetailedPost, place: Place) -> Letter | None:
        """Return a reply in the thread itself. The only open card that is mailed there is a question."""
        card, text = post.card, post.text
        if card:
            if not card.request.question:
                return None
            text = wording.question(card.request.question)
        assert post.last_message is not None
        token = links.token_of(post.log, place, post.delivery)
        markdown = post.markdown or card is not None
        mail = wording.reply(self._account, post.last_message, text, markdown=markdown, token=token)
        return mail, EmailLink(thread=post.log, person=mail.recipient, delivery=post.delivery)

    def _to_approver(self, post: DetailedPost, place: Place) -> Letter | None:
        """Return a request, a notice that follows it, or one with a subject of its own."""
        to = place.channel
        if post.subject:
            token = links.token_of(post.log, place, post.delivery)
            mail = wording.notice(self._account, post.subject, post.text, to=to, token=token)
            return mail, EmailLink(thread=post.log, person=to, delivery=post.delivery)
        first = SentCard(post.card, post.delivery, "") if post.card else post.follows
        if first is None:
            return None  # Their request bounced.
        card, token = first.card, links.token_of(post.log, place, first.delivery)
        link = _link_to(card, first.delivery, place, to)
        if post.card:
            return wording.request(self._account, card, to=to, token=token), link
        if post.reminder and any(person.email == to for person in card.approvers):
            return None
        return wording.follow_up(
            self._account, card, post.text, to=to, token=token, topic=post.delivery
        ), link

    async def _send_outcome(self, post: DetailedPost, card: Card, place: Place) -> None:
        """Tell an approver once that their card has closed, and once of each piece of news after that."""
        if not post.last_shown:
            return
        host, to, token = self._host, place.channel, links.token_of(post.log, place, post.delivery)
        news, link = news_of(card, host.now()), _link_to(card, post.delivery, place, to)
        told = EMAIL_LINKS.at(digest(f"{token} {news}"))
        if post.last_shown == "closed":
            was_told = await host.retry_store(partial(told.get, host.store)) if news else None
            if was_told or not news:
                return
        topic = "closed" if post.last_shown == "open" else news
        await self._submit(wording.outcome(self._account, card, to=to, token=token, topic=topic), link)
        if news:
            await host.retry_store(partial(told.put, host.store, link))

    async def _send_receipt(self, post: DetailedPost, card: Card, place: Place) -> None:
        """Offer a member the undo of an action that ran unasked, but only of the first few."""
        last = post.last_message
        if card.request.kind != "receipt" or post.last_shown or card.exposed or not card.may_undo:
            return
        assert last is not None
        token = links.token_of(post.log, place, post.delivery)
        count = partial(self._counters.add, "a day", f"receipts for {last.id}", f"{token} receipt")
        if (total := await self._host.retry_store(count)) <= _MOST_RECEIPTS:
            mail = wording.receipt(self._account, card, last, token=token, is_last=total == _MOST_RECEIPTS)
            await self._submit(mail, _link_to(card, post.delivery, place, mail.recipient))

    async def _enforce_limits(self, post: DetailedPost, place: Place, mail: Outgoing) -> None:
        """Break a loop with a robot, even one that drops its threading headers or changes its address.

        A mail counts against whoever it answers, so that no stranger or forger uses up a member's caps.
        """
        if post.in_thread:
            assert post.last_message is not None
            author, exchange = post.last_message.author, post.log
            is_theirs, recipient = post.text != _UNVERIFIED, mail.recipient
            verified, is_team = is_theirs and bool(author.email), is_theirs and author.is_member
        elif post.reminder:
            return  # A reminder answers nobody, and is no more frequent than requests are.
        else:
            verified = is_team = post.text != _UNVERIFIED
            exchange, recipient = place.id, f"{mail.recipient} as an approver"
        if not verified:
            exchange, recipient = f"{exchange} (unverified)", f"{recipient} (unverified)"

        limit = self._account.settings.email_sends_per_hour
        caps = (
            Cap("an hour", exchange, limit),
            Cap("a day", exchange, 5 * limit),
            Cap("an hour", recipient, 3 * limit),
            Cap("a day", recipient, 10 * limit),
            Cap("an hour", "all members" if is_team else "all outsiders", 100 * limit),
        )
        await self._counters.enforce(
            caps, lambda name: (name, f"{mail.message_id} {name}"), "EMAIL_SENDS_PER_HOUR"
        )

    async def _submit(self, mail: Outgoing, link: EmailLink) -> None:
        async def remember(key: str | None) -> None:
            if key:
                await self._host.retry_store(partial(EMAIL_LINKS.at(key).put, self._host.store, link))

        await remember(links.keys_of_sent(mail.message_id)[0])  # First, for a reply can beat our own record.
        try:
            raw = compose(mail, date=self._host.now())
            provider_id = await self._sender.send(raw, sender=mail.sender, recipient=mail.recipient)
        except (ServerError, ValueError) as error:
            # A refused login is kept for when the password has been replaced.
            final = isinstance(error, PermanentError | ValueError) and not isinstance(error, LoginRefused)
            raise ChannelError("refused" if final else "unclear", str(error)) from None
        await remember(provider_id and links.provider_key(provider_id))


def _link_to(card: Card, delivery: str, place: Place, person: str) -> EmailLink:
    return EmailLink(
        thread=card.thread_id, person=person, delivery=delivery, request=card.request.key, place=place
    )


async def _set_aside(uid: int, reason: str) -> None:
    log.warning("Mail %d is set aside, and stays in the mailbox: %s.", uid, reason)
