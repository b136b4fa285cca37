import shutil
from pathlib import Path

import pytest

from tests.frozen import checkouts

LAST_RELEASE = "41d4d34"


@pytest.fixture(scope="session")
def last_release(tmp_path_factory):
    """The folder of two programs that run on the last release's code: `sayso` and `reader.py`."""
    folder = tmp_path_factory.mktemp("last-release")
    checkouts.install(LAST_RELEASE, folder)
    (folder / "bin/sayso").write_text("from sayso.adapters.cli.main import main\n\nmain()\n")
    shutil.copy(Path(__file__).with_name("reader.py"), folder / "bin")
    return folder / "bin"
