"""`Agent(stop_on_failure=True)`: a side effect that does not succeed withdraws the later ones."""

import pytest

from sayso import Agent, ToolError, tool
from sayso.core.calls.rules import waits_for
from sayso.testing import Call, Harness
from tests.support.shop import LOOKUP, lookup, told

BACKUP, DROP = Call("backup", table="a"), Call("drop", table="a")


def database(**options):
    @tool
    def backup(table: str):
        if table == "full":
            raise ToolError("The disk is full.")
        if table == "lost":
            raise OSError("reset")

    @tool
    def drop(table: str): ...

    return Agent("dba", tools=[backup, drop, lookup], **{"stop_on_failure": True, **options})


ENDINGS = {
    "rejected": ("a", lambda h: h.reject()),
    "expired": ("a", lambda h: h.advance("8d")),
    "failed": ("full", lambda h: h.approve()),
    "given up in doubt": ("lost", lambda h: (h.approve(), h.reject())),
}


@pytest.mark.parametrize(("table", "end"), ENDINGS.values(), ids=ENDINGS)
def test_an_approved_drop_does_not_run_without_its_backup(table, end):
    with Harness(database(), script=[[Call("backup", table=table), DROP, LOOKUP], "I stopped."]) as h:
        h.say("Go")
        h.approve(request=h.requests[1])
        end(h)
        assert (h.ran, h.requests, h.reply) == ([LOOKUP], [], "I stopped.")
        assert (told(h)["status"], told(h)["message"][-15:]) == ("skipped", "succeed: backup")


@pytest.mark.parametrize("first", [Call("backup"), Call("back_up", table="a")])
def test_a_call_that_is_malformed_counts_as_failed(first):
    with Harness(database(), script=[[first, DROP], "I stopped."]) as h:
        h.say("Go")
        assert (h.requests, told(h)["status"]) == ([], "skipped")


@pytest.mark.parametrize(("decide", "ran"), [(Harness.reject, []), (Harness.approve, [BACKUP, DROP])])
def test_a_child_that_answers_has_still_failed_if_its_side_effect_did(decide, ran):
    backup, drop, _ = database().tools
    app = Agent("front", tools=[Agent("dba", tools=[backup]), drop], stop_on_failure=True)
    with Harness(app, script=[[Call("dba", task="Back up"), DROP], BACKUP, "That is all.", "Done."]) as h:
        h.say("Go")
        h.approve()
        decide(h)
        assert (h.ran, h.reply) == (ran, "Done.")


def test_a_repeat_of_a_backup_that_still_waits_is_no_backup():
    with Harness(database(), script=[BACKUP, [BACKUP, DROP], "It waits."]) as h:
        h.say("Back up")
        h.say("And drop it")
        assert [request.tool for request in h.requests] == ["backup"]


def test_calls_of_the_same_tool_and_earlier_calls_go_on():
    other = Call("backup", table="b")
    with Harness(database(), script=[[DROP, BACKUP, other], "Done."]) as h:
        h.say("Go")
        h.reject(request=h.requests[1])
        h.approve()
        h.approve()
        assert h.ran == [DROP, other]


def test_a_drop_does_not_run_after_its_backup_was_skipped():
    calls = [DROP, Call("backup", table="b"), Call("drop", table="b")]
    with Harness(database(), script=[calls, "I stopped."]) as h:
        h.say("Go")
        h.approve(request=h.requests[2])
        h.reject(request=h.requests[0])
        assert (h.ran, h.requests, h.reply) == ([], [], "I stopped.")


def test_by_default_the_later_call_runs_and_is_known_to_wait():
    with Harness(database(stop_on_failure=False), script=[[BACKUP, DROP], "Done."]) as h:
        h.say("Go")
        thread = h._deployment.thread
        backup, drop = thread.calls.open
        assert (waits_for(thread, backup), waits_for(thread, drop)) == ([], [backup])
        h.reject()
        h.approve()
        assert h.ran == [DROP]
