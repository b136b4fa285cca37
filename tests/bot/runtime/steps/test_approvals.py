import asyncio
import uuid
from typing import Annotated

import pytest
from pydantic import Field

from sayso import Agent, Approval, Context, ToolError, tool
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.testing import Call, Harness
from sayso.testing.deployment import response
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, cards, shop, told


def test_a_small_coupon_runs_unasked():
    with Harness(shop(), script=[SMALL, "Done."]) as h:
        h.say("5 please")
        assert (h.ran, h.replies, h.status) == ([SMALL], ["Done."], "done")
        assert h.seen[-1].text == "gave 5"


def test_a_big_coupon_waits_for_days_and_then_runs():
    with Harness(shop(), script=[BIG, "Done."]) as h:
        h.say("20 please")
        assert (h.request.tool, h.request.arguments, h.request.by) == ("coupon", {"amount": 20.0}, (LEAD,))
        h.restart()
        h.advance("6d")
        assert (h.ran, h.status) == ([], "awaiting_human")
        h.approve(by=LEAD)
        assert (h.ran, h.reply, h.status) == ([BIG], "Done.", "done")
        assert [(card.outcome, card.buttons) for card in cards(h)] == [("Approved by ULEAD. Done.", [])]


def test_only_an_approver_decides():
    with Harness(shop(), script=[BIG]) as h:
        h.say("20 please")
        h.approve()
        h.reject(by="UOTHER")
        assert (h.ran, h.status) == ([], "awaiting_human")
        assert h.reply == "You are not allowed to decide this, so nothing has changed. It is up to ULEAD."


def test_a_rejection_is_final_and_the_model_hears_the_reason():
    with Harness(shop(), script=[BIG, "No, sorry."]) as h:
        h.say("20 please")
        request = h.request
        h.reject(by=LEAD, reason="Too much")
        h.approve(by=LEAD, request=request)
        assert h.ran == []
        assert (told(h)["status"], told(h)["by"]) == ("rejected", LEAD)
        assert "Too much" in told(h)["message"]
        assert h.reply == "That request was already rejected by ULEAD, so nothing has changed."


def test_expiry_never_approves():
    with Harness(shop(approval=Approval(by=[LEAD], expires="2d")), script=[BIG, "It expired."]) as h:
        h.say("20 please")
        request = h.request
        h.advance("47h")
        assert h.request
        h.advance("1h")
        h.approve(by=LEAD, request=request)
        assert (h.ran, told(h)["status"]) == ([], "expired")
        assert h.replies == ["It expired.", "That request has expired, so nothing has changed."]


def test_a_bare_tool_asks_its_requester():
    with Harness(shop(approval=True), script=[SMALL, "Done."]) as h:
        h.say("5 please", by="UANA")
        assert h.request.by == ("UANA",)
        h.approve(by="UANA")
        assert h.ran == [SMALL]


def test_the_default_approvers_come_before_the_requester():
    with Harness(shop(approval=True), script=[SMALL], approvers=["@ops"]) as h:
        h.say("5 please")
        assert h.request.by == ("@ops",)


def test_a_when_that_raises_asks():
    with Harness(shop(approval=Approval(when=lambda: 1 / 0, by=[LEAD])), script=[SMALL]) as h:
        h.say("5 please")
        assert (h.ran, h.status) == ([], "awaiting_human")


def test_a_card_posted_elsewhere_leaves_a_notice_in_the_thread():
    with Harness(shop(approval=Approval(by=[LEAD], post_to="#leads")), script=[BIG]) as h:
        h.say("20 please")
        assert h.request.post_to == "#leads"
        assert h.replies == ["This needs a person's decision. I have asked, and will answer here."]


def test_the_tool_is_told_who_asked_and_who_approved():
    seen = []

    @tool(approval=Approval(by=[LEAD]))
    async def act(ctx: Context) -> None:
        seen.append((ctx.requester.id, [person.id for person in ctx.approvers], ctx.thread_id))

    with Harness(Agent("a", tools=[act]), script=[Call("act"), "Done."]) as h:
        h.say("go", by="UANA")
        h.approve(by=LEAD)
        assert seen == [("UANA", [LEAD], "test:chat:1")]
        assert h.seen[-1].text == '{"status": "ok"}'


async def cancelled():
    raise asyncio.CancelledError


