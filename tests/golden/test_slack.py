"""What the Slack channel posts is what `slack/` holds. `UPDATE_GOLDEN=1` rewrites those files."""

import pytest

from sayso import Agent, Approval, Budget, tool
from tests.golden.recording import check_slack, message, view
from tests.support.model_server import Call
from tests.support.shop import shop
from tests.support.workspace import Conversation, brain, told


def coupons(*, preview=None, **policy):
    return shop(approval=Approval(**{"by": ["@leads"], **policy}), preview=preview)


def calling_first(call):
    return lambda seen: call if len(seen) == 2 else brain(seen)


class Scene:
    """One conversation with a bot, which is at rest after each act."""

    def __init__(self, start, slack):
        self.start, self.slack = start, slack

    async def ask(self, agent, text="a $20 coupon", **options):
        self.bot = await self.start(agent)
        self.talk = await Conversation.start(self.slack, text, **options)
        await self.bot.settle()

    async def click(self, user, label, card=None):
        assert await self.slack.click(user, card or await self.talk.card(label), label)
        await self.bot.settle()

    async def modal(self, user):
        return view(await self.slack.until(lambda: self.slack.modal(user)))

    async def submit(self, user, **values):
        assert await self.slack.submit(user, **values)
        await self.bot.settle()

    async def home(self, user):
        assert await self.slack.open_home(user)
        return view(await self.slack.until(lambda: self.slack.home(user)))

    @property
    def posts(self):
        return [message(post) for post in self.talk.posts]


@pytest.fixture
def scene(start, slack):
    return Scene(start, slack)


async def test_a_plain_answer(scene, model):
    model.brain = lambda seen: "It is **late** & [on its way](https://example.com/A1).\n\n- one\n- `two`"
    await scene.ask(shop(), "where is my order?")
    check_slack("answer", scene.posts)


async def test_an_approval_open_refused_to_a_bystander_and_approved(scene, slack):
    await scene.ask(coupons())
    check_slack("approval-open", scene.posts)
    await scene.click("UBY", "Approve")
    check_slack("notice-not-allowed", [message(post) for post in await told(slack, "UBY", "")])
    await scene.click("ULEAD", "Approve")
    check_slack("approval-approved", scene.posts)


async def test_an_approval_rejected(scene):
    await scene.ask(coupons())
    await scene.click("ULEAD", "Reject")
    check_slack("modal-reject", await scene.modal("ULEAD"))
    await scene.submit("ULEAD", reason="Too generous.")
    check_slack("approval-rejected", scene.posts)


async def test_an_approval_expired(scene):
    await scene.ask(coupons(expires="1h"))
    await scene.bot.settle(3600)
    check_slack("approval-expired", scene.posts)


async def test_an_approval_edited(scene):
    await scene.ask(coupons(editable=["amount"], allow_for="1h"))
    await scene.click("ULEAD", "Edit")
    check_slack("modal-edit", await scene.modal("ULEAD"))
    await scene.submit("ULEAD", amount="15")
    check_slack("approval-edited", scene.posts)


async def test_an_approval_with_a_preview(scene):
    await scene.ask(coupons(preview=lambda amount: f"Balance: $100\nAfter: ${100 - amount:g} <net>"))
    check_slack("approval-preview", scene.posts)


async def test_an_approval_with_nested_arguments(scene, model):
    @tool(approval=Approval(by=["ULEAD"]))
    def ship(address: dict, items: list[dict], note: str, urgent: bool = False) -> None:
        """Ship an order."""

    address = {"name": "Zoë", "lines": ["1 Main St", "Flat 2"], "phone": None}
    items = [{"sku": "A1", "count": 2}, {"sku": "B2", "options": {"gift": True}}]
    model.brain = calling_first(Call("ship", address=address, items=items, note="*Ring*\n<!here> twice"))
    await scene.ask(Agent("shop", tools=[ship]), "ship it")
    check_slack("approval-nested", scene.posts)


async def test_a_quorum_with_one_vote(scene):
    await scene.ask(coupons(quorum=2))
    await scene.click("ULEAD", "Approve")
    check_slack("approval-one-of-two", scene.posts)


async def test_an_approvers_copy_and_the_notice_to_a_guest(scene, slack):
    await scene.ask(coupons(by=["ULEAD"]), by="UGUEST")
    check_slack("notice-asked-elsewhere", scene.posts)
    (copy,) = slack.messages(slack.dm("ULEAD"))
    check_slack("dm-copy-open", message(copy))
    await scene.click("ULEAD", "Approve", copy)
    check_slack("dm-copy-approved", message(copy))


async def test_a_question_with_options(scene, model):
    question = Call("ask_human", question="What now?", context="It broke.", choices=["Refund", "Replace"])
    model.brain = calling_first(question)
    await scene.ask(shop(), "help")
    check_slack("question-open", scene.posts)
    await scene.click("UASK", "Replace")
    check_slack("question-answered", scene.posts)


async def test_an_action_in_doubt(scene):
    def lose_the_reply(amount):
        raise ConnectionError("The line dropped.")

    await scene.ask(shop(lose_the_reply), "a $5 coupon")
    check_slack("doubt", scene.posts)


async def test_a_spent_budget(scene, model):
    model.brain = calling_first(Call("lookup", order="A1"))
    await scene.ask(shop(agent={"budget": Budget(steps=1)}), "where is my order?")
    check_slack("budget", scene.posts)


async def test_the_home_tab(scene):
    await scene.ask(coupons(quorum=2))
    await scene.click("ULEAD", "Approve")
    for name, user in {"waiting": "ULEAD2", "decided": "ULEAD", "empty": "UBY"}.items():
        check_slack(f"home-{name}", await scene.home(user))
