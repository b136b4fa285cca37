"""The exact bytes of a model request.

Old requests are rebuilt from the log and compared by digest, so the bytes depend only on the arguments.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from sayso.core.context.messages import Api, Message, Setup
from sayso.core.memo import Memo
from sayso.core.text import well_formed
from sayso.models.formats import chat_completions, responses
from sayso.models.formats.common import Json, Turn


class Format(Protocol):
    """What the module for each API provides."""

    PATH: str

    def envelope(self, setup: Setup) -> Json:
        """The request without the thread. Its last value is the list that the thread goes into."""

    def demands(self, model: str, replays: Sequence[Json]) -> frozenset[str]:
        """The replay fields that this provider wants on every turn."""

    def write(self, message: Message, replay: Json, demanded: frozenset[str]) -> list[Json]: ...

    def new_text(self, event: Json) -> str:
        """What one event of a stream adds to the text. It is only a preview: `read` has the last word."""

    def read(self, events: Sequence[Json]) -> Turn: ...


FORMATS: dict[Api, Format] = {"chat": chat_completions, "responses": responses}
_OPENINGS: Memo[Setup, bytes] = Memo()


@lru_cache
def _encoded_for(api: Api, model: str, demanded: frozenset[str]) -> Memo[Message, bytes]:
    return Memo()


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    """The body of a streamed request. A message is encoded once, however many requests it is part of."""
    form = FORMATS[setup.api]
    demanded = form.demands(setup.model, [_replay(setup, message) for message in messages if message.replay])

    def write(message: Message) -> bytes:
        return b",".join(map(_dump, form.write(message, _replay(setup, message), demanded)))

    parts = _encoded_for(setup.api, setup.model, demanded).of_each(messages, write)
    opening = _OPENINGS.of(setup, lambda setup: _dump(form.envelope(setup)).removesuffix(b"]}"))
    comma = b"," if parts and not opening.endswith(b"[") else b""
    return b"".join((opening, comma, b",".join(parts), b"]}"))


def _replay(setup: Setup, message: Message) -> Json:
    """Another model cannot read this one's reasoning, and would refuse the request."""
    replay = message.replay
    return replay.data if replay and replay.api == setup.api and replay.model == setup.model else {}


def _dump(value: Json) -> bytes:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()
