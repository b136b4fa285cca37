import pytest_asyncio

from tests.support.browser import chromium


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def _chromium():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(scope="module", loop_scope="session")
async def browser(_chromium):
    """One Chromium serves all these tests, so they run in the session's loop. A module's tabs end with it."""
    yield _chromium
    for context in _chromium.contexts:
        await context.close()
