"""A loopback server that notes what is fetched from it, and text that tries to make a reader fetch."""

from contextlib import asynccontextmanager

from aiohttp import web
from aiohttp.test_utils import RawTestServer


def images(url):
    return [
        f"![a]({url}/inline)",
        f"![a [b] c]({url}/nested)",
        f"![a\\]b]({url}/escaped)",
        f"![a `]` b]({url}/code)",
        f"![{'a' * 1100}]({url}/long)",
        f"[![a]({url}/linked)]({url}/link)",
        f"![a][b]\n\n[b]: {url}/reference",
        f"![c]\n\n[c]: {url}/shortcut",
    ]


def bait(url):
    markup = [
        f'<img src="{url}/img"> <link rel="prefetch" href="{url}/next"> <embed src="{url}/embed">',
        f'<style>@import "{url}/import";</style> <p style="background: url({url}/css)">a</p>',
        f'[a]({url}/link "\\"><img src={url}/title>") <{url}/autolink> {url}/bare',
        f'```"><img/src={url}/fence>\na\n```',
    ]
    return "\n\n".join([*markup, *images(url), "The end."])


@asynccontextmanager
async def beacon():
    """Yield the server's address, and the list of paths that have been asked for."""
    fetched = []

    async def note(request):
        fetched.append(request.path)
        return web.Response()

    async with RawTestServer(note) as server:
        yield f"http://127.0.0.1:{server.port}", fetched
