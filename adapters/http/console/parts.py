"""What the console and the sandbox are both made of. Each finds its own files first, and then these."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import PurePath

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sayso.adapters.http.console.moments import moments, roughly
from sayso.records.timeline import describe

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


def templates(package: str = __package__) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(owner, "template") for owner in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"describe": describe, "moments": moments, "roughly": roughly, "usd": _usd}
    return environment


def static_files(package: str = __package__) -> Handler:
    """For a route that ends in `{name}`. The name is only looked up, and never made into a path."""
    found = {
        file.name: file for owner in (__package__, package) for file in (files(owner) / "static").iterdir()
    }

    async def serve(request: web.Request) -> web.Response:
        if (file := found.get(request.match_info["name"])) is None:
            raise web.HTTPNotFound
        return web.Response(
            text=file.read_text("utf-8"), content_type=_MEDIA_TYPES[PurePath(file.name).suffix]
        )

    return serve


def html(text: str, *, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = text.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=headers)


def _usd(amount: float) -> str:
    """One model call often costs less than a cent."""
    return f"${amount:.4f}" if amount < 1 else f"${amount:,.2f}"
