"""Export and import."""

import gzip
import secrets

import pytest

from sayso import Agent
from sayso.core.text import digest
from sayso.records import exports
from sayso.runtime.steps.budget import EVERYONE, day_of
from sayso.store.protocol import StoreUnavailable

FILE = "all.jsonl.gz"


async def shelves(store):
    return [name for name in await store.shelves("") if name != "operations"]


async def contents(store, now):
    names = [EVERYONE, "agent:boss", f"person:{digest('UASK')}"]
    return {
        "logs": {thread_id: await store.read(thread_id) for thread_id in await store.every_thread()},
        "order": await store.threads(limit=100),
        "shelves": {name: await store.shelf(name) for name in await shelves(store)},
        "setups": [await store.get(key) for key in await store.keys("setup:")],
        "spend": pytest.approx(await store.totals(day_of(now), names)),
    }


async def test_a_move_to_redis_survives_an_interruption_and_keeps_a_request_open(
    site, redis_server, monkeypatch
):
    boss = Agent("boss", tools=[site.shop()], memory=True)
    await site.start(boss)
    note = await site.ask('do remember {"text": "likes tea"}')
    await site.store.put(note.id, "aGk=", key="file:1")
    talk = await site.ask('do shop {"task": "a $20 coupon"}')
    before = await contents(site.store, site.bot.runtime.now())
    assert (len(before["logs"]), len(before["shelves"])) == (3, 2)
    assert before["spend"] != [0, 0, 0]
    await site.run("threads", "export", FILE)
    assert (site.folder / FILE).stat().st_mode & 0o077 == 0

    await site.start(boss, REDIS_URL=redis_server.url)
    write_thread, written = exports.write_thread, []

    async def failing_second(*arguments, **options):
        written.append(arguments[1])
        if len(written) == 2:
            raise StoreUnavailable("gone")
        return await write_thread(*arguments, **options)

    monkeypatch.setattr(exports, "write_thread", failing_second)
    with pytest.raises(StoreUnavailable):
        await site.run("threads", "import", FILE, "--move")
    assert "Imported 2 threads; here already: 1" in await site.run("threads", "import", FILE, "--move")
    after = await contents(site.store, site.bot.runtime.now())
    assert after["spend"].expected == before.pop("spend")
    assert {name: after[name] for name in before} == before

    await site.run("requests", "approve", await site.open_request())
    await talk.shows("gave 20")
    await site.run("threads", "forget", note.id, "--yes")
    await site.ask('do forget {"id": "all"}')
    again = await site.json("threads", "import", FILE, "--move")
    assert sorted(each["result"] for each in again) == ["already_here", "already_here", "erased_here"]
    assert (site.given, await shelves(site.store)) == ([20], [])


async def test_an_import_that_is_no_move_is_paused_and_detached(site):
    await site.start()
    talk = await site.ask("a $20 coupon")
    await site.run("threads", "export", FILE, talk.id)
    await site.start(SAYSO_DATA="other")
    calls, request = len(site.slack.calls), site.model.requests[0]

    (first,), (second,) = [await site.json("threads", "import", FILE) for _ in range(2)]
    assert (first["result"], second) == ("imported", first | {"result": "already_here"})
    assert [(row["id"], row["status"]) for row in await site.json("threads", "list")] == [
        (first["id"], "paused")
    ]
    assert await site.json("requests", "list") == []
    assert (await site.run("threads", "show", first["id"], "--step", 1)).encode() == request + b"\n"
    await site.run("threads", "resume", first["id"])
    assert (len(site.slack.calls), site.given) == (calls, [])


async def test_a_move_adds_to_a_log_and_never_overwrites_one(site):
    await site.start()
    talk = await site.ask("hello")
    await site.run("threads", "export", "early.gz")
    await site.run("threads", "reply", talk.id, "more")
    await site.run("threads", "export", "late.gz")
    whole = await site.store.read(talk.id)
    assert "exists" in await site.refusal("threads", "export", "late.gz")

    for name in ("early.gz", "late.gz"):
        await site.run("threads", "import", name, "--move", SAYSO_DATA="second")
    assert len((await site.json("threads", "show", talk.id, SAYSO_DATA="second"))["events"]) == len(whole)
    await site.run("threads", "import", "early.gz", "--move", SAYSO_DATA="third")
    await site.run("threads", "reply", talk.id, "other words", SAYSO_DATA="third")
    assert "kept its own" in await site.refusal("threads", "import", "late.gz", "--move", SAYSO_DATA="third")


async def test_a_damaged_file_is_refused_before_anything_is_written(site):
    await site.start()
    await site.ask("hello")
    await site.run("threads", "export", FILE)
    data = (site.folder / FILE).read_bytes()
    lines = gzip.decompress(data).splitlines(keepends=True)
    damages = [
        (data[:-40], "cut short"),
        (data[:-8] + bytes(4) + data[-4:], "CRC"),
        (b"plain text", "is no export"),
        (b"".join(lines), "has been unpacked"),
        (b"", "no header"),
        (gzip.compress(b"".join(lines[:-1])), "cut short"),
        (gzip.compress(b"".join([lines[0], *lines[2:]])), "added or removed"),
        (gzip.compress(b"".join([lines[0], b"[]\n", *lines[2:]])), "line 2"),
        (gzip.compress(b'{"sayso_export": 2}\n'), "upgrade"),
    ]
    for damaged, why in damages:
        (site.folder / "bad.gz").write_bytes(damaged)
        assert why in await site.refusal("threads", "import", "bad.gz", "--move", SAYSO_DATA="other")
    assert "cannot be read" in await site.refusal("threads", "import", "missing.gz")
    assert "cannot be written" in await site.refusal("threads", "export", "no/folder.gz")
    assert not (site.folder / "other").exists()


async def test_rekey_lets_the_old_key_go_and_an_export_stays_encrypted(site):
    old, new = secrets.token_hex(32), secrets.token_hex(32)
    await site.start(SAYSO_ENCRYPTION_KEY=old)
    talk = await site.ask("marmalade")
    await site.run("threads", "export", FILE)
    assert b"marmalade" not in gzip.decompress((site.folder / FILE).read_bytes())

    await site.start(SAYSO_ENCRYPTION_KEY=f"{new},{old}")
    assert "lacks a key" in await site.refusal("threads", "list", SAYSO_ENCRYPTION_KEY=new)
    assert "no store" in await site.refusal("rekey", SAYSO_DATA="elsewhere")
    assert "is not set" in await site.refusal("rekey", SAYSO_ENCRYPTION_KEY="")
    await site.run("rekey")
    assert "marmalade" in await site.run("threads", "show", talk.id, SAYSO_ENCRYPTION_KEY=new)
    assert "add the key" in await site.refusal("threads", "import", FILE, SAYSO_ENCRYPTION_KEY=new)
    assert "Imported 1 thread " in await site.run("threads", "import", FILE)


async def test_a_receipt_has_no_event_of_its_own_and_still_undoes_after_a_move(site):
    undone = []
    agent = site.shop(undo=lambda amount: undone.append(amount))
    await site.start(agent)
    talk = await site.ask("a $5 coupon")
    await site.run("threads", "export", FILE)
    await site.start(agent, SAYSO_DATA=str(site.folder / "elsewhere"))
    await site.run("threads", "import", FILE, "--move")
    await site.click(talk, by="UASK", label="Undo")
    assert undone == [5]
