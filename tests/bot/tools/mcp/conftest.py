import pytest

from sayso.tools.mcp import server
from tests.support.mcp_server import Folder


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(autouse=True)
def _brisk(monkeypatch):
    monkeypatch.setattr(server, "FIRST_BACKOFF", 0.02)
    monkeypatch.setattr(server, "SHORTEST_REFRESH", 0.02)
    monkeypatch.setattr(server, "PATIENCE", 60)
