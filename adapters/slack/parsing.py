"""Read a Slack message: its text, which of that its author typed, and whom it is meant for.

Blocks are first written in Slack's own markup, as `text` is, so that `plain` alone decides how a link or a
mention reads. A block or an element of an unknown type still gives whatever text it holds.
"""

import html
import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sayso.adapters.slack.api import Json
from sayso.core.context.messages import Attachment

SYSTEM_USERS = ("USLACK", "USLACKBOT")
_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_QUOTED = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_MENTION = re.compile(r"<(?:@[UW]|!subteam|!here|!channel|!everyone)[^<>]*>")
_OPENS_A_SENTENCE = re.compile(
    r"(?:^|[\n.!?,]|\b(?:cc|fyi|hey|hi|hello|thanks|thank you|ok|and|so):?)[\s,/]*\Z", re.I
)
_ENDS_A_SENTENCE = re.compile(
    r"[ \t]*(?:$|[\n.!?,:]|(?:can|could|would|will|do|did|are) you\b|please\b)", re.I
)
_IS_AN_OBJECT = re.compile(r"\b(?:to|for|from|with|of|by|about|is|was|ask|tell|add|remove|invite)\s+\Z", re.I)

FORWARD = "forwarded message"
_WORD = re.compile(r"[^\W_]+")
_TYPED = ("text", "link", "user", "usergroup", "channel", "broadcast", "emoji", "date", "color")
_LABELS = ("title", "text", "label", "alt_text")
_ADDRESSES = ("url", "title_url", "video_url", "image_url")
_NOT_SHOWN = ("confirm", "placeholder", "options", "option_groups", "icon", "hint")
_NO_PREVIEW = "[no preview available]"


@dataclass(frozen=True)
class Content:
    """What a message holds."""

    markup: str
    """Its body in Slack's markup, in which mentions can be found."""
    text: str
    own_words: str | None
    """What its author typed, or None if that is all of `text`."""
    files: tuple[Json, ...]
    """Slack's objects for its files, and for those of the messages that it forwards."""
    embeds: tuple[Attachment, ...]
    """Forwarded messages, previews, an app's attachments, pasted tables and transcripts."""

    @property
    def attachments(self) -> tuple[Attachment, ...]:
        """The files come first, in the order in which they are fetched."""
        return (*(Attachment(name=_name(file)) for file in self.files), *self.embeds)


def render(message: Json, own_ids: Collection[str] = ()) -> Content:
    """Read a message, from an event or from a thread's history. Mentions of `own_ids` are left out."""
    attached, markup = _objects(message.get("attachments")), _body(message)
    # An app writes its own attachments, and could name any file that the bot may read.
    holders = [message] if message.get("bot_id") else [message, *attached]
    files = [file for holder in holders for file in _objects(holder.get("files"))]
    embeds = [*map(_transcript, files), *((_kind(each), plain(_attachment(each))) for each in attached)]
    own_words = _own_words(message)
    return Content(
        markup=markup,
        text=plain(markup, own_ids),
        own_words=own_words and plain(own_words, own_ids),
        files=tuple(files),
        embeds=tuple(Attachment(name=name, text=text, embedded=True) for name, text in embeds if text),
    )


def app_name(message: Json) -> str:
    """Return the name under which an app or a workflow has posted, if the message gives one."""
    return str(message.get("username") or (message.get("bot_profile") or {}).get("name") or "")


def _body(message: Json) -> str:
    """Return the blocks or the `text`, whichever says all that the other does, or else both."""
    text, blocks = str(message.get("text") or ""), _objects(message.get("blocks"))
    drawn = _lines(map(_markup, blocks))
    is_typed = all(block.get("type") == "rich_text" for block in blocks)
    if is_typed and _words(drawn) <= _words(text):
        return text or drawn  # Only `text` has the names of channels and groups.
    if (is_typed and drawn and message.get("client_msg_id")) or _words(plain(text)) <= _words(drawn):
        return drawn or text
    return _lines([text, drawn])


def _words(markup: str) -> set[str]:
    return set(_WORD.findall(markup))


def _own_words(message: Json) -> str | None:
    """Return what was typed outside quotes, code blocks and tables, or None if there is nothing else.

    The blocks say where these end. In `text`, pasted words that hold a fence would end a code block early.
    """
    if message.get("bot_id") or message.get("user") in SYSTEM_USERS:
        return ""  # An app may be passing on anyone's words, even under a person's name.
    blocks = _objects(message.get("blocks"))
    typed = _typed(blocks)
    return None if typed == blocks else _markup(typed)


