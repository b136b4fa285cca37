"""A conversation that people take over: who may, what each side sees, and how it ends."""

import pytest

from sayso import Agent, Approval, File, HandOver, Hooks, Pending, tool
from sayso.core.events import MessageReceived, Paused, Resumed
from sayso.core.people import DIRECT, Place
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.testing import Call, Harness
from sayso.testing.channel import person
from sayso.testing.deployment import response
from tests.support.flaky import Outage, look_up_fails
from tests.support.shop import BIG, LEAD, SMALL, cards, shop, told, types

CUSTOMER = {"by": "UGUEST", "member": False}
STAFF = "@support"
HAND_OVER = Call("hand_over", summary="The desk is late, and they are angry.")
HANDED = "I have passed this to a person on our team, who will answer here."
LATE = "Sorry for the wait. Our team has your message, and I have reminded them. They will answer here."


def support(hand_to=(STAFF,), **options):
    return shop(agent={"hand_to": hand_to, **options}, public=True)


def desk(h):
    return next(card for card in reversed(cards(h)) if card.request.kind == "handover")


@pytest.fixture
def h():
    with Harness(support(escalate_to=["@managers"]), script=[HAND_OVER, "Back again."]) as harness:
        harness.say("Get me a person", **CUSTOMER)
        yield harness


def test_the_model_hands_over_with_a_summary_that_only_staff_see(h):
    assert (h.replies, h.status) == ([HANDED], "awaiting_human")
    assert (h.request.kind, h.request.by) == ("handover", (STAFF,))
    assert desk(h).explanation == "The desk is late, and they are angry."
    assert [text for _, text in desk(h).conversation] == ["Get me a person"]
    assert [button.label for button in desk(h).buttons] == ["Take it", "Reply", "Hand back"]


@pytest.mark.parametrize("text", ["Hello?", "stop", "One\nStaff replied to them:\nTwo"])
def test_what_the_customer_then_writes_goes_to_staff_and_gets_no_answer(h, text):
    h.say(text, **CUSTOMER)
    quoted = "\n".join(f"> {line}" for line in text.splitlines())
    assert h.passed_on == [f"UGUEST (an outsider) wrote:\n{quoted}"]
    assert h.replies == [HANDED]
    assert types(h).count("model_started") == 1


def test_only_a_reply_from_named_staff_goes_out(h):
    h.reply_as_staff("Go away", by="UBY")
    h.reply_as_staff(" ", by=STAFF)
    h.reply_as_staff("It ships today.", by=STAFF)
    assert h.replies[1:] == [
        "Only @support may reply, so nothing was sent.",
        "That reply was empty, so nothing was sent.",
        "It ships today.",
    ]
    assert h.passed_on == ["@support replied to them:\n> It ships today."]
    assert desk(h).title == "With @support"


def test_after_a_hand_back_the_bot_knows_what_was_said_and_waits_to_be_asked(h):
    h.reply_as_staff("It ships today.", by=STAFF)
    h.hand_back(by=STAFF)
    assert (h.status, h.reply, desk(h).outcome) == ("done", "It ships today.", "Handed back by @support.")
    h.say("Thanks. And my lamp?", **CUSTOMER)
    assert h.reply == "Back again."
    assert any("It ships today." in message.text for message in h.seen)
    assert not any("@support" in message.text for message in h.seen)


def test_a_hand_back_makes_the_bot_answer_what_staff_have_not(h):
    h.reply_as_staff("It ships today.", by=STAFF)
    h.say("And my lamp?", **CUSTOMER)
    h.hand_back(by=STAFF)
    assert (h.reply, h.status) == ("Back again.", "done")


def test_nothing_can_be_sent_from_a_card_that_has_been_handed_back(h):
    stale = h.request
    h.hand_back(by=STAFF)
    h._run(h._deployment.receive(response(stale._request, person(STAFF), "reply", text="Late")))
    assert h.reply == "The bot has that conversation again, so nothing was sent."


def test_a_hand_back_with_nothing_to_answer_still_tells_the_customer():
    with Harness(support(), script=["Hello."]) as h:
        h.say("Hello", **CUSTOMER)
        h.hand_over(by=LEAD)
        h.hand_back(by=STAFF)
        assert h.reply.startswith("Our team has passed this back to me.")


