"""A Chat Completions endpoint that plays the job. It prints its URL, and serves until it is stopped.

It keeps no state: a reply follows from the history that was sent. So whoever drops history never finishes.
"""

import asyncio
import json
import re
import secrets
import socket
from typing import Any

from aiohttp import web

from benchmarks import job

Json = dict[str, Any]
_ASKED = re.compile(r"(Give|Check|Think) (a|\d+) \w+ for order ([\w-]+)\.")
_SUMMARY = {"role": "assistant", "content": "Many orders were late, and some got a coupon. " * 40}


async def next_message(messages: list[Json]) -> Json:
    results = 0
    for message in reversed(messages):
        if message["role"] == "user" and (asked := _ASKED.search(str(message["content"]))):
            break
        results += message["role"] == "tool"
    verb, number, order = asked.groups()
    if verb == "Think":
        await asyncio.sleep(int(number))
    elif results < (int(number) if verb == "Check" else 1):
        return _call("lookup_order", order_id=f"{order}-{results}")
    elif verb == "Give" and results == 1:
        return _call("grant_coupon", order_id=order, amount=25)
    return {"role": "assistant", "content": f"{job.ANSWER} {order}."}


def _call(name: str, **arguments: object) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    call = {"id": f"call_{secrets.token_hex(12)}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def complete(request: web.Request) -> web.Response:
    raw = await request.read()
    body = json.loads(raw)
    message = await next_message(body["messages"]) if body.get("tools") else _SUMMARY
    finish = "tool_calls" if "tool_calls" in message else "stop"
    usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": 20, "total_tokens": len(raw) // 4 + 20}
    head = {"id": f"chatcmpl-{secrets.token_hex(12)}", "created": 1, "model": body["model"]}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response(head | {"object": "chat.completion", "choices": [choice], "usage": usage})
    for index, call in enumerate(message.get("tool_calls", ())):
        call["index"] = index
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps(head | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks]
    text = "".join(f"data: {event}\n\n" for event in (*events, "[DONE]"))
    return web.Response(text=text, content_type="text/event-stream")


if __name__ == "__main__":
    app = web.Application(client_max_size=2**26)
    app.router.add_post("/v1/chat/completions", complete)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, backlog=2048, access_log=None, print=None)
