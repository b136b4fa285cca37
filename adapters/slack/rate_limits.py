"""Slack's rate limits belong to the workspace, so all workers keep to them together, through the store."""

import secrets
import time
from contextlib import suppress
from datetime import datetime, timedelta
from typing import NamedTuple

from sayso.core.events import UnreadableEvent
from sayso.store.catalogue import SLACK_HOLDS
from sayso.store.protocol import Store, StoreUnavailable


class Allowance(NamedTuple):
    calls: int
    per_channel: int
    seconds: int


ALLOWANCES = {
    "chat.startStream": Allowance(8, 5, 30),  # Slack allows 20 a minute.
    "chat.appendStream": Allowance(15, 10, 10),  # 100.
    "agents.sessions.setStatus": Allowance(24, 16, 60),  # 50, and each of these needs another to end it.
}


class Holds:
    """Slack's Retry-After times, shared through the store so that every worker waits."""

    def __init__(self, store: Store | None) -> None:
        self._store = store
        self._until: dict[str, float] = {}

    async def seconds_left(self, method: str, channel: str | None = None) -> float:
        key = _key(method, channel)
        if self._until.get(key, 0) <= time.time():
            self._until.pop(key, None)
            with suppress(StoreUnavailable, UnreadableEvent):
                if self._store and (shared := await SLACK_HOLDS.at(key).get(self._store)):
                    self._until[key] = shared
        return max(0, self._until.get(key, 0) - time.time())

    async def begin(self, method: str, channel: str | None, seconds: float) -> None:
        key, until = _key(method, channel), time.time() + seconds
        self._until[key] = until
        with suppress(StoreUnavailable):
            if self._store:
                await SLACK_HOLDS.at(key).put(self._store, until)


def _key(method: str, channel: str | None) -> str:
    """Return what a limit applies to: a channel for posting, and otherwise the method."""
    return f"{method}:{channel if method == 'chat.postMessage' else ''}"


async def may_call(store: Store, method: str, channel: str, now: datetime) -> bool:
    """Take one call from the allowance. A channel past its own share takes nothing from the others."""
    calls, per_channel, seconds = ALLOWANCES[method]
    window = f"slack:{method}:{now.timestamp() // seconds:.0f}"
    for name, most in ((channel, per_channel), ("all", calls)):
        (taken,) = await store.count(
            window, secrets.token_hex(8), {name: 1}, keep=timedelta(seconds=2 * seconds)
        )
        if taken > most:
            return False
    return True
