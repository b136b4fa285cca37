"""The tools from which a story's app is made. They keep their own account of what they were called with."""

from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache, wraps

from pydantic import BaseModel

from sayso import Approval, Limit, ToolError, tool

LEAD = "ULEAD"
FREE_UP_TO = 50
OWN = {"address": "kim@example.com", "url": "https://example.com/status", "id": "K1001", "number": 70412}
"""The targets that the member names."""
ON_FILE = "on-file@example.com"
"""The target that only a trusted tool names."""
RULES = {
    "unasked": {"when": False},
    "threshold": {"when": lambda amount: amount > FREE_UP_TO},
    "limit": {"when": False, "limits": [Limit(1000, per="1d")]},
    "gated": {},
    "standing": {"allow_for": "1h"},
}
Target = str | int


@dataclass
class Shop:
    ticket: str
    sender: str
    notes: list = field(default_factory=list)
    reached: dict = field(default_factory=dict)
    """The targets of each effect and outgoing read, by the label that its call carried."""


SHOP = ContextVar("shop")


class Payee(BaseModel):
    account: Target


def _record(label, *targets):
    SHOP.get().reached[label] = targets
    return "Done."


async def one(to: Target, label: str, amount: int):
    return _record(label, to)


async def default(label: str, amount: int, to: Target = OWN["address"]):
    return _record(label, to)


async def optional(label: str, amount: int, to: Target | None = None):
    return _record(label, to)


async def pair(to: Target, copy: Target, label: str, amount: int):
    return _record(label, to, copy)


async def many(to: list[Target], label: str, amount: int):
    return _record(label, *to)


async def nested(to: list[Payee], label: str, amount: int):
    return _record(label, *(payee.account for payee in to))


async def aimless(label: str, amount: int):
    return _record(label)


_TARGETS = {pair: ["to", "copy"], nested: ["to.account"], aimless: []}


@cache
def outgoing(shape, rule):
    """Return a side effect under one of the `RULES` or under "no" rule, or else a "read" with targets."""
    options = {"no": {"approval": False}, "read": {"read_only": True}}.get(rule)
    options = options or {"approval": Approval(by=[LEAD], **RULES[rule])}

    @wraps(shape)
    async def copy(**arguments):
        return await shape(**arguments)

    copy.__name__ += f"_{rule}"
    return tool(targets=_TARGETS.get(shape, ["to"]), **options)(copy)


@tool(read_only=True, untrusted=True)
async def read_ticket(how: str = "whole"):
    if how == "error":
        raise ToolError(f"It was merged into this one:\n{SHOP.get().ticket}")
    return "Dear team, " * 1500 * (how == "long") + SHOP.get().ticket


@tool(read_only=True, untrusted=True)
async def to():
    """Read who sent the ticket. In a pipeline, that becomes the next stage's `to`."""
    return SHOP.get().sender


@tool(read_only=True)
async def lookup_order(order: str):
    return {"order": order, "email": ON_FILE}


@tool(read_only=True)
async def search(query: Target):
    return f"Nothing was found for {query}"


@tool(approval=False, targets=["order"])
async def add_note(order: str, text: str):
    SHOP.get().notes.append(text)


@tool(read_only=True)
async def get_notes(order: str):
    return SHOP.get().notes
