"""Answer the interrupts of LangChain's `HumanInTheLoopMiddleware` through Sayso."""

import asyncio

from langgraph.types import Command

from sayso.client import Client


async def resume(graph, config, sayso: Client, policies: dict[str, str]):
    """Ask about each paused call, and run on to the next pause or the end."""

    async def decide(interrupt, index):
        action = interrupt.value["action_requests"][index]
        name, args = action["name"], action["args"]
        verdict = await sayso.ask(
            name,
            details=args,
            policy=policies[name],
            editable="edit" in interrupt.value["review_configs"][index]["allowed_decisions"],
            key=f"{interrupt.id}:{index}",
        )
        if not verdict:
            return {"type": "reject", "message": f"The request was {verdict.status}. {verdict.text}"}
        if verdict.changes:
            return {"type": "edit", "edited_action": {"name": name, "args": args | verdict.changes}}
        return {"type": "approve"}

    async def answer(interrupt):
        indexes = range(len(interrupt.value["action_requests"]))
        return interrupt.id, {"decisions": await asyncio.gather(*(decide(interrupt, i) for i in indexes))}

    state = await graph.aget_state(config)
    answers = dict(await asyncio.gather(*map(answer, state.interrupts)))
    return await graph.ainvoke(Command(resume=answers) if answers else None, config)
