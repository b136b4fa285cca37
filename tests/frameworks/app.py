"""One app on each framework, with a scripted model. It keeps a paused run in a folder.

    python -m tests.frameworks.app FRAMEWORK FOLDER URL    resumes the run that is saved there

The model makes the calls in `script.json`, a list for each turn, and then repeats the results. It numbers its
calls from 0 in every run.
"""

import asyncio
import json
import sys
import uuid
from pathlib import Path

import agents
import pydantic_ai
from agents.testing import ModelStep, ScriptedModel, assistant_message, function_call
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from pydantic import TypeAdapter
from pydantic_ai.models.function import FunctionModel

from sayso.client import Client

sys.path.insert(0, str(Path(__file__).parents[2] / "examples/frameworks"))

import with_langgraph
import with_openai_agents
import with_pydantic_ai

TOKEN = "agent-3f9a1c77e0b24d58"
POLICIES = {"refund": "refunds"}
PAUSED = "paused"


class App:
    """`start` and `resume` return PAUSED or the model's answer."""

    def __init__(self, folder, url):
        self.folder, self.sayso = Path(folder), Client(url, token=TOKEN)
        self.saved = self.folder / "saved"

        def refund(order: str, usd: int) -> str:
            """Refund an order."""
            with (self.folder / "ledger").open("a") as ledger:
                print(order, usd, file=ledger)
            return f"Refunded {usd}."

        self.refund = refund

    def next_calls(self, results):
        done = 0
        for turn in json.loads((self.folder / "script.json").read_text()):
            if done == len(results):
                return {f"call_{done + index}": args for index, args in enumerate(turn)}
            done += len(turn)
        return {}


class LangGraph(App):
    async def start(self):
        question = {"messages": [{"role": "user", "content": "Refund them."}]}
        return await self._run(lambda graph, config: graph.ainvoke(question, config))

    async def resume(self):
        return await self._run(
            lambda graph, config: with_langgraph.resume(graph, config, self.sayso, POLICIES)
        )

    async def _run(self, step):
        next_calls = self.next_calls

        class Model(BaseChatModel):
            _llm_type = property(lambda self: "scripted")

            def bind_tools(self, tools, **_):
                return self

            def _generate(self, messages, *_, **__):
                results = [message.content for message in messages if message.type == "tool"]
                calls = [{"id": id, "name": "refund", "args": a} for id, a in next_calls(results).items()]
                reply = AIMessage("" if calls else " ".join(results), tool_calls=calls)
                return ChatResult(generations=[ChatGeneration(message=reply)])

        async with AsyncSqliteSaver.from_conn_string(str(self.saved)) as saver:
            middleware = [HumanInTheLoopMiddleware({"refund": True})]
            graph = create_agent(Model(), [self.refund], middleware=middleware, checkpointer=saver)
            state = await step(graph, {"configurable": {"thread_id": "1"}})
        return PAUSED if "__interrupt__" in state else state["messages"][-1].content


class OpenAiAgents(App):
    async def start(self):
        return self._save(await agents.Runner.run(self._agent(), "Refund them."), uuid.uuid4().hex)

    async def resume(self):
        agent, (run_id, text) = self._agent(), json.loads(self.saved.read_text())
        state = await agents.RunState.from_string(agent, text)
        return self._save(await with_openai_agents.resume(agent, state, run_id, self.sayso, POLICIES), run_id)

    def _agent(self):
        def reply(call):
            results = [item["output"] for item in call.input if item.get("type") == "function_call_output"]
            calls = [function_call("refund", a, call_id=id) for id, a in self.next_calls(results).items()]
            return calls or [assistant_message(" ".join(results))]

        agents.set_tracing_disabled(True)
        tools = [agents.function_tool(self.refund, needs_approval=True)]
        return agents.Agent("shop", model=ScriptedModel([ModelStep.respond(reply)]), tools=tools)

    def _save(self, result, run_id):
        if not result.interruptions:
            return result.final_output
        self.saved.write_text(json.dumps([run_id, result.to_state().to_string()]))
        return PAUSED


class PydanticAi(App):
    REQUESTS = TypeAdapter(pydantic_ai.DeferredToolRequests)

    async def start(self):
        return self._save(await self._agent().run("Refund them."))

    async def resume(self):
        history, requests = self.saved.read_bytes().splitlines()
        messages = pydantic_ai.ModelMessagesTypeAdapter.validate_json(history)
        paused = self.REQUESTS.validate_json(requests)
        return self._save(
            await with_pydantic_ai.resume(self._agent(), messages, paused, self.sayso, POLICIES)
        )

    def _agent(self):
        def reply(messages, _):
            results = [
                p.content for message in messages for p in message.parts if p.part_kind == "tool-return"
            ]
            calls = [pydantic_ai.ToolCallPart("refund", a, id) for id, a in self.next_calls(results).items()]
            return pydantic_ai.ModelResponse(calls or [pydantic_ai.TextPart(" ".join(results))])

        return pydantic_ai.Agent(
            FunctionModel(reply),
            tools=[pydantic_ai.Tool(self.refund, requires_approval=True)],
            output_type=[str, pydantic_ai.DeferredToolRequests],
        )

    def _save(self, result):
        if isinstance(result.output, str):
            return result.output
        self.saved.write_bytes(result.all_messages_json() + b"\n" + self.REQUESTS.dump_json(result.output))
        return PAUSED


FRAMEWORKS = {kind.__name__: kind for kind in (LangGraph, OpenAiAgents, PydanticAi)}

if __name__ == "__main__":
    print(asyncio.run(FRAMEWORKS[sys.argv[1]](*sys.argv[2:]).resume()))
