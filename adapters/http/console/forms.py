"""What the console's buttons do. Each acts as the administrator, and gives the thread to show next."""

from collections.abc import Mapping

from aiohttp import web

from sayso.adapters.http.console.pages import whole_number
from sayso.core.text import digest
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.runtime import Runtime

Form = Mapping[str, str]


async def read(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge as error:
        error.text = (
            f"The form is larger than SAYSO_HTTP_BODY_BYTES ({request.client_max_size:,}): write less."
        )
        raise
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read: send it URL-encoded, in UTF-8.") from None
    return {name: value.replace("\r\n", "\n").strip() for name, value in fields if isinstance(value, str)}


async def pause(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.pause(runtime, thread_id, ADMIN, form.get("reason", ""))
    return thread_id


async def resume(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.resume(runtime, thread_id, ADMIN)
    return thread_id


async def cancel(runtime: Runtime, thread_id: str, form: Form) -> str:
    await operations.cancel(runtime, thread_id, ADMIN)
    return thread_id


async def fork(runtime: Runtime, thread_id: str, form: Form) -> str:
    at = whole_number(form["at"], "the last event to copy") if form.get("at") else None
    # The page's name for the copy, so that a double click makes one.
    name = digest(f"{thread_id} {at} {form['name']}")[:16] if form.get("name") else ""
    return await operations.fork(runtime, thread_id, ADMIN, at=at, name=name)


async def decide(runtime: Runtime, thread_id: str, form: Form) -> str:
    """The form names the revision that was on the screen, so nothing newer is approved unseen."""
    key = form.get("request", ""), whole_number(form.get("revision", ""), "the revision")
    asked = (await operations.existing(runtime.store, thread_id)).approvals.requests.get(key)
    choices = {str(index): button for index, button in enumerate(asked.request.choices)} if asked else {}
    if (choice := choices.get(form.get("choice", ""))) is None:
        raise LookupError("This thread has no such request, or the request has no such button.")
    await operations.decide(runtime, thread_id, *key, choice.decision, choice.text or form.get("text", ""))
    return thread_id
