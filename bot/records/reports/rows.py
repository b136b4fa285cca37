"""Write a report's rows as JSON Lines, or as CSV that is safe in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable

from pydantic import BaseModel

from sayso.core.text import printable

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def json_row(row: BaseModel) -> str:
    return f"{json.dumps(row.model_dump(mode='json'))}\n"


def csv_note(text: str) -> str:
    """Return a line that is no row."""
    return _line([_cell(text)])


def csv_header(kind: type[BaseModel]) -> str:
    return _line(name for name, field in kind.model_fields.items() if not field.exclude)


def csv_row(row: BaseModel) -> str:
    return _line(map(_cell, row.model_dump(mode="json").values()))


def _line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    if value is None:
        return ""
    text = printable(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
