"""Callback URLs, at which an outside job finishes a `Pending` call. The log holds only a token's digest."""

import secrets
from urllib.parse import quote

from sayso.core.events import CalledBack
from sayso.core.text import digest
from sayso.runtime import ledgers
from sayso.runtime.operations import existing
from sayso.runtime.redact import secrets_in
from sayso.runtime.runtime import Runtime

ROUTE = "/v1/callbacks/{thread}/{token}"


def new_callback(runtime: Runtime, thread_id: str) -> tuple[str, str]:
    """Return a new token and its URL."""
    token = secrets.token_urlsafe(24)
    return token, runtime.public_url.rstrip("/") + ROUTE.format(thread=quote(thread_id, safe=""), token=token)


async def call_back(runtime: Runtime, thread_id: str, token: str, text: str, *, ok: bool) -> bool:
    """Record the result that was posted to a callback URL.

    Returns False if the call already has its outcome. Raises LookupError for a token that was never given
    out.
    """
    thread = await existing(runtime.store, thread_id)
    call = next((call for call in thread.calls.by_id.values() if digest(token) in call.callbacks), None)
    if call is None:
        raise LookupError("No call has that callback URL.")
    if call.is_settled:
        return False
    hidden = [token, *await secrets_in(runtime.store, thread, call.proposal.arguments)]
    text = runtime.result_excerpt(hidden)(text)
    event = runtime.stamp(CalledBack(id=f"callback:{digest(token)}", call=call.id, ok=ok, text=text))
    appended = await runtime.store.append(thread_id, [event])
    if appended == "written" and not ok and call.attempt and call.attempt.callback == digest(token):
        await ledgers.release(runtime, call.attempt.reserved, call.attempt.id)
    runtime.hint(thread_id)
    return appended == "written"
