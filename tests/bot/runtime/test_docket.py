import asyncio
import logging
from logging.handlers import QueueHandler

import pytest

from sayso.runtime.docket import hints
from sayso.runtime.worker import Worker
from sayso.store.protocol import StoreUnavailable
from sayso.store.redis import RedisStore
from tests.bot.runtime.test_worker import runtime_on
from tests.support.programs import free_port


async def test_a_full_redis_is_logged_with_its_cause_and_no_traceback(redis_server):
    store, lines = RedisStore(redis_server.url), asyncio.Queue()
    runtime, logger, handler = runtime_on(store, []), logging.getLogger("docket"), QueueHandler(lines)
    handler.setLevel(logging.WARNING)
    redis_server.client.config_set("maxmemory", 1)
    logger.addHandler(handler)
    async with hints(redis_server.url, runtime, Worker(runtime)):
        line = (await lines.get()).getMessage()
    logger.removeHandler(handler)
    await store.close()
    assert ("maxmemory" in line, "Traceback" in line) == (True, False)


async def test_a_cluster_that_goes_down_during_start_up_is_an_outage_like_any_other():
    with pytest.raises(StoreUnavailable, match="connecting"):
        async with hints(f"redis+cluster://127.0.0.1:{free_port()}", runtime_on(None, []), None):
            pass
