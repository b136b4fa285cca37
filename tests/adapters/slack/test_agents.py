"""Several agents, memory, hooks, secrets and long runs, through Slack and the real model client."""

import json
import re

import pytest
from pydantic import BaseModel

from sayso import Agent, Approval, Budget, Hooks, Pipeline, Schedule, Steer, Veto, tool
from sayso.adapters.app.triggers import start_schedule
from tests.bot.runtime.steps.test_compaction import page
from tests.bot.runtime.steps.test_secrets import PASSWORD, configure, create_login
from tests.support.model_server import Call, ModelServer
from tests.support.shop import shop
from tests.support.workspace import CHANNEL, Conversation, brain


def obey(messages):
    """Makes the call that was written out, and repeats its result."""
    last = messages[-1]
    if last.role == "tool" or not last.text.endswith("}]"):
        return brain(messages)
    name, arguments = json.loads(last.text[last.text.rindex('["') :])
    return Call(name, **arguments)


@pytest.fixture
def use(slack, model):
    model.brain = obey

    async def use(bot, name, *, by="UASK", channel=CHANNEL, **arguments):
        talk = await Conversation.start(slack, json.dumps([name, arguments]), by=by, channel=channel)
        await bot.settle()
        return talk

    return use


@pytest.mark.parametrize(
    ("learned_in", "known_in"),
    [("CSUPPORT", ["CSUPPORT", "CSECRET", "DM"]), ("CSECRET", ["CSECRET"]), ("DM", ["DM"])],
)
async def test_what_is_learned_in_private_stays_there(start, slack, model, use, learned_in, known_in):
    slack.add_channel("CSECRET", "secret", private=True)
    channels = {"CSUPPORT": "CSUPPORT", "CSECRET": "CSECRET", "DM": slack.dm("UASK")}
    bot = await start(Agent("a", memory=True))
    await use(bot, "remember", channel=channels[learned_in], text="Prefers trains.")
    found = []
    for name, channel in channels.items():
        talk = await use(bot, "recall", channel=channel, query="travel")
        found += [name] * ("Prefers trains" in talk.posts[-1].shown)
    assert found == known_in


async def fire(bot, slack, channel, *call):
    schedule = Schedule("nightly", cron="0 9 1 1 *", prompt=json.dumps(call), post_to=channel)
    await start_schedule(bot.runtime, schedule, f"{channel}.{call[0]}")
    await bot.settle()
    return slack.messages(channel, slack.messages(channel)[-1].ts)[-1].shown


async def test_a_trigger_knows_who_reads_its_channel(start, slack, use):
    slack.add_channel("CPARTNER", "partner", shared=True)
    bot = await start(shop(agent={"memory": True}))
    await use(bot, "remember", text="The floor is 40.", scope="workspace")
    await use(bot, "remember", text="Report in French.", scope="channel")
    assert "floor" not in await fire(bot, slack, "CPARTNER", "recall", {"query": "floor"})
    assert "I have asked" in await fire(bot, slack, "CPARTNER", "coupon", {"amount": 20})
    assert "Approve" in slack.messages(slack.dm("ULEAD"))[0].buttons
    assert "French" in await fire(bot, slack, CHANNEL, "recall", {"query": "floor"})


async def test_a_childs_card_is_edited_and_approved_in_the_parents_thread(start, slack, use):
    clerk = shop(approval=Approval(by=["@leads"], editable=["amount"]))
    bot = await start(Agent("front", tools=[clerk]))
    talk = await use(bot, clerk.name, task="a $20 coupon")
    await slack.click("ULEAD", await talk.card(), "Edit")
    await slack.submit("ULEAD", amount="15")
    await bot.settle()
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    assert "gave 15" in talk.posts[-1].shown


async def test_stop_in_the_parents_thread_withdraws_a_childs_card(start, slack, use):
    clerk = shop(approval=Approval(by=["@leads"]))
    bot = await start(Agent("front", tools=[clerk]))
    talk = await use(bot, clerk.name, task="a $20 coupon")
    card = await talk.card()
    await talk.say("stop")
    await bot.settle()
    assert not card.buttons


