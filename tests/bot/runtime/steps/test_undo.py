"""Undo: by a person, by a timer, and by a pipeline that has failed."""

import asyncio
import json

import pytest
from pydantic import BaseModel, SecretStr

from sayso import (
    Agent,
    Approval,
    Bot,
    Budget,
    Context,
    Happened,
    Hooks,
    Pending,
    Pipeline,
    ToolError,
    Veto,
    tool,
)
from sayso.core import labels
from sayso.core.events import Paused, ToolFinished, ToolInDoubt
from sayso.records import erasure
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.store.threads import current
from sayso.testing import Call, Harness, crash_drill
from tests.support.flaky import Outage
from tests.support.shop import LEAD, cards

GRANT = Call("grant", who="sam")
BY_LEAD = Approval(by=[LEAD])


def access(revoke=lambda who: None, effect=lambda ctx: "role-7", *, agent=None, **options):
    @tool(**{"approval": BY_LEAD, "undo": revoke, **options})
    def grant(ctx: Context, who: str):
        return effect(ctx)

    return Agent("access", tools=[grant], **(agent or {}))


def granted(app, script=(GRANT, "Done.", "Hello."), **options):
    h = Harness(app, script=script, **options)
    h.say("Go")
    if h.request:
        h.approve(by=LEAD)
    return h


def fails(*errors):
    """An undo that raises each of these in turn, and then works."""
    left = list(errors)

    def revoke():
        if left:
            raise left.pop(0)

    return revoke


def test_a_persons_undo_is_under_the_tools_own_policy_and_the_model_hears_of_it():
    seen = []

    def revoke(who, result, ctx):
        seen.append((who, result, ctx.requester.id, [person.id for person in ctx.approvers]))

    with granted(access(revoke, title="Let {who} in")) as h:
        h.undo(by="UOTHER")
        assert (seen, h.request.title, h.request.by) == ([], "Undo: Let sam in", (LEAD,))
        assert h.status == "awaiting_human"
        h.approve(by=LEAD)
        assert (seen, h.reply) == ([("sam", "role-7", "UOTHER", [LEAD])], 'I have undone "Let sam in".')
        assert (h.ran, h.undone, h.status) == ([GRANT], [GRANT], "done")
        h.say("Hi")
        assert "undo grant" in h.seen[-2].text
        with pytest.raises(AssertionError, match="No card has an Undo button"):
            h.undo()


def test_an_action_that_ran_unasked_gets_a_card_with_the_button():
    with granted(access(approval=False)) as h:
        assert len(cards(h)) == 1
        h.undo()
        assert (h.undone, h.requests) == ([GRANT], [])


def test_a_thread_can_be_forked_after_that_button_was_pressed():
    with granted(access(approval=False)) as h:
        h.undo()
        deployment = h._deployment
        copy = h._run(operations.fork(deployment.runtime, deployment.thread.id, ADMIN))
        assert (
            h._run(current(deployment.store, copy)).calls.by_id.keys() == deployment.thread.calls.by_id.keys()
        )


def test_an_undo_that_is_rejected_or_fails_can_be_asked_for_again():
    with granted(access(fails(ToolError("The directory is locked.")))) as h:
        h.undo()
        h.reject(by=LEAD)
        assert h.reply.startswith("I have not undone grant: rejected by")
        for reply in ("I have not undone grant: The directory is locked.", "I have undone grant."):
            h.undo()
            h.approve(by=LEAD)
            assert h.reply == reply


def test_a_persons_undo_waits_for_a_halt_and_can_be_vetoed():
    with granted(access(approval=False)) as h:
        h.halt()
        h.undo()
        assert h.undone == []
        h.lift()
        assert h.undone == [GRANT]
    hooks = Hooks(before_tool=lambda tool: Veto("Frozen.") if tool == "undo grant" else None)
    with granted(Bot(access(approval=False), hooks=hooks)) as h:
        h.undo()
        assert (h.undone, h.reply) == ([], "I have not undone grant: Frozen.")


def test_undo_is_no_way_round_the_agents_allow():
    with granted(access(approval=False, agent={"allow": ["UREQUESTER"]})) as h:
        h.undo(by="UOTHER")
        assert (h.undone, "does not work with" in h.reply) == ([], True)


