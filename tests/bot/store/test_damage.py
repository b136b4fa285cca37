"""A record that cannot be read is no outage, and a value that two change at once keeps both changes."""

import asyncio
import re

import pytest

from sayso.core.events import MessageReceived
from sayso.core.people import Person
from sayso.store.damage import Damaged, collecting_skipped
from sayso.store.postgres import PostgresStore
from sayso.store.redis import RedisStore
from sayso.store.sqlite import SqliteStore
from tests.bot.store.test_contract import DAY, event
from tests.support.damage import RECORDS, PostgresDamage, RedisDamage, SqliteDamage


@pytest.fixture
def damage(store, request, tmp_path):
    if isinstance(store, PostgresStore):
        return PostgresDamage(request.getfixturevalue("postgres"))
    if isinstance(store, RedisStore):
        return RedisDamage(request.getfixturevalue("redis_server").client)
    return SqliteDamage(tmp_path / "sayso.db")


async def test_a_damaged_log_is_named_fails_no_other_read_and_can_be_erased(store, damage):
    await store.append("a:b:whole", [event("a")])
    for number, data in enumerate(RECORDS.values()):
        await store.append(thread_id := f"a:b:{number}", [event("a"), event("b"), event("c")])
        damage.event(thread_id, 2, data)
        broken, whole = await asyncio.gather(
            store.read(thread_id), store.read("a:b:whole"), return_exceptions=True
        )
        assert (type(broken), thread_id in str(broken), len(whole)) == (Damaged, True, 1)
        assert [(each.seq, each.id) for each in await store.salvage(thread_id)] == [(1, "a"), (3, "c")]
        assert await store.erase(thread_id, expect=None, keep=DAY)
    assert await store.every_thread() == ["a:b:whole"]


async def test_a_damaged_value_is_skipped_in_lists_and_can_be_replaced_or_erased(store, damage):
    await store.put("index:whole", "1")
    for data in RECORDS.values():
        await store.put("index:broken", "2")
        damage.bucket("value", "index:broken", data)
        with pytest.raises(Damaged):
            await store.get("index:broken")
        await store.update("index:broken", lambda old: f"was {old}")
        assert await store.get("index:broken") == "was None"

        damage.bucket("value", "index:broken", data)
        with collecting_skipped() as skipped:
            assert await store.keys("index:") == ["index:whole"]
        await store.erase_damaged(*skipped)
        await store.erase_damaged("index:whole")
        assert (await store.get("index:broken"), await store.get("index:whole")) == (None, "1")


async def test_a_malformed_page_of_sqlites_file_fails_only_its_own_thread(tmp_path):
    store = await SqliteStore.open(path := tmp_path / "sayso.db")
    await store.append("a:b:long", [MessageReceived(id="a", author=Person(id="U1"), text="Q" * 5000)])
    await store.append("a:b:whole", [event("a")])
    await store.close()
    # An overflow page begins with the number of the next one.
    path.write_bytes(re.sub(rb"(?s)[^Q]{3}.(?=Q{508})", b"\x7f\xff\xff\xff", path.read_bytes()))
    store = await SqliteStore.open(path)
    with pytest.raises(Damaged, match=r"a:b:long .* `sayso threads export`"):
        await store.read("a:b:long")
    assert len(await store.read("a:b:whole")) == 1
    await store.close()


async def test_changes_at_once_are_all_kept(store):
    await asyncio.gather(*(store.update("list", lambda old, n=n: (old or "") + n) for n in "abcdefgh"))
    assert sorted(await store.get("list")) == [*"abcdefgh"]
    await store.update("list", lambda old: None)
    assert await store.keys("") == []
