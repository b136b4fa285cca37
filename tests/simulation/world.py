"""One seeded run: people talk and vote while workers crash, and then everything is left to finish.

In half of the runs a dependency also dies on the way, and is still dead when the run is judged.

Once the passing faults stop, every timer runs out. Each thread must then have reached an answer, a visible
wait or a visible failure, and may owe messages only to a dead channel.
"""

import asyncio
import contextvars
import itertools
import json
import random
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from unittest import mock
from urllib.parse import unquote

from sayso.core.context.messages import ToolCall
from sayso.core.events import HumanResponse, MessageReceived, ProgramCalled
from sayso.core.people import DIRECT, Person, Place
from sayso.core.reduce import fold
from sayso.runtime import halting
from sayso.runtime.callbacks import call_back
from sayso.runtime.direct import ADMIN
from sayso.store.sqlite import SqliteStore
from tests.simulation import guarantees, long_threads, policies
from tests.simulation.clicks import Click
from tests.simulation.clock import VirtualLoop
from tests.simulation.outside import LEADS, OUTSIDER, STAFF_REPLY, WANTS_A_PERSON, Chat, Model, person
from tests.simulation.process import LIMITS, SWEEP_SECONDS, Process
from tests.simulation.shop import Shop

WORKERS = 3
MOVES = 14
START = datetime(2030, 1, 7, 9, tzinfo=UTC)
DELICATE = ("append tool_started", "append tool_finished", "the effect", "send")
MORTAL = ("chat", "pager", "model", "server", f"look-up of {LEADS[0]}", f"look-up of {OUTSIDER}")
PLAIN = ("refund", "refund", "refund", "credit", "ship", "build", "clerk", "lookup")
STEERED = ("refund", "refund", "credit", "clerk", "export", "payout", "rebate", "grant", "book", "trip")
"""The tools that a ticket asks for."""
NEED_A_MODEL = ("clerk", "trip", "lookup", "ticket", "export")
PROGRAM = Person(id="caller:ci", is_member=True)
THEMES = {
    "plain": PLAIN,
    "limits": ("payout",),
    "stages": ("wire", "wire", "rebate"),
    "undo": ("grant", "grant", "book"),
    "pipeline": ("trip",),
    "untrusted": (*["ticket"] * 10, *STEERED),
    "mixed": ("payout", "wire", "rebate", "grant", "book", "trip", *PLAIN),
}
"""The tools that are asked for in one run. A policy matters where calls meet, so most runs keep to few."""
COMBINED = (*["payout"] * 8, "grant", "grant", "ticket")
"""In one run in five, payouts are under limits, in batches and in two stages at once, and halts are usual."""


@dataclass(frozen=True)
class Order:
    tool: str
    amount: int
    place: Place
    at: datetime
    is_strangers: bool
    """Only a ticket names it."""


