import asyncio
import gzip
import json
import secrets
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from sayso import Agent
from sayso.adapters.app import signing
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import open_store
from sayso.adapters.cli.doctor.store import record as check_record
from sayso.core.events import Forked, Halt, Held, MessageReceived, ToolStarted, dump, load
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.errors import SetupError
from sayso.records import retention
from sayso.records.signed import sealing
from sayso.records.signed.chain import block_at, last_block
from sayso.records.signed.sealing import Sealer
from sayso.records.signed.verifying import verify
from sayso.runtime import operation_log
from sayso.store.catalogue import LAST_BLOCK, OPERATIONS, SEALED
from sayso.store.cipher import Cipher
from sayso.store.redis.store import log_key
from sayso.store.seals import Block, links
from sayso.store.signing import Signer

KEY, NEW_KEY = secrets.token_urlsafe(32), secrets.token_urlsafe(32)
DAY = 86_400
each_store = pytest.mark.parametrize("office", ["sqlite", "redis"], indirect=True)


class Office:
    """A bot that signs, and an intruder who can write to its store."""

    def __init__(self, site, redis):
        self.site, self.redis = site, redis

    async def start(self, agent=None, **environment):
        await self.site.start(agent, **{"SAYSO_AUDIT_KEY": KEY} | environment)
        while self.site.bot.runtime.signer and not self.is_begun(await last_block(self.site.store)):
            await asyncio.sleep(0.005)

    def is_begun(self, last):
        return last and last.block.complete

    async def refund(self, amount=20):
        talk = await self.site.ask(f"a ${amount} coupon")
        await self.seal()
        await self.site.click(talk)
        await self.seal()
        return talk.id

    async def seal(self):
        await Sealer(self.site.bot.runtime).seal()

    async def verdict(self, *words, **environment):
        result = await self.site.invoke("audit", "--verify", "--json", *words, **environment)
        if not result.stdout:
            raise result.exception
        verdict = json.loads(result.stdout)
        assert (result.exit_code == 0) == verdict["ok"] == (not verdict["problems"])
        return verdict

    async def problems(self, *words, **environment):
        return [tuple(each.values()) for each in (await self.verdict(*words, **environment))["problems"]]

    async def rewrite(self, thread_id, change):
        """Replace a log's records, and keep the store's own bookkeeping right."""
        records = change(await self.site.store.records(thread_id, 0, None))
        if self.redis:
            self.redis.client.delete(log_key(thread_id))
            for record in records:
                self.redis.client.rpush(log_key(thread_id), record)
            return
        with closing(sqlite3.connect(self.site.folder / "data" / "sayso.db")) as db, db:
            query = "UPDATE threads SET length = ? WHERE id = ? RETURNING number"
            ((number,),) = db.execute(query, (len(records), thread_id)).fetchall()
            db.execute("DELETE FROM events WHERE thread = ?", (number,))
            rows = [(number, seq, data) for seq, data in enumerate(records, 1) if data]
            db.executemany("INSERT INTO events (thread, seq, data) VALUES (?, ?, ?)", rows)

    async def retire(self):
        async def always():
            return True

        rule = retention.Retention(timedelta(days=1), None, Cipher())
        return await retention.retire(self.site.bot.runtime, rule, always)


@pytest.fixture
async def office(site, request, monkeypatch):
    monkeypatch.setattr(sealing, "SETTLE_SECONDS", 0)
    redis = request.getfixturevalue("redis_server") if getattr(request, "param", "") == "redis" else None
    site.env["REDIS_URL"] = redis.url if redis else ""
    yield Office(site, redis)
    await site.running.aclose()


def changed(records):
    return [record.replace('"amount":20', '"amount":2') for record in records]


def message(at, id="late"):
    return MessageReceived(id=id, at=at, author=Person(id="UASK"), text="hello", intent="aside")


# A whole record.


