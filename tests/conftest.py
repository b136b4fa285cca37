import gc
import logging
import os
from contextlib import suppress
from functools import cache

import pytest
import typer.testing

from sayso.adapters.sandbox import SlackStandIn
from sayso.store.postgres import PostgresStore
from sayso.store.postgres.server import prepare
from sayso.store.redis import RedisStore
from sayso.store.sqlite import SqliteStore
from tests.support.browser import browser, chromium
from tests.support.model_server import ModelServer
from tests.support.postgres_server import PgBouncer, PostgresServer
from tests.support.redis_server import RedisServer
from tests.support.workspace import brain, furnish

__all__ = ["browser", "chromium"]

collect_ignore = ["frameworks"]  # `make frameworks` runs them, in an environment that has the libraries.

# Sayso does this before it imports the A2A SDK, but here the tests' own server imports it first.
os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")


@pytest.fixture
def redis_server(tmp_path):
    with RedisServer(tmp_path / "redis") as server:
        yield server


@pytest.fixture(scope="session")
def postgres_server():
    with PostgresServer(fsync="off") as server:
        yield server


@pytest.fixture
def postgres(postgres_server):
    """A schema, not yet made, in the server that the tests share."""
    return postgres_server.new_schema()


@pytest.fixture
def pooled_postgres(postgres):
    with PgBouncer(postgres.server) as pooler:
        postgres.url = postgres.url_through(pooler.port)
        yield postgres


@pytest.fixture
def own_postgres():
    """A server that the test may stop."""
    with PostgresServer() as server:
        yield server


@pytest.fixture(params=["sqlite", "redis", "postgres"])
async def store(request, tmp_path):
    if request.param == "postgres":
        store = PostgresStore(request.getfixturevalue("postgres").url)
        await prepare(store.address)
    elif request.param == "redis":
        store = RedisStore(request.getfixturevalue("redis_server").url)
    else:
        store = await SqliteStore.open(tmp_path / "sayso.db")
    yield store
    await store.close()


@pytest.fixture
async def slack():
    async with SlackStandIn(rate_limits=False) as slack:
        furnish(slack)
        yield slack
        assert not slack.fetched, "Slack could have fetched these with no click"


@pytest.fixture
async def model():
    async with ModelServer(brain) as model:
        yield model


def pytest_configure():
    gc.disable()
    with suppress(AttributeError, OSError):  # Only Linux has it, and Docker's is too small.
        memory = os.statvfs("/dev/shm")
        if memory.f_bavail * memory.f_frsize > 2**31 and not memory.f_flag & (os.ST_NOEXEC | os.ST_RDONLY):
            os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", "/dev/shm")  # No write there waits for a disk.
    with suppress(AttributeError, OSError):  # Only Linux has it.
        # Threads and servers wake each other all the time. With this, the waker first finishes its turn.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    # `CliRunner` would build every command from its signature again at each call.
    typer.testing._get_command = cache(typer.testing._get_command)


def pytest_collection_modifyitems(items):
    """Begin with the tests that wait on real processes, while others are left to keep the cores busy."""
    items.sort(key=lambda item: not item.nodeid.startswith(("tests/e2e/", "tests/docs/", "tests/frozen/")))


def pytest_collection_finish():
    """All the libraries are loaded by now, and the collector need not walk them again and again."""
    gc.freeze()
    gc.set_threshold(20_000)
    gc.enable()


@pytest.fixture(autouse=True)
def _restore_logging():
    """A command that runs in this process sets up logging, which must not change what later tests capture."""
    log = logging.getLogger("sayso")
    filters, level = list(log.filters), log.level
    yield
    log.filters = filters
    log.setLevel(level)
