"""A Slack workspace and a model that the Slack and end-to-end tests share."""

import re

from tests.support.model_server import Call

CHANNEL = "CSUPPORT"


def furnish(slack):
    slack.add_user("UASK", "Requester", email="requester@example.com")
    slack.add_user("ULEAD", "Lead", email="lead@example.com")
    slack.add_user("ULEAD2", "Second lead")
    slack.add_user("UBY", "Bystander")
    slack.add_user("UGUEST", "Guest", guest=True)
    slack.add_group("leads", ["ULEAD", "ULEAD2"])
    slack.add_channel(CHANNEL, "support")


def brain(messages):
    """Gives the coupon that is asked for, withdraws it on request, and repeats each result."""
    last = messages[-1]
    if last.role == "tool" or last.text.startswith("[Result"):
        return f"Result: {last.text.splitlines()[-1]}"
    if "cancel that" in last.text:
        return Call("withdraw_request")
    if amount := re.search(r"\$(\d+)", last.text):
        return Call("coupon", amount=int(amount[1]))
    return f"You said: {last.text.splitlines()[-1]}"


class Conversation:
    """One Slack thread, as its readers see it."""

    def __init__(self, slack, root):
        self.slack, self.root = slack, root
        self.id = f"slack:{root.channel}:{root.ts}"

    @classmethod
    async def start(cls, slack, text, *, by="UASK", channel=CHANNEL):
        return cls(slack, await slack.say(by, channel, f"<@{slack.bot_user_id}> {text}"))

    async def say(self, text, *, by="UASK"):
        return await self.slack.say(by, self.root.channel, text, thread_ts=self.root.ts)

    @property
    def posts(self):
        return [
            message for message in self.slack.messages(self.root.channel, self.root.ts) if message.from_bot
        ]

    @property
    def status(self):
        return self.slack.status(self.root.channel, self.root.ts)

    async def shows(self, text, timeout=30):
        return await self.slack.until(lambda: next((m for m in self.posts if text in m.shown), None), timeout)

    async def card(self, label="Approve", timeout=30):
        return await self.slack.until(
            lambda: next((m for m in self.posts if label in m.buttons), None), timeout
        )


async def told(slack, user, text):
    return await slack.until(lambda: [m for m in slack.ephemerals(user) if text in m.shown])


async def leave_out(slack, card, *numbers, by="ULEAD"):
    await slack.click(by, card, "Leave some out")
    ticked = {}
    for block in slack.modal(by).blocks:
        labels = [option["text"]["text"] for option in block["element"]["options"]]
        chosen = (each for each in labels if int(re.search(r"\d+", each)[0]) in numbers)
        ticked[block["block_id"]] = "\n".join(chosen)
    return await slack.submit(by, **ticked)