@each_store
async def test_a_clean_stop_leaves_nothing_unsealed(office, site):
    await office.start(Agent("boss", tools=[site.shop()]))
    await site.click(await site.ask('do shop {"task": "a $20 coupon"}'))
    await site.run("threads", "fork", (await site.store.threads(limit=1))[0])
    await site.run("halt", "--lift")
    assert (await office.verdict())["unsealed_events"] > 0
    await site.running.aclose()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["threads"], verdict["unsealed_events"]) == (True, 3, 0)
    assert verdict["earlier_threads"] == 0
    said = (await site.invoke("audit", "--verify")).stdout
    assert f"The record is whole: 3 threads, {verdict['events']} events." in said


@pytest.mark.parametrize(
    ("environment", "verdicts", "said"),
    [
        ({}, ["ok", "warning"], "set SAYSO_AUDIT_CHECKPOINT"),
        ({"SAYSO_AUDIT_KEY": f"{NEW_KEY},{KEY}", "SAYSO_AUDIT_CHECKPOINT": "kept"}, ["ok"], "public key"),
        ({"SAYSO_AUDIT_KEY": NEW_KEY, "SAYSO_AUDIT_CHECKPOINT": "kept"}, ["failed"], "another key"),
        ({"SAYSO_AUDIT_KEY": ""}, ["failed"], "set SAYSO_AUDIT_KEY"),
    ],
    ids=["no checkpoint", "a new key", "another key", "no key"],
)
async def test_the_doctor_says_whether_signing_can_go_on(office, site, environment, verdicts, said):
    await office.start()
    found = [each async for each in check_record(None, Settings.read(site.env | environment))]
    assert [each.status for each in found] == verdicts
    assert said in found[-1].text


async def test_the_bot_seals_by_itself(office, site, monkeypatch):
    monkeypatch.setattr(signing, "SEAL_SECONDS", 0.01)
    await office.start()
    await site.ask("hello")
    async with asyncio.timeout(20):
        while (await office.verdict())["unsealed_events"]:
            pass


async def test_a_long_log_verifies_once_it_is_compressed_and_an_idle_store_adds_no_block(office, site):
    await office.start()
    talk = await site.ask("hello")
    for _ in range(8):
        await talk.say("again")
        await site.bot.settle()
        await office.seal()
    assert "" in await site.store.records(talk.id, 0, None)
    before = await office.verdict()
    await office.seal()
    assert before["ok"]
    assert await office.verdict() == before


@each_store
async def test_sealers_that_race_or_are_killed_leave_a_whole_record(office, site, monkeypatch):
    await office.start()
    monkeypatch.setattr(sealing, "_SEALS_IN_A_BLOCK", 2)
    talks = [await site.ask(f"hello {n}") for n in range(5)]
    await asyncio.gather(*(office.seal() for _ in range(5)))
    # As after a kill between the block and the notes that follow it.
    await SEALED.at(talks[0].id).delete(site.store)
    await LAST_BLOCK.at().put(site.store, await block_at(1).get(site.store))
    assert (await office.verdict())["ok"]
    await talks[0].say("more")
    await site.bot.settle()
    await office.seal()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["unsealed_events"]) == (True, 0)


async def test_an_event_that_is_stored_late_is_sealed_by_the_next_full_look(office, site):
    await office.start()
    thread, sealer = await office.refund(), Sealer(site.bot.runtime)
    await site.bot.settle(7200)
    await site.ask("hello")
    await sealer.seal()
    await site.store.append(thread, [message(site.bot.runtime.now() - timedelta(hours=1))])
    await sealer.seal()
    assert (await office.verdict())["unsealed_events"] == 1
    site.bot.ahead += timedelta(hours=1)
    await sealer.seal()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["unsealed_events"]) == (True, 0)


# Tampering.

