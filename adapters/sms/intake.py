"""Turn one text into an event, a word of help or a logged reason why not. Acknowledge it only afterwards."""

import asyncio
import mimetypes
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from weakref import WeakValueDictionary

from sayso.adapters.sms import limits, replies, wording
from sayso.adapters.sms.account import Account, approvers_place
from sayso.adapters.sms.api import Media, Twilio
from sayso.adapters.sms.codes import Codes
from sayso.adapters.sms.outbox import Outbox
from sayso.channels.attachments import MOST_FILES
from sayso.channels.host import Host, log
from sayso.channels.protocol import ChannelError
from sayso.core.context.messages import Attachment
from sayso.core.events import HumanResponse, MessageReceived
from sayso.core.people import Person
from sayso.core.text import is_stop
from sayso.store.catalogue import SMS_OPT_OUTS, SmsCode, SmsOptOut

_NUMBER = re.compile(r"\+[1-9][0-9]{6,14}")


@dataclass(frozen=True, kw_only=True)
class Text:
    sid: str
    sender: str
    body: str
    at: datetime
    media: Sequence[Media] = ()
    opt_out_type: str = ""
    """What Twilio took it for, since an account can have keywords of its own."""


class Intake:
    def __init__(self, account: Account, twilio: Twilio, outbox: Outbox, host: Host) -> None:
        self._account, self._twilio, self._outbox, self._host = account, twilio, outbox, host
        self._turns = WeakValueDictionary[str, asyncio.Lock]()

    async def has_taken(self, sid: str) -> bool:
        return await limits.is_taken(self._host, sid)

    async def take(self, text: Text) -> None:
        """Handle a text once, even if it comes both by webhook and from Twilio's list."""
        # One at a time from each number, so that a burst of guesses cannot outrun their count.
        async with self._turns.setdefault(text.sender, asyncio.Lock()):
            if await self.has_taken(text.sid):
                return
            reply = await self._read(text)
            await limits.count_taken(self._host, text.sid)
        if reply and not await self._outbox.has_opted_out(text.sender):
            await self._help(text, reply)

    async def _read(self, text: Text) -> str:
        """Store what a text means. Return the help that its sender needs, if any."""
        host, number = self._host, text.sender
        if not _NUMBER.fullmatch(number) or number == self._account.number:
            return _ignore(text, "it is from no number that can be answered")
        is_out = await self._outbox.has_opted_out(number)
        is_yes = text.body.strip().casefold() == "yes"  # It opts in too, but only someone who is out.
        word = ("START" if is_out else "") if is_yes else text.opt_out_type or replies.keyword(text.body)
        if word:
            await self._keyword(text, word)
            return ""
        conversation = await host.view_with_children(self._account.conversation_with(number).id)
        is_asked = any(thread.awaits_typed_answer(Person(id=number)) for thread in conversation)
        may_write = self._account.may_write(number) and not is_out
        if (held := await Codes(host, number).all()) and (
            not may_write or self._is_for_a_request(text, held, is_asked=is_asked)
        ):
            return await self._vote(text, held)
        if not may_write:
            return _ignore(text, "they have opted out" if is_out else "the number is not in SMS_ALLOW")
        if text.body.strip() or text.media:
            await self._message(text, is_stop=is_stop(text.body))
        return ""

    async def _keyword(self, text: Text, word: str) -> None:
        """Record an opt-out or an opt-in, unless a later one is known. Twilio itself sends the reply."""
        host, new = self._host, SmsOptOut(is_out=word == "STOP", at=text.at)
        if word not in ("STOP", "START"):
            return
        log.info("%s has opted %s.", text.sender, "out" if new.is_out else "in")
        await SMS_OPT_OUTS.at(text.sender).update(
            host.store, lambda old: old if old and old.at > new.at else new
        )
        conversation = await host.view(self._account.conversation_with(text.sender).id)
        if await self._outbox.has_opted_out(text.sender) and (
            conversation.is_running or conversation.has_unread
        ):
            await self._message(text, is_stop=True)

    def _is_for_a_request(self, text: Text, held: dict[str, SmsCode], *, is_asked: bool) -> bool:
        """Tell an approver's vote, or their try at one, from what they say to the bot."""
        reply, waiting = replies.divide(text.body), Codes(self._host, text.sender).open(held)
        if reply.code in waiting or any(number in waiting for number in re.findall(r"\d+", text.body)):
            return True
        if not reply.has_vote_word:
            return False
        if not reply.code:
            return bool(waiting) and not is_asked
        return reply.code in held or (len(reply.code) > 2 and bool(waiting or not reply.after.strip()))

    async def _vote(self, text: Text, held: dict[str, SmsCode]) -> str:
        host, number, reply = self._host, text.sender, replies.divide(text.body)
        if span := await limits.locked_for(host, number):
            return wording.locked(span)
        asked = held.get(reply.code)
        card = asked and (await host.view(asked.thread)).card(asked.request)
        if not (asked and card):
            if not (reply.code and (reply.has_vote_word or re.fullmatch(r"\d{4}|\d{6}", reply.code))):
                return await self._waiting("A vote needs a word and its request's code", number, held)
            await limits.count_wrong_code(host, text.sid, number)
            log.warning("%s sent a code that none of its requests has.", number)
            if span := await limits.locked_for(host, number):
                return wording.locked(span)
            return await self._waiting("No request of yours has that code", number, held)
        decision, words = replies.decide(reply, card.request)
        if decision == "unclear":
            return wording.unclear(card, reply.code)
        response = HumanResponse(
            id=f"sms:{text.sid}",
            author=Person(id=number),
            request=asked.request[0],
            revision=asked.request[1],
            decision=decision,
            text=words,
            reply_to=approvers_place(number),
        )
        await host.receive(asked.thread, response)
        return ""

    async def _waiting(self, problem: str, number: str, held: dict[str, SmsCode]) -> str:
        waiting = Codes(self._host, number).open(held)
        cards = {
            code: (await self._host.view(each.thread)).card(each.request) for code, each in waiting.items()
        }
        return wording.waiting(
            problem, {code: card for code, card in cards.items() if card and not card.verdict}
        )

    async def _message(self, text: Text, *, is_stop: bool) -> None:
        """Store a message. Anyone can forge a number, so its author is never a member."""
        names = (
            f"attachment-{n}{mimetypes.guess_extension(each.content_type) or ''}"
            for n, each in enumerate(text.media, 1)
        )
        files = ",".join(f"{text.sid}/{each.sid}" for each in text.media[:MOST_FILES])
        message = MessageReceived(
            id=f"sms:{text.sid}",
            author=Person(id=text.sender),
            text=text.body,
            intent="stop" if is_stop else "ask",
            attachments=tuple(Attachment(name=name) for name in names),
            origin={"files": files} if files else {},
        )
        await self._host.receive(self._account.conversation_with(text.sender).id, message)

    async def _help(self, text: Text, reply: str) -> None:
        """Send help once at most. It belongs to no thread, so nothing would try it again."""
        per_hour = self._account.settings.sms_sends_per_hour
        try:
            await limits.count_reply(self._host, text.sid, text.sender, per_hour=per_hour, to_approver=True)
            await self._twilio.send(text.sender, reply)
        except ChannelError as error:
            log.warning("%s was not told why their text decided nothing. %s", text.sender, error)


def _ignore(text: Text, reason: str) -> str:
    log.info("Not answering a text from %r: %s.", text.sender[:40], reason)
    return ""
