"""The log of what operators have done to the whole deployment. It is sealed as a thread's log is."""

from contextlib import suppress
from itertools import count

from sayso.core.people import Person
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import OPERATIONS
from sayso.store.damage import Damaged
from sayso.store.overfilling import even_if_full
from sayso.store.protocol import Store
from sayso.store.seals import Operation, OperationKind

LOG_ID = "operations"
"""Its id in the signed record. Every thread's has a colon."""


async def record(runtime: Runtime, action: OperationKind, by: Person, via: str, detail: str = "") -> None:
    operation = Operation(at=runtime.now(), action=action, by=by, via=via, detail=detail)
    with even_if_full():
        last = max(filter(str.isdecimal, await OPERATIONS.all(runtime.store)), default=0)
        for number in count(int(last) + 1):
            with suppress(Damaged):  # A damaged entry keeps its number.
                if await OPERATIONS.at(f"{number:09}").create(runtime.store, operation):
                    return


async def read(store: Store) -> list[Operation]:
    return list((await OPERATIONS.all(store)).values())
