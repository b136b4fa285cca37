"""Lay arguments out for a reader: labelled fields, nested fields and tables, in no channel's markup.

Nothing here drops a value except `fold`, whose result says that it did.
"""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import MAX_PREC, Decimal, localcontext
from itertools import zip_longest
from typing import Any, NamedTuple

from sayso.core.approvals.requests import same_json
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace
from sayso.core.text import spell_amount, visible

_ABSENT: Any = object()
_STAND_INS = ("yes", "no", "(none)", "(empty)", "(not set)")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_PARAMETER = re.compile(r"[A-Za-z][A-Za-z0-9_]*")
_FIELD = re.compile(r"[a-z]+(_[a-z]+|[A-Z][a-z]+)*")
_NUMBER = re.compile(r"-?\d{1,30}(\.\d{1,30})?", re.ASCII)
_INITIALS = {"api", "cc", "eur", "gbp", "iban", "id", "ip", "sku", "sql", "url", "usd", "vat"}
_ADD_UP = {"amount", "cents", "cost", "count", "credits", "dollars", "qty", "quantity", "total", "usd"}
_DO_NOT_ADD_UP = {"each", "id", "max", "min", "per", "percent", "rate", "unit"}
_UNITS = {"currency", "unit", "units"}
_MOST_COLUMNS = 8
_MOST_ROWS = 10
_LEAD_IN = 30
_MOST_WARNINGS = 3
_ORIGIN_CHARS = 700
"""Enough for the numbers of any 200 rows."""
_LINKING = re.compile(r"(?<=\w)[.\u3002\uff0e\uff61](?=[^\W\d]|\d+[^\W\d]|\d+[.-]\w)|:(?=//)")


@dataclass(frozen=True)
class Table:
    columns: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    """Each cell is one line. It is empty where a row lacks that column."""
    totals: tuple[str, ...] = ()
    """The sum of each column of amounts, and an empty text for the others. Empty if there is no sum."""


@dataclass(frozen=True)
class Field:
    """One labelled value: a text, nested fields or a table."""

    label: str
    text: str = ""
    fields: "tuple[Field, ...]" = ()
    table: Table | None = None
    hint: str = ""
    """The parameter's description."""
    origin: Origin | None = None
    """Where an argument's value appears in the conversation. The parts of a value have none of their own."""
    markdown: bool = False
    """The text will be sent as Markdown, so it is shown rendered."""
    more: int = 0
    """How many of its fields or rows `fold` has left out."""

    @property
    def has_warning(self) -> bool:
        return bool(self.origin and self.origin.is_warning)


class Change(NamedTuple):
    label: str
    old: str
    new: str

    def from_the_difference(self) -> "Change":
        """Drop most of the start that both texts share, so that folding keeps the difference."""
        pairs = enumerate(zip_longest(self.old, self.new))
        start = next((index for index, (old, new) in pairs if old != new), 0) - _LEAD_IN
        if start <= _LEAD_IN:
            return self
        return Change(self.label, f"…{self.old[start:]}", f"…{self.new[start:]}")


def fields_of(arguments: Mapping[str, Any], descriptions: Mapping[str, str]) -> tuple[Field, ...]:
    """Return a call's arguments as fields. `descriptions` is by dotted path, such as `lines.price`."""

    def of_object(values: Mapping[str, Any], path: str) -> tuple[Field, ...]:
        labels = _labels(values, nested=bool(path))
        return tuple(
            replace(one(labels[name], value, f"{path}{name}."), hint=_hint(descriptions.get(path + name, "")))
            for name, value in values.items()
        )

    def one(label: str, value: Any, path: str) -> Field:
        if (text := as_text(value)) is not None:
            return Field(label, text)
        if isinstance(value, Mapping):
            return Field(label, fields=of_object(value, path))
        if table := table_of(value):
            return Field(label, table=table)
        return Field(label, fields=tuple(one(f"#{n}", item, path) for n, item in enumerate(value, 1)))

    return of_object(arguments, "")


