"""Compare the SDK's `create()` with Sayso's way of sending one more step of a long thread.

Both go through the real SDK to a transport that answers at once, so only the client's own work is timed.
Run: python benchmarks/model_request.py
"""

import asyncio
import json
from statistics import median
from time import perf_counter

import httpx2
import openai

from sayso.core.context.messages import Message, Setup, ToolCall, ToolSpec
from sayso.models.formats import FORMATS, encode

STEPS = 400
ROUNDS = 30
SCHEMA = {"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]}
TOOL = ToolSpec(name="lookup_order", description="Find an order by its id.", parameters=SCHEMA)


def step(number):
    call = ToolCall(id=f"call{number:05}", name=TOOL.name, arguments=json.dumps({"order_id": f"A{number}"}))
    result = json.dumps({"id": f"A{number}", "status": "late", "note": "The parcel is at the depot. " * 8})
    return [
        Message(role="assistant", text="", calls=(call,)),
        Message(role="tool", text=result, call_id=call.id),
    ]


async def measure(api):
    """The median milliseconds for `create()` and for Sayso, and the request's size."""
    sent = []

    def answer(request):
        sent.append(request.content)
        return httpx2.Response(
            200, headers={"content-type": "text/event-stream"}, content=b"data: [DONE]\n\n"
        )

    setup = Setup(model="any", api=api, system="You help with late orders.", tools=(TOOL,))
    history = [Message(role="user", text="Check every order.")]
    history += [message for number in range(STEPS - 1) for message in step(number)]
    arguments = json.loads(encode(setup, history + step(STEPS)))
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(answer))
    client = openai.AsyncOpenAI(api_key="none", base_url="http://127.0.0.1/v1", http_client=http)

    def with_create():
        return (client.chat.completions if api == "chat" else client.responses).create(**arguments)

    def with_post():
        body = encode(setup, history + step(STEPS))  # The last step is new each time, as in a real run.
        streamed = {"stream": True, "stream_cls": openai.AsyncStream[object]}
        return client.post(FORMATS[api].PATH, cast_to=object, content=body, **streamed)

    async with client:
        rounds = [(await timed(with_create), await timed(with_post)) for _ in range(ROUNDS)]
    assert json.loads(sent[-2]) == json.loads(sent[-1]), "The two must send the same request."
    return *map(median, zip(*rounds, strict=True)), len(sent[-1])


async def timed(send):
    start = perf_counter()
    async for _ in await send():
        pass
    return (perf_counter() - start) * 1000


async def main():
    for api in ("chat", "responses"):
        create, ours, size = await measure(api)
        times = f"create() {create:.1f} ms, Sayso {ours:.1f} ms, ratio {create / ours:.1f}"
        print(f"{api}: {STEPS} steps, {size / 1000:.0f} kB: {times}")


if __name__ == "__main__":
    asyncio.run(main())
