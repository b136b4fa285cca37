"""Every index is erased and exported as the catalogue declares."""

import ast
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from sayso.core.context.memory_entry import Memory, Source
from sayso.core.context.messages import Setup
from sayso.core.people import Person
from sayso.records import exports
from sayso.store import catalogue as c
from sayso.store.seals import Block
from sayso.store.signing import Signer
from tests.bot.store.test_encryption import Site as StoreFiles

ROOT = Path(__file__).parents[3]
NOW = datetime(2030, 1, 1, tzinfo=UTC)
AUDIT_KEY = "a long and random audit key for the tests"
BLOCK = Signer(AUDIT_KEY).sign(Block(number=1, at=NOW))


def samples(thread, user, word):
    """An entry and its value for each index, for one person and their thread. Add a new index here."""
    source = Source(thread=thread, person=Person(id=user))
    memory = Memory(id=user, kind="fact", scope="person", text=word, source=source, at=NOW)
    link = c.SignInLink(digest=word, person=Person(id=user), then="/console", expires=NOW)
    note = c.RequestEventNote(thread=thread, request=word, seq=1, at=NOW, due=None)
    return {
        c.FILES.at(thread, "1"): word.encode(),
        c.SECRETS.at(thread, "1"): word,
        c.MEMORIES.at(user, shelf=f"person:{user}"): memory,
        c.MEMORIES.at(user, shelf="workspace"): memory,
        c.SLACK_CARDS.at(f"C1:{word}"): c.CardPointer(thread=thread, request=word, revision=1),
        c.SLACK_DMS.at(f"D{user}"): [thread],
        c.SLACK_HOMES.at(user): "yes",
        c.CHECKPOINTS.at(thread): word.encode(),
        c.SLACK_STATUSES.at(thread): word,
        c.STREAMS.at(word, shelf=thread): c.StreamNote(opened=NOW),
        c.SLACK_HOLDS.at(f"chat.postMessage:{user}"): 1.0,
        c.SLACK_UPLOADS.at(thread, "1.answer"): word,
        c.SLACK_ROOT_DELETED.at(thread): "yes",
        c.EMAIL_LINKS.at(word): c.EmailLink(thread=thread, person=user),
        c.EMAIL_BOILERPLATE.at(user): [word],
        c.EMAIL_UNVERIFIED.at(thread, user): word,
        c.SMS_CODES.at(word, shelf="1"): c.SmsCode(thread=thread, request=(word, 1), ends=NOW),
        c.SMS_SENDS.at(word): c.SmsSend(thread=thread, delivery="1.answer", at=NOW, body=word),
        c.SMS_SIDS.at(word): c.SmsSid(thread=thread, key=word),
        c.SMS_OPT_OUTS.at(user): c.SmsOptOut(is_out=True, at=NOW),
        c.REQUEST_THREADS.at(word): thread,
        c.PROXY_CALLS.at(word): c.ProxyCall(request=word, thread=thread),
        c.PROXY_RESULTS.at(thread, "1"): f'"{word}"',
        c.PROXY_HANDED_OVER.at(thread): 1.0,
        c.SEALED.at(thread): c.Sealed(log=word, length=1, head="0" * 64, mark="AAAA"),
        c.REQUEST_EVENT_NOTES.at(word): note,
        c.SIGN_IN_LINKS.at(user): c.SignInLinksSent(links=(link,)),
        c.OAUTH_ACCOUNTS.at(word): c.OAuthAccount(person=Person(id=user), ticket=word),
        c.OAUTH_RECORDS.at(word): c.OAuthRecord(value=word, names=(user,)),
        c.SESSIONS.at(word): c.Session(person=Person(id=user), basis=word, expires=NOW),
    }


