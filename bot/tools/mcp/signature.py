"""A model's arguments checked against a server's schema."""

import json
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice
from typing import Any

import pydantic_core
from jsonschema import Draft202012Validator, ValidationError, validators

from sayso.core.text import clip, digest
from sayso.tools.mcp.schema import Schema, flattened, simplified
from sayso.tools.parameters import Arguments, InvalidArguments, Json, Redact, json_text
from sayso.tools.showing import check_value


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    """With pydantic's linear-time engine, since a server's pattern could stall `re`, and the worker too."""
    with suppress(pydantic_core.SchemaError):  # Such as a look-ahead, which is left to the server.
        matcher = pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern))
        if isinstance(value, str) and not matcher.isinstance_python(value):
            yield ValidationError(f"it does not match {pattern!r}")


# `multipleOf` is left to the server: in binary floating point, 19.99 is no multiple of 0.01.
_KEYWORDS = {"pattern": _pattern, "multipleOf": lambda *_: ()}
_Validator = validators.extend(Draft202012Validator, _KEYWORDS)  # type: ignore[no-untyped-call]


class JsonSignature:
    context_name: str | None = None

    def __init__(self, input_schema: Schema) -> None:
        self._whole = simplified(input_schema)
        self.schema = flattened(self._whole)
        self.names = tuple(self.schema["properties"])
        self.signature = digest(json.dumps(_undescribed(self._whole), sort_keys=True))
        # Most servers would ignore a misspelt `dry_run`, while the card showed it as if it counted.
        self._closed = "additionalProperties" not in self._whole and bool(self.names)

    def validate(
        self,
        arguments: str,
        *,
        recorded: Json | None = None,
        edited: Collection[str] = (),
        redact: Redact = str,
    ) -> Arguments:
        """The same text always gives the same arguments, and the server gets them as they are shown."""
        given = _parse(json_text(arguments))
        if self._closed and (unknown := [name for name in given if name not in self.names]):
            raise InvalidArguments(f"{unknown[0][:100]}: there is no such parameter")
        if errors := list(islice(_Validator(self._whole).iter_errors(given), 5)):
            problems = [(error.path, clip(error.message, 300)) for error in errors]
            message = "; ".join(f"{'.'.join(map(str, at)) or 'arguments'}: {why}" for at, why in problems)
            raise InvalidArguments(message, {str(at[0]): why for at, why in problems if at})
        filled = _with_defaults(given, self._whole)
        values = filled if _Validator(self._whole).is_valid(filled) else given
        return Arguments(values, deepcopy(values))

    def as_input(self, given: Json, plain: Json, redact: Redact = str) -> Json:
        return plain

    def plain(self, values: Json) -> Json:
        return values


def _parse(text: str) -> dict[str, Any]:
    try:
        given = pydantic_core.from_json(text)
    except (TypeError, ValueError) as error:
        raise InvalidArguments(f"arguments: invalid JSON: {error}") from None
    if not isinstance(given, dict):
        raise InvalidArguments("arguments: they must be an object")
    _check(given, depth=0)
    return given


def _check(value: Any, depth: int) -> None:
    check_value(value, depth)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            _check(item, depth + 1)


def _with_defaults(value: Any, schema: Schema) -> Any:
    for branch in schema.get("allOf", ()):
        value = _with_defaults(value, branch)
    fitting = [branch for branch in schema.get("anyOf", ()) if _Validator(branch).is_valid(value)]
    if len(fitting) == 1:
        value = _with_defaults(value, fitting[0])
    if isinstance(value, list):
        return [_with_defaults(item, schema.get("items", {})) for item in value]
    if not isinstance(value, dict):
        return value
    properties = schema.get("properties", {})
    defaults = {
        name: deepcopy(part["default"])
        for name, part in properties.items()
        if name not in value and "default" in part and _Validator(part).is_valid(part["default"])
    }
    return {name: _with_defaults(item, properties.get(name, {})) for name, item in value.items()} | defaults


def _undescribed(schema: Schema) -> Schema:
    """Rewording a parameter is no reason to ask the approvers again."""
    bare = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in bare:
        bare["properties"] = {name: _undescribed(part) for name, part in bare["properties"].items()}
    return bare
