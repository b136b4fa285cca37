"""Where the console's pages are."""

import re
from urllib.parse import quote, unquote

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.core.text import well_formed

ROOT = "/console"
CALLBACK = f"{ROOT}/sign-in/callback"
LINK = f"{ROOT}/sign-in/link"
THREAD = "/threads/{id:[^/]+}"
REQUEST = "/requests/{request}"


def url_of(thread_id: str) -> str:
    return f"{ROOT}/threads/{quote(thread_id, safe=':')}"


def url_of_request(request_id: str) -> str:
    return f"{ROOT}/requests/{quote(request_id, safe='')}"


def link_to_request(settings: Settings, request_id: str) -> str:
    """Return the whole address of a request's page, or "" if there is no console that people can reach."""
    if not (settings.public_url and settings.has_console):
        return ""
    return settings.public_url.rstrip("/") + url_of_request(request_id)


def referring_thread(request: web.Request) -> str | None:
    """Return the id of the thread from whose page a form was sent."""
    found = re.search(rf"{ROOT}/threads/([^/?]+)(\?|$)", request.headers.get("Referer", ""))
    return unquote(well_formed(found[1])) if found else None


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})
