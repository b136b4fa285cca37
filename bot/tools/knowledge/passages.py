"""Cut a document into passages, each with the headings above it."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from markdown_it import MarkdownIt
from selectolax.lexbor import LexborHTMLParser, LexborNode

from sayso.documents import Document

PASSAGE_CHARS = 1500
_HEADING_CHARS = 150
_BREAKS = ("\n\n", "\n", ". ", "\u3002", " ")
"""Where a passage may end, the best first."""

_BLOCKS = MarkdownIt("commonmark").disable(["inline", "reference"])
_INLINE = MarkdownIt("commonmark")
_FRONT_MATTER = re.compile(
    r"\s*^(---|\+\+\+)[ \t]*\n(?=(?:#.*\n|\n)*[\w\"'-]+ *[:=])(?P<keys>(?:.*\n)*?)(?:\1|\.\.\.)[ \t]*$", re.M
)
_TITLE = re.compile(r"^title *[:=] *(\w.*|\".*\"|'.*')", re.M | re.I)
_CODE_OR_COMMENT = re.compile(
    r"(`[^`\n]*`)|<!--.*?(?:-->|\Z)|\{/\*.*?(?:\*/\}|\Z)|^\[(?://|comment)\]: [^\n]*", re.S | re.M
)
_ANCHOR = re.compile(r"\{#[\w-]+\}$|[\u00b6\u200b]")

_UNSEEN = (
    "script, style, noscript, template, svg, iframe, select, nav, [role=navigation], [role=search], "
    "[role=banner], [role=contentinfo], body > footer, [hidden]:not([role=tabpanel], [hidden=until-found]), "
    "a.headerlink, .breadcrumb, .breadcrumbs"
)
_SEPARATORS = {
    **dict.fromkeys(("p", "pre", "table", "ul", "ol", "dl", "blockquote", "section", "details"), "\n\n"),
    **dict.fromkeys(("br", "hr", "div", "tr", "dt", "dd", "summary", "article", "figure", "caption"), "\n"),
    **dict.fromkeys(("header", "footer", "aside", "address", "figcaption", "button"), "\n"),
}
_MARKS = {
    **dict.fromkeys(("td", "th"), ("", " | ")),
    **dict.fromkeys(("s", "del", "strike"), ("~~", "~~")),
    "li": ("\n- ", ""),
    "sup": ("^", ""),  # Or a footnote's mark would become a digit of the price before it.
}


class Heading(NamedTuple):
    level: int
    """From 1. A document's title is 0."""
    text: str


class Passage(NamedTuple):
    headings: str
    text: str
    page: int = 0


Part = Heading | str


def of_text(text: str) -> list[Passage]:
    return _passages([_lines(text)])


def of_markdown(text: str) -> list[Passage]:
    return _passages(_markdown_parts(_lines(text)))


def of_html(html: str) -> list[Passage]:
    return _passages(_html_parts(html))


def of_pdf(document: Document) -> list[Passage]:
    """An outline does not say where on a page a section begins, so only the page is cited."""
    pages = enumerate(document.pages, 1)
    return [Passage("", piece, number) for number, page in pages for piece in _cut(page)]


def _lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\u00a0", " ")


def _passages(parts: Iterable[Part]) -> list[Passage]:
    found: list[Passage] = []
    above: list[Heading] = []
    body: list[str] = []
    for part in (*parts, Heading(0, "")):
        if isinstance(part, str):
            body.append(part)
            continue
        pieces = list(_cut("".join(body)))
        if not pieces and above and part.level <= above[-1].level:
            pieces = [above[-1].text]  # Nothing is under it, so no other passage has its words.
        path = " > ".join(dict.fromkeys(each.text[:_HEADING_CHARS] for each in above if each.text))
        found += (Passage(path, piece) for piece in pieces if piece)
        above = [each for each in above if each.level < part.level]
        above.append(Heading(part.level, " ".join(_ANCHOR.sub("", part.text).split())))
        body = []
    return found


def _cut(text: str) -> Iterator[str]:
    text, start = text.strip(), 0
    while start < len(text):
        end = start + PASSAGE_CHARS
        if end < len(text):
            breaks = ((text.rfind(mark, start + PASSAGE_CHARS // 2, end), mark) for mark in _BREAKS)
            end = next((at + len(mark) for at, mark in breaks if at >= 0), end)
        if piece := text[start:end].strip():
            yield piece
        start = end


def _markdown_parts(text: str) -> Iterator[Part]:
    if front := _FRONT_MATTER.match(text):
        if title := _TITLE.search(front["keys"]):
            yield Heading(0, title[1].strip("\"' "))
        text = text[front.end() :]
    lines, tokens = text.split("\n"), _BLOCKS.parse(text)
    for index, token in enumerate(tokens):
        if token.level or not token.map:
            continue
        source = "\n".join(lines[slice(*token.map)])
        if token.type == "heading_open":
            words = _INLINE.parseInline(tokens[index + 1].content)[0].children or ()
            plain = (" " if "break" in w.type else w.content for w in words if w.type != "html_inline")
            yield Heading(int(token.tag[1]), "".join(plain))
        elif token.type == "html_block":
            yield from _html_parts(source)
        elif token.type in ("fence", "code_block"):
            yield source
        else:  # A comment is an author's note, which readers of the page never see.
            yield _CODE_OR_COMMENT.sub(r"\1", source)
        yield "\n\n"


def _html_parts(html: str) -> Iterator[Part]:
    page = LexborHTMLParser(html)
    root = mains[0] if len(mains := page.css("main, [role=main]:not(main)")) == 1 else page.body
    if root and not root.css_first("h1") and (title := page.css_first("head > title")):
        yield Heading(0, title.text())
    unseen = {node.mem_id for node in page.css(_UNSEEN)}
    text: list[str] = []
    # A stack, since a page may nest deeper than Python can recurse.
    waiting: list[LexborNode | str | None] = [root]
    while waiting:
        node = waiting.pop()
        if isinstance(node, str):
            text.append(node)
        elif node is None or node.mem_id in unseen:
            continue
        elif node.is_text_node:
            text.append(re.sub(r"\s+", " ", node.text()))
        elif re.fullmatch("h[1-6]", tag := node.tag or ""):
            yield _tidy(text)
            yield Heading(int(tag[1]), "".join(_seen_text(node, unseen)))
            text = []
        elif tag == "pre":
            yield _tidy(text)
            yield f"\n\n```\n{node.text().rstrip()}\n```\n\n"
            text = []
        else:
            before, after = _MARKS.get(tag) or (_SEPARATORS.get(tag, ""),) * 2
            link = node.attributes.get("href") or "" if tag == "a" else ""
            after += f" ({link})" if link.startswith(("http://", "https://", "mailto:")) else ""
            waiting += [after, *reversed(list(node.iter(include_text=True))), before]
    yield _tidy(text)


def _seen_text(heading: LexborNode, unseen: set[int]) -> Iterator[str]:
    for node in heading.iter(include_text=True):
        if node.mem_id not in unseen and not node.is_comment_node:
            yield " " if node.tag == "br" else node.text()


def _tidy(pieces: list[str]) -> str:
    lines = (" ".join(line.split()) for line in "".join(pieces).split("\n"))
    return re.sub(r"\n{3,}", "\n\n", "\n".join(lines))
