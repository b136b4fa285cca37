"""Read and check the values in a submitted form or a query string."""

from collections.abc import Collection, Mapping
from datetime import UTC, date, datetime, time, timedelta

from aiohttp import web

from sayso.core.text import well_formed
from sayso.records.history import Period

Form = Mapping[str, str]


async def read_form(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge as error:
        error.text = (
            f"The form is larger than SAYSO_HTTP_BODY_BYTES ({request.client_max_size:,}): write less."
        )
        raise
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read: send it URL-encoded, in UTF-8.") from None
    return {name: value.replace("\r\n", "\n").strip() for name, value in fields if isinstance(value, str)}


def whole_number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"Give {what} as a whole number.")
    return int(text)


def read_query(request: web.Request, *names: str) -> dict[str, str]:
    """Return those of these fields that are filled in."""
    return {name: text for name in names if (text := well_formed(request.query.get(name, "")).strip())}


def read_choice(query: Form, name: str, choices: Collection[str]) -> str:
    if (chosen := query.get(name, "")) and chosen not in choices:
        raise web.HTTPBadRequest(text=f"There is no such {name}. Choose from {', '.join(choices)}.")
    return chosen


def read_period(query: Form) -> Period:
    """Return the UTC days from `from` to `to`, both included."""
    first, last = _day(query.get("from")), _day(query.get("to"))
    if first and last and first > last:
        raise web.HTTPBadRequest(text="The first day is after the last: change one of them.")
    return Period(first, last + timedelta(days=1) if last and last.date() < date.max else None)


def _day(text: str | None) -> datetime | None:
    try:
        return datetime.combine(date.fromisoformat(text), time(), UTC) if text else None
    except ValueError:
        raise web.HTTPBadRequest(text="That is not a date: write it like 2030-01-31.") from None
