"""Start the schedules and webhooks in one process."""

from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from functools import partial

from sayso.adapters.app.background import repeating
from sayso.adapters.app.schedules import Scheduler
from sayso.adapters.app.settings import Settings
from sayso.adapters.http import webhooks
from sayso.adapters.http.server import Http
from sayso.agent import Bot
from sayso.errors import SetupError
from sayso.runtime.runtime import Runtime
from sayso.triggers import Trigger, destination


def triggers_of(bot: Bot) -> list[Trigger]:
    return [*bot.schedules, *bot.webhooks]


def require_channel(trigger: Trigger, adapters: Collection[str]) -> None:
    place = destination(trigger)
    if place and place.adapter not in adapters:
        remedy = "set up Slack" if place.adapter == "slack" else f"add {place.adapter} to Bot(adapters=)"
        raise SetupError(f"{trigger.name} posts to {trigger.post_to}: {remedy}, or leave post_to out.")


@asynccontextmanager
async def triggers(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    for trigger in triggers_of(runtime.bot):
        require_channel(trigger, runtime.adapters)
    if http and runtime.bot.webhooks:
        http.app.router.add_post(webhooks.ROUTE, partial(webhooks.serve, runtime, settings))
    if not runtime.bot.schedules:
        yield
        return
    async with repeating(runtime, "Firing the schedules", Scheduler(runtime).tick, pause=1):
        yield
