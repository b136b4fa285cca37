"""`Approval(batch=True)`: the calls of one reply share a card, and each row is its own request."""

import pytest

from sayso import Agent, Approval, Limit, ToolError, tool
from sayso.channels.protocol import ChannelError
from sayso.records.history import History
from sayso.records.reports.audit import decisions
from sayso.runtime import operations
from sayso.testing import Call, Harness, crash_drill
from sayso.testing.channel import person
from sayso.testing.deployment import response
from tests.support.shop import LEAD, cards, told, types

SECOND = "USECOND"


def desk(check=None, **options):
    @tool(approval=Approval(**{"by": [LEAD], "batch": True, **options}), check=check)
    def refund(amount: int): ...

    @tool(approval=Approval(by=[LEAD], batch=True))
    def apologise(): ...

    return Agent("desk", tools=[refund, apologise])


def refunds(*amounts):
    return [Call("refund", amount=amount) for amount in amounts]


def asked(app, *calls):
    h = Harness(app, script=[list(calls or refunds(1, 2, 3)), "Done."])
    h.say("Go")
    return h


def rows(h):
    approvals = h._deployment.thread.approvals
    on_cards = (
        [row for row in approvals.rows(card.card) if not row.closure] for card in approvals.open_cards
    )
    return [[row.request.action.arguments.get("amount") for row in card] for card in on_cards]


def test_one_press_runs_every_row_but_those_left_out():
    with asked(desk(), *refunds(*range(30))) as h:
        assert (len(cards(h)), len(h.requests)) == (1, 30)
        h.approve(by=LEAD, leave_out=[h.requests[index] for index in (0, 7, 29)])
        assert h.ran == refunds(*(amount for amount in range(1, 29) if amount != 7))
        assert told(h)["message"].endswith("It was left out of its batch.")
        assert (types(h).count("human_response"), types(h).count("request_closed")) == (1, 30)


def test_only_calls_of_one_tool_that_need_the_same_people_share_a_card():
    def check(amount):
        if amount == 13:
            raise ToolError("Unlucky.")

    app = desk(check, when=lambda amount: amount > 1, by=lambda amount: [SECOND if amount > 100 else LEAD])
    with asked(app, *refunds(1, 2, 500, 13), Call("apologise"), *refunds(3)) as h:
        assert (h.ran, sorted(rows(h), key=str), len(cards(h))) == (refunds(1), [[2, 3], [500], [None]], 3)


def test_a_later_reply_gets_a_card_of_its_own():
    with Harness(desk(), script=[refunds(1, 2), refunds(3), "Done."]) as h:
        h.say("Go")
        h.say("And another")
        h.approve(by=LEAD)
        assert (h.ran, rows(h)) == (refunds(1, 2), [[3]])


def test_the_calls_past_a_limit_share_a_card():
    with asked(desk(when=False, limits=[Limit(3, of="amount", per="1d")]), *refunds(1, 2, 3, 4)) as h:
        assert (h.ran, rows(h)) == (refunds(1, 2), [[3, 4]])


def test_calls_that_pass_a_limit_only_after_a_wait_share_a_card_too():
    app = desk(when=lambda amount: amount > 50, limits=[Limit(10, of="amount", per="1d")])
    with asked(app, *refunds(60, 4, 5, 6, 7, 8)) as h:
        h.approve(by=LEAD)
        assert (h.ran, rows(h)) == (refunds(60, 4, 5), [[6, 7, 8]])


def test_a_card_lives_on_after_its_first_row_has_been_decided():
    with asked(desk(remind="1h", escalate=("2h", [SECOND]), expires="1d")) as h:
        first = h.request
        h._run(
            operations.decide(h._deployment.runtime, h._deployment.thread.id, *first._request.key, "reject")
        )
        h.advance("150m")
        assert (rows(h), types(h).count("reminded"), types(h).count("escalated")) == ([[2, 3]], 2, 1)
        assert "Reminder: this is still waiting for you." in h.replies
        h._run(h._deployment.receive(response(first._request, person(SECOND), "approve")))
        assert h.ran == refunds(2, 3)


