"""Turn clicks and modal submissions into events. The core decides whether a vote counts."""

import asyncio
import time
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from sayso.adapters.slack import details, halts, handover, modals
from sayso.adapters.slack.api import NAME, Json, SlackApi, SlackError
from sayso.adapters.slack.blocks import Pointer, label
from sayso.adapters.slack.cards import DRAFT, LEAVE_OUT, SHOW_ALL
from sayso.adapters.slack.home import Home
from sayso.channels.forms import under_a_field
from sayso.channels.host import Host, ThreadView, log
from sayso.core.approvals.cards import BatchCard
from sayso.core.approvals.requests import Decision
from sayso.core.events import FeedbackGiven, HumanResponse
from sayso.core.people import Person, Place

_MODAL_SECONDS = 2.0
"""What is left of Slack's three seconds must be enough to store the click instead."""
_CHECK_SECONDS = 2.0
"""How long a submitted Edit form may wait for the tool's `check`, out of Slack's three seconds."""
_SLOW_CHECK_SECONDS = 300.0
_ACK_SECONDS = 1.0
"""Time for an acknowledgement to reach Slack. It would overwrite an update that got there first."""
_CHECKING = "Checking your edit… You may close this: if the edit is refused, you will get a message."
_SAVED = "Saved. The card now has the new values."
_PASSED_ON = "Sent. The card will show what comes of it."
_GONE = "That request no longer exists, so nothing has changed."
FEEDBACK = "feedback"


async def on_click(host: Host, api: SlackApi, home: Home, body: Json) -> None:
    action, user, container = body["actions"][0], body["user"]["id"], body.get("container", {})
    pointer, clicked = await _pointer(host, action.get("value")), action["action_id"].partition(":")[0]
    if pointer is None and body.get("view", {}).get("type") == "home":
        home.redraw(user, _GONE)
    if pointer is None or clicked not in (*get_args(Decision), SHOW_ALL, LEAVE_OUT, DRAFT):
        return
    where = container.get("channel_id", user)
    pointer.reply_to = Place(
        adapter=NAME, channel=where, thread=container.get("thread_ts", ""), only_for=user
    )

    if clicked == DRAFT:
        await handover.ask_for_draft(host, pointer, body)
        return
    if clicked not in ("approve", "allow", "revoke", "undo", "take") and not pointer.text:
        view = _modal_for(
            await host.view(pointer.thread), pointer, clicked, await handover.draft_of(host, pointer)
        )
        shown = view is not None and await _show(api, body, view)
        # A rejection and a hand-over stand without a reason. The others mean nothing without what is typed.
        if (
            shown
            or clicked in (SHOW_ALL, LEAVE_OUT, "reply")
            or (view and clicked not in ("reject", "hand_over"))
        ):
            return
    delivery = f"{action.get('action_ts')}:{clicked}"
    response = await respond(host, pointer, user, clicked, delivery=delivery, text=pointer.text)
    home.follow(pointer.thread, response)
    if body.get("view", {}).get("type") == "modal":  # It has no way to follow the card.
        await _show(api, body, modals.notice("Details", _PASSED_ON))


def _modal_for(thread: ThreadView, pointer: Pointer, clicked: Any, draft: str) -> Json | None:
    """Return the modal that a click opens. None if it needs none, or is so late that it will be refused."""
    if clicked == "hand_over":
        return modals.asking(pointer, clicked)
    card = thread.card(pointer.key)
    if card is None:
        return None
    if clicked == LEAVE_OUT and isinstance(card, BatchCard) and not card.verdict:
        return modals.leaving_out(pointer, card)
    if clicked in (SHOW_ALL, LEAVE_OUT):
        return details.modal(card, pointer.page)
    if clicked != "reply" and (card.verdict or card.request.kind not in ("approval", "draft", "question")):
        return None
    if clicked == "edit":
        fields = thread.edit_fields(pointer.key)
        return None if fields is None else modals.edit_modal(pointer, fields)
    return modals.asking(pointer, clicked, draft) if clicked in modals.PROMPTS else None


