"""How many calls to Slack one approval takes, in workspaces of three sizes.

A process that has looked nothing up yet takes one request from its mention to its answer, against the strict
stand-in with its rate limits on. The card goes to a channel that holds everyone but one approver, who gets a
private copy. The approvers are a user group, and are the last of the workspace's members.
"""

from collections import Counter

from benchmarks.results import Result, Target
from benchmarks.suite import Suite
from sayso import Approval
from sayso.adapters.sandbox import SlackStandIn
from tests.support.company import add_channels, add_people
from tests.support.live import live
from tests.support.model_server import ModelServer
from tests.support.shop import shop
from tests.support.workspace import Conversation, brain, furnish

WORKSPACES = {
    "50 people, 10 channels": (50, 10),
    "3,000, 500": (3_000, 500),
    "30,000, 5,000": (30_000, 5_000),
}
GROUPS = (2, 20)


async def calls(suite: Suite) -> Result:
    kinds = ("look-ups", "posts and edits")
    result = Result(columns=[f"{size} approvers: {kind}" for size in GROUPS for kind in kinds])
    for name, (people, channels) in WORKSPACES.items():
        with result.attempt(name):
            counts = [await count(suite, people, channels, approvers) for approvers in GROUPS]
            result.lines[name] = [figure for pair in counts for figure in pair]
    smallest, *_, largest = (result.lines.get(name) for name in WORKSPACES)
    growth = {
        f"{size} approvers": sum(largest[at : at + 2]) / sum(smallest[at : at + 2])
        if smallest and largest
        else None
        for size, at in zip(GROUPS, (0, 2), strict=True)
    }
    goal = "Slack calls for an approval among 30,000 people: at most as many as among 50"
    result.targets = [Target.at_most(goal, 1, growth, " times")]
    return result


async def count(suite: Suite, people: int, channels: int, approvers: int) -> tuple[int, int]:
    """The look-ups, and the posts and edits. Statuses are left out, since timing decides their number."""
    async with SlackStandIn() as slack, ModelServer(brain) as model:
        furnish(slack)
        everyone = add_people(slack, "STAFF", people)
        add_channels(slack, channels, joined=False, members=())
        slack.add_channel("CALL", "all", members=everyone[:-1])
        slack.add_group("deciders", everyone[-approvers:])  # They are on the last page of its members.
        agent = shop(approval=Approval(by=["@deciders"], post_to="#all"))
        with suite.site(redis=False) as site:
            async with live(agent, slack, model, site.folder, SLACK_STREAMING="false") as bot:
                before = len(slack.calls)
                talk = await Conversation.start(slack, "a $20 coupon")
                await bot.settle()
                if not (posted := slack.messages("CALL")):
                    raise site.failure("The card had to wait for a rate limit.")
                await slack.click(everyone[-2], posted[0], "Approve")
                await talk.shows("gave 20")
                await bot.settle()
    families = Counter(call.method.partition(".")[0] for call in slack.calls[before:])
    return families.total() - families["chat"] - families["agents"], families["chat"]
