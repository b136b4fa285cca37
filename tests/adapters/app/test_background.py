"""Jobs that go on while a process serves."""

from contextlib import AsyncExitStack
from types import SimpleNamespace

from sayso import Agent, Bot
from sayso.adapters.app.background import heartbeat, is_anyone_listening
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import open_runtime
from sayso.adapters.http.server import Http


async def test_a_process_is_known_to_listen_from_its_first_moment(tmp_path):
    settings = Settings.read({"SAYSO_DATA": str(tmp_path), "OPENAI_API_KEY": "key"})
    async with (
        open_runtime(Bot(Agent("helper")), settings, serving=True) as runtime,
        heartbeat(runtime, settings, Http(runtime, settings)),
    ):
        assert await is_anyone_listening(runtime.store)


async def test_a_process_that_starts_just_as_someone_asks_is_known_to_listen(tmp_path):
    settings = Settings.read({"SAYSO_DATA": str(tmp_path), "OPENAI_API_KEY": "key"})
    async with open_runtime(Bot(Agent("helper")), settings, serving=True) as runtime, AsyncExitStack() as bot:

        async def hold_and_then_start(job, owner, *, seconds):
            held = await runtime.store.hold(job, owner, seconds=seconds)
            await bot.enter_async_context(heartbeat(runtime, settings, Http(runtime, settings)))
            return held

        assert not await is_anyone_listening(SimpleNamespace(hold=hold_and_then_start))
        assert await is_anyone_listening(runtime.store)