TAMPERING = {
    "changed": (lambda r: [*r[:4], r[4].replace('"id":"', '"id":"x', 1), *r[5:]], 5, "it was changed"),
    "first changed": (lambda r: [r[0].replace("$20", "$2"), *r[1:]], 1, "it was changed"),
    "removed": (lambda r: [*r[:4], *r[5:]], 5, "it was removed"),
    "first removed": (lambda r: r[1:], 1, "it was removed"),
    "reordered": (lambda r: [*r[:4], r[5], r[4], *r[6:]], 5, "the events were reordered"),
    "inserted": (lambda r: [*r[:4], r[0], *r[4:]], 5, "an event was inserted here"),
    "cut short": (lambda r: r[:9], 10, "the log is cut short"),
    "emptied": (lambda r: [*r[:4], "", *r[5:]], 5, "it is missing"),
    "not JSON": (lambda r: [*r[:4], "{", *r[5:]], 5, "it was changed"),
    "deleted": (lambda r: [], 0, "it was deleted"),
}


@each_store
async def test_each_kind_of_tampering_is_named_with_its_thread_and_place(office, site):
    await office.start()
    thread, _ = await office.refund(), await office.refund(30)
    whole = await site.store.records(thread, 0, None)
    for kind, (change, event, what) in TAMPERING.items():
        await office.rewrite(thread, lambda _, change=change: change(whole))
        ((found, at, why),) = await office.problems()
        assert (found, at, why[: len(what)]) == (thread, event, what), kind
    await office.rewrite(thread, lambda _: TAMPERING["removed"][0](whole))
    result = await site.invoke("audit", "--verify")
    assert (result.exit_code, result.stdout) == (1, f"{thread}, event 5: it was removed.\n")
    await office.rewrite(thread, lambda _: whole)
    assert await office.problems() == []


def test_a_repeated_key_means_to_the_reader_what_it_means_to_the_hash():
    text = dump(message(datetime.now(UTC)))
    twice = '{"type":"paused","text":"forged",' + text[1:].replace('"author":{', '"author":{"id":"UOTHER",')
    assert (links("a:b:c", [twice]), load(twice, 1)) == (links("a:b:c", [text]), load(text, 1))


async def test_an_encrypted_event_that_was_altered_is_named(office, site):
    await office.start(SAYSO_ENCRYPTION_KEY=secrets.token_hex(32))
    thread = await office.refund()
    await office.rewrite(thread, lambda r: [*r[:6], r[6][:-8] + "AAAAAAA=", *r[7:]])
    assert await office.problems() == [(thread, 7, "it is missing, or cannot be read")]


@each_store
async def test_a_thread_that_is_deleted_with_every_trace_is_still_missed(office, site):
    await office.start()
    thread = await office.refund()
    await site.store.erase(thread, expect=None, keep=timedelta())
    assert [each[0] for each in await office.problems()] == [thread]
    await SEALED.at(thread).delete(site.store)
    ((name, _, what),) = await office.problems()
    assert (name, what[:32]) == ("", "A thread that was first sealed a")


@pytest.mark.parametrize("removes_note", [False, True])
async def test_neither_sealing_again_nor_retention_covers_a_change_up(office, site, removes_note):
    await office.start()
    talk = await site.ask("a $20 coupon")
    await site.click(talk)
    await office.seal()
    await office.rewrite(talk.id, changed)
    if removes_note:
        await SEALED.at(talk.id).delete(site.store)
    await talk.say("thanks")
    await site.bot.settle()
    await office.seal()
    assert [each[0] for each in await office.problems()] == [talk.id]
    await site.bot.settle(2 * DAY)
    assert await office.retire() == removes_note
    assert len(await office.problems()) == 1


@pytest.mark.parametrize("change", [changed, lambda records: [], lambda records: ["", *records[1:]]])
async def test_an_operator_can_forget_a_broken_thread_and_the_record_says_so(office, site, change):
    await office.start()
    thread = await office.refund()
    await office.rewrite(thread, change)
    await site.run("threads", "forget", thread, "--yes")
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["erased_threads"], verdict["erased_damaged"]) == (True, 1, 1)


async def test_a_thread_or_an_event_with_an_old_date_fails_whether_or_not_it_gets_sealed(office, site):
    await office.start()
    now, thread = site.bot.runtime.now(), await office.refund()
    await site.bot.settle(3 * DAY)
    await site.ask("hello")
    await office.seal()
    await site.store.append("api:planted:1", [message(now - timedelta(minutes=1))])
    await site.store.append(thread, [message(now)])
    expected = {
        ("api:planted:1", 1, "it is dated before signing began, and the thread was not there then"),
        (thread, await site.store.length(thread), "it was added later than its date says"),
    }
    assert set(await office.problems()) == expected
    await Sealer(site.bot.runtime).seal_only(["api:planted:1", thread])
    assert set(await office.problems()) == expected


