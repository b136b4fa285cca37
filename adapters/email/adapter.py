"""Email as the runtime sees it: who wrote, which approvers get a mail, and how to send."""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial

from sayso.adapters.email import letters, links
from sayso.adapters.email.account import NAME, Account
from sayso.adapters.email.composing import Outgoing, compose
from sayso.adapters.email.errors import LoginRefused, PermanentError, ServerError
from sayso.adapters.email.smtp import Sender
from sayso.core.addresses import is_email
from sayso.core.approvals.cards import Card, card, drawn_open
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.core.thread import Thread
from sayso.runtime.adapter import ChannelError, Sent
from sayso.runtime.runtime import Runtime, log
from sayso.store import files
from sayso.store.catalogue import EMAIL_LINKS, EmailLink

_UNVERIFIED = (
    "I could not verify that this mail came from you, so it is not a decision and nothing has changed. "
    "Send your reply straight to me, from your own mailbox."
)


class EmailAdapter:
    name = NAME

    def __init__(self, runtime: Runtime, account: Account) -> None:
        self._runtime = runtime
        self._account = account
        self._sender = Sender(account.smtp, tokens=account.tokens)

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        """A mail is authenticated as it arrives, while its bytes are at hand."""
        person, settings = event.author, self._account.settings
        if isinstance(event, HumanResponse):
            return Admitted(of=event.seq, person=person, refusal="" if person.email else _UNVERIFIED)
        drafts = Policy(by=settings.email_draft_approvers, post_to=settings.email_draft_post_to)
        return Admitted(
            of=event.seq,
            person=person,
            relayed=True,
            venue=f"{NAME}:{person.email}" if person.email else "",
            draft_policy=drafts if drafts.by else None,
        )

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        return [*message.origin["to"].split(), self._account.address]

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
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

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        """A mail cannot be looked for. One that is sent again has the same Message-ID."""
        if letter := self._letter(thread, delivery, content):
            mail, link = letter
            if not isinstance(content, Card):
                await self._count(thread, delivery, content, mail)
            for file in content.files if isinstance(content, Answer) else ():
                data = await self._runtime.retry_store(
                    partial(files.content, self._runtime.store, thread.place.id, file)
                )
                mail = replace(mail, files=[*mail.files, (file, data)])
            await self._post(mail, link)
        return Sent()

    def _letter(
        self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card
    ) -> tuple[Outgoing, EmailLink] | None:
        account, place = self._account, delivery.place
        if not isinstance(content, Card) and content.interim:
            return None
        if place == thread.place:
            if isinstance(content, Card):
                if content.verdict or delivery.drawn or not content.request.question:
                    return None
                content = letters.question(content.request.question)
            mail = letters.reply(account, thread, content, links.token_of(thread.id, delivery))
            return mail, EmailLink(thread=thread.id, person=mail.recipient, delivery=delivery.id)

        first = next((d for d in thread.outbox.values() if d.place == place), None)
        if first is None or not isinstance(first.content, tuple):
            return None  # Their request bounced.
        to, token = place.channel, links.token_of(thread.id, first)
        link = EmailLink(thread=thread.id, person=to, delivery=first.id, request=first.content, place=place)
        follow_up = partial(letters.follow_up, account, card(thread, first.content), to=to, token=token)
        if not isinstance(content, Card):
            asked = thread.approvals.requests[first.content]
            if (
                isinstance(content, Notice)
                and content.about
                and (asked.closure or any(p.email == to for p in asked.approvers))
            ):
                return None
            return follow_up(content.text, topic=delivery.id), link
        if not content.verdict:
            return None if delivery.drawn else (letters.request(account, content, to=to, token=token), link)
        return (follow_up(content.outcome, topic="closed"), link) if drawn_open(delivery) else None

    async def _count(
        self, thread: Thread, delivery: Delivery, content: Answer | Notice, mail: Outgoing
    ) -> None:
        """Break a loop with a robot, even one that drops its threading headers or changes its address.

        A mail counts against whoever it answers, so that no stranger or forger uses up a member's caps.
        """
        if delivery.place == thread.place:
            assert thread.audience.last_message is not None
            author, exchange = thread.audience.last_message.author, thread.id
            verified, is_team, recipient = bool(author.email), author.is_member, mail.recipient
        elif isinstance(content, Notice) and content.about:
            return  # A reminder answers nobody, and is no more frequent than requests are.
        else:
            verified = is_team = content.text != _UNVERIFIED
            exchange, recipient = delivery.place.id, f"{mail.recipient} as an approver"
        if not verified:
            exchange, recipient = f"{exchange} (unverified)", f"{recipient} (unverified)"

        limit, now = self._account.settings.email_sends_per_hour, self._runtime.now()
        hour, day = ("an hour", f"mails:{now:%Y%m%d%H}"), ("a day", f"mails:{now:%Y%m%d}")
        # The narrowest first, so that what one cap refuses uses up nothing of the wider ones.
        for (span, window), name, cap in (
            (hour, exchange, limit),
            (day, exchange, 5 * limit),
            (hour, recipient, 3 * limit),
            (day, recipient, 10 * limit),
            (hour, "all members" if is_team else "all outsiders", 100 * limit),
        ):
            count = partial(self._runtime.store.count, window, f"{mail.message_id} {name}", {name: 1})
            (total,) = await self._runtime.retry_store(partial(count, keep=timedelta(days=1)))
            if total > cap:
                problem = f"That is over {cap} mails {span} for {name}"
                raise ChannelError("refused", f"{problem}: raise EMAIL_SENDS_PER_HOUR if this is no loop.")

    async def _post(self, mail: Outgoing, link: EmailLink) -> None:
        async def remember(key: str | None) -> None:
            if key:
                await self._runtime.retry_store(partial(EMAIL_LINKS.at(key).put, self._runtime.store, link))

        await remember(links.keys_of_sent(mail.message_id)[0])  # First, for a reply can beat our own record.
        try:
            raw = compose(mail, date=self._runtime.now())
            provider_id = await self._sender.send(raw, sender=mail.sender, recipient=mail.recipient)
        except (ServerError, ValueError) as error:
            # A refused login is kept for when the password has been replaced.
            final = isinstance(error, PermanentError | ValueError) and not isinstance(error, LoginRefused)
            raise ChannelError("refused" if final else "unclear", str(error)) from None
        await remember(provider_id and links.provider_key(provider_id))
