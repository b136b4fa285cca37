"""Keep the ledgers of the tools' limits, which every thread and worker shares.

An attempt reserves its share by compare-and-set before it is claimed, and gives it back only once it surely
has not happened. So a crash or a doubt can make a limit stricter for one window, and never looser.
"""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from weakref import WeakValueDictionary

from sayso.core.calls.ledger import Ledger
from sayso.core.text import spell_amount, spell_duration
from sayso.runtime.runtime import Runtime, log
from sayso.store.catalogue import LEDGERS
from sayso.store.damage import Damaged

_TURNS: WeakValueDictionary[tuple[int, str], asyncio.Lock] = WeakValueDictionary()
"""One process's calls take turns at a ledger. Fifty that raced would cost over a thousand writes."""


@dataclass(frozen=True, kw_only=True)
class Charge:
    """What one call would count towards one limit."""

    ledger: str
    call: str
    amount: Decimal | None
    """None if it cannot be told. Such a call never fits."""
    most: Decimal
    per: timedelta
    hard: bool
    unit: str
    """What is counted, in words, or "" for calls."""
    scope: str
    """Whose count it is, in words, or "" for everyone's."""

    def window(self, stored: Ledger | None, now: datetime) -> Ledger:
        return (stored or Ledger(per=self.per)).at(now)

    def excess(self, stored: Ledger | None, now: datetime) -> str:
        """Return why the call does not fit, in words for a card, or ""."""
        ledger = self.window(stored, now)
        if self.amount is None:
            return f"This cannot be counted towards {self}: its amount or its key is not usable."
        if ledger.fits(self.call, self.amount, self.most):
            return ""
        more = f", and this is {_spelled(self.amount)} more" if self.unit else ""
        return f"This would exceed {self}: {_spelled(ledger.used)} used{more}."

    def added_to(self, stored: Ledger | None, attempt: str, now: datetime) -> Ledger:
        assert self.amount is not None
        return self.window(stored, now).including(self.call, attempt, self.amount, now)

    def __str__(self) -> str:
        what = self.unit or ("call" if self.most == 1 else "calls")
        period = spell_duration(self.per).removeprefix("1 ")
        words = f"limit of {_spelled(self.most)} {what} per {period} {self.scope}"
        return f"the {'hard ' * self.hard}{words}".strip()


async def excess(runtime: Runtime, charges: Iterable[Charge]) -> str:
    """Return why a call does not fit the first of these limits that it would exceed, or ""."""
    for charge in charges:
        try:
            stored = await runtime.retry_store(partial(LEDGERS.at(charge.ledger).get, runtime.store))
        except Damaged as error:
            log.warning("%s", error)
            return f"The count of {charge} is damaged, so nobody knows how much is used."
        if why := charge.excess(stored, runtime.now()):
            return why
    return ""


async def reserve(runtime: Runtime, charges: Sequence[Charge], attempt: str) -> bool:
    """Count an attempt towards all these limits or, if another call has just taken the room, towards none."""
    # The narrow ones first, so that a call which fails holds no room in a wide one meanwhile.
    # Limits that differ only in `most` share a ledger, where the first to count the call decides.
    ordered = sorted(charges, key=lambda charge: (not charge.scope, charge.most))
    for index, charge in enumerate(ordered):
        async with _TURNS.setdefault((id(runtime), charge.ledger), asyncio.Lock()):
            fitted = await runtime.retry_store(partial(_reserve, runtime, charge, attempt))
        if not fitted:
            await release(runtime, [each.ledger for each in ordered[:index]], attempt)
            return False
    return True


async def _reserve(runtime: Runtime, charge: Charge, attempt: str) -> bool:
    fitted = False

    def charged(stored: Ledger | None) -> Ledger | None:
        nonlocal fitted
        now = runtime.now()
        fitted = not charge.excess(stored, now)
        return charge.added_to(stored, attempt, now) if fitted else stored

    await LEDGERS.at(charge.ledger).update(runtime.store, charged)
    return fitted


async def release(runtime: Runtime, ledgers: Iterable[str], attempt: str) -> None:
    """Give back what an attempt reserved, once it is sure not to have happened."""
    for name in ledgers:
        change = partial(LEDGERS.at(name).update, runtime.store, lambda old: old and old.without(attempt))
        await runtime.retry_store(change)


async def prune(runtime: Runtime) -> None:
    """Delete the ledgers whose window is empty, or there would be one for every key ever seen."""

    def unless_empty(ledger: Ledger | None) -> Ledger | None:
        return ledger if ledger and ledger.at(runtime.now()).uses else None

    for entry in await LEDGERS.entries(runtime.store):
        with suppress(Damaged):  # Deleting a damaged one would start its count again.
            if not unless_empty(await entry.get(runtime.store)):
                await entry.update(runtime.store, unless_empty)


def _spelled(amount: Decimal) -> str:
    return spell_amount(amount.normalize())