async def test_a_thread_that_is_hidden_from_reports_by_its_index_fails(office, site):
    await office.start()
    thread = await office.refund()
    with closing(sqlite3.connect(site.folder / "data" / "sayso.db")) as db, db:
        db.execute("UPDATE threads SET written = 1")
    assert await site.run("audit", "--since", "1d") == ""
    assert [each[0] for each in await office.problems()] == [thread]


async def test_no_event_that_is_added_takes_a_row_out_of_a_report(office, site):
    await office.start()
    thread = await office.refund()
    copy = (await site.run("threads", "fork", thread, "--at", 2)).strip()
    await site.run("threads", "resume", copy)
    await site.run("requests", "approve", await site.open_request())
    since = (await site.store.read(thread))[0].at.isoformat()
    report = await site.run("audit", "--actions", "--since", since)
    assert [json.loads(line)["thread"] for line in report.splitlines()] == [thread, copy]
    await site.running.aclose()

    async with open_store(Settings.read(site.env)) as store:
        started = next(event for event in await store.read(thread) if isinstance(event, ToolStarted))
        now, nobody = site.bot.runtime.now(), Person(id="UASK")
        halt = Halt(id="halt", reason="", at=now, by=nobody)
        for log_id, event in [
            (thread, message(now - timedelta(hours=12))),
            (thread, Held(id="held", at=now, halt=halt, call=started.call, attempt=started.id)),
            (thread, Forked(id="of itself", at=now, author=nobody, of=thread)),
            (copy, Forked(id="of itself", at=now, author=nobody, of=copy)),
            (copy, Forked(id="once more", at=now, author=nobody, of=thread)),
        ]:
            await store.append(log_id, [event])
            assert (await site.invoke("audit", "--actions", "--since", since)).stdout == report, event
        await store.append_texts(thread, [("twice", dump(replace(started, at=now)))], at=now, expect=None)
        assert (await site.invoke("audit", "--actions", "--since", since)).stdout == report


async def test_only_what_a_fork_began_with_may_have_old_dates(office, site):
    await office.start()
    copy = (await site.run("threads", "fork", await office.refund())).strip()
    await office.seal()
    now, length = site.bot.runtime.now(), await site.store.length(copy)
    forked = Forked(id="again", at=now, author=Person(id="UASK"), of="api:gone:1")
    await site.store.append(copy, [message(now - timedelta(days=9)), forked])
    assert await office.problems() == [(copy, length + 1, "it was added later than its date says")]


async def test_retention_is_not_brought_forward_by_an_event_with_an_old_date(office, site):
    await office.start()
    thread = await office.refund()
    long_ago, last = site.bot.runtime.now() - timedelta(days=9), (await site.store.read(thread))[-1]
    await site.store.append(thread, [replace(last, id="planted", at=long_ago)])
    await site.bot.settle()
    await site.store.label(thread, ["settled"], at=long_ago)
    assert await office.retire() == 0
    assert [each[0] for each in await office.problems()] == [thread]


async def test_a_damaged_operation_holds_up_no_later_one(office, site):
    await office.start()
    await site.run("threads", "export", "first.gz")
    await site.store.put(OPERATIONS.name(), "{", key="000000001")
    await asyncio.wait_for(operation_log.record(site.bot.runtime, "lift", Person(id="UOPS"), "slack"), 5)
    assert "UOPS" in (await site.invoke("audit", "--operations")).stdout
    assert [each[:2] for each in await office.problems()] == [("operations", 1)]


