"""How real services judge a request, and the one form in which a brain sees both APIs."""

import base64
import json
import re
from dataclasses import dataclass, field
from itertools import pairwise

NO_SIGNATURE = "skip_thought_signature_validator"
OPTIONS = ("temperature", "parallel_tool_calls")
KEYS = {
    "chat": {"model", "messages", "tools", "stream", "stream_options", *OPTIONS, "reasoning_effort"},
    "responses": {"model", "input", "instructions", "tools", "stream", "store", "include", *OPTIONS},
}
IMAGE_PARTS = {"chat": "image_url", "responses": "input_image"}
IMAGE_STARTS = {"png": b"\x89PNG", "jpeg": b"\xff\xd8\xff", "gif": b"GIF8", "webp": b"RIFF"}


class Refusal(Exception):
    def __init__(self, message, *, status=400, code=None):
        super().__init__(message)
        self.status = status
        self.body = {"error": {"message": message, "type": "invalid_request_error", "code": code}}


@dataclass
class SeenCall:
    id: str
    name: str
    arguments: dict


@dataclass
class Seen:
    role: str
    text: str = ""
    calls: list = field(default_factory=list)
    call_id: str = ""
    images: list = field(default_factory=list)
    """The media type and the bytes of each."""


def require(condition, message, **details):
    if not condition:
        raise Refusal(message, **details)


