"""Team approvals: quorum, timers, edits, previews and standing approvals."""

import pytest

from sayso import Agent, Approval, Bot, Context, ToolError, tool
from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.testing import Call, Harness, crash_drill
from sayso.testing.deployment import response
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, cards, shop, told, types

SRE = {"@sre": ["UA", "UB", "UC"]}
OTHER = Call("coupon", amount=30)


def team(script, *, check=None, preview=None, **policy):
    approval = Approval(**{"when": lambda amount: amount > 10, "by": ["@sre"], **policy})
    return Harness(shop(approval=approval, check=check, preview=preview), script=script, groups=SRE)


class TestQuorum:
    def test_it_takes_that_many_different_people(self):
        with team([BIG, "Done."], quorum=2) as h:
            h.say("20 please")
            h.approve(by="UA")
            h.approve(by="UA")
            assert (h.ran, h.request.approved_by) == ([], ("UA",))
            assert cards(h)[0].tally == "1 of 2 approvals. Approved by UA. Waiting for 1 more."
            assert "already counted" in h.reply
            h.approve(by="UB")
            assert (h.ran, cards(h)[0].outcome) == ([BIG], "Approved by UA and UB. Done.")

    def test_one_rejection_is_enough(self):
        with team([BIG, "No."], quorum=2) as h:
            h.say("20 please")
            h.approve(by="UA")
            h.reject(by="UB")
            assert (h.ran, cards(h)[0].outcome) == ([], "Rejected by UB.")

    def test_one_person_in_two_channels_is_one_vote(self):
        with team([BIG], quorum=2, by=["UA", "a@example.com", "UB"]) as h:
            h.say("20 please")
            in_slack = Person(id="UA", email="a@example.com", is_member=True)
            h._run(h._deployment.receive(response(h.request._request, in_slack, "approve")))
            h.approve(by="a@example.com")
            assert (h.ran, h.request.approved_by) == ([], ("UA",))

    def test_an_address_that_is_only_claimed_is_no_vote(self):
        with team([BIG], by=["a@example.com"]) as h:
            h.say("20 please")
            h._run(h._deployment.receive(response(h.request._request, Person(id="a@example.com"), "approve")))
            assert h.ran == []

    @pytest.mark.parametrize(
        ("policy", "able"), [({"quorum": 4}, 3), ({"quorum": 3, "allow_requester": False}, 2)]
    )
    def test_one_that_cannot_be_met_is_reported_at_once(self, policy, able):
        with team([BIG, "Sorry."], **policy) as h:
            h.say("20 please", by="UA")
            assert (cards(h), f"only {able} can be reached" in h.replies[0]) == ([], True)

    def test_whoever_started_or_steered_the_run_is_barred_but_not_one_who_asks_about_it(self):
        with team(
            [BIG, "Still waiting.", WITHDRAW, OTHER, "It is late.", "Done."], allow_requester=False
        ) as h:
            h.say("20 please", by="UA")
            h.say("30 would be better", by="UB")
            h.say("yes, make it 30", by="UA")
            h.say("is it late?", by="UC")
            for barred in ("UA", "UB"):
                h.approve(by=barred)
                assert h.reply == "You asked for this, so someone else must decide it."
            h.approve(by="UC")
            assert h.ran == [OTHER]


class TestApproversByArgument:
    def test_larger_amounts_need_other_people(self):
        async def by(amount):
            return ["UBOSS"] if amount > 25 else "@sre"

        with team([[BIG, OTHER]], by=by) as h:
            h.say("both")
            assert [request.by for request in h.requests] == [("@sre",), ("UBOSS",)]

    @pytest.mark.parametrize("by", [lambda: 1 / 0, lambda: [], lambda: None, lambda: ["the boss"]])
    def test_a_function_that_fails_refuses_rather_than_falls_back(self, by):
        with team([BIG, "Sorry."], by=by) as h:
            h.say("20 please")
            assert (h.ran, cards(h), told(h)["status"]) == ([], [], "exception")


