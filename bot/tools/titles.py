"""What a card says about a call besides its arguments: a title, and what each argument means."""

import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from string import Formatter
from typing import Any

Title = str | Callable[..., Any]
TITLE_CHARS = 150
_DESCRIPTION_CHARS = 200


def names_in(title: str) -> list[str]:
    """Return the parameters that a format string uses, or raise ValueError if it is malformed."""
    try:
        fields = [field for _, field, _, _ in Formatter().parse(title) if field is not None]
    except ValueError as error:
        raise ValueError(f"The title {title!r} is malformed ({error}): write {{{{ for a brace.") from None
    return [re.split(r"[.\[]", field, maxsplit=1)[0] for field in fields]


def as_callback(title: Title) -> Callable[..., Any]:
    if callable(title):
        return title

    async def formatted(**values: Any) -> str:
        return _BoundedFormatter().vformat(title, (), values)

    return formatted


class _BoundedFormatter(Formatter):
    def format_field(self, value: Any, format_spec: str) -> Any:
        # A model can write 1e999999999, which takes a gigabyte to spell out.
        is_vast = isinstance(value, Decimal) and abs(value.adjusted()) > TITLE_CHARS
        return str(value) if is_vast else super().format_field(value, format_spec)


def one_line(text: str, limit: int) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 1]}…"


def descriptions(schema: Mapping[str, Any], arguments: Mapping[str, Any]) -> dict[str, str]:
    """Return what a JSON schema says of these arguments, by a path that leaves out list indexes."""
    found: dict[str, str] = {}

    def visit(value: Any, shapes: list[Mapping[str, Any]], path: tuple[str, ...]) -> None:
        # Each once, or a union that refers to itself would double them at every level.
        shapes = [
            *{id(each): each for shape in shapes for each in _alternatives(shape, schema, set())}.values()
        ]
        if isinstance(value, list):
            items = [shape["items"] for shape in shapes if "items" in shape]
            for item in value if items else ():
                visit(item, items, path)
        elif isinstance(value, dict):
            for name, inner in value.items():
                own = [shape["properties"][name] for shape in shapes if name in shape.get("properties", ())]
                said = (shape.get("description") for shape in own if isinstance(shape, dict))
                if text := next(filter(None, said), ""):
                    found.setdefault(".".join((*path, name)), one_line(str(text), _DESCRIPTION_CHARS))
                if own:
                    visit(inner, own, (*path, name))

    visit(dict(arguments), [schema], ())
    return found


def _alternatives(shape: Any, root: Mapping[str, Any], seen: set[str]) -> Iterator[Mapping[str, Any]]:
    """Yield a schema, with those that it refers to or is a union of."""
    if not isinstance(shape, dict):  # `true` is a schema too.
        return
    yield shape
    if (reference := shape.get("$ref")) and reference not in seen:
        seen.add(reference)
        yield from _alternatives(root.get("$defs", {}).get(reference.rpartition("/")[2]), root, seen)
    for keyword in ("anyOf", "oneOf", "allOf"):
        for option in shape.get(keyword, ()):
            yield from _alternatives(option, root, seen)
