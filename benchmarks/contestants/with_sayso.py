"""Sayso's runtime, worker, model client and store, wired as `sayso run` wires them.

The peers have no channel, so this one only hands back what it is sent.
"""

import asyncio
import os
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from benchmarks.app import APPROVER, agent
from benchmarks.contestants.protocol import NOTHING_TO_APPROVE, WAITING
from sayso import Bot
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import dispatch, open_runtime
from sayso.channels.protocol import DetailedPost, Post
from sayso.core.approvals.requests import Request
from sayso.core.events import HumanResponse, MessageReceived
from sayso.core.people import Place
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.testing.channel import Channel, person


class Sayso(Channel):
    def __init__(self, runtime: Runtime, worker: Worker) -> None:
        super().__init__()
        self._runtime, self._worker = runtime, worker
        self._cards: dict[str, Request] = {}
        self._stops: defaultdict[str, asyncio.Queue[str]] = defaultdict(asyncio.Queue)

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        name = Place.of(post.log).thread
        if not post.card:
            self._stops[name].put_nowait(post.text if post.markdown else NOTHING_TO_APPROVE)
        elif not post.replaces:
            self._cards[name] = post.card.request
            self._stops[name].put_nowait(WAITING)
        return f"chat:{post.delivery}"

    async def start(self, thread: str, text: str) -> str:
        await self._runtime.receive(
            self._place(thread).id, MessageReceived(author=person("UASKER"), text=text)
        )
        return await self._stop(thread)

    async def approve(self, thread: str) -> str:
        request, place = self._cards[thread], self._place(thread)
        click = HumanResponse(
            author=person(APPROVER),
            request=request.id,
            revision=request.revision,
            decision="approve",
            reply_to=place,
        )
        await self._runtime.receive(place.id, click)
        return await self._stop(thread)

    async def recover(self, thread: str) -> str:
        """The worker's sweep finds the thread by itself."""
        return await self._stop(thread)

    async def _stop(self, thread: str) -> str:
        """Not before the worker has let the thread go, so that a resume must read it from the store."""
        outcome = await self._stops[thread].get()
        while visit := self._worker._visits.get(self._place(thread).id):
            await asyncio.wait([visit[1]])
        return outcome

    def _place(self, thread: str) -> Place:
        return Place(adapter=self.name, channel="chat", thread=thread)


@asynccontextmanager
async def contestant() -> AsyncIterator[Sayso]:
    settings = Settings.read(os.environ)
    async with open_runtime(Bot(agent), settings, serving=True) as runtime:
        worker = Worker(runtime)
        sayso = runtime.adapters[Sayso.name] = Sayso(runtime, worker)
        async with dispatch(runtime, settings, worker):
            yield sayso