class TestTimers:
    def test_reminders_repeat_until_it_expires(self):
        with team([BIG, "Expired."], remind="1d", expires="3d") as h:
            h.say("20 please")
            h.restart()
            h.advance("5d")
            assert h.replies == ["Reminder: this is still waiting for you."] * 2 + ["Expired."]

    def test_an_outage_is_followed_by_one_reminder(self):
        with team([BIG], remind="1h") as h:
            h.say("20 please")
            h._deployment.now += (h._deployment.now - h._deployment.now.replace(hour=0)) * 2
            h.advance("1s")
            assert types(h).count("reminded") == 1

    def test_escalation_adds_approvers_and_shows_them_the_card(self):
        with team([BIG, "Done."], escalate=("4h", ["UBOSS"])) as h:
            h.say("20 please")
            h.approve(by="UBOSS")
            h.advance("4h")
            assert (h.ran, h.request.by, len(cards(h))) == ([], ("@sre", "UBOSS"), 2)
            h.approve(by="UBOSS")
            assert h.ran == [BIG]


class TestEdit:
    def test_it_resets_the_votes_and_the_model_is_told_what_ran(self):
        with team([BIG, "Done."], quorum=2, editable=["amount"]) as h:
            h.say("20 please")
            old = h.request
            h.approve(by="UA")
            h.edit({"amount": 15}, by="UB")
            (card,) = cards(h)
            assert (h.request.approved_by, card.explanation) == ((), "Edited by UB.")
            assert card.arguments == [("amount", "15.0"), ("amount, before the edit", "20.0")]
            h.approve(by="UC", request=old)
            h.approve(by="UB")
            assert h.ran == []
            h.approve(by="UA")
            assert h.ran == [Call("coupon", amount=15)]
            assert 'changed the arguments to {"amount": 15.0}' in h.seen[-1].text

    def test_it_cannot_dodge_approval(self):
        with team([BIG], editable=["amount"]) as h:
            h.say("20 please")
            h.edit({"amount": 5}, by="UA")
            assert (h.ran, h.request.arguments) == ([], {"amount": 5})

    def test_the_policy_runs_again(self):
        with team([BIG], editable=["amount"], by=lambda amount: "UBOSS" if amount > 100 else "@sre") as h:
            h.say("20 please")
            h.edit({"amount": 900}, by="UA")
            h.approve(by="UA")
            assert (h.ran, h.request.by) == ([], ("UBOSS",))

    @pytest.mark.parametrize(
        ("changes", "by", "words"),
        [
            ({"amount": 500}, "UA", "Too much"),
            ({"amount": "lots"}, "UA", "valid number"),
            ({"amount": 20}, "UA", "same arguments"),
            ({"other": 1}, "UA", "other cannot be edited"),
            ({"amount": 15}, "UREQUESTER", "not allowed"),
        ],
    )
    def test_a_bad_one_leaves_the_request_as_it_was(self, changes, by, words):
        def check(amount):
            if amount > 100:
                raise ToolError("Too much.")

        with team([BIG], check=check, editable=["amount"]) as h:
            h.say("20 please")
            before = h.request
            h.edit(changes, by=by)
            assert (h.request, words in h.reply) == (before, True)

    def test_it_keeps_an_escalation(self):
        with team([BIG, "Done."], editable=["amount"], escalate=("1h", "UBOSS")) as h:
            h.say("20 please")
            h.advance("1h")
            h.edit({"amount": 15}, by="UBOSS")
            h.approve(by="UBOSS")
            assert h.ran == [Call("coupon", amount=15)]