def rows_as_fields(rows: Sequence[Sequence[Field]], statuses: Sequence[str]) -> tuple[Field, ...]:
    """Return the fields of many calls as one set: what all have in common, then a table of the rest."""
    common = [field for field in rows[0] if all(field in row for row in rows)]
    rest = [[field for field in row if field not in common] for row in rows]
    columns = tuple(dict.fromkeys(field.label for row in rest for field in row))
    status = [[each] if len({*statuses}) > 1 else [] for each in statuses]
    texts = [
        {field.label: field.text for field in row if field.text and "\n" not in field.text} for row in rest
    ]
    if 0 < len(columns) <= _MOST_COLUMNS and [*map(len, texts)] == [*map(len, rest)]:
        cells = (tuple(row.get(column, "") for column in columns) for row in texts)
        lines = tuple((*row, *last) for row, last in zip(cells, status, strict=True))
        return *common, Field("Rows", table=Table((*columns, *["State"] * len(status[0])), lines))
    groups = (
        Field(" ".join([f"#{number}", *last]), fields=tuple(row))
        for number, (row, last) in enumerate(zip(rest, status, strict=True), 1)
    )
    return *common, Field("Rows", fields=tuple(groups))


def sums_of(rows: Sequence[Sequence[Field]]) -> tuple[Field, ...]:
    """Return the sum of each amount that many calls have, labelled as the amount is."""
    texts = [{field.label: field.text for field in row} for row in rows]
    columns = list(dict.fromkeys(label for row in texts for label in row))
    sums = totals(columns, [[row.get(column, "") for column in columns] for row in texts])
    hints = {field.label: field.hint for field in rows[0]}
    named = zip(columns, sums, strict=False)
    return tuple(Field(column, total, hint=hints[column]) for column, total in named if total)


def table_of(items: Sequence[Any]) -> Table | None:
    """Return a list of objects as a table, or None if a cell would need more than a line."""
    if not all(isinstance(item, Mapping) and item for item in items):
        return None
    rows = [dict(_leaves(item)) for item in items]
    paths = list(dict.fromkeys(path for row in rows for path in row))
    if len(paths) > _MOST_COLUMNS:
        return None
    cells = [[as_text(row[path]) if path in row else "" for path in paths] for row in rows]
    lines = tuple(tuple(cell for cell in row if cell is not None and "\n" not in cell) for row in cells)
    if any(len(line) < len(paths) for line in lines):
        return None
    labels = _labels([name for path in paths for name in path], nested=True)
    columns = tuple(" / ".join(labels[name] for name in path) for path in paths)
    return Table(columns, lines, totals(columns, lines))


