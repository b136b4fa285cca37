"""What an earlier release stored opens whole, and its open work can be finished."""

import asyncio
import base64
import re
import zlib
from datetime import datetime
from typing import get_args

import pytest

from sayso.core.events import Event, ModelStarted
from sayso.core.people import Place
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.records.signed.verifying import verify
from sayso.runtime.request_builder import rebuild
from sayso.store import checkpoints
from sayso.store.catalogue import INDEXES
from sayso.store.signing import Signer
from sayso.testing import Call
from tests.frozen import app, dumps, indexes
from tests.frozen.pins import differences
from tests.support.states import plain as comparable

NEWEST = dumps.FORMATS[-1]


def test_the_newest_format_has_every_store_every_event_type_and_a_pack():
    assert [sample.stem for sample in dumps.SAMPLES if sample.parent == NEWEST] == [*dumps.STORES]
    plain = dumps.read(NEWEST / "sqlite.gz")
    packs = re.findall(r"zip1:([\w+/=]+)", plain)
    plain += "".join(zlib.decompress(base64.b64decode(pack)).decode() for pack in packs)
    types = (kind.model_fields["type"].default for kind in get_args(Event))
    assert [name for name in types if f'"type":"{name}"' not in plain] == [], "Store a new sample."
    assert packs


def test_the_newest_format_has_every_index_in_every_store():
    for store in dumps.STORES:
        pinned = indexes.pinned(NEWEST / f"{store}.gz")
        assert set(map(indexes.name_of, INDEXES)) - pinned.keys() == set(), "Store a new sample."


@pytest.mark.parametrize("sample", dumps.SAMPLES, ids=dumps.name_of)
def test_it_opens_whole_and_its_open_work_is_finished(sample, tmp_path, request):
    """The checks share one opening, which takes longer than most of them. Only the last changes anything."""
    notes, location = dumps.notes_of(sample), dumps.restore(sample, tmp_path, request.getfixturevalue)
    with app.harness(location, encrypted="encrypted" in sample.stem) as h:
        h._deployment.now = datetime.fromisoformat(notes["now"])
        h._run(h._deployment.settle())
        each_thread_is_as_it_was_left_and_can_be_cached_and_its_requests_rebuilt(h, notes)
        each_side_effect_is_reported_with_what_is_known_of_why(h)
        if pinned := indexes.pinned(sample):  # Format 1 has none.
            h._run(each_index_value_is_as_pinned_and_the_record_verifies(h._deployment.store, pinned, notes))
        a_repeat_of_any_event_is_dropped(h)
        finish_open_work(h, notes)


async def each_index_value_is_as_pinned_and_the_record_verifies(store, pinned, notes):
    assert list(differences(pinned, await indexes.read_all(store))) == []
    verdict = await verify(store, Signer(app.AUDIT_KEY).public_keys, lambda *_: None)
    assert (verdict.problems, verdict.unsealed_events, verdict.erased_threads) == ([], 0, 1)
    assert verdict.threads == len(notes["states"])


def each_thread_is_as_it_was_left_and_can_be_cached_and_its_requests_rebuilt(h, notes):
    world = h._deployment
    assert {name: [thread.seq, thread.status] for name, thread in world._known.items()} == notes["states"]
    assert world.channel.posts == {}
    for name, log in world._logs.items():
        if steps := sum(isinstance(event, ModelStarted) for event in log):
            h._run(rebuild(world.store, name, steps))
        if checkpoints.can_hold(thread := world._known[name]):
            assert comparable(checkpoints.decoded(checkpoints.encoded(thread, ""))[0]) == comparable(thread)


def each_side_effect_is_reported_with_what_is_known_of_why(h):
    for name, log in h._deployment._logs.items():
        rows = {row.seq: row for row in actions(History(name, log))}
        for started in (event for event in log if event.type == "tool_started" and not event.read_only):
            row = rows[started.seq]
            assert row.votes or row.allowed_by == (started.unasked or "unasked") or row.undoes


def a_repeat_of_any_event_is_dropped(h):
    store = h._deployment.store

    async def repeat():
        again = (store.append(name, [event]) for name, log in h._deployment._logs.items() for event in log)
        return await asyncio.gather(*again)

    assert set(h._run(repeat())) == {"duplicate"}


def finish_open_work(h, notes):
    def finish(name, act):
        h._deployment.place = Place.of(notes["waiting"][name])
        act()
        assert h.status == "done"
        return h.reply

    if "halt" in notes["waiting"]:
        assert h.ran == []
        assert finish("halt", h.lift).endswith("paid 400")
        h._deployment.ran.clear()
    assert finish("second vote", lambda: h.approve(by="UBOSS")) == "Heard: refunded 90"
    assert "refunded 30" in finish("stage", lambda: [h.approve(by=lead) for lead in ("ULEAD", "ULEAD2")])
    finish("secret", lambda: h.approve(by="ULEAD"))
    assert "confirmed" in finish("doubt", lambda: h.confirm(by="ULEAD"))
    assert finish("question", lambda: h.answer("A1")) == "Heard: A1"
    assert finish("callback", lambda: h.call_back(notes["callback"], "Built.")) == "Heard: Built."
    finish("gateway", lambda: h.approve(by="ULEAD"))
    if "hand-over" in notes["waiting"]:
        replied = finish(
            "hand-over", lambda: (h.reply_as_staff("Hello.", by="ULEAD"), h.hand_back(by="ULEAD"))
        )
        assert replied == "Hello."
    if "second stage" in notes["waiting"]:
        assert finish("second stage", lambda: h.approve(by="UBOSS")) == "Heard: granted root"
        app.do(h, Call("grant", who="third"), Call("grant", who="fourth"))
        h.approve(by="ULEAD")
        assert "3 used" in h.reply
    assert "woke" in finish("timer", lambda: h.advance("3d"))
    assert [call.tool for call in h.ran if call.tool != "grant"] == ["refund", "refund", "restart"]
    granted = ["first", "root", "third"] if "second stage" in notes["waiting"] else []
    assert [call.arguments["who"] for call in h.undone] == granted
    if "input" in notes["waiting"]:
        paid = finish("input", lambda: (h.edit({"note": "Late."}, by="ULEAD"), h.approve(by="ULEAD")))
        assert paid.endswith("paid 2500")
    assert app.passwords[-1] == "correct-horse"
    app.do(h, Call("recall"))
    assert "Prefers trains." in h.reply
    if "program" in notes["waiting"]:
        finish("program", lambda: h.approve(by="ULEAD"))
        assert (h.ran[-1].tool, h.ran[-1].arguments["amount"]) == ("pay", 700)
