"""Lay out a model's answer so that it pings no crowd, and its code can be copied as it was written.

Slack does not say whether it looks for mentions in a Markdown block's code, so Markdown is always defused,
which adds invisible characters. A paragraph, list or code block whose code that would change is sent as
rich text instead, in which Slack looks for nothing.
"""

import html
import re
from collections.abc import Iterator
from functools import cache
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple

from sayso.adapters.slack import blocks
from sayso.adapters.slack.api import Json
from sayso.adapters.slack.markdown import TEXT_STYLES, defuse, escape

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.tree import SyntaxTreeNode

_MOST_BLOCKS = 20
"""Well under Slack's 50, because it expands a Markdown block into several."""
_CODE = ("fence", "code_block", "code_inline")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_PERSON_OR_ADDRESS = re.compile(r"<@([UW][A-Z0-9]+)>|(https?://[^\s<>]*[^\s<>.,;:!?)])")


class Answer(NamedTuple):
    blocks: list[Json]
    text: str
    """The whole of it for a message's `text` field."""


def lay_out(markdown: str) -> Answer:
    try:
        return _lay_out(markdown)
    except RecursionError:  # Emphasis that is nested hundreds deep.
        return Answer([blocks.rich(blocks.code(markdown))], html.escape(markdown, quote=False))


def _lay_out(markdown: str) -> Answer:
    nodes = _parse(markdown) if _is_live(markdown, markdown) else []
    exact = [any(n.type in _CODE and _is_live(n.content, markdown) for n in node.walk()) for node in nodes]
    if not any(exact):
        return Answer([{"type": "markdown", "text": defuse(markdown)}], escape(markdown))
    if len(list(groupby(exact))) > _MOST_BLOCKS:
        exact = [True] * len(nodes)
    runs = [(key, [node for _, node in run]) for key, run in groupby(zip(exact, nodes, strict=True), _first)]
    lines = _LINE.findall(markdown)
    starts = [0, *((run[0].map or (0,))[0] for _, run in runs[1:]), len(lines)]
    drawn, text = [], ""
    for index, (is_exact, run) in enumerate(runs):
        source = "".join(lines[starts[index] : starts[index + 1]])
        if is_exact:
            drawn.append(blocks.rich(*(element for node in run for element in _elements(node))))
            text += html.escape(source, quote=False)
        else:
            drawn.append({"type": "markdown", "text": defuse(source, within=markdown)})
            text += escape(source)
    return Answer(drawn, text)


def _first(pair: tuple[bool, object]) -> bool:
    return pair[0]


def _is_live(text: str, whole: str) -> bool:
    return "<@" in text or defuse(text, within=whole) != text


def _elements(node: "SyntaxTreeNode", depth: int = 0) -> Iterator[Json]:
    """Yield a block of Markdown as the elements of a rich text block."""
    match node.type:
        case "fence" | "code_block":
            yield blocks.code(node.content.removesuffix("\n") or " ")
        case "paragraph" | "heading":
            yield blocks.line(*_words(node, bold=node.type == "heading"))
        case "tr":
            cells = ([blocks.text(" | "), *_words(cell, bold=cell.type == "th")] for cell in node.children)
            yield blocks.line(*[element for cell in cells for element in cell][1:])
        case "bullet_list" | "ordered_list":
            style = node.type.removesuffix("_list")
            for offset, item in enumerate(node.children, max(int(node.attrs.get("start", 1)) - 1, 0)):
                inside = [element for child in item.children for element in _elements(child, depth + 1)]
                has_line = inside and inside[0]["type"] == "rich_text_section"
                first = inside.pop(0) if has_line else blocks.line(blocks.text(" "))
                yield blocks.items(
                    first, style=style, indent=depth, offset=offset if style == "ordered" else 0
                )
                yield from inside
        case _:
            for element in (each for child in node.children for each in _elements(child, depth)):
                is_quoted = node.type == "blockquote" and element["type"] == "rich_text_section"
                yield blocks.quote(*element["elements"]) if is_quoted else element


def _words(node: "SyntaxTreeNode", *, bold: bool) -> list[Json]:
    return list(_inline(node, {"bold": True} if bold else {})) or [blocks.text(" ")]


def _inline(node: "SyntaxTreeNode", style: dict[str, bool]) -> Iterator[Json]:
    address = str(node.attrs.get("href") or node.attrs.get("src") or "")
    if node.type == "code_inline":
        yield blocks.text(node.content, code=True, **style)
    elif node.tag == "br":
        yield blocks.text("\n")
    elif node.type == "text":
        yield from _with_links(node.content, style)
    elif address.startswith(("https://", "http://", "mailto:")):
        yield {
            "type": "link",
            "url": address,
            "text": "".join(n.content for n in node.walk() if not n.children) or address,
        }
    else:
        inner = style | {TEXT_STYLES[node.tag]: True} if node.tag in TEXT_STYLES else style
        for child in node.children:
            yield from _inline(child, inner)
        yield from [blocks.text(f" ({address})")] if address else ()


def _with_links(words: str, style: dict[str, bool]) -> Iterator[Json]:
    """Yield prose in which a person's mention and a bare address work as they do in Markdown."""
    for index, piece in enumerate(_PERSON_OR_ADDRESS.split(words)):
        if piece:
            kinds = (
                blocks.text(piece, **style),
                {"type": "user", "user_id": piece},
                {"type": "link", "url": piece},
            )
            yield kinds[index % 3]


def _parse(markdown: str) -> list["SyntaxTreeNode"]:
    from markdown_it.tree import SyntaxTreeNode

    return SyntaxTreeNode(_parser().parse(markdown)).children


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    return MarkdownIt("js-default")