def test_a_preview_that_has_changed_asks_again():
    account = {"balance": 100}
    with team([BIG, "Done."], preview=lambda amount: f"Leaves {account['balance'] - amount:g}") as h:
        h.say("20 please")
        assert cards(h)[0].arguments[-1] == ("Preview", "Leaves 80")
        account["balance"] = 25
        h.approve(by="UA")
        assert (h.ran, h.request.preview) == ([], "Leaves 5")
        h.approve(by="UA")
        assert h.ran == [BIG]


def test_an_approvers_question_gets_only_read_only_tools():
    with team([BIG, [LOOKUP, SMALL], "It is late.", "Done."]) as h:
        h.say("20 please")
        h.say("is it late? and give me 5", by="UA")
        assert (h.ran, told(h)["status"], h.reply) == ([LOOKUP], "read_only", "It is late.")
        h.approve(by="UA")
        assert h.ran == [LOOKUP, BIG]


def test_a_cancellation_that_looks_like_an_aside_is_read_before_the_action():
    def aside(h, text):
        h._run(
            h._deployment.receive(
                MessageReceived(author=Person(id="UREQUESTER", is_member=True), text=text, intent="aside")
            )
        )

    with team([BIG, "Not for me.", "Done.", OTHER, WITHDRAW, "Cancelled."]) as h:
        h.say("20 please")
        aside(h, "<@UA> can you approve?")
        h.approve(by="UA")
        h.say("30 please")
        aside(h, "cancel that, <@UB> has done it")
        h.approve(by="UA")
        assert (h.ran, h.replies) == ([BIG], ["Done.", "Cancelled."])


def test_an_outsider_who_steers_a_run_does_not_act_as_its_requester():
    @tool(read_only=True, public=True)
    def whoami(ctx: Context) -> str:
        return ctx.requester.id

    agent = Agent("a", tools=[whoami, *shop().tools])
    with Harness(agent, script=[BIG, Call("whoami"), "OK."]) as h:
        h.say("20 please")
        h.say("who am I?", by="UGUEST", member=False)
        assert h.seen[-1].text == "UGUEST"


def test_a_card_that_an_outsider_has_come_to_see_names_nobody():
    with Harness(shop(), script=[BIG, "Hello.", "Sorry."]) as h:
        h.say("20 please")
        h.say("hello", by="UGUEST", member=False)
        h.reject(by=LEAD, reason="suspected fraud")
        assert cards(h)[0].outcome == "Rejected."


class TestStandingApproval:
    @pytest.fixture
    def h(self):
        def script(messages):
            text = messages[-1].text
            return Call("coupon", amount=int(text.split()[-1])) if text.startswith("[From") else "Done."

        with team(
            script,
            allow_for="1h",
            allow_requester=False,
            by=lambda amount: "UBOSS" if amount > 100 else "@sre",
        ) as h:
            h.say("20")
            h.allowed = h.request
            h.allow(by="UA")
            yield h

    def test_the_tool_runs_unasked_and_the_log_says_on_whose_word(self, h):
        h.say("30")
        assert (h.ran, h.request) == ([BIG, OTHER], None)
        assert [event["granted"] for event in h.events if event["type"] == "tool_started"] == [
            "",
            h.allowed._request.id,
        ]
        assert [button.label for button in cards(h)[0].buttons] == ["Revoke"]

    @pytest.mark.parametrize(
        "end",
        [
            lambda h: h.advance("1h"),
            lambda h: h.revoke(h.allowed, by="UB"),
            lambda h: h.say("stop"),
            lambda h: h.say("0", by="UGUEST", member=False) or h.say("stop"),
        ],
        ids=["time", "revoke", "stop", "an outsider"],
    )
    def test_it_ends(self, h, end):
        end(h)
        h.say("30")
        assert (h.ran, h.request.arguments, cards(h)[0].buttons) == ([BIG], {"amount": 30}, [])

    @pytest.mark.parametrize(("text", "by"), [("900", "UREQUESTER"), ("30", "UA")])
    def test_it_covers_only_what_its_giver_could_have_approved(self, h, text, by):
        h.say(text, by=by)
        assert (h.ran, h.status) == ([BIG], "awaiting_human")

    def test_it_is_never_given_with_an_outsider_present(self):
        with team([BIG], allow_for="1h") as h:
            h.say("20", by="UGUEST", member=False)
            h.allow(by="UA")
            assert (h.ran, [button.label for button in cards(h)[0].buttons]) == ([], ["Approve", "Reject"])


