"""Check blocks as Slack does, and read them as a person would: their text, buttons and mentions."""

import json
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import deepcopy
from typing import Any

from pydantic import BaseModel, ValidationError

from sayso.adapters.sandbox.slack.block_kit import Frame, MessageBlocks, ModalFrame, ViewBlocks
from sayso.adapters.sandbox.slack.wire import Json, Refusal

MARKDOWN_LIMIT = 12_000
MESSAGE_TEXT_LIMIT = 13_200  # Undocumented: users report `msg_blocks_too_long` near this total.
VIEW_BYTES_LIMIT = 250_000
MENTION = re.compile(r"<(@[UW]\w+|!(?:here|channel|everyone|group|subteam\^\w+))(?:\|[^>]*)?>")
BARE_NAME = re.compile(r"(?<![^\W_])@[^\W_]+(?:[._-][^\W_]+)*")
BARE_BROADCAST = re.compile(r"(?<![^\W_])@(?:here|channel|everyone)(?![^\W_])")
MARKDOWN_CODE = re.compile(r"(```.*?```|`[^`\n]+`)", re.DOTALL)
# Rich text spells a mention as an element. These are the same mentions as tokens.
TOKENS = {
    "user": "<@{user_id}>",
    "usergroup": "<!subteam^{usergroup_id}>",
    "broadcast": "<!{range}>",
    "channel": "<#{channel_id}>",
    "emoji": ":{name}:",
}
CONTROLS = ("button", "feedback_buttons", "plain_text_input", "number_input", "static_select", "checkboxes")
SHOWN_PARTS = ("title", "label", "text", "fields", "blocks", "elements", "element", "accessory", "hint")


def accept_blocks(blocks: Any) -> list[Json]:
    """Check a message's blocks, and return them as Slack stores them, with an id on whatever lacked one."""
    accepted = _accept(MessageBlocks, blocks)
    if sum(len(block["text"]) for block in accepted if block["type"] == "markdown") > MARKDOWN_LIMIT:
        raise Refusal("invalid_blocks", f"markdown blocks must total at most {MARKDOWN_LIMIT} characters")
    texts = [node["text"] for node in nodes(accepted) if isinstance(node.get("text"), str)]
    if sum(map(len, texts)) > MESSAGE_TEXT_LIMIT:
        raise Refusal("msg_blocks_too_long")
    return accepted


def accept_view(view: Any, frame: type[Frame] = ModalFrame) -> Json:
    """Check a modal or a Home tab, and return it as Slack stores it."""
    check(frame, view, "invalid_arguments")
    blocks = _accept(ViewBlocks, view["blocks"])
    if frame is ModalFrame and "submit" not in view and any(block["type"] == "input" for block in blocks):
        raise Refusal("invalid_arguments", "a modal with an input block needs `submit`")
    if len(json.dumps(view, ensure_ascii=False).encode()) > VIEW_BYTES_LIMIT:
        raise Refusal("view_too_large")
    return {"private_metadata": "", "callback_id": "", "external_id": "", **view, "blocks": blocks}


def _accept(schema: type[BaseModel], blocks: Any) -> list[Json]:
    check(schema, {"blocks": blocks}, "invalid_blocks")
    accepted: list[Json] = deepcopy(blocks)
    _identify(accepted, "block_id")
    for block in accepted:
        _identify(controls(block), "action_id")
    return accepted


def _identify(items: Sequence[Json], key: str) -> None:
    for item in items:
        item.setdefault(key, secrets.token_urlsafe(6))
    if repeated := [name for name, count in Counter(item[key] for item in items).items() if count > 1]:
        raise Refusal("invalid_blocks", *(f"{key} {name!r} is used more than once" for name in repeated))


def check(schema: type[BaseModel], data: Any, error: str) -> None:
    """Validate data against a schema, or raise a `Refusal` with this error code."""
    try:
        schema.model_validate(data)
    except ValidationError as invalid:
        messages = (
            f"{each['msg']} [json-pointer:{_pointer(data, each['loc'])}]" for each in invalid.errors()
        )
        raise Refusal(error, *messages) from None


def _pointer(data: Any, location: Iterable[int | str]) -> str:
    """Turn pydantic's location into a JSON pointer, without the tag that follows each typed object."""
    pointer, tag = "", None
    for step in location:
        if step == tag:
            tag = None
            continue
        pointer += f"/{step}"
        data = data.get(step) if isinstance(data, dict) else data[step]
        tag = data.get("type") if isinstance(data, dict) else None
    return pointer


def nodes(tree: Any) -> Iterator[Json]:
    """Yield every object in a tree of blocks, in reading order."""
    if isinstance(tree, dict):
        yield tree
        tree = list(tree.values())
    for branch in tree if isinstance(tree, list) else ():
        if isinstance(branch, (dict, list)):
            yield from nodes(branch)


def controls(block: Json) -> list[Json]:
    return [node for node in nodes(block) if node.get("type") in CONTROLS]


def buttons(blocks: list[Json]) -> list[Json]:
    """Return each button, with the id of its block."""
    return [
        {**button, "block_id": block.get("block_id")}
        for block in blocks
        for control in controls(block)
        for button in _pressable(control)
    ]


def _pressable(control: Json) -> list[Json]:
    if control["type"] == "feedback_buttons":
        pair = {"type": control["type"], "action_id": control.get("action_id")}
        return [pair | control[side] for side in ("positive_button", "negative_button")]
    return [control] if control["type"] == "button" else []


def shown(node: Json | list[Json]) -> str:
    """Return the text on screen. Escapes are undone, but formatting marks and mention tokens stay."""
    if isinstance(node, list):
        return "\n".join(filter(None, map(shown, node)))
    match node.get("type"):
        case "plain_text" | "text":
            return str(node["text"])
        case "mrkdwn":
            return unescape(node["text"])
        case "markdown":
            prose_and_code = enumerate(MARKDOWN_CODE.split(node["text"]))
            return "".join(part if index % 2 else unescape(part) for index, part in prose_and_code)
        case "link":
            return str(node.get("text") or node["url"])
        case "task_card" | "plan":
            parts = [node[part] for part in ("details", "output", "tasks") if part in node]
            return "\n".join(filter(None, [node["title"], shown(parts)]))
        case "plain_text_input" | "number_input":
            return str(node.get("initial_value", ""))
        case "checkboxes":
            return shown(node["options"])
        case "rich_text_section" | "rich_text_preformatted" | "rich_text_quote":
            return "".join(map(shown, node["elements"]))
        case kind if kind in TOKENS:
            return TOKENS[kind].format_map(node)
        case _:
            return shown([node[part] for part in SHOWN_PARTS if part in node])


def unescape(text: str) -> str:
    return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")


def pings(tree: Any) -> Iterator[str]:
    """Yield each mention that may notify someone. Where Slack does not say, as in code, assume it does."""
    for node in nodes(tree):
        match node.get("type"):
            case "mrkdwn":
                yield from _mentions(node["text"], bare=None if node.get("verbatim") else BARE_NAME)
            case "markdown":
                yield from _mentions(node["text"], bare=BARE_BROADCAST)
            case "user" | "usergroup" | "broadcast":
                yield shown(node)


def _mentions(text: str, *, bare: re.Pattern[str] | None) -> list[str]:
    tokens = [f"<{target}>" for target in MENTION.findall(text)]
    return tokens + (bare.findall(MENTION.sub(" ", text)) if bare else [])
