"""Turn one raw mail into an event, or into a logged reason why not. Acknowledge it only afterwards."""

import asyncio

from sayso.adapters.email import links, relays, replies, wording
from sayso.adapters.email.account import NAME, Account, is_listed
from sayso.adapters.email.authentication import Verdict
from sayso.adapters.email.links import Found
from sayso.adapters.email.offload import off_loop
from sayso.adapters.email.parsing.automated import Bounce
from sayso.adapters.email.parsing.headers import utc_offset
from sayso.adapters.email.parsing.mail import Mail, parse
from sayso.adapters.email.relays import Relay
from sayso.adapters.email.smtp import Sender
from sayso.channels import attachments
from sayso.channels.host import Host, ThreadView, log
from sayso.channels.protocol import Download
from sayso.core.approvals.cards import Card
from sayso.core.events import HumanResponse, Inbound, MessageReceived, StepFailed
from sayso.core.people import Person, Place
from sayso.core.text import digest, is_stop, well_formed
from sayso.store.catalogue import EMAIL_BOILERPLATE, EMAIL_LINKS, EMAIL_UNVERIFIED, EmailLink, received_key
from sayso.store.protocol import Appended

_REMEMBERED_LINES = 200
_THREADING = ("message_id", "references", "subject")


class Intake:
    def __init__(self, host: Host, account: Account) -> None:
        self._host = host
        self._account = account
        self._sender = Sender(account.smtp, tokens=account.tokens)

    async def take(self, raw: bytes) -> None:
        """Store a mail as an event. Raises `Malformed`, `Postponed` or `StoreUnavailable`."""
        settings, store = self._account.settings, self._host.store
        mail = await off_loop(parse, raw, lists_are_machines=not settings.email_behind_list)
        if mail.bounce:
            await self._bounced(mail, mail.bounce)
        if mail.machine:
            return _ignore(mail, mail.machine.reason)
        relay = relays.detect(mail, self._account)
        if await self._is_our_own(mail, relay):
            return _ignore(mail, "it is from the bot's own address")

        names = [mail.sender, *([relay.author.address] if relay and relay.author else [])]
        for name in names:
            found = await links.links_from(store, mail, Person(id=name, email=name))
            if found and await self._is_about_a_card(mail, found[0].link):
                return await self._vote(mail, relay, await self._account.authenticator.check(raw), found)
        if not any(is_listed(name, settings.email_allow + settings.email_members) for name in names):
            return _ignore(mail, "the sender is not in EMAIL_ALLOW")

        verdict = await self._account.authenticator.check(raw)
        if relay:
            return await self._relayed(mail, relay, verdict)
        person = self._person(mail, verdict, self._is_addressed_to_us(mail, verdict))
        if not (person.is_member or is_listed(person.id, settings.email_allow)):
            return _ignore(mail, f"it could not be authenticated as a member's: {verdict.reason}")
        return await self._message(mail, person)

    async def _is_about_a_card(self, mail: Mail, link: EmailLink) -> bool:
        """Return whether a mail answers a card. A reply to a receipt may just carry the conversation on."""
        if link.place and link.place.channel != link.person:  # An approver's place is their own address.
            return replies.speaks_of_undo(await asyncio.to_thread(mail.new_text))
        return link.request is not None

    async def _is_our_own(self, mail: Mail, relay: Relay | None) -> bool:
        """Return whether the bot sent this mail. A group may share its address, or send its mail back."""
        if relay is None:
            return self._account.is_own(mail.sender)
        for key in links.keys_of_sent(mail.message_id):
            if await EMAIL_LINKS.at(key).get(self._host.store):
                return True
        return self._account.is_own(relay.author.address if relay.author else mail.sender)

    async def _relayed(self, mail: Mail, relay: Relay, verdict: Verdict) -> None:
        """Store a relayed mail as an unverified one from its author, or else from the relay itself."""
        author = relay.author
        if author and (why := self._why_distrusted(author, mail, relay, verdict)):
            log.warning("Mail from %s names an author, who is not answered: %s.", mail.sender, why)
            author = None
        if not (author or relay.takes_answers):
            return _ignore(mail, f"{relay.sign}, and there is no author to answer")
        address, name = (author.address, author.name) if author else (mail.sender, mail.sender_name)
        if not is_listed(address, self._account.settings.email_allow):
            return _ignore(mail, f"{relay.sign}, so it is an outsider's, and {address} is not in EMAIL_ALLOW")
        log.info("Mail from %s is taken as an outsider's, from %s: %s.", mail.sender, address, relay.sign)
        person = Person(id=address, name=self._host.redact(name)[:200])
        return await self._message(mail, person, relayed_by=mail.sender)

    def _why_distrusted(self, author: relays.Author, mail: Mail, relay: Relay, verdict: Verdict) -> str:
        """Return why not to answer this author, or "". Anyone could name a third party as one."""
        if not relay.is_ours:
            return f"add {mail.sender} to EMAIL_RELAYS if it is yours"
        if not self._account.can_take_votes:
            return ""  # From is taken at its word too.
        if not verdict.authentic:
            return verdict.reason
        if verdict.covers(author.header) or self._is_addressed_to_us(mail, verdict):
            return ""
        return f"its signature covers neither {author.header.title()} nor the bot's address"

    def _is_addressed_to_us(self, mail: Mail, verdict: Verdict) -> bool:
        """Return whether the signature covers our address. A mail stays signed when it is sent on."""
        ours = (r for r in mail.recipients if r.header in ("to", "cc") and self._account.is_own(r.address))
        return self._account.settings.email_behind_list or any(verdict.covers(r.header) for r in ours)

    def _person(self, mail: Mail, verdict: Verdict, meant_for_us: bool) -> Person:
        verified = verdict.authentic and meant_for_us
        if not verified and self._account.can_take_votes:
            log.info("Mail from %s is not verified: %s.", mail.sender, _why_unverified(verdict))
        return Person(
            id=mail.sender,
            name=self._host.redact(mail.sender_name),
            email=mail.sender if verified else None,
            is_member=verified and is_listed(mail.sender, self._account.settings.email_members),
        )

    async def _message(self, mail: Mail, person: Person, *, relayed_by: str = "") -> None:
        if why := await self._sender.why_unreachable(person.id):
            log.warning("Not answering a mail from %s: %s.", mail.sender, why)
            return
        store, appended = self._host.store, "conflict"
        while appended == "conflict":
            if (thread := await self._thread_for(mail, person)) is None:
                return
            message = await self._as_event(mail, person, thread, relayed_by)
            # A mail and its forgery, if they come at once, must not both begin the same thread.
            appended = await self._receive(thread.id, message, expect=None if thread.exists else 0)
        assert thread is not None
        if appended == "duplicate":
            await attachments.drop_if_erased(self._host, thread.conversation, message.attachments)
        own_key = received_key(person.account, mail.message_id)
        if (appended == "written" or thread.exists) and not await EMAIL_LINKS.at(own_key).get(store):
            await EMAIL_LINKS.at(own_key).put(store, EmailLink(thread=thread.id, person=person.id))

    async def _thread_for(self, mail: Mail, person: Person) -> ThreadView | None:
        """Return a mail's thread, or None for an unverified copy of a verified person's mail."""
        host = self._host
        if found := await links.links_from(host.store, mail, person):
            thread = await host.view(found[0].link.thread)
            # A child agent's thread hears only answers to its questions.
            if thread.conversation != thread.id and not thread.awaits_typed_answer(person):
                thread = await host.view(thread.conversation)
            if person.email or not _is_verified(thread):
                return thread
            if await host.author_of(thread.id, _event_id(mail, person)):
                return None
        # An unverified mail must not steer a verified person's thread, even under their Message-ID.
        name = received_key(person.id, mail.message_id)
        while True:
            thread = await host.view(Place(adapter=NAME, channel=self._account.address, thread=name).id)
            if not thread.exists or _is_verified(thread) == bool(person.email):
                return thread
            name = digest(f"{name} {'verified' if person.email else 'unverified'}")

    async def _receive(self, thread_id: str, event: Inbound, *, expect: int | None = None) -> Appended:
        """Store an event once. A forgery that came first, under the same id, does not make it a duplicate."""
        appended = await self._host.receive(thread_id, event, expect=expect)
        if appended == "duplicate" and event.author.email:
            earlier = await self._host.author_of(thread_id, event.id)
            if earlier and not earlier.email:
                real = event.model_copy(update={"id": f"{event.id}:verified"})
                return await self._host.receive(thread_id, real, expect=expect)
        return appended

    async def _as_event(
        self, mail: Mail, person: Person, thread: ThreadView, relayed_by: str
    ) -> MessageReceived:
        exchanges = [await self._host.exchange(id) for id in dict.fromkeys([thread.conversation, thread.id])]
        sent = [text for each in exchanges for post in each.sent for text in self._as_mailed(post)]
        logged = [*sent, *(text for each in exchanges for text in each.received)]
        text = await asyncio.to_thread(mail.new_text, sent, logged)
        own_words = await asyncio.to_thread(mail.own_words, sent, logged)
        return MessageReceived(
            id=_event_id(mail, person),
            author=person,
            text=text,
            own_words=own_words,
            subject="" if thread.latest_messages or thread.has_unread else mail.subject,
            intent="stop" if is_stop(text if own_words is None else own_words) else "ask",
            timezone=utc_offset(mail.headers.get("date", "")),
            attachments=await attachments.keep_all(self._host, thread.conversation, _files(mail)),
            origin={
                "message_id": mail.message_id,
                "references": " ".join(mail.references[:1] + mail.references[1:][-20:]),
                "subject": mail.subject,
                "to": " ".join(recipient.address for recipient in mail.recipients[:20]),
                **({"relayed_by": relayed_by} if relayed_by else {}),
            },
        )

    def _as_mailed(self, post: str | Card) -> list[str]:
        """Return the texts that a reply to a post in its own thread may quote."""
        if isinstance(post, str):
            return [post]
        if post.request.question:
            return [wording.question(post.request.question)]
        if post.request.kind != "receipt":
            return []
        last = MessageReceived(author=post.requester, text="", origin=dict.fromkeys(_THREADING, ""))
        return wording.receipt(self._account, post, last, token="", is_last=True).quotable

    async def _vote(self, mail: Mail, relay: Relay | None, verdict: Verdict, found: list[Found]) -> None:
        link = found[0].link
        assert link.request is not None
        assert link.place is not None
        clues = [each.header for each in found if each.link == link]
        # A form can be given a subject, but cannot reply. So in a reply, a Reply-To is the approver's own.
        is_reply = link.person == mail.sender and any(verdict.covers(h) for h in clues if h != "subject")
        if relay and not (is_reply and relay.sign == relays.REPLY_TO):
            log.info("Mail from %s is no vote: %s.", mail.sender, relay.sign)
            person, why = Person(id=link.person), relay.sign
        else:
            # Otherwise any signed "yes" of theirs could be given a token afterwards.
            person = self._person(mail, verdict, any(map(verdict.covers, clues)))
            why = _why_unverified(verdict)
        thread = await self._host.view(link.thread)
        if (card := thread.card(link.request)) is None:
            log.warning("%s: %s answered a request that this store does not have.", thread.id, mail.sender)
            return
        if not person.email:
            await EMAIL_UNVERIFIED.at(thread.id, person.id).put(self._host.store, self._host.redact(why))
        sent = (await self._host.view_when_sent(link.thread, link.delivery)).card(link.request) or card
        quotable = wording.request(self._account, sent, to="", token="").quotable
        body, own_words = mail.body, None
        if card.request.question:
            text = await asyncio.to_thread(mail.new_text, quotable, quotable)
            own_words = await asyncio.to_thread(mail.own_words, quotable, quotable)
        else:
            is_prepared = not mail.in_reply_to and verdict.covers("subject")
            pressed = replies.pressed(mail.subject, sent) if is_prepared else ""
            text = await asyncio.to_thread(mail.new_text, quotable)
            text, body = await self._without_boilerplate(text, body, person, pressed)
        readings = await asyncio.to_thread(replies.read, text, card, body=body, sender_name=mail.sender_name)
        question, file_count = card.request.question, sum(not file.is_decoration for file in mail.attachments)
        for number, reading in enumerate(readings):
            response = HumanResponse(
                id=_event_id(mail, person) + (f":{number}" if number else ""),
                author=person,
                request=reading.request[0],
                revision=reading.request[1],
                decision=reading.decision,
                text=attachments.as_answer(reading.text, question, file_count) if question else reading.text,
                own_words=own_words,
                left_out=reading.left_out,
                reply_to=link.place,
                always_answered=reading.decision == "unclear",
            )
            await self._receive(link.thread, response)

    async def _without_boilerplate(
        self, text: str, body: str, person: Person, pressed: str
    ) -> tuple[str, str]:
        """Take a voter's signature and banners out of a mail's new text and its body.

        They are learnt from prepared replies alone. A typed reply may repeat a condition, which stays one.
        """
        store, entry = self._host.store, EMAIL_BOILERPLATE.at(person.id)
        known = await entry.get(store) or []
        if not pressed:
            return await asyncio.to_thread(
                lambda: (replies.without_boilerplate(text, known), replies.without_boilerplate(body, known))
            )
        text, around = replies.split_prepared(text, pressed)
        if person.email and (learnt := await asyncio.to_thread(replies.fingerprints, around)):
            await entry.put(store, list(dict.fromkeys(learnt + known))[:_REMEMBERED_LINES])
        return text, text

    async def _bounced(self, mail: Mail, bounce: Bounce) -> None:
        for key in links.keys_of_sent(bounce.message_id or mail.in_reply_to or ""):
            if link := await EMAIL_LINKS.at(key).get(self._host.store):
                why = self._host.redact(f"The mail to {link.person} bounced: {bounce.diagnostic[:300]}")
                log.warning("%s: %s", link.thread, why)
                failure = StepFailed(
                    id=f"email:bounce:{link.delivery}",
                    step="send",
                    subject=link.delivery,
                    fault="bounced",
                    message=why,
                )
                await self._host.receive(link.thread, failure)
                return


def _files(mail: Mail) -> list[Download]:
    """Return a mail's files. Decorations come last, so that they crowd nothing out, and are only named."""
    return [
        Download(file.name, unread="it is a small inline image, taken for a logo or an icon")
        if file.is_decoration
        else Download(file.name, file.content, file.content_type, text=file.text)
        for file in sorted(mail.attachments, key=lambda file: file.is_decoration)
    ]


def _why_unverified(verdict: Verdict) -> str:
    return "it was not addressed to the bot under its signature" if verdict.authentic else verdict.reason


def _is_verified(thread: ThreadView) -> bool:
    """Return whether a verified person has written in a thread, even if their mail is still unread."""
    return any(message.author.email for message in thread.latest_messages)


def _event_id(mail: Mail, person: Person) -> str:
    """Return a mail's event id. It covers the text, because some senders reuse one Message-ID."""
    return f"email:{digest(well_formed(' '.join([person.id, mail.message_id, *mail.body.split()])))}"


def _ignore(mail: Mail, reason: str) -> None:
    log.info("Not answering a mail from %s: %s.", mail.sender or "nobody", reason)