def totals(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> tuple[str, ...]:
    """Add up the columns that are named as amounts, unless the rows are in different currencies or units."""
    if len(rows) < 2:
        return ()
    named = [({*_words(label)}, cells) for label, cells in zip(columns, zip(*rows, strict=True), strict=True)]
    if any(words & _UNITS and len({*cells}) > 1 and not _are_numbers(cells) for words, cells in named):
        return ()
    with localcontext(prec=MAX_PREC):
        sums = tuple(
            spell_amount(sum(map(Decimal, cells), Decimal()))
            if words & _ADD_UP and not words & _DO_NOT_ADD_UP and _are_numbers(cells)
            else ""
            for words, cells in named
        )
    return sums if any(sums) else ()


def changes_between(old: Mapping[str, Any], new: Mapping[str, Any]) -> tuple[Change, ...]:
    """Return each value that an edit changed, however deep it lies."""

    def compare(path: tuple[str, ...], was: Any, now: Any) -> Iterator[Change]:
        if same_json(was, now):
            return
        if isinstance(was, Mapping) and isinstance(now, Mapping):
            for name, label in _labels([*now, *was], nested=bool(path)).items():
                yield from compare((*path, label), was.get(name, _ABSENT), now.get(name, _ABSENT))
        elif isinstance(was, list) and isinstance(now, list) and None in (as_text(was), as_text(now)):
            for number, pair in enumerate(zip_longest(was, now, fillvalue=_ABSENT), 1):
                yield from compare((*path, f"#{number}"), *pair)
        else:
            texts = [as_text(value) or _as_json(value) for value in (was, now)]
            yield Change(" / ".join(path), *(texts if texts[0] != texts[1] else map(_as_json, (was, now))))

    return tuple(compare((), old, new))


def fold(fields: Sequence[Field], *, lines: int, chars: int) -> tuple[Field, ...]:
    """Cut fields down to about `lines` lines of at most `chars` each. Unless cut, they compare equal.

    The fields share the room equally, so that a long one cannot push another out of sight. Those with a
    warning are the last to be left out.
    """
    warnings_first = sorted(range(len(fields)), key=lambda index: not fields[index].has_warning)
    kept = [fields[index] for index in sorted(warnings_first[:lines])]
    share = (lines - len(kept)) // max(1, sum(bool(field.table or field.fields) for field in kept))

    def folded(field: Field) -> Field:
        origin = field.origin and replace(field.origin, text=cut(field.origin.text, _ORIGIN_CHARS))
        field = replace(field, label=cut(field.label, chars), text=cut(field.text, chars), origin=origin)
        if table := field.table:
            columns, *rows = (
                tuple(cut(cell, chars) for cell in row)
                for row in (table.columns, *table.rows[: min(share, _MOST_ROWS)])
            )
            more = len(table.rows) - len(rows)
            return replace(field, table=Table(columns, tuple(rows), table.totals), more=more)
        is_summed_up = any(each.has_warning for each in field.fields)  # Its own origin speaks for them all.
        inner = fold(field.fields, lines=min(share, _MOST_WARNINGS) if is_summed_up else share, chars=chars)
        return replace(field, fields=inner, more=len(field.fields) - len(inner))

    return tuple(map(folded, kept))


def cut(text: str, chars: int) -> str:
    """Return the start of a text: `chars` characters, and fewer if they are on many short lines."""
    start = "\n".join(text[:chars].split("\n")[: max(1, chars // 40)])
    return text if start == text else f"{start}…"


def walk(fields: Sequence[Field], depth: int = 0) -> Iterator[tuple[int, Field]]:
    """Yield every field in reading order, with how deep it is nested."""
    for field in fields:
        yield depth, field
        yield from walk(field.fields, depth + 1)


def as_lines(fields: Sequence[Field]) -> Iterator[str]:
    """Yield fields as plain text. A value's further lines start with a bar, so none passes for our own."""
    for depth, field in walk(fields):
        indent = "  " * depth
        value = f"\n{indent}  | ".join(field.text.splitlines())
        yield f"{indent}{field.label}: {value}".rstrip()
        if field.origin:
            yield f"{indent}  {origin_line(defanged(field.origin))}"
        if table := field.table:
            for number, row in enumerate(table.rows, 1):
                yield f"{indent}  {number}. {_as_line(table.columns, row)}"
            if table.totals:
                yield f"{indent}  In all, {_as_line(table.columns, table.totals)}"


def origin_line(origin: Origin) -> str:
    return f"{'⚠️' if origin.is_warning else '←'} {origin.text}"


def defanged(origin: Origin) -> Origin:
    """Write the addresses in an origin as `example[.]com`, so that no mail or chat client links them."""
    names_a_member = origin.kind in ("member", "edit")
    return origin if names_a_member else replace(origin, text=_LINKING.sub(r"[\g<0>]", origin.text))


def _as_line(columns: Sequence[str], row: Sequence[str]) -> str:
    cells = (_as_json(cell) if ";" in cell else cell for cell in row)
    return "; ".join(f"{column}: {cell}" for column, cell in zip(columns, cells, strict=True) if cell)


def as_text(value: Any) -> str | None:
    """Return a value with invisible characters spelled out, or None if it needs fields or a table."""
    if value is _ABSENT:
        return "(not set)"
    if value is None:
        return "(none)"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return str(value).removesuffix(".0")
    if not value:
        return "(empty)"
    if isinstance(value, str):
        # Quotes show white space at either end, which a box does for a text of several lines.
        bare = value.strip()
        return (
            visible(value) if "\n" in bare or (value == bare and bare not in _STAND_INS) else _as_json(value)
        )
    if isinstance(value, Mapping) or any(isinstance(item, Mapping | list | tuple) for item in value):
        return None
    items = [as_text(item) or "" for item in value]
    return None if any("," in item or "\n" in item for item in items) else ", ".join(items)


def label_of(name: str) -> str:
    """Return a name as words: `order_id` and `orderId` are both "Order ID"."""
    words = " ".join(word.upper() if word in _INITIALS else word for word in _words(name))
    return words[:1].upper() + words[1:]


def _labels(names: Sequence[str] | Mapping[str, Any], *, nested: bool) -> dict[str, str]:
    """Label each name. A nested key may be data, so only one that looks like a field's name is reworded."""
    pattern = _FIELD if nested else _PARAMETER
    labels = {name: label_of(name) if pattern.fullmatch(name) else _as_written(name) for name in names}
    return labels if len({*labels.values()}) == len(labels) else {name: _as_json(name) for name in labels}


def _as_written(name: str) -> str:
    return visible(name) if re.fullmatch(r"[^\s:\"←⚠]+", name) else _as_json(name)


def _as_json(value: Any) -> str:
    return visible(json.dumps(value, ensure_ascii=False))


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _hint(description: str) -> str:
    return " ".join(visible(description, prose=True).split())


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _leaves(item: Mapping[str, Any], path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in item.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, (*path, name))
        else:
            yield (*path, name), value