def test_the_result_is_the_stored_text_with_its_secrets_whatever_a_hook_did():
    class Key(BaseModel):
        value: SecretStr

    seen, hidden = [], {"hooks": Hooks(after_tool=lambda: Veto("Not for the model."))}
    secret = 'a "quoted" secret'
    app = access(lambda result: seen.append(result) or result, lambda ctx: Key(value=secret), agent=hidden)
    with granted(app) as h:
        h.undo()
        h.approve(by=LEAD)
        assert (json.loads(seen[0]), "quoted" in json.dumps(h.events)) == ({"value": secret}, False)


def test_a_timed_undo_runs_though_its_arguments_no_longer_validate():
    @tool(undo=lambda who: None, undo_after="2h")
    def grant(who: str, ticket: int): ...

    with granted(access(undo_after="2h")) as h:
        h.restart(Agent("access", tools=[grant]))
        h.advance("2h")
        assert h.undone == [GRANT]


def test_stop_withdraws_a_persons_undo_that_has_not_started():
    with granted(access(approval=False)) as h:
        h.halt()
        h.undo()
        h.say("stop")
        h.lift()
        assert (h.undone, h.reply) == ([], "Stopped.")


def test_an_undo_keeps_its_agents_hooks_after_a_handoff():
    hooks = Hooks(before_tool=lambda tool: Veto("Frozen.") if tool == "undo grant" else None)
    app = access(approval=False, agent={"hooks": hooks, "handoffs": [Agent("other")]})
    with granted(app, [GRANT, Call("hand_off", to="other", reason="Rest", context="Rest"), "Done."]) as h:
        h.undo()
        assert h.undone == []


def test_a_bystander_gets_no_shortcut_from_an_action_that_ran_unasked():
    with granted(access(approval=False, undo_after="2h", agent={"allow": ["UREQUESTER"]})) as h:
        h.undo(by="UOTHER")
        assert h.undone == []


def test_a_timed_undo_that_fails_where_no_approver_can_be_told_is_not_silent(caplog):
    app = access(fails(ToolError("Locked.")), approval=False, public=True, undo_after="2h")
    with Harness(app, script=[GRANT, "Done."]) as h:
        h.say("Go", by="someone@example.net", member=False)
        h.advance("2h")
        assert h.reply == "A step that was due here did not go through. Please tell the people who run me."
        assert "undo grant is due, and has not worked" in caplog.text


def test_a_thread_cannot_be_forgotten_while_it_owes_an_undo():
    with granted(access(undo_after="2h")) as h:
        store = h._deployment.store
        plan = h._run(erasure.plan_for_thread(store, h._deployment.thread.id))
        with pytest.raises(operations.Illegal, match="has yet to undo grant"):
            h._run(erasure.forget(h._deployment.runtime, plan, lambda *_: None, by=ADMIN, via="test"))


def pause(h):
    h._run(h._deployment.receive(Paused(author=ADMIN)))


@pytest.mark.parametrize("hindrance", [lambda h: None, lambda h: h.say("stop"), pause, Harness.halt])
def test_a_timed_undo_runs_once_whatever_has_become_of_the_run(hindrance):
    hooks = Hooks(before_tool=lambda tool: Veto("Frozen.") if tool == "undo grant" else None)
    app = access(undo_after="2h", agent={"hooks": hooks})
    with granted(app, [GRANT, Call("sleep", duration="9d")]) as h:
        hindrance(h)
        h.restart()
        h.advance("119m")
        assert h.undone == []
        h.advance("1m")
        assert (h.undone, h.reply) == ([GRANT], "I have undone grant, as planned.")
        h.advance("1d")
        assert (h.undone, h.requests) == ([GRANT], [])


def test_a_thread_is_not_settled_while_it_owes_an_undo_and_its_fork_owes_none():
    with granted(access(undo_after="2h")) as h:
        deployment = h._deployment
        assert (h.status, labels.SETTLED in labels.labels(deployment.thread)) == ("done", False)
        copy = h._run(operations.fork(deployment.runtime, deployment.thread.id, ADMIN))
        h.advance("3h")
        assert (h.undone, labels.SETTLED in labels.labels(deployment.thread)) == ([GRANT], True)
        assert h._run(current(deployment.store, copy)).calls.timed == ()


@pytest.mark.parametrize("presser", [LEAD, "UREQUESTER"])
def test_whoever_asked_or_may_approve_can_run_it_early(presser):
    with granted(access(undo_after="2h")) as h:
        h.undo(by=presser)
        assert h.undone == [GRANT]
        h.advance("3h")
        assert h.undone == [GRANT]


