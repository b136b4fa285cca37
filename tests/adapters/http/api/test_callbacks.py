"""A job that outlives a real process."""

import asyncio
import sys
from pathlib import Path

import aiohttp

from sayso.adapters.sandbox.supervisor import free_port
from sayso.examples.deploy.rollout import report
from tests.support.deployment import Deployment
from tests.support.workspace import Conversation

APP = '''
from pathlib import Path
from sayso import Agent, Context, Pending, tool

@tool(approval=False)
def coupon(ctx: Context, amount: int) -> Pending:
    """Have a coupon printed."""
    with Path("jobs").open("a") as jobs:
        print(ctx.callback_url, file=jobs)
    return Pending("Printing it.", expires="25m")

agent = Agent("shop", tools=[coupon])
'''


async def test_a_callback_after_a_kill_is_answered_in_slack_and_a_second_is_refused(slack, model, tmp_path):
    deployment = Deployment(Path(sys.executable).with_name("sayso"), tmp_path, slack, model)
    deployment.over_http()
    (tmp_path / "app.py").write_text(APP)
    try:
        process = await deployment.start()
        talk = await Conversation.start(slack, "a $5 coupon")
        await talk.shows("Printing it.")
        await deployment.kill(process)
        await deployment.start()
        (url,) = (tmp_path / "jobs").read_text().split()
        await asyncio.to_thread(report, url, True, "printed")
        await talk.shows("Result: printed")
        async with aiohttp.request("POST", url, data="printed again") as second:
            assert second.status == 409
    finally:
        await deployment.close()
    assert (tmp_path / "jobs").read_text().split() == [url]
    assert url.rpartition("/")[2] not in deployment.logs


def test_the_sandboxs_next_worker_gets_the_same_port():
    assert len({free_port() for _ in range(3)}) == 1
