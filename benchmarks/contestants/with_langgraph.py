"""LangGraph through `create_agent`, with its approval middleware and a SQLite or Postgres checkpointer."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Annotated

from langchain.agents import AgentState, create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_openai import ChatOpenAI
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.graph.message import _messages_delta_reducer
from langgraph.types import Command
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool

from benchmarks import job
from benchmarks.contestants.protocol import WAITING


class DeltaState(AgentState):
    """In beta: a checkpoint holds what is new, and not the whole history. Its docs name this reducer."""

    messages: Annotated[list, DeltaChannel(_messages_delta_reducer)]


class LangGraph:
    def __init__(self, saver: BaseCheckpointSaver, *, deltas: bool) -> None:
        self._graph = create_agent(
            ChatOpenAI(model=job.MODEL, use_responses_api=False),
            tools=[job.lookup_order, job.grant_coupon],
            system_prompt=job.PROMPT,
            middleware=[HumanInTheLoopMiddleware({"grant_coupon": True})],
            state_schema=DeltaState if deltas else None,
            checkpointer=saver,
        )

    async def start(self, thread: str, text: str) -> str:
        return await self._run(thread, {"messages": [{"role": "user", "content": text}]})

    async def approve(self, thread: str) -> str:
        return await self._run(thread, Command(resume={"decisions": [{"type": "approve"}]}))

    async def recover(self, thread: str) -> str:
        return await self._run(thread, None)

    async def _run(self, thread: str, given: object) -> str:
        config = {"configurable": {"thread_id": thread}, "recursion_limit": 10_000}
        state = await self._graph.ainvoke(given, config, durability="sync")
        return WAITING if "__interrupt__" in state else state["messages"][-1].content


@asynccontextmanager
async def _postgres_saver(url: str) -> AsyncIterator[AsyncPostgresSaver]:
    options = {"autocommit": True, "prepare_threshold": 0, "row_factory": dict_row}
    async with AsyncConnectionPool(url, max_size=20, kwargs=options, open=False) as pool:
        saver = AsyncPostgresSaver(pool)
        await saver.setup()
        yield saver


@asynccontextmanager
async def contestant(*options: str) -> AsyncIterator[LangGraph]:
    url = os.environ.get("BENCH_POSTGRES_URL")
    async with _postgres_saver(url) if url else AsyncSqliteSaver.from_conn_string("checkpoints.db") as saver:
        yield LangGraph(saver, deltas="deltas" in options)
