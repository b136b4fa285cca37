"""The sandbox's web server: its routes, the guard in front of them, and the handlers of the page's forms.

The page has no login and runs real tools, so no other site may read it, frame it or post to it.
"""

import asyncio
import re
import signal
import threading
import webbrowser
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar
from urllib.parse import quote

from aiohttp import web
from aiohttp.typedefs import Handler

from sayso.adapters.http.console.templates import browser_headers, html, static_files
from sayso.adapters.sandbox.page import (
    ChatView,
    HomeView,
    MailView,
    Page,
    PhoneView,
    ProgramsView,
    View,
    is_picture,
    key_of,
    view_at,
)
from sayso.adapters.sandbox.programs import parse_details, post_request
from sayso.adapters.sandbox.sandbox import GENERAL, Sandbox, open_sandbox
from sayso.adapters.sandbox.slack import blocks
from sayso.adapters.sandbox.slack.methods.chat import POST_TEXT_LIMIT
from sayso.adapters.sandbox.slack.workspace import File, Message
from sayso.adapters.sandbox.tour import Tour
from sayso.errors import SetupError

USUAL_PORT = 3000
_HOST = "127.0.0.1"
_MOST_BYTES = 25_000_000
# Any port, for the sake of forwarding. A site that points its own name at loopback still sends that name.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
MAIL_POLICY = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'none'; base-uri 'none'; "
        "frame-ancestors 'self'"
    )
}
"""An HTML mail may style itself inside our page, and do nothing else."""
_HEADERS = browser_headers("frame-src 'self'; form-action 'none'")
_INPUT = "input."
_WORKER_DOWN = (
    "The worker is down, so that did not reach it. Slack never resends a click: try again when it is back."
)

V = TypeVar("V", bound=View)


class Form(dict[str, str]):
    files: list[web.FileField]


