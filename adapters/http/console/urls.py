"""Where the console's pages are."""

import re
from urllib.parse import quote, unquote

from aiohttp import web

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


def referring_thread(request: web.Request) -> str | None:
    """Return the id of the thread from whose page a form was sent."""
    found = re.search(rf"{ROOT}/threads/([^/?]+)(\?|$)", request.headers.get("Referer", ""))
    return unquote(well_formed(found[1])) if found else None


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})
