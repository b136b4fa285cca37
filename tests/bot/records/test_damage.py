"""What is unreadable is named and skipped, and everything else goes on."""

import json
import secrets

import aiohttp
import pytest

from sayso import Agent
from sayso.core.events import Admitted, HumanRequested, dump
from sayso.core.people import Person
from tests.bot.records.test_erasure import DAY, TASK, retire
from tests.support.damage import RECORDS, PostgresDamage, RedisDamage, SqliteDamage
from tests.support.operated import ADMIN_TOKEN, AS_ADMIN

NEWER = b'{"v":1,"type":"of_a_newer_release"}'
OUT_OF_ORDER = dump(Admitted(of=99, person=Person(id="UASK"))).encode()


@pytest.fixture
def sqlite(site):
    return SqliteDamage(site.folder / "data" / "sayso.db")


@pytest.fixture(params=["sqlite", "redis", "postgres"])
def damage(site, request):
    if request.param == "postgres":
        site.env["SAYSO_DATABASE_URL"] = (schema := request.getfixturevalue("postgres")).url
        return PostgresDamage(schema)
    if request.param == "sqlite":
        return request.getfixturevalue("sqlite")
    server = request.getfixturevalue("redis_server")
    site.env["REDIS_URL"] = server.url
    return RedisDamage(server.client)


async def partly(site, *words, without):
    """The output of a command that names what it skipped, and fails for it."""
    result = await site.invoke(*words)
    assert "were skipped" in str(result.exception), repr(result.exception)
    assert {line.split()[0][:-1] for line in str(result.exception).splitlines()[1:]} == {*without}
    return result.stdout


async def get(site, path, status=200):
    async with aiohttp.request("GET", site.bot.url + path, headers=AS_ADMIN) as response:
        assert response.status == status, await response.text()
        return await response.text()


async def test_every_other_thread_is_served_reported_and_exported(site, damage, caplog):
    await site.start(SAYSO_ADMIN_TOKEN=ADMIN_TOKEN)
    whole, *talks = [await site.ask("a $20 coupon") for _ in range(5)]
    broken = [talk.id for talk in talks]
    damage.event(broken[0], 2, RECORDS["not UTF-8"])
    damage.event(broken[1], 1, NEWER)
    damage.event(broken[2], 2, OUT_OF_ORDER)
    damage.log(broken[3])

    for talk in talks[:3]:
        await talk.say("hello?")
    await site.click(whole)
    assert (site.given, site.bot.runtime.store_failed_at) == ([20], None)
    assert all(f"{thread_id}: postponed" in caplog.text for thread_id in broken[:3])

    page = json.loads(await get(site, "/v1/threads"))
    assert ([each["id"] for each in page["threads"]], {*page["unreadable"]}) == ([whole.id], {*broken})
    assert {*json.loads(await get(site, "/v1/requests"))["unreadable"]} == {*broken}
    assert "sayso threads forget" in await get(site, f"/v1/threads/{broken[0]}", 500)
    assert "sayso threads forget" in await get(site, f"/console/threads/{broken[2]}", 409)
    assert (await get(site, "/console")).count("cannot be read") == 4
    assert (await get(site, "/console/threads")).count(">damaged<") == 3
    assert "Left out, because" in await get(site, "/console/decisions")
    last = (await get(site, "/console/actions.csv")).splitlines()[-1]
    assert all(word in last for word in ("not complete", *broken))
    await get(site, "/readyz")

    assert json.loads(await partly(site, "audit", without=broken))["thread"] == whole.id
    assert json.loads(await partly(site, "usage", "--json", without=broken))[0]["calls"] == 2
    assert json.loads(await partly(site, "requests", "list", "--json", without=broken)) == []
    assert "Wrote 1 thread" in await partly(site, "threads", "export", "all.gz", without=broken)
    copies = await site.json("threads", "import", "all.gz", SAYSO_DATA="other", REDIS_URL="")
    assert [copy["source"] for copy in copies] == [whole.id]
    assert [row["status"] for row in await site.json("threads", "list")].count("unreadable") == 4

    await site.run("threads", "forget", whole.id, "--yes")
    for thread_id in broken:
        assert "unreadable" in await site.run("threads", "forget", thread_id, "--yes")
    assert (await site.store.every_thread(), await site.json("requests", "list")) == ([], [])


