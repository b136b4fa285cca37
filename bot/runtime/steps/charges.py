"""Work out what a call would count towards each of its tool's limits."""

import json
import unicodedata
from collections import Counter
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from sayso.core.text import digest, well_formed
from sayso.runtime.ledgers import Charge
from sayso.runtime.steps.invocation import Invocation
from sayso.tools.durations import duration
from sayso.tools.limit import Limit, as_amount
from sayso.tools.titles import one_line
from sayso.tools.user_code import innermost, signature_of

_KEY_CHARS = 60


async def charges_of(invocation: Invocation, call_id: str) -> list[Charge]:
    approval, alike = invocation.tool.approval, Counter[str]()
    charges = []
    for limit in approval.limits if approval else ():
        # A count must survive a deployment, so only lambdas that look alike are told apart by their order.
        parts = (_named(part) if callable(part) else str(part) for part in (limit.of, limit.key))
        name = json.dumps([invocation.tool.name, limit.hard, duration(limit.per).total_seconds(), *parts])
        alike[name] += callable(limit.of) or callable(limit.key)
        charges.append(await _charge(invocation, limit, f"{name}{alike[name]}", call_id))
    return charges


def _named(callback: Callable[..., Any]) -> str:
    name = getattr(innermost(callback), "__name__", type(callback).__name__)
    return f"{name}({', '.join(signature_of(callback).parameters)})"


async def _charge(invocation: Invocation, limit: Limit, name: str, call_id: str) -> Charge:
    amount, key = None, ""
    try:
        key = "" if limit.key is None else _as_text(await _read(invocation, limit.key))
        amount = Decimal(1) if limit.of is None else as_amount(await _read(invocation, limit.of))
    except Exception as error:
        invocation.log_error(error, source="a limit")
    label = f"{limit.key} " if isinstance(limit.key, str) else ""
    return Charge(
        ledger=digest(well_formed(name + _folded(key))),
        # With the amount, since a call that is edited after an attempt is another use.
        call=digest(f"{invocation.journal.thread.id} {call_id} {amount}")[:16],
        amount=amount,
        most=as_amount(limit.most) or Decimal(),
        per=duration(limit.per),
        hard=limit.hard,
        unit="" if limit.of is None else f"in {limit.of if isinstance(limit.of, str) else 'total'}",
        scope=f"for {label}{one_line(invocation.redact(key), _KEY_CHARS)}".strip() if limit.key else "",
    )


async def _read(invocation: Invocation, source: str | Callable[..., Any]) -> Any:
    """Return a callback's answer, or the argument at a path such as `order.total`."""
    if callable(source):
        return await invocation.run_callback(source)
    value: Any = {**invocation.tool.bound, **invocation.action.arguments, **invocation.values}
    for part in source.split("."):
        value = value.get(part) if isinstance(value, Mapping) else value and getattr(value, part)
    return value


def _as_text(key: object) -> str:
    plain = to_jsonable_python(key, fallback=str)
    plain = int(plain) if isinstance(plain, float) and plain.is_integer() else plain
    return plain if isinstance(plain, str) else json.dumps(plain, sort_keys=True, ensure_ascii=False)


def _folded(key: str) -> str:
    """Make "Acme" and "acme " one key, or a model could find fresh room by spelling it another way."""
    shown = (character for character in unicodedata.normalize("NFKC", key) if character.isprintable())
    return "".join("".join(shown).casefold().split())
