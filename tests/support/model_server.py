"""A strict stand-in for Chat Completions, Responses and Messages, on loopback.

    async with ModelServer(lambda messages: "Hello") as server:
        Endpoint(name="any", api="chat", api_key=server.api_key, base_url=server.url)

The brain, sync or async, gets the conversation as `Seen` messages.
It returns a str, a `Call` or a list of those.

`provider` picks a service's habits on Chat Completions:
    deepseek  sends `reasoning_content`, and demands it on every assistant message
    kimi      the same, and repeats its call ids on each turn
    gemini    sends whole calls with no index or id, finishes with `stop`, and demands its signatures back.
              It counts thinking only in `total_tokens`
    mistral   demands ids of nine letters or digits, and refuses others' fields and a user after a tool
    groq      refuses other providers' fields
    openrouter  streams `reasoning_details` in pieces, wants them back whole, and wraps its refusals
    azure     wants the key as `api-key`, and an `api-version` on every path but /openai/v1.
              GPT-6 takes tools only on Responses
    llama     offers to keep a connection, and drops it when it is used again (on both APIs)
"""

import asyncio
import inspect
import json
import secrets
from collections import deque

from aiohttp import web

from tests.support import model_anthropic as anthropic
from tests.support.model_rules import Refusal, accept, parse, require

AZURE_PATHS = [
    "/openai/v1/{api:chat/completions|responses}",
    "/openai/deployments/{deployment}/{api:chat/completions}",
    "/openai/{api:responses}",
]
AZURE_MODEL = "gpt-4o-mini-2024-07-18"
"""What every deployment serves."""
THINKING_TOKENS = 500


class Call:
    def __init__(self, name, /, **arguments):
        self.name = name
        self.arguments = json.dumps(arguments)

    @classmethod
    def raw(cls, name, arguments):
        """A call whose argument text is sent as given: empty, cut off, or not JSON at all."""
        call = cls(name)
        call.arguments = arguments
        return call