async def serve(app: str, *, port: int | None, open_browser: bool) -> None:
    """Run the sandbox until Ctrl-C."""
    async with open_sandbox(app) as sandbox:
        # A browser that has moved on leaves a request waiting for a change: cancel it.
        runner = web.AppRunner(
            application(sandbox), access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await runner.setup()
        try:
            url = await listen(runner, port)
            running = asyncio.create_task(sandbox.run())
            for name in ("SIGINT", "SIGTERM", "SIGHUP"):
                with suppress(NotImplementedError, AttributeError):  # Windows
                    asyncio.get_running_loop().add_signal_handler(getattr(signal, name), running.cancel)
            print(f"The sandbox is at {url} (Ctrl-C stops it).", flush=True)
            if open_browser:
                threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
            with suppress(asyncio.CancelledError):
                await running
        finally:
            await runner.cleanup()


async def listen(runner: web.AppRunner, port: int | None) -> str:
    """Start listening, and return the page's address. Only a port that was asked for must be free."""
    try:
        await web.TCPSite(runner, _HOST, USUAL_PORT if port is None else port).start()
    except OSError as error:
        if port is None:
            return await listen(runner, 0)
        raise SetupError(f"Cannot listen on port {port} ({error.strerror}): give another --port.") from None
    return f"http://{_HOST}:{runner.addresses[0][1]}/"


def application(sandbox: Sandbox) -> web.Application:
    tour = Tour(sandbox)
    page = Page(sandbox, tour)

    async def scene(view: View, form: Form) -> str:
        person, thread = tour.start(form.get("scene", ""))
        return view.url(person=person, channel=GENERAL, thread=thread)

    async def show(request: web.Request) -> web.Response:
        view = view_at(sandbox, request.query)
        if since := request.query.get("since"):
            await page.changed(view, since=since)
        return html(await page.render(view_at(sandbox, request.query)))

    async def show_mail(request: web.Request) -> web.Response:
        view = view_at(sandbox, request.query)
        mails = view.conversation.mails if isinstance(view, MailView) and view.conversation else []
        for number, mail in enumerate(mails, 1):
            if str(number) == request.query.get("letter"):
                if "file" in request.query:
                    return _download(next((f for f in mail.files if f.id == request.query["file"]), None))
                return html(mail.html, headers=MAIL_POLICY)
        raise web.HTTPNotFound(text="That mail is not in this sandbox: reload the page.")

    async def show_file(request: web.Request) -> web.Response:
        return _download(sandbox.slack.files.get(request.match_info["id"]))

    app = web.Application(middlewares=[only_our_page], client_max_size=_MOST_BYTES)
    app.on_response_prepare.append(add_headers)
    app.router.add_get("/", show)
    app.router.add_get("/mail", show_mail)
    app.router.add_get("/files/{id}", show_file)
    app.router.add_get("/static/{name}", static_files(__package__))
    app.add_routes(_route(sandbox, ChatView, action) for action in (say, edit, delete, stop))
    app.add_routes(_route(sandbox, MailView, action) for action in (write, press))
    app.add_routes([_route(sandbox, PhoneView, sms)])
    app.add_routes(_route(sandbox, ProgramsView, action) for action in (ask, suggest))
    app.add_routes(_route(sandbox, View, action) for action in (click, submit, dismiss, enter, crash, scene))
    app.on_cleanup.append(lambda _: tour.close())
    return app


def _download(file: File | None) -> web.Response:
    """Serve a shared file as a download, and never as a page."""
    if file is None:
        raise web.HTTPNotFound(text="That file is not in this sandbox: reload the page.")
    return web.Response(
        body=file.content,
        content_type=file.mimetype if is_picture(file) else "application/octet-stream",
        headers={"Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}"},
    )


async def _form(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge:
        raise ValueError(f"The sandbox takes {_MOST_BYTES // 10**6} MB at a time: attach less.") from None
    texts: dict[str, list[str]] = {}  # The boxes that are ticked in one group share its name.
    for name, value in fields:
        if isinstance(value, str):
            texts.setdefault(name, []).append(value.replace("\r\n", "\n"))
    form = Form((name, "\n".join(values)) for name, values in texts.items())
    form.files = [value for _, value in fields if isinstance(value, web.FileField)]
    return form


def _route(
    sandbox: Sandbox, kind: type[V], action: Callable[[V, Form], Awaitable[str | None]]
) -> web.RouteDef:
    """Route a form to its action, and answer with where to go next or with what went wrong."""

    async def handle(request: web.Request) -> web.Response:
        try:
            form = await _form(request)
            view = view_at(sandbox, form)
            moved = any(form.get(name, "") != value for name, value in view.query.items())
            if moved or not isinstance(view, kind):
                raise ValueError("That person or place is not in this sandbox: reload the page.")
            return web.json_response({"go": await action(view, form)})
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    return web.post(f"/{action.__name__}", handle)


@web.middleware
async def only_our_page(request: web.Request, handler: Handler) -> web.StreamResponse:
    host, origin = request.headers.get("Host", ""), request.headers.get("Origin")
    if not _LOOPBACK.fullmatch(host):
        raise web.HTTPForbidden(text="The sandbox answers only as 127.0.0.1 or localhost.")
    if origin != f"http://{host}" and (origin or request.method not in ("GET", "HEAD")):
        raise web.HTTPForbidden(text="The sandbox takes requests only from its own page.")
    return await handler(request)


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    for name, value in _HEADERS.items():
        response.headers.setdefault(name, value)


# Each form handler acts as one person, who is shown any `ValueError`. It may return the URL to go to next.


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
    conversation.mails[-1].attach([(each.filename, each.file.read()) for each in form.files])
    view.sandbox.send(conversation.mails[-1])
    return None if view.conversation else view.url(thread=conversation.key)


async def press(view: MailView, form: Form) -> None:
    if not view.conversation:
        raise ValueError("Open the mail that has this button.")
    view.mailbox.press(view.conversation, form.get("mailto", ""))
    view.sandbox.send(view.conversation.mails[-1])


async def sms(view: PhoneView, form: Form) -> None:
    files = [(each.content_type, each.file.read()) for each in form.files]
    view.sandbox.send(view.sandbox.twilio.write(view.number, _typed(form), files))


async def ask(view: ProgramsView, form: Form) -> str:
    caller, _, policy = form.get("under", "").partition("/")
    body = {
        "title": form.get("title", ""),
        "policy": policy,
        "details": parse_details(form.get("details", "")),
    }
    return await _ask_as(view, caller, body | {"on_behalf_of": form.get("on_behalf_of", "").strip() or None})


async def suggest(view: ProgramsView, form: Form) -> str:
    summary = view.sandbox.worker.summary
    for example in summary.example_requests if summary else ():
        if example.title == form.get("title"):
            people = view.sandbox.personas.named_by((example.for_one_of,))
            body = example.model_dump(include={"title", "policy", "details"})
            return await _ask_as(
                view, example.caller, body | {"on_behalf_of": people[0].email if people else None}
            )
    raise ValueError("That suggestion is gone: reload the page.")


async def _ask_as(view: ProgramsView, caller: str, body: dict[str, Any]) -> str:
    program = next((each for each in view.sandbox.programs.values() if each.name == caller), None)
    if program is None:
        raise ValueError("That caller is not in this app: reload the page.")
    return view.url(thread=await post_request(view.sandbox.worker, program, body))


async def crash(view: View, form: Form) -> None:
    match form.get("when"):
        case "now":
            view.sandbox.worker.crash()
        case "after" | "never" as when:
            view.sandbox.worker.crash_after_next_side_effect(enabled=when == "after")
        case _:
            raise ValueError("Say when to crash: now, after or never.")
