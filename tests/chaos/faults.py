"""What goes wrong. Each method waits until its fault can begin, and leaves it running beside the others."""

import asyncio

from tests.support.mail_sink import HANG_UP

_SLACK_METHODS = (
    *("chat.postMessage", "chat.postMessage", "chat.update", "conversations.replies"),
    *("chat.startStream", "chat.stopStream", "agents.sessions.setStatus", "views.open"),
)
_IN_A_ROW = 3


class Faults:
    def __init__(self, world, group, random):
        self._deployment, self._group, self._random = world, group, random
        self._store_is_well = asyncio.Lock()

    async def kill(self):
        (await self._deployment.fleet.victim(self._random)).kill()

    async def stall(self):
        victim = await self._deployment.fleet.victim(self._random)
        victim.stalled = True
        self._group.create_task(victim.stall(self._deployment.options.lease * self._random.uniform(1.2, 2)))

    async def store_restart(self):
        await self._upset_store(self._deployment.store.restart)

    async def failover(self):
        await self._upset_store(self._deployment.store.fail_over, lag=self._deployment.options.lag)

    async def full_store(self):
        await self._upset_store(self._deployment.store.fill)

    async def _upset_store(self, fault, **options):
        await self._store_is_well.acquire()
        task = self._group.create_task(fault(self._random, **options))
        task.add_done_callback(lambda _: self._store_is_well.release())

    async def slack_429(self):
        self._deployment.slack.rate_limit(self._random.choice(_SLACK_METHODS), retry_after=2)

    async def slack_5xx(self):
        slack = self._deployment.slack
        slack.fail(self._random.choice(_SLACK_METHODS), "internal_error", times=_IN_A_ROW)
        slack.down = True
        asyncio.get_running_loop().call_later(1, setattr, slack, "down", False)

    async def slack_lost_reply(self):
        self._deployment.slack.lose_reply(self._random.choice(_SLACK_METHODS), times=_IN_A_ROW)

    async def model_429(self):
        error = {"error": {"message": "Rate limit reached.", "code": "rate_limit_exceeded"}}
        self._deployment.model.fail(429, error, times=_IN_A_ROW, headers={"Retry-After": "2"})

    async def model_500(self):
        error = {"error": {"message": "The server had an error.", "type": "server_error"}}
        self._deployment.model.fail(500, error, times=_IN_A_ROW)

    async def smtp_451(self):
        self._deployment.sink.data_replies.append("451 Try again later")

    async def smtp_lost_reply(self):
        self._deployment.sink.data_replies.append(HANG_UP)
