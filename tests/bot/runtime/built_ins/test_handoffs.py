import pytest

from sayso import Agent, Bot
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import BIG, LEAD, LOOKUP, lookup, shop, told

PASS_ON = Call("hand_off", to="shop", reason="It is about money.", context="Order A1 wants a coupon.")


def desk(**options):
    return Agent("desk", tools=[lookup], handoffs=[shop(agent=options)])


def test_the_next_agent_sees_only_what_the_handoff_states_and_keeps_the_thread():
    with Harness(desk(), script=[LOOKUP, PASS_ON, BIG, "Given.", "Welcome."]) as h:
        h.say("My birthday is in May, and A1 is late")
        assert [m.text.splitlines()[-1] for m in h.seen] == ["Order A1 wants a coupon."]
        h.approve(by=LEAD)
        h.say("Thanks")
        assert (h.ran, h.replies) == ([LOOKUP, BIG], ["Given.", "Welcome."])
        assert not any("May" in message.text for message in h.seen)
        assert [e["reason"] for e in h.events if e["type"] == "handed_off"] == ["It is about money."]


def test_the_next_agent_cannot_fetch_what_came_before():
    def script(messages):
        if "handed" not in messages[0].text:
            earlier.extend(call.id for message in messages for call in message.calls)
            return PASS_ON if earlier else LOOKUP
        return Call("fetch_result", call_id=earlier[0]) if len(messages) == 1 else "No."

    earlier = []
    with Harness(desk(), script=script) as h:
        h.say("Go")
        assert told(h)["message"] == "No finished call has that id."


def test_only_a_listed_agent_can_be_handed_to():
    bot = Bot(desk(), routes={"#vault": Agent("vault")})
    with Harness(bot, script=[Call("hand_off", to="vault", reason="", context=""), "I cannot."]) as h:
        h.say("Go")
        assert told(h)["status"] == "invalid_arguments"


def test_a_handoff_is_no_way_round_allow():
    with Harness(desk(allow=["UOTHER"]), script=[PASS_ON, "I cannot."]) as h:
        h.say("Go")
        assert told(h)["status"] == "not_allowed"


def test_a_handoff_waits_until_every_result_has_been_read():
    with Harness(desk(), script=[[LOOKUP, PASS_ON], "Later."]) as h:
        h.say("Go")
        assert told(h)["status"] == "busy"


def test_an_outsider_is_still_an_outsider_after_a_handoff():
    with Harness(desk(), script=[PASS_ON, Call("coupon", amount=1)]) as h:
        h.say("Go", by="UGUEST", member=False)
        assert (h.ran, h.request.tool) == ([], "coupon")


def test_agents_can_hand_back_by_name_and_a_wrong_name_is_refused():
    back = Call("hand_off", to="desk", reason="Done here.", context="Say goodbye.")
    with Harness(desk(handoffs=["desk"]), script=[PASS_ON, back, "Goodbye."]) as h:
        h.say("Go")
        assert h.reply == "Goodbye."
    with pytest.raises(ValueError, match="shop hands off to dsek, which is none of: desk, shop"):
        Bot(desk(handoffs=["dsek"]))


@pytest.mark.long
def test_a_handoff_survives_a_crash_at_every_boundary():
    assert crash_drill(desk(), lambda h: h.say("Go"), script=[PASS_ON, Call("coupon", amount=5), "Given."])
