"""The handlers of the page's forms. Each acts as one person, and may return the URL to go to next.

A `ValueError` is shown to that person.
"""

import json

from aiohttp import web

from sayso.adapters.sandbox.slack import blocks
from sayso.adapters.sandbox.slack.methods.chat import POST_TEXT_LIMIT
from sayso.adapters.sandbox.slack.wire import Json
from sayso.adapters.sandbox.slack.workspace import Message
from sayso.adapters.sandbox.view import ChatView, HomeView, MailView, View
from sayso.core.text import digest

_INPUT = "input."
_WORKER_DOWN = (
    "The worker is down, so that did not reach it. Slack never resends a click: try again when it is back."
)


class Form(dict[str, str]):
    files: list[web.FileField]


def key_of(button: Json) -> str:
    """Identify a button by its value too, so that a stale click cannot hit another request or revision."""
    return digest(json.dumps([button.get(part) for part in ("action_id", "value", "text")]))


def _typed(form: Form) -> str:
    typed = form.get("text", "").strip()
    if len(typed) > POST_TEXT_LIMIT or not (typed or form.files):
        raise ValueError(f"Write a message of 1 to {POST_TEXT_LIMIT:,} characters.")
    return typed


async def say(view: ChatView, form: Form) -> str | None:
    sandbox = view.sandbox
    text, mention = sandbox.formatter.wire(_typed(form)), f"<@{sandbox.slack.bot_user_id}>"
    if form.get("mention") and mention not in text:
        text = f"{mention} {text}".strip()
    files = [sandbox.slack.add_file(each.filename, each.file.read()) for each in form.files]
    message = sandbox.say(
        view.person.id, view.channel.id, text, thread_ts=view.root.ts if view.root else None, files=files
    )
    opens_a_thread = not view.root and (mention in text or view.channel.kind == "im")
    return view.url(thread=message.ts) if opens_a_thread else None


async def edit(view: ChatView, form: Form) -> None:
    await view.sandbox.slack.edit(_own_message(view, form), view.sandbox.formatter.wire(_typed(form)))


async def delete(view: ChatView, form: Form) -> None:
    await view.sandbox.slack.delete(_own_message(view, form))


def _own_message(view: ChatView, form: Form) -> Message:
    message = view.channel.find(form.get("ts", ""))
    if message is None or message.user != view.person.id:
        raise ValueError("That message is gone, or is not yours: reload the page.")
    return message


async def stop(view: ChatView, form: Form) -> None:
    await view.sandbox.slack.press_stop(view.person.id, *view.place)


async def enter(view: View, form: Form) -> None:
    await view.sandbox.slack.open_home(view.person.id, "home" if isinstance(view, HomeView) else "messages")


async def click(view: View, form: Form) -> None:
    surface = view.surface(form.get("on", ""))
    keys = [key_of(button) for button in blocks.buttons(surface.blocks)] if surface else []
    if surface is None or form.get("button") not in keys:
        raise ValueError("That button is gone: the card has changed.")
    *earlier, label = surface.buttons[: keys.index(form["button"]) + 1]
    if not await view.sandbox.slack.click(view.person.id, surface, label, nth=earlier.count(label)):
        raise web.HTTPServiceUnavailable(text=_WORKER_DOWN)


async def submit(view: View, form: Form) -> None:
    slack, person = view.sandbox.slack, view.person.id
    values = {name.removeprefix(_INPUT): value for name, value in form.items() if name.startswith(_INPUT)}
    if not await slack.submit(person, **values) and (modal := slack.modal(person)) and not modal.errors:
        raise web.HTTPServiceUnavailable(text=_WORKER_DOWN)


async def dismiss(view: View, form: Form) -> None:
    if view.sandbox.slack.modal(view.person.id):
        view.sandbox.slack.dismiss(view.person.id)


async def write(view: MailView, form: Form) -> str | None:
    if conversation := view.conversation:
        view.mailbox.reply(conversation, _typed(form))
    else:
        conversation = view.mailbox.write(form.get("subject", ""), _typed(form))
    view.sandbox.send(conversation.mails[-1])
    return None if view.conversation else view.url(thread=conversation.key)


async def press(view: MailView, form: Form) -> None:
    if not view.conversation:
        raise ValueError("Open the mail that has this button.")
    view.mailbox.press(view.conversation, form.get("mailto", ""))
    view.sandbox.send(view.conversation.mails[-1])


async def crash(view: View, form: Form) -> None:
    match form.get("when"):
        case "now":
            view.sandbox.worker.crash()
        case "after" | "never" as when:
            view.sandbox.worker.crash_after_next_side_effect(enabled=when == "after")
        case _:
            raise ValueError("Say when to crash: now, after or never.")
