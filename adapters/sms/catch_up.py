"""Find what the webhook has missed. Twilio does not send a text or a status again after an outage."""

from datetime import timedelta

from sayso.adapters.sms.account import Account
from sayso.adapters.sms.api import Twilio
from sayso.adapters.sms.intake import Intake, Text
from sayso.adapters.sms.outbox import Outbox
from sayso.channels.host import Host
from sayso.store.catalogue import SMS_CURSORS, SmsCursor

_OVERLAP = timedelta(minutes=10)
"""The clocks may differ, and Twilio may list a text late."""


async def catch_up(account: Account, twilio: Twilio, intake: Intake, outbox: Outbox, host: Host) -> None:
    """Take each text and failure since the last look. What came before the first look is never read."""
    entry, now = SMS_CURSORS.at(account.number), host.now().replace(microsecond=0)
    cursor = await entry.get(host.store)
    if cursor:
        since = max(cursor.began, min(cursor.reached, now) - _OVERLAP)
        for each in await twilio.messages(since, To=account.number):
            if (
                each.direction == "inbound"
                and each.status == "received"
                and not await intake.has_taken(each.sid)
            ):
                media = await twilio.media_of(each.sid) if each.num_media else []
                sender, body = each.sender or "", each.body or ""
                await intake.take(
                    Text(sid=each.sid, sender=sender, body=body, at=each.date_created, media=media)
                )
        for each in await twilio.messages(since, From=account.number):
            await outbox.take_listed(each)
    await entry.put(host.store, SmsCursor(began=cursor.began if cursor else now, reached=now))
