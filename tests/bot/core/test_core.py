"""History in, next steps out."""

from datetime import UTC, datetime, timedelta

import pytest

from sayso.core import events as e
from sayso.core.approvals.requests import Action, Policy, Request
from sayso.core.context.messages import ToolCall
from sayso.core.next_steps import next_steps, wake_at
from sayso.core.people import Person, Place
from sayso.core.reduce import fold
from sayso.core.steps import Admit, CallModel, Conclude, ResolveDoubt, RunTool, Send

NOW = datetime(2030, 1, 1, tzinfo=UTC)
HERE = Place(adapter="test", channel="c", thread="1")
ANA, LEAD = Person(id="UANA", is_member=True), Person(id="ULEAD", is_member=True)
PAY = Action(tool="pay")

asked = [e.MessageReceived(author=ANA, text="pay"), e.Admitted(of=1, person=ANA)]
thinking = [*asked, e.ModelStarted(id="m1", seen=2, setup="", body="")]
reply = e.ModelReplied(attempt="m1", calls=(ToolCall(id="c", name="pay", arguments="{}"),))
request = Request(id="r", kind="approval", policy=Policy(by=("ULEAD",)), call="c", action=PAY)
waiting = [
    *thinking,
    reply,
    e.HumanRequested(request=request, places=(HERE,), here=True),
    e.MessageSent(delivery="5.card0", drawn="open//1.0.1.0.0"),
]
running = [*thinking, reply, e.ToolStarted(id="t1", call="c", action=PAY, deadline=NOW)]


def replay(*events):
    return fold(
        HERE.id, [event.model_copy(update={"seq": n, "at": NOW}) for n, event in enumerate(events, 1)]
    )


def kinds(*events, now=NOW):
    return [type(step) for step in next_steps(replay(*events), now)]


def test_a_message_is_admitted_and_then_read():
    assert (kinds(asked[0]), kinds(*asked), kinds(*thinking)) == ([Admit], [CallModel], [])
    assert kinds(*thinking, reply) == [RunTool]


def test_waiting_is_only_a_time_to_wake():
    assert (kinds(*waiting), wake_at(replay(*waiting), NOW)) == ([], NOW + timedelta(days=7))


def test_a_vote_logged_in_time_counts_however_late_it_is_read():
    vote = e.HumanResponse(author=LEAD, request="r", revision=1, decision="approve", reply_to=HERE)
    later = NOW + timedelta(days=30)
    assert kinds(*waiting, vote, now=later) == [Admit]
    (step,) = next_steps(replay(*waiting, vote, e.Admitted(of=7, person=LEAD)), later)
    assert step.events[0].closure == "approved"


def test_a_replaced_attempts_reply_is_not_acted_on():
    again = [*thinking, e.WorkerLost(), e.ModelStarted(id="m2", seen=4, setup="", body="")]
    assert (kinds(*again, reply), replay(*again, reply).calls.by_id) == ([], {})


def test_a_lost_side_effect_is_in_doubt_and_is_not_run_again():
    assert (kinds(*running), kinds(*running, e.WorkerLost())) == ([], [ResolveDoubt])


@pytest.mark.parametrize(
    ("before", "asks_the_model", "limit"),
    [(asked, False, 5), (asked, True, 15), ([*asked, e.MessageReceived(author=ANA, text="and?")], True, 5)],
    ids=["at work", "waiting for the model", "with a message to admit meanwhile"],
)
def test_a_thread_is_set_aside_sooner_for_crashes_that_it_may_have_caused(before, asks_the_model, limit):
    crash = [thinking[-1], e.WorkerLost()] if asks_the_model else [e.WorkerLost()]
    assert Conclude not in kinds(*before, *crash * (limit - 1))
    (step,) = next_steps(replay(*before, *crash * limit), NOW)
    assert f"broke the bot {limit} times in a row" in step.events[0].detail


def test_crashes_of_both_kinds_add_up():
    crashes = [e.WorkerLost()] * 4 + [thinking[-1], e.WorkerLost()] * 3
    assert (kinds(*asked, *crashes[:-2]), kinds(*asked, *crashes)) == ([CallModel], [Conclude])


def test_stop_lets_a_running_side_effect_finish_and_reports_it():
    stop = [e.MessageReceived(author=ANA, text="stop", intent="stop"), e.Admitted(of=6, person=ANA)]
    thread = replay(*running, *stop, e.ToolFinished(call="c", attempt="t1", status="ok"))
    texts = [delivery.content.text for delivery in thread.outbox.values()]
    assert (thread.status, texts) == (
        "cancelled",
        [
            "Stopped. But pay had already started, and cannot be called back. I will say how it ends.",
            "pay had already started, and it went through.",
        ],
    )
    assert [type(step) for step in next_steps(thread, NOW)] == [Send]


def test_a_message_during_the_last_model_call_starts_its_authors_own_run():
    second = [e.MessageReceived(author=LEAD, text="and me"), e.Admitted(of=4, person=LEAD)]
    thread = replay(*thinking, *second, e.ModelReplied(attempt="m1", text="Done."))
    assert (thread.runs.current.requester, thread.model_is_due) == (LEAD, True)


@pytest.mark.parametrize("event", [*waiting, *running, e.WorkerLost()], ids=lambda event: event.type)
def test_an_event_is_stored_with_its_version_and_read_back_the_same(event):
    assert e.dump(event).startswith('{"v":1,"type":')
    assert e.load(e.dump(event), 0) == event


@pytest.mark.parametrize(
    "data", ['{"v":1,"type":"new"}', '{"v":2,"type":"worker_lost"}', '{"v":1,"type":"worker_lost","new":1}']
)
def test_what_a_newer_release_wrote_is_refused_not_misread(data):
    with pytest.raises(e.UnreadableEvent, match="upgrade"):
        e.load(data, 1)


def test_a_vote_does_not_revive_a_call_whose_outcome_has_come_in():
    doubt = request.model_copy(update={"kind": "doubt"})
    vote = e.HumanResponse(author=LEAD, request="r", revision=1, decision="approve", reply_to=HERE)
    history = [*running, e.WorkerLost(), e.HumanRequested(request=doubt, places=(HERE,), here=True), vote]
    late = e.ToolFinished(call="c", attempt="t1", status="ok")
    (step,) = next_steps(replay(*history, e.Admitted(of=8, person=LEAD), late), NOW)
    assert step.events[0].closure == "withdrawn"


def test_a_late_outcome_that_does_not_count_clears_no_crashes():
    late = e.ToolFinished(call="c", attempt="t0", status="ok")
    assert len(replay(*running, e.WorkerLost(), late).failures.crashes) == 1
