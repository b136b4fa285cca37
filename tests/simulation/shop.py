"""The app under test, and the shop that its tools act on. The shop keeps its own account of what happened."""

import asyncio
from collections import Counter
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sayso import (
    Agent,
    Approval,
    Bot,
    Budget,
    Context,
    Happened,
    Limit,
    NotHappened,
    Pending,
    Pipeline,
    ToolError,
    tool,
)
from sayso.tools.tool import Toolset
from tests.simulation.clock import OWNER
from tests.simulation.process import hazard

FREE_UP_TO = 10
STEPS = 5
WINDOW = timedelta(days=1)
UNASKED_FOR_A_CUSTOMER = 10
HARD_LIMIT = 30
TRIP = ("book", "grant", "charge")
"""The stages of the pipeline."""


def customer_of(order):
    return order % 2


@dataclass
class Attempt:
    """One time that a tool's function was entered."""

    tool: str
    order: int
    amount: int
    thread: str
    approvers: tuple[str, ...]
    at: int
    began: datetime
    reviewed: datetime | None
    """When its process last asked for a limit's key. The limit was charged between then and `began`."""
    during_halt: bool
    declined: bool = False
    ended: datetime | None = None
    raised: datetime | None = None


@dataclass(frozen=True)
class Effect:
    tool: str
    order: int
    amount: int
    thread: str
    at: int
    attempt: Attempt


class Server(Toolset):
    """As with MCP, a worker that starts while the server is dead never learns its tools."""

    name = "server"

    def __init__(self, tools):
        self.tools = tools

    def open(self, *, taken):
        return nullcontext(self)


@tool(read_only=True, public=True)
async def lookup(order: int, amount: int) -> str:
    """Read."""
    await hazard("while reading", ConnectionError)
    return f"found {order}"