DEPLOYMENT_SAMPLES = {
    c.SETUPS.at("1"): Setup(model="m", api="chat", system="Help."),
    c.HALT.at(): c.Halt(id="1", by=Person(id="admin"), reason="An incident", at=NOW),
    c.LEDGERS.at("1"): c.Ledger(per=timedelta(days=1)),
    c.SLACK_CHANNELS.at("#ops"): "C1",
    c.SLACK_POSTED_CHANNELS.at("#ops"): "C1",
    c.EMAIL_CURSORS.at("bot@example.com"): "{}",
    c.SMS_CURSORS.at("+15550100000"): c.SmsCursor(began=NOW, reached=NOW),
    c.REQUEST_EVENT_WINDOW.at(): c.RequestEventWindow(since=NOW, moved_at=NOW),
    c.SCHEDULE_MARKS.at("report"): c.ScheduleMark(cron="0 9 * * *", timezone="UTC", at=NOW),
    c.RELABELLING.at(): c.Relabelling(version=99, finished=True),
    c.USED_TICKETS.at("1"): 1.0,
    c.MCP_TOOLS.at("1"): c.ListedTools(tools={}),
    c.IMPORTS.at("1"): "yes",
    c.OPERATIONS.at("000000001"): c.Operation(at=NOW, action="halt", by=Person(id="admin"), via="cli"),
    c.BLOCKS.at("000000000001", shelf="0"): BLOCK,
    c.LAST_BLOCK.at(): BLOCK,
    c.CHECKPOINT_SENT.at(): 1.0,
    c.CALLER_MARKS.at("caller:ci"): c.CallerMark(read="a result", until=NOW),
    c.READY.at(): "yes",
    c.KEY_CHECK.at(): "yes",
}


def test_every_index_has_a_sample():
    owned = {index.prefix for index in c.INDEXES if index.owner.kind != "deployment"}
    assert {entry.index.prefix for entry in samples("a:b:c", "U1", "word")} == owned
    assert {entry.index for entry in samples("a:b:c", "U1", "word") | DEPLOYMENT_SAMPLES} == {*c.INDEXES}


def test_no_index_is_declared_outside_the_catalogue():
    declaring = {
        file.relative_to(ROOT).as_posix()
        for folder in ("bot", "adapters")
        for file in (ROOT / folder).rglob("*.py")
        if "Index" in (source := file.read_text("utf-8"))
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call) and ast.unparse(node.func).partition("[")[0].endswith("Index")
    }
    assert declaring == {"bot/store/catalogue.py"}


@pytest.fixture(params=["sqlite", "redis"])
async def filled(site, request):
    """Two people each have a thread, and an entry in every index."""
    site.redis = request.getfixturevalue("redis_server") if request.param == "redis" else None
    await site.start(REDIS_URL=site.redis.url if site.redis else "")
    lead, asker = await site.ask("marmalade", by="ULEAD"), await site.ask("porridge", by="UASK")
    theirs = samples(lead.id, "ULEAD", "marmalade")
    others = samples(asker.id, "UASK", "porridge") | DEPLOYMENT_SAMPLES
    for entry, value in (theirs | others).items():
        await entry.put(site.store, value)
    return lead.id, theirs, others


async def read(store, entries):
    return {entry: await entry.get(store) for entry in entries}


async def test_a_forgotten_person_leaves_no_trace_in_any_index(site, filled):
    thread, theirs, others = filled
    files, traces = StoreFiles(site.folder / "data", site.redis), ["marmalade", "ULEAD", "lead@example.com"]
    assert await read(site.store, theirs) == theirs
    assert all(trace.encode() in files.raw() for trace in traces)

    site.env["SAYSO_AUDIT_KEY"] = AUDIT_KEY
    await site.run("threads", "forget", "--person", "lead@example.com", "--yes")
    assert await read(site.store, theirs) == dict.fromkeys(theirs)
    del others[c.LAST_BLOCK.at()]  # The erasure has been signed.
    assert await read(site.store, others) == others
    assert [trace for trace in traces if trace.encode() in files.raw()] == []
    # A thread's id can linger in the unused part of a SQLite page, so it is sought in what can be read.
    assert thread not in str([item async for item in exports.export_all(site.store, lambda *_: None)])


async def test_an_export_holds_what_each_index_declares(site, filled):
    async def exported(items):
        places = set()
        async for item in items:
            if item.kind == "value":
                places.add((item.key, None))
            else:
                places |= {(item.name if item.kind == "shelf" else item.id, key) for key in item.shelf}
        return {entry for entry in theirs | others if (entry.name, entry.key) in places}

    thread, theirs, others = filled
    everything = await exported(exports.export_all(site.store, lambda *_: None))
    assert everything == {entry for entry in theirs | others if entry.index.exported != "never"}
    one_thread = await exported(exports.export_threads(site.store, [thread]))
    assert one_thread == {entry for entry in theirs if entry.index.exported == "with_threads"}