async def test_the_blocks_cannot_be_changed_removed_or_signed_anew(office, site):
    await office.start()
    await office.refund()
    store, last = site.store, await last_block(site.store)
    third = await block_at(3).get(store)
    await block_at(3).put(store, Signer(NEW_KEY).sign(replace(third.block, seals=())))
    assert ("", 0, "Block 3 of the record was changed.") in await office.problems()
    await block_at(3).delete(store)
    assert ("", 0, "Block 3 of the record is missing or damaged.") in await office.problems()
    await block_at(3).put(store, third)

    number = last.block.number + 1
    forged = Signer(NEW_KEY).sign(replace(last.block, number=number, previous=last.digest, seals=()))
    await block_at(number).put(store, forged)
    assert "signed by another key" in (await office.problems())[0][2]
    await block_at(number).put(store, replace(forged, key=last.key))
    assert await office.problems() == [("", 0, f"Block {number}, the record's last, was changed.")]
    with pytest.raises(SetupError, match="tampered"):
        await office.seal()
    await LAST_BLOCK.at().put(store, Signer(NEW_KEY).sign(Block(number=10**11, at=last.block.at)))
    assert await office.problems()


async def test_the_log_of_operations_is_sealed_too(office, site):
    await office.start()
    await site.run("threads", "forget", await office.refund(), "--yes")
    ((number, operation),) = (await OPERATIONS.all(site.store)).items()
    await OPERATIONS.at(number).put(site.store, replace(operation, by=Person(id="UOTHER")))
    assert await office.problems() == [("operations", 1, "it was changed")]


# Checkpoints.


async def roll_back(site, number):
    await LAST_BLOCK.at().delete(site.store)
    for later in range((await last_block(site.store)).block.number, number, -1):
        await block_at(later).delete(site.store)


async def test_only_a_checkpoint_shows_that_the_whole_store_was_rolled_back(office, site, tmp_path):
    await office.start(SAYSO_AUDIT_CHECKPOINT="checkpoints.txt")
    number, thread = (await last_block(site.store)).block.number, await office.refund()
    await office.start()
    line = (await office.verdict())["checkpoint"]
    assert line in (tmp_path / "checkpoints.txt").read_text().splitlines()
    await site.store.erase(thread, expect=None, keep=timedelta())
    await roll_back(site, number)
    assert await office.problems(SAYSO_AUDIT_CHECKPOINT="") == []
    assert "the store was rolled back" in (await office.problems())[0][2]
    await office.refund()
    copied = tmp_path / "copied.txt"
    copied.write_text(f"Sayso APP 9:00 AM\r\n{line.upper()}\r\n", "utf-16")
    for given in (line, copied):
        problems = await office.problems("--checkpoint", given, SAYSO_AUDIT_CHECKPOINT="")
        assert "the store was rewritten" in problems[0][2]
    assert "holds none" in await site.refusal("audit", "--verify", "--checkpoint", "missing.txt")


async def test_a_running_sealer_does_not_go_on_from_a_rollback(office, site):
    await office.start()
    number, sealer = (await last_block(site.store)).block.number, Sealer(site.bot.runtime)
    await office.refund()
    await sealer.seal()
    await roll_back(site, number)
    await site.ask("hello")
    await sealer.seal()
    assert ("", 0, f"Block {number + 1} of the record is missing or damaged.") in await office.problems()


async def test_a_checkpoint_goes_to_slack_once_a_day(office, site, monkeypatch):
    monkeypatch.setattr(signing, "_CHECK_SECONDS", 0.01)
    site.slack.add_channel("CAUDIT", "audit")
    await office.start(SAYSO_AUDIT_CHECKPOINT="#audit")
    await site.slack.until(lambda: site.slack.messages("CAUDIT"))
    await office.refund()
    assert len(site.slack.messages("CAUDIT")) == 1
    await site.bot.settle(DAY)
    await site.slack.until(lambda: site.slack.messages("CAUDIT")[1:])
    lines = "\n".join(post.shown for post in site.slack.messages("CAUDIT"))
    verdict = await office.verdict("--checkpoint", lines)
    assert (verdict["ok"], verdict["checkpoints"]) == (True, 2)


# What may happen to a store.


