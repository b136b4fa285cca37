import asyncio
import random
import sqlite3
import threading
from contextlib import closing

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.errors import SetupError
from sayso.store.protocol import StoreUnavailable
from sayso.store.sqlite import SqliteStore
from sayso.store.sqlite.connection import SCHEMA
from tests.bot.store.test_contract import DAY, T, event


@pytest.fixture
async def store(tmp_path):
    store = await SqliteStore.open(tmp_path / "sayso.db")
    yield store
    await store.close()


def raw(folder):
    return b"".join(file.read_bytes() for file in folder.iterdir())


async def test_no_copy_of_erased_text_is_left_by_rebalancing(store, tmp_path):
    """With ordinary pages and no padding, this order of writes and erasures leaves some."""
    chance, threads = random.Random(5), [f"t:{n}" for n in range(40)]
    for n in range(400):
        thread_id = chance.choice(threads)
        await store.put(thread_id, f"<{thread_id}>" * chance.randrange(1, 30), key=str(n))
    for thread_id in chance.sample(threads, len(threads)):
        await store.erase(thread_id, expect=None, keep=DAY)
        assert f"<{thread_id}>".encode() not in raw(tmp_path)


async def test_a_deleted_value_leaves_the_files(store, tmp_path):
    await store.put("memory:team", "private", key="note")
    await store.put("memory:team", None, key="note")
    assert b"private" not in raw(tmp_path)


async def test_an_erase_says_so_when_a_reader_keeps_the_text_in_the_journal(store, tmp_path):
    await store.append(T, [event("private")])
    with closing(sqlite3.connect(tmp_path / "sayso.db", isolation_level=None)) as reader:
        reader.executescript("BEGIN; SELECT * FROM events;")
        with pytest.raises(StoreUnavailable, match="try again"):
            await store.erase(T, expect=1, keep=DAY)
    await store.erase(T, expect=1, keep=DAY)
    assert b"private" not in raw(tmp_path)


async def test_writes_at_once_share_a_commit_and_one_fault_spoils_no_other(store):
    statements = []
    await store._run(lambda: store._db.set_trace_callback(statements.append))
    await asyncio.gather(*(store.append(f"a:b:{n}", [event("x")]) for n in range(20)))
    assert statements.count("COMMIT") == 1

    batches = [[event("y")], [event("y"), event("y")], [event("y")]]
    writes = (store.append(f"a:b:{n}", batch) for n, batch in enumerate(batches))
    first, faulty, last = await asyncio.gather(*writes, return_exceptions=True)
    assert (first, type(faulty), last) == ("written", StoreUnavailable, "written")
    assert [await store.length(f"a:b:{n}") for n in range(3)] == [2, 1, 2]


@pytest.mark.parametrize("version", [0, SCHEMA + 1])
async def test_a_file_with_another_schema_is_refused(store, tmp_path, version):
    await store._run(lambda: store._db.execute(f"PRAGMA user_version = {version}"))
    with pytest.raises(SetupError, match=f"has schema {version}.*run the Sayso that wrote it"):
        async with open_store(Settings.read({"SAYSO_DATA": str(tmp_path)})):
            pass


async def test_a_call_that_is_cancelled_while_it_waits_never_runs(store):
    go, ran = threading.Event(), []
    first, second = store._thread.run(go.wait), store._thread.run(lambda: ran.append(1))
    second.cancel()
    go.set()
    assert (await first, await store.length(T), ran) == (True, 0, [])


async def test_a_closed_store_refuses_at_once(tmp_path):
    store = await SqliteStore.open(tmp_path / "sayso.db")
    await store.close()
    with pytest.raises(RuntimeError, match="has stopped"):
        await store.length(T)
