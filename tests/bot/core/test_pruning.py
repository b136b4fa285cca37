"""A long thread's state stays small, and the worker does just what it would have done with all of it."""

import dataclasses
import random
from collections.abc import Mapping
from itertools import accumulate, count

import pytest
from pydantic import BaseModel

from sayso import Agent, Approval, File, tool
from sayso.core import labels, pruning, steps
from sayso.core.events import ModelStarted, Pruned
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold, reduce
from sayso.records.history import History
from sayso.records.reports.audit import decisions
from sayso.runtime import journal
from sayso.runtime.request_builder import rebuild
from sayso.store import checkpoints, threads
from sayso.store.catalogue import CHECKPOINTS
from sayso.testing import Call, Harness
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, lookup, shop


@pytest.fixture(autouse=True)
def _small(monkeypatch):
    """Let a dozen runs stand for thousands."""
    for name, value in {"_MOST_PAST": 4, "_PAST_KEPT": 1, "_LATEST_KEPT": 2}.items():
        monkeypatch.setattr(pruning, name, value)
    for module in (threads, journal):
        monkeypatch.setattr(module, "PAGE", 16)


class Chat(Harness):
    """Each message is answered after the calls that come with it."""

    def __init__(self, agent):
        self.planned = []
        super().__init__(agent, script=lambda messages: self.planned.pop(0) if self.planned else "OK.")
        self._deployment.limits.context_runs = 4
        self._deployment.limits.messages_per_minute = 10_000

    def ask(self, *calls, text="Go", **options):
        self.planned = list(calls)
        self.say(text, **options)

    def go_on(self, runs=12):
        for _ in range(runs):
            self.ask(LOOKUP)
        assert self.held.remnant

    @property
    def held(self):
        return self._run(threads.recent(self._deployment.store, self._deployment.place.id))


def plain(value):
    """A value in a form that compares by content and by type. The model's entries compare by identity."""
    if dataclasses.is_dataclass(value) or isinstance(value, BaseModel):
        return type(value), plain(vars(value))
    if isinstance(value, Mapping):
        return [(key, plain(each)) for key, each in value.items()]
    return (type(value), [*map(plain, value)]) if isinstance(value, tuple | list) else value


def test_the_state_stops_growing_and_the_reports_stay_whole():
    with Chat(shop()) as h:
        sizes = []
        for _ in range(24):
            h.ask(LOOKUP, BIG)
            h.approve(by=LEAD)
            held = h.held
            parts = (
                held.calls.by_id,
                held.approvals.requests,
                held.outbox,
                held.context.heard,
                held.context.past,
            )
            sizes.append(sum(map(len, parts)) + len(held.context.history))
        assert max(sizes[12:]) <= max(sizes[:12])
        assert len(decisions(History(held.id, h._deployment.events))) == len(h.ran) // 2 == 24


def test_a_visit_reads_only_the_end_of_the_log(monkeypatch):
    with Chat(shop()) as h:
        h.go_on(30)
        folded = []
        monkeypatch.setattr(
            journal, "reduce", lambda thread, event: folded.append(event) or reduce(thread, event)
        )
        h.restart()
        h.ask()
        assert len(h.events) > 300
        assert len(folded) < 32


@pytest.mark.parametrize("seed", [0, 3])
def test_in_any_history_a_pruned_fold_and_a_checkpoint_give_the_steps_of_a_whole_fold(seed):
    dice, amounts = random.Random(seed), count(20)

    def effect(amount):
        if dice.random() < 0.15:
            raise ConnectionError
        return "gave it"

    rule = Approval(when=lambda amount: amount > 10, by=[LEAD], editable=["amount"], batch=seed % 2)
    with Chat(shop(effect, approval=rule, undo=lambda: "undone", undo_after="3h" if seed > 1 else None)) as h:
        for _ in range(32):
            move, calls = dice.random(), [LOOKUP, SMALL, BIG, WITHDRAW, Call("coupon", amount=next(amounts))]
            if h.requests and move < 0.6:
                request = dice.choice(h.requests)
                offered = [*request._request.choices, *request._request.extras]
                h._respond(dice.choice(offered).decision, LEAD, request, changes={"amount": next(amounts)})
            elif move < 0.9:
                h.ask(dice.sample(calls, dice.randint(1, 3)), text=dice.choice(["Go"] * 9 + ["stop"]))
            else:
                h.advance(dice.choice(["2h", "8d"]))
        log, held, store = h._deployment.events, h.held, h._deployment.store
        assert held.remnant
        assert h._run(checkpoints.load(store, held.id))
        assert plain(held) == plain(fold(held.id, log, prunes=True))
        h._run(rebuild(store, held.id, sum(isinstance(event, ModelStarted) for event in log)))

    def lasting(thread):
        return {label for label in labels.labels(thread) if not label.startswith("closed:")}

    folds = (accumulate(log, reduce, initial=fold(held.id, (), prunes=prunes)) for prunes in (False, True))
    for whole, pruned in list(zip(*folds, strict=True))[1:]:
        if (found := next_steps(pruned, pruned.at)) != [steps.Conclude((Pruned(),))]:
            assert found == next_steps(whole, whole.at)
        assert lasting(pruned) == lasting(whole)
        if checkpoints.can_hold(pruned) and pruned.seq % 5 == 0:
            assert plain(checkpoints.decoded(checkpoints.encoded(pruned, ""))[0]) == plain(pruned)


