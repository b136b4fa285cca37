"""Write a report's rows as CSV that is safe in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable

from pydantic import BaseModel

from sayso.core.text import printable

_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


def csv_header(kind: type[BaseModel]) -> str:
    return _line(kind.model_fields)


def csv_row(row: BaseModel) -> str:
    return _line(map(_cell, row.model_dump(mode="json").values()))


def _line(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL, lineterminator="\n").writerow(cells)
    return line.getvalue()


def _cell(value: object) -> str:
    """A leading apostrophe keeps a spreadsheet from running a cell as a formula."""
    text = printable(json.dumps(value, ensure_ascii=False) if isinstance(value, dict | list) else str(value))
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
