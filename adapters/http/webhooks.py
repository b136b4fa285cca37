"""`POST /hooks/{name}`: check the signature, store the delivery, and only then acknowledge it."""

import json
import re

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import start_webhook
from sayso.adapters.http import bodies
from sayso.adapters.http.errors import Refusal, refusing_in_json
from sayso.adapters.http.signatures import BadSignature, verify
from sayso.core.context.messages import Attachment
from sayso.runtime.runtime import Runtime

ROUTE = "/hooks/{name}"
_EVENT = re.compile(r"[a-z_]{1,40}")
_LINE_BREAKS = {ord(character): f"\\u{ord(character):04x}" for character in "\x85\u2028\u2029"}
"""Escapes for the line breaks that JSON leaves unescaped."""


@refusing_in_json
async def serve(runtime: Runtime, settings: Settings, request: web.Request) -> web.StreamResponse:
    hook = next((hook for hook in runtime.bot.webhooks if hook.name == request.match_info["name"]), None)
    if hook is None:
        raise Refusal("not_found", "There is no webhook of that name.")
    body = await bodies.read(request, settings)
    try:
        delivery = verify(hook.secret, body, request.headers, now=runtime.now())
    except BadSignature as error:
        raise Refusal("unauthorized", str(error)) from None
    # Before the ping is answered, so that a wrong content type shows as soon as the hook is set up.
    text = _on_one_line(bodies.parse(body, settings))
    event = request.headers.get("X-GitHub-Event", "")
    if event == "ping":
        return web.json_response({})
    payload = Attachment(name=f"{event if _EVENT.fullmatch(event) else 'payload'}.json", text=text)
    thread_id, new = await start_webhook(runtime, hook, delivery[:32], payload)
    return web.json_response({"id": thread_id}, status=202 if new else 200)


def _on_one_line(payload: object) -> str:
    """Write a payload as one line of JSON, so that nothing in it can pass for another message's header."""
    return json.dumps(payload, ensure_ascii=False, separators=(",", ":")).translate(_LINE_BREAKS)