def parse(text):
    """As strict as servers are: an object, with no NaN and no lone surrogate."""
    try:
        value = json.loads(text)
        json.dumps(value, ensure_ascii=False, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise Refusal(f"Invalid JSON: {error}") from None
    require(isinstance(value, dict), "Expected a JSON object.")
    return value


def accept(api, body, *, provider, issued):
    """The request's messages, or a Refusal. `issued` maps each blob that was handed out to its turn."""
    require(body.keys() <= KEYS[api], f"Unsupported parameters: {sorted(body.keys() - KEYS[api])}.")
    require(body.get("model"), "You must provide a model parameter.")
    require("tools" in body or "parallel_tool_calls" not in body, "Only allowed when 'tools' are specified.")
    if provider == "azure" and api == "chat" and "tools" in body:
        why = "Function tools with reasoning_effort are not supported in /v1/chat/completions."
        require("gpt-6" not in body["model"], f"{why} Please use /v1/responses instead.")
    try:
        check_tools(api, body)
        messages = from_chat(body, provider, issued) if api == "chat" else from_responses(body, issued)
    except (KeyError, TypeError) as error:
        raise Refusal(f"Missing or malformed parameter: {error}.") from None
    check_order(messages)
    if provider == "mistral":
        roles = [message.role for message in messages]
        require(("tool", "user") not in pairwise(roles), "Unexpected role 'user' after role 'tool'")
    for call in (call for message in messages for call in message.calls):
        check_name(call.name)
        require(provider != "mistral" or re.fullmatch("[A-Za-z0-9]{9}", call.id), "Invalid tool call id.")
    return messages


def check_name(name):
    require(re.fullmatch("[A-Za-z0-9_-]{1,64}", name), f"Invalid tool name {name!r}.")


def check_tools(api, body):
    if "tools" not in body:
        return
    tools = [tool["function"] if api == "chat" else tool for tool in body["tools"]]
    require(1 <= len(tools) <= 128, "'tools' must hold between 1 and 128 tools.")
    require(len({tool["name"] for tool in tools}) == len(tools), "Tool names must be unique.")
    for tool in tools:
        check_name(tool["name"])
        require(tool["parameters"].get("type") == "object", "A tool's schema must be of type 'object'.")


def check_order(messages):
    require(any(message.role != "system" for message in messages), "The conversation is empty.")
    used, unanswered = set(), set()
    for message in messages:
        require(message.text.strip() or message.calls, f"A {message.role} message must not be empty.")
        if message.role == "tool":
            require(message.call_id in unanswered, f"No open tool call has the id {message.call_id!r}.")
            unanswered.remove(message.call_id)
            continue
        require(not unanswered, f"No tool output found for {sorted(unanswered)}.")
        for call in message.calls:
            require(call.id and call.id not in used, f"Empty or duplicate tool call id {call.id!r}.")
            used.add(call.id)
            unanswered.add(call.id)
    require(not unanswered, f"No tool output found for {sorted(unanswered)}.")


def text_of(content):
    if not isinstance(content, list):
        return content or ""
    return "".join(part["text"] for part in content if "image_url" not in part)


def images_of(api, item):
    parts = (
        [part for part in item["content"] if "image_url" in part] if isinstance(item["content"], list) else []
    )
    require(not parts or item["role"] == "user", "Only a user message can hold an image.")
    return [image_of(api, part) for part in parts]


def image_of(api, part):
    require(part["type"] == IMAGE_PARTS[api], f"Invalid content part type {part['type']!r}.")
    url = part["image_url"]["url"] if api == "chat" else part["image_url"]
    found = re.fullmatch(r"data:image/(png|jpeg|gif|webp);base64,([A-Za-z0-9+/]+={0,2})", url)
    require(found, "Invalid image URL.", code="invalid_image_url")
    data = base64.b64decode(found[2])
    require(data.startswith(IMAGE_STARTS[found[1]]), "Unsupported image.", code="invalid_image_format")
    return f"image/{found[1]}", data


def from_chat(body, provider, issued):
    messages = []
    for item in body["messages"]:
        require(item["role"] in ("system", "user", "assistant", "tool"), f"Invalid role {item['role']!r}.")
        require(item.get("tool_calls") != [], "'tool_calls' must not be empty.")
        if item["role"] == "assistant":
            check_extras(item, provider, issued)
        calls = [
            SeenCall(call["id"], call["function"]["name"], parse(call["function"]["arguments"]))
            for call in item.get("tool_calls", ())
        ]
        call_id, images = item.get("tool_call_id", ""), images_of("chat", item)
        messages.append(Seen(item["role"], text_of(item["content"]), calls, call_id, images))
    return messages


def check_extras(item, provider, issued):
    calls = item.get("tool_calls", ())
    if provider in ("deepseek", "kimi"):
        require(item.get("reasoning_content"), "reasoning_content is missing in an assistant message.")
    if provider == "gemini" and calls:
        signature = calls[0].get("extra_content", {}).get("google", {}).get("thought_signature")
        require(signature, "Function call is missing a thought_signature.")
        require(signature == NO_SIGNATURE or signature in issued, "Corrupted thought signature.")
    extras = {key for each in (item, *calls) for key in each} & {
        "reasoning_content",
        "reasoning_details",
        "extra_content",
    }
    if provider == "mistral":
        require(not extras, f"Extra inputs are not permitted: {sorted(extras)}", status=422)
    if provider == "groq":
        require(not extras, f"for 'role:assistant', property {min(extras, default='')!r} is unsupported")
    if provider == "openrouter" and "reasoning_details" in item:
        text, *encrypted = item["reasoning_details"]
        is_whole = issued.get(text.get("signature")) == {"id": text.get("text")}
        require(is_whole, "Invalid `signature` in `thinking` block")
        signed = [detail["id"] for detail in encrypted if detail["data"] in issued]
        require(signed == [call["id"] for call in calls[:1]], "Function call is missing a thought_signature.")


def from_responses(body, issued):
    require(body.get("store") is False, "This organisation keeps no data: 'store' must be false.")
    messages = [Seen("system", body["instructions"])] if "instructions" in body else []
    items = body["input"]
    ids = [item["id"] for item in items if "id" in item]
    require(len(ids) == len(set(ids)), "Duplicate item found.")
    check_reasoning(items, issued)
    for item in items:
        kind = item.get("type", "message")
        if kind == "function_call_output":
            messages.append(Seen("tool", item["output"], call_id=item["call_id"]))
        elif kind == "message" and item["role"] != "assistant":
            messages.append(Seen(item["role"], text_of(item["content"]), images=images_of("responses", item)))
        elif kind != "reasoning":
            if not messages or messages[-1].role != "assistant":
                messages.append(Seen("assistant"))
            turn = messages[-1]
            if kind == "function_call":
                turn.calls.append(SeenCall(item["call_id"], item["name"], parse(item["arguments"])))
            else:
                turn.text = "\n\n".join(filter(None, [turn.text, text_of(item["content"])]))
    return messages


def check_reasoning(items, issued):
    """Reasoning and the item that followed it come back together, or neither does."""
    sequels = {sequel["id"]: blob for blob, sequel in issued.items() if sequel}
    for before, item, after in zip([{}, *items], items, [*items[1:], {}], strict=False):
        if item.get("type") == "reasoning":
            blob = item.get("encrypted_content")
            require(blob, f"Item with id {item.get('id')!r} not found.", status=404)
            require(blob in issued, "The content could not be verified.", code="invalid_encrypted_content")
            require("summary" in item, "Missing required parameter: 'summary'.")
            require(
                issued[blob] and after.get("id") == issued[blob]["id"],
                "Item of type 'reasoning' was provided without its required following item.",
            )
            require(after.get("phase") == issued[blob].get("phase"), "An assistant message lost its phase.")
        elif item.get("id") in sequels:
            require(
                before.get("encrypted_content") == sequels[item["id"]],
                f"Item {item['id']!r} was provided without its required 'reasoning' item.",
            )
