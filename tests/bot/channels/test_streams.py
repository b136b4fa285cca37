"""Streams on a platform that numbers its posts, and drops a second request with the same key."""

import asyncio
from itertools import count

import pytest

from sayso import Agent, Bot, Streaming
from sayso.channels import progress
from tests.adapters.slack.conftest import start
from tests.bot.channels.test_own_channel import ASKER

__all__ = ["start"]

ANSWER = "One two three."


class Board(Streaming):
    name = "board"

    def __init__(self, breaks):
        self.posts, self.streaming = {}, asyncio.Event()
        self._breaks, self._ids, self._numbers = breaks, {}, count(1)

    async def listen(self, inbox):
        await inbox.message(id="1", author=ASKER, text="Count", channel="c", thread="t")
        await super().listen(inbox)

    async def send(self, post):
        if post.key not in self._ids:
            self._ids[post.key] = int(post.replaces or next(self._numbers))
            self.posts[self._ids[post.key]] = post.text
            self._fail("the last reply" if post.text == ANSWER else "")
        return self._ids[post.key]

    async def start_stream(self, stream):
        id = await super().start_stream(stream)
        self._fail("the first reply")
        return id

    async def update_stream(self, stream, text, task):
        self._fail("an update")
        await super().update_stream(stream, text, task)
        self.streaming.set()

    async def remove_stream(self, stream):
        self.posts.pop(self._ids.get(stream.key), None)

    def _fail(self, what):
        if what == self._breaks:
            self._breaks = None
            self.streaming.set()
            raise ConnectionError(f"lost {what}")


@pytest.mark.parametrize("breaks", [None, "the first reply", "an update", "the last reply"])
async def test_the_answer_is_shown_once_whatever_breaks(start, model, monkeypatch, caplog, breaks):
    monkeypatch.setattr(progress, "MOMENT_SECONDS", 0.02)
    model.write("One two thr", go := asyncio.Event(), "ee.")
    bot = await start(Bot(Agent("a"), adapters=[board := Board(breaks)]))
    await board.streaming.wait()
    go.set()
    await bot.settle()
    assert list(board.posts.values()) == [ANSWER]
    assert (f"lost {breaks}" in caplog.text) == bool(breaks)
