"""The guarantees hold for each seed, and each mechanism that keeps one is missed when it is taken out."""

import logging
from dataclasses import replace

import pytest

from sayso.core.approvals import rules
from sayso.core.approvals.state import RequestState
from sayso.core.calls import transitions
from sayso.core.calls.state import Call
from sayso.core.delivery import routing
from sayso.core.events import ToolFinished, ToolStarted
from sayso.core.provenance.trust import Provenance
from sayso.core.runs import failures
from sayso.runtime import halting
from sayso.runtime.runtime import Runtime
from sayso.runtime.steps import execution, pipeline, tools
from tests.simulation import process
from tests.simulation.outside import OUTSIDER
from tests.simulation.world import simulate

pytestmark = pytest.mark.long

SEEDS_TO_CATCH_A_SABOTAGE = 200


@pytest.fixture(autouse=True)
def quiet(caplog):
    caplog.set_level(logging.ERROR, "sayso")


RARE = {
    154: "a timed undo follows a claim that was taken back",
    1767: "a doubt expires unseen",
    3398: "a stalled action raises after its undo",
    5599: "a stalled worker labels a thread that has since been held",
    8017: "an outsider writes after a child has finished, and before its undo is in doubt",
    11870: "a stalled action is confirmed and undone before it runs",
}
"""Seeds that have found a fault. `make simulate` runs any number of others, and CI runs 200."""


@pytest.mark.parametrize("seed", RARE, ids=RARE.values())
def test_the_guarantees_hold(seed):
    _, broken = simulate(seed)
    assert not broken, f"See it with: python -m tests.simulation 1 {seed}"


def test_a_seed_repeats_itself_to_the_last_id():
    first, second, other = (simulate(seed)[0] for seed in (7, 7, 8))
    assert first.faults.total() > 0
    assert first.logs == second.logs != other.logs


def without_the_claim(monkeypatch):
    async def act_and_then_record(invocation, step, charges, **why):
        journal, call = invocation.journal, step.call.id
        started = ToolStarted(call=call, action=invocation.action, deadline=journal.runtime.now())
        started = journal.runtime.stamp(started)
        await invocation.run()
        await journal.record(started, ToolFinished(call=call, attempt=started.id, status="ok"))

    monkeypatch.setattr(tools, "execute", act_and_then_record)


def without_deduplication(monkeypatch):
    receive = Runtime.receive

    def under_a_new_id(runtime, thread, event, **options):
        return receive(runtime, thread, event.model_copy(update={"id": ""}), **options)

    monkeypatch.setattr(Runtime, "receive", under_a_new_id)


def without_the_approver_check(monkeypatch):
    monkeypatch.setattr(rules, "is_named", lambda person, roles, entries: True)


def without_giving_up(monkeypatch):
    monkeypatch.setattr(process.LIMITS, "stuck_give_up_after", 1e12)


def without_announcements(monkeypatch):
    monkeypatch.setattr(failures, "_announce", lambda thread, event: thread)


def without_discretion_at_the_time_of_sending(monkeypatch):
    monkeypatch.setattr(routing, "is_confidential", lambda thread, delivery: False)


def without_a_count_across_threads(monkeypatch):
    charges_of = tools.charges_of

    async def for_this_thread(invocation, call_id):
        charges, thread = await charges_of(invocation, call_id), invocation.journal.thread
        return [replace(charge, ledger=charge.ledger + thread.id) for charge in charges]

    monkeypatch.setattr(tools, "charges_of", for_this_thread)


def without_the_mark(monkeypatch):
    monkeypatch.setattr(Provenance, "marked_by", lambda provenance, call: "")


def without_doubting_an_echo(monkeypatch):
    monkeypatch.setattr(Provenance, "_is_trusted", lambda provenance, source: True)


def without_undoing_what_is_in_doubt(monkeypatch):
    due = Call.undo_due.fget
    monkeypatch.setattr(Call, "undo_due", property(lambda call: None if call.doubt else due(call)))


def without_timed_undos_during_a_halt(monkeypatch):
    monkeypatch.setattr(execution, "_halt", lambda call, step: halting.last_look(call.journal.runtime))


def without_the_bar_on_a_second_stage(monkeypatch):
    monkeypatch.setattr(RequestState, "bars", lambda state, person: False)


async def nothing(*arguments):
    return None


def without_the_look_for_a_halt(monkeypatch):
    monkeypatch.setattr(halting, "last_look", nothing)


def without_waking_after_a_lift(monkeypatch):
    monkeypatch.setattr(halting, "wake_held", nothing)


def without_the_rollback(monkeypatch):
    monkeypatch.setattr(pipeline, "next_to_undo", lambda thread: None)


def without_stopping_on_failure(monkeypatch):
    monkeypatch.setattr(transitions, "_mark_later_calls", lambda thread, failed: thread)


def without_diverting_notices(monkeypatch):
    monkeypatch.setattr(routing, "is_bots_own_notice", lambda thread, delivery: False)


SABOTAGES = [
    (without_the_claim, "G3", {"theme": "plain"}, 2),
    (without_deduplication, "G3", {"theme": "plain"}, 41),
    (without_the_approver_check, "G2", {"theme": "plain"}, 14),
    (without_giving_up, "G4", {"theme": "plain"}, 16),
    (without_announcements, "G5", {"doomed": f"look-up of {OUTSIDER}"}, 11),
    (without_discretion_at_the_time_of_sending, "G8", {"theme": "plain"}, 69),
    (without_a_count_across_threads, "G9", {"theme": "limits"}, 4),
    (without_the_mark, "G10", {"theme": "untrusted"}, 1),
    (without_doubting_an_echo, "G10", {"theme": "untrusted"}, 7),
    (without_undoing_what_is_in_doubt, "G11", {"theme": "undo"}, 5),
    (without_timed_undos_during_a_halt, "G11", {"theme": "undo"}, 8),
    (without_the_bar_on_a_second_stage, "Stages", {"theme": "stages"}, 4),
    (without_the_look_for_a_halt, "Halt", {"theme": "undo"}, 0),
    (without_waking_after_a_lift, "Halt", {"theme": "undo"}, 6),
    (without_diverting_notices, "Hand-over", {"theme": "plain", "has_desk": True}, 4),
    (without_the_rollback, "Failure", {"theme": "pipeline"}, 0),
    (without_stopping_on_failure, "Failure", {"theme": "undo"}, 14),
]


@pytest.mark.parametrize(("sabotage", "guarantee", "fixed", "likely_seed"), SABOTAGES)
def test_it_can_fail(monkeypatch, sabotage, guarantee, fixed, likely_seed):
    """The likely seed only saves time. When a change to the code spoils it, the others are tried."""
    sabotage(monkeypatch)
    assert any(
        problem.startswith(f"{guarantee}:")
        for seed in (likely_seed, *range(SEEDS_TO_CATCH_A_SABOTAGE))
        for problem in simulate(seed, **fixed)[1]
    )
