"""Make a model's Markdown safe for Slack, split it into messages that fit, or quote it as rich text.

Slack fetches a link to preview it, which would carry off whatever a model put in the address. Only a post can
forbid that, so anywhere else an address is written with look-alike characters that lead nowhere.
"""

import html
import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import text as plain

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

PART_BYTES = 8_000
"""Well under Slack's 12,000 characters, because it also limits the blocks that Markdown expands into."""
TEXT_STYLES = {"strong": "bold", "em": "italic", "s": "strike"}
_JOINER = "\u2060"
_LIVE = re.compile(
    r"""
      (?:<|&lt;)(?=\\?!(?!doctype\b|--|\[cdata\[)|@S)   # a broadcast or a group, but not HTML
    | (?<![A-Za-z0-9])@(?=(?:here|channel|everyone)(?![A-Za-z0-9]))
    """,
    re.IGNORECASE | re.VERBOSE,
)
# Code such as `vec![1]` is spared: its brackets plainly close, and no address follows them.
_INLINE_IMAGE = re.compile(r"!(?=\[)(?!\[[^\[\]\\`<]*\](?![(\[]))")
_ANY_IMAGE = re.compile(r"!(?=\[)")
_FENCE = re.compile(r" {0,3}(`{3,20}|~{3,20})([^`\n]{0,80})\n?")
_BREAKS = r"\s\u3001\uff0c"  # Chinese and Japanese have commas, but no spaces.
_WORD = re.compile(rf"[^{_BREAKS}]+")
_UNSEEN = re.compile(r"[\\*_~`\xad\u200b-\u200f\u2060-\u2064\ufeff]")
_ADDRESS = re.compile(
    r"https?:|//.|[\w-]\.(?:[^\W\d]{2}|\d+\.\d+\.\d)|[a-z\d][\u3002\uff0e\uff61][a-z]{2}", re.IGNORECASE
)
_LOOKALIKES = str.maketrans(".\u3002\uff0e\uff61:/&", "\u2024\u2024\u2024\u2024\ua789\u2215\uff06")


def defuse(text: str, *, within: str = "") -> str:
    """Break each token that would ping a crowd or load an image, with an invisible character.

    `within` is the whole message, if the text is only a part of it.
    """
    if "]:" in (within or text):  # A definition elsewhere can make an image of a bare `![label]`.
        text = _ANY_IMAGE.sub(f"!{_JOINER}", text)
    elif "](" in (within or text):
        text = _INLINE_IMAGE.sub(f"!{_JOINER}", text)
    return _LIVE.sub(rf"\g<0>{_JOINER}", text)


def escape(text: str) -> str:
    """Escape plain text for a field in which Slack looks for its own markup."""
    return defuse(text).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def split(text: str, limit: int = PART_BYTES) -> list[str]:
    """Cut text into parts of about `limit` bytes, between paragraphs where possible. Nothing is dropped.

    A code block or a table that is cut is opened again in the next part.
    """
    parts: list[str] = []
    lines: list[str] = []
    size = paragraph = 0
    fence = reopen = previous = ""
    for line in _short_lines(text, limit // 4):
        if size + _bytes(line) > limit and lines:
            cut = paragraph if _bytes("".join(lines[:paragraph])) > limit // 2 else len(lines)
            whole = cut == len(lines)
            part = "".join(lines[:cut])
            parts.append(f"{part.removesuffix(chr(10))}\n{fence}" if whole and fence else part)
            lines = [reopen] if whole else lines[cut:]
            size, paragraph = _bytes("".join(lines)), 0
        lines.append(line)
        size += _bytes(line)

        marker = _FENCE.fullmatch(line) if previous.endswith("\n") or not previous else None
        if fence:
            if marker and marker[1].startswith(fence) and not marker[2].strip():
                fence = reopen = ""
        elif marker:
            fence, reopen = marker[1], line
        elif not line.strip():
            paragraph, reopen = len(lines), ""
        elif "|" in previous and "---" in line and _bytes(previous + line) < limit // 4 and _is_rule(line):
            reopen = previous + line
        previous = line
    parts.append("".join(lines))
    return [part for part in parts if part.strip()]


def _is_rule(line: str) -> bool:
    return "|" in line and not line.strip(" |:-\n")


def _bytes(text: str) -> int:
    return len(text.encode())


def _short_lines(text: str, most: int) -> Iterator[str]:
    for line in re.findall(r"[^\n]*\n|[^\n]+", text):
        data, start = line.encode(), 0
        while len(data) - start > most:
            piece = data[start : start + most].decode(errors="ignore")
            piece = piece[: piece.rfind(" ", len(piece) // 2) + 1] or piece
            yield piece
            start += _bytes(piece)
        yield data[start:].decode()


def has_link(text: str) -> bool:
    return any(map(_may_be_an_address, _WORD.findall(text)))


def inert(text: str) -> str:
    """Return text that pings no crowd, and holds nothing that Slack could fetch."""
    return _WORD.sub(_disarmed, defuse(text))


def _disarmed(word: re.Match[str]) -> str:
    return word[0].translate(_LOOKALIKES) if _may_be_an_address(word[0]) else word[0]


def _may_be_an_address(word: str) -> bool:
    return _ADDRESS.search(_UNSEEN.sub("", html.unescape(word))) is not None


def as_rich_text(markdown: str) -> list[Json]:
    """Return Markdown as rich text, for a quote on a card. A link shows its address, and is not live."""
    elements: list[Json] = []
    gap, in_heading = "", False
    for token in _parser().parse(markdown):
        if token.type == "list_item_open":
            marker = f"{token.info}. " if token.info else "• "
            gap = ("\n" if elements else "") + "    " * (token.level // 2) + marker
        elif token.type.startswith("heading_"):
            in_heading = token.nesting > 0
        elif token.content:
            elements += [plain(gap)] if gap else []
            elements += (
                _inline(token, bold=in_heading)
                if token.children
                else [plain(token.content.rstrip() or " ", code=True)]
            )
            gap = "\n\n"
    return elements or [plain(markdown)]


def _inline(paragraph: "Token", *, bold: bool) -> Iterator[Json]:
    style, address = {"bold": bold}, ""
    for token in paragraph.children or ():
        if token.tag in TEXT_STYLES:
            style[TEXT_STYLES[token.tag]] = token.nesting > 0
        elif token.type == "link_open":
            address = str(token.attrs["href"])
        elif token.type == "link_close":
            yield plain(f" ({address})")
        elif words := "\n" if token.tag == "br" else token.content:
            marks = style | {"code": token.type == "code_inline"}
            yield plain(words, **{name: on for name, on in marks.items() if on})


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    from sayso.channels.emphasis import cjk_emphasis

    parser = MarkdownIt("zero").use(cjk_emphasis)
    # What would hide words, such as HTML and link definitions, is left as it was written.
    return parser.enable(
        ["backticks", "emphasis", "escape", "fence", "heading", "link", "list", "newline", "strikethrough"]
    )