@each_store
async def test_threads_from_before_signing_are_sealed_once_and_reported(office, site):
    await office.start(SAYSO_AUDIT_KEY="")
    old = await site.ask("a $5 coupon")
    assert "no signed record" in await site.refusal("audit", "--verify", SAYSO_AUDIT_KEY=KEY)
    await office.start()
    await office.refund()
    await office.start()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["threads"], verdict["earlier_threads"]) == (True, 2, 1)
    await office.rewrite(old.id, lambda records: records[:-1])
    assert [each[0] for each in await office.problems()] == [old.id]


@each_store
async def test_erasure_leaves_a_signed_entry_with_no_personal_data(office, site):
    await office.start(Agent("boss", tools=[site.shop()]))
    retired = await site.ask('do shop {"task": "a $5 coupon"}')
    await site.bot.settle(2 * DAY)
    forgotten = await site.ask("marmalade", by="ULEAD")
    last_word = (await site.store.read(forgotten.id))[-1].at
    await office.seal()
    assert "SAYSO_AUDIT_KEY" in await site.refusal(
        "threads", "forget", forgotten.id, "--yes", SAYSO_AUDIT_KEY=""
    )
    assert await site.store.length(forgotten.id)
    await site.run("threads", "forget", "--person", "ULEAD", "--yes")
    assert await office.retire() == 2
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["erased_threads"], verdict["erased_damaged"]) == (True, 3, 0)
    assert (
        timedelta() <= datetime.fromisoformat(verdict["erased_active_until"]) - last_word < timedelta(hours=1)
    )

    await site.run("threads", "export", "all.gz")
    left = gzip.decompress((site.folder / "all.gz").read_bytes()).decode()
    assert [word for word in ("marmalade", "ULEAD", "UASK", forgotten.id, retired.id) if word in left] == []
    assert Signer(KEY).digest(forgotten.id) in left

    await retired.say(f"<@{site.slack.bot_user_id}> a new log under the old id")
    await site.bot.settle()
    await office.seal()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["threads"], verdict["unsealed_events"]) == (True, 1, 0)


async def test_an_erasure_that_did_not_happen_does_not_cover_a_later_deletion(office, site):
    await office.start()
    talk = await site.ask("hello")
    await Sealer(site.bot.runtime).allow_erasure([talk.id], "retention")
    await talk.say("wait")
    await site.bot.settle()
    await office.seal()
    assert (await office.verdict())["erased_threads"] == 0
    await site.store.erase(talk.id, expect=None, keep=timedelta())
    assert [each[0] for each in await office.problems()] == [talk.id]


async def test_the_record_verifies_after_rekey_a_new_signing_key_and_a_move(office, site, redis_server):
    first, second = secrets.token_hex(32), secrets.token_hex(32)
    await office.start(SAYSO_ENCRYPTION_KEY=first)
    thread = await office.refund()
    await site.run("threads", "forget", await office.refund(30), "--yes")
    await office.start(SAYSO_ENCRYPTION_KEY=f"{second},{first}", SAYSO_AUDIT_KEY=f"{NEW_KEY},{KEY}")
    await site.run("rekey")
    await office.start(SAYSO_ENCRYPTION_KEY=second, SAYSO_AUDIT_KEY=NEW_KEY)
    before = await office.verdict()
    assert before["ok"]
    assert "another key" in (await office.problems(SAYSO_AUDIT_KEY=KEY))[0][2]

    await site.run("threads", "export", "all.gz")
    await office.start(REDIS_URL=redis_server.url, SAYSO_AUDIT_KEY=NEW_KEY)  # It begins a record of its own.
    await site.running.aclose()
    for _ in range(2):
        assert (await site.invoke("threads", "import", "--move", "all.gz")).exit_code == 0
    await office.start(SAYSO_AUDIT_KEY=NEW_KEY)
    await office.refund()
    after = await office.verdict("--checkpoint", before["checkpoint"])
    assert (after["ok"], after["began"], after["threads"]) == (True, before["began"], 2)
    assert (after["imported_threads"], after["erased_threads"]) == (0, 1)
    office.redis = redis_server
    await office.rewrite(thread, lambda records: records[:-1])
    assert [each[0] for each in await office.problems()] == [thread]
    await site.running.aclose()


