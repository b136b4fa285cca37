"""Encryption at rest, through `open_store`, on each store."""

import asyncio
import base64

import pytest

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.core.events import UnreadableEvent
from sayso.errors import SetupError
from sayso.runtime.worker import Worker
from sayso.store.rekeying import OldKeyInUse, reencrypt
from tests.bot.runtime.test_worker import ask, runtime_on
from tests.bot.store.test_contract import DAY, T, at, event

OLD = base64.b64encode(b"\xfb" * 32).decode()
NEW = "5e" * 32
BOTH = f"{NEW}, {OLD}"
PRIVATE = "private@example.com"


class Site:
    """A store that can be opened with any keys, and looked at from outside."""

    def __init__(self, folder, redis=None, postgres=None):
        self.folder, self.redis, self.postgres = folder, redis, postgres

    def open(self, keys, **options):
        where = {"SAYSO_DATA": str(self.folder), "REDIS_URL": self.redis.url if self.redis else ""}
        where["SAYSO_DATABASE_URL"] = self.postgres.url if self.postgres else ""
        return open_store(Settings.read({**where, "SAYSO_ENCRYPTION_KEY": keys}), **options)

    def raw(self):
        if self.postgres:
            return self.postgres.dump()
        if not self.redis:
            return b"".join(file.read_bytes() for file in sorted(self.folder.iterdir()))
        client = self.redis.client
        client.config_set("rdbcompression", "no")
        return b"".join(key + client.dump(key) for key in sorted(client.keys()))


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def site(request, tmp_path):
    if request.param == "postgres":
        return Site(tmp_path / "data", postgres=request.getfixturevalue("postgres"))
    return Site(
        tmp_path / "data", request.getfixturevalue("redis_server") if request.param == "redis" else None
    )


async def fill(store, thread_id=T):
    await store.append(thread_id, [event(f"{PRIVATE} {n}") for n in range(60)])
    await store.compress(thread_id)
    await store.label(thread_id, [f"awaits:{PRIVATE}"], at=at(0))
    await store.put(f"memory:person:{PRIVATE}", PRIVATE, key=PRIVATE)
    await store.put(f"email:{PRIVATE}", PRIVATE)
    await store.count(f"rate:{PRIVATE}", PRIVATE, {PRIVATE: 1}, keep=DAY)


async def assert_filled(store, thread_id=T):
    assert [found.id for found in await store.read(thread_id)] == [f"{PRIVATE} {n}" for n in range(60)]
    assert thread_id in dict(await store.labelled(f"awaits:{PRIVATE}", limit=9))
    assert await store.shelves("memory:") == [f"memory:person:{PRIVATE}"]
    assert await store.shelf(f"memory:person:{PRIVATE}") == {PRIVATE: PRIVATE}
    assert await store.get(f"email:{PRIVATE}") == PRIVATE


async def test_neither_text_nor_names_can_be_read_from_outside(site):
    async with site.open(OLD) as store:
        await fill(store)
        await assert_filled(store)
        assert T.encode() in site.raw()
        assert b"private" not in site.raw()


async def test_a_wrong_or_missing_key_is_refused_and_changes_nothing(site):
    async with site.open(OLD, serving=True):
        pass
    before = site.raw()
    for keys, said in (("", "is not set"), (NEW, "lacks a key")):
        with pytest.raises(SetupError, match=f"SAYSO_ENCRYPTION_KEY {said}"):
            async with site.open(keys, serving=True):
                pass
    assert site.raw() == before


@pytest.mark.parametrize("keys", ["hunter2", OLD[:-4], f"{OLD} {NEW}", f"{NEW},hunter2", ",", NEW[:32]])
async def test_a_malformed_key_says_how_to_make_one(tmp_path, keys):
    with pytest.raises(SetupError, match="openssl rand -base64 32") as refusal:
        async with Site(tmp_path / "data", None).open(keys):
            pass
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "data").exists()


async def test_data_from_before_the_key_is_read_and_then_encrypted(site):
    async with site.open("") as store:
        await fill(store)
    async with site.open(NEW) as store:
        await assert_filled(store)
        assert b"private" in site.raw()
        await reencrypt(store, lambda done, total: None)
        assert b"private" not in site.raw()
        await assert_filled(store)


async def test_the_old_key_is_needed_until_a_rotation_has_finished(site):
    def killed(done, total):
        raise InterruptedError

    async with site.open(OLD) as store:
        await fill(store)
        await fill(store, "a:b:c")
    async with site.open(BOTH) as store:
        with pytest.raises(InterruptedError):
            await reencrypt(store, killed)
    with pytest.raises(SetupError, match="lacks a key"):
        async with site.open(NEW):
            pass
    steps = []
    async with site.open(BOTH) as store:
        await reencrypt(store, lambda *step: steps.append(step))
    assert steps == [(done, 4) for done in (1, 2, 3, 4)]
    async with site.open(NEW) as store:
        await assert_filled(store)
        await assert_filled(store, "a:b:c")