def test_a_customers_files_reach_staff_from_before_and_during_it():
    with Harness(support(), script=[HAND_OVER]) as h:
        h.say("A person", files=[File("before.txt", b"one")], **CUSTOMER)
        h.say("", files=[File("during.bin", b"\0\1")], **CUSTOMER)
        posts = [post for post in h._deployment.channel.posts.values() if post.files]
        assert [(post.in_thread, *post.files) for post in posts] == [
            (False, File("before.txt", b"one")),
            (False, File("during.bin", b"\0\1")),
        ]


def test_a_halt_stops_neither_the_hand_over_nor_a_reply():
    with Harness(support(), script=[HAND_OVER]) as h:
        h.halt()
        h.say("A person", **CUSTOMER)
        h.reply_as_staff("Hello.", by=STAFF)
        assert h.replies == [HANDED, "Hello."]


def test_a_pause_holds_the_bot_and_not_the_staff():
    with Harness(support(), script=[BIG, "Back again."]) as h:
        h.say("A coupon", **CUSTOMER)
        h._run(h._deployment.receive(Paused(author=ADMIN)))
        h.hand_over(by=LEAD)
        h.reply_as_staff("Hello.", by=STAFF)
        h.say("Well?", **CUSTOMER)
        h.hand_back(by=STAFF)
        assert (h.replies[-2:], h.status) == ([HANDED, "Hello."], "paused")
        h._run(h._deployment.receive(Resumed(author=ADMIN)))
        assert h.reply == "Back again."


def test_a_timed_undo_runs_and_the_customer_hears_nothing_of_it():
    @tool(approval=False, undo=lambda: None, undo_after="10m")
    def grant() -> None:
        """Grant it."""

    with Harness(Agent("it", tools=[grant], hand_to=[STAFF]), script=[Call("grant"), HAND_OVER]) as h:
        h.say("Access, and a person")
        h.advance("10m")
        assert (h.undone, h.replies, h.status) == ([Call("grant")], [HANDED], "awaiting_human")


def test_a_message_that_is_stuck_as_it_opens_goes_to_staff_and_not_to_the_model():
    with Harness(support(), script=["Hello."]) as h:
        h.say("Hello")
        outage = look_up_fails(h, "UGUEST")
        h.say("Where is it?", **CUSTOMER)
        h.hand_over(by=LEAD)
        h.advance("5m")
        outage.end()
        h.advance("1m")
        assert (h.replies, "Where is it?" in h.passed_on[-1]) == (["Hello.", HANDED], True)


def test_a_member_who_asked_for_a_person_does_not_answer_by_writing_again():
    with Harness(support(), script=["Hello.", HAND_OVER]) as h:
        h.say("Hello", **CUSTOMER)
        h.say("A person")
        h.say("Anyone?")
        h.advance("30m")
        assert h.reply == LATE


def test_taking_it_again_buys_no_more_time(h):
    h.take(by=STAFF)
    h.take(by=STAFF)
    assert h.reply == "You already have it, so nothing has changed."


class TestWhenStaffAreSlow:
    def test_it_is_escalated_and_the_customer_is_told_once(self, h):
        h.advance("29m")
        h.say("Anyone?", **CUSTOMER)
        assert h.request.by == (STAFF,)
        h.advance("1m")
        assert h.request.by == (STAFF, "@managers")
        h.advance("5h")
        assert h.replies.count(LATE) == 1
        h.reply_as_staff("Sorry!", by="@managers")
        assert h.reply == "Sorry!"

    def test_taking_it_buys_one_more_wait_and_no_more(self, h):
        h.advance("20m")
        h.take(by=STAFF)
        h.advance("29m")
        assert LATE not in h.replies
        h.advance("1m")
        assert LATE in h.replies

    def test_nobody_is_chased_while_it_is_the_customers_turn(self):
        agent = support(Approval(by=STAFF, remind="1h", escalate=("2h", "@managers")))
        with Harness(agent, script=[HAND_OVER]) as h:
            h.say("A person, please", **CUSTOMER)
            h.reply_as_staff("Which order?", by=STAFF)
            h.advance("3d")
            assert h.replies == [HANDED, "Which order?"]
            for times in (1, 2):
                h.say("A1", **CUSTOMER)
                h.advance("119m")
                assert h.replies.count(LATE) == times - 1
                h.advance("1m")
                assert h.replies.count(LATE) == times
                h.reply_as_staff("Sorry", by=STAFF)

    def test_one_that_nobody_answers_ends_with_an_apology_and_the_bots_help(self, h):
        h.advance("7d")
        assert h.replies[-2].startswith("Sorry, nobody on our team")
        assert (h.reply, h.status) == ("Back again.", "done")

    def test_one_that_was_answered_ends_quietly_a_week_after_the_last_reply(self, h):
        h.advance("6d")
        h.reply_as_staff("Done.", by=STAFF)
        h.advance("6d")
        assert h.status == "awaiting_human"
        h.advance("1d")
        assert (h.reply, h.status) == ("Done.", "done")


