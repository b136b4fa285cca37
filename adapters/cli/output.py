"""How the commands print."""

import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from sayso.core.text import printable
from sayso.records.history import Progress
from sayso.records.listing import Page
from sayso.records.reports.rows import csv_header, csv_row, json_row


@contextmanager
def progress(title: str) -> Iterator[Progress]:
    """Show a progress bar on standard error, if that is a terminal. Yields the function that moves it."""
    from rich import progress as rich
    from rich.console import Console

    console = Console(stderr=True)
    with rich.Progress(
        console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(title, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def print_more(page: Page) -> None:
    if page.next:
        print(f"There are more: add --after {page.next}")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def print_json(value: object) -> None:
    print(json.dumps(to_jsonable_python(value), indent=2))


def print_rows(kind: type[BaseModel], rows: Iterable[BaseModel], *, as_csv: bool) -> None:
    """Print a report as JSON Lines, or as CSV."""
    if as_csv:
        sys.stdout.writelines(chain([csv_header(kind)], map(csv_row, rows)))
    else:
        sys.stdout.writelines(map(json_row, rows))


def print_text(lead: str, text: str) -> None:
    """Print text after a label. Later lines are indented, so that they cannot pass for our own output."""
    print(lead + printable(text).replace("\n", "\n" + " " * max(len(lead), 4)))


def print_table(rows: Sequence[Sequence[str]], *, numbers: int = 0) -> None:
    """Print rows in aligned columns. The last `numbers` columns are aligned to the right."""
    cells = [[printable(" ".join(cell.split())) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    aligns = "<" * (len(widths) - numbers) + ">" * numbers
    for row in cells:
        padded = (f"{cell:{align}{width}}" for cell, align, width in zip(row, aligns, widths, strict=True))
        print("  ".join(padded).rstrip())
