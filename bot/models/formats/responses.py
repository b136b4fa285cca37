"""The Responses format: writing a request, and reading its reply.

Replay data holds `items`, the outline of the turn's output: each reasoning item whole, and for each message
and call only what the transcript lacks, which is its place, id and phase.
"""

from collections.abc import Sequence

from sayso.core.context.messages import Message, Setup, ToolCall
from sayso.models.formats import common, encoding
from sayso.models.formats.common import Json, as_object, as_objects

PATH = "/responses"

BETWEEN_MESSAGES = "\n\n"
LAST_EVENTS = ("response.completed", "response.incomplete", "response.failed")


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    return encoding.body(encoding.opening(setup, _envelope), encoding.each(setup, messages, _write, None))


def _envelope(setup: Setup) -> Json:
    body: Json = {"model": setup.model, "stream": True, "store": False}
    if setup.system.strip():
        body["instructions"] = setup.system
    if setup.tools:
        # Left to its default, the API makes every parameter required and the model invents values for them.
        body["tools"] = [{"type": "function", **tool.model_dump(), "strict": False} for tool in setup.tools]
    body["input"] = []
    return body


def _write(message: Message, replay: Json) -> list[Json]:
    text = common.legal_content(message.text)
    match message.role:
        case "user" if message.images:
            pictures = ({"type": "input_image", "image_url": url, "detail": "auto"} for url in message.images)
            parts = [{"type": "input_text", "text": text}, *pictures]
            return [{"type": "message", "role": "user", "content": parts}]
        case "user":
            return [{"type": "message", "role": "user", "content": text}]
        case "tool":
            return [{"type": "function_call_output", "call_id": message.call_id, "output": text}]
        case "assistant":
            return _write_turn(message, replay.get("items", []))


def _write_turn(message: Message, outline: list[Json]) -> list[Json]:
    has_text = bool(message.text.strip()) or not message.calls
    kinds = [slot["type"] for slot in outline]
    if ("message" in kinds, kinds.count("function_call")) != (has_text, len(message.calls)):
        # No outline, or a turn changed since it was read. Reasoning is refused without what followed it.
        outline = [{"type": "message"}] * has_text + [{"type": "function_call"}] * len(message.calls)

    items, text, calls = [], message.text, iter(message.calls)
    for slot in outline:
        if slot["type"] == "message":
            end = slot.get("chars", len(text))
            items.append(_write_message(slot, common.legal_content(text[:end])))
            text = text[end:].removeprefix(BETWEEN_MESSAGES)
        elif slot["type"] == "function_call":
            items.append(_write_call(slot, next(calls)))
        else:
            items.append(
                _pick(slot, "type", "id", "encrypted_content") | {"summary": slot.get("summary", [])}
            )
    return items


def _write_message(slot: Json, text: str) -> Json:
    item = _pick(slot, "type", "id", "phase") | {"role": "assistant", "content": text}
    if "id" in slot:  # An id makes it an output item, which has a longer form.
        item |= {"status": "completed", "content": [{"type": "output_text", "text": text, "annotations": []}]}
    return item


def _write_call(slot: Json, call: ToolCall) -> Json:
    name, arguments = common.legal_name(call.name), common.legal_arguments(call.arguments)
    return _pick(slot, "type", "id") | {"call_id": call.id, "name": name, "arguments": arguments}


def new_text(event: Json) -> str:
    return common.as_string(event.get("delta")) if event.get("type") == "response.output_text.delta" else ""


def read(events: Sequence[Json]) -> common.ParsedReply:
    response = _final_response(events)
    reason = as_object(response.get("incomplete_details")).get("reason")
    if response.get("error") or response.get("status") == "failed":
        raise common.ReportedError(response.get("error"))
    if reason == "content_filter":
        raise common.ReportedError({"code": reason})

    items = [item for item in _output(events, response) if _is_usable(item)]
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    outline = _outline(items)
    return common.ParsedReply(
        text=BETWEEN_MESSAGES.join(_text(item) for item in items if item["type"] == "message"),
        calls=[
            (common.as_string(item.get("name")), common.as_arguments(item.get("arguments")))
            for item in items
            if item["type"] == "function_call"
        ],
        replay={"items": outline} if any("encrypted_content" in s or "phase" in s for s in outline) else {},
        tokens=common.as_tokens(response.get("usage"), input_key="input_tokens", output_key="output_tokens"),
        cut_off=bool(reason) or response.get("status") == "incomplete",
        model=common.as_string(response.get("model")),
    )


def _final_response(events: Sequence[Json]) -> Json:
    for event in events:
        if event.get("type") == "error":
            raise common.ReportedError(event)
        if event.get("type") in LAST_EVENTS:
            return {"status": event["type"].removeprefix("response.")} | as_object(event.get("response"))
        if "output" in event and event.get("status") not in ("queued", "in_progress", "cancelled"):
            return event
    raise common.UnfinishedError


def _output(events: Sequence[Json], response: Json) -> list[Json]:
    """Return the reply's output items.

    Only the `done` copy of an item is sure to be whole, but not every server sends one for each.
    """
    done = [
        as_object(event.get("item")) for event in events if event.get("type") == "response.output_item.done"
    ]
    listed = as_objects(response.get("output"))
    if len(done) >= len(listed):
        return done
    return [next((d for d in done if d.get("id") and d["id"] == item.get("id")), item) for item in listed]


def _is_usable(item: Json) -> bool:
    match item.get("type"):
        case "reasoning":
            # Nothing is stored on the server, so without its content it could not be sent back.
            return bool(common.as_string(item.get("encrypted_content")))
        case "message":
            return bool(_text(item).strip())
        case kind:
            return bool(kind == "function_call")


def _outline(items: Sequence[Json]) -> list[Json]:
    """Return the replay data for a turn's output items."""
    # Ids tie reasoning to what followed it. They serve nothing else, and some servers repeat them.
    ids = ("id",) if any(item["type"] == "reasoning" for item in items) else ()
    outline = [_pick(item, "type", *ids, "phase", "encrypted_content", "summary") for item in items]
    messages = [(slot, item) for slot, item in zip(outline, items, strict=True) if item["type"] == "message"]
    for slot, item in messages[:-1]:
        slot["chars"] = len(_text(item))
    return outline


def _text(item: Json) -> str:
    return common.as_text(item.get("content"))


def _pick(item: Json, *keys: str) -> Json:
    return {key: item[key] for key in keys if item.get(key)}