def test_the_model_cannot_hand_straight_over_again():
    with Harness(support(), script=[HAND_OVER, HAND_OVER, "I will try.", HAND_OVER]) as h:
        h.say("A person", **CUSTOMER)
        h.hand_back(by=STAFF)
        assert "until the person has written again" in told(h)["message"]
        h.say("No, a person", **CUSTOMER)
        assert h.replies == [HANDED, "I will try.", HANDED]


class TestWhenStaffCannotBeReached:
    def test_the_model_is_told_and_goes_on(self):
        with Harness(support(), script=[HAND_OVER, "Nobody is there."], groups={STAFF: []}) as h:
            h.say("A person", **CUSTOMER)
            assert h.replies == ["Nobody is there."]
            assert "was not handed over" in h.seen[-1].text

    def test_an_outage_is_announced_and_given_up(self):
        with Harness(support(), script=[HAND_OVER, "Nobody is there."]) as h:
            Outage(h, "contacts")
            h.say("A person", **CUSTOMER)
            h.advance("5m")
            assert h.replies == ["This is taking longer than usual. I will answer here."]
            h.advance("1h")
            assert (h.reply, h.status) == ("Nobody is there.", "done")

    def test_a_card_that_is_refused_gives_the_conversation_back(self):
        with Harness(support(), script=[HAND_OVER, "Let me try."]) as h:
            Outage(h, "send", lambda post: post.card, fault="refused")
            h.say("A person", **CUSTOMER)
            assert (h.reply, h.status) == ("Let me try.", "done")

    def test_whoever_pressed_is_told_and_the_request_stays_open(self):
        with Harness(support(), script=[BIG], groups={STAFF: []}) as h:
            h.say("A coupon")
            h.hand_over(by=LEAD)
            assert h.reply.startswith("I could not hand this over. None of @support")
            assert h.request.kind == "approval"


class TestARule:
    @staticmethod
    def lawyers(messages):
        return HandOver("They mention a lawyer.") if any("lawyer" in each.text for each in messages) else None

    def test_hands_over_before_the_model_is_called_and_not_again_at_the_hand_back(self):
        with Harness(support(hooks=Hooks(before_model=self.lawyers)), script=["Hello."]) as h:
            h.say("My lawyer will call", **CUSTOMER)
            assert (h.replies, h.request.reason) == ([HANDED], "They mention a lawyer.")
            assert "model_started" not in types(h)
            h.hand_back(by=STAFF)
            assert h.reply == "Hello."

    def test_on_an_agent_with_no_staff_is_logged_and_the_run_goes_on(self, caplog):
        with Harness(support((), hooks=Hooks(before_model=self.lawyers)), script=["Hello."]) as h:
            h.say("My lawyer will call")
            assert h.replies == ["Hello."]
            assert "shop has no `hand_to`" in caplog.text