@pytest.mark.parametrize(
    "end", [lambda h: h.reject(by=LEAD), lambda h: h.advance("8d"), lambda h: h.say("stop")]
)
def test_a_whole_card_ends_at_once(end):
    with asked(desk()) as h:
        end(h)
        assert (h.ran, h.requests) == ([], [])


def test_with_a_quorum_a_row_that_anyone_leaves_out_does_not_run():
    with asked(desk(by=[LEAD, SECOND], quorum=2), *refunds(1, 2, 3, 4)) as h:
        h.approve(by=LEAD, leave_out=h.requests[:1])
        h.approve(by=LEAD)
        assert h.reply == "Your approval is already counted. It needs someone else's too."
        h.approve(by=LEAD, leave_out=h.requests[:1])
        h.approve(by=SECOND, leave_out=h.requests[:1])
        assert h.ran == refunds(4)


def test_an_edited_row_gets_its_own_card_and_the_old_card_does_not_approve_it():
    with asked(desk(editable=["amount"])) as h:
        first = h.request
        h.edit({"amount": 9000}, by=LEAD, request=first)
        assert (rows(h), len(cards(h))) == ([[2, 3], [9000]], 2)
        h._run(h._deployment.receive(response(first._request, person(LEAD), "approve")))
        assert (h.ran, rows(h)) == ([], [[9000]])
        h.reject(by=LEAD)
        assert h.ran == refunds(2, 3)


def test_the_rows_that_need_a_later_stage_share_a_card_there_too():
    with asked(desk(then=[Approval(when=lambda amount: amount > 1, by=[SECOND])])) as h:
        assert rows(h) == [[1], [2, 3]]
        h.approve(by=LEAD)
        h.approve(by=LEAD)
        assert (h.ran, rows(h), len(cards(h))) == (refunds(1), [[2, 3]], 3)
        h.approve(by=SECOND)
        assert h.ran == refunds(1, 2, 3)


def test_leaving_out_a_row_that_is_not_on_the_card_approves_nothing():
    with asked(desk()) as h:
        vote = response(h.request._request, person(LEAD), "approve", left_out=("mistyped",))
        h._run(h._deployment.receive(vote))
        assert (h.ran, h.reply) == ([], "I do not know that request, so nothing has changed.")


def test_a_standing_approval_from_a_batch_can_be_revoked_from_its_card():
    with Harness(desk(allow_for="1h"), script=[refunds(1, 2), "Done.", refunds(3)]) as h:
        h.say("Go")
        card = h.request
        h.allow(by=LEAD)
        h.revoke(card)
        h.say("Again")
        assert (h.ran, rows(h)) == (refunds(1, 2), [[3]])


def test_a_card_that_cannot_be_delivered_ends_every_row(monkeypatch):
    with Harness(desk(), script=[refunds(1, 2), "Done."]) as h:
        send = h._deployment.channel.send

        async def no_cards(post):
            if post.card:
                raise ChannelError("refused", "No such channel.")
            return await send(post)

        monkeypatch.setattr(h._deployment.channel, "send", no_cards)
        h.say("Go")
        assert (h.ran, h.requests, told(h)["status"]) == ([], [], "no_approver")


@pytest.mark.long
def test_a_batch_survives_a_crash_at_any_write():
    def scenario(h):
        h.say("Go")
        h.approve(by=LEAD, leave_out=h.requests[:1])
        assert (h.ran, types(h).count("batched")) == (refunds(2), 1)

    crash_drill(desk(), scenario, script=[refunds(1, 2), "Done."])


def test_the_audit_has_each_row_and_each_stage_with_what_came_of_it():
    with asked(desk(then=[Approval(by=[SECOND])]), *refunds(1, 2)) as h:
        h.approve(by=LEAD, leave_out=h.requests[:1])
        h.approve(by=SECOND)
        entries = decisions(History(*next(iter(h._deployment._logs.items()))))
        assert [(each.arguments["amount"], each.person, each.decision, each.outcome) for each in entries] == [
            (1, LEAD, "reject", "rejected"),
            (2, LEAD, "approve", "ok"),
            (2, SECOND, "approve", "ok"),
        ]
