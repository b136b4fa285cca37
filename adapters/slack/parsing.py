"""Read Slack's markup: what it says, and whom it is meant for."""

import re
from collections.abc import Collection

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
