"""A halt: no side effect starts, and all else goes on."""

import pytest

from sayso import Agent, Approval, Limit
from sayso.core.events import ToolStarted
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.store.catalogue import HALT
from sayso.store.keyvalue import raw
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import BIG, LEAD, LOOKUP, SMALL, WITHDRAW, shop, told, types

TOLD = (
    "The administrator has halted all actions: Bad data. What is waiting here will go on once that is lifted."
)


def test_talking_reading_and_voting_go_on_and_the_thread_is_told_once():
    with Harness(shop(), script=[[LOOKUP, BIG], SMALL, "Both wait.", "Done.", "Done."]) as h:
        h.halt("Bad data.")
        h.say("Go")
        h.approve(by=LEAD)
        h.say("And a small one")
        h.advance("30d")
        assert (h.ran, h.replies.count(TOLD), h.status) == ([LOOKUP], 1, "awaiting_human")
        assert (told(h)["status"], "tool_started" in types(h)[types(h).index("held") :]) == ("held", False)
        h.lift()
        assert (h.ran, h.status) == ([LOOKUP, BIG, SMALL], "done")


def test_a_second_halt_is_told_again():
    with Harness(shop(), script=[SMALL, "Done."] * 2) as h:
        for _ in range(2):
            h.halt("Bad data")
            h.say("Go")
            h.lift()
        assert (len(h.ran), h.replies.count(TOLD)) == (2, 2)


def test_a_held_call_asks_again_if_its_review_no_longer_holds():
    balance = ["5"]
    with Harness(shop(preview=lambda: balance[0]), script=[BIG, "Done."]) as h:
        h.say("Go")
        h.halt()
        h.approve(by=LEAD)
        balance[0] = "0"
        h.lift()
        assert (h.ran, h.request.preview) == ([], "0")


@pytest.mark.parametrize(("text", "script"), [("stop", []), ("Never mind", [WITHDRAW, "Withdrawn."])])
def test_a_held_call_can_be_stopped_or_withdrawn(text, script):
    with Harness(shop(), script=[SMALL, *script]) as h:
        h.halt()
        h.say("Go")
        h.say(text)
        h.lift()
        assert (h.ran, h.status in ("done", "cancelled")) == ([], True)


def test_children_are_held_and_their_conversation_is_told_once():
    def script(seen):
        return "Done." if len(seen) > 1 else SMALL if "Give" in seen[0].text else tasks

    tasks = [Call("shop", task="Give one"), Call("shop", task="Give another")]
    with Harness(Agent("front", tools=[shop()]), script=script) as h:
        h.halt("Bad data")
        h.say("Go")
        assert (h.ran, h.replies) == ([], [TOLD])
        h.lift()
        assert (h.ran, h.status) == ([SMALL, SMALL], "done")


def test_an_outsider_is_not_told_who_or_why():
    with Harness(shop(public=True), script=[SMALL]) as h:
        h.halt("Bad data")
        h.say("Go", by="someone@example.net", member=False)
        assert h.replies == ["This is on hold for now. I will answer here."]


def test_a_halt_that_comes_between_the_check_and_the_claim_takes_the_claim_back(monkeypatch):
    app = shop(approval=Approval(when=False, limits=[Limit(1, per="1d", hard=True)]))
    with Harness(app, script=[SMALL, "Done."]) as h:
        store, runtime = h._deployment.store, h._deployment.runtime
        append = store.append

        async def halted_meanwhile(thread_id, events, **options):
            if isinstance(events[0], ToolStarted):
                monkeypatch.undo()
                await halting.halt(runtime, ADMIN, "Bad data", settle=0)
            return await append(thread_id, events, **options)

        monkeypatch.setattr(store, "append", halted_meanwhile)
        h.say("Go")
        assert (h.ran, h.replies, h.request) == ([], [TOLD], None)
        h.lift()
        assert (h.ran, h.reply) == ([SMALL], "Done.")


def test_a_worker_that_stalls_over_its_last_look_looks_again(monkeypatch):
    current = halting.current

    async def stalling(runtime):
        found = await current(runtime)
        if "tool_started" in (event.type for event in await runtime.store.read(h._deployment.thread.id)):
            monkeypatch.setattr(halting, "current", current)
            await halting.halt(runtime, ADMIN, "Bad data", settle=halting.SETTLE_SECONDS)
        return found

    monkeypatch.setattr(halting, "current", stalling)
    monkeypatch.setattr(halting, "SETTLE_SECONDS", 0.01)
    with Harness(shop(), script=[SMALL, "Done."]) as h:
        h.say("Go")
        assert (h.ran, h.replies) == ([], [TOLD])


def test_a_retry_waits_for_the_lift_too():
    def once_broken(amount):
        tries.append(amount)
        assert len(tries) > 1

    tries = []
    with Harness(shop(once_broken, idempotent=True), script=[SMALL, "Done."]) as h:
        h.say("Go")
        h.halt()
        h.advance("1d")
        assert len(tries) == 1
        h.lift()
        assert (len(tries), h.reply) == (2, "Done.")


def test_a_damaged_halt_holds_until_it_is_lifted():
    with Harness(shop(), script=[SMALL, "Done."]) as h:
        h._run(raw(h._deployment.store).put(HALT.name(), "{"))
        h.say("Go")
        assert (h.ran, "sayso halt --lift" in h.reply) == ([], True)
        h.lift()
        assert h.ran == [SMALL]


def test_a_halt_needs_a_reason():
    with Harness(shop()) as h, pytest.raises(ValueError, match="needs a reason"):
        h.halt(" ")


@pytest.mark.long
def test_a_halt_survives_a_crash_at_any_write():
    def scenario(h):
        h.halt()
        h.say("Go")
        assert h.ran == []
        h.lift()

    assert crash_drill(shop(), scenario, script=[SMALL, "Done."]) > 10
