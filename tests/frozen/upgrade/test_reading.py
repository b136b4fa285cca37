"""The last release's code reads what today's writes with the same meaning, or refuses it."""

import asyncio
import json
from datetime import datetime

from pydantic import TypeAdapter

from sayso.core import events
from sayso.store import catalogue as c
from sayso.store.keyvalue import raw
from tests.frozen import app, dumps, indexes
from tests.frozen.pins import differences
from tests.frozen.test_samples import finish_open_work
from tests.frozen.upgrade.reader import meanings, reading
from tests.support.forking import Forked

OLD_MODELS = {
    c.SETUPS: "sayso.core.messages:Setup",
    c.MEMORIES: "sayso.core.memory:Memory",
    c.SLACK_CARDS: "sayso.adapters.slack.kit:Pointer",
    c.STREAMS: "sayso.adapters.slack.streams:Trace",
    c.EMAIL_LINKS: "sayso.adapters.email.links:Link",
    c.EMAIL_CURSORS: "sayso.adapters.email.cursor:Cursor",
    c.REQUEST_EVENT_WINDOW: "sayso.adapters.api.request_events:_Window",
    c.REQUEST_EVENT_NOTES: "sayso.adapters.api.request_events:_Note",
    c.SCHEDULE_MARKS: "sayso.adapters.triggers.schedules:Mark",
}
"""What the last release reads each index with. It keeps plain text in the others, or never looks at them."""
_EXAMPLES = {
    "date-time": "2030-01-07T09:00:00Z",
    "duration": "PT1H",
    "string": "x",
    "integer": 7,
    "number": 0.5,
}


def variants(schema, definitions, within=()):
    """Yield the least value that fits a JSON schema, and then one for each field and each choice in it."""
    if name := schema.get("$ref", "").rpartition("/")[2]:
        found = variants(definitions[name], definitions, (*within, name))
        yield from [next(found)] if name in within else found
    elif "anyOf" in schema:
        for option in schema["anyOf"]:
            yield from variants(option, definitions, within)
    elif "properties" in schema:
        fields = {name: variants(each, definitions, within) for name, each in schema["properties"].items()}
        least = {name: next(fields[name]) for name in schema.get("required", ())}
        least |= {name: each["const"] for name, each in schema["properties"].items() if "const" in each}
        yield least
        yield from (least | {name: value} for name, values in fields.items() for value in values)
    elif "prefixItems" in schema:
        yield [next(variants(item, definitions, within)) for item in schema["prefixItems"]]
    elif "items" in schema:
        yield from ([item] for item in variants(schema["items"], definitions, within))
    elif isinstance(values := schema.get("additionalProperties"), dict):
        yield from ({"x": value} for value in variants(values, definitions, within))
    elif "const" not in schema:
        kind = schema.get("format") or schema.get("type", "object")
        others = {"boolean": [True, False], "null": [None], "object": [{"x": 1}]}
        yield from schema.get("enum") or others.get(kind) or [_EXAMPLES[kind]]


def every_kind_of_event():
    schema = TypeAdapter(events.Event).json_schema()
    found = variants(schema, schema["$defs"])
    return sorted({events.dump(events.load(json.dumps(fields), 1)) for fields in found})


async def index_values(store):
    return [
        (entry.index, await raw(store).get(entry.name, key=entry.key))
        for entry in await indexes.entries(store)
        if entry.index in OLD_MODELS
    ]


def test_whatever_is_written_today_is_read_the_same_or_refused(last_release, tmp_path):
    """One process reads it all, since starting it takes longer than the reading."""
    first, newest = (folder / "sqlite.gz" for folder in (dumps.FORMATS[0], dumps.FORMATS[-1]))
    for name in ("first", "newest"):
        (tmp_path / name).mkdir()
    # The newest sample has packs, checkpoints and a pruned thread. The first has old logs that today's go on.
    with app.harness(new_file := dumps.restore(newest, tmp_path / "newest", None), encrypted=False) as h:
        h._run(h._deployment._refresh())
        new_logs, values = h._deployment._logs, h._run(index_values(h._deployment.store))
    with app.harness(old_file := dumps.restore(first, tmp_path / "first", None), encrypted=False) as h:
        h._deployment.now = datetime.fromisoformat((notes := dumps.notes_of(first))["now"])
        h._run(h._deployment.settle())
        finish_open_work(h, notes)
        old_logs, lengths = h._deployment._logs, {name: seq for name, (seq, _) in notes["states"].items()}
    starts, texts = [dict.fromkeys(new_logs, 0), lengths], every_kind_of_event()

    given = {
        "events": texts,
        "stores": [*zip(map(str, (new_file, old_file)), starts, strict=True)],
        "values": [(OLD_MODELS[index], text) for index, text in values],
    }
    (tmp_path / "given").write_text(json.dumps(given))
    with (tmp_path / "log").open("w") as log:
        reader = Forked(last_release / "reader.py", "given", "answers", cwd=tmp_path, env={}, output=log)
    assert asyncio.run(reader.wait()) == 0, (tmp_path / "log").read_text()
    answers = json.loads((tmp_path / "answers").read_text())

    check_each_field_and_choice(texts, answers["events"])
    for each in zip((new_logs, old_logs), starts, answers["stores"], strict=True):
        check_logs(*each)
    check_index_values(values, answers["values"])


def check_each_field_and_choice(texts, readings):
    accepted = [(text, old) for text, old in zip(texts, readings, strict=True) if old]
    assert 0 < len(accepted) < len(texts)
    for text, old in accepted:
        assert old["written"] == json.loads(text), "It has dropped something."
        assert list(differences(old["whole"], reading(text)["whole"])) == [], text


def check_logs(logs, starts, found):
    """Each event is read whole or refused, and up to the first refusal the thread is the same thread."""
    assert any(thread["meanings"] for thread in found.values())
    misread = []
    for name, after in starts.items():
        log, old = logs[name], found[name]
        for event, text in zip(log[after:], old["events"], strict=True):
            assert text is None or json.loads(text) == json.loads(events.dump(event))
        today = meanings(name, log[: after + len(old["meanings"])], after)
        misread += differences(old["meanings"], today, name)
    assert not misread, "\n".join(misread)


def check_index_values(values, readings):
    assert {index for index, _ in values} == OLD_MODELS.keys()
    read = [(index, text, old) for (index, text), old in zip(values, readings, strict=True)]
    assert {index.prefix for index, _, old in read if old is None} == {"schedule:"}
    for _, text, old in read:
        assert old is None or list(differences(json.loads(text), old)) == []
