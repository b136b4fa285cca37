"""A real MCP client of the proxy, and a git repository to put behind it."""

import subprocess
from contextlib import asynccontextmanager

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

from sayso.tls import tls_context
from tests.support.workspace import CHANNEL

CODER = "coder-7d41e9b0c25a4f83"
ERAS = ["legacy", "2026-07-28"]


@asynccontextmanager
async def connected(url, mode="2026-07-28", token=CODER):
    async with (
        httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, timeout=60, verify=tls_context()
        ) as http,
        Client(streamable_http_client(url, http_client=http), mode=mode, cache=None) as client,
    ):
        yield client


def said(result):
    return "\n".join(block.text for block in result.content if block.type == "text")


async def card(slack, button="Approve"):
    return await slack.until(lambda: next((m for m in slack.messages(CHANNEL) if button in m.buttons), None))


def repository(folder):
    """Make a repository with one commit, and return a function that runs git in it."""

    def git(*arguments):
        return subprocess.check_output(["git", "-C", folder, *arguments], text=True)

    folder.mkdir()
    git("init", "--quiet", "--initial-branch=main")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "--allow-empty", "-m", "Begin")
    return git
