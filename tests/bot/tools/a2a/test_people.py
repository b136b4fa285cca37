import asyncio
from unittest import mock

import pytest
from starlette.responses import Response

from sayso import Person
from sayso.channels.protocol import Visibility
from sayso.core.approvals.outcomes import progress
from sayso.core.approvals.requests import Policy
from sayso.core.events import MessageReceived, Paused, Resumed
from sayso.core.people import DIRECT
from sayso.records import erasure
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN


def tell(h, event):
    h._run(h._deployment.receive(event))


@pytest.fixture
def asked(start, remote):
    h = start()
    remote.do("requires_input", "Which year?")
    h.advance("1s")
    return h


def test_questions_go_to_the_requester_and_each_answer_goes_back_once(asked, remote):
    h = asked
    assert (h.request.question, h.request.by) == ("research asks: Which year?", ("UREQUESTER",))
    h.advance("1m")
    assert (h.status, len(h.requests)) == ("awaiting_human", 1)
    h.answer("2020")
    remote.do("requires_input", "Which year?")
    h.advance("1s")
    h.say("2021")
    assert "the answer goes to it without you" in h.seen[-1].text
    remote.do("complete", "Found.")
    h.advance("1s")
    assert remote.texts == ["Find it", "2020", "2021"]
    assert len({message.task_id for message in remote.messages}) == 1
    assert h.status == "done"
    assert "Found." in h.reply


def test_a_question_is_not_asked_again_while_the_agent_works_on_its_answer(asked, remote, monkeypatch):
    # The server replies to an answer only once the task's state changes, which this one's never does.
    monkeypatch.setattr("sayso.tools.a2a.remote.LOOK_LIMIT", 1)
    asked.answer("silently")
    monkeypatch.undo()
    asked.advance("5m")
    assert (remote.states, asked.requests, len(remote.messages)) == (["input_required"], [], 2)


def test_a_typed_never_mind_is_not_sent_as_the_answer(asked, remote):
    asked.say("never mind")
    assert (remote.texts, remote.states) == (["Find it"], ["canceled"])


def test_an_answer_waits_for_a_halt_and_for_a_pause(asked, remote):
    h = asked
    h.halt()
    h.answer("2020")
    h.advance("1m")
    assert sum("halted all actions" in reply for reply in h.replies) == 1
    tell(h, Paused(author=ADMIN))
    h.lift()
    h.advance("1m")
    assert remote.texts == ["Find it"]
    tell(h, Resumed(author=ADMIN))
    assert remote.texts == ["Find it", "2020"]


def test_an_answer_waits_out_an_outage(asked, remote):
    remote.fail("*", Response(status_code=502))
    asked.answer("2020")
    asked.advance("5m")
    remote.intercept = None
    asked.advance("1m")
    assert remote.texts == ["Find it", "2020"]


@pytest.mark.parametrize("arrived", [True, False])
@pytest.mark.parametrize("crash", [True, False])
def test_an_answer_in_doubt_is_never_sent_again(asked, remote, arrived, crash):
    h = asked
    if crash:
        last = ["before job_changed", "after job_changed", *["before job_changed"] * arrived]
        h._deployment.dies_at = lambda moment: bool(last and moment == last[0] and last.pop(0) and not last)
    else:
        remote.fail("SendMessage", Response(status_code=504), after_serving=arrived)
    h.answer("2020")
    remote.intercept = None
    h.advance("5m")
    assert remote.texts == ["Find it", *["2020"] * arrived]
    assert [each.question for each in h.requests] == ([] if arrived else ["research asks: Which year?"])
    assert arrived or "may not have reached it" in h.request._request.question.context


@pytest.mark.parametrize("can_cancel", [True, False])
def test_an_unanswered_question_cancels_the_task(asked, remote, can_cancel):
    remote.handler.can_cancel = can_cancel
    asked._deployment.now += asked.request._request.policy.expires
    asked.advance("2s")
    assert remote.states == ["canceled" if can_cancel else "input_required"]
    assert "Nobody answered its question." in asked.reply
    assert ("could not be cancelled" in asked.reply) != can_cancel
    assert asked.status == "done"


@pytest.mark.parametrize("who", ["outsider", "schedule", "drafts"])
def test_the_approvers_are_asked_where_the_requester_must_not_be(start, remote, who):
    h = start(None)
    drafts = mock.AsyncMock(return_value=Visibility(public=True, draft_policy=Policy(by=("ULEAD",))))
    if who == "outsider":
        h.say("do: Find it", by="UGUEST", member=False)
        h.approve(by="ULEAD")
    elif who == "schedule":
        tell(
            h, MessageReceived(author=Person(id="schedule:x", is_member=True), text="do: Find it", via=DIRECT)
        )
    else:
        with mock.patch.object(h._deployment.channel, "audience", drafts):
            h.say("do: Find it")
    remote.do("requires_input", "Which year?")
    h.advance("1s")
    assert h.request.by == ("ULEAD",)
    if who == "outsider":
        assert not any(state.here for state in h._deployment.thread.approvals.open)
        h.say("1999", by="UGUEST", member=False)
    h.answer("2020", by="ULEAD")
    assert remote.texts == ["Find it", "2020"]