async def test_a_pipeline_waits_for_a_click_between_its_stages(start, slack, use):
    @tool(read_only=True)
    def check(tag: str) -> str:
        """Check a tag."""
        return "fine"

    @tool(approval=Approval(by=["@leads"]))
    def ship(tag: str) -> str:
        """Ship a tag."""
        return f"shipped {tag}"

    bot = await start(Agent("front", tools=[Pipeline("release", stages=[check, ship])]))
    talk = await use(bot, "release", tag="v2")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    assert "shipped v2" in talk.posts[-1].shown


async def test_the_next_agent_answers_after_a_handoff_and_its_hook_can_veto(start, slack, use):
    hooks = Hooks(before_tool=lambda: Veto("No coupons today."))
    billing = Agent("billing", tools=shop().tools, hooks=hooks)
    bot = await start(Agent("front", handoffs=[billing]))
    talk = await use(bot, "hand_off", to="billing", reason="money", context="They want a $5 coupon")
    assert "No coupons today." in talk.posts[-1].shown


async def test_the_fallback_answers_in_an_outage_and_the_first_model_is_tried_again(start, slack, model):
    async with ModelServer(lambda messages: "From the spare") as spare:
        settings = {"MODEL": "spare", "BASE_URL": spare.url, "API_KEY": spare.api_key}
        bot = await start(environment={f"SAYSO_FALLBACK_{name}": value for name, value in settings.items()})
        model.down = True
        talk = await Conversation.start(slack, "hello")
        await bot.settle()
        await bot.settle(5)
        assert talk.posts[-1].shown == "From the spare"
        model.down = False
        await bot.settle(61)
        await talk.say("again")
        await bot.settle()
        assert (talk.posts[-1].shown, spare.refusals) == ("You said: again", [])


async def test_the_thread_is_suspended_while_a_childs_card_is_open(start, slack, use):
    clerk = shop(approval=Approval(by=["@leads"]))
    bot = await start(Agent("front", tools=[clerk]))
    talk = await use(bot, clerk.name, task="a $20 coupon")
    assert talk.status == "suspended"
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    assert talk.status == "active"


async def test_a_card_outlives_a_long_run_whose_history_is_summarised_and_whose_log_is_packed(
    start, slack, model
):
    def read_on(messages):
        if not json.loads(model.requests[-1]).get("tools"):
            return "Pages were read."
        return next(lines, None) or brain(messages)

    lines = iter([Call("coupon", amount=20), *(Call("page", number=n) for n in range(18)), "Read."])
    model.brain = read_on
    bot = await start(Agent("a", tools=[page, *shop().tools], context_tokens=2500, budget=Budget(steps=99)))
    talk = await Conversation.start(slack, "a coupon")
    card = await talk.card()
    await talk.say("read the handbook meanwhile")
    await talk.shows("Read.")
    await bot.settle()
    assert b"Pages were read." in model.requests[-1]
    assert "" in await bot.runtime.store.records(talk.id, 0, None)
    await slack.click("ULEAD", card, "Approve")
    await talk.shows("gave 20")
    assert model.refusals == []


async def test_a_secret_passes_between_tools_and_reaches_neither_the_model_nor_slack(start, slack, model):
    model.brain = lambda messages: next(lines)(messages[-1].text)
    lines = iter(
        [
            lambda text: Call("create_login"),
            lambda text: Call("configure", password=re.search(r"secret:\w+", text)[0]),
            lambda text: text,
        ]
    )
    await start(Agent("a", tools=[create_login, configure]))
    talk = await Conversation.start(slack, "set it up")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await talk.shows("set [secret]")
    assert PASSWORD not in repr([model.requests, slack.calls])


async def test_a_typed_answer_is_shown_only_once_it_is_valid_and_the_hooks_let_it_go(start, slack, model):
    class Score(BaseModel):
        stars: int

    ended = []
    hooks = Hooks(
        before_model=lambda: Steer("Be fair."),
        follow_up=lambda answer: Steer("Too harsh.") if "1" in answer else None,
        after_turn=lambda status: ended.append(status),
    )
    lines = iter(["Great!", '{"stars": 1}', '{"stars": 4}'])
    model.brain = lambda messages: next(lines)
    bot = await start(Agent("a", output=Score, hooks=hooks))
    talk = await Conversation.start(slack, "rate it")
    await bot.settle()
    assert ['"stars": 4' in post.shown for post in talk.posts] == [True]
    assert (b"Be fair." in model.requests[0], b"Too harsh." in model.requests[-1], ended) == (
        True,
        True,
        ["done"],
    )
