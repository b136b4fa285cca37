"""Each thread of each sample gives a program the snapshot that it always gave. Fields may only be added."""

import json

import pytest

from tests.frozen.make_snapshots import HERE, snapshots

SAMPLES = sorted(HERE.glob("*/*.gz"))


def differences(pinned, now, path=""):
    """Each pinned value that is missing or has changed. `details` and `output` are data, and gain no keys."""
    if isinstance(pinned, dict) and isinstance(now, dict) and not path.endswith((".details", ".output")):
        for key, value in pinned.items():
            if key in now:
                yield from differences(value, now[key], f"{path}.{key}")
            else:
                yield f"{path}.{key} is missing"
    elif isinstance(pinned, list) and isinstance(now, list) and len(pinned) == len(now):
        for index, pair in enumerate(zip(pinned, now, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif json.dumps(pinned, sort_keys=True) != json.dumps(now, sort_keys=True):
        yield f"{path} was {pinned!r}, and is {now!r}"


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: f"{path.parent.name}-{path.stem}")
async def test_each_pinned_field_of_each_thread_is_unchanged(sample, tmp_path):
    file = HERE / "snapshots" / f"{sample.parent.name}.json"
    assert file.exists(), "Pin a new sample's snapshots with tests.frozen.make_snapshots."
    pinned = json.loads(file.read_text())["samples"][sample.stem]
    notes = json.loads(sample.with_name("notes.json").read_text())[sample.stem]
    now = await snapshots(sample, tmp_path)
    assert now.keys() == pinned.keys() == notes["states"].keys()
    assert list(differences(pinned, now)) == []