def test_a_need_to_sign_in_is_told_once_and_the_wait_goes_on(start, remote):
    h = start()
    remote.do("requires_auth", "Sign in first.")
    h.advance("1m")
    h.restart()
    remote.do("start_work")
    h.advance("1m")
    remote.do("requires_auth", "Sign in first.")
    h.advance("1m")
    assert sum("It says: Sign in first." in reply for reply in h.replies) == 1
    remote.do("complete", "Found.")
    h.advance("1m")
    assert h.reply == "Heard Found."


@pytest.mark.parametrize("how", ["stop", "operator", "halted", "never mind"])
def test_the_task_is_cancelled(start, remote, how):
    h = start()
    if how == "halted":
        h.halt()
    if how == "operator":
        h._run(operations.cancel(h._deployment.runtime, h._deployment.place.id, ADMIN))
        h._run(h._deployment.settle())
    else:
        h.say("never mind" if how == "never mind" else "stop")
    assert remote.states == ["canceled"]
    assert not h._deployment.thread.calls.open
    if how == "never mind":
        assert "You withdrew it." in str(h.seen)
    else:
        assert h.replies[-2:] == [
            "Stopped. I am asking research to cancel the task, and will say how that ends.",
            "research has cancelled the task. Whatever it had done by then stays done.",
        ]


def test_a_stop_withdraws_the_question(asked, remote):
    asked.say("stop")
    assert (asked.requests, remote.states) == ([], ["canceled"])


def test_a_stop_during_the_send_cancels_the_task(start, remote):
    h = start(None)
    deployment = h._deployment

    async def stop():
        stop = MessageReceived(author=ADMIN, text="stop", intent="stop", via=DIRECT)
        await deployment.runtime.receive(deployment.place.id, stop)
        while not h.replies:
            await asyncio.sleep(0)

    async def intercept(method, serve):
        if method == "SendMessage":
            await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(stop(), h._loop))

    remote.intercept = intercept
    h.say("do: Find it")
    assert remote.states == ["canceled"]
    assert [reply[:20] for reply in h.replies] == ["Stopped. I am asking", "research has cancell"]


def test_a_cancel_outlasts_an_outage_and_a_restart(start, remote):
    h = start()
    remote.fail("*", Response(status_code=502))
    h.advance("3m")
    h.say("stop")
    h.advance("3m")
    assert "I cannot cancel the task of research just now." in h.reply
    remote.intercept = None
    h.restart()
    h.advance("1m")
    assert remote.states == ["canceled"]


def test_a_task_that_cannot_be_cancelled_is_followed_to_its_end(start, remote):
    h = start()
    remote.handler.can_cancel = False
    h.say("stop")
    h.advance("1m")
    assert "could not be cancelled, and may still be running" in h.reply
    assert remote.requests.count("CancelTask") == 1
    remote.do("complete", "Found.")
    h.advance("1m")
    assert h.reply == "research had already started, and it went through."


@pytest.mark.parametrize(
    ("order", "outcome", "sentence"),
    [
        ("failed", "unknown", "Its task failed. Whatever it had done by then stays done."),
        ("cancel", "unknown", "Its task was cancelled. Whatever it had done by then stays done."),
        ("reject", "tool_error", "It did not go through: No budget."),
    ],
)
def test_only_a_refused_task_is_recorded_as_having_done_nothing(start, remote, order, outcome, sentence):
    h = start(approval=True)
    h.approve(by="ULEAD")
    remote.do(order, "No budget.")
    h.advance("1s")
    thread = h._deployment.thread
    (entry,) = actions(History(thread.id, h._run(h._deployment.store.read(thread.id))))
    assert (entry.outcome, entry.result) == (outcome, "No budget.")
    assert [progress(thread, state).sentence for state in thread.approvals.requests.values()] == [sentence]


def test_forgetting_a_thread_does_not_leave_its_task_running(start, remote):
    h = start()

    async def forget():
        plan = await erasure.plan_for_person(h._deployment.runtime, "UREQUESTER")
        await erasure.forget(h._deployment.runtime, plan, lambda *_: None, by=ADMIN, via="cli")

    with pytest.raises(operations.Illegal, match="research is still working on a task"):
        h._run(forget())
    remote.fail("*", Response(status_code=502))  # An agent that is gone does not hold the erasure up.
    h.say("stop")
    h._run(forget())
    assert h._run(h._deployment.store.length(h._deployment.place.id)) == 0
