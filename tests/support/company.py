"""A Slack workspace of a company's size, and a clock that Slack and the bot share."""

import time
from types import SimpleNamespace

from sayso.adapters.slack import rate_limits


def add_people(slack, prefix, count):
    """Gives their ids. Each has the address `<id in lower case>@example.com`."""
    ids = [f"U{prefix}{number}" for number in range(count)]
    for user in ids:
        slack.add_user(user, user, email=address_of(user))
    return ids


def address_of(user):
    return f"{user.lower()}@example.com"


def add_channels(slack, count, prefix="TEAM", **options):
    for number in range(count):
        slack.add_channel(f"C{prefix}{number}", f"{prefix.lower()}-{number}", **options)


def answered(slack, method):
    """The calls that Slack did not turn away."""
    return [call for call in slack.calls if call.method == method and not call.error]


class Clock:
    """Moves Slack's rate limits, the bot's timers and its memory of each `Retry-After` together."""

    def __init__(self, slack, monkeypatch):
        self.slack, self.seconds = slack, 0
        monkeypatch.setattr(rate_limits, "time", SimpleNamespace(time=lambda: time.time() + self.seconds))

    async def until(self, bot, condition, *, within, step=30):
        """Do all that is due, and move on by `step` until `condition` gives something true."""
        end = self.seconds + within
        await bot.settle()
        while not (found := condition()):
            assert self.seconds < end, f"Not so after {within} s. The last calls: {self.slack.calls[-3:]}"
            self.seconds += step
            self.slack.advance(step)
            await bot.settle(step)
        return found
