"""Each thread of each sample gives a program the snapshot that it always gave. Fields may only be added."""

import json

import pytest

from tests.frozen import dumps
from tests.frozen.make_snapshots import HERE, snapshots
from tests.frozen.pins import differences


@pytest.mark.parametrize("sample", dumps.SAMPLES, ids=dumps.name_of)
async def test_each_pinned_field_of_each_thread_is_unchanged(sample, tmp_path, request):
    file = HERE / "snapshots" / f"{sample.parent.name}.json"
    assert file.exists(), "Pin a new sample's snapshots with tests.frozen.make_snapshots."
    pinned = json.loads(file.read_text())["samples"][sample.stem]
    now = await snapshots(sample, tmp_path, request.getfixturevalue)
    assert now.keys() == pinned.keys() == dumps.notes_of(sample)["states"].keys()
    assert list(differences(pinned, now)) == []
