"""Where features meet: children and pipelines with forks, doubt, edits, hooks, secrets and other people."""

import pytest
from pydantic import SecretStr

from sayso import Agent, Approval, Budget, Context, Hooks, Pending, Pipeline, Replace, Veto, tool
from sayso.core.events import MessageChanged
from sayso.runtime import operations
from sayso.runtime.direct import ADMIN
from sayso.runtime.operations import fork
from sayso.testing import Call, Harness

RELEASE = Call("release", service="web")


@tool(approval=Approval(by=["ULEAD"], editable=["service"]))
def deploy(service: str) -> str:
    """Deploy."""
    return "live"


@tool(approval=False)
def wipe() -> str:
    """Wipe."""
    return "wiped"


@tool(read_only=True, public=True)
def look(page: int = 0) -> str:
    """Look."""
    return "card 4000 " * 90


@tool(approval=False)
def charge(pin: SecretStr | None = None) -> str:
    """Charge, and lose the reply."""
    raise ConnectionError


def releasing(*stages, next=None, tools=(), **options):
    return Agent("ops", tools=[Pipeline("release", stages=stages, next=next), *tools], **options)


def operate(h, operation, thread_id=None):
    results = []

    async def run():
        results.append(await operation(h._deployment.runtime, thread_id or h._deployment.place.id, ADMIN))
        await h._deployment.settle()

    h._run(run())
    return results[0]


def heard(h):
    return "\n".join(message.text for message in h.seen)


def test_a_fork_does_not_take_over_the_originals_child():
    lines = iter([RELEASE, RELEASE])
    with Harness(releasing(deploy), script=lambda messages: next(lines, "Done.")) as h:
        h.say("Release")
        card = h.request
        operate(h, operations.resume, operate(h, fork))
        h.approve(by="ULEAD", request=card)
        assert (h.status, h.ran) == ("done", [Call("deploy", service="web")])


def test_a_thread_with_a_typed_answer_can_be_forked():
    with Harness(Agent("a"), script=[Call("ask_human", question="Which?"), "Blue it is."]) as h:
        h.say("Paint it")
        h.say("Blue")
        assert h._deployment._known[operate(h, fork)].status == "paused"


def test_a_copy_of_a_pipeline_says_why_it_cannot_go_on():
    with Harness(releasing(deploy), script=[RELEASE]) as h:
        h.say("Release")
        copy = operate(h, fork, h._deployment.thread.calls.children[0])
        operate(h, operations.resume, copy)
        assert "fork the thread that called it" in h._deployment._known[copy].runs.current.answer


@pytest.mark.parametrize(
    ("tools", "script"),
    [
        ([Pipeline("p", stages=[charge])], [Call("p"), Call("p")]),
        ([Pipeline("p", stages=[charge]), charge], [Call("charge"), Call("p")]),
        (
            [Agent("k", tools=[charge]), charge],
            [Call("k", task=""), Call("charge"), "Unsure.", Call("charge")],
        ),
        ([charge], [Call("charge", pin="1234-abcd")] * 2),
    ],
)
def test_what_was_given_up_in_doubt_is_not_repeated_unasked(tools, script):
    with Harness(Agent("a", tools=tools), script=script) as h:
        h.say("Charge them")
        h.reject()
        assert (h.request.kind, h.request.tool) == ("approval", "charge")


def test_a_stopped_pipelines_job_is_not_started_again_unasked():
    @tool(approval=False)
    def job(service: str):
        """Start a job."""
        return Pending()

    with Harness(releasing(job), script=[RELEASE, RELEASE]) as h:
        for text in ("Release", "stop", "Release"):
            h.say(text)
        assert (len(h.ran), h.request.tool) == (1, "job")


def test_an_edit_holds_for_later_stages_and_the_model_is_told():
    @tool(approval=False)
    def announce(service: str) -> None:
        """Announce."""

    with Harness(releasing(deploy, announce), script=[RELEASE, "Done."]) as h:
        h.say("Release")
        h.edit({"service": "api"}, by="ULEAD")
        h.approve(by="ULEAD")
        assert h.ran == [Call("deploy", service="api"), Call("announce", service="api")]
        assert 'changed its arguments to {"service": "api"}' in heard(h)


def test_a_lost_result_is_not_passed_on_as_an_empty_one():
    @tool(approval=False)
    def receipt(charge: str) -> None:
        """Send a receipt."""

    with Harness(releasing(charge, receipt), script=[Call("release"), "It stopped."]) as h:
        h.say("Charge them")
        h.confirm()
        assert h.ran == []
        assert "its result was lost" in heard(h)


def test_a_finished_stage_is_not_repeated_after_the_order_changes():
    with Harness(releasing(wipe, deploy), script=[RELEASE, "Done."]) as h:
        h.say("Release")
        h.restart(releasing(deploy, wipe))
        h.approve(by="ULEAD")
        assert [call.tool for call in h.ran] == ["wipe", "deploy"]


def test_a_removed_agents_task_fails():
    script = [Call("k", task=""), Call("sleep", duration="1h"), "It is gone."]
    with Harness(Agent("a", tools=[Agent("k")]), script=script) as h:
        h.say("Go")
        h.restart(Agent("a"))
        h.advance("1h")
        assert "no longer has k" in heard(h)


def test_an_unread_message_holds_a_stage_back_while_the_budget_is_spent():
    with Harness(releasing(deploy, budget=Budget(steps=2)), script=[RELEASE, "It waits."]) as h:
        for text in ("Release", "Well?", "Cancel that"):
            h.say(text)
        h.approve(by="ULEAD", request=next(each for each in h.requests if each.kind == "approval"))
        assert h.ran == []


