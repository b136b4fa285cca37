import pytest

from sayso import Agent, Approval, Bot, Pipeline, ToolError, tool
from sayso.testing import Call, Harness, crash_drill
from tests.support.shop import LEAD, told

GO = Call("release", tag="v2")
BUILT, SHIPPED = Call("build", tag="v2"), Call("ship", build={"image": "shop:v2"}, region="eu")


@tool(read_only=True)
def verify(tag: str) -> str:
    if tag != "v2":
        raise ToolError("There is no such tag.")
    return "It exists."


@tool(approval=False, idempotent=True)
def build(tag: str) -> dict:
    return {"image": f"shop:{tag}"}


@tool(approval=Approval(by=[LEAD]))
def ship(build: dict, region: str = "eu") -> str:
    return f"{build['image']} is live in {region}"


def releasing(*stages, **options):
    return Agent("ops", tools=[Pipeline("release", stages=stages or [verify, build, ship], **options)])


def test_stages_run_in_order_behind_their_gates_with_no_model_between():
    with Harness(releasing(), script=[GO, "Shipped."]) as h:
        h.say("Release v2")
        assert (h.request.arguments, h._deployment.family[1].runs.stage) == (SHIPPED.arguments, "ship")
        h.advance("2d")
        h.restart()
        h.approve(by=LEAD)
        assert (h.ran[1:], h.reply) == ([BUILT, SHIPPED], "Shipped.")
        assert h.seen[-1].text.endswith("Stage ship: ok. shop:v2 is live in eu")


def test_the_model_is_offered_the_stages_parameters_and_not_the_stages():
    with Harness(releasing(), script=[BUILT, "No."]) as h:
        h.say("Build")
        assert told(h)["status"] == "unknown_tool"
        schema = h._deployment.tools["release"].spec.parameters
        assert (list(schema["properties"]), schema["required"]) == (["tag", "region"], ["tag"])


def test_a_failed_stage_ends_it():
    with Harness(releasing(), script=[Call("release", tag="v9"), "It failed."]) as h:
        h.say("Release v9")
        assert (h.ran, told(h)["status"]) == ([], "unfinished")
        assert told(h)["message"].endswith("Stage verify: tool_error. There is no such tag.")


def test_an_agent_can_be_a_stage_and_is_told_how_far_things_are():
    with Harness(
        releasing(build, Agent("review"), ship), script=[Call("release", tag="v2", task="Look."), "Fine."]
    ) as h:
        h.say("Release v2")
        assert h.seen[0].text.endswith('Stage build: ok. {"image":"shop:v2"}')
        assert h.request.tool == "ship"


def test_code_can_pick_the_next_stage():
    def skip_shipping(stage, ok, results):
        return "build" if stage == "verify" and ok and results == {"verify": "It exists."} else None

    with Harness(releasing(next=skip_shipping), script=[GO, "Built."]) as h:
        h.say("Release v2")
        assert (h.ran[1:], h.reply) == ([BUILT], "Built.")


@pytest.mark.parametrize(("choice", "kind"), [("verify", "budget"), ("vreify", None)])
def test_a_choice_that_loops_or_names_nothing_comes_to_an_end(choice, kind):
    with Harness(releasing(next=lambda: choice), script=[GO, "It failed."]) as h:
        h.say("Release v2")
        assert (h.request and h.request.kind) == kind
        assert kind or "none of: verify, build, ship" in told(h)["message"]


def test_mistakes_are_named():
    @tool
    def count(tag: int) -> None: ...

    with pytest.raises(TypeError, match="disagree on `tag`"):
        Pipeline("p", stages=[build, count])
    with pytest.raises(TypeError, match="put it in an agent's tools"):
        Bot(Pipeline("p", stages=[build]))


@pytest.mark.long
def test_a_pipeline_resumes_at_its_stage_after_a_crash_at_every_boundary():
    def scenario(h):
        h.say("Release v2")
        h.approve(by=LEAD)
        return [call for call in h.ran if call.tool == "ship"]

    assert crash_drill(releasing(build, ship), scenario, script=[GO, "Shipped."])
