"""Pydantic AI in a DBOS workflow. Model calls and tools are steps."""

from functools import partial

from dbos import DBOS
from pydantic_ai import DeferredToolRequests, DeferredToolResults
from pydantic_ai.durable_exec.dbos import DBOSDurability

from benchmarks import job
from benchmarks.contestants.with_pydantic_ai import UNLIMITED, build_agent
from benchmarks.contestants.workflows import approval, launched, stops

agent = build_agent(DBOS.step(), capabilities=[DBOSDurability()])


@DBOS.workflow()
async def converse(thread: str, text: str) -> str:
    result = await agent.run(text, usage_limits=UNLIMITED)
    while isinstance(result.output, DeferredToolRequests):
        approved = await approval(thread)
        approvals = {call.tool_call_id: approved for call in result.output.approvals}
        result = await agent.run(
            message_history=result.all_messages(),
            deferred_tool_results=DeferredToolResults(approvals=approvals),
        )
    stops[thread].put_nowait(job.ANSWER)
    return result.output


contestant = partial(launched, converse)
