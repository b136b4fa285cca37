"""`POST /sms/inbound`: take texts and delivery reports from Twilio, and look for those that were missed.

Twilio does not post either again after an outage.
"""

import re
from collections.abc import Mapping
from datetime import timedelta

from aiohttp import web

from sayso.adapters.sms import signatures
from sayso.adapters.sms.account import Account
from sayso.adapters.sms.api import Media, Twilio
from sayso.adapters.sms.intake import Intake, Text
from sayso.adapters.sms.outbox import KEY, Outbox
from sayso.channels.host import Host, log
from sayso.store.catalogue import SMS_CURSORS, SmsCursor

_SID = re.compile(r"[A-Za-z0-9]{2,64}")
_FORM = "application/x-www-form-urlencoded"
_UNSIGNED = (
    "That is not signed by Twilio for %s. If Twilio sent it, check TWILIO_AUTH_TOKEN, and that "
    "SAYSO_PUBLIC_URL is the start of the number's webhook."
)
_OVERLAP = timedelta(minutes=10)
"""The clocks may differ, and Twilio may list a text late."""


class Webhook:
    def __init__(self, account: Account, twilio: Twilio, intake: Intake, outbox: Outbox, host: Host) -> None:
        self._account, self._twilio, self._host = account, twilio, host
        self._intake, self._outbox = intake, outbox

    async def post(self, request: web.Request) -> web.Response:
        account, form = self._account, await self._signed_form(request)
        sid = form.get("MessageSid", "")
        if not _SID.fullmatch(sid):
            raise web.HTTPBadRequest(text="That has no MessageSid: only a number's messages belong here.")
        if key := request.query.get(KEY):
            to, status, code = form.get("To", ""), form.get("MessageStatus", ""), form.get("ErrorCode")
            await self._outbox.take_status(key, sid=sid, to=to, status=status, error_code=code)
        elif form.get("To") == account.number:
            text = Text(
                sid=sid,
                sender=form.get("From", ""),
                body=form.get("Body", ""),
                at=self._host.now(),
                media=_media(form),
                opt_out_type=form.get("OptOutType", ""),
            )
            await self._intake.take(text)
        elif "MessageStatus" not in form:
            log.warning("A text to %r is not read, since SMS_NUMBER is %s.", form.get("To"), account.number)
        return web.Response(text="<Response/>", content_type="text/xml")

    async def _signed_form(self, request: web.Request) -> dict[str, str]:
        try:
            posted = (await request.post()).items() if request.content_type == _FORM else ()
        except (ValueError, LookupError):  # It is not in the encoding that it names.
            posted = ()
        account, query = self._account, request.rel_url.raw_query_string
        fields = [(name, value) for name, value in posted if isinstance(value, str)]
        # From the settings, for a proxy changes what the request says of its own address.
        url = account.webhook_url + (query and f"?{query}")
        secrets = filter(None, [account.token, account.settings.twilio_webhook_secret])
        if not signatures.is_signed(request.headers, url, fields, secrets):
            if signatures.HEADER in request.headers:
                log.warning(_UNSIGNED, account.webhook_url)
            raise web.HTTPForbidden(text="That is not signed by Twilio.")
        return dict(fields)

    async def catch_up(self) -> None:
        """Take each text and failure since the last look. What came before the first look is never read."""
        account, twilio, intake, host = self._account, self._twilio, self._intake, self._host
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
                await self._outbox.take_listed(each)
        await entry.put(host.store, SmsCursor(began=cursor.began if cursor else now, reached=now))


def _media(form: Mapping[str, str]) -> list[Media]:
    """Take only the id from each file's URL. The file is fetched from TWILIO_API_URL, whatever that names."""
    found: list[Media] = []
    while url := form.get(f"MediaUrl{len(found)}"):
        sid = url.rpartition("/")[2]
        kind = form.get(f"MediaContentType{len(found)}", "")
        found.append(Media(sid=sid if _SID.fullmatch(sid) else "", content_type=kind))
    return found