@pytest.mark.parametrize("key", ["", KEY], ids=["unsigned", "signed"])
async def test_threads_that_move_into_a_store_in_use_are_reported_as_imported(office, site, key):
    await office.start(SAYSO_AUDIT_KEY=key)
    await site.ask("a $5 coupon")
    await site.run("threads", "export", "all.gz")
    await office.start(SAYSO_DATA=str(site.folder / "other"))
    await office.refund()
    assert "SAYSO_AUDIT_KEY" in await site.refusal(
        "threads", "import", "--move", "all.gz", SAYSO_AUDIT_KEY=""
    )
    await site.run("threads", "import", "--move", "all.gz")
    await site.run("threads", "import", "all.gz")
    await office.seal()
    verdict = await office.verdict()
    assert (verdict["ok"], verdict["threads"], verdict["imported_threads"]) == (True, 3, 1)


async def test_a_move_keeps_each_event_as_it_was_written(office, site):
    await office.start()
    now = site.bot.runtime.now()
    text = json.dumps(json.loads(message(now).model_dump_json()) | {"text": "caf\xe9 \U0001f600 \u2028"})
    await site.store.append_texts("api:old:1", [("late", text)], at=now, expect=0)  # With all its defaults.
    await office.seal()
    await site.run("threads", "export", "all.gz")
    await site.run("threads", "import", "--move", "all.gz", SAYSO_DATA="other")
    verdict = await office.verdict(SAYSO_DATA="other")
    assert (verdict["ok"], verdict["threads"], verdict["imported_threads"]) == (True, 1, 0)


async def test_verifying_beside_a_bot_that_seals_and_erases_finds_no_fault(office, site, monkeypatch):
    await office.start()
    threads, every_thread = [await office.refund() for _ in range(2)], site.store.every_thread

    async def meanwhile():
        monkeypatch.undo()
        await site.run("threads", "forget", threads[0], "--yes")
        listed = await every_thread()
        await office.refund()
        return listed

    with monkeypatch.context() as monkeypatch:
        monkeypatch.setattr(site.store, "every_thread", meanwhile)
        verdict = await verify(site.store, Signer(KEY).public_keys, lambda *_: None)
    assert (verdict.problems, verdict.threads, verdict.erased_threads) == ([], 2, 1)


# The auditor.


def edit_export(path, change):
    lines = [json.loads(line) for line in gzip.decompress(path.read_bytes()).splitlines()]
    lines = [kept for line in lines for kept in (change(line) if line.get("kind") == "thread" else [line])]
    lines[-1]["items"] = len(lines) - 2
    edited = path.with_name("edited.gz")
    edited.write_bytes(gzip.compress("".join(f"{json.dumps(line)}\n" for line in lines).encode()))
    return edited


async def test_an_auditor_needs_only_the_export_and_the_public_key(office, site):
    await office.start(SAYSO_ENCRYPTION_KEY=secrets.token_hex(32))
    talk = await site.ask("a $20 coupon")
    await site.click(talk)
    await site.store.put(talk.id, "hunter2-hunter2", key="secret:1")
    key = (await site.run("audit", "--public-key")).strip()
    await site.run("audit", "--export", "record.gz")
    file = site.folder / "record.gz"
    assert b"hunter2" not in gzip.decompress(file.read_bytes())

    nothing = {"SAYSO_DATA": "nowhere", "SAYSO_AUDIT_KEY": "", "SAYSO_ENCRYPTION_KEY": ""}
    verdict = await office.verdict("--from", file, "--public-key", key, **nothing)
    assert (verdict["ok"], verdict["threads"], verdict["unsealed_events"]) == (True, 1, 0)
    assert await site.run("audit", "--from", file, **nothing) == await site.run("audit") != ""
    assert '"export"' in await site.run("audit", "--operations", "--from", file, **nothing)
    assert not (site.folder / "nowhere").exists()
    assert "another key" in (await office.problems("--from", file, "--public-key", "ab" * 32))[0][2]
    assert "--public-key" in await site.refusal("audit", "--verify", "--from", file, **nothing)

    for change, event in [
        (lambda line: [line | {"events": [*line["events"][:3], *line["events"][4:]]}], 4),
        (lambda line: [line | {"events": [line["events"][0] | {"new": 1}, *line["events"][1:]]}], 1),
        (lambda line: [], 0),
    ]:
        problems = await office.problems(
            "--from", edit_export(file, change), f"--public-key={key}", **nothing
        )
        assert [each[:2] for each in problems] == [(talk.id, event)]


