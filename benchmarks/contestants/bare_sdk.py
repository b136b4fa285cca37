"""The floor: a loop around the `openai` SDK that saves its messages when it stops, and promises nothing."""

import json
from contextlib import nullcontext

from openai import AsyncOpenAI

from benchmarks import job
from benchmarks.contestants.protocol import NOTHING_TO_APPROVE, WAITING
from benchmarks.contestants.states import States

PARAMETERS = {
    job.lookup_order: {"order_id": {"type": "string"}},
    job.grant_coupon: {"order_id": {"type": "string"}, "amount": {"type": "integer"}},
}
TOOLS = [
    {
        "type": "function",
        "function": {
            "name": function.__name__,
            "description": function.__doc__,
            "parameters": {"type": "object", "properties": properties, "required": list(properties)},
        },
    }
    for function, properties in PARAMETERS.items()
]


class BareSdk:
    def __init__(self) -> None:
        self._client, self._states = AsyncOpenAI(), States()

    async def start(self, thread: str, text: str) -> str:
        messages = [{"role": "system", "content": job.PROMPT}, {"role": "user", "content": text}]
        return await self._run(thread, messages)

    async def approve(self, thread: str) -> str:
        messages = json.loads(self._states.load(thread))
        if "tool_calls" not in messages[-1]:
            return NOTHING_TO_APPROVE
        return await self._run(thread, [*messages, await result_of(messages[-1])])

    recover = approve

    async def _run(self, thread: str, messages: list[dict]) -> str:
        while True:
            reply = await self._client.chat.completions.create(
                model=job.MODEL, messages=messages, tools=TOOLS
            )
            message = reply.choices[0].message
            messages.append(message.model_dump(exclude_none=True))
            if not message.tool_calls or message.tool_calls[0].function.name == "grant_coupon":
                self._states.save(thread, json.dumps(messages).encode())
                return message.content or WAITING
            messages.append(await result_of(messages[-1]))


async def result_of(message: dict) -> dict:
    [call] = message["tool_calls"]
    result = await getattr(job, call["function"]["name"])(**json.loads(call["function"]["arguments"]))
    return {"role": "tool", "tool_call_id": call["id"], "content": result}


def contestant() -> nullcontext[BareSdk]:
    return nullcontext(BareSdk())