class ModelServer:
    def __init__(self, brain=lambda messages: "OK", *, provider="openai", reasoning=True):
        self.brain = brain
        self.provider = provider
        self.reasoning = reasoning
        """Whether Responses and Messages emit reasoning."""
        self.api_key = "sk-test-" + secrets.token_hex(12)
        self.down = False
        self.sees_images = True
        self.usage = None
        """Input and output tokens to report, in place of counts made from sizes."""
        self.requests = []
        self.headers = []
        """Those of each request."""
        self.refusals = []
        """Why each illegal request was refused. Each has the request as its `.request`."""
        self._canned = deque()
        self._issued = {}
        self._account = anthropic.Account(new_id("account"))
        self._crashes = []
        self._connections = set()

    async def __aenter__(self):
        app = web.Application(client_max_size=64 * 2**20)
        paths = ["/v1/{api:chat/completions|responses|messages}"]
        for path in AZURE_PATHS if self.provider == "azure" else paths:
            app.router.add_post(path, self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}/v1"
        return self

    async def __aexit__(self, *exception):
        await self._runner.cleanup()
        if self._crashes:  # To the client it looked like an outage, which would hide a failed assertion.
            raise self._crashes[0]

    def fail(self, status, body, *, times=1, headers=None):
        """Answer the next requests with this status and body, which is JSON unless it is a str."""

        async def respond(request):
            if isinstance(body, str):
                return web.Response(status=status, text=body, headers=headers)
            return web.json_response(body, status=status, headers=headers)

        self._canned.extend([respond] * times)

    def stream(self, events, *, hang_up=False):
        """Answer the next request with exactly these events, then end the stream or drop the connection.

        An `asyncio.Event` among them is waited for.
        """
        self._canned.append(lambda request: send_events(request, events, hang_up=hang_up))

    def write(self, *pieces, hang_up=False):
        """Answer the next chat request with these pieces of text, pausing at each `asyncio.Event`."""
        events = [chunk({"content": piece}) if isinstance(piece, str) else piece for piece in pieces]
        self.stream(events if hang_up else [*events, chunk({}, "stop"), "[DONE]"], hang_up=hang_up)

    def forget_reasoning(self):
        """Refuse all the reasoning handed out so far, as after a move to another account."""
        self._issued.clear()
        self._account.secret = new_id("account")

    async def _handle(self, request):
        raw = await request.read()
        if self.provider == "llama" and request.transport in self._connections:
            request.transport.close()
        self._connections.add(request.transport)
        self.requests.append(raw)
        self.headers.append(request.headers)
        if self.down:
            return web.json_response(
                {"error": {"message": "Overloaded.", "type": "server_error"}}, status=503
            )
        api = request.match_info["api"].partition("/")[0]
        try:
            key = request.headers.get("Authorization", "").removeprefix("Bearer ")
            if self.provider == "azure" and "/v1/" not in request.path:
                require("api-version" in request.query, "Resource not found", status=404)
                key = request.headers.get("api-key")
            require(key == self.api_key, f"Incorrect API key: {key}.", status=401, code="invalid_api_key")
            require(request.content_type == "application/json", "Expected application/json.", status=415)
            body = parse(raw)
            require(body.get("stream") is True, "This stand-in only streams.")
            if api == "messages":
                messages = self._account.accept(body, request.headers)
            else:
                messages = accept(api, body, provider=self.provider, issued=self._issued)
            require(self.sees_images or not any(m.images for m in messages), "This model takes no images.")
        except Refusal as refusal:
            refusal.request = raw
            self.refusals.append(refusal)
            return web.json_response(self._error_body(api, refusal), status=refusal.status)
        if self._canned:
            return await self._canned.popleft()(request)

        text, calls = await self._think(messages)
        written = len(text) + sum(len(call.name + call.arguments) for call in calls)
        usage = self.usage or (len(raw) // 4, written // 4 + 1)
        if api == "messages":
            return await send_events(request, self._message_events(body, text, calls, usage))
        if api == "responses":
            served = {"x-ms-served-model": AZURE_MODEL} if self.provider == "azure" else {}
            return await send_events(request, self._response_events(text, calls, usage), headers=served)
        wants_usage = body.get("stream_options", {}).get("include_usage")
        return await send_events(request, self._chat_chunks(text, calls, usage if wants_usage else None))

    def _error_body(self, api, refusal):
        if api == "messages":
            return anthropic.error_body(anthropic.ERROR_TYPES.get(refusal.status, "api_error"), str(refusal))
        if self.provider == "openrouter":
            metadata = {"raw": json.dumps(refusal.body), "provider_name": "Upstream"}
            return {
                "error": {"message": "Provider returned error", "code": refusal.status, "metadata": metadata}
            }
        return refusal.body

    async def _think(self, messages):
        try:
            answer = self.brain(messages)
            answer = await answer if inspect.isawaitable(answer) else answer
            parts = answer if isinstance(answer, list) else [answer]
            assert all(isinstance(part, str | Call) for part in parts), f"The brain returned {answer!r}."
        except Exception as crash:
            self._crashes.append(crash)
            raise web.HTTPInternalServerError from crash
        return "".join(p for p in parts if isinstance(p, str)), [p for p in parts if isinstance(p, Call)]

    def _issue(self, sequel=None):
        blob = secrets.token_urlsafe(24)
        self._issued[blob] = sequel
        return blob

    def _chat_chunks(self, text, calls, usage):
        yield chunk({"role": "assistant", "content": ""}) | (
            {"model": AZURE_MODEL} if self.provider == "azure" else {}
        )
        if self.provider == "openrouter":
            yield from (chunk({"reasoning_details": [detail]}) for detail in self._details(calls))
        if self.provider in ("deepseek", "kimi"):
            yield from (chunk({"reasoning_content": piece}) for piece in pieces("Let me think about that."))
        yield from (chunk({"content": piece}) for piece in pieces(text))
        for index, call in enumerate(calls):
            yield from (chunk({"tool_calls": [part]}) for part in self._call_parts(index, call))
        yield chunk({}, "tool_calls" if calls and self.provider != "gemini" else "stop")
        if usage:
            total = sum(usage) + (THINKING_TOKENS if self.provider == "gemini" else 0)
            counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": total}
            yield {"choices": [], "usage": counts}
        yield "[DONE]"

    def _details(self, calls):
        block = {"type": "reasoning.text", "index": 0}
        yield from (block | {"text": piece} for piece in pieces(anthropic.THOUGHT))
        yield block | {"signature": self._issue({"id": anthropic.THOUGHT})}
        if calls:
            yield {
                "type": "reasoning.encrypted",
                "index": 0,
                "id": f"{calls[0].name}:0",
                "data": self._issue(),
            }

    def _message_events(self, body, text, calls, usage):
        blocks = self._account.thinking(body) if self.reasoning else []
        blocks += [anthropic.text_block(text)] if text else []
        blocks += [anthropic.use_block(call.name, call.arguments) for call in calls]
        counts = {"input_tokens": usage[0]} if self.usage else self._account.input_usage(body)
        reason = "tool_use" if calls else "end_turn"
        return anthropic.message_events(blocks, reason, usage=counts, output_tokens=usage[1], split=pieces)

    def _call_parts(self, index, call):
        if self.provider == "gemini":
            signed = {} if index else {"extra_content": {"google": {"thought_signature": self._issue()}}}
            yield {"id": "", "function": {"name": call.name, "arguments": call.arguments}, **signed}
            return
        call_id = f"{call.name}:{index}" if self.provider in ("kimi", "openrouter") else new_id("call")
        yield {"index": index, "id": call_id, "type": "function", "function": {"name": call.name}}
        yield from ({"index": index, "function": {"arguments": piece}} for piece in pieces(call.arguments))

    def _response_events(self, text, calls, usage):
        items = [output_call(call.name, call.arguments) for call in calls]
        if text.strip():
            items.insert(0, output_message(text, phase="commentary" if calls else "final_answer"))
        if self.reasoning:
            blob = self._issue(items[0] if items else None)
            items.insert(
                0, {"type": "reasoning", "id": new_id("rs"), "summary": [], "encrypted_content": blob}
            )
        for event in response_events(items, usage={"input_tokens": usage[0], "output_tokens": usage[1]}):
            yield event
            if event["type"] == "response.output_item.added" and event["item"]["type"] == "message":
                yield from ({"type": "response.output_text.delta", "delta": piece} for piece in pieces(text))


def new_id(prefix):
    return f"{prefix}_{secrets.token_hex(12)}"


def pieces(text):
    size = max(5, len(text) // 20)
    return [text[start : start + size] for start in range(0, len(text), size)]


def chunk(delta, finish_reason=None):
    choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
    return {"object": "chat.completion.chunk", "choices": [choice]}


def output_message(text, **extra):
    content = [{"type": "output_text", "text": text, "annotations": []}]
    return {"type": "message", "id": new_id("msg"), "role": "assistant", "content": content, **extra}


def output_call(name, arguments):
    ids = {"id": new_id("fc"), "call_id": new_id("call")}
    return {"type": "function_call", **ids, "name": name, "arguments": arguments}


def response_events(items, *, status="completed", **response):
    """The events of a Responses stream. As on OpenAI, only an item's `done` copy has all its reasoning."""
    partial = [
        item | {"encrypted_content": "partial"} if item.get("encrypted_content") else item for item in items
    ]
    events = [{"type": "response.created", "response": {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        events.append({"type": "response.output_item.added", "output_index": index, "item": partial[index]})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    return [
        *events,
        {"type": f"response.{status}", "response": {"status": status, "output": partial, **response}},
    ]


async def send_events(request, events, *, hang_up=False, headers=None):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream", **(headers or {})})
    await response.prepare(request)
    for event in events:
        if isinstance(event, asyncio.Event):
            await event.wait()
            continue
        name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
        await response.write(
            f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
        )
    if hang_up:
        request.transport.close()
    return response
