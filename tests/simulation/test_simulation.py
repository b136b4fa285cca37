"""The guarantees hold for each seed, and each mechanism that keeps one is missed when it is taken out."""

import logging

import pytest

from sayso.core.approvals import rules
from sayso.core.delivery import routing
from sayso.core.events import ToolFinished, ToolStarted
from sayso.core.runs import failures
from sayso.runtime import stuck
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps import tools
from tests.simulation.world import simulate

SEEDS_TO_CATCH_A_SABOTAGE = 200


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "sayso")


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_the_guarantees_hold(seed):
    """CI also runs the first few hundred seeds, with `make simulate`."""
    _, broken = simulate(seed)
    assert not broken, f"See it with: python -m tests.simulation 1 {seed}"


def test_a_seed_repeats_itself_to_the_last_id():
    first, second, other = (simulate(seed)[0] for seed in (7, 7, 8))
    assert first.faults.total() > 0
    assert first.logs == second.logs != other.logs


def without_the_claim(monkeypatch):
    async def act_and_then_record(invocation, step, *, granted):
        journal, call = invocation.journal, step.call.id
        started = ToolStarted(call=call, action=invocation.action, deadline=journal.runtime.now())
        started = journal.runtime.stamp(started)
        await invocation.run()
        await journal.record(started, ToolFinished(call=call, attempt=started.id, status="ok"))

    monkeypatch.setattr(tools, "execute", act_and_then_record)


def without_deduplication(monkeypatch):
    receive = Runtime.receive
    monkeypatch.setattr(
        Runtime,
        "receive",
        lambda self, thread, event: receive(self, thread, event.model_copy(update={"id": ""})),
    )


def without_the_approver_check(monkeypatch):
    monkeypatch.setattr(rules, "is_named", lambda person, roles, entries: True)


def without_giving_up(monkeypatch):
    monkeypatch.setattr(stuck, "GIVING_UP", dict.fromkeys(stuck.GIVING_UP))


def without_announcements(monkeypatch):
    monkeypatch.setattr(failures, "_announce", lambda thread, event: thread)


def without_discretion_at_the_time_of_sending(monkeypatch):
    monkeypatch.setattr(routing, "is_confidential", lambda thread, delivery: False)


@pytest.mark.parametrize(
    ("sabotage", "guarantee", "likely_seed"),
    [
        (without_the_claim, "G3", 1),
        (without_deduplication, "G3", 15),
        (without_the_approver_check, "G2", 55),
        (without_giving_up, "G4", 2),
        (without_announcements, "G5", 68),
        (without_discretion_at_the_time_of_sending, "G8", 4),
    ],
)
def test_it_can_fail(monkeypatch, sabotage, guarantee, likely_seed):
    """The likely seed only saves time. When a change to the code spoils it, the others are tried."""
    sabotage(monkeypatch)
    assert any(
        problem.startswith(guarantee)
        for seed in (likely_seed, *range(SEEDS_TO_CATCH_A_SABOTAGE))
        for problem in simulate(seed)[1]
    )
