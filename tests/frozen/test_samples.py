"""What an earlier release stored opens whole, and its open work can be finished."""

import asyncio
import base64
import json
import re
import zlib
from datetime import datetime
from pathlib import Path
from typing import get_args

import pytest

from sayso.core.events import Event, ModelStarted
from sayso.core.people import Place
from sayso.records.history import History
from sayso.records.reports.actions import actions
from sayso.runtime.request_builder import rebuild
from sayso.store import checkpoints
from sayso.testing import Call
from tests.frozen import app, dumps
from tests.support.states import plain as comparable

SAMPLES = sorted(Path(__file__).parent.glob("*/*.gz"))


@pytest.fixture(params=SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def opened(request, tmp_path):
    sample, location = request.param, tmp_path / "sayso.db"
    if sample.stem == "redis":
        server = request.getfixturevalue("redis_server")
        dumps.load_redis(server.client, dumps.read(sample))
        location = server.url
    else:
        dumps.load_sqlite(location, dumps.read(sample))
    notes = json.loads(sample.with_name("notes.json").read_text())[sample.stem]
    with app.harness(location, encrypted="encrypted" in sample.stem) as h:
        h._deployment.now = datetime.fromisoformat(notes["now"])
        h._run(h._deployment.settle())
        yield h, notes


def test_the_samples_have_every_event_type_and_a_pack():
    plain = "".join(dumps.read(sample) for sample in SAMPLES if sample.stem == "sqlite")
    packs = re.findall(r"zip1:([\w+/=]+)", plain)
    plain += "".join(zlib.decompress(base64.b64decode(pack)).decode() for pack in packs)
    types = (kind.model_fields["type"].default for kind in get_args(Event))
    assert [name for name in types if f'"type":"{name}"' not in plain] == []
    assert packs


def test_each_thread_is_as_it_was_left_and_can_be_cached_and_its_requests_rebuilt(opened):
    h, notes = opened
    world = h._deployment
    assert {name: [thread.seq, thread.status] for name, thread in world._known.items()} == notes["states"]
    assert world.channel.posts == {}
    for name, log in world._logs.items():
        if steps := sum(isinstance(event, ModelStarted) for event in log):
            h._run(rebuild(world.store, name, steps))
        if checkpoints.can_hold(thread := world._known[name]):
            assert comparable(checkpoints.decoded(checkpoints.encoded(thread, ""))[0]) == comparable(thread)


def test_each_of_its_side_effects_is_reported_with_what_is_known_of_why(opened):
    for name, log in opened[0]._deployment._logs.items():
        rows = {row.seq: row for row in actions(History(name, log))}
        for started in (event for event in log if event.type == "tool_started" and not event.read_only):
            row = rows[started.seq]
            assert row.votes or row.allowed_by == (started.unasked or "unasked") or row.undoes


def test_a_repeat_of_any_of_its_events_is_dropped(opened):
    h, _ = opened
    store = h._deployment.store

    async def repeat():
        again = (store.append(name, [event]) for name, log in h._deployment._logs.items() for event in log)
        return await asyncio.gather(*again)

    assert set(h._run(repeat())) == {"duplicate"}


def test_its_open_work_is_finished(opened):
    h, notes = opened

    def finish(name, act):
        h._deployment.place = Place.of(notes["waiting"][name])
        act()
        assert h.status == "done"
        return h.reply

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
