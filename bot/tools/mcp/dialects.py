"""Rewrite what older drafts, OpenAPI and common generators put in a schema as JSON Schema 2020-12."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Schema = dict[str, Any]

_TYPES = {
    **dict.fromkeys(("int", "long", "int32", "int64"), "integer"),
    **dict.fromkeys(("float", "double"), "number"),
    **dict.fromkeys(("str", "file", "date", "datetime", "date-time"), "string"),
    "bool": "boolean",
    "dict": "object",
    "list": "array",
}
_NUMBERS = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_NONE_IF_EMPTY = ("type", "enum", "allOf", "anyOf", "oneOf")


def as_object(root: Any) -> Any:
    """Give a tool's schema the top level that the protocol requires. A server may leave any of it out."""
    if root in (None, True, []):
        root = {}
    if not isinstance(root, dict):
        return root
    with suppress(AttributeError, TypeError, ValueError):  # It is found to be broken later.
        root = modern(root)
    if "object" in _listed(root.get("type", "object")):
        root = root | {"type": "object"}
    if isinstance(properties := root.get("properties"), dict):
        parts: Schema = {name: {} if part in (None, True) else part for name, part in properties.items()}
        root = root | {"properties": {name: part for name, part in parts.items() if part is not False}}
    return root


def modern(given: Schema) -> Schema:
    """Rewrite one level of a schema. `nullable` is left for `or_null`."""
    # Go writes null for what is unset, and PHP writes [] for an empty object.
    schema = {
        key: value
        for key, value in given.items()
        if (value is not None or key in ("const", "default"))
        and not (key in _NONE_IF_EMPTY and value in ([], ""))
    }
    for key in ("properties", "additionalProperties"):
        if schema.get(key) == []:
            schema[key] = {}
    if isinstance(default := schema.get("default"), float) and not math.isfinite(default):
        del schema["default"]
    if extended := schema.pop("extends", None):
        schema["allOf"] = [*schema.get("allOf", ()), *_listed(extended)]
    _rewrite_type(schema)
    _rewrite_numbers(schema)
    _rewrite_required(schema)
    return schema


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _rewrite_type(schema: Schema) -> None:
    if "type" not in schema:
        return
    given = schema.pop("type")
    if any(isinstance(kind, dict) for kind in _listed(given)):
        schema["anyOf"] = [kind if isinstance(kind, dict) else {"type": kind} for kind in _listed(given)]
        return
    names = ("null" if kind is None else str(kind).lower() for kind in _listed(given))
    kinds = list(dict.fromkeys(_TYPES.get(name, name) for name in names))
    if "any" not in kinds:
        schema["type"] = kinds if isinstance(given, list) else kinds[0]


def _rewrite_numbers(schema: Schema) -> None:
    for key in filter(schema.__contains__, _NUMBERS):
        if isinstance(schema[key], str):
            number = float(schema[key])
            schema[key] = int(number) if number.is_integer() else number
        if isinstance(schema[key], float) and not math.isfinite(schema[key]):
            del schema[key]
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)


def _rewrite_required(schema: Schema) -> None:
    """In draft 3, each property says for itself whether it is required."""
    given = schema.pop("required", False)
    properties = schema.get("properties", {}).items()
    own = [name for name, part in properties if isinstance(part, dict) and part.get("required") is True]
    if own or not isinstance(given, bool):
        schema["required"] = list(dict.fromkeys([*([] if isinstance(given, bool) else _listed(given)), *own]))


def is_nullable(given: Schema) -> bool:
    return given.get("nullable") is True or given.get("x-nullable") is True


def or_null(schema: Schema) -> Schema:
    """Return a schema that also accepts null."""
    if any(key in schema for key in ("allOf", "anyOf", "const")):
        outer: Schema = {key: schema[key] for key in ("description", "default") if key in schema}
        inner = {key: value for key, value in schema.items() if key not in outer}
        return {"anyOf": [inner, {"type": "null"}], **outer}
    wider = {key: _listed(schema[key]) for key in ("type", "enum") if key in schema}
    null = {"type": "null", "enum": None}
    return schema | {key: [*values, null[key]] for key, values in wider.items() if null[key] not in values}


def named_parts(schema: Any) -> Iterator[tuple[str, Any]]:
    """Yield the parts that a `$ref` can name other than by their path from the top, each with that name.

    Those are anchors and ids, and the definitions of a model whose whole schema was pasted into another.
    """
    waiting = [schema]
    for part in waiting:
        if isinstance(part, list):
            waiting += part
        elif isinstance(part, dict):
            waiting += part.values()
            for key, start in (("$id", ""), ("id", ""), ("$anchor", "#")):
                if isinstance(part.get(key), str):
                    yield start + part[key], part
            for key in ("$defs", "definitions"):
                for name, defined in part[key].items() if isinstance(part.get(key), dict) else ():
                    for start in ("#/$defs/", "#/definitions/", "#/components/schemas/", ""):
                        yield start + name, defined
