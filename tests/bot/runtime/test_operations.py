"""What operators, programs and triggers do to a thread."""

from sayso import Agent
from sayso.channels.protocol import ChannelError
from sayso.core.approvals.requests import Action, Policy
from sayso.core.events import ApprovalAsked, MessageReceived, Paused, Resumed, Triggered
from sayso.core.people import DIRECT, Person, Place
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import fork
from sayso.testing import Call, Harness
from tests.support.shop import BIG, LEAD, SMALL, cards, place_of, posts, shop, told

PROGRAM = Person(id="program", is_member=True)


def tell(h, event, thread_id=None):
    if thread_id:
        h._deployment.place = Place.of(thread_id)
    h._run(h._deployment.receive(event))


def test_a_paused_thread_takes_votes_and_messages_and_starts_nothing_until_it_is_resumed():
    with Harness(
        Agent("boss", tools=[shop()]), script=[Call("shop", task=""), BIG, "Yes.", "Gave.", "Done."]
    ) as h:
        h.say("Go")
        tell(h, Paused(author=ADMIN, text="An incident"))
        h.approve(by=LEAD)
        h.say("Still there?")
        assert (h.ran, h.status, h.replies[0]) == ([], "paused", "Paused by The administrator: An incident.")
        tell(h, Resumed(author=ADMIN))
        h.advance("1m")
        assert (h.ran, h.reply) == ([BIG], "Done.")


def test_a_fork_starts_paused_and_detached_with_nothing_open():
    with Harness(shop(), script=lambda messages: BIG if len(messages) == 1 else "Fine.") as h:
        h.say("Go")
        original, request, sent = h._deployment.place, h.request, posts(h)
        h._deployment.place = Place.of(
            h._loop.run_until_complete(fork(h._deployment.runtime, original.id, ADMIN))
        )
        h.advance("1m")
        h._run(h._deployment.settle())
        assert (h.status, h.requests) == ("paused", [])
        tell(h, Resumed(author=ADMIN))
        assert (told(h)["status"], h.status, posts(h)) == ("cancelled", "done", sent)
        h._deployment.place = original
        h.approve(by=LEAD, request=request)
        assert h.ran == [BIG]


def triggered(*, trusted):
    message = MessageReceived(author=Person(id="webhook:ci", is_member=trusted), text="Go", via=DIRECT)
    return Triggered(text="A build failed.", place=Place(adapter="test", channel="#ops"), message=message)


def test_a_trigger_starts_a_thread_under_its_announcement_and_an_untrusted_one_is_an_outsider():
    with Harness(shop(), script=[SMALL]) as h:
        tell(h, triggered(trusted=False), "api:triggers:1")
        announcement, post = posts(h)
        place, card = place_of(post), post.card
        assert (announcement.text, place.channel, place.id) == ("A build failed.", "#ops", card.thread_id)
        assert card.request.detail == "An outsider has written in this thread."


def test_a_trigger_whose_channel_is_gone_still_runs():
    async def refuse(*_):
        raise ChannelError("refused", "There is no such channel.")

    with Harness(shop(), script=[SMALL, "Done."]) as h:
        h._deployment.channel.send = refuse
        tell(h, triggered(trusted=True), "api:triggers:1")
        assert (h.ran, h._deployment.thread.runs.current.answer) == ([SMALL], "Done.")


def test_another_program_gets_a_decision_with_no_model():
    policy = Policy(by=(LEAD, "UBOSS"), quorum=2, post_to="#ops")
    asked = ApprovalAsked(author=PROGRAM, request="r1", action=Action(tool="Drop a table"), policy=policy)
    with Harness(shop()) as h:
        tell(h, asked, "api:requests:r1")
        h._deployment.place = Place.of("api:requests:r1")
        h.approve(by=LEAD)
        assert h.status == "awaiting_human"
        h.approve(by="UBOSS")
        assert (h.status, cards(h)[0].outcome) == ("done", "Approved by ULEAD and UBOSS.")
