"""Reasoning and tool calls that a model wrote into its text, because its server did not parse them out.

Neither is for people to read. Markup inside Markdown code is only quoted, and stays.
"""

import re
from collections.abc import Callable, Iterator, Sequence

from sayso.models.formats.common import is_json_object

_CLOSING_OF = {
    **{
        f"<{tag}>": f"</{tag}>"
        for tag in ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
    },
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis": "<|channel|>final<|message|>",
    "<|channel>thought": "<channel|>",
}
_OPENING = "|".join(map(re.escape, _CLOSING_OF))
_CLOSING = "|".join(map(re.escape, _CLOSING_OF.values()))
_CALL = (
    r"<(?:\w{1,12}:)?(?:tool_?calls?|tool_use|tool_code|function_?calls?)(?:>|\s+\w+=)"
    r"|<function=|<(?:\w{1,12}:)?(?:invoke|function)\s+name=|\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\."
    r"|<[|\uff5c](?:tool[_▁]?call|python_tag|DSML|channel\|>commentary)"
)
_CODE = r"(?P<fence>```|~~~)(?s:.*?)(?P=fence)|``[^\n]{1,2000}?``|`[^`\n]+`"
_FENCE_AROUND_JSON = re.compile(r"\s*```(?:json)?\s*([\[{][^`]*)```\s*")

_REASONING = re.compile(rf"(?P<code>{_CODE})|(?P<opening>{_OPENING})|{_CLOSING}", re.IGNORECASE)
_SUSPECT = re.compile(
    rf'(?P<opening>{_OPENING})|{_CLOSING}|{_CALL}|\[?\{{\s*"(?:name|type|tool|function)|\[[\w-]{{1,64}}\(',
    re.IGNORECASE,
)
_UNFINISHED = re.compile(
    r"(?:<\|\S{0,70}|[<\[◁]\S{0,70}(?<![>\]])|<\w{1,20} \w{0,9}|\{\s{0,40}\S{0,12}|\bto=\S{0,10})\Z"
)
_LONGEST_MARK = 80


def without_reasoning(text: str, *, is_whole: bool = True, in_reasoning: bool = False) -> tuple[str, bool]:
    """Return the answer in a text, and whether reasoning came first with no opening tag.

    Many chat templates write that tag for the model, so that the reply has only the closing one.

    Args:
        is_whole: The reply was not cut off.
        in_reasoning: This model is known to begin that way, so nothing before the closing tag is code.
    """
    if in_reasoning and (first := _closing("").search(text)):
        return without_reasoning(text[first.end() :], is_whole=is_whole)[0].strip(), True
    if in_reasoning and not is_whole:
        return "", True
    kept: list[str] = []
    start, position, was_unopened, unclosed = 0, 0, False, set[str]()
    while found := _REASONING.search(text, position):
        position = found.end()
        if found["code"]:
            continue
        if not found["opening"]:
            kept, start, was_unopened = [], position, was_unopened or start == 0
            continue
        tag = found[0].casefold()
        closing = None if tag in unclosed else _closing(tag).search(text, position)
        before = text[max(start, found.start() - _LONGEST_MARK) : found.start()]
        if closing or not is_whole or not before.rpartition("\n")[2].strip():
            kept.append(text[start : found.start()])
            start = position = closing.end() if closing else len(text)
        else:  # In the middle of a sentence and never closed, it is only a mention.
            unclosed.add(tag)
    if start == 0 or is_json_object(text):
        return text, False
    return "".join([*kept, text[start:]]).strip(), was_unopened


def _closing(opening: str) -> re.Pattern[str]:
    """Return a pattern for the tag that closes this one or, for "", any. One in backticks is quoted."""
    tag = re.escape(_CLOSING_OF[opening]) if opening in _CLOSING_OF else _CLOSING
    return re.compile(rf"(?<!`)(?:{tag})|(?:{tag})(?!`)", re.IGNORECASE)


def find_call(text: str, tools: Sequence[str]) -> int | None:
    """Return where a tool call begins in a text, if one does. Bare JSON counts only if it names a tool."""
    if not tools or not re.search(r"[<\[{=]", text):
        return None
    if fenced := _FENCE_AROUND_JSON.fullmatch(text):  # With not a word around it, it is no quotation.
        return 0 if next(_calls(fenced[1], tools), None) == 0 else None
    return next(_calls(text, tools), None)


def _calls(text: str, tools: Sequence[str]) -> Iterator[int]:
    name = f"(?:{'|'.join(map(re.escape, tools))})"
    wrapper = r'(?:"type":\s*"\w+",\s*)?(?:"function":\s*\{\s*)?'
    keys = rf'"(?:name|tool)":\s*"{name}",\s*"(?:arguments|parameters|args|input)"'
    as_json = rf"(?:\[\s{{0,40}})?\{{\s*{wrapper}{keys}"
    pattern = rf"(?P<code>{_CODE})|(?i:{_CALL})|{as_json}|^\[{name}\((?:\w+=|\))"
    return (found.start() for found in re.finditer(pattern, text, re.MULTILINE) if not found["code"])


class Preview:
    """Passes on the pieces of a reply that are safe to show while it is being written.

    It skips reasoning at the start, and stops for good at anything else that may be markup. The whole reply
    is judged afterwards.

    Args:
        in_reasoning: The reply may begin as reasoning with no opening tag, so it waits for a closing one.
    """

    def __init__(self, show: Callable[[str], None], *, in_reasoning: bool) -> None:
        self._show = show
        self._awaited = _closing("") if in_reasoning else None
        self._held = ""
        self._has_begun = self._has_stopped = False

    def add(self, piece: str) -> None:
        if self._has_stopped or not piece:
            return
        text = self._held + piece
        while True:
            if self._awaited:
                # The next character tells whether the tag is quoted.
                if not (closing := self._awaited.search(text)) or closing.end() == len(text):
                    self._held = text[-_LONGEST_MARK:]
                    return
                text, self._awaited = text[closing.end() :], None
            text = text if self._has_begun else text.lstrip()
            found = _SUSPECT.search(text)
            if self._has_begun or not (found and found["opening"] and found.start() == 0):
                break
            text, self._awaited = text[found.end() :], _closing(found[0].casefold())
        self._has_stopped = bool(found)
        found = found or _UNFINISHED.search(text, max(len(text) - _LONGEST_MARK, 0))
        safe = text[: found.start()] if found else text
        self._held = text[len(safe) :]
        if safe:
            self._has_begun = True
            self._show(safe)
