"""What a channel may show of work in progress. None of it is in the log, and nothing depends on it."""

from abc import ABC, abstractmethod

from sayso.core.thread import Thread


class Screen:
    """One thread, for as long as a worker holds it. This one shows nothing.

    Only `rest` may wait, and no method may raise: a subclass does its sending in a task of its own.
    """

    def show(self, thread: Thread) -> None:
        """The thread has changed. The first call comes as the worker takes it up, perhaps after a crash."""

    def words(self, attempt: str, text: str) -> None:
        """More of what a model call is writing. If it is kept, an `Answer` with that `attempt` follows."""

    def progress(self, call: str, text: str) -> None:
        """What a running tool says of itself."""

    async def rest(self) -> None:
        """The worker means to leave: close what is open. After late news, `show` is called again."""


class Live(ABC):
    """An adapter that has screens."""

    @abstractmethod
    def screen(self, thread_id: str) -> Screen: ...
