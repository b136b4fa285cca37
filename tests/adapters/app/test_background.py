"""Jobs that go on while a process serves."""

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