async def test_a_damaged_thread_goes_with_its_children_and_forks_and_with_its_writer(site, sqlite):
    await site.start(Agent("boss", tools=[site.shop()]))
    other = await site.ask("hello", by="UBY")
    talk = await site.ask(f"marmalade {TASK % 5}")
    await site.run("threads", "fork", talk.id)
    sqlite.log(talk.id)
    assert len((await site.json("threads", "forget", talk.id, "--yes"))["threads"]) == 3

    theirs, nameless = await site.ask("marmalade"), await site.ask("hello")
    sqlite.event(theirs.id, 3, RECORDS["cut short"])
    sqlite.log(nameless.id)
    await partly(site, "threads", "forget", "--person", "UASK", "--yes", without=[nameless.id])
    assert {*await site.store.every_thread()} == {other.id, nameless.id}
    assert not any(b"marmalade" in file.read_bytes() for file in (site.folder / "data").glob("sayso.db*"))


async def test_a_backtest_skips_a_log_whose_request_is_for_no_call(site, sqlite):
    await site.start()
    (site.folder / "app.py").write_text("from tests.support.shop import shop\nagent = shop()")
    whole, broken = await site.ask("a $20 coupon"), await site.ask("a $20 coupon")
    (asked,) = (event for event in await site.store.read(broken.id) if isinstance(event, HumanRequested))
    sqlite.event(broken.id, asked.seq, dump(asked).replace(asked.request.call, "another").encode())
    assert whole.id in await partly(site, "backtest", "app.py", "--json", without=[broken.id])


async def test_the_parent_of_a_damaged_child_can_be_read_and_cancelled(site, sqlite):
    await site.start(Agent("boss", tools=[site.shop()]), SAYSO_ADMIN_TOKEN=ADMIN_TOKEN)
    talk = await site.ask(TASK % 20)
    (child,) = {*await site.store.every_thread()} - {talk.id}
    sqlite.event(child, 2, RECORDS["cut short"])
    await get(site, f"/v1/threads/{talk.id}")
    await site.run("threads", "cancel", talk.id)
    assert json.loads(await get(site, f"/v1/threads/{talk.id}"))["status"] == "cancelled"
    report = await site.json("threads", "forget", child, "--yes")
    assert (report["threads"], report["kept"]) == ([child], [talk.id])
    await talk.say("hello again")
    await site.bot.settle()
    await talk.shows("You said")


async def test_beside_a_damaged_child_an_action_asks_for_approval(site, sqlite):
    await site.start(Agent("boss", tools=[site.shop()]))
    talk = await site.ask(TASK % 5)
    (child,) = {*await site.store.every_thread()} - {talk.id}
    sqlite.event(child, 2, RECORDS["cut short"])
    await talk.say(TASK % 6)
    await site.bot.settle()
    assert "another task in this thread is damaged" in (await talk.card()).shown
    await site.click(talk)
    assert site.given == [5, 6]


async def test_a_damaged_memory_or_value_holds_up_no_thread_and_is_erased_by_its_name(site, sqlite):
    await site.start(site.shop(agent={"memory": True}))
    await site.ask('do remember {"text": "likes tea"}')
    sqlite.bucket("shelf", "memory:person:UASK", RECORDS["not UTF-8"])
    await (await site.ask("hello")).shows("You said")
    name = str((await site.invoke("threads", "export", "first.gz")).exception).splitlines()[1].split()[0]
    await site.run("threads", "forget", name[:-1], "--yes")
    assert "Wrote 2 threads" in await site.run("threads", "export", "second.gz")

    await site.store.put("email:link", '{"thread": "ema')
    await site.store.put("email:whole", '{"thread": "email:a:b", "person": "a@example.com"}')
    await site.run("threads", "forget", "email:link", "--yes")
    assert "no thread" in await site.refusal("threads", "forget", "email:whole", "--yes")
    assert await site.store.keys("email:") == ["email:whole"]


async def test_retention_and_rekey_go_past_a_damaged_thread(site, sqlite, caplog):
    old, new = secrets.token_hex(32), secrets.token_hex(32)
    await site.start(SAYSO_ENCRYPTION_KEY=old)
    broken, _ = await site.ask("hello"), await site.ask("hello")
    sqlite.event(broken.id, 2, RECORDS["broken ciphertext"])
    await site.bot.settle(2 * DAY)
    kept = await site.ask("hello")
    assert await retire(site, SAYSO_ARCHIVE=".") == 1
    assert f"{broken.id}: kept past SAYSO_RETENTION" in caplog.text

    site.env["SAYSO_ENCRYPTION_KEY"] = f"{new},{old}"
    await partly(site, "rekey", without=[broken.id])
    await site.run("threads", "forget", broken.id, "--yes")
    await site.run("rekey")
    assert (await site.json("threads", "show", kept.id, SAYSO_ENCRYPTION_KEY=new))["status"] == "done"
