"""Reduce a server's JSON Schema to one that is safe and that providers accept, and validate against it."""

import json
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

import pydantic_core
from jsonschema import Draft202012Validator, FormatChecker, SchemaError, ValidationError, validators

from sayso.core.approvals.requests import same_json
from sayso.core.text import clip, digest
from sayso.tools.arguments.display import check_value
from sayso.tools.arguments.parameters import Arguments, InvalidArguments, Json, Redact, json_text
from sayso.tools.mcp.dialects import Schema, is_nullable, modern, named_parts, or_null

MAX_PARTS = 2_000
MAX_DEPTH = 32
MAX_CHARS = 50_000
MAX_DESCRIPTION_CHARS = 1_000
_PLAIN = {
    *("type", "enum", "const", "default", "required", "format", "pattern", "multipleOf"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "minLength", "maxLength"),
    *("minItems", "maxItems", "minProperties", "maxProperties"),
}
_BRANCHES = ("allOf", "anyOf")


class BrokenSchema(Exception):
    """A tool's schema cannot be used. The message completes "a schema that ..."."""


class JsonSignature:
    """The `Signature` of a tool that an MCP server describes with a JSON Schema."""

    context_name: str | None = None

    def __init__(self, input_schema: Schema) -> None:
        self._whole = simplified(input_schema)
        self.schema = flattened(self._whole)
        self.names = tuple(self.schema["properties"])
        # Open approvals hold this digest, and those of earlier releases were made without `nullable`.
        signed = simplified(input_schema, nulls=False) if "nullable" in str(input_schema) else self._whole
        self.signature = digest(json.dumps(_without_descriptions(signed), sort_keys=True))
        # Most servers would ignore a misspelt `dry_run`, while the card showed it as if it counted.
        self._closed = "additionalProperties" not in self._whole and bool(self.names)

    def validate(self, arguments: str, **_: object) -> Arguments:
        """Check the input. The same text always gives the same arguments, which are sent as shown."""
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


def simplified(root: Schema, *, nulls: bool = True) -> Schema:
    """Inline a schema's references, and keep only the common keywords. The server still checks the rest."""
    try:
        schema = _Simplifier(root, nulls=nulls).visit(root, depth=0, inside=("#",))
        Draft202012Validator.check_schema(schema, format_checker=FormatChecker(formats=()))
        size = len(json.dumps(schema, allow_nan=False))
    except SchemaError as error:
        raise BrokenSchema(f"is invalid at {error.json_path}") from None
    except (AttributeError, TypeError, ValueError):
        raise BrokenSchema("is not a JSON Schema") from None
    if size > MAX_CHARS:
        raise BrokenSchema(f"is over the limit of {MAX_CHARS:,} characters")
    return schema


def flattened(schema: Schema) -> Schema:
    """Pool the alternatives at the top of a schema, since providers want a plain object there."""
    properties: Schema = {}
    for branch in (branch for keyword in _BRANCHES for branch in schema.get(keyword, ())):
        for name, part in flattened(branch)["properties"].items():
            same = same_json(properties.setdefault(name, part), part)
            properties[name] = part if same else {"anyOf": [properties[name], part]}
    kept: Schema = {key: schema[key] for key in ("required", "additionalProperties") if key in schema}
    return {"type": "object", "properties": properties | schema.get("properties", {}), **kept}


def has_field(schema: Schema, path: str) -> bool:
    """Say whether a simplified schema names the field at a dotted path, which may lead through lists."""
    name, _, rest = path.partition(".")
    if (part := schema.get("properties", {}).get(name)) is not None and (not rest or has_field(part, rest)):
        return True
    inner = [branch for keyword in _BRANCHES for branch in schema.get(keyword, ())]
    return any(has_field(part, path) for part in [*inner, schema.get("items")] if part)