def _typed(nodes: list[Json]) -> list[Json]:
    holders = ("rich_text", "rich_text_section", "rich_text_list")
    return [
        node if node["type"] in _TYPED else node | {"elements": _typed(_objects(node.get("elements")))}
        for node in nodes
        if node.get("type") in (*holders, *_TYPED) and not node.get("border")
    ]


def _markup(node: Any) -> str:
    """Return blocks, or any part of one, as Slack would write it in `text`."""
    if isinstance(node, list):
        return _lines(map(_markup, node))
    if not isinstance(node, dict):
        return _escaped(node)
    parts = _objects(node.get("elements"))
    match node.get("type"):
        case "mrkdwn":
            return str(node.get("text") or "")
        case "text":
            return _styled(node)
        case "raw_number":
            return _escaped(node.get("text") or node.get("value"))
        case "user":
            return f"<@{node.get('user_id')}>"
        case "usergroup":
            return f"<!subteam^{node.get('usergroup_id')}>"
        case "channel":
            return f"<#{node.get('channel_id')}>"
        case "broadcast":
            return f"<!{node.get('range')}>"
        case "emoji":
            return f":{node.get('name')}:"
        case "date":
            return _link(node.get("url"), _time(node.get("timestamp")) or _escaped(node.get("fallback")))
        case "color":
            return _escaped(node.get("value"))
        case "rich_text_section":
            return _quoted_if(node.get("border"), "".join(map(_markup, parts)).removesuffix("\n"))
        case "rich_text_quote":
            return _quoted_if(True, "".join(map(_markup, parts)))
        case "rich_text_preformatted":
            return f"```\n{''.join(map(_markup, parts))}\n```"
        case "rich_text_list":
            return _quoted_if(node.get("border"), _list(node, parts))
        case "table" | "data_table":
            rows = (row for row in node.get("rows") or () if isinstance(row, list))
            return _lines(" | ".join(_markup(cell).replace("\n", " ") for cell in row) for row in rows)
        case "context":
            return " ".join(filter(None, map(_markup, parts)))
        case "button" if not node.get("url"):
            return ""
        case "feedback_buttons" | "icon_button":
            return ""
        case _:
            return _any_other(node)


def _any_other(node: Json) -> str:
    """Return a node's label with its address, and then all that is inside it."""
    label = next((name for name in _LABELS if node.get(name)), "")
    address = next((node[name] for name in _ADDRESSES if node.get(name)), "")
    inside = (
        value
        for name, value in node.items()
        if name not in (label, "style", *_NOT_SHOWN) and (name == "text" or isinstance(value, dict | list))
    )
    heading = _link(address, _markup(node.get(label))) or _escaped(node.get("file_id"))
    return _lines([heading, *map(_markup, inside)])


def _styled(node: Json) -> str:
    """Keep the two styles that change what words mean."""
    style, words = node.get("style") or {}, _escaped(node.get("text"))
    words = f"`{words}`" if style.get("code") else words
    return f"~{words}~" if style.get("strike") else words


def _list(node: Json, entries: list[Json]) -> str:
    indent, is_ordered = "    " * min(node.get("indent") or 0, 8), node.get("style") == "ordered"
    numbered = enumerate(entries, 1 + (node.get("offset") or 0))
    return _lines(f"{indent}{f'{n}.' if is_ordered else '•'} {_markup(entry)}" for n, entry in numbered)


def _kind(attached: Json) -> str:
    if _is_a_message(attached):
        return FORWARD
    return "link preview" if attached.get("from_url") or attached.get("original_url") else "pasted content"


def _is_a_message(attached: Json) -> bool:
    return bool(attached.get("is_share") or attached.get("is_msg_unfurl"))


