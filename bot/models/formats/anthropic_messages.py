"""Anthropic's Messages format: writing a request, and reading its reply.

Replay data holds `blocks`, the outline of the turn: each thinking block whole, and the place of each text and
call. It also holds `request`, the digest of the request that the turn answered. A thinking block is refused
once anything before it has changed, so it goes back only while the body still begins with that request.
"""

import hashlib
import json
from collections.abc import Sequence
from itertools import groupby

from sayso.core.context.messages import Message, Setup, ToolCall
from sayso.models.formats import common, encoding
from sayso.models.formats.common import Json, as_count, as_object, as_objects, as_string

PATH = "/v1/messages"

MAX_TOKENS = 32_000
"""The API requires a cap, and thinking counts against it."""
THINKING = {"thinking": ("thinking", "signature"), "redacted_thinking": ("data",)}
"""The fields of each kind of thinking block."""
FAILURES = {
    "refusal": {"code": "content_filter"},
    "model_context_window_exceeded": {"code": "model_context_window_exceeded"},
    "schema_enforcement_failed": {"type": "invalid_request", "code": "schema_enforcement_failed"},
}
"""The stop reasons that are errors."""
_FILLER = Message(role="user", text="")


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    # A conversation must begin and end with the user.
    if not messages or messages[0].role == "assistant":
        messages = [_FILLER, *messages]
    if messages[-1].role == "assistant":
        messages = [*messages, _FILLER]
    body, thinking = _encode(setup, messages)
    options = setup.dialect.options
    if as_object(options.get("thinking")).get("type") == "enabled" and _open_turn(messages) not in thinking:
        # In this mode a turn must begin with thinking, which one that another model began does not have.
        dialect = setup.dialect.model_copy(update={"options": options | {"thinking": None}})
        return _encode(setup.model_copy(update={"dialect": dialect}), messages)[0]
    return body


def _encode(setup: Setup, messages: Sequence[Message]) -> tuple[bytes, set[int | None]]:
    """Return the body, and None with the index of each message whose thinking is in it."""
    with_thinking = encoding.each(setup, messages, _write, "with thinking")
    pieces, thinking = [encoding.opening(setup, _envelope)], set[int | None]([None])
    so_far = hashlib.sha256(pieces[0])
    # Neighbours on one side become one message, since a turn's results must all be in the next.
    for is_model, group in groupby(range(len(messages)), lambda n: messages[n].role == "assistant"):
        parts: list[bytes] = []
        for n in group:
            part = with_thinking[n]
            if is_model and (replay := encoding.replay(setup, messages[n])):
                as_request = so_far.copy()
                as_request.update(encoding.END)
                if not parts and as_request.hexdigest().startswith(replay.get("request", "?")):
                    thinking.add(n)
                else:
                    part = encoding.each(setup, messages[n : n + 1], _write_plain, "plain")[0]
            parts.append(part)
        comma, role = b"," if len(pieces) > 1 else b"", b"assistant" if is_model else b"user"
        pieces.append(b'%s{"role":"%s","content":[%s]}' % (comma, role, b",".join(parts)))
        so_far.update(pieces[-1])
    return b"".join([*pieces, encoding.END]), thinking


def _open_turn(messages: Sequence[Message]) -> int | None:
    """Return where the model began the turn whose calls are being answered, if any are."""
    last = next((n for n in reversed(range(len(messages))) if messages[n].role == "assistant"), None)
    if last is None or not messages[last].calls:
        return None
    return next((n for n in range(last, 0, -1) if messages[n - 1].role == "user"), last)


def _envelope(setup: Setup) -> Json:
    body: Json = {"model": setup.model, "stream": True, "max_tokens": MAX_TOKENS}
    # A request with no tools is a summary's, whose beginning no later request repeats.
    cache = setup.dialect.options.get("cache_control", {"type": "ephemeral"} if setup.tools else None)
    mark = {"cache_control": cache} if cache else {}
    body |= mark  # This mark follows the conversation. The one on the prompt serves every thread.
    if setup.system.strip():
        body["system"] = [{"type": "text", "text": setup.system} | mark]
    if setup.tools:
        body["tools"] = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters}
            for tool in setup.tools
        ]
    body["messages"] = []
    return body


def _write(message: Message, replay: Json) -> list[Json]:
    text = common.legal_content(message.text)
    match message.role:
        case "user":
            return [*map(_write_image, message.images), {"type": "text", "text": text}]
        case "tool":
            return [
                {"type": "tool_result", "tool_use_id": common.legal_name(message.call_id), "content": text}
            ]
        case "assistant":
            return _write_turn(message, replay.get("blocks", [])) or [{"type": "text", "text": text}]


def _write_plain(message: Message, replay: Json) -> list[Json]:
    return _write(message, {})


def _write_image(url: str) -> Json:
    media_type, is_inline, data = url.removeprefix("data:").partition(";base64,")
    source = {"type": "base64", "media_type": media_type, "data": data}
    return {"type": "image", "source": source if is_inline else {"type": "url", "url": url}}


