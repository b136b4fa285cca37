"""Where the console's pages are."""

from urllib.parse import quote

from aiohttp import web

ROOT = "/console"
CALLBACK = f"{ROOT}/sign-in/callback"
LINK = f"{ROOT}/sign-in/link"
THREAD = "/threads/{id:[^/]+}"
REQUEST = "/requests/{request}"


def url_of(thread_id: str) -> str:
    return f"{ROOT}/threads/{quote(thread_id, safe=':')}"


def url_of_request(request_id: str) -> str:
    return f"{ROOT}/requests/{quote(request_id, safe='')}"


def redirect(url: str) -> web.Response:
    return web.Response(status=303, headers={"Location": url})