def _attachment(attached: Json) -> str:
    """Return an entry of `attachments`: a forwarded message, a link's preview, or an app's own."""
    originals = [each.get("message") or {} for each in _objects(attached.get("message_blocks"))]
    blocks = [block for holder in (attached, *originals) for block in _objects(holder.get("blocks"))]
    fields = ((each.get("title"), each.get("value")) for each in _objects(attached.get("fields")))
    said = _lines(
        [
            attached.get("pretext"),
            _link(attached.get("title_link"), attached.get("title") or ""),
            _body({"text": attached.get("text"), "blocks": blocks}),
            *(": ".join(str(part) for part in field if part not in (None, "")) for field in fields),
            *(
                _attachment(each)
                for holder in (attached, *originals)
                for each in _objects(holder.get("attachments"))
            ),
            *(f"File: {_escaped(_name(file))}" for file in _objects(attached.get("files"))),
        ]
    )
    address = attached.get("from_url") or attached.get("original_url")
    return _lines(
        [
            _source(attached),
            _link(address, "") if address != attached.get("title_link") else "",
            said or (attached.get("fallback") if attached.get("fallback") != _NO_PREVIEW else ""),
            attached.get("image_url") and f"Image: {_link(attached['image_url'], '')}",
            _markup(_objects(attached.get("actions"))),
            attached.get("footer"),
        ]
    )


def _source(attached: Json) -> str:
    """Return a line that says who wrote an attachment, where and when."""
    name = _escaped(attached.get("author_name") or attached.get("author_subname"))
    user, channel = attached.get("author_id"), attached.get("channel_id")
    author = f"{name} <@{user}>".strip() if user else _link(attached.get("author_link"), name)
    author = author or ("someone" if _is_a_message(attached) else "")
    place = f"<#{channel}|{_escaped(attached.get('channel_name'))}>".replace("|>", ">") if channel else ""
    source = " in ".join(filter(None, [author, place or _escaped(attached.get("service_name"))]))
    return ", ".join(filter(None, [source and f"From {source}", _time(attached.get("ts"))]))


def _transcript(file: Json) -> tuple[str, str]:
    """Return the name and the text of Slack's transcript of a clip. The event may have only its start."""
    preview = (file.get("transcription") or {}).get("preview") or {}
    more = "\n(The clip goes on. Slack gave only this start.)" if preview.get("has_more") else ""
    text = preview.get("content")
    return f"transcript of {_name(file)}", f"{text}{more}" if text else ""


def _name(file: Json) -> str:
    return str(file.get("name") or file.get("title") or "a file")


def _time(seconds: Any) -> str:
    try:
        return f"{datetime.fromtimestamp(float(seconds), UTC):%Y-%m-%d %H:%M} UTC"
    except (TypeError, ValueError, OverflowError, OSError):
        return ""


def _link(address: Any, label: str) -> str:
    if not address:
        return label
    target = _escaped(address).replace("|", "%7C")
    return f"{label} (<{target}>)" if "<" in label or ">" in label else f"<{target}|{label}>"


def _quoted_if(is_quoted: object, markup: str) -> str:
    return "\n".join(f"&gt; {line}" for line in markup.split("\n")) if is_quoted else markup


def _escaped(value: Any) -> str:
    return "" if value is None else html.escape(str(value), quote=False)


def _lines(parts: Iterable[Any]) -> str:
    return "\n".join(str(part) for part in parts if part)


def _objects(value: Any) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


# Markup


def message_id(ts: str) -> str:
    """Return a message's event id. It is the timestamp, because a mention arrives as two Slack events."""
    return f"slack:{ts}"


def mentions(text: str, user_ids: Collection[str]) -> bool:
    return any(f"<@{user}>" in text or f"<@{user}|" in text for user in user_ids)


def addresses_someone(text: str) -> bool:
    """Tell "@sam, can you look?" and "what do you think @sam?" from "send the coupon to @sam"."""
    text = _QUOTED.sub("", text)
    for mention in _MENTION.finditer(text):
        before = text[max(0, mention.start() - 40) : mention.start()]
        if _OPENS_A_SENTENCE.search(before):
            return True
        if _ENDS_A_SENTENCE.match(text, mention.end()) and not _IS_AN_OBJECT.search(before):
            return True
    return False


def plain(text: str, own_ids: Collection[str] = ()) -> str:
    """Undo Slack's markup. Mentions of people stay, because tools may need their ids."""

    def spell(token: re.Match[str]) -> str:
        target, label = token[1], token[2]
        if target.startswith("@"):
            return "" if target[1:] in own_ids else f"<{target}>"
        if target.startswith("#"):
            return f"#{label}" if label else token[0]
        if target.startswith("!"):
            return label or f"@{target[1:]}"
        if label and target.endswith((f":{label}", f"//{label}")):
            return label
        return f"{label} ({target})" if label and label != target else target

    return _TOKEN.sub(spell, text).replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&").strip()
