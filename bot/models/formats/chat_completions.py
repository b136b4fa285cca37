"""The Chat Completions format: writing a request, and reading its reply.

Replay data may hold `reasoning_content`, and `signatures` with one entry for each call. From OpenRouter it
holds `reasoning_details`, with the `call_ids` that they refer to.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sayso.core.context.messages import Message, Setup, ToolCall
from sayso.models.formats import common, encoding
from sayso.models.formats.common import Json, as_object, as_objects

PATH = "/chat/completions"

# Once a provider uses one of these fields it requires it on every turn, even those that it did not write.
# It is known by its model's name or, behind an alias, by having sent the field.
REQUIRED_BY = {"reasoning_content": ("deepseek", "kimi"), "signatures": ("gemini",)}
NO_REASONING = " "  # Kimi refuses an empty string.
NO_SIGNATURE = "skip_thought_signature_validator"

# The quirks that a setup can name. Stored setups hold these values.
ASSISTANT_AFTER_TOOL = "assistant_after_tool"
NO_REASONING_CONTENT = "no_reasoning_content"
_BRIDGE = encoding.dump({"role": "assistant", "content": common.legal_content("")}) + b","


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    quirks = setup.dialect.quirks
    required = _required_fields(setup.model, [encoding.replay(setup, m) for m in messages if m.replay])
    if NO_REASONING_CONTENT in quirks:
        required -= {"reasoning_content"}
    parts = encoding.each(setup, messages, partial(_write, required), required)
    if ASSISTANT_AFTER_TOOL in quirks:
        parts = [
            _BRIDGE + part if n and (messages[n - 1].role, messages[n].role) == ("tool", "user") else part
            for n, part in enumerate(parts)
        ]
    return encoding.body(encoding.opening(setup, _envelope), parts)


def _envelope(setup: Setup) -> Json:
    body: Json = {"model": setup.model, "stream": True, "stream_options": {"include_usage": True}}
    if setup.tools:
        body["tools"] = [{"type": "function", "function": tool.model_dump()} for tool in setup.tools]
    body["messages"] = [{"role": "system", "content": setup.system}] if setup.system.strip() else []
    return body


def _required_fields(model: str, replays: Sequence[Json]) -> frozenset[str]:
    return frozenset(
        field
        for field, families in REQUIRED_BY.items()
        if any(family in model.lower() for family in families) or any(field in replay for replay in replays)
    )


def _write(required: frozenset[str], message: Message, replay: Json) -> list[Json]:
    item: Json = {"role": message.role, "content": common.legal_content(message.text)}
    if message.images:
        pictures = ({"type": "image_url", "image_url": {"url": url}} for url in message.images)
        item["content"] = [{"type": "text", "text": item["content"]}, *pictures]
    if message.role == "tool":
        item["tool_call_id"] = message.call_id
    if details := replay.get("reasoning_details"):
        # A detail can name the call that it signs, and that call now has our id.
        ours = dict(zip(replay["call_ids"], (call.id for call in message.calls), strict=False))
        item["reasoning_details"] = [
            each | {"id": ours[each["id"]]}
            if common.as_string(each.get("id")) in ours.keys() - {""}
            else each
            for each in details
        ]
        required = required.intersection(replay)  # The details stand in for the rest.
    if message.role == "assistant" and "reasoning_content" in required:
        item["reasoning_content"] = replay.get("reasoning_content", NO_REASONING)
    if message.calls:
        signatures = dict(enumerate(replay.get("signatures", ())))
        if "signatures" in required and not signatures.get(0):
            signatures[0] = NO_SIGNATURE
        item["content"] = message.text if message.text.strip() else None
        item["tool_calls"] = [_write_call(call, signatures.get(n)) for n, call in enumerate(message.calls)]
    return [item]


def _write_call(call: ToolCall, signature: str | None) -> Json:
    function = {"name": common.legal_name(call.name), "arguments": common.legal_arguments(call.arguments)}
    item: Json = {"id": call.id, "type": "function", "function": function}
    if signature:
        item["extra_content"] = {"google": {"thought_signature": signature}}
    return item


def new_text(event: Json) -> str:
    return "".join(
        common.as_text(as_object(c.get("delta")).get("content")) for c in as_objects(event.get("choices"))[:1]
    )


def read(events: Sequence[Json]) -> common.ParsedReply:
    choices = [choice for event in events for choice in as_objects(event.get("choices"))[:1]]
    deltas = [as_object(choice.get("delta")) or _as_delta(choice.get("message")) for choice in choices]
    finish = next((choice["finish_reason"] for choice in choices[::-1] if choice.get("finish_reason")), None)
    if finish in ("error", "content_filter", "insufficient_system_resource"):
        raise common.ReportedError({"code": finish})
    if not (finish or (choices and _is_last(events[-1]))):
        raise common.UnfinishedError

    calls = _assemble([part for delta in deltas for part in as_objects(delta.get("tool_calls"))])
    replay: Json = {}
    if reasoning := "".join(common.as_string(delta.get("reasoning_content")) for delta in deltas):
        replay["reasoning_content"] = reasoning
    if any(call.signature for call in calls):
        replay["signatures"] = [call.signature for call in calls]
    if details := _join_details([part for d in deltas for part in as_objects(d.get("reasoning_details"))]):
        replay |= {"reasoning_details": details, "call_ids": [call.id for call in calls]}
    usage = next((event["usage"] for event in events[::-1] if event.get("usage")), None)
    return common.ParsedReply(
        text="".join(
            common.as_text(delta.get("content")) + common.as_string(delta.get("refusal")) for delta in deltas
        ),
        calls=[(call.name, call.arguments) for call in calls],
        replay=replay,
        tokens=common.as_tokens(usage, input_key="prompt_tokens", output_key="completion_tokens"),
        cut_off=finish in ("length", "model_length"),
        model=next((common.as_string(event["model"]) for event in events[::-1] if event.get("model")), ""),
    )


def _join_details(parts: Sequence[Json]) -> list[Json]:
    """Join the streamed pieces of each reasoning block. Its signature comes last, and covers all its text."""
    blocks: list[list[Json]] = []
    for part in parts:
        last = blocks[-1][-1] if blocks else {}
        is_same = all(part.get(key) == last.get(key) for key in ("type", "index"))
        if blocks and is_same and not (last.get("signature") or "data" in part):
            blocks[-1].append(part)
        else:
            blocks.append([part])
    details = []
    for pieces in blocks:
        detail = pieces[0] | {key: value for piece in pieces for key, value in piece.items() if value}
        for key in detail.keys() & {"text", "summary"}:
            detail[key] = "".join(common.as_string(piece.get(key)) for piece in pieces)
        details.append(detail)
    return details


def _as_delta(message: object) -> Json:
    whole = as_object(message)
    calls = [call | {"index": index} for index, call in enumerate(as_objects(whole.get("tool_calls")))]
    return whole | {"tool_calls": calls}


def _is_last(event: Json) -> bool:
    """Whether this event ends a reply that has no finish reason: a whole message, or the usage chunk."""
    choices = as_objects(event.get("choices"))
    return "message" in choices[0] and "delta" not in choices[0] if choices else bool(event.get("usage"))


@dataclass
class _Call:
    """A tool call, or a piece of one."""

    index: object
    id: str
    name: str
    arguments: str
    signature: str


def _assemble(parts: Sequence[Json]) -> list[_Call]:
    """Join the streamed pieces of tool calls into whole calls."""
    calls: list[_Call] = []
    for piece in map(_read_piece, parts):
        call = _latest_match(calls, piece)
        if call is None:
            calls.append(piece)
        elif _starts_another(call, piece):
            piece.name = piece.name or call.name
            calls.append(piece)
        else:
            # Some gateways open a call with "{}" and then stream its real arguments.
            opened_empty = call.arguments == "{}" and piece.arguments.strip()
            call.arguments = piece.arguments if opened_empty else call.arguments + piece.arguments
            call.name = call.name or piece.name
            call.signature = call.signature or piece.signature
    # A call sent twice under one index and id is one call. Taking it for two would repeat its effect.
    distinct: dict[tuple[str, ...], _Call] = {}
    for call in calls:
        distinct.setdefault((str(call.index), call.id, call.name, call.arguments), call)
    return [call for call in distinct.values() if call.name or call.arguments]


def _read_piece(part: Json) -> _Call:
    function = as_object(part.get("function"))
    google = as_object(as_object(part.get("extra_content")).get("google"))
    return _Call(
        index=part.get("index"),
        id=common.as_string(part.get("id")),
        name=common.as_string(function.get("name")),
        arguments=common.as_arguments(function.get("arguments")),
        signature=common.as_string(google.get("thought_signature")),
    )


def _latest_match(calls: Sequence[_Call], piece: _Call) -> _Call | None:
    same_index = [call for call in calls if piece.index in (None, call.index)]
    same_id = [call for call in same_index if piece.id and call.id == piece.id]
    return (same_id or same_index)[-1] if same_index else None


def _starts_another(call: _Call, piece: _Call) -> bool:
    """Whether `piece` begins a new call, and does not continue `call`.

    Indexes and ids can both be missing or repeat, so the name and the arguments are compared too.
    """
    if piece.name and call.name and (piece.name != call.name or piece.id not in ("", call.id)):
        return True
    if call.arguments == "{}" and not piece.name:
        return False
    return piece.arguments.lstrip().startswith("{") and common.is_json_object(call.arguments)
