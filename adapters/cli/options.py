"""The options and arguments that several commands take."""

from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from sayso.tools.durations import duration


def _parse_time(text: str) -> datetime:
    with suppress(ValueError):
        return datetime.now(UTC) - duration(text)
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        raise typer.BadParameter("write it like 2030-01-31, 2030-01-31T09:00+01:00 or 7d.") from None
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
AsCsv = Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")]
ThreadId = Annotated[str, typer.Argument(metavar="THREAD", help="An id from `sayso threads list`.")]
Limit = Annotated[int, typer.Option(min=1, max=1_000_000, help="How many to show.")]
After = Annotated[str | None, typer.Option(metavar="CURSOR", help="Go on from the end of an earlier page.")]
Since = Annotated[
    datetime | None,
    typer.Option(
        parser=_parse_time, metavar="TIME", help="From this date or time (UTC), or this long ago: 7d."
    ),
]
Until = Annotated[
    datetime | None, typer.Option(parser=_parse_time, metavar="TIME", help="Up to just before this.")
]
App = Annotated[
    str | None,
    typer.Argument(
        help="A .py file with `bot` or `agent`, a .toml file, or module:name.", show_default="SAYSO_APP"
    ),
]
