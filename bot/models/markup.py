"""Reasoning and tool calls that a model wrote into its text, because its server did not parse them out.

Neither is for people to read. Markup inside Markdown code is only quoted, and stays, as does a reasoning tag
that a sentence mentions.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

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
_OPENING = rf"(?:{'|'.join(map(re.escape, _CLOSING_OF))})(?!(?<=\])\()"  # But not a Markdown link.
_QUOTES = "`\"'\u2018\u2019\u201c\u201d"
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


def without_reasoning(
    text: str, *, is_whole: bool = True, in_reasoning: bool = False, always_opens: bool = False
) -> tuple[str, bool]:
    """Return the answer in a text, and whether reasoning came first with no opening tag.

    Many chat templates write that tag for the model, so that the reply has only the closing one.

    Args:
        is_whole: The reply was not cut off.
        in_reasoning: This model is known to begin that way, so nothing before the closing tag is code.
        always_opens: This model never begins that way, so a lone closing tag is only text.
    """
    if in_reasoning and (first := _in_use(_CLOSING).search(text)):
        return without_reasoning(text[first.end() :], is_whole=is_whole)[0].strip(), True
    if in_reasoning and not is_whole:
        return "", True
    kept: list[str] = []
    start, position, was_unopened, absent = 0, 0, False, set[re.Pattern[str]]()

    def search(pattern: re.Pattern[str]) -> re.Match[str] | None:
        if not (match := None if pattern in absent else pattern.search(text, position)):
            absent.add(pattern)
        return match

    while found := _REASONING.search(text, position):
        position = found.end()
        if found["code"]:
            continue
        is_used = bool(_in_use(f"{_OPENING}|{_CLOSING}").match(text, found.start()))
        if not found["opening"]:
            if is_used and not always_opens:
                kept, start, was_unopened = [], position, was_unopened or start == 0
            continue
        tag = _closing(found[0])
        closing = search(_in_use(tag)) or (search(re.compile(tag, re.IGNORECASE)) if is_used else None)
        if closing and not is_used and "\n" not in text[position : closing.start()]:
            position = closing.end()  # A sentence shows how the two tags are written.
        elif closing or (is_used and (not is_whole or _begins_a_block(text, found))):
            kept.append(text[start : found.start()])
            start = position = closing.end() if closing else len(text)
    if start == 0 or is_json_object(text):
        return text, False
    return "".join([*kept, text[start:]]).strip(), was_unopened


def _closing(opening: str) -> str:
    """Return a pattern for the tag that closes this one."""
    closing = _CLOSING_OF.get(opening.casefold())
    return re.escape(closing) if closing else _CLOSING


@cache
def _in_use(tags: str) -> re.Pattern[str]:
    """Match these tags, but not as a word of a sentence, nor between quotes or brackets."""
    return re.compile(
        rf"(?<![\w,:] )(?:(?<![({_QUOTES}])(?:{tags})|(?:{tags})(?![){_QUOTES}]))", re.IGNORECASE
    )


def _begins_a_block(text: str, tag: re.Match[str]) -> bool:
    """Whether a tag begins the reply, or a line that is no sentence about it."""
    before = text[max(tag.start() - _LONGEST_MARK, 0) : tag.start()]
    is_alone = not before.rpartition("\n")[2].strip() and not text.startswith(" ", tag.end())
    return is_alone or not before.strip()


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
        self._awaited = _in_use(_CLOSING) if in_reasoning else None
        self._held = ""
        self._searched = 0
        """How much of what is held is there only to show what comes before a tag."""
        self._has_begun = self._has_stopped = False

    def add(self, piece: str) -> None:
        if self._has_stopped or not piece:
            return
        text = self._held + piece
        while True:
            if self._awaited:
                # The next character tells whether the tag is quoted.
                if not (closing := self._awaited.search(text, self._searched)) or closing.end() == len(text):
                    self._held = text[-2 * _LONGEST_MARK :]
                    self._searched = max(len(self._held) - _LONGEST_MARK, 0)
                    return
                text, self._awaited, self._searched = text[closing.end() :], None, 0
            text = text if self._has_begun else text.lstrip()
            found = _SUSPECT.search(text)
            if self._has_begun or not (found and found["opening"] and found.start() == 0):
                break
            text, self._awaited = text[found.end() :], _in_use(_closing(found[0]))
        self._has_stopped = bool(found)
        found = found or _UNFINISHED.search(text, max(len(text) - _LONGEST_MARK, 0))
        safe = text[: found.start()] if found else text
        self._held = text[len(safe) :]
        if safe:
            self._has_begun = True
            self._show(safe)
