"""An agent as another's tool."""

import pytest

from sayso import Agent, Budget, File, tool
from sayso.core.events import MessageReceived
from sayso.testing import Call, Harness, crash_drill
from sayso.testing.channel import THREAD, person
from sayso.testing.deployment import response
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, place_of, posts, shop, told

TASK = Call("shop", task="Make up for order A1.")


def boss(child=None, **options):
    return Agent("boss", tools=[child or shop()], **options)


def child_of(h):
    return h._deployment.family[1]


def test_a_child_works_in_its_own_thread_and_its_approval_surfaces_in_the_parents():
    with Harness(boss(), script=[TASK, BIG, "I gave 20.", "All done."]) as h:
        h.say("A1 is late, and my birthday is in May")
        assert [message.text.splitlines()[-1] for message in h.seen] == ["Make up for order A1."]
        ((place, card),) = [(place_of(post), post.card) for post in posts(h) if post.card]
        assert (place, card.thread_id, card.requester.id) == (THREAD, child_of(h).id, "UREQUESTER")
        h.approve(by=LEAD)
        assert (h.ran, h.replies, h.status) == ([BIG], ["All done."], "done")
        assert h.seen[-1].text == "I gave 20."
        assert child_of(h).parent.parent == THREAD.id
        assert h._deployment.thread.runs.spend.steps == 4


def test_a_child_spends_from_its_parents_budget():
    with Harness(boss(budget=Budget(steps=3)), script=[TASK, LOOKUP, LOOKUP, "Found.", "Done."]) as h:
        h.say("Go")
        assert (len(h.ran), h.request.kind) == (2, "budget")
        h.reject()
        assert (child_of(h).status, h.request.kind) == ("cancelled", "budget")


def test_a_childs_own_budget_holds_too():
    with Harness(boss(shop(agent={"budget": Budget(steps=1)})), script=[TASK, LOOKUP]) as h:
        h.say("Go")
        assert h.request.kind == "budget"


def test_stopping_the_parent_stops_every_generation():
    middle = Agent("middle", tools=[shop()])
    with Harness(boss(middle), script=[Call("middle", task="Go"), TASK, BIG]) as h:
        h.say("Go")
        request = h.request
        h.say("stop")
        assert [thread.status for thread in h._deployment.family] == ["cancelled"] * 3
        h.approve(by=LEAD, request=request)
        assert (h.ran, h.replies[0]) == ([], "Stopped.")


def test_cancel_that_in_the_parent_beats_a_vote_that_came_after_it():
    with Harness(boss(), script=[TASK, BIG, WITHDRAW, "Withdrawn."]) as h:
        h.say("Go")
        cancel = MessageReceived(author=person("UREQUESTER"), text="cancel that")
        h._run(h._deployment.receive(cancel, response(h.request._request, person(LEAD), "approve")))
        h.advance("1m")
        assert (h.ran, child_of(h).status, told(h)["status"]) == ([], "cancelled", "stopped")


def test_an_outsider_carries_into_a_child():
    with Harness(boss(), script=[TASK, SMALL]) as h:
        h.say("Go", by="UGUEST", member=False)
        assert (h.ran, h.request.tool, child_of(h).runs.current.requester.id) == ([], "coupon", "UGUEST")


def test_an_outsider_who_arrives_later_does_too():
    with Harness(boss(), script=[TASK, BIG, "Please wait.", SMALL]) as h:
        h.say("Go")
        h.say("Hello", by="UGUEST", member=False)
        h.approve(by=LEAD)
        assert (h.ran, h.request.arguments) == ([BIG], {"amount": 5})


def test_a_childs_files_go_out_with_the_parents_answer():
    @tool(read_only=True)
    def report() -> File:
        return File("late.csv", "A1")

    with Harness(boss(Agent("shop", tools=[report])), script=[TASK, Call("report"), "Made.", "Here."]) as h:
        h.say("Go")
        (answer,) = posts(h)
        assert [file.name for file in answer.files] == ["late.csv"]


@pytest.mark.long
def test_a_child_survives_a_crash_at_every_boundary():
    def scenario(h):
        h.say("Go")
        h.approve(by=LEAD)
        h.advance("1m")
        assert h.status == "done"

    assert crash_drill(boss(), scenario, script=[TASK, BIG, "Given.", "Done."])