async def on_submit(host: Host, api: SlackApi, home: Home, body: Json) -> Json:
    """Store a modal's submission, and return the acknowledgement. An empty one closes the modal."""
    deadline = time.monotonic() + _CHECK_SECONDS
    view, user = body["view"], body["user"]["id"]
    decision, state = view.get("callback_id"), view["state"]["values"]
    pointer = await _pointer(host, view.get("private_metadata"))
    if pointer and decision == "edit":
        return await _on_edit(host, api, home, pointer, body, deadline)
    if pointer and decision == "approve":
        if not (left_out := modals.ticked_rows(state)):
            return _showing({modals.FIRST_ROWS: "Tick a row, or cancel and press Approve all."})
        response = await respond(host, pointer, user, "approve", delivery=view["id"], left_out=left_out)
        home.follow(pointer.thread, response)
    if pointer and (prompt := modals.PROMPTS.get(decision)):
        text = state.get(prompt.field, {}).get(prompt.field, {}).get("value") or ""
        if not (prompt.optional or text.strip()):
            return _showing({prompt.field: "Write something, or cancel."})
        home.follow(
            pointer.thread, await respond(host, pointer, user, decision, delivery=view["id"], text=text)
        )
    return {}


async def _on_edit(
    host: Host, api: SlackApi, home: Home, pointer: Pointer, body: Json, deadline: float
) -> Json:
    """Keep the form open until the edit has been judged. Only a worker can run the tool's `check`."""
    view_id, user = body["view"]["id"], body["user"]["id"]
    thread, typed = await host.view(pointer.thread), modals.submitted_fields(body["view"]["state"]["values"])
    changes, errors = thread.read_edit(pointer.key, typed)
    if errors:
        return _showing(errors)
    response = await respond(host, pointer, user, "edit", delivery=view_id, changes=changes)
    home.follow(thread.id, response)

    async def errors_within(seconds: float) -> dict[str, str] | None:
        refusal = await host.refusal_of(thread.id, response.id, within=seconds)
        if refusal is None:
            return None
        return under_a_field(refusal, list(changes or typed)) if refusal else {}

    async def show_when_judged() -> None:
        await asyncio.sleep(_ACK_SECONDS)
        if (late := await errors_within(_SLOW_CHECK_SECONDS)) is not None:
            fields = thread.edit_fields(pointer.key) or []
            view = (
                modals.edit_modal(pointer, fields, typed, late)
                if late
                else modals.notice(modals.EDIT_TITLE, _SAVED)
            )
            try:
                await api.call("views.update", view_id=view_id, view=view)
            except SlackError as error:
                if error.code != "not_found":  # They have closed it.
                    raise

    if (prompt := await errors_within(deadline - time.monotonic())) is not None:
        return _showing(prompt)
    host.background.start(show_when_judged())
    return {"response_action": "update", "view": modals.notice(modals.EDIT_TITLE, _CHECKING)}


def _showing(errors: dict[str, str]) -> Json:
    return {"response_action": "errors", "errors": errors} if errors else {}


async def on_halt_click(api: SlackApi, body: Json) -> None:
    await _show(api, body, halts.modal(body["actions"][0]))


async def on_halt_submit(home: Home, body: Json) -> Json:
    user = body["user"]["id"]
    try:
        notice = await home.halts.submit(user, body["view"])
    except ValueError as error:
        return _showing({halts.REASON: str(error)})
    except SlackError as error:
        log.warning("An operator could not be looked up. %s", error)
        notice = "Slack could not say who you are, so nothing has changed. Try again, or use `sayso halt`."
        return {"response_action": "update", "view": modals.notice(body["view"]["title"]["text"], notice)}
    home.redraw(user, notice)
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
) -> HumanResponse:
    assert pointer.reply_to is not None
    response_id = f"slack:{user}:{pointer.request}:{pointer.revision}:{delivery}"
    response = HumanResponse(
        id=await host.submission_id(pointer.thread, response_id) if decision == "edit" else response_id,
        author=Person(id=user),
        request=pointer.request,
        revision=pointer.revision,
        decision=decision,
        reply_to=pointer.reply_to,
        **content,
    )
    await host.receive(pointer.thread, response)
    return response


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
