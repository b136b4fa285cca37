"""`Approval(then=)`: stages that are asked in order, of different people."""

import pytest

from sayso import Agent, Approval, Context, Limit, tool
from sayso.core.snapshot import RequestSnapshot
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import cards, told

BOTH = "UBOTH"
GROUPS = {"@leads": ["ULEAD", "ULEAD2", BOTH], "@finance": ["UCFO", BOTH], "@board": ["UCHAIR", BOTH]}
FINANCE = Approval(when=lambda amount: amount > 500, by=["@finance"])


def desk(*later, preview=None, **first):
    rule = {"when": lambda amount: amount > 50, "by": ["@leads"], "editable": ["amount"], **first}

    @tool(approval=Approval(then=later or [FINANCE], **rule), preview=preview)
    def refund(ctx: Context, amount: int):
        return ",".join(person.id for person in ctx.approvers)

    return Agent("desk", tools=[refund])


def asking(app, *amounts, groups=GROUPS):
    script = [turn for amount in amounts for turn in (Call("refund", amount=amount), "Done.")]
    return Harness(app, script=script, groups=groups)


def waiting(h):
    return h.request.stage, h.request.by


def test_stages_are_asked_in_order_and_nobody_votes_in_two():
    with asking(desk(), 900) as h:
        h.say("Go")
        first = h.request
        h.approve(by="UCFO")
        assert waiting(h) == (1, ("@leads",))
        h.approve(by=BOTH)
        for press in (h.approve, h.reject, lambda by: h.edit({"amount": 9000}, by=by)):
            press(by=BOTH)
            assert h.reply == "You approved an earlier stage, so someone else must decide this one."
        h.approve(by="ULEAD", request=first)
        assert h.reply.startswith("That stage was already approved by")
        assert (h.ran, waiting(h)) == ([], (2, ("@finance",)))
        h.approve(by="UCFO")
        assert (h.ran, h.seen[-1].text) == ([Call("refund", amount=900)], "UBOTH,UCFO")


def test_the_first_voter_is_barred_from_the_third_stage_too():
    with asking(desk(Approval(by=["@finance"], then=[Approval(by=["@board"])])), 900) as h:
        h.say("Go")
        for voter in (BOTH, "UCFO", BOTH):
            h.approve(by=voter)
        assert (h.ran, waiting(h)) == ([], (3, ("@board",)))


def test_each_stage_is_asked_if_its_own_condition_holds():
    with asking(desk(), 20, 60) as h:
        h.say("Go")
        h.say("Go")
        h.approve(by="ULEAD")
        assert len(h.ran) == 2
    with asking(desk(when=False), 900) as h:
        h.say("Go")
        assert waiting(h) == (1, ("@finance",))


def test_an_edit_at_the_last_stage_starts_again_at_the_first():
    with asking(desk(), 900) as h:
        h.say("Go")
        h.approve(by="ULEAD")
        h.edit({"amount": 9000}, by="UCFO")
        assert (waiting(h), h.request.arguments, len(cards(h))) == ((1, ("@leads",)), {"amount": 9000}, 3)
        h.approve(by="ULEAD")
        h.approve(by="UCFO")
        assert h.ran == [Call("refund", amount=9000)]


def test_an_edit_can_bring_in_a_later_stage():
    with asking(desk(), 60) as h:
        h.say("Go")
        h.edit({"amount": 900}, by="ULEAD")
        h.approve(by="ULEAD")
        assert (h.ran, waiting(h)) == ([], (2, ("@finance",)))


@pytest.mark.parametrize("votes", [1, 2])
def test_a_preview_that_changes_starts_again_at_the_first(votes):
    previews = iter(["Balance 5"] * votes + ["Balance 0"] * 9)
    with asking(desk(preview=lambda: next(previews)), 900) as h:
        h.say("Go")
        for voter in ("ULEAD", "UCFO")[:votes]:
            h.approve(by=voter)
        assert (h.ran, waiting(h), h.request.preview) == ([], (1, ("@leads",)), "Balance 0")