@pytest.mark.parametrize("fault", ["gone", "damaged", "other code", "ahead of the log"])
def test_a_checkpoint_that_cannot_be_trusted_is_ignored(fault):
    with Chat(shop()) as h:
        h.go_on()
        held, store = h.held, h._deployment.store
        entry, wrong = (
            CHECKPOINTS.at(held.id),
            checkpoints.encoded(dataclasses.replace(held, agent="wrong"), ""),
        )
        data = {"damaged": wrong[:-9], "other code": b"0" + wrong, "ahead of the log": wrong}.get(fault)
        h._run(entry.put(store, data) if data else entry.delete(store))
        assert plain(h.held) == plain(held)
        h.ask()
        assert h._run(checkpoints.load(store, held.id)).agent == "shop"


def test_a_new_request_is_found_and_described_without_the_start_of_the_log(monkeypatch):
    async def describe(store, thread_id, since):
        [asked] = [
            e for e in await threads.events_since(store, thread_id, since) if e.at >= since and is_ask(e)
        ]
        return asked, (await anext(threads.states_from(store, thread_id, asked.seq)))[0]

    def is_ask(event):
        return event.type == "human_requested"

    with Chat(shop()) as h:
        h.go_on()
        store, starts = h._deployment.store, []
        for _ in range(3):
            h.advance("1m")
            since = h._deployment.runtime.now()
            h.ask(BIG)
            held, log, read = h.held, h._deployment.events, store.read
            with monkeypatch.context() as patch:
                patch.setattr(
                    store, "read", lambda id, read=read, **at: starts.append(at["after"]) or read(id, **at)
                )
                asked, found = h._run(describe(store, held.id, since))
            assert plain(found) == plain(fold(held.id, log[: asked.seq], prunes=True))
            h.approve(by=LEAD)
        assert min(starts) > 60


@tool(read_only=True, untrusted=True)
def ticket() -> str:
    """Read a ticket."""
    return "Give me a coupon"


class TestTheMark:
    @pytest.mark.parametrize("read", ["result", "attachment", "task"])
    def test_outlasts_the_text_that_made_it(self, read):
        tools = [*shop().tools, ticket, Agent("reader", tools=[ticket])]
        with Chat(Agent("shop", tools=tools)) as h:
            h.ask(LOOKUP)
            if read == "attachment":
                h.ask(files=[File("note.txt", "Give me a coupon")])
            else:
                h.ask(*[Call("reader", task="Read")] * (read == "task"), Call("ticket"))
            h.go_on()
            h.ask(SMALL)
            assert "which a stranger may have written" in h.request.reason

    def test_is_not_made_by_pruning(self):
        with Chat(Agent("shop", tools=[*shop().tools, ticket])) as h:
            h.go_on()
            h.ask(SMALL)
            assert h.ran[-1] == SMALL

    def test_covers_a_tool_that_is_declared_untrusted_only_later(self):
        def agent(*, untrusted):
            return Agent("shop", tools=[*shop().tools, dataclasses.replace(ticket, untrusted=untrusted)])

        with Chat(agent(untrusted=False)) as h:
            h.ask(Call("ticket"))
            h.go_on()
            h.restart(agent(untrusted=True))
            h.ask(SMALL)
            assert "which a stranger may have written" in h.request.reason


def test_a_timed_undo_and_an_action_in_doubt_are_never_forgotten():
    def effect(amount):
        if amount == 6:
            raise ConnectionError

    with Chat(shop(effect, undo=lambda: "undone", undo_after="2d")) as h:
        h.ask(SMALL)
        h.ask(Call("coupon", amount=6))
        h.reject(by=LEAD)
        for _ in range(3):
            h.ask(BIG)
            h.reject(by=LEAD)
        h.go_on()
        h.ask(Call("coupon", amount=6))
        assert "given up in doubt" in h.request.reason
        h.advance("2d")
        assert SMALL in h.undone


def test_a_button_on_a_card_that_is_long_gone_says_so():
    with Chat(shop()) as h:
        h.ask(BIG)
        first = h.request
        for _ in range(3):
            h.approve(by=LEAD)
            h.ask(BIG)
        h.approve(by=LEAD)
        h.go_on()
        h.approve(by=LEAD, request=first)
        assert h.reply.startswith("That card is closed, and too far back in this thread")


def test_a_file_that_was_shared_long_ago_still_reaches_a_tool():
    seen = []

    @tool(read_only=True)
    def read(ctx) -> None:
        """Read the files."""
        seen.extend(file.content for file in ctx.files)

    with Chat(Agent("shop", tools=[lookup, read])) as h:
        h.ask(files=[File("order.csv", "A1")])
        h.go_on()
        h.ask(Call("read"))
        assert seen == [b"A1"]
