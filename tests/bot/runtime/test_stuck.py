"""G5 while a dependency stays dead: a stuck step is announced and ends, and holds up nothing urgent."""

import asyncio
from datetime import datetime, timedelta
from typing import get_args

import pytest

from sayso import Agent, Approval, Bot, tool
from sayso.channels.protocol import ChannelError
from sayso.core.approvals.requests import Action, Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import ApprovalAsked, Paused, Resumed
from sayso.core.people import Person, Place
from sayso.core.steps import Step
from sayso.models.protocol import ModelError
from sayso.runtime import operations, stuck
from sayso.runtime.direct import ADMIN
from sayso.runtime.steps import routing
from sayso.testing import Call, Harness
from sayso.testing.channel import THREAD, Channel, person
from sayso.testing.deployment import response
from sayso.testing.harness import REQUESTER
from sayso.tools.mcp import MCP
from tests.support.flaky import DOWN, Outage, look_up_fails
from tests.support.mcp_server import Folder
from tests.support.shop import BIG, LEAD, cards, shop, told

OTHER = "ULEAD2"


def gated(**policy):
    return shop(approval=Approval(**{"by": [LEAD, OTHER], **policy}))


def cancel(h):
    h._run(operations.cancel(h._deployment.runtime, THREAD.id, ADMIN))
    h._run(h._deployment.settle())


def saying(h, words):
    return [reply for reply in h.replies if words in reply]


def test_the_table_has_a_row_for_every_step():
    assert set(stuck.GIVING_UP) == set(get_args(Step))


def test_threads_that_fail_together_come_back_apart_and_none_before_it_was_told():
    with Harness(shop(), script=lambda _: "Hello.") as h:
        Outage(h, "identify")
        waits = set()
        for _ in range(10):
            h.new_thread()
            h.say("Hello")
            error = h.events[-1]
            waits.add((datetime.fromisoformat(error["retry_at"]) - h._deployment.now).total_seconds())
    assert len(waits) > 5
    assert all(0.75 <= wait <= 1 for wait in waits)
    assert all(60 <= stuck.spread(60, 1, str(seed)) <= 62.5 for seed in range(50))


class TestAVoteWhoseAuthorCannotBeLookedUp:
    @pytest.fixture
    def h(self):
        with Harness(gated(expires="3h"), script=[BIG, "Done."]) as h:
            h.say("A coupon")
            self.outage = look_up_fails(h, LEAD)
            yield h

    def test_is_announced_once_and_then_given_up(self, h):
        h.approve(by=LEAD)
        h.advance("110s")
        assert (h.replies, h.status) == ([], "awaiting_human")
        h.advance("50m")
        assert h.replies == [
            "I have your decision, but cannot check who you are just now. I will keep trying."
        ]
        h.advance("11m")
        assert ("decide again" in h.reply, h.ran, h._deployment.thread.inbox) == (True, [], ())
        self.outage.end()
        h.approve(by=LEAD)
        assert h.ran == [BIG]

    def test_counts_if_the_look_up_comes_back(self, h):
        h.approve(by=LEAD)
        h.advance("30m")
        self.outage.end()
        h.advance("1m")
        assert (h.ran, h.status) == ([BIG], "done")

    @pytest.mark.parametrize("end", [lambda h: h.say("stop"), cancel])
    def test_holds_up_no_stop(self, h, end):
        for _ in range(50):
            h.approve(by=LEAD)
        end(h)
        assert (h.status, cards(h)[0].verdict) == ("cancelled", "Withdrawn")
        h.advance("1m")
        assert (h.ran, h._deployment.thread.inbox) == ([], ())

    def test_holds_up_no_other_approver(self, h):
        h.approve(by=LEAD)
        h.approve(by=OTHER)
        assert (h.ran, h.reply) == ([BIG], "Done.")

    def test_is_not_outrun_by_an_approval_if_it_is_a_rejection(self, h):
        h.reject(by=LEAD)
        h.approve(by=OTHER)
        h.advance("10m")
        self.outage.end()
        h.advance("1m")
        assert (h.ran, cards(h)[0].verdict) == ([], "Rejected")

    def test_takes_the_approvals_behind_it_along_if_it_is_a_rejection_and_is_given_up(self, h):
        h.reject(by=LEAD)
        h.approve(by=OTHER)
        h.advance("61m")
        assert (h.ran, len(saying(h, "your approval has not counted"))) == ([], 1)
        h.approve(by=OTHER)
        assert h.ran == [BIG]

    def test_costs_no_timely_vote_its_turn_before_the_expiry(self, h):
        h.advance("170m")
        h.approve(by=LEAD)
        world, identify = h._deployment, h._deployment.channel.identify

        async def slowly(*arguments):
            await asyncio.sleep(0.01)
            return await identify(*arguments)

        vote = response(h.request._request, person(OTHER), "approve")
        h._run(world.store.append(THREAD.id, [world.runtime.stamp(vote)]))
        world.channel.identify, world.now = slowly, world.now + timedelta(minutes=11)
        h._run(world.settle())
        assert h.ran == [BIG]

    def test_holds_up_no_operator(self, h):
        h.reject(by=LEAD)
        h._run(operations.decide(h._deployment.runtime, THREAD.id, *h.request._request.key, "approve"))
        h._run(h._deployment.settle())
        assert h.ran == [BIG]

    def test_holds_up_no_expiry(self, h):
        h.advance("170m")
        h.reject(by=LEAD)
        h.advance("10m")
        assert (cards(h)[0].verdict, told(h)["status"], h.status) == ("Expired", "expired", "done")