class TestCheck:
    def test_it_runs_before_the_card_and_again_before_the_tool(self):
        verdicts = [None, ToolError("The order was refunded meanwhile.")]

        def check():
            if error := verdicts.pop(0):
                raise error

        with Harness(shop(check=check), script=[BIG, "Sorry."]) as h:
            h.say("20 please")
            h.approve(by=LEAD)
            assert (h.ran, told(h)["message"]) == ([], "The order was refunded meanwhile.")
            assert cards(h)[0].progress == "It did not go through: The order was refunded meanwhile."

    @pytest.mark.parametrize("check", [lambda amount: amount < 10, lambda: "No.", lambda: 1 / 0, cancelled])
    def test_anything_but_a_pass_refuses_without_a_card(self, check):
        with Harness(shop(check=check), script=[BIG, "Sorry."]) as h:
            h.say("20 please")
            assert (h.ran, cards(h), h.reply) == ([], [], "Sorry.")


def test_no_callback_can_change_what_was_approved():
    @tool(check=lambda ids: ids.clear())
    def delete(ids: list[int]) -> None: ...

    with Harness(Agent("a", tools=[delete]), script=[Call("delete", ids=[1]), "Done."]) as h:
        h.say("go")
        h.approve()
        assert h.ran == [Call("delete", ids=[1])]


class TestTalkingDuringAWait:
    def test_a_question_is_answered_and_the_card_stays_good(self):
        with Harness(shop(), script=[BIG, LOOKUP, "It is late.", "Done."]) as h:
            h.say("20 please")
            h.say("is it late?")
            assert "awaiting approval" in told(h)["message"]
            assert (h.reply, h.status) == ("It is late.", "awaiting_human")
            h.approve(by=LEAD)
            assert (h.ran, h.reply) == ([LOOKUP, BIG], "Done.")
            assert (h.seen[-1].role, h.seen[-1].text.splitlines()[-1]) == ("user", "gave 20")

    def test_the_model_can_withdraw(self):
        with Harness(shop(), script=[BIG, WITHDRAW, "Cancelled."]) as h:
            h.say("20 please")
            request = h.request
            h.say("cancel that")
            assert (h.reply, h.status) == ("Cancelled.", "done")
            h.approve(by=LEAD, request=request)
            assert (h.ran, cards(h)[0].outcome) == ([], "Withdrawn by the bot. It did not run.")

    def test_it_can_withdraw_one_of_two(self):
        def script(messages):
            if len(messages) == 1:
                return [BIG, Call("coupon", amount=30)]
            first = messages[1].calls[0].id
            return Call("withdraw_request", call_id=first) if "first" in messages[-1].text else "OK."

        with Harness(shop(), script=script) as h:
            h.say("both please")
            h.say("not the first")
            assert [request.arguments for request in h.requests] == [{"amount": 30.0}]

    @pytest.mark.parametrize("turns", [[WITHDRAW], [LOOKUP, WITHDRAW]], ids=["at once", "after a lookup"])
    def test_a_message_logged_before_the_vote_wins(self, turns):
        with Harness(shop(), script=[BIG, *turns, "Cancelled."]) as h:
            h.say("20 please")
            message = MessageReceived(author=Person(id="UREQUESTER", is_member=True), text="cancel that")
            vote = response(h.request._request, Person(id=LEAD, is_member=True), "approve")
            h._run(h._deployment.receive(message, vote))
            assert (BIG in h.ran, h.reply) == (False, "Cancelled.")
            assert cards(h)[0].outcome == "Approved by ULEAD. It was withdrawn before it ran."

    def test_asking_again_makes_no_second_card(self):
        with Harness(shop(), script=[BIG, BIG, "Still waiting.", "Done."]) as h:
            h.say("20 please")
            h.say("well?")
            assert (len(cards(h)), told(h)["status"]) == (1, "duplicate")
            h.approve(by=LEAD)
            assert h.ran == [BIG]

    def test_stop_closes_the_card_and_a_new_message_starts_afresh(self):
        with Harness(shop(), script=[BIG, "Hello."]) as h:
            h.say("20 please")
            h.say("Stop!")
            assert (h.reply, h.status, h.request) == ("Stopped.", "cancelled", None)
            h.say("hello")
            assert (h.reply, told(h)["status"], h.ran) == ("Hello.", "cancelled", [])


