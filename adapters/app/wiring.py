"""The one module that puts a store, a model, channels and workers together."""

import asyncio
import os
import signal
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Literal

from sayso.adapters.app.background import heartbeat, pruning_job, relabelling_job, repeating, retention_job
from sayso.adapters.app.channels import Service, channels_in, own_channels
from sayso.adapters.app.models import endpoint, require_models, usable_fallback
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.signing import checkpoint_job, sealing
from sayso.adapters.app.stores import open_store, require_encryption, signer_of
from sayso.adapters.app.telemetry.startup import telemetry
from sayso.adapters.app.triggers import Scheduler, require_channel, triggers_of
from sayso.adapters.http import webhooks
from sayso.adapters.http.server import Http
from sayso.agent import Bot
from sayso.errors import SetupError
from sayso.models.protocol import ModelClient
from sayso.runtime.direct import Direct
from sayso.runtime.fallback import Fallback
from sayso.runtime.redact import Redactor
from sayso.runtime.resolved_agent import open_resources
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.worker import Worker
from sayso.triggers import secrets_of

Role = Literal["all", "web", "worker"]


@asynccontextmanager
async def open_runtime(
    bot: Bot,
    settings: Settings,
    *,
    model: ModelClient | None = None,
    serving: bool = False,
    working: bool = True,
) -> AsyncIterator[Runtime]:
    """A runtime with no channel yet. `model` takes the place of the one in the settings."""
    if working or serving:
        require_encryption(bot, settings)
    async with AsyncExitStack() as stack:
        store = await stack.enter_async_context(open_store(settings, serving=serving))
        endpoints = {} if model else {name: endpoint(agent, settings) for name, agent in bot.agents.items()}
        fallback_model = None if model else usable_fallback(settings)
        for each in filter(None, (*endpoints.values(), fallback_model)):
            stack.push_async_callback(each.close)
            if working and bot.needs_model and each.is_set_up:
                await asyncio.to_thread(each.warm_up)
        has_admin = bool(settings.admin_token) and settings.admin_votes
        direct = Direct(has_admin=has_admin, has_sign_in=bool(settings.oidc_issuer))
        credentials = [*bot.model_secrets, *(caller.token for caller in bot.callers)]
        credentials += (secret for hook in bot.webhooks for secret in secrets_of(hook))
        runtime = Runtime(
            bot=bot,
            model_for=lambda agent: model or endpoints[agent.name],
            fallback=Fallback(fallback_model),
            store=store,
            public_url=settings.server_url,
            adapters={Direct.name: direct},
            limits=settings,
            approvers=settings.approvers,
            admin_votes=settings.admin_votes,
            redact=Redactor(os.environ, credentials),
            signer=signer_of(settings),
            resources=await stack.enter_async_context(
                open_resources(bot, store, settings.server_url, working=working, limits=settings)
            ),
        )
        await stack.enter_async_context(sealing(runtime, settings))
        yield runtime


def services() -> list[Service]:
    """Return what starts after the channels, which it may post to. Each does nothing unless it is set up."""
    from sayso.adapters.http.api.request_events import request_events
    from sayso.adapters.http.api.routes import api
    from sayso.adapters.http.console.mcp_sign_in import mcp_sign_in
    from sayso.adapters.http.console.routes import console

    jobs = [retention_job, pruning_job, relabelling_job, checkpoint_job, heartbeat]
    return [own_channels, telemetry, api, request_events, triggers, console, mcp_sign_in, *jobs]


async def serve(
    bot: Bot,
    settings: Settings,
    *,
    role: Role = "all",
    model: ModelClient | None = None,
    on_ready: Callable[[], None] = lambda: None,
) -> None:
    """Serve every configured channel until SIGTERM or Ctrl-C."""
    listening, working = role != "worker", role != "web"
    channels = channels_in(settings, listening=listening, bot=bot)
    if working and bot.needs_model and not model:
        require_models(bot, settings)
    if role != "all" and settings.store == "SQLite":
        raise SetupError(
            f"--role {role} needs a store that processes share: "
            "set REDIS_URL or SAYSO_DATABASE_URL, or leave --role out."
        )

    stop = _stop_signal()
    # Unwound in reverse: stop listening, finish the work in hand, and only then close what that work uses.
    async with AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(
            open_runtime(bot, settings, model=model, serving=True, working=working)
        )
        http = Http(runtime, settings)
        for service in (*channels, *services()):
            routes = http if listening or service is telemetry else None
            await stack.enter_async_context(service(runtime, settings, routes))
        await stack.enter_async_context(dispatch(runtime, settings, Worker(runtime) if working else None))
        await _listen(stack, http, settings, optional=not listening)
        store = f"SQLite in {settings.data}" if settings.store == "SQLite" else settings.store
        uses = f"model: {runtime.model_for(bot.agent).name}; " if bot.needs_model else ""
        on_ready()
        log.info("%s is up (role: %s; %sstore: %s).", bot.agent.name, role, uses, store)
        await stop.wait()
        runtime.stopping = True
        log.info("Stopping once the actions in flight have finished. Signal again to stop at once.")


@asynccontextmanager
async def dispatch(runtime: Runtime, settings: Settings, worker: Worker | None) -> AsyncIterator[None]:
    """Bring due threads to the workers, and keep this process's own at work if it has one."""
    async with AsyncExitStack() as stack:
        if settings.store == "Postgres":
            from sayso.runtime.notifications import notifications

            runtime.hint = await stack.enter_async_context(notifications(runtime, worker))
        elif settings.redis_url:
            from sayso.runtime.docket import hints

            runtime.hint = await stack.enter_async_context(hints(settings.redis_url, runtime, worker))
        elif worker:
            runtime.hint = worker.offer
        if worker:
            stack.push_async_callback(worker.drain)
            stack.callback(runtime.spawn(worker.sweep_forever()).cancel)
        yield


@asynccontextmanager
async def triggers(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    for trigger in triggers_of(runtime.bot):
        require_channel(trigger, runtime.adapters)
    if http and runtime.bot.webhooks:
        http.app.router.add_post(webhooks.ROUTE, webhooks.Webhooks(runtime, settings).serve)
    if not runtime.bot.schedules:
        yield
        return
    async with repeating(runtime, "Firing the schedules", Scheduler(runtime).tick, pause=1):
        yield


async def _listen(stack: AsyncExitStack, http: Http, settings: Settings, *, optional: bool) -> None:
    """Start the HTTP server. That is `optional` for a worker, whose port a web process may already have."""
    if optional and "port" not in settings.model_fields_set:
        return
    try:
        await stack.enter_async_context(http.serving())
    except SetupError as error:
        if not optional:
            raise
        log.warning("This worker serves no health routes or metrics. %s", error)


def _stop_signal() -> asyncio.Event:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal() -> None:
        if stop.is_set():
            os._exit(1)
        stop.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        with suppress(NotImplementedError):  # Windows
            loop.add_signal_handler(number, on_signal)
    return stop