@pytest.mark.parametrize("then", [lambda h: None, lambda h: h.reject(by=LEAD)])
def test_a_bystanders_early_undo_asks_and_does_not_put_off_the_timer(then):
    with granted(access(undo_after="2h")) as h:
        h.undo(by="UOTHER")
        assert (h.undone, h.request.tool) == ([], "undo grant")
        then(h)
        h.advance("2h")
        assert (h.undone, h.requests) == ([GRANT], [])


@pytest.mark.parametrize("error", [ToolError("It is locked."), OSError("reset")])
def test_a_timed_undo_that_fails_is_put_to_the_approvers(error):
    with granted(access(fails(error, error), undo_after="2h")) as h:
        h.advance("2h")
        for _ in range(2):
            assert (h.undone, h.request.kind, h.request.by) == ([], "doubt", (LEAD,))
            h.approve(by=LEAD)
            h.advance("10m")
        assert (h.undone, h.requests) == ([GRANT], [])


def test_a_timed_undo_whose_tool_is_gone_is_not_lost_in_silence():
    with granted(access(undo_after="2h")) as h:
        h.restart(Agent("renamed"))
        h.advance("2h")
        assert h.reply.endswith("that failed: The app no longer has grant with an undo.")
        h.advance("8d")
        assert h.reply == "I have not undone grant: The app no longer has grant with an undo."


def test_a_timed_undo_is_found_after_its_agent_is_renamed():
    with granted(access(undo_after="2h")) as h:
        h.restart(Bot(Agent("other"), routes={"#it": Agent("renamed", tools=access().tools)}))
        h.advance("2h")
        assert h.undone == [GRANT]


def test_an_undo_that_is_a_tool_keeps_its_options_and_has_its_own_key():
    keys = []

    @tool(idempotent=True)
    def revoke(context: Context, who: str):
        keys.append(context.idempotency_key)
        assert len(keys) > 2

    with granted(access(revoke, lambda ctx: keys.append(ctx.idempotency_key), undo_after="2h")) as h:
        h.advance("3h")
        assert (h.undone, h.requests, keys[0] != keys[1] == keys[2]) == ([GRANT], [], True)


def test_an_action_in_doubt_is_undone_too_and_again_if_it_is_run_again():
    effects = iter([lambda: 1 / 0, str])
    with granted(access(effect=lambda ctx: next(effects)(), undo_after="2h")) as h:
        h.advance("2h")
        assert (h.undone, h.request.kind) == ([GRANT], "doubt")
        h.approve(by=LEAD)
        h.advance("2h")
        assert h.undone == [GRANT, GRANT]


def report_late(h, status):
    """Store the outcome of the attempt in doubt, as a worker would that had stalled over it."""
    call = next(iter(h._deployment.thread.calls.by_id.values()))
    h._run(h._deployment.receive(ToolFinished(call=call.id, attempt=call.attempt.id, status=status)))


@pytest.mark.parametrize("confirmed", [False, True])
def test_an_action_that_reports_success_after_its_undo_is_undone_again(confirmed):
    with granted(access(effect=lambda ctx: 1 / 0, undo_after="2h")) as h:
        if confirmed:
            h.confirm(by=LEAD)
        h.advance("2h")
        report_late(h, "ok")
        h.advance("2h")
        assert h.undone == [GRANT, GRANT]


@pytest.mark.parametrize(("still_running", "undos"), [(False, 2), (True, 1)])
@pytest.mark.parametrize("after", ["2h", "30d"], ids=["its card is open", "its card has expired"])
def test_an_action_that_raises_after_its_undo_is_undone_again(after, still_running, undos):
    with granted(access(effect=lambda ctx: 1 / 0, undo_after="2h")) as h:
        h.advance(after)
        start = next(event for event in h._deployment.events if event.type == "tool_started")
        late = ToolInDoubt(call=start.call, attempt=start.id, reason="it raised", still_running=still_running)
        h._run(h._deployment.receive(late))
        h.advance("2h")
        assert h.undone == [GRANT] * undos


def test_an_action_that_is_reconciled_after_its_undo_is_not_undone_again():
    async def found():
        while not revoked:
            await asyncio.sleep(0)
        return Happened()

    revoked = []
    with granted(access(lambda: revoked.append(1), lambda ctx: 1 / 0, undo_after="1m", reconcile=found)) as h:
        h.advance("1d")
        assert (h.undone, h.reply) == ([GRANT], "Done.")


