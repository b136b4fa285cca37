"""Calls that end later: outside jobs, and sleep."""

import json

import pytest

from sayso import Agent, Context, Happened, Pending, tool
from sayso.runtime.callbacks import call_back
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import WITHDRAW, told

ROLL_OUT, NAP = Call("roll_out"), Call("sleep", duration="2d")


def deployer(urls, early=None, **options):
    @tool(approval=False, **options)
    async def roll_out(ctx: Context) -> Pending:
        urls.append(ctx.callback_url)
        if early:
            await early(ctx)
        return Pending(f"Rolling out. It reports to {ctx.callback_url}", expires="30m")

    return Agent("ops", tools=[roll_out])


def test_a_job_finishes_its_call_once_after_any_number_of_restarts():
    urls = []
    with Harness(deployer(urls), script=[ROLL_OUT, "Under way.", "It is live."]) as h:
        h.say("Deploy")
        assert (h.status, h.reply.startswith("Rolling out.")) == ("awaiting_tool", True)
        h.restart()
        h.say("Any news?")
        h.advance("25m")
        h.restart()
        with pytest.raises(LookupError):
            h.call_back(urls[0][:-1], "forged")
        h.call_back(urls[0], "v2 is live")
        assert (h.reply, h.seen[-1].text.endswith("v2 is live"), len(urls)) == ("It is live.", True, 1)
        with pytest.raises(AssertionError, match="already has its outcome"):
            h.call_back(urls[0], "again")
        assert urls[0].rpartition("/")[2] not in json.dumps(h.events)


def test_a_callback_may_beat_the_tools_own_return():
    async def early(ctx):
        await call_back(
            h._deployment.runtime, ctx.thread_id, ctx.callback_url.rpartition("/")[2], "quick", ok=True
        )

    with Harness(deployer([], early), script=[ROLL_OUT, "It is live."]) as h:
        h.say("Deploy")
        h.advance("1d")
        assert (h.replies, h.seen[-1].text, h.status) == (["It is live."], "quick", "done")


def test_a_job_can_say_that_it_failed():
    urls = []
    with Harness(deployer(urls), script=[ROLL_OUT, "It failed."]) as h:
        h.say("Deploy")
        h.call_back(urls[0], "no capacity", ok=False)
        assert (told(h)["status"], told(h)["message"]) == ("tool_error", "no capacity")


def test_on_expiry_it_is_in_doubt_and_a_late_callback_settles_it():
    urls = []
    with Harness(deployer(urls), script=[ROLL_OUT, "It is live."]) as h:
        h.say("Deploy")
        h.advance("30m")
        assert h.request.kind == "doubt"
        h.call_back(urls[0], "late")
        assert (h.request, h.reply, len(urls)) == (None, "It is live.", 1)


def test_on_expiry_reconcile_is_asked_first():
    with Harness(deployer([], reconcile=lambda: Happened("found")), script=[ROLL_OUT, "It is live."]) as h:
        h.say("Deploy")
        h.advance("30m")
        assert h.reply == "It is live."


def test_a_job_outlives_a_stop_is_reported_and_holds_up_no_later_run():
    urls = []
    with Harness(deployer(urls), script=[ROLL_OUT, "Hello."]) as h:
        h.say("Deploy")
        h.say("stop")
        h.say("Hi")
        assert h.status == "done"
        h.call_back(urls[0])
        assert h.reply == "roll_out had already started, and it went through."


@pytest.mark.long
def test_no_crash_starts_a_job_twice_or_loses_its_callback():
    urls = []

    def scenario(h):
        urls.clear()
        h.say("Deploy")
        if h.status != "done":  # Or the crash left it in doubt, and the drill has confirmed it.
            h.call_back(urls[-1], "live")
        return [len(urls)]

    assert crash_drill(deployer(urls), scenario, script=[ROLL_OUT, "It is live."])


def test_the_model_can_sleep_and_follow_up():
    with Harness(Agent("a"), script=[NAP, "Not yet.", "Here is your reminder."]) as h:
        h.say("Remind me in two days")
        assert (h.status, h.reply) == ("sleeping", "I will come back to this on 09 Jan at 09:00 UTC.")
        h.say("Now?")
        h.restart()
        h.advance("47h")
        assert h.reply == "Not yet."
        h.advance("1h")
        assert (h.reply, h.status) == ("Here is your reminder.", "done")


def test_a_sleep_can_be_withdrawn_and_a_wrong_one_is_explained():
    with Harness(Agent("a"), script=[Call("sleep", duration="soon"), NAP, WITHDRAW, "Dropped."]) as h:
        h.say("Remind me")
        assert "is not a duration" in told(h)["message"]
        h.say("Never mind")
        h.advance("3d")
        assert (h.reply, h.status) == ("Dropped.", "done")
