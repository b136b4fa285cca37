"""Render a draft answer for whoever must approve it."""

from functools import cache

from markdown_it import MarkdownIt
from markupsafe import Markup

from sayso.channels.emphasis import cjk_emphasis


def draft_as_html(markdown: str) -> Markup:
    """Render Markdown. Links, images and HTML stay as they were written, so no address is out of sight."""
    return Markup(_parser().render(markdown))


@cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"html": False, "breaks": True}).enable(["table", "strikethrough"])
    return parser.use(cjk_emphasis).disable(["link", "image", "reference", "autolink"])
