"""A small bot on the real runtime, for the adapters' contract to talk to through a stand-in."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from itertools import count
from typing import Any, cast

from sayso.agent import Agent, Bot
from sayso.core.context.messages import Message
from sayso.core.events import Event
from sayso.core.people import Person
from sayso.runtime.limits import Limits
from sayso.runtime.runtime import Runtime
from sayso.runtime.worker import Worker
from sayso.store.protocol import Appended, Store, StoreUnavailable
from sayso.testing.script import Call, Line, ScriptedModel
from sayso.testing.stand_in import Shown, StandIn
from sayso.tools.approval import Approval
from sayso.tools.tool import tool

_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.01


def _script(messages: Sequence[Message]) -> Line:
    """Pays on "pay MEMO APPROVER", and answers anything else with all that it has been told."""
    said = [message.text.splitlines()[-1] for message in messages if message.role == "user"]
    if messages[-1].role == "tool" or messages[-1].text.startswith("[Result"):
        return "Finished"
    match said[-1].split():
        case ["pay", memo, approver]:
            return Call("pay", memo=memo, approver=approver.replace("(at)", "@"))
        case _:
            return f"Heard {' then '.join(said)}"


async def _no_turns() -> int:
    return 0


class Rehearsal:
    def __init__(self, store: Store, stand_in: StandIn) -> None:
        self.stand_in = stand_in
        self.paid: list[str] = []
        self._store, self._store_is_down = store, False
        self._ahead, self._ids = timedelta(), count(1)

        @tool(approval=Approval(by=lambda approver: approver))
        async def pay(memo: str, approver: str) -> None:
            self.paid.append(memo)

        model = ScriptedModel(_script, _no_turns)
        self.runtime = Runtime(
            bot=Bot(Agent("contract", tools=[pay])),
            model_for=lambda agent: model,
            store=cast(Store, self),
            limits=Limits(),
            redact=lambda text: text,
            now=lambda: datetime.now(UTC) + self._ahead,
        )
        self._worker = Worker(self.runtime)

    def __getattr__(self, name: str) -> Any:
        """As the runtime's store, pass on everything but `append`."""
        return getattr(self._store, name)

    async def append(self, thread_id: str, events: Sequence[Event], *, expect: int | None = None) -> Appended:
        if self._store_is_down:
            raise StoreUnavailable("The contract has taken the store down.")
        return await self._store.append(thread_id, events, expect=expect)

    @contextmanager
    def store_down(self) -> Iterator[None]:
        self._store_is_down = True
        try:
            yield
        finally:
            self._store_is_down = False

    def new_id(self) -> str:
        return f"contract{next(self._ids)}"

    async def say(self, person: Person, text: str, *, thread: str = "") -> str:
        """Gives the thread."""
        id = self.new_id()
        if not await self.stand_in.say(person, text, id=id, thread=thread or id):
            raise AssertionError(f"{text!r} was not acknowledged")
        return thread or id

    async def settle(self, *, seconds: float = 0) -> None:
        """Move the clock on, and do all that is due."""
        self._ahead += timedelta(seconds=seconds)
        while await self._worker.sweep():
            await self._worker.idle()

    def seen(self, person: Person, text: str) -> list[Shown]:
        return [shown for shown in self.stand_in.shown(person) if text in shown[1]]

    async def sees(self, person: Person, text: str) -> Shown:
        await self.until(lambda: self.seen(person, text), f"{person.name} never saw {text!r}")
        return self.seen(person, text)[-1]

    async def until(self, condition: Callable[[], object], otherwise: str) -> None:
        """A platform may hand an event over some time after it happened."""
        for _ in range(round(_PATIENCE_SECONDS / _POLL_SECONDS)):
            await self.settle()
            if condition():
                return
            await asyncio.sleep(_POLL_SECONDS)
        raise AssertionError(otherwise)
