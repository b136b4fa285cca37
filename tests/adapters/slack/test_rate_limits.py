import asyncio
from datetime import UTC, datetime, timedelta

import aiohttp
import pytest

from sayso.adapters.slack.api import SlackApi, SlackError
from sayso.adapters.slack.listener import Socket
from sayso.adapters.slack.rate_limits import may_call
from tests.support.workspace import CHANNEL


async def test_a_429_seen_by_one_worker_holds_another_in_that_channel_only(slack, store):
    slack.rate_limit("chat.postMessage", retry_after=60)
    async with aiohttp.ClientSession() as session:
        for _ in range(2):
            worker = SlackApi(session, token=slack.bot_token, base_url=slack.api_url, store=store)
            with pytest.raises(SlackError) as refusal:
                await worker.call("chat.postMessage", channel=CHANNEL, text="hello")
            assert 0 < refusal.value.retry_after <= 60
        assert len(slack.calls) == 1
        assert await worker.holds.seconds_left("chat.postMessage", "CQUIET") == 0


async def test_the_streaming_budget_is_counted_in_the_store(store):
    now = datetime(2030, 1, 1, tzinfo=UTC)
    allowed = [await may_call(store, "chat.startStream", channel, now) for channel in "A" * 20 + "B" * 5]
    assert (sum(allowed[:20]), sum(allowed[20:])) == (5, 3)
    assert await may_call(store, "chat.startStream", "A", now + timedelta(seconds=30))


async def test_sockets_that_fail_together_do_not_come_back_together(slack, caplog):
    slack.rate_limit("apps.connections.open", retry_after=60)
    async with aiohttp.ClientSession() as session:
        api = SlackApi(session, token=slack.bot_token, base_url=slack.api_url, store=None)
        tasks = [asyncio.create_task(Socket(None, api, slack.app_token).keep_alive()) for _ in range(8)]

        def delays():
            return [record.args[0] for record in caplog.records if "No Slack socket" in record.msg]

        await slack.until(lambda: len(delays()) == len(tasks))
        for task in tasks:
            task.cancel()
    assert len({round(delay, 1) for delay in delays()}) > 1