async def test_a_rotation_undoes_no_write_made_beside_it(site, monkeypatch):
    async with site.open(OLD) as store:
        await fill(store)
    async with site.open(BOTH) as store, site.open(BOTH) as bot:
        swap_field, swap_records = store.swap_field, store.swap_records

        async def overwritten_first(*swap):
            await asyncio.gather(
                bot.put(f"email:{PRIVATE}", "newer"), bot.put(f"memory:person:{PRIVATE}", None, key=PRIVATE)
            )
            await swap_field(*swap)

        async def erased_first(*swap):
            await bot.erase(T, expect=None, keep=DAY)
            await bot.append(T, [event("newer")])
            return await swap_records(*swap)

        monkeypatch.setattr(store, "swap_field", overwritten_first)
        monkeypatch.setattr(store, "swap_records", erased_first)
        await reencrypt(store, lambda done, total: None)
        assert [found.id for found in await bot.read(T)] == [await bot.get(f"email:{PRIVATE}")] == ["newer"]
        assert await bot.shelves("") == []


async def test_a_rotation_misses_nothing_when_a_log_is_packed_beside_it(site, monkeypatch):
    async with site.open(OLD) as store:
        await store.append(T, [event(str(n)) for n in range(70)])
    async with site.open(BOTH) as store, site.open(BOTH) as bot:
        swap_records = store.swap_records

        async def packed_first(*swap):
            await bot.compress(T)
            return await swap_records(*swap)

        monkeypatch.setattr(store, "swap_records", packed_first)
        await reencrypt(store, lambda done, total: None)
    async with site.open(NEW) as store:
        assert [found.id for found in await store.read(T)] == [str(n) for n in range(70)]


async def test_a_rotation_notices_a_process_that_still_writes_under_the_old_key(site, monkeypatch):
    async with site.open(OLD) as behind, site.open(BOTH) as store:
        await fill(behind)
        swap_records = store.swap_records

        async def and_a_new_thread(*swap):
            await behind.append("a:b:c", [event("a")])
            return await swap_records(*swap)

        monkeypatch.setattr(store, "swap_records", and_a_new_thread)
        with pytest.raises(OldKeyInUse, match="restart it"):
            await reencrypt(store, lambda done, total: None)
        with pytest.raises(UnreadableEvent, match="a key that this process lacks"):
            await behind.read(T)


async def test_a_record_is_bound_to_its_thread(site):
    async with site.open(NEW) as store:
        for thread_id in (T, "a:b:c"):
            await store.append(thread_id, [event("a")])
        [ours], [theirs] = await store.records(T, 0, None), await store.records("a:b:c", 0, None)
        for damaged in (theirs, ours[:-7], ours[:20]):
            await store.swap_records(T, 0, [ours], [damaged])
            with pytest.raises(UnreadableEvent, match="altered or moved"):
                await store.read(T)
            await store.swap_records(T, 0, [damaged], [ours])


async def test_erased_text_leaves_the_store(site):
    async with site.open("") as store:
        await fill(store)
        await store.put(T, PRIVATE * 1000, key="file")
        await store.put(f"memory:person:{PRIVATE}", None, key=PRIVATE)
        await store.put(f"email:{PRIVATE}", None)
        packed = next(filter(None, await store.records(T, 0, None)))[:40].encode()
        assert packed in site.raw()
        await store.erase(T, expect=None, keep=DAY)
        assert packed not in site.raw()
        assert b"private" not in site.raw()
        assert T.encode() not in site.raw()


async def test_a_worker_without_the_key_postpones_the_thread_for_one_that_has_it(site, caplog):
    given = []
    async with site.open(OLD) as behind, site.open(BOTH) as store:
        await ask(runtime_on(store, given))
        worker = Worker(runtime_on(behind, given))
        await worker.sweep()
        await worker.idle()
        assert "postponed for 1 s" in caplog.text
        assert "add it to SAYSO_ENCRYPTION_KEY" in caplog.text
        [(thread_id, _)] = await store.due(at(0) + 9999 * DAY, limit=9)
        assert (given, await store.length(thread_id)) == ([], 1)


async def test_a_record_that_is_not_text_is_reported_and_not_altered(redis_server):
    async with Site("", redis_server).open("") as store:
        await store.append(T, [event("abc")])
    [log] = redis_server.client.keys("*:log:*")
    redis_server.client.lset(log, 0, redis_server.client.lindex(log, 0).replace(b"abc", b"a\xffc"))
    async with Site("", redis_server).open(NEW) as store:
        for attempt in (store.read(T), reencrypt(store, lambda done, total: None)):
            with pytest.raises(UnreadableEvent, match="damaged"):
                await attempt
