"""`POST /hooks/{name}`: check who sent it, store the delivery, and only then acknowledge it."""

import hashlib
import hmac
import json
import re
from base64 import b64decode
from datetime import timedelta

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import start_webhook
from sayso.adapters.http import bodies
from sayso.adapters.http.auth import credential_of
from sayso.adapters.http.errors import Refusal, refusing_in_json
from sayso.adapters.http.signatures import BadSignature, verify, verify_hmac
from sayso.adapters.http.throttle import Throttle
from sayso.core.context.messages import Attachment
from sayso.runtime.runtime import Runtime, log
from sayso.triggers import Webhook, scheme_of

ROUTE = "/hooks/{name}"
_EVENT = re.compile(r"[a-z_]{1,40}")
_LINE_BREAKS = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
"""Escapes for the line breaks that JSON leaves unescaped."""
_RETRIES_LAST = timedelta(minutes=10)
"""Alertmanager retries for its `group_interval`, by default five minutes."""
_SIGNED_RETRIES_LAST = timedelta(days=3)
"""PagerDuty retries for two days."""
_EXPECTED = {"bearer": "the webhook's secret", "basic": "user:password, in base64"}


class Webhooks:
    def __init__(self, runtime: Runtime, settings: Settings) -> None:
        self._runtime, self._settings = runtime, settings
        self._hooks = {hook.name: hook for hook in runtime.bot.webhooks}
        self._throttle = Throttle(runtime, settings, "wrong tokens")

    @refusing_in_json
    async def serve(self, request: web.Request) -> web.StreamResponse:
        """Takes a webhook's delivery, as JSON.

        It answers 202 with the `id` of the delivery's log once that is stored, and 200 for a repeat or
        GitHub's `ping`. After 503, send it again, which GitHub does not do by itself.
        """
        if (hook := self._hooks.get(request.match_info["name"])) is None:
            raise Refusal("not_found", "There is no webhook of that name.")
        body = await bodies.read(request, self._settings)
        try:
            delivery = await self._authenticate(hook, request, body)
        except BadSignature as error:
            raise Refusal("unauthorized", str(error)) from None
        # Before the ping is answered, so that a wrong content type shows as soon as the hook is set up.
        parsed = bodies.parse(body, self._settings)
        event = request.headers.get("X-GitHub-Event", "")
        if event == "ping":
            return web.json_response({})
        name = event if _EVENT.fullmatch(event) else "payload"
        payload = Attachment(name=f"{name}.json", text=_on_one_line(parsed))
        key = _scalar_at(parsed, hook.thread_key) if hook.thread_key else None
        thread_id, new = await start_webhook(self._runtime, hook, delivery[:32], payload, key=key)
        if new and hook.thread_key and key is None:
            log.warning(
                "%s: the payload has no text, number or boolean at %s, so it has a thread of its own. "
                "If that is not meant, correct the webhook's thread_key.",
                thread_id,
                hook.thread_key,
            )
        return web.json_response({"id": thread_id}, status=202 if new else 200)

    async def _authenticate(self, hook: Webhook, request: web.Request, body: bytes) -> str:
        """Check a request by its webhook's scheme, and return an id that its retries share."""
        scheme, header = scheme_of(hook)
        if not scheme:
            return verify(hook.secret, body, request.headers, now=self._runtime.now())
        if scheme == "hmac":
            verify_hmac(hook.secret.strip(), body, header, request.headers.getall(header, []))
            return await self._id_by_body(hook, body, _SIGNED_RETRIES_LAST)
        await self._check_credential(scheme, hook.secret.strip(), request)
        return await self._id_by_body(hook, body, _RETRIES_LAST)

    async def _check_credential(self, scheme: str, secret: str, request: web.Request) -> None:
        credential = credential_of(request, scheme)
        is_right = _matches(scheme, credential, secret)
        # A client with no tries left is refused for a right one too, or else the guessing could go on.
        await self._throttle.check(request, counting=credential if credential and not is_right else None)
        if not is_right:
            cause = "The credential is wrong" if credential else f"The request has no {scheme} credential"
            remedy = f"send the header Authorization: {scheme.title()} <{_EXPECTED[scheme]}>"
            challenge = {"WWW-Authenticate": f'{scheme.title()} realm="webhook"'}
            raise Refusal("unauthorized", f"{cause}: {remedy}.", challenge)

    async def _id_by_body(self, hook: Webhook, body: bytes, span: timedelta) -> str:
        """Name a delivery by its body and when that first came. The name holds for one to two spans.

        A tally counts an entry only once, so it keeps the first time that any process gives it. The
        period before this one is asked first, so that a retry is known across the boundary.
        """
        now, seconds = int(self._runtime.now().timestamp()), int(span.total_seconds())
        name = hashlib.sha256(body).hexdigest()

        async def first_in(period: int, unless_known: int) -> int:
            window = f"hook:{hook.name}:{period}"
            (at,) = await self._runtime.store.count(window, name, {name: unless_known}, keep=2 * span)
            return int(at)

        earlier = await first_in(now // seconds - 1, now)
        first = await first_in(now // seconds, earlier if now - earlier <= seconds else now)
        return hashlib.sha256(f"{name} {first}".encode()).hexdigest()


def _matches(scheme: str, credential: str, secret: str) -> bool:
    given = credential.encode(errors="surrogateescape")
    if scheme == "basic":
        try:
            given = b64decode(given + b"==").strip()
        except ValueError:
            return False
        if ":" not in secret:
            given = given.partition(b":")[2]
    return hmac.compare_digest(given, secret.encode(errors="surrogateescape"))


def _scalar_at(value: object, path: str) -> str | None:
    """Return the text, number or boolean at a dotted path, as JSON, if there is one."""
    for part in path.split("."):
        if isinstance(value, list) and part.isdecimal() and int(part) < len(value):
            value = value[int(part)]
        else:
            value = value.get(part) if isinstance(value, dict) else None
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return json.dumps(value) if isinstance(value, str | int | float) else None


def _on_one_line(payload: object) -> str:
    """Write a payload as one line of JSON, so that nothing in it can pass for another message's header."""
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).translate(_LINE_BREAKS)