def test_an_action_in_doubt_that_reports_its_failure_is_not_undone():
    with granted(access(effect=lambda ctx: 1 / 0, undo_after="2h")) as h:
        report_late(h, "tool_error")
        h.advance("1d")
        assert h.undone == []


def test_an_action_that_did_not_happen_is_not_undone():
    def decline(ctx):
        raise ToolError("No such user.")

    with granted(access(effect=decline, undo_after="2h")) as h:
        h.advance("1d")
        assert h.undone == []


@pytest.mark.parametrize(("reports_after", "undos"), [("1h", 1), ("3h", 2)])
def test_the_time_counts_from_the_start_of_a_job_and_a_late_one_is_undone_again(reports_after, undos):
    def start(ctx):
        urls.append(ctx.callback_url)
        return Pending("Queued.", expires="1d")

    urls = []
    with granted(access(effect=start, undo_after="2h")) as h:
        h.say("stop")
        h.advance(reports_after)
        assert len(h.undone) == undos - 1
        h.call_back(urls[0], "role-7")
        h.advance("1h")
        assert len(h.undone) == undos


def test_a_longer_time_in_a_new_deployment_asks_again():
    with Harness(access(undo_after="2h"), script=[GRANT]) as h:
        h.say("Go")
        h.restart(access(undo_after="30d"))
        h.approve(by=LEAD)
        assert (h.ran, h.request.kind) == ([], "approval")


def test_a_timed_undo_outlives_a_child_and_a_handoff():
    script = [Call("access", task="Let sam in"), GRANT, "Granted.", "Done."]
    with granted(Agent("front", tools=[access(undo_after="2h")]), script) as h:
        h.advance("2h")
        assert (h.undone, h.reply) == ([GRANT], "I have undone grant, as planned.")
    app = access(undo_after="2h", agent={"handoffs": [Agent("other")]})
    with granted(app, [GRANT, Call("hand_off", to="other", reason="Rest", context="Rest"), "Done."]) as h:
        h.advance("2h")
        assert h.undone == [GRANT]


def test_an_outsider_hears_nothing_of_a_timed_undo():
    with Harness(access(fails(ToolError("Locked.")), undo_after="2h"), script=[GRANT, "Done."]) as h:
        h.say("Go", by="someone@example.net", member=False)
        h.approve(by=LEAD)
        h.advance("2h")
        assert (h.reply, h.request.kind) == ("Done.", "doubt")


def test_a_finished_childs_failed_undo_reaches_the_approvers_once_an_outsider_has_written():
    script = [Call("access", task="Let sam in"), GRANT, "Granted.", "Done.", "Hello."]
    with granted(Agent("front", tools=[access(fails(ToolError("Locked.")), undo_after="2h")]), script) as h:
        h.say("Hi", by="UGUEST", member=False)
        h.advance("3h")
        posts = h._deployment.channel.posts.values()
        (failed,) = (post for post in posts if post.card and post.card.title == "Undo failed")
        assert failed.channel != h._deployment.place.channel
        assert not any("Locked" in reply for reply in h.replies)


def test_the_approvers_hear_of_a_failed_timed_undo_however_long_their_channel_is_down():
    unasked = {"public": True, "approval": Approval(when=False, by=[LEAD])}
    app = access(fails(ToolError("Locked.")), undo_after="2h", **unasked)
    with Harness(app, script=[GRANT, "Done."]) as h:
        h.say("Go", by="someone@example.net", member=False)
        outage = Outage(h, "contacts")
        h.advance("4h")
        outage.end()
        h.advance("10m")
        assert [request.kind for request in h.requests] == ["doubt"]
        assert cards(h)[-1].title == "Undo failed"
        assert h.replies == ["Done."]  # The outsider is promised no answer about it.


@pytest.mark.long
def test_a_timed_undo_survives_a_crash_at_any_write():
    def scenario(h):
        h.say("Go")
        h.approve(by=LEAD)
        h.advance("3h")
        assert h.undone == [GRANT]

    crash_drill(access(undo_after="2h"), scenario, script=[GRANT, "Done."])


def release(undo_second=lambda: None, budget=None, **options):
    @tool(approval=False, undo=lambda: None)
    def build(version: str): ...

    @tool(approval=BY_LEAD, undo=undo_second)
    def migrate(version: str): ...

    @tool(approval=BY_LEAD, undo=lambda: None)
    def ship(version: str): ...

    pipeline = Pipeline("release", stages=[build, migrate, ship], **{"undo": True, **options})
    return Agent("ops", tools=[pipeline], budget=budget or Budget())


