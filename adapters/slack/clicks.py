"""Turn clicks and modal submissions into `human_response`. Whether one counts is the core's decision."""

import asyncio
from typing import Any, get_args

from sayso.adapters.slack import editing, modals
from sayso.adapters.slack.adapter import NAME
from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.cards import SHOW_ALL
from sayso.adapters.slack.kit import Pointer
from sayso.core.approvals.cards import card
from sayso.core.approvals.requests import Decision
from sayso.core.events import HumanResponse
from sayso.core.people import Person, Place
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime, log
from sayso.store.threads import current
from sayso.tools.arguments.parameters import Signature

_MODAL_SECONDS = 2.0
"""What is left of Slack's three seconds must be enough to store the click instead."""


async def on_click(runtime: Runtime, api: SlackApi, body: Json) -> None:
    action, user, container = body["actions"][0], body["user"]["id"], body.get("container", {})
    pointer, clicked = await _pointer(runtime, action.get("value")), action["action_id"].partition(":")[0]
    if pointer is None or clicked not in (*get_args(Decision), SHOW_ALL):
        return
    where = container.get("channel_id", user)
    pointer.reply_to = Place(
        adapter=NAME, channel=where, thread=container.get("thread_ts", ""), only_for=user
    )

    if clicked not in ("approve", "allow", "revoke") and not pointer.text:
        view = _modal_for(runtime, await current(runtime.store, pointer.thread), pointer, clicked)
        shown = view is not None and await _show(api, body, view)
        # A rejection stands without its reason. The others mean nothing without what is typed.
        if shown or clicked in (SHOW_ALL, "reply") or (view and clicked != "reject"):
            return
    await respond(
        runtime, pointer, user, clicked, delivery=f"{action.get('action_ts')}:{clicked}", text=pointer.text
    )


def _modal_for(runtime: Runtime, thread: Thread, pointer: Pointer, clicked: Any) -> Json | None:
    """None where the click needs no more, or is so late that the core will only say so."""
    asked = thread.approvals.requests.get(pointer.key)
    if asked is None:
        return None
    if clicked == SHOW_ALL:
        return modals.details(card(thread, pointer.key), pointer.page)
    if clicked != "reply" and (asked.closure or asked.request.kind not in ("approval", "draft", "question")):
        return None
    if clicked == "edit":
        parameters = _parameters(runtime, thread, pointer)
        return editing.modal(pointer, asked.request, parameters) if parameters else None
    return modals.asking(pointer, clicked) if clicked in modals.PROMPTS else None


def _parameters(runtime: Runtime, thread: Thread, pointer: Pointer) -> Signature | None:
    asked = thread.approvals.requests.get(pointer.key)
    action = asked.request.action if asked else None
    tool = runtime.agent(thread.agent).tools.get(action.tool) if action else None
    return tool.parameters if tool else None


async def on_submit(runtime: Runtime, body: Json) -> dict[str, str]:
    """Gives what is wrong with the form, by field."""
    view, user = body["view"], body["user"]["id"]
    decision, state = view.get("callback_id"), view["state"]["values"]
    pointer = await _pointer(runtime, view.get("private_metadata"))
    if pointer and decision == "edit":
        thread = await current(runtime.store, pointer.thread)
        parameters = _parameters(runtime, thread, pointer)
        changes, errors = (
            editing.read(state, thread.approvals.requests[pointer.key].request, parameters)
            if parameters
            else ({}, {})
        )
        if not errors:
            await respond(runtime, pointer, user, "edit", delivery=view["id"], changes=changes)
        return errors
    if pointer and (prompt := modals.PROMPTS.get(decision)):
        text = state.get(prompt.field, {}).get(prompt.field, {}).get("value") or ""
        if decision != "reject" and not text.strip():
            return {prompt.field: "Write something, or cancel."}
        await respond(runtime, pointer, user, decision, delivery=view["id"], text=text)
    return {}


async def _pointer(runtime: Runtime, value: str | None) -> Pointer | None:
    pointer = Pointer.read(value)
    if pointer and not await runtime.store.length(pointer.thread):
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
    runtime: Runtime, pointer: Pointer, user: str, decision: Decision, *, delivery: str, **content: Any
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
    await runtime.receive(pointer.thread, response)
