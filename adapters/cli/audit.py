"""`sayso audit`."""

import csv
import json
import sys
from typing import Annotated

import typer

from sayso.adapters.cli.operating import failing_if_partial, operate
from sayso.adapters.cli.options import Since, Until
from sayso.adapters.cli.printing import progress
from sayso.core.text import printable
from sayso.errors import SetupError
from sayso.records.history import Period

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


@failing_if_partial()
def audit(
    since: Since = None,
    until: Until = None,
    as_csv: Annotated[bool, typer.Option("--csv", help="Print CSV that is safe in a spreadsheet.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines, which is the default.")] = False,
) -> None:
    """Print who decided what, when and how, and what came of it."""
    from sayso.records import audit as trail

    if as_csv and as_json:
        raise SetupError("--csv and --json are different formats: give one of them.")
    with progress("Reading") as advance:
        entries = operate(lambda runtime: trail.audit(runtime.store, Period(since, until), advance))
    rows = (entry.model_dump(mode="json") for entry in entries)
    if as_csv:
        writer = csv.writer(sys.stdout, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(trail.Entry.model_fields)
        writer.writerows(map(_cell, row.values()) for row in rows)
    else:
        sys.stdout.writelines(f"{json.dumps(row)}\n" for row in rows)


def _cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running the text as a formula."""
    text = printable(json.dumps(value, ensure_ascii=False) if isinstance(value, dict) else str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
