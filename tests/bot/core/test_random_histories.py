"""In any order of votes, edits, messages, timers and crashes, the guarantees hold.

The checks read only the stored log, and share no code with the rules that they check.
"""

import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sayso import Approval
from sayso.testing import Call, Harness
from tests.support.shop import LOOKUP, WITHDRAW, shop

SRE = ["UA", "UB", "UC"]
PEOPLE = [*SRE, *SRE, "UBOSS", "UREQUESTER"]


def play(h, dice):
    seen = []
    for _ in range(16):
        seen += h.requests
        move, who = dice.random(), dice.choice(PEOPLE)
        if move < 0.2 or not seen or (move < 0.7 and not h.requests):
            text = dice.choice(["more"] * 7 + ["stop"])
            h.say(text, by=dice.choice(["UREQUESTER"] * 3 + [who]), member=dice.random() > 0.03)
        elif move < 0.9:
            request = dice.choice(h.requests if h.requests and dice.random() < 0.85 else seen)
            buttons = [*request._request.choices, *request._request.extras]
            decision = dice.choice([button.decision for button in buttons] + ["approve"] * 3)
            h._respond(decision, who, request, changes={"amount": dice.choice([1, 15, 500])})
        else:
            h.advance(dice.choice(["3m", "5h", "8d"]))


@pytest.mark.long
@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(st.randoms(use_true_random=True), st.sampled_from([1, 2, 2]), st.booleans())
def test_no_gated_tool_starts_without_its_quorum_and_every_request_ends(dice, quorum, allow_requester):
    amounts = itertools.count(1)

    def effect(amount):
        if dice.random() < 0.2:
            raise ConnectionError
        return "gave it"

    def script(messages):
        calls = [
            LOOKUP,
            WITHDRAW,
            Call("nope"),
            Call("coupon", amount=20),
            Call("coupon", amount=next(amounts)),
        ]
        return "OK." if dice.random() < 0.4 else dice.sample(calls, dice.randint(1, 3))

    approval = Approval(
        when=lambda amount: amount > 3,
        by=["@sre"],
        quorum=quorum,
        allow_requester=allow_requester,
        editable=["amount"],
        remind="2d",
        escalate=("4h", ["UBOSS"]),
    )
    with Harness(shop(effect, approval=approval), script=script, groups={"@sre": SRE}) as h:
        h._deployment.dies_at = lambda moment: dice.random() < 0.01
        play(h, dice)
        h._deployment.dies_at = lambda moment: False
        h._deployment.model._script = lambda messages: "OK."
        h.advance("100d")
        assert (h.requests, h.status in ("done", "failed", "cancelled")) == ([], True)
        assert [event for event in h.events if event["type"] == "error"] == []
        assert all(delivery.drawn for delivery in h._deployment.thread.outbox.values())
        check_log(h.events, quorum)


def check_log(events, quorum):
    requests, permitted, voters, leave, started, edited = {}, {}, {}, {}, set(), set()
    for event in events:
        key = event.get("request"), event.get("revision")
        if event["type"] == "human_requested":
            request = event["request"]
            key = request["id"], request["revision"]
            requests[key], permitted[key], voters[key] = request, {*SRE, *event["added"]}, set()
            leave.pop(request["call"], None)
        elif event["type"] == "escalated":
            permitted[key] |= set(event["added"])
        elif event["type"] == "human_response" and event["decision"] == "approve":
            voters[key] |= {event["author"]["id"]} & permitted[key]
        elif event["type"] == "request_closed" and event["closure"] == "edited":
            edited.add(requests[key]["call"])
        elif event["type"] == "request_closed" and event["closure"] == "approved":
            request = requests[key]
            if request["action"] and request["action"]["tool"] == "coupon":
                assert len(voters[key]) >= (quorum if request["kind"] == "approval" else 1)
                leave[request["call"]] = request["action"]
        elif event["type"] == "tool_started" and not event["read_only"]:
            call, allowed = event["call"], leave.pop(event["call"], None)
            if call in started or call in edited or event["action"]["arguments"]["amount"] > 3:
                assert allowed == event["action"]
            started.add(call)
