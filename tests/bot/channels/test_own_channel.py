"""An app's own adapter, wired in as `sayso run` does it."""

import asyncio
import json

import pytest

from sayso import Agent, Approval, Bot, ChatAdapter, Person, Schedule, Webhook
from sayso.adapters.app.channels import channels_in, chat_adapters
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import start_schedule
from sayso.errors import SetupError
from tests.adapters.slack.conftest import start
from tests.bot.channels.rooms import TOKEN
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import Conversation

__all__ = ["start"]

ASKER = Person(id="1", name="Asker", is_member=True)
LEAD = Person(id="2", name="Lead", email="lead@example.com", is_member=True)
NO_SLACK = {"SLACK_BOT_TOKEN": "", "SLACK_SIGNING_SECRET": "", "SAYSO_API_TOKEN": "an-api-token"}
REPORT = Schedule("report", cron="0 9 1 1 *", prompt="Report.", post_to="rooms:general")


@pytest.fixture
def run(start, documented, rooms):
    async def run(agent, *, environment=NO_SLACK, **options):
        app = Bot(agent, adapters=[documented(rooms.url, TOKEN)], **options)
        bot = await start(app, environment=environment)
        await rooms.start(f"{bot.url}/adapters/rooms", [ASKER, LEAD], {})
        return bot

    return run


def texts(rooms, person):
    return "\n".join(text for _, text, _ in rooms.shown(person))


class Polling(ChatAdapter):
    def __init__(self, name="polling", text="Hello"):
        self.name, self.text, self.sent = name, text, asyncio.Queue()

    async def send(self, post):
        self.sent.put_nowait(post)
        return "1"

    async def listen(self, inbox):
        await inbox.message(id="1", author=ASKER, text=self.text, channel="!a:b", thread="$c:d")
        await super().listen(inbox)


@pytest.mark.parametrize(
    "way_in",
    [
        {"adapters": [Polling()]},
        {"schedules": [REPORT]},
        {"webhooks": [Webhook("a", secret="s", prompt="p")]},
    ],
)
def test_a_bot_with_another_way_in_needs_no_slack(way_in):
    assert channels_in(Settings.read({}), listening=True, bot=Bot(Agent("a"), **way_in)) == []


@pytest.mark.parametrize(
    ("adapters", "said"),
    [
        ([Polling], "takes instances of ChatAdapter"),
        ([Polling("a:b")], "needs a name"),
        ([Polling("slack")], "is taken"),
        ([Polling(), Polling()], "is taken"),
    ],
)
def test_a_wrong_adapter_is_explained(adapters, said):
    with pytest.raises(SetupError, match=said):
        chat_adapters(Bot(Agent("a"), adapters=adapters))


async def test_an_adapter_can_listen_and_its_ids_may_hold_anything(start):
    await start(Bot(Agent("a"), adapters=[polling := Polling()]))
    post = await polling.sent.get()
    assert (post.channel, post.thread, post.text, post.markdown) == ("!a:b", "$c:d", "You said: Hello", True)


async def test_a_plain_adapter_can_send_a_whole_post_as_json(start):
    await start(Bot(shop(approval=Approval()), adapters=[polling := Polling(text="a $5 coupon")]))
    post = json.loads(json.dumps(vars(await polling.sent.get())))
    assert list(post["buttons"]) == ["Approve", "Reject"]


async def test_it_hears_only_its_platform_and_only_what_is_meant_for_it(run, rooms):
    bot = await run(Agent("a"))
    assert not await rooms.say(ASKER, "Forged", id="1", thread="1", token="wrong")
    await rooms.say(ASKER, "Chatter", id="2", thread="2", mentions_bot=False)
    await rooms.say(ASKER, "Hello", id="3", thread="3")
    await bot.settle()
    await rooms.say(ASKER, "More", id="4", thread="3", mentions_bot=False)
    await bot.settle()
    assert texts(rooms, ASKER) == "You said: Hello\nYou said: More"


