"""Show the origins of a batch, whose table has no room for one beside each value."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from sayso.core.approvals.layout import Field, rows_as_fields
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace
from sayso.core.text import listed

_FEW = 3


def with_origins(rows: Sequence[Sequence[Field]], statuses: Sequence[str]) -> tuple[Field, ...]:
    """Lay rows out as `rows_as_fields` does. Each warning gets a field, and other origins are summed up."""
    *common, rest = rows_as_fields([without_origins(row) for row in rows], statuses)
    columns: dict[str, dict[int, Field]] = {}
    for number, row in enumerate(rows, 1):
        for field in row:
            columns.setdefault(field.label, {})[number] = field
    for index, field in enumerate(common):
        first, *others = {each.origin for each in columns[field.label].values()}
        common[index] = replace(field, origin=_summary(columns[field.label]) if others else first)
        if not others:
            del columns[field.label]
    warnings = [field for label, cells in columns.items() for field in _warnings(label, cells)]
    in_common = {field.label for field in common}
    summaries = [
        replace(summary, text=f"{label}: {summary.text}")
        for label, cells in columns.items()
        if label not in in_common and (summary := _summary(cells))
    ]
    if summaries:
        rest = replace(rest, origin=replace(summaries[0], text=" · ".join(each.text for each in summaries)))
    return *common, *warnings, rest


def without_origins(fields: Sequence[Field]) -> list[Field]:
    """Return fields that compare equal if their values do."""
    return [replace(field, origin=None) for field in fields]


def numbered(numbers: Sequence[int]) -> str:
    """Name rows by their numbers, as in "Rows 1 to 4 and 9"."""
    runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
    parts = [part for run in runs for part in ([f"{run[0]} to {run[-1]}"] if run[2:] else map(str, run))]
    return f"{'Rows' if numbers[1:] else 'Row'} {listed(parts)}"


def _warnings(label: str, cells: Mapping[int, Field]) -> Iterator[Field]:
    """Yield a field for each row of a column that has a warning, or one that numbers them if many have."""
    warned = {
        number: Field(f"Row {number}, {label}", "" if "\n" in field.text else field.text, origin=field.origin)
        for number, field in cells.items()
        if field.has_warning
    }
    if len(warned) <= _FEW:
        yield from warned.values()
        return
    first, *others = {field.origin for field in warned.values() if field.origin}
    yield Field(
        f"{label} in {len(warned)} rows",
        fields=tuple(warned.values()) if others else (),
        origin=replace(first, text=f"{numbered([*warned])}: {(first.discreet if others else first).text}"),
    )


def _summary(cells: Mapping[int, Field]) -> Origin | None:
    """Say in a few words where a column's values come from, apart from those with a warning."""
    origins = {number: each.origin for number, each in cells.items() if each.origin and not each.has_warning}
    is_varied = len({*origins.values()}) > _FEW
    groups: dict[Origin, list[int]] = {}
    for number, origin in origins.items():
        groups.setdefault(origin.discreet if is_varied else origin, []).append(number)

    def told(origin: Origin) -> str:
        numbers = groups[origin]
        which = f"{len(numbers)} rows" if numbers[_FEW:] else numbered(numbers).lower()
        return origin.text if len(numbers) == len(cells) else f"{origin.text} ({which})"

    ranked = sorted(groups, key=lambda origin: -len(groups[origin]))
    return replace(ranked[0], text=", ".join(map(told, ranked))) if ranked else None
