"""An event loop on which time passes only when nothing else can happen, and always in the same order."""

import asyncio
import contextvars
import itertools
import selectors

OWNER = contextvars.ContextVar("owner", default=None)
"""The simulated process that is running."""


class _NeverWaits(selectors.SelectSelector):
    now = 0.0

    def select(self, timeout=None):
        assert timeout is not None, "Every task is waiting, and no timer is set."
        self.now += timeout
        return []


class _Task(asyncio.Task):
    """Hashed by its number and not by its address, so that sets of tasks keep their order."""

    def __new__(cls, coroutine, *, loop, **options):
        task = super().__new__(cls)
        task.number, task.owner = next(loop.numbers), OWNER.get()
        return task

    def __hash__(self):
        return self.number


class VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self):
        self._waiting = _NeverWaits()
        super().__init__(self._waiting)
        self.numbers = itertools.count()
        self.set_task_factory(lambda loop, coroutine, **options: _Task(coroutine, loop=loop, **options))

    def time(self):
        return self._waiting.now

    def run_in_executor(self, executor, function, *arguments):
        """Run it at once, since a real thread would finish at no set moment."""
        future = self.create_future()
        try:
            future.set_result(function(*arguments))
        except Exception as error:
            future.set_exception(error)
        return future