def test_a_late_click_that_is_given_up_takes_none_of_its_authors_other_votes_along():
    with Harness(gated(), script=[[BIG, Call("coupon", amount=900)], "Done."]) as h:
        h.say("Two coupons")
        first, second = (each._request for each in h.requests)
        h.approve(by=OTHER, request=h.requests[0])
        Outage(h, "identify", lambda event, by: event.request == first.id)
        votes = (first, LEAD, "approve"), (second, LEAD, "reject"), (second, OTHER, "approve")
        h._run(h._deployment.receive(*(response(request, person(by), vote) for request, by, vote in votes)))
        assert (h.ran, h.status) == ([BIG], "done")


class TestAMessageWhoseAuthorCannotBeLookedUp:
    @pytest.mark.parametrize(("by", "ending"), [(LEAD, "cancelled"), ("UNEW", "failed")])
    def test_lets_nothing_run_if_it_is_a_stop(self, by, ending):
        with Harness(gated(quorum=2), script=[BIG]) as h:
            h.say("A coupon")
            h.approve(by=LEAD)
            look_up_fails(h, by)
            h.say("stop", by=by)
            h.advance("1m")
            if h.requests:
                h.approve(by=OTHER)
            h.advance("61m")
            assert (h.ran, h.status) == ([], ending)

    def test_does_not_give_each_author_behind_it_another_hour(self):
        with Harness(shop()) as h:
            Outage(h, "identify")
            for number in range(5):
                h.say("Hello", by=f"U{number}")
            h.advance("70m")
            assert len(saying(h, "Please send it again")) == 5

    def test_is_announced_and_then_refused_with_the_rest_of_theirs(self):
        with Harness(shop(), script=["Hello."]) as h:
            look_up_fails(h, REQUESTER)
            for text in ("One", "Two", "Three"):
                h.say(text)
            h.advance("3m")
            assert h.replies == ["This is taking longer than usual. I will answer here."]
            h.advance("58m")
            assert (len(saying(h, "Please send it again")), h._deployment.thread.inbox) == (3, ())

    def test_keeps_its_place_among_the_messages(self):
        with Harness(shop(), script=lambda _: "Hello.") as h:
            outage = look_up_fails(h, REQUESTER)
            h.say("First")
            h.say("Second", by="UOTHER")
            outage.end()
            h.advance("1m")
            assert [message.text.splitlines()[-1] for message in h.seen] == ["First", "Second"]

    def test_keeps_an_approved_call_from_starting(self):
        with Harness(gated(), script=[BIG, "Done."]) as h:
            h.say("A coupon")
            look_up_fails(h, "UNEW")
            h.say("Wait, not that one", by="UNEW")
            h.approve(by=LEAD)
            assert h.ran == []

    @pytest.mark.parametrize("end", [lambda h: h.say("stop"), cancel])
    def test_starts_nothing_after_the_stop_that_overtook_it(self, end):
        with Harness(gated(), script=[BIG]) as h:
            h.say("A coupon")
            outage = look_up_fails(h, "UNEW", REQUESTER)
            h.say("Another", by="UNEW")
            end(h)
            assert h.status == "cancelled"
            outage.end()
            h.advance("1m")
            assert (h.status, h.replies, h._deployment.thread.inbox) == ("cancelled", ["Stopped."], ())


