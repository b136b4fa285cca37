"""Anthropic's Messages API as `ModelServer` serves it: what it refuses, its prompt cache, and its stream."""

import base64
import hashlib
import json
import re
from itertools import takewhile

from tests.support.model_rules import IMAGE_STARTS, Refusal, Seen, SeenCall, check_name, check_order, require

KEYS = {"model", "max_tokens", "messages", "system", "tools", "stream", "cache_control", "thinking"} | {
    "tool_choice",
    "output_config",
    "metadata",
}
FIELDS = {
    "user": {"text": {"text"}, "image": {"source"}, "tool_result": {"tool_use_id", "content"}},
    "assistant": {
        "text": {"text"},
        "tool_use": {"id", "name", "input"},
        "thinking": {"thinking", "signature"},
        "redacted_thinking": {"data"},
    },
}
ERROR_TYPES = {400: "invalid_request_error", 401: "authentication_error", 404: "not_found_error"}
THOUGHT = "Let me think about that."


def error_body(kind, message):
    return {"type": "error", "error": {"type": kind, "message": message}}


def hashed(*parts):
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def is_thinking(block):
    return block["type"].endswith("thinking")


class Account:
    """Signatures hold only for the account, the model and the exact conversation that they were made for."""

    def __init__(self, secret):
        self.secret = secret
        self._cached = set()

    def accept(self, body, headers):
        require(headers.get("anthropic-version"), "anthropic-version: header is required")
        require(body.keys() <= KEYS, f"{sorted(body.keys() - KEYS)}: Extra inputs are not permitted")
        require("tools" in body or "tool_choice" not in body, "tool_choice may only be specified with tools")
        require(json.dumps(body).count('"cache_control": {') <= 4, "A maximum of 4 blocks with cache_control")
        try:
            require(body["max_tokens"] > 0, "max_tokens: must be positive")
            for tool in body.get("tools", ()):
                check_name(tool["name"])
                require(tool["input_schema"]["type"] == "object", "input_schema.type: must be 'object'")
                require(not tool["input_schema"].keys() & {"anyOf", "oneOf", "allOf"}, "Not at the top level")
            messages = [Seen("system", block["text"]) for block in body.get("system", ())]
            roles = [message["role"] for message in body["messages"]]
            require(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate")
            for index, message in enumerate(body["messages"]):
                messages += self._read(message)
                self._check_thinking(body, index)
            self._check_open_turn(body)
        except (KeyError, TypeError) as error:
            raise Refusal(f"{error}: Field required") from None
        check_order(messages)
        return messages

    def _read(self, message):
        role, blocks = message["role"], message["content"]
        require(blocks, "all messages must have non-empty content")
        for block in blocks:
            require(block.keys() == {"type", *FIELDS[role][block["type"]]}, "Extra inputs are not permitted")
            require(block.get("text", "x").strip(), "text content blocks must contain non-whitespace text")
            require(re.fullmatch(r"[\w-]+", block.get("id", "x"), re.ASCII), "tool_use.id: bad pattern")
            require(isinstance(block.get("input", {}), dict), "input: Input should be a valid dictionary")
        if role == "assistant":
            require(not is_thinking(blocks[-1]), "The final block in an assistant message cannot be thinking")
            calls = [SeenCall(b["id"], b["name"], b["input"]) for b in blocks if b["type"] == "tool_use"]
            for call in calls:
                check_name(call.name)
            return [Seen(role, "".join(block.get("text", "") for block in blocks), calls)]
        seen, images = [], []
        for block in blocks:
            if block["type"] == "image":
                images.append(image_of(block["source"]))
            elif block["type"] == "text":
                seen.append(Seen("user", block["text"], images=images))
                images = []
            else:
                seen.append(Seen("tool", block["content"], call_id=block["tool_use_id"]))
        return seen

    def _signature(self, body, index, thought):
        before = body.get("system", [{}])[0].get("text"), body.get("tools"), body["messages"][:index]
        return hashed(self.secret, body["model"], before, thought)

    def _check_thinking(self, body, index):
        for block in filter(is_thinking, body["messages"][index]["content"]):
            require(
                block.get("signature", block.get("data"))
                == self._signature(body, index, block.get("thinking")),
                "Invalid `signature` in `thinking` block. The block is bound to a different conversation.",
            )

    def _check_open_turn(self, body):
        if body.get("thinking", {}).get("type") == "enabled":

            def is_in_turn(message):
                return message["role"] == "assistant" or message["content"][-1]["type"] == "tool_result"

            turn = list(takewhile(is_in_turn, reversed(body["messages"])))
            require(
                not turn or is_thinking(turn[-1]["content"][0]),
                "When `thinking` is enabled, a final `assistant` message must start with a thinking block",
            )

    def thinking(self, body):
        end = len(body["messages"])
        return [
            {"type": "thinking", "thinking": THOUGHT, "signature": self._signature(body, end, THOUGHT)},
            {"type": "redacted_thinking", "data": self._signature(body, end, None)},
        ]

    def input_usage(self, body):
        """Read the longest prefix that an earlier mark cached, and write up to this request's last mark."""
        blocks = [*body.get("tools", ()), *body.get("system", ())]
        blocks += [block for message in body["messages"] for block in message["content"]]
        prefix, total, read, marked, ttl = "", 0, 0, 0, None
        for n, block in enumerate(blocks, 1):
            prefix, total = hashed(prefix, block), total + len(json.dumps(block)) // 4
            read = total if prefix in self._cached else read
            if mark := block.get("cache_control") or (n == len(blocks) and body.get("cache_control")):
                self._cached.add(prefix)
                marked, ttl = total, mark.get("ttl", "5m")
        written = max(marked - read, 0)
        return {
            "input_tokens": total - read - written,
            "cache_read_input_tokens": read,
            "cache_creation_input_tokens": written,
            "cache_creation": {f"ephemeral_{ttl or '5m'}_input_tokens": written},
        }


def image_of(source):
    data = base64.b64decode(source["data"], validate=True)
    require(
        data.startswith(IMAGE_STARTS[source["media_type"].removeprefix("image/")]), "Could not process image"
    )
    return source["media_type"], data


def text_block(text):
    return {"type": "text", "text": text}


def use_block(name, arguments):
    return {
        "type": "tool_use",
        "id": f"toolu_{hashed(name, arguments)[:20]}",
        "name": name,
        "input": arguments,
    }


def message_events(blocks, stop_reason="end_turn", *, usage=None, output_tokens=9, split=lambda text: [text]):
    """The events of a Messages stream. A call's `input` is its JSON text."""
    message = {"type": "message", "role": "assistant", "content": [], "stop_reason": None}
    events = [
        {"type": "message_start", "message": message | {"usage": {"output_tokens": 1, **(usage or {})}}},
        {"type": "ping"},
    ]
    kinds = {
        "text": ("text_delta", "text"),
        "thinking": ("thinking_delta", "thinking"),
        "signature": ("signature_delta", "signature"),
        "input": ("input_json_delta", "partial_json"),
    }
    for index, block in enumerate(blocks):
        streamed = [key for key in kinds if key in block]
        start = block | {key: {} if key == "input" else "" for key in streamed}
        events.append({"type": "content_block_start", "index": index, "content_block": start})
        for key in streamed:
            deltas = ({"type": kinds[key][0], kinds[key][1]: piece} for piece in split(block[key]))
            events += ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})
    last = {
        "delta": {"stop_reason": stop_reason},
        "usage": {"output_tokens": output_tokens, "input_tokens": None},
    }
    return [*events, {"type": "message_delta", **last}, {"type": "message_stop"}]
