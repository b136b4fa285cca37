"""DBOS with no agent framework: a loop around the `openai` SDK, whose model calls and tools are steps."""

from functools import partial

from dbos import DBOS
from openai import AsyncOpenAI

from benchmarks import job
from benchmarks.contestants.bare_sdk import TOOLS, result_of
from benchmarks.contestants.workflows import approval, launched, stops

client = AsyncOpenAI()
run_tool = DBOS.step()(result_of)


@DBOS.step()
async def call_model(messages: list[dict]) -> dict:
    reply = await client.chat.completions.create(model=job.MODEL, messages=messages, tools=TOOLS)
    return reply.choices[0].message.model_dump(exclude_none=True)


@DBOS.workflow()
async def converse(thread: str, text: str) -> str:
    messages = [{"role": "system", "content": job.PROMPT}, {"role": "user", "content": text}]
    while "tool_calls" in (message := await call_model(messages)):
        if message["tool_calls"][0]["function"]["name"] == "grant_coupon":
            await approval(thread)
        messages += [message, await run_tool(message)]
    stops[thread].put_nowait(job.ANSWER)
    return message["content"]


contestant = partial(launched, converse)
