"""Read a Slack message: what it says, and whom it is meant for."""

import html
import re
from collections.abc import Collection, Iterator
from typing import Any

from sayso.adapters.slack.api import Json
from sayso.core.context.messages import Attachment

SYSTEM_USERS = ("USLACK", "USLACKBOT")
_TOKEN = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_QUOTED = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
_SET_OFF = ("rich_text_quote", "rich_text_preformatted")
_MENTION = re.compile(r"<(?:@[UW]|!subteam|!here|!channel|!everyone)[^<>]*>")
_OPENS_A_SENTENCE = re.compile(
    r"(?:^|[\n.!?,]|\b(?:cc|fyi|hey|hi|hello|thanks|thank you|ok|and|so):?)[\s,/]*\Z", re.I
)
_ENDS_A_SENTENCE = re.compile(
    r"[ \t]*(?:$|[\n.!?,:]|(?:can|could|would|will|do|did|are) you\b|please\b)", re.I
)
_IS_AN_OBJECT = re.compile(r"\b(?:to|for|from|with|of|by|about|is|was|ask|tell|add|remove|invite)\s+\Z", re.I)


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


def own_words(message: Json, own_ids: Collection[str] = ()) -> str | None:
    """Return a message without its quotes and code blocks, or None if it has none.

    The blocks say where these end. In `text`, pasted words that hold a fence would end a code block early.
    """
    rich = (block for block in message.get("blocks") or () if block.get("type") == "rich_text")
    parts = [part for block in rich for part in block.get("elements") or ()]
    typed = [part for part in parts if part.get("type") not in _SET_OFF and not part.get("border")]
    return None if len(typed) == len(parts) else plain("\n".join(map(_as_markup, typed)), own_ids)


def _as_markup(element: Json) -> str:
    """Return a piece of rich text as Slack writes it in `text`, less its styles."""
    words = html.escape(element.get("text") or "", quote=False)
    match element.get("type"):
        case "rich_text_list":
            return "\n".join(map(_as_markup, element.get("elements") or ()))
        case "rich_text_section":
            return "".join(map(_as_markup, element.get("elements") or ()))
        case "link":
            return f"<{html.escape(element.get('url') or '', quote=False)}|{words}>"
        case "user":
            return f"<@{element.get('user_id')}>"
        case "channel":
            return f"<#{element.get('channel_id')}>"
        case _:
            return words or " "


def attachments(message: Json) -> tuple[Attachment, ...]:
    """Return files by name, and the pasted tables and shared messages that Slack keeps outside `text`."""
    found = [Attachment(name=file.get("name") or "a file") for file in message.get("files") or ()]
    for attached in message.get("attachments") or ():
        parts = [plain(attached.get(field) or "") for field in ("pretext", "title", "text")]
        parts += [
            f"{field.get('title')}: {plain(field.get('value') or '')}" for field in attached.get("fields", ())
        ]
        parts += map(block_text, attached.get("blocks") or ())
        if text := "\n".join(filter(None, parts)):
            found.append(Attachment(name="pasted content", text=text))
    return tuple(found)


def block_text(block: Json) -> str:
    if block.get("type") == "table":
        return "\n".join(" | ".join("".join(_words(cell)) for cell in row) for row in block.get("rows", ()))
    return " ".join(_words(block))


def _words(node: Any) -> Iterator[str]:
    if isinstance(node, list):
        for item in node:
            yield from _words(item)
    elif isinstance(node, dict) and node.get("type") not in ("button", "feedback_buttons"):
        if isinstance(node.get("text"), str):
            yield node["text"]
        elif node.get("type") in ("raw_number", "link"):
            yield str(node.get("value", node.get("url", "")))
        else:
            yield from _words(list(node.values()))
