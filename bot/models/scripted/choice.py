"""Pick the tool that a sentence is most likely about."""

import re
from collections.abc import Sequence

from sayso.core.context.messages import ToolSpec
from sayso.models.scripted.arguments import VALUE, fill, is_free_text, missing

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


def choose(text: str, tools: Sequence[ToolSpec]) -> ToolSpec | None:
    scores = [(_score(tool, text), tool) for tool in tools]
    best, tool = max(scores, key=lambda scored: scored[0], default=(0, None))
    return tool if best > 0 else None


def names(tool: ToolSpec) -> set[str]:
    """The words that can stand for this tool in a sentence."""
    own = set(_words(tool.name))
    return own | {_stem(word) for word in own} | _verbs(own)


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
        + EXACT_FORM * len((name - verbs) & set(said))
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
    return word.removesuffix("s")
