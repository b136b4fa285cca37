"""Render Slack's mrkdwn and a model's Markdown as HTML. Whatever is not formatting stays text."""

import re
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markupsafe import Markup, escape

from sayso.adapters.sandbox.slack.blocks import unescape
from sayso.adapters.sandbox.slack.workspace import Workspace

_SAFE_URL = re.compile(r"https?://|mailto:", re.IGNORECASE)
_BARE_URL = r"(?P<url>https?://(?:(?!&[lg]t;)[^\s<>])*[\w/=#-])"
_MRKDWN = re.compile(
    r"```\n?(?P<pre>(?s:.+?))```|`(?P<code>[^`\n]+)`|<(?P<token>[^<>\n]+)>"
    r"|(?<![\w*_~])(?P<mark>[*_~])(?P<marked>[^\s*_~](?:[^\n]{0,500}?\S)??)(?P=mark)(?![^\W_])|" + _BARE_URL
)
_LIVE_IN_MARKDOWN = re.compile(r"<(?P<token>[@#][A-Z]\w+)>|" + _BARE_URL)
_USER_ID = re.compile(r"(?:<(?P<at>@))?\b(?P<id>[UW][A-Z0-9_]+)\b(?(at)>)")
_TAGS = {"*": "strong", "_": "em", "~": "s"}
_DATE_PARTS = {"time": "%H:%M", "time_secs": "%H:%M:%S", "date_num": "%Y-%m-%d"}


def link(url: str, label: str = "") -> Markup:
    if not _SAFE_URL.match(url):
        return escape(label or url)
    return Markup('<a href="{}" target="_blank" rel="noreferrer">{}</a>').format(url, label or url)


class Formatter:
    """Renders text for the page, with the workspace's names in its mentions."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._parser = MarkdownIt("js-default", {"breaks": True}).disable("image")
        self._parser.validateLink = lambda url: bool(_SAFE_URL.match(url))  # type: ignore[method-assign]
        self._parser.add_render_rule("text", lambda _, *arguments: self._markdown_text(*arguments))

    def wire(self, typed: str) -> str:
        """Encode typed text as Slack's composer does: escape it, and turn each @name into a mention."""
        tokens = {user.name.lower(): f"<@{user.id}>" for user in self._workspace.users.values()}
        tokens |= {g.handle: f"<!subteam^{g.id}|@{g.handle}>" for g in self._workspace.groups.values()}
        names = "|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))
        escaped = typed.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
        mention = re.compile(rf"(?<!\w)@({names})(?![\w-])", re.IGNORECASE)
        return mention.sub(lambda found: tokens.get(found[1].lower(), found[0]), escaped)

    def unwire(self, text: str) -> str:
        """Undo `wire`, so that a message can be edited."""
        return unescape(re.sub(r"<([^<>]+)>", lambda found: self.token(found[1]).striptags(), text))

    def named(self, text: str) -> str:
        """Put people's names in place of their ids in plain text."""

        def name(found: re.Match[str]) -> str:
            user = self._workspace.users.get(found["id"])
            return found[0] if user is None or user.id in user.name else (found["at"] or "") + user.name

        return _USER_ID.sub(name, text)

    def mrkdwn(self, text: str) -> Markup:
        parts: list[str] = []
        end = 0
        for found in _MRKDWN.finditer(text):
            parts += unescape(text[end : found.start()]), self._mrkdwn_span(found)
            end = found.end()
        return Markup().join([*parts, unescape(text[end:])])

    def markdown(self, text: str) -> Markup:
        tokens = self._parser.parse(text)
        for token in tokens:
            if alignment := token.attrs.pop("style", None):  # The page's policy forbids inline styles.
                token.attrs["class"] = str(alignment).removeprefix("text-align:")
            for opening in (child for child in token.children or () if child.type == "link_open"):
                opening.attrs |= {"target": "_blank", "rel": "noreferrer"}
        return Markup(self._parser.renderer.render(tokens, self._parser.options, {}))

    def token(self, inside: str) -> Markup:
        """Render what stands between angle brackets: a mention, a date or a link."""
        target, _, label = map(unescape, inside.partition("|"))
        workspace, key = self._workspace, target[1:]
        if date := re.match(r"!date\^(\d{1,11})\^([^^]+)", target):
            at = datetime.fromtimestamp(int(date[1]), UTC).astimezone()
            return escape(
                re.sub(r"{(\w+)}", lambda p: at.strftime(_DATE_PARTS.get(p[1], f"%b {at.day}, %Y")), date[2])
            )
        if target.startswith("@"):
            name = f"@{workspace.users[key].name if key in workspace.users else label or key}"
        elif target.startswith("#"):
            name = f"#{workspace.channels[key].name if key in workspace.channels else label or key}"
        elif target.startswith("!"):
            handles = {f"subteam^{group.id}": group.handle for group in workspace.groups.values()}
            name = label or f"@{handles.get(key, key)}"
        else:
            return link(target, label)
        return Markup('<span class="mention">{}</span>').format(name)

    def _mrkdwn_span(self, found: re.Match[str]) -> Markup:
        match found.lastgroup:
            case "pre" | "code" as tag:
                return Markup("<{0}>{1}</{0}>").format(tag, unescape(found[tag]))
            case "marked":
                return Markup("<{0}>{1}</{0}>").format(_TAGS[found["mark"]], self.mrkdwn(found["marked"]))
            case _:
                return self.token(found["token"] or found["url"])

    def _markdown_text(self, tokens: Sequence[Token], index: int, *_: Any) -> str:
        text = tokens[index].content
        if index and tokens[index - 1].type == "link_open":
            return str(escape(text))
        # With two groups, a split gives plain text, a mention and a URL in turn.
        draw = (escape, self.token, link)
        return "".join(draw[n % 3](part) for n, part in enumerate(_LIVE_IN_MARKDOWN.split(text)) if part)