class TestAnApprovedCallWhoseServerNeverReturns:
    @pytest.fixture
    def h(self, tmp_path):
        self.folder = Folder(tmp_path)
        self.folder.offer("add")
        agent = Agent("a", tools=[MCP("crm", command=self.folder.command)])
        with Harness(agent, script=[Call("crm__add"), "It did not work."]) as h:
            h.say("Add it")
            h.restart(Agent("a", tools=[MCP("crm", command=[tmp_path / "gone"])]))
            h.approve()
            yield h

    def test_is_announced_and_then_ended(self, h):
        h.advance("3m")
        assert h.reply.startswith("I cannot go on with crm__add just now. The server of crm__add")
        h.advance("58m")
        assert (told(h)["status"], h.status, self.folder.noted("calls")) == ("unavailable", "done", [])
        assert [reply.partition(".")[0] for reply in h.replies[1:]] == [
            "I did not run crm__add",
            "It did not work",
        ]
        assert "did not run" in cards(h)[0].outcome

    def test_is_not_given_up_for_the_time_of_a_pause(self, h):
        h._run(h._deployment.receive(Paused(author=ADMIN)))
        h.advance("2d")
        h._run(h._deployment.receive(Resumed(author=ADMIN)))
        h.advance("30m")
        assert h._deployment.thread.calls.open


class TestApproversWhoCannotBeLookedUp:
    @pytest.mark.parametrize("in_a_child", [False, True])
    def test_the_call_is_announced_and_then_ended(self, in_a_child):
        agent, script = gated(), [BIG, "No luck."]
        if in_a_child:
            agent, script = Agent("boss", tools=[agent]), [Call("shop", task="Go"), *script, "No luck."]
        with Harness(agent, script=script) as h:
            Outage(h, "contacts")
            h.say("A coupon")
            h.advance("3m")
            assert h.replies == [
                f"I cannot go on with coupon just now. {DOWN} I will keep trying, and answer here."
            ]
            h.advance("58m")
            assert (h.replies[1:], h.status) == ([f"I did not run coupon. {DOWN}", "No luck."], "done")

    def test_an_apps_own_result_template_need_not_know_the_status(self, tmp_path):
        (tmp_path / "result.jinja").write_text("It is in doubt.")
        with Harness(shop(agent={"prompts": tmp_path}), script=[BIG, "No luck."]) as h:
            Outage(h, "contacts")
            h.say("A coupon")
            h.advance("61m")
            assert "it did not run" in told(h)["message"]

    def test_an_outsider_hears_nothing_of_the_cause(self):
        with Harness(gated(), script=[BIG, "No luck."]) as h:
            Outage(h, "contacts")
            h.say("A coupon", by="UGUEST", member=False)
            h.advance("61m")
            assert len(h.replies) == 3
            assert not any(DOWN in text or "coupon" in text for text in (*h.replies, told(h)["message"]))

    def test_an_old_failure_does_not_count_against_a_later_one(self):
        with Harness(gated(editable=["amount"]), script=[BIG, "Done."]) as h:
            outage = Outage(h, "contacts")
            h.say("A coupon")
            outage.end()
            h.advance("2d")
            outage = Outage(h, "contacts")
            h.edit({"amount": 30}, by=LEAD)
            outage.end()
            h.advance("1m")
            assert (h.request.arguments, h.replies) == ({"amount": 30}, [])

    def test_a_spent_budget_fails_the_run(self):
        with Harness(shop(), script=lambda _: Call("lookup", order="A1")) as h:
            h._deployment.limits.steps = 1
            Outage(h, "contacts")
            h.say("Loop")
            h.advance("61m")
            assert (h.status, DOWN in h.reply) == ("failed", True)

    def test_another_programs_request_fails(self):
        with Harness(shop()) as h:
            Outage(h, "contacts")
            h._deployment.place = Place.of("api:requests:r1")
            asked = ApprovalAsked(
                author=Person(id="api"), request="r1", action=Action(tool="Drop"), policy=Policy(by=(LEAD,))
            )
            h._run(h._deployment.receive(asked))
            h.advance("61m")
            assert (h.status, h._deployment.thread.runs.current.answer.count(DOWN)) == ("failed", 1)


