"""The page's routes. Each form acts as one person, and answers with where to go or with what went wrong."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from aiohttp import web

from sayso.adapters.http.console.templates import html, static_files
from sayso.adapters.sandbox import actions, guard, shared_files
from sayso.adapters.sandbox.actions import Form
from sayso.adapters.sandbox.page import Page
from sayso.adapters.sandbox.stage import Stage
from sayso.adapters.sandbox.view import ChatView, MailView, View, view_at

V = TypeVar("V", bound=View)

_MOST_BYTES = 25_000_000


def application(stage: Stage) -> web.Application:
    page = Page(stage)

    async def show(request: web.Request) -> web.Response:
        view = view_at(stage, request.query)
        if since := request.query.get("since"):
            await page.changed(view, since=since)
        return html(await page.draw(view_at(stage, request.query)))

    async def show_mail(request: web.Request) -> web.Response:
        view = view_at(stage, request.query)
        letters = view.conversation.letters if isinstance(view, MailView) and view.conversation else []
        for number, letter in enumerate(letters, 1):
            if str(number) == request.query.get("letter"):
                return html(letter.html, headers=guard.MAIL_POLICY)
        raise web.HTTPNotFound(text="That mail is not in this sandbox: reload the page.")

    async def show_file(request: web.Request) -> web.Response:
        return shared_files.download(stage.slack.files.get(request.match_info["id"]))

    app = web.Application(middlewares=[guard.only_our_page], client_max_size=_MOST_BYTES)
    app.on_response_prepare.append(guard.add_headers)
    app.router.add_get("/", show)
    app.router.add_get("/mail", show_mail)
    app.router.add_get("/files/{id}", show_file)
    app.router.add_get("/static/{name}", static_files(__package__))
    app.add_routes(
        _route(stage, ChatView, action)
        for action in (actions.say, actions.edit, actions.delete, actions.stop)
    )
    app.add_routes(_route(stage, MailView, action) for action in (actions.write, actions.press))
    app.add_routes(
        _route(stage, View, action)
        for action in (actions.click, actions.submit, actions.dismiss, actions.enter, actions.crash)
    )
    return app


async def _form(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge:
        raise ValueError(f"The sandbox takes {_MOST_BYTES // 10**6} MB at a time: attach less.") from None
    form = Form((name, value.replace("\r\n", "\n")) for name, value in fields if isinstance(value, str))
    form.files = [value for _, value in fields if isinstance(value, web.FileField)]
    return form


def _route(stage: Stage, kind: type[V], action: Callable[[V, Form], Awaitable[str | None]]) -> web.RouteDef:
    async def handle(request: web.Request) -> web.Response:
        try:
            form = await _form(request)
            view = view_at(stage, form)
            moved = any(form.get(name, "") != value for name, value in view.query.items())
            if moved or not isinstance(view, kind):
                raise ValueError("That person or place is not in this sandbox: reload the page.")
            return web.json_response({"go": await action(view, form)})
        except ValueError as error:
            raise web.HTTPBadRequest(text=str(error)) from None

    return web.post(f"/{action.__name__}", handle)