RELEASE = [Call("release", version="2"), "It was rolled back."]


def rolled_back(h):
    h.say("Go")
    h.approve(by=LEAD)
    h.reject(by=LEAD)
    return [call.tool for call in h.undone]


def test_a_pipeline_undoes_its_finished_stages_in_reverse_and_unasked():
    with Harness(release(), script=RELEASE) as h:
        assert (rolled_back(h), h.requests, h.status) == (["migrate", "build"], [], "done")
        assert "Stage undo build: ok" in h.seen[-1].text
    with Harness(release(undo=False), script=RELEASE) as h:
        assert rolled_back(h) == []


def test_a_budget_that_is_used_up_does_not_hold_up_a_rollback():
    with Harness(release(budget=Budget(steps=4)), script=RELEASE) as h:
        assert rolled_back(h) == ["migrate", "build"]


def test_a_rollback_takes_over_an_undo_that_awaits_approval():
    with Harness(release(), script=RELEASE) as h:
        h.say("Go")
        h.approve(by=LEAD)
        h.undo("migrate")
        h.reject(by=LEAD)
        assert ([call.tool for call in h.undone], h.requests) == (["migrate", "build"], [])


def test_the_model_that_writes_to_an_outsider_does_not_read_an_undos_error():
    with Harness(release(fails(OSError("db-7.internal"))), script=RELEASE, approvers=[LEAD]) as h:
        h.say("Go", by="someone@example.net", member=False)
        while h.request:
            (h.reject if h.request.tool in ("ship", "undo migrate") else h.approve)(by=LEAD)
        assert ("undo migrate: unknown" in h.seen[-1].text, "db-7" in h.seen[-1].text) == (True, False)


def nested(undo=lambda: None):
    @tool(approval=False, undo=undo)
    def step(number: int): ...

    @tool(approval=BY_LEAD)
    def ship(): ...

    inner = Pipeline("inner", stages=[Agent("worker", tools=[step])])
    app = Agent("ops", tools=[Pipeline("release", stages=[step, inner, Agent("idle"), ship], undo=True)])
    steps = [Call("step", number=2), Call("step", number=3)]
    return Harness(app, script=[Call("release", number=1, task="Go"), steps, "Did it.", "Idled.", "Undone."])


def test_a_rollback_reaches_into_the_stages_that_are_agents_and_pipelines():
    with nested() as h:
        h.say("Go")
        h.halt()
        h.reject(by=LEAD)
        assert h.undone == []
        h.lift()
        assert ([call.arguments["number"] for call in h.undone], h.status) == ([3, 2, 1], "done")
        assert "Stage undo inner: ok" in h.seen[-1].text
    with nested(fails(ToolError("Locked."))) as h:
        h.say("Go")
        h.reject(by=LEAD)
        assert [call.arguments["number"] for call in h.undone] == [2, 1]
        assert "Stage undo inner: unfinished" in h.seen[-1].text


def test_stop_ends_a_rollback_in_the_children_too():
    with nested() as h:
        h.say("Go")
        h.halt()
        h.reject(by=LEAD)
        h.say("stop")
        h.lift()
        assert (h.undone, [thread.calls.unfinished for thread in h._deployment.family]) == ([], [()] * 5)


def test_the_timed_undos_of_a_batch_make_one_notice_and_one_redraw():
    calls = [Call("grant", who=f"user {number}") for number in range(12)]
    with granted(access(undo_after="2h", approval=Approval(by=[LEAD], batch=True)), [calls, "Done."]) as h:
        before = len(h.events)
        h.advance("2h")
        assert (len(h.undone), h.replies[1:]) == (12, ["I have undone 12 calls to grant, as planned."])
        assert [event["type"] for event in h.events[before:]].count("message_sent") == 2
        assert cards(h)[0].title == "Undone"


def test_a_rollback_goes_on_past_an_undo_that_fails_and_reports_it():
    with Harness(release(fails(ToolError("Locked."))), script=RELEASE) as h:
        assert rolled_back(h) == ["build"]
        assert "I have not undone migrate: Locked." in h.replies
        assert "Stage undo migrate: tool_error" in h.seen[-1].text


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"undo": None, "undo_after": "2h"}, "needs undo="),
        ({"undo_after": "soon"}, "is not a duration"),
        ({"read_only": True}, "not read-only"),
        ({"undo": lambda user: None}, "The `undo` of grant takes `user`"),
    ],
)
def test_an_undo_that_cannot_work_is_refused_at_once(options, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        access(**options)
