"""Reduce a server's JSON Schema to one that is safe to check against, and that providers accept."""

import json
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, FormatChecker, SchemaError

from sayso.core.approvals.requests import same_json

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

Schema = dict[str, Any]


class BrokenSchema(Exception):
    """The message completes "its schema ..."."""


def simplified(root: Schema) -> Schema:
    """With references written out, and only the common keywords. The server still checks the rest."""
    try:
        schema = _Simplifier(root).visit(root, depth=0, inside=("#",))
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
    """Providers want a plain object at the top, so alternatives there are pooled."""
    properties: Schema = {}
    for branch in (branch for keyword in _BRANCHES for branch in schema.get(keyword, ())):
        for name, part in flattened(branch)["properties"].items():
            same = same_json(properties.setdefault(name, part), part)
            properties[name] = part if same else {"anyOf": [properties[name], part]}
    kept: Schema = {key: schema[key] for key in ("required", "additionalProperties") if key in schema}
    return {"type": "object", "properties": properties | schema.get("properties", {}), **kept}


class _Simplifier:
    def __init__(self, root: Schema) -> None:
        self._root = root
        self._parts = 0

    def visit(self, given: Any, *, depth: int, inside: tuple[str, ...]) -> Schema:
        self._parts += 1
        if self._parts > MAX_PARTS or depth > MAX_DEPTH:
            raise BrokenSchema(f"has over {MAX_PARTS:,} parts, or over {MAX_DEPTH} levels")

        def within(part: Any, *references: str) -> Schema:
            return self.visit(part, depth=depth + 1, inside=(*inside, *references))

        if isinstance(given, bool):
            return {}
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
            schema = within(self._resolve(reference), reference) | schema
        if "array" in schema.get("type", ()):
            schema.setdefault("items", {})  # OpenAI refuses an array without.
        return schema

    def _resolve(self, reference: str) -> Any:
        if not reference.startswith("#/"):
            raise BrokenSchema("has a $ref that is not a path within it, and none is ever fetched")
        part: Any = self._root
        try:
            for step in unquote(reference).split("/")[1:]:
                key = int(step) if isinstance(part, list) else step.replace("~1", "/").replace("~0", "~")
                part = part[key]
        except LookupError:
            raise BrokenSchema("has a $ref that leads nowhere") from None
        return part
