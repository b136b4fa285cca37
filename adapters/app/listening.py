"""Note in the store that a process takes events in, so that `sayso doctor --live` need not listen too."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager

from sayso.adapters.app.background import Turn, repeating
from sayso.adapters.app.settings import Settings
from sayso.adapters.http.server import Http
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import Jobs

_JOB = "listening"
_LASTS_SECONDS = 30


@asynccontextmanager
async def heartbeat(runtime: Runtime, settings: Settings, http: Http | None) -> AsyncIterator[None]:
    async with AsyncExitStack() as stack:
        if http:
            turn = Turn(runtime.store, _JOB, seconds=_LASTS_SECONDS)
            await stack.enter_async_context(turn)
            beats = repeating(runtime, "The heartbeat", turn.take, pause=_LASTS_SECONDS / 3)
            await stack.enter_async_context(beats)
        yield


async def is_anyone_listening(store: Jobs) -> bool:
    turn = Turn(store, _JOB, seconds=1)
    async with turn:
        return not await turn.take()