class TestQuestions:
    def test_the_requester_answers_by_writing(self):
        with Harness(shop(), script=[Call("ask_human", question="Which order?"), "Thanks."]) as h:
            h.say("it is late")
            assert (h.request.question, h.status) == ("Which order?", "awaiting_human")
            h.say("A1")
            assert ([m.text for m in h.seen if m.role == "tool"], h.reply, h.status) == (
                ["A1"],
                "Thanks.",
                "done",
            )

    @pytest.mark.parametrize(
        ("options", "labels"),
        [({"kind": "yes_no"}, ["Yes", "No"]), ({"kind": "choice", "choices": ["a", "b"]}, ["a", "b"])],
    )
    def test_someone_whom_the_app_lists_answers(self, options, labels):
        script = [Call("ask_human", question="Well?", to="@sre", urgency="high", **options), "Thanks."]
        with Harness(shop(agent={"may_ask": ["@sre"]}), script=script, groups=SRE) as h:
            h.say("go")
            assert (cards(h)[0].title, [button.label for button in cards(h)[0].buttons]) == (
                "An urgent question",
                labels,
            )
            h.answer("forged")
            h.answer(labels[1], by="UB")
            assert h.seen[-1].text == labels[1]

    @pytest.mark.parametrize("mistake", [{"to": "UBOSS"}, {"kind": "choice"}, {"timeout": "soon"}])
    def test_a_bad_question_goes_back_to_the_model(self, mistake):
        with Harness(shop(), script=[Call("ask_human", question="Well?", **mistake), "Sorry."]) as h:
            h.say("go")
            assert (cards(h), told(h)["status"]) == ([], "invalid_arguments")

    def test_it_times_out(self):
        with Harness(shop(), script=[Call("ask_human", question="Well?", timeout="30m"), "No answer."]) as h:
            h.say("go")
            h.advance("30m")
            assert (told(h)["status"], h.reply) == ("unanswered", "No answer.")


@pytest.mark.parametrize(
    ("by", "channel", "served"),
    [("UA", "#x", True), ("b@example.com", "#x", True), ("UZ", "#ops", True), ("UZ", "#x", False)],
)
def test_allow_lets_in_people_groups_and_channels(by, channel, served):
    agent = Agent("a", allow=["@sre", "b@example.com", "#Ops"])
    with Harness(agent, script=["Hi."], groups=SRE, channel=channel) as h:
        h.say("hi", by=by)
        assert h.reply == ("Hi." if served else "Sorry, I am not set up to work with you here.")


@pytest.mark.parametrize(("channel", "ran"), [("#shop", [SMALL]), ("#other", [])])
def test_a_route_chooses_the_agent(channel, ran):
    with Harness(Bot(Agent("plain"), routes={"#shop": shop()}), script=[SMALL, "OK."], channel=channel) as h:
        h.say("5 please")
        assert h.ran == ran


@pytest.mark.long
def test_a_team_approval_survives_a_crash_at_every_boundary():
    def scenario(h):
        h.say("20 please", by="UA")
        h.approve(by="UB")
        h.edit({"amount": 15}, by="UC")
        h.advance("1d")
        h.approve(by="UB")
        h.approve(by="UBOSS")

    policy = Approval(
        by="@sre", quorum=2, allow_requester=False, editable=["amount"], remind="1d", escalate=("1h", "UBOSS")
    )
    assert crash_drill(shop(approval=policy), scenario, script=[BIG, "Done."], groups=SRE) > 50
