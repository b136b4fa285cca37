"""Remember look-ups for a while, and let those that run together share one call to Slack."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")

FRESH_SECONDS = 60
_MOST_REMEMBERED = 10_000


class Cache:
    def __init__(self) -> None:
        self._answers: dict[str, tuple[float, Any]] = {}
        self._running: dict[str, asyncio.Future[Any]] = {}

    async def get(
        self,
        key: str,
        look_up: Callable[[], Awaitable[T]],
        *,
        seconds: float = FRESH_SECONDS,
        usable: Callable[[T], bool] = bool,
    ) -> T:
        """Return a cached answer that is younger than `seconds` and `usable`, or else look one up.

        By default a miss is not usable, because whoever is fixing one will try again at once.
        """
        if key in self._answers:
            when, answer = self._answers[key]
            if time.monotonic() - when < seconds and usable(answer):
                remembered: T = answer
                return remembered
        if key not in self._running:
            self._running[key] = asyncio.ensure_future(look_up())
            self._running[key].add_done_callback(partial(self._ended, key))
        # A caller that stops waiting must not cancel it for the others.
        found: T = await asyncio.shield(self._running[key])
        return found

    def last(self, key: str) -> Any:
        """Return the latest answer, however old, or None."""
        return self._answers.get(key, (0, None))[1]

    def _ended(self, key: str, look_up: asyncio.Future[Any]) -> None:
        del self._running[key]
        if look_up.cancelled() or look_up.exception():
            return
        self._answers.pop(key, None)
        self._answers[key] = time.monotonic(), look_up.result()
        if len(self._answers) > _MOST_REMEMBERED:
            del self._answers[next(iter(self._answers))]
