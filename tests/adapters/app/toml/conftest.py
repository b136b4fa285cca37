from pathlib import Path
from textwrap import dedent

import pytest

from sayso.adapters.app.loading import load_app


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(text):
        Path("sayso.toml").write_text(dedent(text))
        return load_app(None)

    return load
