"""Work out which addresses Slack could fetch for a message, with no click.

Only `chat.postMessage` can turn previews off. Slack does not say whether an edit, a stream or an ephemeral
message gets them, or whether it loads a Markdown image, so the stand-in assumes that it does.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt

from sayso.adapters.sandbox.slack.blocks import nodes, unescape
from sayso.adapters.sandbox.slack.workspace import Message

_WEB = re.compile(r"https?://|//", re.I)
_BRACKETED = re.compile(r"<(https?://[^<>|]+)", re.I)
_BARE = re.compile(r"https?://[^\s<>|]+|(?<![\w@.-])(?:[a-z\d-]+\.)+[a-z]{2,}(?![\w@-])(?:/[^\s<>|]*)?", re.I)
_MARKDOWN = MarkdownIt()


def fetches(message: Message, *, previews: bool) -> Iterator[str]:
    """Yield the address of each image and, with `previews`, of each link."""
    for node in nodes([{"type": "mrkdwn", "text": message.text}, message.blocks]):
        match node.get("type"):
            case "markdown":
                yield from _in_markdown(node["text"], previews=previews)
            case "image":
                yield node["image_url"]
            case "mrkdwn" if previews:
                links = _BRACKETED if node.get("verbatim") else _BARE
                yield from map(unescape, links.findall(node["text"]))
            case "link" | "url" if previews and _WEB.match(node["url"]):
                yield node["url"]


def _in_markdown(text: str, *, previews: bool) -> Iterator[str]:
    for block in _MARKDOWN.parse(text):
        for token in block.children or [block]:
            address = str(token.attrs.get("src") or token.attrs.get("href") or "")
            if _WEB.match(address) and (previews or token.type == "image"):
                yield address
            elif previews:
                yield from _BARE.findall(token.content)