class TestOrder:
    def test_side_effects_of_a_turn_run_in_order_whatever_the_order_of_approval(self):
        bigger = Call("coupon", amount=30)
        with Harness(shop(), script=[[BIG, SMALL, bigger, LOOKUP], "Done."]) as h:
            h.say("all of them")
            first, second = h.requests
            h.approve(by=LEAD, request=second)
            assert h.ran == [LOOKUP]
            h.approve(by=LEAD, request=first)
            assert (h.ran, h.replies) == ([LOOKUP, BIG, SMALL, bigger], ["Done."])

    def test_the_same_side_effect_twice_in_a_turn_runs_once(self):
        with Harness(shop(), script=[[SMALL, SMALL], "Done."]) as h:
            h.say("5 please")
            assert (h.ran, told(h)["status"]) == ([SMALL], "duplicate")

    def test_it_can_be_repeated_once_its_result_is_known(self):
        with Harness(shop(), script=[SMALL, SMALL, "Done."]) as h:
            h.say("two of 5 please")
            assert h.ran == [SMALL, SMALL]


class TestCodeChangedDuringAWait:
    def test_new_approvers_are_asked_and_the_old_card_is_dead(self):
        with Harness(shop(), script=[BIG, "Done."]) as h:
            h.say("20 please")
            old = h.request
            h.restart(shop(approval=Approval(by=["UBOSS"])))
            h.approve(by=LEAD)
            h.approve(by="UBOSS", request=old)
            assert (h.ran, h.request.by) == ([], ("UBOSS",))
            assert "has changed since" in h.reply
            h.approve(by="UBOSS")
            assert h.ran == [BIG]

    def test_a_new_parameter_is_shown_before_it_is_used(self):
        @tool(approval=Approval(by=[LEAD]))
        def coupon(amount: float, currency: str = "BTC") -> None: ...

        with Harness(shop(), script=[BIG]) as h:
            h.say("20 please")
            h.restart(Agent("shop", tools=[coupon]))
            h.approve(by=LEAD)
            assert (h.ran, h.request.arguments) == ([], {"amount": 20.0, "currency": "BTC"})

    def test_a_removed_tool_ends_the_request(self):
        with Harness(shop(), script=[BIG, "It is gone."]) as h:
            h.say("20 please")
            h.restart(Agent("shop"))
            h.approve(by=LEAD)
            assert (h.status, cards(h)[0].progress) == ("done", "It did not run: the tool no longer exists.")

    def test_a_generated_default_is_not_a_change(self):
        @tool
        def act(ref: Annotated[str, Field(default_factory=lambda: uuid.uuid4().hex)]) -> None: ...

        with Harness(Agent("a", tools=[act]), script=[Call("act"), "Done."]) as h:
            h.say("go")
            shown = h.request.arguments
            h.approve()
            assert h.ran == [Call("act", **shown)]


class TestOutsiders:
    def test_every_tool_asks_once_one_has_written(self):
        with Harness(shop(), script=["Hi.", [LOOKUP, SMALL]], approvers=["@ops"]) as h:
            h.say("hello", by="UGUEST", member=False)
            h.say("look it up, and give 5")
            assert h.ran == []
            assert [(r.tool, r.by) for r in h.requests] == [("lookup", ("@ops",)), ("coupon", (LEAD,))]

    def test_a_public_tool_keeps_its_own_rule(self):
        with Harness(shop(public=True), script=[SMALL, BIG]) as h:
            h.say("5 then 20", by="UGUEST", member=False)
            assert (h.ran, h.request.arguments) == ([SMALL], {"amount": 20.0})

    def test_with_no_possible_approver_the_call_is_refused_in_neutral_words(self):
        with Harness(shop(), script=[LOOKUP, "Sorry."]) as h:
            h.say("look it up", by="UGUEST", member=False)
            assert (h.ran, h.replies) == ([], ["I am not able to do that here.", "Sorry."])
            assert "SAYSO_APPROVERS" not in h.seen[-1].text

    def test_neither_they_nor_the_model_learn_who_decided_or_why(self):
        with Harness(shop(), script=[BIG, "Sorry."]) as h:
            h.say("20 please", by="UGUEST", member=False)
            h.reject(by=LEAD, reason="a known fraudster")
            everything = " ".join([*h.replies, *(message.text for message in h.seen)])
            assert told(h)["status"] == "rejected"
            assert LEAD not in everything
            assert "fraudster" not in everything

    def test_one_cannot_stop_a_members_run(self):
        with Harness(shop(), script=[BIG]) as h:
            h.say("20 please")
            h.say("stop", by="UGUEST", member=False)
            assert h.status == "awaiting_human"
