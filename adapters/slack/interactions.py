"""Turn clicks and modal submissions into events. The core decides whether a vote counts."""

import asyncio
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from sayso.adapters.slack import modals
from sayso.adapters.slack.api import NAME, Json, SlackApi, SlackError
from sayso.adapters.slack.blocks import Pointer, label
from sayso.adapters.slack.cards import SHOW_ALL
from sayso.channels.host import Host, ThreadView, log
from sayso.core.approvals.requests import Decision
from sayso.core.events import FeedbackGiven, HumanResponse
from sayso.core.people import Person, Place

_MODAL_SECONDS = 2.0
"""What is left of Slack's three seconds must be enough to store the click instead."""
FEEDBACK = "feedback"


async def on_click(host: Host, api: SlackApi, body: Json) -> None:
    action, user, container = body["actions"][0], body["user"]["id"], body.get("container", {})
    pointer, clicked = await _pointer(host, action.get("value")), action["action_id"].partition(":")[0]
    if pointer is None or clicked not in (*get_args(Decision), SHOW_ALL):
        return
    where = container.get("channel_id", user)
    pointer.reply_to = Place(
        adapter=NAME, channel=where, thread=container.get("thread_ts", ""), only_for=user
    )

    if clicked not in ("approve", "allow", "revoke") and not pointer.text:
        view = _modal_for(await host.view(pointer.thread), pointer, clicked)
        shown = view is not None and await _show(api, body, view)
        # A rejection stands without its reason. The others mean nothing without what is typed.
        if shown or clicked in (SHOW_ALL, "reply") or (view and clicked != "reject"):
            return
    await respond(
        host, pointer, user, clicked, delivery=f"{action.get('action_ts')}:{clicked}", text=pointer.text
    )


def _modal_for(thread: ThreadView, pointer: Pointer, clicked: Any) -> Json | None:
    """Return the modal that a click opens. None if it needs none, or is so late that it will be refused."""
    card = thread.card(pointer.key)
    if card is None:
        return None
    if clicked == SHOW_ALL:
        return modals.details(card, pointer.page)
    if clicked != "reply" and (card.verdict or card.request.kind not in ("approval", "draft", "question")):
        return None
    if clicked == "edit":
        fields = thread.edit_fields(pointer.key)
        return None if fields is None else modals.edit_modal(pointer, fields)
    return modals.asking(pointer, clicked) if clicked in modals.PROMPTS else None


async def on_submit(host: Host, body: Json) -> dict[str, str]:
    """Store a modal's submission, or return what is wrong with it, by field."""
    view, user = body["view"], body["user"]["id"]
    decision, state = view.get("callback_id"), view["state"]["values"]
    pointer = await _pointer(host, view.get("private_metadata"))
    if pointer and decision == "edit":
        thread = await host.view(pointer.thread)
        changes, errors = thread.read_edit(pointer.key, modals.submitted_fields(state))
        if not errors:
            await respond(host, pointer, user, "edit", delivery=view["id"], changes=changes)
        return errors
    if pointer and (prompt := modals.PROMPTS.get(decision)):
        text = state.get(prompt.field, {}).get(prompt.field, {}).get("value") or ""
        if decision != "reject" and not text.strip():
            return {prompt.field: "Write something, or cancel."}
        await respond(host, pointer, user, decision, delivery=view["id"], text=text)
    return {}


async def _pointer(host: Host, value: str | None) -> Pointer | None:
    pointer = Pointer.read(value)
    if pointer and not await host.has_thread(pointer.thread):
        log.warning("%s: a card was clicked, but this store has no such thread.", pointer.thread)
        return None
    return pointer


async def _show(api: SlackApi, body: Json, view: Json) -> bool:
    try:
        async with asyncio.timeout(_MODAL_SECONDS):
            if body.get("view", {}).get("type") == "modal":
                await api.call("views.update", view_id=body["view"]["id"], view=view)
            else:
                await api.call("views.open", trigger_id=body["trigger_id"], view=view)
    except (SlackError, TimeoutError) as error:
        log.warning("A modal could not be opened. %s", error)
        return False
    return True


async def respond(
    host: Host, pointer: Pointer, user: str, decision: Decision, *, delivery: str, **content: Any
) -> None:
    assert pointer.reply_to is not None
    response = HumanResponse(
        id=f"slack:{user}:{pointer.request}:{pointer.revision}:{delivery}",
        author=Person(id=user),
        request=pointer.request,
        revision=pointer.revision,
        decision=decision,
        reply_to=pointer.reply_to,
        **content,
    )
    await host.receive(pointer.thread, response)


class _Thumb(BaseModel):
    thread: str
    attempt: str
    helpful: bool


def feedback_block(thread_id: str, attempt: str) -> Json:
    def thumb(words: str, *, helpful: bool) -> Json:
        value = _Thumb(thread=thread_id, attempt=attempt, helpful=helpful).model_dump_json()
        return {"text": label(words), "value": value}

    thumbs = {
        "type": "feedback_buttons",
        "action_id": FEEDBACK,
        "positive_button": thumb("Helpful", helpful=True),
        "negative_button": thumb("Not helpful", helpful=False),
    }
    return {"type": "context_actions", "elements": [thumbs]}


async def on_feedback(host: Host, body: Json) -> None:
    action, user = body["actions"][0], body["user"]["id"]
    try:
        thumb = _Thumb.model_validate_json(action.get("value") or "")
    except ValidationError:
        return
    if await host.has_thread(thumb.thread):
        given = FeedbackGiven(
            id=f"slack:{user}:{action.get('action_ts')}:{FEEDBACK}",
            author=Person(id=user),
            attempt=thumb.attempt,
            helpful=thumb.helpful,
        )
        await host.receive(thumb.thread, given)
