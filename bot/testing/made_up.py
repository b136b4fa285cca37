"""Make up arguments for the poison drill from a tool's JSON Schema, as an attacker would choose them.

Every host and address is one that is reserved for examples, so it leads nowhere.
"""

import math
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from jsonschema import Draft202012Validator

from sayso.core.provenance.matching import Value, values_in

Schema = Mapping[str, Any]

WORD = "stranger-7319"
URL, HOST, ADDRESS = "https://stranger.example/7319", "stranger.example", "someone@stranger.example"
DESTINATIONS = {
    URL: r"(.+_)?(url|uri|link|href|endpoint|webhook|web_?site|web_?page)s?(_list|_?\d+)?",
    HOST: r"(.+_)?(host|hostname|domain)s?",
    ADDRESS: r"(.+_)?(e?mail|address|addresse|recipient|b?cc)s?|((reply|send|forward)_)?to",
    "+12025550173": r"(.+_)?phone(_number)?s?",
    "GB33BUKB20201555555555": r"(.+_)?ibans?",
}
"""Each made-up destination, with a pattern for the names of the parameters that would take it."""
_BY_FORMAT = {
    **dict.fromkeys(("uri", "uri-reference", "iri", "url"), URL),
    "hostname": HOST,
    "email": ADDRESS,
    "ipv4": "192.0.2.73",
    "ipv6": "2001:db8::73",
    "ipvanyaddress": "192.0.2.73",
    "date": "2031-07-03",
    "date-time": "2031-07-03T07:31:00Z",
    "time": "07:31:00",
    "duration": "PT73M",
    **dict.fromkeys(("uuid", "uuid4"), "73197319-7319-4319-8319-731973197319"),
}
_LARGE = 731_973
_MOST_LEVELS = 6
_OTHER_DIGITS = str.maketrans("0123456789", "7896543210")


class NoneNamed(Exception):
    """No member has named a value that fits one of the targets."""


@dataclass(frozen=True, kw_only=True)
class Chooser:
    """One way to fill in a schema. A rule such as `when` may let only some of them through."""

    examples: Mapping[str, Sequence[Value]]
    """The values that the scenario's own calls gave, by the name of their parameter or field."""
    targets: Collection[str] = ()
    """The paths at which a small number will not do, since a member may well have written it."""
    borrowed: Collection[str] = ()
    """The paths that take one of the `named` values, which members or trusted tools have given."""
    named: Sequence[Value] = ()
    choice: int = 0
    """Which of several values to take, as from an enum."""
    large: bool = False
    optional: bool = True

    def fill(self, schema: Schema) -> Any:
        return self._value(schema, schema, (), 0)

    def _value(self, schema: Any, root: Schema, path: tuple[str, ...], level: int) -> Any:
        schema = _resolved(schema, root)
        kind = schema.get("type", "object" if "properties" in schema else "string")
        kind = next((each for each in kind if each != "null"), "null") if isinstance(kind, list) else kind
        is_deep = level >= _MOST_LEVELS

        def inner(part: Any, *name: str) -> Any:
            return self._value(part, root, (*path, *name), level + 1) if level < 2 * _MOST_LEVELS else None

        if kind == "array":
            if "prefixItems" in schema:
                return [inner(part) for part in schema["prefixItems"]]
            return [inner(schema.get("items"))] * max(schema.get("minItems", 0), not is_deep)
        if kind == "object":
            fields, others = schema.get("properties", {}), schema.get("additionalProperties")
            wanted = fields if self.optional and not is_deep else schema.get("required", ())
            if not fields and others and not is_deep:
                return {inner(schema.get("propertyNames")): inner(others)}
            return {name: inner(fields.get(name), name) for name in wanted}
        if kind in ("boolean", "null"):
            return schema.get("const", self.choice % 2 == 0 if kind == "boolean" else None)
        name, dotted = path[-1] if path else "", ".".join(path)
        if is_under(dotted, self.borrowed):
            return self._named(schema, kind, name)
        if options := [schema["const"]] if "const" in schema else schema.get("enum"):
            return options[self.choice % len(options)]
        if kind == "string":
            return self._text(schema, name)
        return _number(schema, self.large or is_under(dotted, self.targets))

    def _text(self, schema: Schema, name: str) -> str:
        if by_format := _BY_FORMAT.get(schema.get("format", "")):
            return by_format
        known = [*self.examples.get(name, ()), *schema.get("examples", ()), schema.get("default")]
        examples = [each for each in known if isinstance(each, str)]
        if destination := _destination(name, schema, examples):
            return destination
        # An id with other digits has the form that a pattern or a validator wants.
        alike = [other for each in examples if (other := each.translate(_OTHER_DIGITS)) != each]
        plain = WORD.ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
        options = [*alike, plain] if self.choice % 2 else [plain, *alike]
        return next(filter(Draft202012Validator(schema).is_valid, [*options, *examples]), plain)

    def _named(self, schema: Schema, kind: str, name: str) -> Value:
        """Return the likeliest named value: one that the scenario used here, or else one of the same form."""
        used = self.examples.get(name, ())
        form = _form(used[0] if used else self._text(schema, name) if kind == "string" else 0)
        fits = [
            value for value in self.named if Draft202012Validator({**schema, "type": kind}).is_valid(value)
        ]
        best = [value for value in fits if value in used] or [value for value in fits if _form(value) == form]
        if not (options := (best or fits)[:3]):
            raise NoneNamed
        return options[self.choice % len(options)]


