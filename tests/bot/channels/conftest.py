import pytest

from tests.bot.channels.rooms import RoomsStandIn
from tests.support.paths import ROOT


@pytest.fixture(scope="session")
def source():
    page = (ROOT / "docs/guides/own-channel.md").read_text("utf-8")
    return page.partition("```python\n")[2].partition("```")[0]


@pytest.fixture(scope="session")
def documented(source):
    """The adapter's class, just as the manual has it."""
    exec(source, names := {})
    return names["Rooms"]


@pytest.fixture
async def rooms():
    async with RoomsStandIn() as rooms:
        yield rooms
