import pytest

from tests.support.model_client import Conversation
from tests.support.model_server import ModelServer


@pytest.fixture
async def server():
    async with ModelServer() as server:
        yield server


@pytest.fixture(params=["chat", "responses"])
async def talk(server, request):
    async with Conversation(server, request.param) as conversation:
        yield conversation


@pytest.fixture
async def chat(server):
    async with Conversation(server, "chat") as conversation:
        yield conversation


@pytest.fixture
async def responses(server):
    async with Conversation(server, "responses") as conversation:
        yield conversation
