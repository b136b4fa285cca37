"""Draw a card's fields as rich text, folded for the card or whole for a modal.

Slack's own table block is not used: a message may have only one, and a modal none.
"""

import json
import re
from collections.abc import Iterator, Sequence

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import code, items, line, quote, text
from sayso.adapters.slack.markdown import as_rich_text
from sayso.core.approvals.layout import Change, Field, Table, cut, fold, origin_line
from sayso.core.record import replace

_FOLDS = ((24, 320), (16, 120), (10, 40), (4, 20))
"""Lines, and characters for each. A card takes the first that fits in its bytes."""
_MOST_BYTES = 4_500
_DRAFT_CHARS = 1_200
_INLINE_CHARS = 80
_HINT_CHARS = 60
_PHONE_COLUMNS = 36
_UNLABELLED_COLUMNS = 4
_ROWS_AT_ONCE = 25
_MOST_CHANGES = 6
_CHANGE_CHARS = 160
_LIKE_AN_ORIGIN = re.compile("<-|[\u2190-\u2bff\U0001d400-\U0001d7ff\U0001f800-\U0001f8ff]")
"""Arrows, signs, and letters that are bold or italic by themselves."""


def folded(fields: Sequence[Field]) -> tuple[list[Json], bool]:
    """Return the elements for as much as reads well on a card, and whether that is everything."""
    drafts = [replace(field, text=cut(field.text, _DRAFT_CHARS)) for field in fields if field.markdown]
    others = [field for field in fields if not field.markdown]
    for lines, chars in _FOLDS:
        kept = fold(others, lines=lines, chars=chars)
        elements = list(drawn(kept, hint_chars=_HINT_CHARS))
        if size(elements) <= _MOST_BYTES:
            break
    elements += _more(len(others) - len(kept), 0)
    if unseen := sum(field.has_warning for field in others) - sum(field.has_warning for field in kept):
        elements.append(line(text(f"⚠️ Only in untrusted text: {unseen:,} of those too.", bold=True)))
    return [*drawn(drafts), *elements], [*drafts, *kept] == list(fields)


def folded_changes(changes: Sequence[Change]) -> tuple[list[Json], bool]:
    kept = [
        Change(*(cut(words, _CHANGE_CHARS) for words in change.from_the_difference()))
        for change in changes[:_MOST_CHANGES]
    ]
    return [*drawn_changes(kept), *_more(len(changes) - len(kept), 0)], kept == list(changes)


def drawn(fields: Sequence[Field], depth: int = 0, *, hint_chars: int = 1_000) -> Iterator[Json]:
    for field in fields:
        if field.markdown:
            yield quote(*as_rich_text(field.text))
            continue
        # Boxed, so that a value cannot pass for further fields, or for an origin.
        boxed = _needs_a_box(field.text) or bool(_LIKE_AN_ORIGIN.search(field.text))
        value = [text(field.text)] if field.text and not boxed else []
        shows_hint = 0 < len(field.hint) <= hint_chars
        hint = [text(f"{'  ' if value else ''}({field.hint.rstrip('.')})", italic=True)] if shows_hint else []
        origin = origin_line(field.origin) if field.origin else ""
        is_quiet = origin and not field.has_warning
        aside = [text(f"{'  ' if value or hint else ''}{origin}", italic=True)] if is_quiet else []
        yield _indented(line(text(f"{field.label}: ", bold=True), *value, *hint, *aside), depth)
        yield from [code(field.text)] if boxed else ()
        yield from [quote(text(origin, bold=True))] if field.has_warning else ()
        yield from drawn(field.fields, depth + 1, hint_chars=hint_chars)
        yield from (
            _table(field.table, depth, more=field.more) if field.table else _more(field.more, depth + 1)
        )


def drawn_changes(changes: Sequence[Change]) -> Iterator[Json]:
    for label, old, new in changes:
        if _needs_a_box(old) or _needs_a_box(new):
            yield from (line(text(f"✏️ {label} was:", bold=True)), code(old))
            yield from (line(text("and is now:", bold=True)), code(new))
        else:
            yield line(text(f"✏️ {label}: ", bold=True), text(old, strike=True), text(" → "), text(new))


def size(node: Json | list[Json]) -> int:
    """Return the bytes of text in some elements."""
    if isinstance(node, list):
        return sum(map(size, node))
    return len(node["text"].encode()) if "text" in node else size(node["elements"])


def _table(table: Table, depth: int, *, more: int) -> Iterator[Json]:
    """Yield a grid if one fits across a phone, or else a numbered line for each row."""
    grid, few = _grid(table), len(table.columns) <= _UNLABELLED_COLUMNS
    if few and not grid and table.rows:
        yield _indented(line(text(" · ".join(table.columns), italic=True)), depth)
    for start in range(0, len(table.rows), _ROWS_AT_ONCE):
        if grid:
            yield code("\n".join([grid[0], *grid[1:][start : start + _ROWS_AT_ONCE]]))
        else:
            rows = (
                line(*(_dotted(row) if few else _labelled(table.columns, row)))
                for row in table.rows[start : start + _ROWS_AT_ONCE]
            )
            yield items(*rows, style="ordered", indent=depth, offset=start)
    yield from _more(more, depth, "rows" if more > 1 else "row")
    for column, total in zip(table.columns, table.totals, strict=False):
        if total:
            label = f"{column} in total: "
            yield _indented(line(text(label, bold=True), text(total)), depth)


def _grid(table: Table) -> list[str]:
    rows = [("#", *table.columns), *((str(number), *row) for number, row in enumerate(table.rows, 1))]
    columns = list(zip(*rows, strict=True))
    widths = [max(map(len, column)) for column in columns]
    # Only these characters are all of one width. Two spaces in a cell would look like the gap between two.
    aligned = all(
        cell.isprintable() and max(cell, default="") < "\u0300" and "  " not in cell
        for row in rows
        for cell in row
    )
    if not aligned or sum(widths) + 2 * (len(widths) - 1) > _PHONE_COLUMNS:
        return []
    sides = [
        ">" if all(cell.lstrip("-").replace(".", "", 1).isdigit() for cell in column[1:] if cell) else "<"
        for column in columns
    ]
    return [
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)
        ).rstrip()
        for row in rows
    ]


def _dotted(row: Sequence[str]) -> list[Json]:
    """Return a row's cells with dots between them. One that has a dot of its own is quoted."""
    return [
        text(" · ".join(json.dumps(cell, ensure_ascii=False) if "·" in cell else cell or "-" for cell in row))
    ]


def _labelled(columns: Sequence[str], row: Sequence[str]) -> list[Json]:
    filled = [(column, cell) for column, cell in zip(columns, row, strict=True) if cell]
    return [
        part
        for index, (column, cell) in enumerate(filled)
        for part in (text(f"{' · ' if index else ''}{column}: ", bold=True), text(cell))
    ]


def _more(count: int, depth: int, what: str = "") -> list[Json]:
    return (
        [_indented(line(text(f"… and {count:,} more {what}".rstrip(), italic=True)), depth)] if count else []
    )


def _indented(words: Json, depth: int) -> Json:
    return items(words, indent=depth - 1) if depth else words


def _needs_a_box(value: str) -> bool:
    return "\n" in value or len(value) > _INLINE_CHARS