def _write_turn(message: Message, outline: list[Json]) -> list[Json]:
    kinds = [slot["type"] for slot in outline]
    if ("text" in kinds, kinds.count("tool_use")) != (bool(message.text.strip()), len(message.calls)):
        # No outline, or a turn changed since it was read.
        outline = [{"type": "text"}, *[{"type": "tool_use"}] * len(message.calls)]
    blocks, text, calls = [], message.text, iter(message.calls)
    for slot in outline:
        if slot["type"] == "text":
            end = slot.get("chars", len(text))
            blocks += [{"type": "text", "text": text[:end]}] if text[:end].strip() else []
            text = text[end:]
        else:
            blocks.append(_write_call(next(calls)) if slot["type"] == "tool_use" else slot)
    return blocks


def _write_call(call: ToolCall) -> Json:
    arguments = json.loads(common.legal_arguments(call.arguments))
    try:
        json.dumps(arguments, allow_nan=False)
    except ValueError:  # A number such as 1e999 has become infinite.
        arguments = {}
    call_id, name = common.legal_name(call.id), common.legal_name(call.name)
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def new_text(event: Json) -> str:
    return as_string(as_object(event.get("delta") or event.get("content_block")).get("text"))


def read(events: Sequence[Json]) -> common.ParsedReply:
    message = next((event for event in events if event.get("type") == "message"), None) or _assemble(events)
    reason = as_string(message.get("stop_reason"))
    if not reason:
        raise common.UnfinishedError
    if reason in FAILURES:
        why = as_string(as_object(message.get("stop_details")).get("explanation"))
        raise common.ReportedError(FAILURES[reason] | {"message": why or reason})
    # Only server tools pause a turn, and none is offered.
    cut_off = reason in ("max_tokens", "pause_turn")
    # No call is run from a reply that was cut short, for it may depend on one that was never written.
    kinds = ("text", *THINKING, *([] if cut_off else ["tool_use"]))
    blocks = [block for block in as_objects(message.get("content")) if block.get("type") in kinds]
    return common.ParsedReply(
        text="".join(as_string(block.get("text")) for block in blocks if block["type"] == "text"),
        calls=[
            (as_string(block.get("name")), common.as_arguments(block.get("input")))
            for block in blocks
            if block["type"] == "tool_use"
        ],
        replay=_replay(blocks),
        is_bound_to_request=True,
        tokens=_tokens(as_object(message.get("usage"))),
        cut_off=cut_off,
        model=as_string(message.get("model")),
    )


def _assemble(events: Sequence[Json]) -> Json:
    """Join a stream's events into the message that they describe."""
    message: Json = {}
    usage: Json = {}
    blocks: dict[int, tuple[Json, list[Json]]] = {}
    for event in events:
        index = as_count(event.get("index"))
        match event.get("type"):
            case "message_start" | "message_delta":
                message |= as_object(event.get("message") or event.get("delta"))
                counts = as_object(as_object(event.get("message") or event).get("usage"))
                usage |= {key: count for key, count in counts.items() if count}
            case "content_block_start":
                blocks[index] = as_object(event.get("content_block")), []
            case "content_block_delta" if index in blocks:
                blocks[index][1].append(as_object(event.get("delta")))
            case "error":
                raise common.ReportedError(event)
    return message | {"content": [_joined(*block) for block in blocks.values()], "usage": usage}


def _joined(start: Json, deltas: Sequence[Json]) -> Json:
    block = {
        key: "".join(as_string(part.get(key)) for part in (start, *deltas))
        for key in ("text", "thinking", "signature", "partial_json")
    }
    return start | block | {"input": block["partial_json"] or start.get("input")}


def _replay(blocks: Sequence[Json]) -> Json:
    outline: list[Json] = []
    for block in blocks:
        slot = {"type": block["type"]} | {
            key: as_string(block.get(key)) for key in THINKING.get(block["type"], ())
        }
        outline.append(
            slot | {"chars": len(as_string(block.get("text")))} if slot["type"] == "text" else slot
        )
    while outline and outline[-1]["type"] in THINKING:  # A turn cannot end in thinking.
        outline.pop()
    texts = [slot for slot in outline if slot["type"] == "text"]
    if not any(as_string(block.get("text")).strip() for block in blocks):
        outline = [slot for slot in outline if slot["type"] != "text"]
    elif texts:
        del texts[-1]["chars"]
    return {"blocks": outline} if any(slot["type"] in THINKING for slot in outline) else {}


def _tokens(usage: Json) -> common.Tokens:
    """Read the counts. Here, unlike at OpenAI, `input_tokens` leaves out what the cache read or wrote."""
    cached, written = (as_count(usage.get(f"cache_{kind}_input_tokens")) for kind in ("read", "creation"))
    for_an_hour = as_count(as_object(usage.get("cache_creation")).get("ephemeral_1h_input_tokens"))
    return common.Tokens(
        input=as_count(usage.get("input_tokens")) + cached + written,
        output=as_count(usage.get("output_tokens")),
        cached=cached,
        cache_write=written,
        cache_write_1h=min(for_an_hour, written),
    )
