"""Match a sentence to a tool by keywords, and find the tool's arguments in it by schema and name."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from sayso.core.context.messages import ToolSpec
from sayso.models.formats.common import Json, as_object, as_objects
from sayso.models.scripted.transcript import parse

REMOVING = {"delete", "remove", "erase", "discard"}
ACTING = (
    REMOVING,
    {"add", "create", "write", "save", "remember", "jot", "make", "take"},
    {"grant", "give", "issue", "offer", "send"},
    {"deploy", "ship", "release", "promote", "push", "roll"},
    {"update", "change", "edit", "set"},
    {"cancel"},
    {"refund"},
)
READING = (
    {"list", "show", "see"},
    {"lookup", "look", "find", "get", "check", "search", "show", "where", "status", "track"},
)
FILLER = re.compile(
    r"an?|and|are|by|can|do|for|from|i|in|is|its?|me|my|of|on|one|or|that|the|this|to|with|you"
)
NO_COMMAND = re.compile(
    r"\W*(is|are|was|were|did|has|what|which|where|when|who|why|how(?! about)|thanks? (you )?for)\b"
    r"|\W*(\w+\W+){0,2}(don['\u2019]?t|do not|never)\b",
    re.IGNORECASE,
)
QUOTATION = re.compile(r': .*|["\u201c].*', re.DOTALL)

# What counts for and against a tool.
NAME_WORD, EXACT_FORM, FIRST_VERB, DESCRIPTION_WORD, VALUE_FOUND = 3, 1, 2, 1, 2
VALUE_MISSING, VALUE_UNUSED, OTHER_VERB = -1, -3, -4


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


def choose(text: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """Return the tool that the sentence is most likely about, if any."""
    scores = [(_score(tool, text), tool) for tool in tools]
    best, tool = max(scores, key=lambda scored: scored[0], default=(0, None))
    return tool if best > 0 else None


def suggested(text: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    """Return the tool whose name or summary is the whole sentence, as it is in a suggested prompt."""
    said = re.findall(r"[^\W_]+", text.lower())
    for tool in tools:
        forms = (tool.name, tool.description.strip().partition("\n")[0])
        if said and said in (re.findall(r"[^\W_]+", form.lower()) for form in forms):
            return tool
    return None


def names(tool: ToolSpec) -> set[str]:
    """Return the words that can stand for this tool in a sentence."""
    own = set(_words(tool.name))
    return own | {_stem(word) for word in own} | _verbs(own)


def explicit_call(text: str, tools: Sequence[ToolSpec]) -> tuple[str, dict[str, Any]] | None:
    """Parse `tool_name key=value ...`. The call is passed on as written, so a wrong one can be tried."""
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
    """Return the tool's arguments that the text holds. Free text is what follows the tool's name."""
    schemas, found = parameters(tool), dict[str, Any]()
    wanted = [(*clue, name) for name, schema in schemas.items() for clue in _clues(name, schema)]
    for _, pattern, name in sorted(wanted, key=lambda clue: clue[0]):
        if name not in found and (match := re.search(pattern, text, re.IGNORECASE)):
            found[name] = _convert(match[1], schemas[name])
            text = text[: match.start(1)] + text[match.end(1) :]

    free = [name for name in missing(tool, found) if is_free_text(tool, name)]
    quotations = ["".join(groups) for groups in re.findall(QUOTED, text)]
    if free == ["query"] and tool.name.startswith("search_") and text.rstrip().endswith("?"):
        return found | {"query": text.strip()}
    if len(free) == 1 and (rest := _rest(text, tool_words)) and (": " in text or not quotations):
        return found | {free[0]: rest}
    return found | dict(zip(free, quotations, strict=False))


def parameters(tool: ToolSpec) -> dict[str, Json]:
    """Return each parameter's schema, looking through `Optional` and `$ref`."""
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


def _score(tool: ToolSpec, text: str) -> int:
    command = QUOTATION.sub("", text)
    said, name = _words(command), set(_words(tool.name))
    stems, verbs = {_stem(word) for word in said}, _verbs(name)
    verbs_said = [word for word in said if _verbs({word})]
    has_verb, is_command = bool(verbs & set(said)), not NO_COMMAND.match(command)
    name_hits = len({_stem(word) for word in name - verbs} & stems) + has_verb

    # Guessing wrong is cheap only for a tool that reads. Any other must be asked for by name.
    if not (name_hits or any(name & group for group in READING)):
        return 0
    if any(name & group for group in ACTING) and not is_command:
        return 0
    if name & REMOVING and not has_verb:
        return 0

    described = {
        _stem(word.removesuffix("ed")) for word in _words(tool.description) if not FILLER.fullmatch(word)
    }
    arguments = fill(tool, text, names(tool))
    values = [key for key in arguments if not is_free_text(tool, key)]
    unused = len(VALUE.findall(command)) - len(values) if len(values) == len(arguments) else 0
    return (
        NAME_WORD * name_hits
        + EXACT_FORM * len(name & set(said))
        + FIRST_VERB * (has_verb and verbs_said[0] in verbs)
        + DESCRIPTION_WORD * min(len(described & stems - names(tool)), 2)
        + VALUE_FOUND * len(values)
        + VALUE_MISSING * len(missing(tool, arguments))
        + VALUE_UNUSED * max(unused, 0)
        + OTHER_VERB * bool(is_command and verbs and verbs_said and not has_verb)
    )


def _verbs(words: set[str]) -> set[str]:
    return {verb for group in (*ACTING, *READING) if words & group for verb in group}


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())


def _stem(word: str) -> str:
    return re.sub("(?<=[^aeiou])ie$", "y", word.removesuffix("s"))


def _clues(name: str, schema: Json) -> Iterator[tuple[int, str]]:
    """Yield the patterns for a parameter's value, each with a rank. Lower ranks match first."""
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
    """Return an enum option and its first four letters, since people write "prod"."""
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