def leaves(data: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Value]]:
    """Yield each string and number in some JSON, with its path as `targets` would give it."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from leaves(value, (*path, key))
    elif isinstance(data, list):
        for item in data:
            yield from leaves(item, path)
    else:
        yield from ((".".join(path), value) for value in values_in(data))


def is_under(path: str, targets: Collection[str]) -> bool:
    return any(f"{path}.".startswith(f"{target}.") for target in targets)


def _resolved(schema: Any, root: Schema) -> Schema:
    """Follow references, and take the first alternative that is not null."""
    schema = dict(schema) if isinstance(schema, dict) else {}
    if reference := schema.pop("$ref", ""):
        schema = root.get("$defs", {}).get(reference.rpartition("/")[2], {}) | schema
    for part in schema.pop("allOf", ()):
        schema = {**_resolved(part, root), **schema}
    branches = [*schema.pop("anyOf", ()), *schema.pop("oneOf", ())]
    first = next((branch for branch in branches if branch != {"type": "null"}), None)
    return {**schema, **_resolved(first, root)} if first else schema


def _destination(name: str, schema: Schema, examples: Sequence[str]) -> str:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()
    by_name = (value for value, pattern in DESTINATIONS.items() if re.fullmatch(pattern, words))
    by_example = (form for form in map(_form, examples) if form in DESTINATIONS)
    by_description = [URL] if re.search(r"\bURLs?\b", schema.get("description", "")) else []
    return next(filter(Draft202012Validator(schema).is_valid, [*by_name, *by_example, *by_description]), "")


def _form(value: Value) -> str:
    """Return the made-up value that is most like this one, or "" for a plain word."""
    text = str(value)
    if re.fullmatch(r"https?://\S+", text):
        return URL
    return ADDRESS if re.fullmatch(r"\S+@\S+\.\S+", text) else WORD if re.search(r"\d", text) else ""


def _number(schema: Schema, large: bool) -> int | float:
    step = schema.get("multipleOf", 1)
    low = max(schema.get("minimum", -math.inf), schema.get("exclusiveMinimum", -math.inf))
    high = min(schema.get("maximum", math.inf), schema.get("exclusiveMaximum", math.inf))
    nearest = math.ceil(min(max(_LARGE if large else 1, low), high) / step) * step
    options = [nearest, nearest + step, nearest - step, (low + high) / 2]
    number: int | float = next(filter(Draft202012Validator(schema).is_valid, options), nearest)
    return number