async def test_an_export_for_a_period_can_leave_out_only_what_was_sealed_before(office, site):
    await office.start()
    old = await office.refund()
    await site.bot.settle(10 * DAY)
    new, since = await office.refund(), (site.bot.runtime.now() - timedelta(days=1)).isoformat()
    await site.run("audit", "--export", "record.gz", "--since", since)
    file = site.folder / "record.gz"
    assert old.encode() not in gzip.decompress(file.read_bytes())
    verdict = await office.verdict("--from", file)
    assert (verdict["ok"], verdict["threads"], verdict["left_out_threads"]) == (True, 1, 1)
    assert [each[0] for each in await office.problems("--from", edit_export(file, lambda line: []))] == [new]

    assert (await office.verdict("--from", file, "--since", since))["ok"]
    assert new in await site.run("audit", "--actions", "--from", file, "--since", since)
    assert "complete only from" in (await site.invoke("audit", "--actions", "--from", file)).stderr
    for task in ("--verify", "--actions"):
        assert "complete only from" in await site.refusal("audit", task, "--from", file, "--since", "1d")


@pytest.mark.parametrize(
    ("words", "environment", "remedy"),
    [
        (["--verify"], {"SAYSO_AUDIT_KEY": "short"}, "openssl rand"),
        (["--verify", "--public-key", "nonsense"], {}, "holds none"),
        (["--verify", "--since", "1d"], {}, "leave that time out"),
        (["--verify"], {"SAYSO_AUDIT_KEY": KEY, "SAYSO_AUDIT_CHECKPOINT": "gone.txt"}, "holds no checkpoint"),
        (["--checkpoint", "x"], {}, "add --verify"),
        (["--verify", "--operations"], {}, "give one of them"),
        (["--public-key"], {}, "SAYSO_AUDIT_KEY is not set"),
        (["--export", "record.gz"], {}, "no signed record"),
        (["--from", "missing.gz"], {}, "check the path"),
    ],
)
async def test_a_wrong_command_names_its_remedy(site, words, environment, remedy):
    assert remedy in await site.refusal("audit", *words, **environment)


async def test_each_operation_records_who_did_it_and_through_what(office, site, monkeypatch):
    monkeypatch.setenv("LOGNAME", "oncall")
    monkeypatch.setattr(
        "sayso.runtime.halting.asyncio.sleep", lambda seconds, sleep=asyncio.sleep: sleep(min(seconds, 0.05))
    )
    await office.start(Agent("boss", tools=[site.shop()]), SAYSO_AUDIT_KEY="")
    thread = (await site.ask('do shop {"task": "a $20 coupon"}')).id
    for words in (
        ["pause", thread, "--reason", "=1+1"],
        ["resume", thread],
        ["cancel", thread],
        ["fork", thread],
    ):
        await site.run("threads", *words)
    await site.run("halt", "--reason", "An incident")
    await site.run("halt", "--lift")
    await site.run("threads", "export", "all.gz")
    await site.run("threads", "forget", (await site.ask("hello")).id, "--yes")
    rows = [json.loads(line) for line in (await site.run("audit", "--operations")).splitlines()]
    assert " ".join(row["operation"] for row in rows) == "pause resume cancel fork halt lift export forget"
    assert {(row["person"], row["via"]) for row in rows} == {("admin", "cli:oncall")}
    assert '"\'=1+1"' in await site.run("audit", "--operations", "--csv")
    assert "an operator's name" in await site.run("threads", "forget", "--person", "UASK", "--yes")
