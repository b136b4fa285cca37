"""Send each text once, and record one that fails. Twilio has no idempotency key, so we keep our own."""

from datetime import timedelta
from functools import partial

from sayso.adapters.sms import segments
from sayso.adapters.sms.account import Account
from sayso.adapters.sms.api import FAILED, OPTED_OUT, Message, Twilio, undelivered
from sayso.channels.host import Host, log
from sayso.channels.protocol import ChannelError, DetailedPost
from sayso.core.events import StepFailed
from sayso.store.catalogue import SMS_OPT_OUTS, SMS_SENDS, SMS_SIDS, SmsSend, SmsSid

KEY = "sent"
"""In the query of a status callback, which text it is about."""
_CLOCK_SKEW = timedelta(minutes=5)


class Outbox:
    def __init__(self, account: Account, twilio: Twilio, host: Host) -> None:
        self._account, self._twilio, self._host = account, twilio, host

    async def send(self, post: DetailedPost, key: str, body: str) -> None:
        """Send a text to the post's number, unless the one with this key has gone already."""
        host, to = self._host, post.channel
        if await self.has_gone(key, to):
            return
        if await host.retry_store(partial(self.has_opted_out, to)):
            raise ChannelError("refused", f"{to} cannot be texted: {OPTED_OUT}.")
        # First, for a status callback can come before the answer to our own call.
        attempt = SmsSend(thread=post.log, delivery=post.delivery, at=host.now(), body=body)
        await host.retry_store(partial(SMS_SENDS.at(key).put, host.store, attempt))
        status_url = f"{self._account.webhook_url}?{KEY}={key}" if self._account.settings.public_url else ""
        sent = await self._twilio.send(to, body, status_url=status_url)
        log.debug("%s: sent %s in %d segments.", post.log, sent.sid, segments.count(body))
        await host.retry_store(partial(self._take_status, key, sent))

    async def has_gone(self, key: str, to: str) -> bool:
        """Return whether Twilio has a text. If its answer was lost, look among the latest to that number."""
        host = self._host
        attempt = await host.retry_store(partial(SMS_SENDS.at(key).get, host.store))
        if attempt is None or not attempt.body:
            return attempt is not None
        ours = SmsSid(thread=attempt.thread, key=key)
        for sent in await self._twilio.messages(attempt.at - _CLOCK_SKEW, From=self._account.number, To=to):
            # A trial account puts its own words first. An earlier text that reads the same has another key.
            is_alike = (sent.body or "").endswith(attempt.body)
            if is_alike and await host.retry_store(partial(SMS_SIDS.at(sent.sid).create, host.store, ours)):
                await host.retry_store(partial(self._take_status, key, sent))
                return True
        return False

    async def has_opted_out(self, number: str) -> bool:
        choice = await SMS_OPT_OUTS.at(number).get(self._host.store)
        return bool(choice and choice.is_out)

    async def take_status(self, key: str, *, sid: str, to: str, status: str, error_code: object) -> None:
        """Note that Twilio has a text. A failure is recorded once, and no other status takes it back."""
        host, entry = self._host, SMS_SENDS.at(key)
        if (attempt := await entry.get(host.store)) is None:
            return  # Its thread has been erased.
        if status in FAILED:
            why = host.redact(undelivered(to, error_code))
            failure = StepFailed(
                id=f"sms:failed:{key}", step="send", subject=attempt.delivery, fault="bounced", message=why
            )
            if await host.receive(attempt.thread, failure) == "written":
                log.warning("%s: %s", attempt.thread, why)
        if attempt.body:
            await SMS_SIDS.at(sid).put(host.store, SmsSid(thread=attempt.thread, key=key))
            await entry.update(host.store, lambda old: old and old.model_copy(update={"body": ""}))

    async def take_listed(self, sent: Message) -> None:
        """Record a failure whose callback may have been missed."""
        if sent.status in FAILED and (ours := await SMS_SIDS.at(sent.sid).get(self._host.store)):
            await self._take_status(ours.key, sent)

    async def _take_status(self, key: str, sent: Message) -> None:
        await self.take_status(key, sid=sent.sid, to=sent.to, status=sent.status, error_code=sent.error_code)