class _Simplifier:
    def __init__(self, root: Schema, *, nulls: bool) -> None:
        self._root, self._nulls = root, nulls
        self._parts = 0

    def visit(self, given: Any, *, depth: int, inside: tuple[str, ...]) -> Schema:
        self._parts += 1
        if self._parts > MAX_PARTS or depth > MAX_DEPTH:
            raise BrokenSchema(f"has over {MAX_PARTS:,} parts, or over {MAX_DEPTH} levels")

        def within(part: Any, *references: str) -> Schema:
            return self.visit(part, depth=depth + 1, inside=(*inside, *references))

        if given is None or given == [] or isinstance(given, bool):
            return {}
        given = modern(given)
        schema = {key: value for key, value in given.items() if key in _PLAIN}
        if isinstance(description := given.get("description"), str):
            schema["description"] = description[:MAX_DESCRIPTION_CHARS]
        if "properties" in given:
            schema["properties"] = {name: within(part) for name, part in given["properties"].items()}
        if "patternProperties" in given:
            schema["additionalProperties"] = True
        elif (others := given.get("additionalProperties")) is not None:
            schema["additionalProperties"] = others if isinstance(others, bool) else within(others)
        for keyword in (*_BRANCHES, "oneOf"):
            if keyword in given:
                schema[keyword.replace("one", "any")] = [within(part) for part in given[keyword]]
        if isinstance(given.get("items"), dict) and "prefixItems" not in given:
            schema["items"] = within(given["items"])
        if (reference := given.get("$ref")) is not None and reference not in inside:
            schema = _merged(within(self._resolve(reference), reference), schema)
        if "array" in schema.get("type", ()):
            schema.setdefault("items", {})  # OpenAI refuses an array without.
        return or_null(schema) if self._nulls and depth and is_nullable(given) else schema

    @cached_property
    def _named(self) -> dict[str, Any]:
        return dict(named_parts(self._root))

    def _resolve(self, reference: str) -> Any:
        part: Any = self._root
        with suppress(LookupError):
            if not reference.startswith("#/"):
                return self._named[reference]
            for step in unquote(reference).split("/")[1:]:
                key = int(step) if isinstance(part, list) else step.replace("~1", "/").replace("~0", "~")
                part = part[key]
            return part
        if reference in self._named:
            return self._named[reference]
        if reference.startswith("#"):
            raise BrokenSchema("has a $ref that leads nowhere")
        raise BrokenSchema("has a $ref that is not a path within it, and none is ever fetched")


def _merged(referred: Schema, own: Schema) -> Schema:
    """Lay the keywords beside a `$ref` over what it refers to. Properties and required names add up."""
    merged = referred | own
    if "properties" in referred and "properties" in own:
        merged["properties"] = referred["properties"] | own["properties"]
    if "required" in referred and "required" in own:
        merged["required"] = list(dict.fromkeys([*referred["required"], *own["required"]]))
    return merged


def _pattern(_validator: object, pattern: str, value: object, _schema: object) -> Iterator[ValidationError]:
    """Check `pattern` with pydantic's linear-time engine: a server's pattern could stall `re`, and us."""
    with suppress(pydantic_core.SchemaError):  # Such as a look-ahead, which is left to the server.
        matcher = pydantic_core.SchemaValidator(pydantic_core.core_schema.str_schema(pattern=pattern))
        if isinstance(value, str) and not matcher.isinstance_python(value):
            yield ValidationError(f"it does not match {pattern!r}")


# `multipleOf` is left to the server: in binary floating point, 19.99 is no multiple of 0.01.
_KEYWORDS = {"pattern": _pattern, "multipleOf": lambda *_: ()}
_Validator = validators.extend(Draft202012Validator, _KEYWORDS)  # type: ignore[no-untyped-call]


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


def _without_descriptions(schema: Schema) -> Schema:
    """Drop a schema's descriptions, since rewording one is no reason to ask the approvers again."""
    bare = {key: value for key, value in schema.items() if key != "description"}
    if "properties" in bare:
        bare["properties"] = {name: _without_descriptions(part) for name, part in bare["properties"].items()}
    return bare