class Pager(Channel):
    """A second channel, in which one more approver can be reached."""

    name = "pager"

    async def contacts(self, policy, place):
        if self.state == "down":
            raise ChannelError("not_sent", "The pager is down.")
        if self.state == "slow":
            self.state = "up"
            await asyncio.Future()
        return [Contact(person(name), Place(adapter=self.name, channel=name)) for name in policy.by]

    @property
    def cards(self):
        return {post.channel: post.card for post in self.posts.values() if post.card}


def add_pager(h, state="down"):
    pager = h._deployment.runtime.adapters["pager"] = Pager()
    pager.state = state
    return pager


class TestOneChannelOfTwoIsDown:
    def test_the_other_gets_the_card_at_once_and_this_one_when_it_is_back(self):
        with Harness(gated(), script=[BIG, "Done."]) as h:
            pager = add_pager(h)
            h.say("A coupon")
            assert (len(cards(h)), pager.cards) == (1, {})
            h.advance("2h")
            assert h.replies == []
            pager.state = "up"
            h.advance("5m")
            assert (len(cards(h)), list(pager.cards)) == (1, [LEAD, OTHER])
            h.approve(by=LEAD)
            assert (h.ran, pager.cards[OTHER].verdict) == ([BIG], "Approved")

    def test_it_is_announced_if_those_who_have_the_card_may_be_too_few(self):
        with Harness(gated(quorum=2), script=[BIG]) as h:
            add_pager(h)
            h.say("A coupon")
            h.advance("10m")
            assert len(saying(h, "I cannot reach the people who must decide just now")) == 1

    def test_a_channel_that_hangs_is_not_waited_for(self, monkeypatch):
        monkeypatch.setattr(routing, "_PATIENCE_SECONDS", 0)
        with Harness(gated(), script=[BIG]) as h:
            pager = add_pager(h, "slow")
            h.say("A coupon")
            assert (len(cards(h)), len(pager.cards)) == (1, 2)

    def test_an_escalation_still_adds_its_approvers(self):
        with Harness(gated(escalate=("1h", ["UBOSS"])), script=[BIG, "Done."]) as h:
            pager = add_pager(h)
            h.say("A coupon")
            h.advance("61m")
            assert "UBOSS" in h.request.by
            pager.state = "up"
            h.advance("5m")
            assert list(pager.cards) == [LEAD, OTHER, "UBOSS"]

    def test_the_request_expires_and_nothing_more_is_tried(self):
        with Harness(gated(expires="10m"), script=[BIG, "It expired."]) as h:
            add_pager(h)
            h.say("A coupon")
            h.advance("11m")
            events = len(h.events)
            h.advance("1d")
            assert (h.status, len(h.events)) == ("done", events)


