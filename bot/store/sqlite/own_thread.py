"""A thread that runs blocking calls in turn. A call costs a third less than with `run_in_executor`."""

import asyncio
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
_Call = tuple[Callable[[], Any], asyncio.Future[Any]]


class OwnThread:
    def __init__(self, name: str) -> None:
        self._calls: SimpleQueue[_Call | None] = SimpleQueue()
        self._thread = threading.Thread(target=_serve, args=[self._calls], name=name, daemon=True)
        self._thread.start()
        self._end = weakref.finalize(self, self._calls.put, None)

    def run(self, work: Callable[[], T]) -> asyncio.Future[T]:
        if not self._end.alive:
            raise RuntimeError(f"The thread {self._thread.name} has stopped.")
        reply = asyncio.get_running_loop().create_future()
        self._calls.put((work, reply))
        return reply

    def stop(self) -> None:
        self._end()
        self._thread.join()


def _serve(calls: SimpleQueue[_Call | None]) -> None:
    while call := calls.get():
        _answer(*call)
        del call  # It would keep a store that nobody closed, and so this thread, alive.


def _answer(work: Callable[[], Any], reply: asyncio.Future[Any]) -> None:
    if reply.cancelled():
        return
    try:
        settle, outcome = reply.set_result, work()
    except BaseException as error:
        settle, outcome = reply.set_exception, error
    with suppress(RuntimeError):  # The caller's loop has closed.
        reply.get_loop().call_soon_threadsafe(lambda: reply.cancelled() or settle(outcome))