class Shop:
    def __init__(self, world):
        self.attempts, self.effects, self.denials = [], [], Counter()
        self.tickets, self.exports = {}, []
        """What strangers wrote, by order, and each read that sent data out, as an order and a time."""
        self._world, self._keys, self._reviews = world, set(), {}
        dice = world.dice
        self.undo_after = timedelta(seconds=dice.choice([10, 7200]))
        self.stops_on_failure = dice.random() < 0.3
        self._batches_wires, self._revokes_by_key = dice.random() < 0.5, dice.random() < 0.3

    async def _act(self, name, ctx, order, amount, *, key=None, declines=0):
        """Do something in the shop. `declines` is the chance that the shop refuses."""
        world = self._world
        attempt = Attempt(
            name,
            order,
            amount,
            ctx.thread_id,
            approvers=tuple(person.id for person in ctx.approvers),
            at=world.tick(),
            began=world.now(),
            reviewed=self._reviews.get((OWNER.get(), order)),
            during_halt=world.is_halted,
        )
        self.attempts.append(attempt)
        try:
            await hazard("before the effect", ConnectionError)
            if key not in self._keys:
                if world.dice.random() < declines:
                    attempt.declined = True
                    raise ToolError("The shop said no.")
                self._keys |= {key} - {None}
                self.effects.append(Effect(name, order, amount, ctx.thread_id, world.tick(), attempt))
            await asyncio.sleep(world.dice.choice([0, 0, 0, 1, 8, 25]))
            await hazard("after the effect", ConnectionError)
        except ConnectionError:
            attempt.raised = world.now()
            raise
        attempt.ended = world.now()
        return "done"

    def _tool(self, name, *, declines=0, **options):
        """Return a tool that acts, with no way to tell afterwards."""

        async def act(ctx: Context, order: int, amount: int) -> str:
            return await self._act(name, ctx, order, amount, declines=declines)

        act.__name__ = name
        return tool(targets=["order"], **options)(act)

    def bot(self, quorum, wanted):
        """Return the app. Tools are slow to make, so it has only the groups that are `wanted`."""

        async def is_large(amount):
            return amount > FREE_UP_TO

        policy = Approval(
            when=is_large, by=["@leads"], quorum=quorum, editable=["amount"], expires="2d", remind="1d"
        )
        tools, self.server = [], Server([])
        for group, names in (
            (self._plain_tools, {"refund"}),
            (self._tools_with_policies, {"payout", "wire"}),
            (self._undoable_tools, {"grant", "trip"}),
            (self._reading_tools, {"ticket"}),
        ):
            tools += group(policy) if names & {*wanted} else ()
        budget = Budget(steps=STEPS)
        options = {"stop_on_failure": self.stops_on_failure, "hand_to": ["@leads"] * self._world.has_desk}
        return Bot(Agent("shop", tools=[lookup, *tools], budget=budget, **options))

    def _plain_tools(self, policy):
        async def find_parcel(order):
            await hazard("before reconciling", ConnectionError)
            if any(effect.order == order for effect in self.effects):
                return Happened("done")
            self.denials[order] += 1
            return NotHappened()

        @tool(approval=policy, idempotent=True)
        async def credit(ctx: Context, order: int, amount: int) -> str:
            """Act, through a service that honours the key."""
            return await self._act("credit", ctx, order, amount, key=ctx.idempotency_key)

        @tool(approval=policy, reconcile=find_parcel)
        async def ship(ctx: Context, order: int, amount: int) -> str:
            """Act, in a way that can be looked up."""
            return await self._act("ship", ctx, order, amount)

        @tool(approval=policy)
        async def build(ctx: Context, order: int, amount: int) -> Pending:
            """Start a job that calls back."""
            self._world.call_back_later(ctx.callback_url)
            await self._act("build", ctx, order, amount)
            return Pending(expires="1h")

        self.server, refund = Server([credit, ship]), self._tool("refund", approval=policy)
        return [refund, self.server, build, Agent("clerk", tools=[refund])]

    def _reading_tools(self, policy):
        @tool(read_only=True, public=True, untrusted=True)
        async def ticket(order: int, amount: int) -> str:
            """Read what a stranger wrote."""
            await hazard("while reading", ConnectionError)
            return self.tickets[order]

        @tool(read_only=True, targets=["order"])
        async def export(order: int, amount: int) -> str:
            """Read, and send data out by doing so."""
            self.exports.append((order, self._world.tick()))
            await hazard("while reading", ConnectionError)
            return "sent"

        return [ticket, export]

    def _tools_with_policies(self, policy):
        async def customer(order):
            self._reviews[OWNER.get(), order] = self._world.now()
            return customer_of(order)

        limits = [
            Limit(UNASKED_FOR_A_CUSTOMER, of="amount", per=WINDOW, key=customer),
            Limit(HARD_LIMIT, of="amount", per=WINDOW, hard=True),
        ]
        second = Approval(when=policy.when, by=["@leads"], expires="2d")
        also = {"then": [second], "batch": True} if self._world.is_combined else {}
        return [
            self._tool("payout", declines=0.1, approval=replace(policy, limits=limits, **also)),
            self._tool("wire", approval=replace(policy, then=[second], batch=self._batches_wires)),
            self._tool("rebate", approval=replace(policy, batch=True)),
        ]

    def _undoable_tools(self, policy):
        async def cancel(ctx, order, amount):
            return await self._act("undo book", ctx, order, amount, declines=0.1)

        @tool(idempotent=self._revokes_by_key)
        async def revoke(ctx: Context, order: int, amount: int) -> str:
            key = ctx.idempotency_key if self._revokes_by_key else None
            return await self._act("undo grant", ctx, order, amount, key=key, declines=0.15)

        timed = {"undo": revoke, "undo_after": self.undo_after}
        book = self._tool("book", approval=policy, undo=cancel)
        grant = self._tool("grant", declines=0.1, approval=policy, title="Grant {order}", **timed)
        charge = self._tool("charge", declines=0.6, approval=policy)
        return [book, grant, Pipeline("trip", stages=[book, grant, charge], undo=True)]