def test_a_card_that_cannot_be_sent_is_announced_and_tried_until_it_goes():
    with Harness(gated(post_to="#leads"), script=[BIG]) as h:
        outage = Outage(h, "send", lambda post: post.card)
        h.say("A coupon")
        h.advance("2h")
        assert len(saying(h, "I cannot deliver the request to #leads just now")) == 1
        outage.end()
        h.advance("5m")
        assert len(cards(h)) == 1


def test_a_model_that_only_times_out_is_announced_by_the_clock():
    with Harness(shop()) as h:

        async def slow(request):
            h._deployment.now += timedelta(seconds=150)
            raise ModelError("timeout", "It took too long.")

        h._deployment.model.reply, h._deployment.limits.steps = slow, 100
        h.say("Hello")
        h.advance("2s")
        assert len(saying(h, "I cannot get an answer just now")) == 1
        h.advance("2h")
        assert (len(saying(h, "I cannot get an answer just now")), h.status) == (1, "failed")


def test_the_model_is_not_given_up_for_the_time_of_a_pause():
    with Harness(shop()) as h:

        async def down(request):
            raise ModelError("outage", "It is down.")

        h._deployment.model.reply = down
        h.say("Hello")
        h._run(h._deployment.receive(Paused(author=ADMIN)))
        h.advance("2h")
        h._run(h._deployment.receive(Resumed(author=ADMIN)))
        assert h.status == "running"


def test_a_child_waits_for_its_parent_for_as_long_as_that_takes():
    boss = Agent("boss", tools=[gated()])
    with Harness(boss, script=[Call("shop", task="Go"), BIG, "Noted.", "Given.", "Done."]) as h:
        h._deployment.limits.stuck_give_up_after = 60
        h.say("A coupon")
        h._deployment.limits.steps = 1
        h.say("Is it done?")
        budget, approval = h.requests
        h.approve(by=LEAD, request=approval)
        h.advance("10m")
        assert (h.ran, saying(h, "I cannot")) == ([], [])
        h._deployment.limits.steps = 20
        h.approve(request=budget)
        h.advance("1m")
        assert h.ran == [BIG]


class TestAnAgentThatIsRenamed:
    @staticmethod
    def app(name, ran):
        def coupon_of(owner, approval):
            @tool(approval=approval)
            def coupon(amount: float) -> None:
                """Give a coupon."""
                ran.append(owner)

            return coupon

        routed = Agent(name, tools=[coupon_of(name, Approval(by=[LEAD]))])
        return Bot(Agent("general", tools=[coupon_of("general", False)]), routes={"#billing": routed})

    def test_its_route_takes_over_the_threads_that_wait(self):
        ran = []
        with Harness(self.app("billing", ran), script=[BIG, "Done."], channel="#billing") as h:
            h.say("A coupon")
            h.restart(self.app("finance", ran))
            h.approve(by=LEAD)
            assert (ran, h._deployment.thread.agent, h.reply) == (["finance"], "finance", "Done.")

    def test_and_those_that_are_written_to_again(self):
        ran = []
        with Harness(self.app("billing", ran), script=["Hello.", BIG], channel="#billing") as h:
            h.say("Hello")
            h.restart(self.app("finance", ran))
            h.say("A coupon")
            assert (ran, h.request.tool) == ([], "coupon")

    def test_a_childs_call_does_not_run_as_the_default_agents(self):
        ran = []
        (general, billing) = self.app("billing", ran).agents.values()
        with Harness(
            Agent("general", tools=[*general.tools, billing]),
            script=[Call("billing", task="Go"), BIG, "Sorry."],
        ) as h:
            h.say("A coupon")
            h.restart(general)
            h.approve(by=LEAD)
            assert (ran, "no longer has billing" in told(h)["message"]) == ([], True)