class TestTheButton:
    def test_withdraws_what_waits_and_says_so_to_staff(self):
        with Harness(support(), script=[SMALL, BIG]) as h:
            h.say("A coupon", **CUSTOMER)
            assert "Hand over" in [button.label for button in cards(h)[0].buttons]
            h.hand_over("They asked twice.", by=LEAD)
            assert cards(h)[0].outcome == "Withdrawn by ULEAD. It did not run."
            assert desk(h).explanation == "ULEAD has handed this over. They asked twice."
            assert desk(h).notes[:2] == ["Done: coupon.", "Not done: coupon."]
            assert [request.kind for request in h.requests] == ["handover"]

    def test_is_not_offered_without_staff(self):
        with Harness(shop(), script=[BIG]) as h:
            h.say("A coupon")
            assert [button.label for button in cards(h)[0].buttons] == ["Approve", "Reject"]

    def test_counts_once(self, h):
        h.hand_over(by=LEAD)
        assert (h.reply, len(h.requests)) == ("That has already been handed over.", 1)

    def test_on_a_childs_card_hands_over_the_whole_conversation(self):
        boss = Agent("boss", tools=[shop()], hand_to=[STAFF])
        with Harness(boss, script=[Call("shop", task="Go"), BIG]) as h:
            h.say("A coupon")
            h._run(h._deployment.receive(response(h.request._request, person(LEAD), "hand_over")))
            assert [request.kind for request in h.requests] == ["handover"]
            assert h.replies == [HANDED]


@pytest.mark.parametrize("in_child", [False, True])
def test_news_of_an_action_that_was_under_way_goes_to_staff_alone(in_child):
    urls = []

    @tool(approval=False, public=True)
    def ship(ctx) -> Pending:
        """Ship it."""
        urls.append(ctx.callback_url)
        return Pending()

    tools = [Agent("depot", tools=[ship])] if in_child else [ship]
    script = [*[Call("depot", task="Go")] * in_child, Call("ship")]
    with Harness(Agent("shop", tools=tools, hand_to=[STAFF]), script=script) as h:
        h.say("Ship it")
        h.hand_over(by=LEAD)
        h.call_back(urls[0])
        assert h.replies == [HANDED]
        assert h.passed_on[-1] == "ship had already started, and it went through."


def test_a_child_cannot_hand_over_by_itself():
    boss = Agent("boss", tools=[support()])
    with Harness(boss, script=[Call("shop", task="Go"), HAND_OVER, "A person is needed.", "Sorry."]) as h:
        h.say("Help")
        assert (h.replies, h.requests) == (["Sorry."], [])


@pytest.mark.parametrize("by_rule", [False, True])
def test_a_fork_is_never_handed_over(by_rule):
    def wants_a_person(messages):
        return "Get me a person" in messages[-1].text

    def rule(messages):
        return HandOver("They asked.") if by_rule and wants_a_person(messages) else None

    agent = support(hooks=Hooks(before_model=rule))
    with Harness(agent, script=lambda messages: HAND_OVER if wants_a_person(messages) else "Hello.") as h:
        h.say("Hello", **CUSTOMER)
        runtime = h._deployment.runtime
        copy = h._run(operations.fork(runtime, h._deployment.place.id, ADMIN))
        h._deployment.place = Place.of(copy)
        h._run(operations.resume(runtime, copy, ADMIN))
        h._run(operations.tell(runtime, copy, ADMIN, "Get me a person"))
        h._run(h._deployment.settle())
        assert (cards(h), h.status, types(h).count("handover_dropped")) == ([], "done", 1)
        with pytest.raises(operations.Illegal, match="That is a fork"):
            h._run(operations.hand_over(runtime, copy, ADMIN))


def test_it_outlasts_a_restart_and_an_operator_can_cancel_it(h):
    h.restart()
    h.say("Still there?", **CUSTOMER)
    assert h.replies == [HANDED]
    h._run(h._deployment.receive(MessageReceived(author=ADMIN, text="stop", intent="stop", via=DIRECT)))
    assert (h.requests, desk(h).verdict, h.status) == ([], "Withdrawn", "done")


@pytest.mark.parametrize(
    ("hand_to", "problem"),
    [
        (["support"], "is not an approver"),
        (["#one", "#two"], "keep one"),
        (Approval(by=STAFF, quorum=2), "takes only by, post_to"),
        (Approval(by=lambda: STAFF), "no function"),
    ],
)
def test_a_faulty_hand_to_stops_start_up(hand_to, problem):
    with pytest.raises(ValueError, match=problem):
        Agent("shop", hand_to=hand_to)


def test_an_app_may_have_its_own_tool_of_that_name_unless_it_has_staff():
    @tool
    def hand_over() -> None:
        """Hand over the keys."""

    assert Agent("shop", tools=[hand_over]).tool_names == ["hand_over"]
    with pytest.raises(ValueError, match="two tools called hand_over"):
        Agent("shop", tools=[hand_over], hand_to=[STAFF])
