"""`reader.py GIVEN ANSWERS` has the last release read what today's code writes. Both files are JSON.

In the answers, None stands for a refusal. Today's code imports `reading` and `meanings`, to compare.
"""

import asyncio
import json
import sys
from pathlib import Path
from pkgutil import resolve_name

from pydantic import ValidationError

from sayso.core import events
from sayso.core.next_steps import next_steps
from sayso.core.reduce import fold, reduce
from sayso.core.snapshot import Snapshot
from sayso.store.sqlite import SqliteStore


def reading(text):
    """Return an event with all its defaults filled in, and as it would be written again."""
    try:
        event = events.load(text, 1)
    except events.UnreadableEvent:
        return None
    return {"whole": event.model_dump(mode="json"), "written": json.loads(events.dump(event))}


def meanings(thread_id, log, after):
    """Return what the thread is, owes and does next at each event past `after`."""
    thread, found = fold(thread_id, log[:after]), []
    for event in log[after:]:
        thread = reduce(thread, event)
        owed = [[id, delivery.place.id] for id, delivery in thread.outbox.items()]
        steps = sorted(step.key[0] for step in next_steps(thread, event.at))
        found.append({"snapshot": Snapshot.of(thread).model_dump(mode="json"), "owed": owed, "steps": steps})
    return json.loads(json.dumps(found))


async def _read_store(path, starts):
    store, found = await SqliteStore.open(Path(path)), {}
    for thread_id, after in starts.items():
        log = await store.read(thread_id, limit=after)
        for seq in range(after, await store.length(thread_id)):
            try:
                log += await store.read(thread_id, after=seq, limit=1)
            except events.UnreadableEvent:
                log.append(None)
        readable = log[: [*log, None].index(None)]
        texts = [event and events.dump(event) for event in log[after:]]
        found[thread_id] = {"events": texts, "meanings": meanings(thread_id, readable, after)}
    await store.close()
    return found


def _read_value(model, text):
    try:
        return resolve_name(model).model_validate_json(text).model_dump(mode="json")
    except ValidationError:
        return None


if __name__ == "__main__":
    assert not hasattr(events, "Held"), f"Not the last release's code: {events.__file__}"
    given = json.loads(Path(sys.argv[1]).read_text())
    answers = {
        "events": [*map(reading, given["events"])],
        "stores": [asyncio.run(_read_store(*store)) for store in given["stores"]],
        "values": [_read_value(*value) for value in given["values"]],
    }
    Path(sys.argv[2]).write_text(json.dumps(answers))
