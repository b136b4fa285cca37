"""A long log is reported, exported and verified a page at a time, and the result is that of the whole."""

import gzip

import pytest

from sayso.core.events import HumanResponse
from sayso.core.people import Person
from sayso.records import exports, paging
from sayso.records.history import History
from sayso.records.reports import actions, audit, figures
from sayso.records.reports.report import Filter, every_row
from sayso.store import threads
from sayso.store.cipher import Cipher
from sayso.store.damage import collecting_skipped
from sayso.store.keyring import Keyring
from sayso.store.sqlite import SqliteStore
from sayso.testing import Call, Harness
from tests.support.shop import BIG, LEAD, shop

NAME, RUNS = "test:general:1", 8


@pytest.fixture(scope="module")
def log():
    """It has no `pruned` event. Its first action is undone, and its first card clicked again, at its end."""
    script = [step for run in range(RUNS) for step in (Call("coupon", amount=20 + run), 'Done: "é" 🙂')]
    with Harness(shop(undo=lambda: "undone"), script=[*script, BIG]) as h:
        first = None
        for _ in range(RUNS):
            h.say("Go")
            first = first or h.request
            h.approve(by=LEAD)
        h.approve(by=LEAD, request=first)
        undo = HumanResponse(
            author=Person(id=LEAD, is_member=True),
            request=first._request.id,
            revision=1,
            decision="undo",
            reply_to=h._deployment.place,
        )
        h._run(h._deployment.receive(undo))
        if h.requests:
            h.approve(by=LEAD)
        return h._deployment.events


@pytest.fixture
async def store(log, monkeypatch):
    for module in (paging, threads):
        monkeypatch.setattr(module, "PAGE", 8)
    store = await SqliteStore.open(None)
    await store.append(NAME, log)
    await store.compress(NAME)
    yield store
    await store.close()


def unseen(*_):
    pass


@pytest.mark.parametrize("report", [audit.decisions, actions.actions, figures.requests])
async def test_the_rows_are_those_of_a_whole_fold(store, log, report):
    rows = [row async for row in every_row(store, report, Filter(), unseen)]
    assert rows == report(History(NAME, log))
    assert len(rows) > RUNS
    assert getattr(rows[0], "undone", True)


async def test_only_what_is_named_again_is_held(store):
    held = [page.kept async for page in paging.pages(store, NAME) if page.kept]
    assert max(len(thread.calls.by_id) for thread in held) <= 3
    assert max(len(thread.approvals.requests) + len(thread.context.heard) for thread in held) <= 3


async def test_a_log_that_is_damaged_near_its_end_gives_no_row_and_no_line(store, log):
    await store.append(
        NAME, [next(e for e in log if e.type == "admitted").model_copy(update={"id": "again"})]
    )
    with collecting_skipped() as skipped:
        assert [row async for row in every_row(store, actions.actions, Filter(), unseen)] == []
        assert [item async for item in exports.export_all(store, unseen)] == []
    assert list(skipped) == [NAME]


@pytest.mark.parametrize("cipher", [Cipher(), Keyring("a" * 64)])
async def test_an_export_has_the_line_that_the_whole_log_would_make(store, tmp_path, cipher):
    path, whole = tmp_path / "out.gz", exports.log_item(NAME, await store.texts(NAME), {})
    with exports.writing(path, cipher) as write:
        async for item in exports.export_all(store, unseen):
            assert isinstance(item, exports.LongLog)
            write(item)
    assert list(exports.ExportFile(path, cipher).items(unseen)) == [whole]
    assert (whole.model_dump_json() in gzip.decompress(path.read_bytes()).decode()) == (
        cipher.key_id == "none"
    )
