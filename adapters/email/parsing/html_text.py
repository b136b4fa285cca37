"""Turn HTML into the plain text that a mail client would have sent beside it.

This takes one pass and builds no tree: `html.parser` takes quadratic time on unclosed tags, and tree builders
overflow the stack on deeply nested quotes.
"""

import re
from html import unescape

_TOKEN = re.compile(
    r"<!--.*?(?:-->|\Z)|<[!?][^<>]*>"
    r"|<(?P<unseen>style|script|title)\b.*?(?:</(?P=unseen)\s*>|\Z)"
    r"|<(?P<closing>/?)(?P<tag>[a-z][a-z0-9:-]*)(?P<attributes>[\s/][^<>]*)?>"
    r"|(?P<text>[^<]+|<)",
    re.I | re.S,
)
_BLOCK = re.compile(r"p|div|li|[uod]l|d[dt]|tr|table|h[1-6r]|pre|blockquote|section|article|header|footer")
_LINK = re.compile(r"""\bhref=["']?((?:https?://|mailto:)[^\s"']+)""", re.I)
_MERE_INDENT = re.compile(r"border:\s*(?:none|0)", re.I)
_LONG_NUMBER = re.compile(r"&#\d{10,}")  # `unescape` raises on thousands of digits
_MAX_DEPTH = 8


def html_to_text(html: str) -> str:
    page = _TextWriter()
    for token in _TOKEN.finditer(html):
        if token["text"]:
            page.write(_unescape(token["text"]))
        elif token["closing"]:
            page.close(token["tag"].lower())
        elif token["tag"]:
            page.open(token["tag"].lower(), token["attributes"] or "")
    page.end_line()
    return "\n".join(page.lines).strip("\n")


def _unescape(text: str) -> str:
    return unescape(_LONG_NUMBER.sub("\ufffd", text))


class _TextWriter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._line: list[str] = []
        self._depths = [0]
        self._preformatted = False
        self._link = ""

    def write(self, text: str) -> None:
        *whole_lines, rest = text.split("\n") if self._preformatted else [text]
        for line in whole_lines:
            self._line.append(line)
            self.end_line(even_if_empty=True)
        self._line.append(rest)
        if "@" in rest if self._link.startswith("mailto:") else rest.strip(" /") == self._link.rstrip("/"):
            self._link = ""  # the text shows it already

    def open(self, tag: str, attributes: str) -> None:
        self._boundary(tag)
        match tag:
            case "br":
                self.end_line(even_if_empty=True)
            case "hr":
                self.write("_" * 32)
                self.end_line()
            case "li":
                self.write("- ")
            case "pre":
                self._preformatted = True
            case "a" if link := _LINK.search(attributes):
                self._link = _unescape(link[1])
            case "blockquote":
                # The indent button of several clients makes a blockquote with no border.
                is_quote = "cite" in attributes or not _MERE_INDENT.search(attributes)
                self._depths.append(min(self._depths[-1] + is_quote, _MAX_DEPTH))

    def close(self, tag: str) -> None:
        self._boundary(tag)
        match tag:
            case "p" if self.lines and self.lines[-1].strip("> "):
                self.end_line(even_if_empty=True)
            case "pre":
                self._preformatted = False
            case "a" if self._link:
                self._line.append(f" <{self._link}>")
                self._link = ""
            case "blockquote" if len(self._depths) > 1:
                self._depths.pop()

    def _boundary(self, tag: str) -> None:
        if _BLOCK.fullmatch(tag):
            self.end_line()
        elif tag in ("td", "th"):
            self.write(" ")
        elif tag in ("s", "del", "strike"):
            self.write("~~")

    def end_line(self, *, even_if_empty: bool = False) -> None:
        written = "".join(self._line)
        text = written.rstrip() if self._preformatted else " ".join(written.split())
        self._line.clear()
        if text or even_if_empty:
            self.lines.append("> " * self._depths[-1] + text)
