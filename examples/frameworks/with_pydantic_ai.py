"""Answer Pydantic AI's deferred tool calls through Sayso."""

import asyncio

from pydantic_ai import Agent, DeferredToolRequests, ToolApproved, ToolDenied

from sayso.client import Client


async def resume(
    agent: Agent, messages, paused: DeferredToolRequests, sayso: Client, policies: dict[str, str]
):
    """Ask about each paused call, and run on to the next pause or the end."""

    async def decide(call):
        args = call.args_as_dict()
        key = f"{messages[-1].run_id}:{call.tool_call_id}"
        verdict = await sayso.ask(call.tool_name, details=args, policy=policies[call.tool_name], key=key)
        if not verdict:
            return call.tool_call_id, ToolDenied(f"The request was {verdict.status}. {verdict.text}")
        return call.tool_call_id, ToolApproved(override_args=args | verdict.changes)

    approvals = dict(await asyncio.gather(*map(decide, paused.approvals)))
    results = paused.build_results(approvals=approvals)
    return await agent.run(message_history=messages, deferred_tool_results=results)
