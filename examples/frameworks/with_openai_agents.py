"""Answer the interruptions of the OpenAI Agents SDK through Sayso."""

import asyncio
import json

from agents import Agent, Runner, RunState

from sayso.client import Client


async def resume(agent: Agent, state: RunState, run_id: str, sayso: Client, policies: dict[str, str]):
    """Ask about each paused call, and run on to the next pause or the end."""
    turn = state.to_json()["current_turn"]

    async def decide(index, call):
        verdict = await sayso.ask(
            call.name,
            details=json.loads(call.arguments or "{}"),
            policy=policies[call.name],
            editable=False,
            key=f"{run_id}:{turn}:{index}:{call.call_id}",
        )
        if verdict:
            state.approve(call)
        else:
            state.reject(call, rejection_message=f"The request was {verdict.status}. {verdict.text}")

    await asyncio.gather(*(decide(*each) for each in enumerate(state.get_interruptions())))
    return await Runner.run(agent, state)
