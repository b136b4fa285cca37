from contextlib import AsyncExitStack
from datetime import UTC, datetime

import pytest

from tests.support.live import live

START = datetime(2030, 1, 7, 9, tzinfo=UTC)


@pytest.fixture
async def start(slack, model, tmp_path):
    """Start a bot whose clock stands still until `settle` moves it, so that its times can be recorded."""
    async with AsyncExitStack() as stack:

        async def start(agent, **environment):
            slack.deadline = 60  # A busy machine may take more than Slack's three seconds.
            model.usage = (1000, 100)  # Otherwise a spend would depend on the length of the prompt.
            environment["SLACK_STREAMING"] = "false"  # Only a slow run would open a stream.
            bot = await stack.enter_async_context(live(agent, slack, model, tmp_path, **environment))
            bot.runtime.now = lambda: START + bot.ahead
            return bot

        yield start
