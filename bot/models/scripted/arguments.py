"""Find a tool's arguments in a sentence, by each parameter's schema and name."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sayso.core.context.messages import ToolSpec
from sayso.models.reading import Json, as_object, as_objects
from sayso.models.scripted.history import parse

# Each pattern's first group is the value.
DIGITS = r"(\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d{1,15}(?:\.\d+)?)"
MONEY = (rf"[$€£] ?{DIGITS}", rf"\b{DIGITS} ?(?:\$|(?:dollars?|bucks|usd|euros?)\b)")
NUMBER = rf"(?<![\w.$-]){DIGITS}(?!\w|\.\d)"
VERSION = r"\b(v\d+(?:\.\d+)*(?:-\w+(?:\.\w+)*)?|\d+(?:\.\d+)+(?:-\w+(?:\.\w+)*)?)"
LETTERED_ID = r"\b(?!v\d)([a-z]{1,5}[-_]?\d+)\b"
BARE_ID = r"(?<![\w.$,])(\d{3,15})(?!\w|[.,]\d)"
ADDRESS = r"(?<![\w.+-])([\w.+-]+@[\w-]+(?:\.[\w-]+)+)"
QUOTED = r"[\"\u201c`]([^\"\u201c\u201d`]+)[\"\u201d`]|(?<!\w)'([^']+)'(?!\w)"
VALUE = re.compile("|".join((*MONEY, LETTERED_ID, BARE_ID)), re.IGNORECASE)

MONEY_NAME = re.compile(r"amount|price|cost|dollars|usd|total")
VERSION_NAME = re.compile(r"(^|_)(tag|version|release|ref)$")
ID_NAME = re.compile(r"(^|_)id$")
LEAD_IN = re.compile(r"^[\s,:-]*((that|to|saying|about|for|in|of|down)\b\s*)?", re.IGNORECASE)


def explicit_call(text: str, tools: Sequence[ToolSpec]) -> tuple[str, dict[str, Any]] | None:
    """Read `tool_name key=value ...`. It is passed on as written, so a wrong call can be tried too."""
    name, *pairs = re.split(r"(?<!\s)\s+(\w+)=(\"[^\"]*\"|'[^']*'|.*?(?=\s\w+=|$))", text.strip("` "))
    tool = next((tool for tool in tools if tool.name == name), None)
    if tool is None or (not pairs and missing(tool, {})):
        return None
    arguments = {}
    for key, written in zip(pairs[::3], pairs[1::3], strict=True):
        value = re.sub(r"^([\"'])(.*)\1$", r"\2", written.strip())
        is_string = parameters(tool).get(key, {}).get("type") == "string"
        arguments[key] = value if is_string else parse(value.removeprefix("$"))
    return name, arguments


def fill(tool: ToolSpec, text: str, tool_words: Collection[str]) -> dict[str, Any]:
    """The arguments that the text holds. Free text is what follows the words that name the tool."""
    schemas, found = parameters(tool), dict[str, Any]()
    wanted = [(*clue, name) for name, schema in schemas.items() for clue in _clues(name, schema)]
    for _, pattern, name in sorted(wanted, key=lambda clue: clue[0]):
        if name not in found and (match := re.search(pattern, text, re.IGNORECASE)):
            found[name] = _convert(match[1], schemas[name])
            text = text[: match.start(1)] + text[match.end(1) :]

    free = [name for name in missing(tool, found) if is_free_text(tool, name)]
    quotations = ["".join(groups) for groups in re.findall(QUOTED, text)]
    if len(free) == 1 and (rest := _rest(text, tool_words)) and (": " in text or not quotations):
        return found | {free[0]: rest}
    return found | dict(zip(free, quotations, strict=False))


def parameters(tool: ToolSpec) -> dict[str, Json]:
    """Each parameter's schema, seen through `Optional` and `$ref`."""
    definitions, schemas = as_object(tool.parameters.get("$defs")), {}
    for name, declared in as_object(tool.parameters.get("properties")).items():
        schema = next(iter(as_objects(as_object(declared).get("anyOf"))), as_object(declared))
        schemas[name] = definitions.get(schema.get("$ref", "").rpartition("/")[2], schema)
    return schemas


def missing(tool: ToolSpec, arguments: Collection[str]) -> list[str]:
    return [name for name in tool.parameters.get("required", ()) if name not in arguments]


def is_reference(name: str) -> bool:
    return bool(ID_NAME.search(name) or VERSION_NAME.search(name))


def is_free_text(tool: ToolSpec, name: str) -> bool:
    schema = parameters(tool).get(name, {})
    return schema.get("type") == "string" and not any(_clues(name, schema))


def _clues(name: str, schema: Json) -> Iterator[tuple[int, str]]:
    """Patterns for a parameter, each with its rank. The surest take their part of the text first."""
    if "enum" in schema:
        forms = "|".join(re.escape(form) for option in schema["enum"] for form in _forms(option))
        yield 0, rf"\bto (?:the )?({forms})\b"
        yield 1, rf"\b({forms})\b"
    elif ID_NAME.search(name):
        if schema.get("type") != "integer":
            yield 1, LETTERED_ID
        yield 1, rf"(?:\b{re.escape(ID_NAME.sub('', name)) or 'id'} |#)(\d{{1,15}})\b"
        yield 2, BARE_ID
    elif VERSION_NAME.search(name):
        yield 0, VERSION
    elif schema.get("type") in ("number", "integer"):
        if MONEY_NAME.search(name) or schema["type"] == "number":
            yield from ((0, pattern) for pattern in MONEY)
        yield 3, NUMBER
    elif schema.get("type") == "boolean":
        yield 1, rf"\b((?:no |not |without )?{re.escape(name).replace('_', '[ _]')})\b"
    elif "email" in name:
        yield 0, ADDRESS


def _forms(option: object) -> tuple[str, str]:
    """An option, and its first four letters: people write "prod"."""
    return str(option).lower(), str(option).lower()[:4]


def _convert(written: str, schema: Json) -> object:
    if "enum" in schema:
        options = sorted(schema["enum"], key=lambda option: len(str(option)))
        return next((option for option in options if written.lower() in _forms(option)), written)
    if schema.get("type") in ("number", "integer"):
        number = float(written.replace(",", ""))
        return int(number) if number.is_integer() else number
    if schema.get("type") == "boolean":
        return not written.lower().startswith(("no ", "not ", "without "))
    return written


def _rest(text: str, tool_words: Collection[str]) -> str:
    if not tool_words:
        return text.strip()
    word = "|".join(map(re.escape, sorted(tool_words)))
    named = re.search(rf"\b({word})\b([ _]((a|an|the|new|this|me|up) )*({word})\b)*", text, re.IGNORECASE)
    rest = text.partition(": ")[2] or (LEAD_IN.sub("", text[named.end() :]) if named else "")
    return re.sub(r'^["\u201c]([^"]*)["\u201d]$', r"\1", rest.strip().rstrip("?"))