def test_a_deployment_that_changes_an_earlier_stage_asks_it_again():
    with asking(desk(), 900) as h:
        h.say("Go")
        h.approve(by="ULEAD")
        h.restart(desk(by=["@board"]))
        h.approve(by="UCFO")
        assert (h.ran, waiting(h)) == ([], (1, ("@board",)))


def test_a_standing_approval_passes_only_the_first_stage():
    with asking(desk(allow_for="1h"), 60, 900) as h:
        h.say("Go")
        h.allow(by=BOTH)
        h.say("Go")
        h.approve(by=BOTH)
        assert (len(h.ran), waiting(h)) == (1, (2, ("@finance",)))
        h.advance("2h")
        h.approve(by="UCFO")
        assert (len(h.ran), h.seen[-1].text.splitlines()[-1]) == (2, "UBOTH,UCFO")


def test_past_a_limit_a_standing_approval_passes_no_stage():
    with asking(desk(allow_for="1h", limits=[Limit(100, of="amount", per="1d")]), 60, 900) as h:
        h.say("Go")
        h.allow(by="ULEAD")
        h.say("Go")
        assert waiting(h) == (1, ("@leads",))


def test_an_earlier_stage_cannot_have_a_call_in_doubt_run_again():
    @tool(approval=Approval(by=["@leads"], then=[FINANCE]))
    def refund(amount: int):
        raise OSError("reset")

    with asking(Agent("desk", tools=[refund]), 900) as h:
        h.say("Go")
        for voter in (BOTH, "UCFO", BOTH):
            h.approve(by=voter)
        assert (h.request.kind, h.reply[:29]) == ("doubt", "You approved an earlier stage")


def test_past_a_limit_the_first_stage_comes_before_a_later_one_even_if_the_window_moves_on():
    with asking(desk(when=False, limits=[Limit(1000, of="amount", per="1h")]), 500, 900) as h:
        h.say("Go")
        h.say("Go")
        assert (waiting(h), "500 used" in h.request.reason) == ((1, ("@leads",)), True)
        h.advance("2h")
        h.approve(by="ULEAD")
        assert waiting(h) == (2, ("@finance",))
        h.approve(by="UCFO")
        assert len(h.ran) == 2


def test_a_limit_asks_the_first_stage_only():
    with asking(desk(limits=[Limit(0, per="1d")]), 20) as h:
        h.say("Go")
        h.approve(by="ULEAD")
        assert len(h.ran) == 1


def test_a_stage_that_only_earlier_voters_could_decide_is_refused():
    with asking(desk(), 900, groups={**GROUPS, "@finance": [BOTH]}) as h:
        h.say("Go")
        h.approve(by=BOTH)
        assert h.ran == []
        assert "None of @finance other than whoever approved before" in told(h)["message"]
        thread = h._deployment.thread
        ((request_id, _),) = thread.approvals.requests
        assert RequestSnapshot.latest(thread, request_id).status == "withdrawn"


def test_a_requester_who_is_barred_from_the_first_stage_is_barred_from_all():
    with asking(desk(allow_requester=False), 900) as h:
        h.say("Go", by="UCFO")
        h.approve(by="ULEAD")
        h.approve(by="UCFO")
        assert (h.ran, h.reply) == ([], "You asked for this, so someone else must decide it.")


@pytest.mark.long
def test_stages_survive_a_crash_at_any_write():
    def scenario(h):
        h.say("Go")
        h.approve(by="ULEAD")
        h.approve(by="UCFO")
        assert h.ran == [Call("refund", amount=900)]

    app = desk(limits=[Limit(900, of="amount", per="1d", hard=True)])
    crash_drill(app, scenario, script=[Call("refund", amount=900), "Done."], groups=GROUPS)
