"""What is particular to Postgres: poolers, lost replies, locks, its text, its plans and its schema."""

import asyncio
import json
import random
import re
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial

import pytest

from sayso.runtime.notifications import notifications
from sayso.runtime.worker import Worker
from sayso.store.keyvalue import masked
from sayso.store.postgres import PostgresStore, connection, schema
from sayso.store.postgres.listening import listen
from sayso.store.postgres.server import prepare
from sayso.store.protocol import StoreUnavailable
from sayso.testing.channel import THREAD
from tests.bot.runtime.test_worker import ask, runtime_on
from tests.bot.store.test_contract import DAY, T, at, event
from tests.support.postgres_server import PgBouncer


@pytest.fixture
async def connect():
    async with AsyncExitStack() as stack:

        async def connect(url):
            stack.push_async_callback((store := PostgresStore(url)).close)
            await prepare(store.address)
            return store

        yield connect


class Cutter:
    """A proxy that can hang up in the place of a batch's reply, and so after its commit."""

    def __init__(self, port):
        self._port, self.cuts, self.meanwhile = port, 0, None

    @asynccontextmanager
    async def serving(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        yield server.sockets[0].getsockname()[1]
        server.close()

    async def _serve(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        is_cut = False

        async def requests():
            nonlocal is_cut
            with suppress(ConnectionError):
                while data := await from_client.read(2**16):
                    if self.cuts and b'[["' in data and b"get_field" not in data:
                        self.cuts, is_cut = self.cuts - 1, True
                    to_server.write(data)
            to_server.close()

        forwarding = asyncio.create_task(requests())
        with suppress(ConnectionError):
            while data := await from_server.read(2**16):
                if not is_cut:
                    to_client.write(data)
                elif data.endswith(b"Z\0\0\0\5I"):  # Ready, and in no transaction.
                    if self.meanwhile:
                        await self.meanwhile()
                    break
        to_client.close()
        await forwarding


async def test_a_commit_whose_reply_is_lost_doubles_no_event_count_or_swap(postgres, connect):
    cutter = Cutter(postgres.server.port)
    async with cutter.serving() as port:
        store, other = await connect(postgres.url_through(port)), await connect(postgres.url)

        cutter.cuts = 1
        assert await store.append(T, [event("a"), event("b")], expect=0) == "duplicate"
        cutter.cuts = 99
        with pytest.raises(StoreUnavailable):
            await store.append(T, [event("c")])
        cutter.cuts = 0
        assert await store.append(T, [event("c")]) == "duplicate"
        assert [found.id for found in await other.read(T)] == [*"abc"]

        cutter.cuts = 2
        assert (await store.count("day", "call", {"usd": 1.5}, keep=DAY), cutter.cuts) == ([1.5], 0)

        cutter.cuts, cutter.meanwhile = 1, lambda: other.update("list", lambda old: f"{old}, theirs")
        await store.update("list", lambda old: f"{old}, ours")
        assert await other.get("list") == "None, ours, theirs"


async def test_it_outlasts_a_crash_of_the_server_and_hears_of_work_again(own_postgres, connect):
    store, idle, heard = await connect(own_postgres.url), await connect(own_postgres.url), asyncio.Queue()
    listener = asyncio.create_task(listen(store.address, heard.put_nowait))

    async def hears(thread_id):
        while heard.empty() or heard.get_nowait() != thread_id:
            await store.notify(thread_id)

    await idle.append(T, [event("a")])
    await hears("a:b:\0")
    own_postgres.kill()
    with pytest.raises(StoreUnavailable):
        await store.append(T, [event("b")])
    own_postgres.start()
    assert await idle.append(T, [event("b")], expect=1) == "written", "its stale connection is no outage"
    await hears("a:b:again")
    listener.cancel()


async def test_a_server_that_does_not_answer_is_an_outage_that_passes(postgres, connect, monkeypatch):
    store = await connect(postgres.url)
    blocker = await store.address.connect()
    await blocker.execute(f"BEGIN; LOCK {postgres.name}.threads")
    with monkeypatch.context() as patch:
        patch.setattr(connection, "TIMEOUT_SECONDS", 0.05)
        with pytest.raises(StoreUnavailable, match="did not answer in time"):
            await store.append(T, [event("a")])
    await blocker.close()
    await store.append(T, [event("a")])
    assert await store.length(T) == 1


async def test_a_locked_table_collects_no_connections_and_no_late_writes(postgres, connect):
    store = await connect(postgres.url)
    await store.put("k", "first")
    config = postgres.sql("SELECT proconfig FROM pg_proc WHERE oid = 'run'::regproc")
    assert int(re.search(r"lock_timeout=(\d+)s", config)[1]) < connection.TIMEOUT_SECONDS
    postgres.sql("ALTER FUNCTION run SET lock_timeout = 10")
    blocker = await store.address.connect()
    await blocker.execute(f"BEGIN; LOCK {postgres.name}.fields")
    for _ in range(3):
        with pytest.raises(StoreUnavailable, match="lock timeout"):
            await store.put("k", "late")
    assert postgres.sql("SELECT count(*) FROM pg_locks WHERE relation = 'fields'::regclass") == "1"
    await blocker.close()
    assert await store.get("k") == "first"


@asynccontextmanager
async def store_at(handle):
    async with await asyncio.start_server(handle, "127.0.0.1", 0) as server:
        yield PostgresStore(f"postgres://a@127.0.0.1:{server.sockets[0].getsockname()[1]}/a?sslmode=disable")


async def test_a_pooler_that_is_full_is_asked_once_for_a_whole_batch():
    asked = []

    async def refuse(reader, writer):
        asked.append(await reader.read(2**16))
        fields = b"SFATAL\0CXX000\0MMax client connections reached\0\0"
        writer.write(b"E" + (len(fields) + 4).to_bytes(4) + fields)
        writer.close()

    async with store_at(refuse) as store:
        errors = await asyncio.gather(*(store.length(T) for _ in range(50)), return_exceptions=True)
    assert ({str(error) for error in errors}, len(asked)) == ({"Postgres: Max client connections reached"}, 1)


async def test_a_silent_server_is_given_the_whole_time_only_once(monkeypatch):
    async def stay_silent(reader, writer):
        await reader.read()
        writer.close()

    monkeypatch.setattr(connection, "_QUICK_CONNECT_SECONDS", 0.01)
    monkeypatch.setattr("sayso.store.postgres.url.TIMEOUT_SECONDS", 3600)
    async with store_at(stay_silent) as store:
        for whole_time in (0.01, 3600, 3600):
            monkeypatch.setattr(connection, "TIMEOUT_SECONDS", whole_time)
            with pytest.raises(StoreUnavailable, match="did not answer in time"):
                await store.length(T)


@pytest.mark.parametrize("way", ["postgres", "pooled_postgres"])
async def test_fifty_processes_start_and_write_at_once_with_no_deadlock(way, request, connect):
    postgres, names = request.getfixturevalue(way), [f"a:b:{n}" for n in range(4)]
    stores = await asyncio.gather(*(connect(postgres.url) for _ in range(50)))

    async def work(number, store):
        writes = [partial(store.update, "list", lambda old: f"{old or ''}x")] if number < 10 else []
        for name in names:
            writes += [
                partial(store.append, name, [event(str(number))]),
                partial(store.label, name, names, at=at(number)),
                partial(store.count, name, str(number), {"all": 1}, keep=DAY),
                partial(store.hold, name, "w", seconds=1),
                partial(store.put, f"{name}0", "v", key="k"),
                partial(store.erase, f"{name}0", expect=None, keep=DAY),
            ]
        random.Random(number).shuffle(writes)
        await asyncio.gather(*map(patiently, writes))

    async def patiently(write):
        """On a busy machine the queue for a lock can outlast its timeout, and a worker then tries again."""
        while True:
            try:
                return await write()
            except StoreUnavailable as error:
                if "lock timeout" not in str(error):
                    raise

    await asyncio.gather(*(work(*each) for each in enumerate(stores)))
    for name in names:
        assert (len(await stores[0].read(name)), await stores[0].totals(name, ["all"])) == (50, [50])
    assert await stores[0].get("list") == "x" * 10
    assert "deadlock" not in postgres.server.log


async def test_nobody_listens_through_a_pooler(pooled_postgres, connect):
    store = await connect(pooled_postgres.url)
    await listen(store.address, print)
    assert (await prepare(store.address)).is_pooled


async def test_any_text_and_very_long_names_are_stored_whole(postgres, connect):
    store, odd = await connect(postgres.url), "\0 \1 \0010000 \\u0000 \\x \" ' 😀"
    long = f"a:b:{odd}{random.Random(1).randbytes(10_000).hex()}"
    for name in (f"a:b:{odd}", f"{long}1", f"{long}2"):
        await store.append(name, [event(name)])
        await store.label(name, [name], at=at(0))
        await store.put(name, name, key=name)
        assert await store.hold(name, name, seconds=1)
        assert await store.lease(name, name, now=at(0), until=at(1)) == "taken"
        assert [found.id for found in await store.read(name)] == [name]
        assert await store.shelf(name) == {name: name}
        assert await store.labelled(name, limit=9) == [(name, at(0).timestamp())]
        await store.notify(name)
    paged = await store.written(limit=1)
    while more := await store.written(limit=1, after=paged[-1]):
        paged += more
    assert (
        sorted(dict(paged))
        == sorted(await store.every_thread())
        == sorted(dict(await store.due(at(1), limit=9)))
    )
    assert len(paged) == 3

    await store.append_texts(T, [("a", halves := f"\ud83d {odd} \udc00\ud83d\ude00")], at=at(0), expect=0)
    assert await store.records(T, 0, None) == [halves]


async def test_order_does_not_depend_on_the_collation_and_no_write_on_the_isolation(postgres_server, connect):
    postgres_server.sql(
        "CREATE DATABASE english TEMPLATE template0 LOCALE_PROVIDER icu ICU_LOCALE 'en';"
        "ALTER DATABASE english SET default_transaction_isolation = serializable;"
        "ALTER DATABASE english SET extra_float_digits = -3"
    )
    url = postgres_server.url.removesuffix("postgres") + "english"
    names = [f"a:b:{end}" for end in ("B", "a", "_c", "é", "Z", "-", "a b")]
    stores = await asyncio.gather(*(connect(url) for _ in names))
    for name in names:
        await asyncio.gather(*(store.append(name, [event(str(n), 0.25)]) for n, store in enumerate(stores)))
        await stores[0].label(name, ["open"], at=at(0.25))
    rows = [(name, at(0.25).timestamp()) for name in sorted(names)]
    assert await stores[0].written(limit=9, oldest_first=True) == rows
    assert await stores[0].labelled("open", limit=9, after=rows[2], oldest_first=True) == rows[3:]
    assert await stores[0].length(names[0]) == len(stores)
    with PgBouncer(postgres_server) as pooler, pytest.raises(schema.Unusable, match="ALTER ROLE"):
        await connect(pooler.url.removesuffix("postgres") + "english")


async def test_one_calls_fault_fails_no_other_in_its_batch(postgres, connect):
    store = await connect(postgres.url)
    bad, good = await asyncio.gather(
        store.append("a:b:c", [event("a")], expect=2**40),
        store.append(T, [event("a")]),
        return_exceptions=True,
    )
    assert (type(bad), good) == (StoreUnavailable, "written")


async def test_what_has_expired_is_removed(postgres, connect, monkeypatch):
    monkeypatch.setattr(connection, "_REMOVE_EVERY_SECONDS", 0)
    store = await connect(postgres.url)
    await store.count("old", "a", {"all": 1}, keep=-DAY)
    await store.count("new", "a", {"all": 1}, keep=DAY)
    assert postgres.sql("SELECT (SELECT count(*) FROM seen), count(*) FROM tallies") == "1|1"


async def test_no_operation_reads_more_rows_as_the_store_grows(postgres, connect):
    """The plans are made while the tables are empty, as in a new deployment, and are never made again."""
    store, plans = await connect(postgres.url), []
    await store.length(T)
    await store._connection.execute(
        "LOAD 'auto_explain'; SET auto_explain.log_min_duration = 0; SET auto_explain.log_analyze = on;"
        "SET auto_explain.log_nested_statements = on; SET auto_explain.log_format = json;"
        "SET auto_explain.log_level = notice; SET auto_explain.log_timing = off"
    )
    store._connection.add_log_listener(lambda _, notice: plans.append(notice.message.partition("plan:")[2]))

    async def rows_read(name):
        plans.clear()
        await store.append(name, [event("a")])
        await store.append("a:b:1", [event(name)])
        await store.read("a:b:1", after=await store.length("a:b:1") - 1)
        await store.swap_records(name, 0, old := await store.records(name, 0, 1), old)
        await store.lease(name, "w", now=at(0), until=at(1))
        await store.label(name, ["open", name], at=at(0))
        for oldest_first in (False, True):
            page = {"limit": 1, "oldest_first": oldest_first}
            for after in (None, ("a:b:3", at(0).timestamp())):
                await asyncio.gather(
                    store.written(**page, after=after), store.labelled("open", **page, after=after)
                )
            await store.labelled("held", **page)
        await store.release(name, "w", seen=9, wake_at=None)
        await store.release(name, "w", seen=1, wake_at=None)
        await store.due(at(0), limit=1)
        await store.update(name, lambda old: "v", key="k")
        await asyncio.gather(
            store.shelf(name), store.count(name, "a", {"all": 1}, keep=DAY), store.keys("cron:")
        )
        await store.erase(name, expect=None, keep=DAY)
        return {plan["Query Text"]: _most_rows(plan["Plan"]) for plan in map(json.loads, plans)}

    await rows_read("a:b:first")
    await store._connection.execute("SET auto_explain.log_min_duration = -1")
    postgres.sql(
        f"""CREATE TEMP VIEW many AS SELECT n, 'a:b:' || n AS id, {at(0).timestamp()} AS at
            FROM generate_series(2, 3000) AS n;
        INSERT INTO threads (id, length, written, due) SELECT id, 1, at, at + 1 FROM many;
        INSERT INTO labels SELECT at, '{masked("open")}', id FROM many;
        INSERT INTO events SELECT (SELECT number FROM threads WHERE id = 'a:b:1'), n, n,
            (SELECT data FROM events LIMIT 1) FROM many;
        UPDATE threads SET length = 3000 WHERE id = 'a:b:1';
        INSERT INTO seen SELECT 0, n, at * 2 FROM many;
        INSERT INTO tallies SELECT 0, at * 2, n, id FROM many;
        INSERT INTO fields SELECT 'shelf:' || n, id, id FROM many"""
    )
    await store._connection.execute("SET auto_explain.log_min_duration = 0")
    found = await rows_read("a:b:second")
    assert len(found) > 25
    assert {re.sub(r"\s+", " ", query): rows for query, rows in found.items() if rows > 10} == {}


def _most_rows(plan):
    own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
    return max([own, *map(_most_rows, plan.get("Plans", ()))])


async def test_an_earlier_schema_is_migrated_and_keeps_its_rows(postgres, connect, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:1])
        await connect(postgres.url)
    postgres.sql("INSERT INTO threads (id, length, written) VALUES ('a:b:c', 0, 0)")
    store, _ = await asyncio.gather(connect(postgres.url), connect(postgres.url))
    assert await store.every_thread() == ["a:b:c"]
    assert postgres.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "0"


async def test_a_web_process_tells_a_worker_that_never_sweeps(postgres, connect):
    given = []
    web, working = [runtime_on(await connect(postgres.url), given) for _ in range(2)]
    worker = Worker(working)
    async with notifications(web, None) as web.hint, notifications(working, worker):
        await ask(web)
        while not given:  # Until the worker has begun to listen.
            web.hint(THREAD.id)
            await web.store.length(THREAD.id)
        await worker.drain()
    assert given == [5]
