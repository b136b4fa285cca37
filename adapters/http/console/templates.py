"""The console's templates, filters and static files. The sandbox uses them too, and may override any."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import PurePath
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler
from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from sayso.core import events as e
from sayso.records.timeline import describe

_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_UNITS = (("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def templates(package: str = __package__) -> Environment:
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(owner, "template") for owner in (package, __package__)]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "describe": describe,
        "with_durations": with_durations,
        "duration": format_duration,
        "usd": _usd,
    }
    return environment


def static_files(package: str = __package__) -> Handler:
    """Make a handler for a route that ends in `{name}`. The name is looked up, and never used as a path."""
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


def browser_headers(directives: str) -> dict[str, str]:
    """Return the headers that confine a page to its own origin, with these further CSP directives."""
    return {
        "Content-Security-Policy": (
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
            f"{directives}; base-uri 'none'; frame-ancestors 'none'"
        ),
        "Cache-Control": "no-store",
        "Cross-Origin-Resource-Policy": "same-origin",
        "Referrer-Policy": "same-origin",
        "X-Content-Type-Options": "nosniff",
        "X-DNS-Prefetch-Control": "off",  # A link's host name can carry data, and no policy covers look-ups.
    }


def html(text: str, *, status: int = 200, headers: Mapping[str, str] | None = None) -> web.Response:
    body = text.encode(errors="replace")
    return web.Response(body=body, status=status, content_type="text/html", charset="utf-8", headers=headers)


def _usd(amount: float) -> str:
    """Format dollars, to four places below $1, since one model call often costs less than a cent."""
    return f"${amount:.4f}" if amount < 1 else f"${amount:,.2f}"


class TimedEvent(NamedTuple):
    event: e.Event
    took: timedelta | None


def with_durations(events: Iterable[e.Event]) -> Iterator[TimedEvent]:
    began: dict[object, datetime] = {}
    for event in events:
        since = began.get(_ends(event))
        yield TimedEvent(event, event.at - since if since else None)
        if subject := _begins(event):
            began[subject] = event.at


def _begins(event: e.Event) -> object:
    match event:
        case e.ModelStarted():
            return event.id
        case e.ToolStarted() | e.SleepStarted() | e.ChildStarted():
            return event.call
        case e.HumanRequested():
            return event.request.key
        case e.SendStarted():
            return event.delivery
        case e.SignInAsked():
            return event.ticket
        case e.Paused() | e.Held():
            return type(event)
    return None


def _ends(event: e.Event) -> object:
    match event:
        case e.ModelReplied() | e.Summarised() | e.StepFailed():
            return event.attempt
        case (
            e.ToolFinished()
            | e.ToolInDoubt()
            | e.ToolPending()
            | e.JobChanged()
            | e.CalledBack()
            | e.ChildFinished()
        ):
            return event.call
        case e.HumanResponse() | e.RequestClosed():
            return event.request, event.revision
        case e.MessageSent():
            return event.delivery
        case e.SignedIn():
            return event.ticket
        case e.Resumed():
            return e.Paused
        case e.HaltLifted():
            return e.Held
    return None


def format_duration(length: timedelta, decimals: int = 0) -> str:
    seconds = max(length.total_seconds(), 0)  # Workers' clocks differ.
    for unit, size in _UNITS:
        if seconds >= size:
            count = seconds / size
            return f"{round(count, decimals if count < 10 else 0):g} {unit}"
    return f"{seconds * 1000:.0f} ms"
