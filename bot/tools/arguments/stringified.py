"""Mend two common slips in a model's arguments: JSON inside a string, and null for "not given".

A value is changed only where its schema cannot take it as it is, so a real string always stays one.
"""

import json
from collections.abc import Iterator
from typing import Any

from pydantic_core import from_json

from sayso.tools.arguments.parameters import MAX_ARGUMENT_CHARS, Json

_TYPES = {str: "string", list: "array", dict: "object", bool: "boolean", int: "integer", float: "number"}


def mended(arguments: str, schema: Json) -> str:
    """Return a call's arguments as its tool's schema wants them. Text that needs no change is kept."""
    if len(arguments) > MAX_ARGUMENT_CHARS:
        return arguments
    try:
        given = from_json(arguments, allow_inf_nan=False)
        value = _mend(given, [schema], schema.get("$defs", {}))
        return arguments if value == given else json.dumps(value, ensure_ascii=False, allow_nan=False)
    except (ValueError, RecursionError):
        return arguments


def _mend(value: Any, schemas: list[Any], definitions: Json) -> Any:
    """Mend a value that should fit one of `schemas`."""
    options = _options(schemas, definitions)
    if isinstance(value, str) and not _taking(value, options):
        value = _decoded(value, options)
    fitting = _taking(value, options)
    if isinstance(value, list):
        return [
            _mend(item, [_item(option, n) for option in fitting], definitions) for n, item in enumerate(value)
        ]
    if not (isinstance(value, dict) and fitting):
        return value
    fields: Json = {}
    for key, item in value.items():
        inner = [option["properties"][key] for option in fitting if key in option.get("properties", {})]
        is_optional = inner and not any(key in option.get("required", ()) for option in fitting)
        if item is None and is_optional:
            if _taking(None, _options(inner, definitions)):
                fields[key] = None
        else:
            others = (o.get("additionalProperties") for o in fitting if key not in o.get("properties", {}))
            fields[key] = _mend(item, [*inner, *filter(None, others)], definitions)
    return fields


def _decoded(text: str, options: list[Json]) -> Any:
    """Return the JSON in a string if that fits, even when it was put into a string more than once."""
    value: Any = text
    try:
        while isinstance(value, str):
            value = from_json(value, allow_inf_nan=False)
    except ValueError:
        return text
    return value if _taking(value, options) else text


def _options(schemas: list[Any], definitions: Json) -> list[Json]:
    """Return each alternative once. In a recursive union, they would otherwise double at every level."""
    return list(
        {id(each): each for schema in schemas for each in _alternatives(schema, definitions)}.values()
    )


def _alternatives(schema: Any, definitions: Json) -> Iterator[Json]:
    if not isinstance(schema, dict):
        yield {}
    elif "$ref" in schema:
        yield from _alternatives(definitions.get(schema["$ref"].rpartition("/")[2]), definitions)
    elif "type" not in schema and (
        branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
    ):
        for branch in branches:
            yield from _alternatives(branch, definitions)
    else:
        yield schema


def _taking(value: Any, options: list[Json]) -> list[Json]:
    """Return the schemas that allow a value's type."""
    kind = _TYPES.get(type(value), "null")
    kinds = {kind, "number"} if kind == "integer" else {kind}
    declared = ((option, option.get("type", kind)) for option in options)
    return [option for option, types in declared if kinds & set([types] if isinstance(types, str) else types)]


def _item(schema: Json, index: int) -> Any:
    first = schema.get("prefixItems", ())
    return first[index] if index < len(first) else schema.get("items")
