from contextlib import AsyncExitStack

import pytest

from sayso import Approval
from tests.support.live import live
from tests.support.shop import shop


@pytest.fixture
async def start(slack, model, tmp_path):
    """Start a bot: the given agent, or the shop with a coupon that has this policy."""
    async with AsyncExitStack() as stack:

        async def start(agent=None, *, socket=False, environment=None, **policy):
            approval = Approval(**{"when": lambda amount: amount > 10, "by": ["@leads"], **policy})
            agent = agent or shop(approval=approval)
            running = live(agent, slack, model, tmp_path, socket=socket, **(environment or {}))
            return await stack.enter_async_context(running)

        yield start