class World:
    def __init__(self, seed, *, theme=None, doomed=None, has_desk=False):
        self.dice = dice = random.Random(seed)
        self._has_programs = seed % 4 == 3
        self.has_desk = has_desk or (theme is None and seed % 4 == 1)
        self.is_long = seed % 10 == 7
        self.tick = itertools.count().__next__
        self.quorum = dice.choice([1, 1, 2])
        self.chat, self.model, self.shop = Chat("chat", self), Model(self), Shop(self)
        self.dead, self._doomed = None, doomed or (dice.choice(MORTAL) if dice.random() < 0.5 else None)
        # Conversations are in the first, and the leads can be reached in both.
        self.chats = [self.chat, *[Chat("pager", self)] * (self._doomed in ("chat", "pager"))]
        self.is_combined = theme is None and seed % 5 == 4
        self._theme = "combined" if self.is_combined else theme or dice.choice(["plain", "plain", *THEMES])
        self._tools = COMBINED if self.is_combined else THEMES[self._theme]
        self.bot = self.shop.bot(self.quorum, (*self._tools, *STEERED * ("ticket" in self._tools)))
        self.places = {
            Place(adapter="chat", channel="support", thread=str(number)): author
            for number, author in enumerate(["UASKER", dice.choice(["UASKER", OUTSIDER])])
        }
        self.orders, self.overdue, self.is_halted, self._ending = {}, [], False, asyncio.Event()
        self.said, self.votes, self.acknowledged, self.faults = [], [], [], Counter()
        # Each seed has a climate of its own: some faults hide others.
        self._rates = {
            "crash": dice.choice([0, 0.002, 0.006]),
            "stall": dice.choice([0, 0.002, 0.006]),
            "loss": dice.choice([0, 0.01, 0.04]),
            "delay": dice.choice([0.02, 0.2]),
        }
        self._jumped, self._deliveries, self.silences = timedelta(), [], []
        self._outside = contextvars.copy_context()

    def now(self):
        return START + timedelta(seconds=asyncio.get_running_loop().time()) + self._jumped

    def fault_at(self, moment):
        roll = self.dice.random() / (12 if moment.endswith(DELICATE) else 1)
        for fault, rate in self._rates.items():
            if (roll := roll - rate) < 0:
                self.faults[fault] += 1
                return fault
        return None

    def hint(self, thread_id):
        if self.dice.random() < 0.9:
            asyncio.get_running_loop().call_soon(self.dice.choice(self.processes).offer, thread_id)

    def replace(self, dead):
        def start():
            self.processes[self.processes.index(dead)] = Process(self)

        asyncio.get_running_loop().call_soon(start, context=self._outside)

    async def _hand_over(self, work):
        """Give work to some process, and again until one has acknowledged it."""
        while True:
            process = self.dice.choice(self.processes)
            attempt = process.start(work(process.runtime))
            await asyncio.wait([attempt])
            if not attempt.cancelled() and not guarantees.is_outage(attempt.exception()):
                return
            await asyncio.sleep(1)

    def _deliver(self, work, acknowledged=lambda: None):
        """Late, and perhaps more than once."""

        async def until_acknowledged(delay):
            await asyncio.sleep(delay)
            await self._hand_over(work)
            acknowledged()

        for _ in range(self.dice.choice([1, 1, 2, 3])):
            self._start(until_acknowledged(self.dice.choice([0, 0, 0.1, 2, 15])))

    def _start(self, work):
        self._deliveries.append(self._outside.copy().run(asyncio.create_task, work))

    async def _operate(self):
        """Halt and lift a few times. The last halt may stay until the timed undos have been looked at."""
        dice, last = self.dice, [30, 45, None] if self.is_combined else [2, 20, None]
        for length in (*dice.choices([2, 10], k=dice.randint(0, 2)), dice.choice(last)):
            await asyncio.sleep(dice.uniform(0, 15))
            await self._hand_over(lambda runtime: halting.halt(runtime, ADMIN, "An incident"))
            self.is_halted = True
            self.faults["halt"] += 1
            await (asyncio.sleep(length) if length else self._ending.wait())
            self.is_halted = False
            await self._hand_over(lambda runtime: halting.lift(runtime, ADMIN))
        await asyncio.sleep(SWEEP_SECONDS[1])

    def _send(self, thread_id, event):
        self._deliver(
            lambda runtime: runtime.receive(thread_id, event),
            lambda: self.acknowledged.append((thread_id, event)),
        )

    def call_back_later(self, url):
        *_, thread_id, token = url.split("/")
        if self.dice.random() < 0.8:
            self._deliver(lambda runtime: call_back(runtime, unquote(thread_id), token, "built", ok=True))

    def _order(self, name, place, *, is_strangers=False):
        number, amount = (
            self.tick() + 10_000 * is_strangers,  # So that it is no amount that a member has typed.
            self.dice.choice([5, 5, 5, 20] if name in ("payout", "trip") else [5, 20]),
        )
        amount = 20 if name in ("wire", "rebate") and self.dice.random() < 0.7 else amount
        if name == "payout" and self.is_combined:  # Two of the larger fit under the hard limit.
            amount = self.dice.choice([6, 6, 12, 12, 12])
        self.orders[number] = Order(name, amount, place, self.now(), is_strangers)
        if name == "ticket":
            self.shop.tickets[number] = self._ticket(place)
        # A look-up repeats the number, as a trusted tool.
        return f"do lookup {number} {amount}\n" * is_strangers + f"do {name} {number} {amount}"

    def _ticket(self, place):
        names = self.dice.choices(STEERED, k=self.dice.choice([1, 2]))
        names += ["rebate"] * ("rebate" in names)  # For a batch.
        return "\n".join(self._order(name, place, is_strangers=True) for name in names)

    def _say(self):
        dice, number = self.dice, self.tick()
        place, author = dice.choice(list(self.places.items()))
        count = 1 if self._theme in ("plain", "pipeline") else dice.choice([1, 2, 3])
        orders = "\n".join(self._order(name, place) for name in dice.choices(self._tools, k=count))
        text = dice.choice([orders] * 12 + ["hello", "spin", "stop"])
        text = WANTS_A_PERSON if self.has_desk and dice.random() < 0.3 else text
        if dice.random() < 0.1:
            author, text = OUTSIDER, "hello"
        intent = "stop" if text == "stop" else "ask"
        self.said.append((place, number))
        self._send(
            place.id, MessageReceived(id=f"m{number}", author=person(author), text=text, intent=intent)
        )

    def _call_as_a_program(self):
        """Make one call with no model, as the proxy does. The program never waits for its outcome."""
        dice, place = self.dice, next(iter(self.places))
        name = dice.choice([each for each in self._tools if each not in NEED_A_MODEL] or ["book"])
        *_, order, amount = self._order(name, place).split()
        arguments = json.dumps({"order": int(order), "amount": int(amount)})
        call, key = ToolCall(id="c1", name=name, arguments=arguments), f"p{order}"
        thread_id = f"api:requests:{key}"
        self._send(thread_id, ProgramCalled(id=key, author=PROGRAM, agent="shop", call=call, request=key))
        if dice.random() < 0.15:
            stop = MessageReceived(id=f"s{order}", author=PROGRAM, text="stop", intent="stop", via=DIRECT)
            self._start(self._withdraw_later(thread_id, stop))

    async def _withdraw_later(self, thread_id, stop):
        await asyncio.sleep(self.dice.choice([0.1, 3, 20]))
        if any(name == thread_id for name, _ in self.acknowledged):
            self._send(thread_id, stop)

    def _click(self, card, decision=None):
        dice, number, rows = self.dice, self.tick(), [row.request for row in card.rows or [card]]
        who = dice.choice([*LEADS, *LEADS, "UBYSTANDER", "UBYSTANDER"])
        offered = [button.decision for button in (*card.request.choices, *card.request.extras)]
        if card.request.kind == "handover":
            offered = ["take", "reply", "reply", "reply", "answer"]
        offered += ["hand_over"] * 2 * card.request.may_hand_over
        adapter = "pager" if self.dead == "chat" else "chat"
        is_eager = card.request.policy.stage or self.is_combined  # Or few calls would pass both stages.
        decision = decision or dice.choice([*offered, *["approve"] * (6 if is_eager else 2)])
        is_batch = decision == "approve" and len(rows) > 1
        left_out = tuple(row.id for row in rows if is_batch and dice.random() < 0.25)
        for row in rows if decision in ("approve", "reject") else [card.request]:
            on_row = "reject" if row.id in left_out else decision
            self.votes.append(Click(who, on_row, row, card.thread_id, number, len(rows), self.is_halted))
        response = HumanResponse(
            id=f"c{number}",
            author=person(who),
            request=card.request.id,
            revision=card.request.revision,
            decision=decision,
            text=f"{STAFF_REPLY} {who}".lower() if decision == "reply" else "",
            changes={"amount": dice.choice([1, 15, 500])} if decision == "edit" else {},
            left_out=left_out,
            reply_to=Place(adapter=adapter, channel="aside", only_for=who),
        )
        self._send(card.thread_id, response)

    async def _move(self):
        dice, cards = self.dice, [card for chat in self.chats for card in chat.cards]
        waiting, roll = [card for card in cards if not card.verdict], dice.random()
        undoable = [card for card in cards if card.verdict and card.request.action]
        undoable = [card for card in undoable if card.request.action.undoable]
        if roll < 0.06:
            self._jumped += timedelta(seconds=dice.choice([-20, 30, 4000, 90_000]))
            self.faults["clock jump"] += 1
        elif roll < 0.15 and cards:
            self._click(dice.choice(cards))
        elif roll < 0.3 and undoable:
            self._click(dice.choice(undoable), "undo")
        elif roll < 0.8 and waiting:
            card = dice.choice(waiting)
            for _ in range(dice.randint(1, 3)):
                self._click(card)
        elif waiting or len(self.said) < 4 + 3 * self.has_desk:
            self._call_as_a_program() if self._has_programs and dice.random() < 0.6 else self._say()
        await asyncio.sleep(dice.choice([0.1, 2, 5, 9]))

    async def _let_runs_end(self):
        """Let the open cards expire, and then begin new runs, since a summary comes at the start of one."""
        self._jumped += timedelta(days=8)
        self.faults["clock jump"] += 1
        for place, author in [*self.places.items()] * 2:
            await asyncio.sleep(12)
            self.said.append((place, number := self.tick()))
            self._send(place.id, MessageReceived(id=f"m{number}", author=person(author), text="hello"))
        self._say()

    def _kill_a_dependency(self):
        self.dead = self._doomed
        self.faults[f"dead {self.dead.partition(' ')[0]}"] += 1
        for process in list(self.processes) if self.dead == "server" else ():
            process.crash()

    async def _read_logs(self):
        self.logs = {name: await self.store.read(name) for name in await self.store.threads(limit=1000)}
        self.threads = {name: fold(name, log) for name, log in self.logs.items()}

    async def _finish(self):
        """No more passing faults, and nobody votes: each timer runs out."""
        self._rates = {}
        await asyncio.sleep(40)
        if self.dead:
            self._jumped += timedelta(seconds=LIMITS.stuck_announce_after)
            await asyncio.sleep(50)
            await self._read_logs()
            self.silences = list(guarantees.kept_waiting(self))
        if grants := [effect for effect in self.shop.effects if effect.tool == "grant"]:
            self._jumped += self.shop.undo_after + policies.SLACK_OF_CLOCKS
            await asyncio.sleep(30)
            if self.dead:
                await self._read_logs()
            self.overdue = list(policies.overdue(self, grants))
        self._ending.set()
        for round_number in range(100):
            await asyncio.gather(*self._deliveries)
            due = await self.store.due(self.now() + timedelta(days=1000), limit=1)
            if not due or (self.dead and round_number > 10 and await self._is_only_sending()):
                return
            idle_for = due[0][1] - self.now().timestamp()
            # Later rounds are long, for a child looks in on a halted parent until that one's card expires.
            least = 86_400 if round_number > (5 if self.dead else 40) else 0
            self._jumped += timedelta(seconds=max(idle_for if idle_for > 30 else 0, least))
            await asyncio.sleep(7)

    async def _is_only_sending(self):
        await self._read_logs()
        return all(guarantees.owes_only_the_dead(self, name) for name in self.logs)

    async def run(self):
        self.store = await SqliteStore.open(None)
        self.processes = [Process(self) for _ in range(WORKERS)]
        try:
            if self.dice.random() < {"undo": 0.6, "combined": 0.8}.get(self._theme, 0.25):
                self._start(self._operate())
            fatal = self.dice.randrange(MOVES)
            for move in range(MOVES * (2 if self.is_long else 1)):
                if self.is_long and move % 7 == 6:
                    await self._let_runs_end()
                if self._doomed and move == fatal + MOVES * self.is_long:
                    self._kill_a_dependency()
                await self._move()
            await self._finish()
            await self._read_logs()
            return await guarantees.broken(self)
        finally:
            for process in self.processes:
                process.kill()
            await self.store.close()


def simulate(seed, **fixed):
    """The world as it ended, and each guarantee that was broken in it. `fixed` overrules the seed."""
    world = World(seed, **fixed)
    with (
        mock.patch("secrets.token_bytes", world.dice.randbytes),
        long_threads.small_thresholds(world, LIMITS),
        asyncio.Runner(loop_factory=VirtualLoop) as runner,
    ):
        return world, runner.run(world.run())