async def test_its_people_cannot_pass_for_slacks_and_one_person_is_one_vote(run, rooms, slack):
    bot = await run(shop(approval=Approval(by=["ULEAD2", "lead@example.com"], quorum=2)), environment={})
    talk = await Conversation.start(slack, "a $20 coupon")
    await slack.click("ULEAD", await talk.card(), "Approve")
    await bot.settle()
    await rooms.press(LEAD, "Approve")
    namesake = Person(id="ULEAD2", is_member=True)
    (card,) = (post for post in rooms.posts.values() if post["buttons"])
    await rooms.deliver(namesake, type="press", id="x", value=card["buttons"]["Approve"])
    await bot.settle()
    assert "already counted" in texts(rooms, LEAD)
    assert "not allowed" in texts(rooms, namesake)


async def test_the_requester_approves_in_a_private_thread(run, rooms):
    bot = await run(Agent("front"), routes={"#general": shop(approval=Approval())})
    await rooms.say(ASKER, "a $5 coupon", id="1", thread="1", audience="private")
    await bot.settle()
    assert [(thread, buttons) for thread, _, buttons in rooms.shown(ASKER)] == [("1", ["Approve", "Reject"])]
    await rooms.press(ASKER, "Approve")
    await bot.settle()
    assert "gave 5" in texts(rooms, ASKER)


async def test_a_schedule_posts_there(run, rooms):
    bot = await run(Agent("a"), schedules=[REPORT])
    await start_schedule(bot.runtime, REPORT, "now")
    await bot.settle()
    (id, line), (_, answer) = rooms.posts.items()
    assert (line["thread"], answer["thread"], answer["text"]) == ("", id, "You said: Report.")


@pytest.mark.parametrize("id", ["ann@example.com", "@ann:example.com"])
async def test_an_id_with_an_at_sign_is_no_email_address(run, rooms, slack, id):
    ann = Person(id=id, name="Ann", is_member=True)
    bot = await run(shop(approval=Approval()), environment={})
    await rooms.start(f"{bot.url}/adapters/rooms", [ann], {})
    await rooms.say(ann, "a $20 coupon", id="1", thread="1")
    await bot.settle()
    await rooms.press(ann, "Approve")
    await bot.settle()
    assert "gave 20" in texts(rooms, ann)
    assert "users.lookupByEmail" not in [call.method for call in slack.calls]


async def test_a_finished_action_can_be_undone_under_its_own_policy(run, rooms):
    undone = []
    bot = await run(
        shop(approval=Approval(by=["lead@example.com"]), undo=lambda amount: undone.append(amount))
    )
    await rooms.say(ASKER, "a $20 coupon", id="1", thread="1")
    for person, label in [(LEAD, "Approve"), (ASKER, "Undo"), (LEAD, "Approve")]:
        await bot.settle()
        assert undone == []
        await rooms.press(person, label)
    await bot.settle()
    assert (undone, [buttons for _, _, buttons in rooms.shown(LEAD) if buttons]) == ([20], [])


async def test_a_batch_is_one_post_that_shows_and_decides_every_row(run, rooms, model):
    given = []
    model.brain = lambda seen: [Call("coupon", amount=n) for n in (21, 22, 23)] if len(seen) == 2 else "Done."
    bot = await run(
        shop(lambda amount: given.append(amount), approval=Approval(by=["lead@example.com"], batch=True))
    )
    await rooms.say(ASKER, "three coupons", id="1", thread="1")
    await bot.settle()
    ((text, buttons),) = [(text, buttons) for _, text, buttons in rooms.shown(LEAD) if buttons]
    assert (buttons, all(str(n) in text for n in (21, 22, 23))) == (["Approve all", "Reject all"], True)
    await rooms.press(LEAD, "Approve all")
    await bot.settle()
    assert given == [21, 22, 23]
