"""A markdown-it plugin that lets bold, italics and strikethrough touch Chinese, Japanese and Korean text.

CommonMark wants a space outside `**` if there is punctuation inside, and these languages have none to give.
"""

from collections.abc import Callable
from functools import partial
from unicodedata import east_asian_width

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough


def cjk_emphasis(parser: MarkdownIt) -> None:
    parser.inline.ruler.at("emphasis", partial(_tokenize, emphasis.tokenize))
    parser.inline.ruler.at("strikethrough", partial(_tokenize, strikethrough.tokenize))


def _tokenize(rule: Callable[[StateInline, bool], bool], state: StateInline, silent: bool) -> bool:
    start, known = state.pos, len(state.delimiters)
    if not rule(state, silent):
        return False
    before, after = state.src[start - 1 : start] or " ", state.src[state.pos : state.pos + 1] or " "
    if state.src[start] != "_" and {east_asian_width(before), east_asian_width(after)} & {"W", "F", "H"}:
        for delimiter in state.delimiters[known:]:
            delimiter.open, delimiter.close = not after.isspace(), not before.isspace()
    return True
