"""A worker process that can die, stall or lose a reply wherever it waits for the outside world."""

import asyncio
import contextvars
from functools import partial

from sayso.channels.protocol import ChannelError, ChatAdapter, Directory, Searchable, Visibility
from sayso.models.protocol import ModelError
from sayso.runtime.limits import Limits
from sayso.runtime.resolved_agent import Resources
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import StoreUnavailable
from tests.simulation.clock import OWNER

LEASE = 6
SWEEP_SECONDS = (2, 6)
LIMITS = Limits(lease=LEASE, tool_timeout=20, model_timeout=20)


async def hazard(moment, error=None):
    """Pass a point at which the running process can come to harm. `error` is how a failure shows there."""
    await OWNER.get().pass_through(moment, error)


class Remote:
    """A service as a process sees it: either the request or its reply can be lost."""

    def __init__(self, service, lost_request, lost_reply):
        self._service, self._errors = service, (lost_request, lost_reply)

    def __getattr__(self, name):
        found = getattr(self._service, name)
        return partial(self._call, found) if callable(found) else found

    async def _call(self, method, *arguments, **options):
        moment = method.__name__
        if moment == "append":
            moment = f"append {arguments[1][0].type}"
        await hazard(f"before {moment}", self._errors[0])
        result = await method(*arguments, **options)
        await hazard(f"after {moment}", self._errors[1])
        return result


class RemoteChat(ChatAdapter, Directory, Searchable):
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(self, chat, *errors):
        self.name, self._remote = chat.name, Remote(chat, *errors)

    async def identify(self, event, approvers):
        return await self._remote.identify(event, approvers)

    async def audience(self, place, message):
        return Visibility()

    async def contacts(self, policy, place):
        return await self._remote.contacts(policy, place)

    async def find(self, post):
        return await self._remote.find(post)

    async def send(self, post):
        return await self._remote.send(post)


class Process:
    def __init__(self, world):
        self._deployment = world
        self._dead = False
        self._stalled_until = 0
        self._context = contextvars.copy_context()
        self._context.run(OWNER.set, self)
        gone, outage = partial(StoreUnavailable, "injected"), partial(ModelError, "outage", "injected")
        lost = partial(ChannelError, "not_sent", "injected"), partial(ChannelError, "unclear", "injected")
        model, server = Remote(world.model, outage, outage), world.shop.server
        self.runtime = Runtime(
            bot=world.bot,
            model_for=lambda agent: model,
            store=Remote(world.store, gone, gone),
            limits=LIMITS,
            redact=lambda text: text,
            approvers=("@leads",),
            adapters={chat.name: RemoteChat(chat, *lost) for chat in world.chats},
            resources=Resources(toolsets={} if world.dead == "server" else {id(server): server}),
            now=world.now,
            hint=world.hint,
        )
        self._worker = Worker(self.runtime)
        self.start(self._sweep())

    def start(self, work):
        return self._context.copy().run(asyncio.create_task, work)

    def offer(self, thread_id):
        if not self._dead:
            self._context.copy().run(self._worker.offer, thread_id)

    async def _sweep(self):
        while True:
            await self.runtime.retry_store(self._worker.sweep)
            await asyncio.sleep(self._deployment.dice.uniform(*SWEEP_SECONDS))

    async def pass_through(self, moment, error):
        world, clock = self._deployment, asyncio.get_running_loop().time
        fault = None if self._dead else world.fault_at(moment)
        if fault == "crash":
            self.crash()
        elif fault == "stall":
            self._stalled_until = clock() + world.dice.uniform(0.5, 5) * LEASE
        elif fault == "delay":
            await asyncio.sleep(world.dice.uniform(0, 0.3))
        while clock() < self._stalled_until:
            await asyncio.sleep(self._stalled_until - clock() + 0.001)
        if self._dead:  # Also for `finally` blocks, which a real kill would not run.
            raise asyncio.CancelledError
        if fault == "loss" and error:
            raise error()

    def crash(self):
        if not self._dead:
            self.kill()
            self._deployment.replace(self)

    def kill(self):
        self._dead = self.runtime.stopping = True
        for task in sorted(asyncio.all_tasks(), key=hash):
            if task.owner is self:
                task.cancel()