def test_a_question_about_a_childs_card_sets_nothing_off():
    with Harness(releasing(deploy, tools=[wipe]), script=[RELEASE, Call("wipe"), "Because."]) as h:
        h.say("Release")
        h.say("Why?", by="ULEAD")
        assert (h.ran, h.reply) == ([], "Because.")


def test_a_typed_answer_reaches_a_childs_question():
    script = [Call("k", task=""), Call("ask_human", question="Which?"), "Painted.", "Done."]
    with Harness(Agent("a", tools=[Agent("k")]), script=script) as h:
        h.say("Paint it")
        h.say("Blue")
        assert (h.request, h.replies) == (None, ["Done."])


def test_one_yes_renews_the_budget_that_parent_and_child_share():
    agent = Agent("a", tools=[Agent("k", tools=[look])], budget=Budget(steps=3))
    with Harness(agent, script=[Call("k", task=""), Call("look"), Call("look"), "Found.", "Done."]) as h:
        h.say("Look")
        h.approve()
        assert (h.request, h.reply) == (None, "Done.")


def test_a_no_to_the_childs_budget_leaves_the_parent_to_ask_for_itself():
    agent = Agent("a", tools=[Agent("k", tools=[look])], budget=Budget(steps=3))
    with Harness(agent, script=[Call("k", task=""), Call("look"), Call("look"), "Half done."]) as h:
        h.say("Look")
        h.reject()
        assert (h.request.kind, h.replies) == ("budget", [])
        h.approve()
        assert (h.request, h.reply) == (None, "Half done.")


def test_whoever_steers_anothers_run_gets_neither_their_memory_nor_their_access():
    agent = Agent("a", tools=[Agent("payroll", tools=[wipe], allow=["UFIRST"])], memory=True)
    theirs = [Call("recall"), Call("payroll", task="Wipe")]
    script = [Call("remember", text="Likes trains."), "Noted.", Call("sleep", duration="1d")]
    with Harness(agent, script=[*script, "Later.", *theirs, "No."]) as h:
        h.say("Remember this", by="UFIRST")
        h.new_thread()
        h.say("Tomorrow, then", by="UFIRST")
        h.say("When?", by="UFIRST")
        h.say("What do you know? And wipe it", by="USECOND")
        assert (h.ran, "trains" in heard(h), "not_allowed" in heard(h)) == ([], False, True)


def test_a_pipeline_is_under_its_callers_hooks():
    hooks = Hooks(
        before_tool=lambda tool: Veto("Frozen.") if tool == "wipe" else None,
        after_tool=lambda result: Replace(result.replace("4000", "****")),
    )
    with Harness(releasing(look, wipe, hooks=hooks), script=[Call("release"), "It is frozen."]) as h:
        h.say("Release")
        assert ([call.tool for call in h.ran], "4000" in heard(h)) == (["look"], False)


def test_an_outsiders_model_is_not_told_what_next_raised():
    def broken():
        raise RuntimeError("db.internal refused")

    with Harness(releasing(look, next=broken), script=[Call("release"), "Sorry."]) as h:
        h.say("Look", member=False)
        assert (h.reply, "db.internal" in heard(h)) == ("Sorry.", False)


@pytest.mark.parametrize("as_a_stage", [False, True])
def test_a_secrets_default_survives_an_edit_and_a_pipeline(as_a_stage):
    given, default = [], SecretStr("the-default-1")

    @tool(approval=Approval(editable=["service"]))
    def release(service: str, password: SecretStr = default) -> None:
        """Release."""
        given.append(password.get_secret_value())

    used = Pipeline("p", stages=[release]) if as_a_stage else release
    with Harness(Agent("a", tools=[used]), script=[Call(used.name, service="web"), "Done."]) as h:
        h.say("Release")
        h.edit({"service": "api"})
        h.approve()
        assert given == ["the-default-1"]


def test_a_callback_cannot_echo_its_calls_secret():
    urls = []

    @tool(approval=False)
    def job(ctx: Context, password: SecretStr):
        """Start a job."""
        urls.append(ctx.callback_url)
        return Pending()

    with Harness(Agent("a", tools=[job]), script=[Call("job", password="horse-9"), "It failed."]) as h:
        h.say("Go")
        h.call_back(urls[0], "horse-9 was refused", ok=False)
        assert "[secret] was refused" in heard(h)
        assert "horse-9" not in str(h.events)


@pytest.mark.parametrize("how", ["handoff", "deletion"])
def test_a_summary_does_not_bring_back_what_was_kept_from_the_model(how):
    reader = Agent("reader", tools=[look], context_tokens=4000, budget=Budget(steps=99))
    hand_off = Call("hand_off", to="reader", reason="Reading", context="Invoice 7")
    agent, first = (
        (Agent("a", handoffs=[reader]), hand_off)
        if how == "handoff"
        else (reader, Call("sleep", duration="1h"))
    )
    with Harness(
        agent, script=[first, *[["w" * 600, Call("look", page=n)] for n in range(20)], "Done."]
    ) as h:
        h.say("My diagnosis is private")
        if how == "deletion":
            h._run(
                h._deployment.receive(MessageChanged(message=h.events[0]["id"], changed_at=h._deployment.now))
            )
            h.advance("1h")
        assert ("A summary." in heard(h), "diagnosis" in heard(h)) == (True, False)


def test_stop_is_no_way_round_an_operators_pause():
    with Harness(Agent("a", tools=[deploy, wipe]), script=[Call("deploy", service="web"), Call("wipe")]) as h:
        h.say("Deploy")
        operate(h, operations.pause)
        h.say("stop")
        h.say("Wipe it")
        assert (h.status, h.ran) == ("paused", [])
