"""The wire formats, one module for each API, and the encoding of a request into bytes.

Old requests are rebuilt from the log and compared by digest, so the bytes depend only on the arguments.
"""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import Protocol

from sayso.core.context.messages import Api, Message, Setup
from sayso.core.identity_cache import IdentityCache
from sayso.core.text import well_formed
from sayso.models.formats import chat_completions, responses
from sayso.models.formats.common import Json, ParsedReply


class Format(Protocol):
    """The interface of a format's module. It does no I/O."""

    PATH: str

    def envelope(self, setup: Setup) -> Json:
        """Return the request body without the messages. Its last value is the list that they go into."""

    def required_fields(self, model: str, replays: Sequence[Json]) -> frozenset[str]:
        """Return the replay fields that this provider requires on every assistant turn."""

    def write(self, message: Message, replay: Json, required: frozenset[str]) -> list[Json]:
        """Return the items that stand for one message in the request body."""

    def new_text(self, event: Json) -> str:
        """Return the text that one streamed event adds. It is a preview: `read` gives the final text."""

    def read(self, events: Sequence[Json]) -> ParsedReply:
        """Parse a stream's events, or the one object of a reply that was not streamed."""


FORMATS: dict[Api, Format] = {"chat": chat_completions, "responses": responses}
_OPENINGS: IdentityCache[Setup, bytes] = IdentityCache()


@lru_cache
def _encoded_for(api: Api, model: str, required: frozenset[str]) -> IdentityCache[Message, bytes]:
    return IdentityCache()


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    """Return the body of a streamed request. A message is encoded once, however many requests it is in."""
    wire_format = FORMATS[setup.api]
    required = wire_format.required_fields(
        setup.model, [_replay(setup, message) for message in messages if message.replay]
    )

    def write(message: Message) -> bytes:
        return b",".join(map(_dump, wire_format.write(message, _replay(setup, message), required)))

    parts = _encoded_for(setup.api, setup.model, required).get_all(messages, write)
    opening = _OPENINGS.get(setup, lambda setup: _dump(wire_format.envelope(setup)).removesuffix(b"]}"))
    comma = b"," if parts and not opening.endswith(b"[") else b""
    return b"".join((opening, comma, b",".join(parts), b"]}"))


def _replay(setup: Setup, message: Message) -> Json:
    """Return a message's replay data if this model wrote it. Any other would refuse the request."""
    replay = message.replay
    return replay.data if replay and replay.api == setup.api and replay.model == setup.model else {}


def _dump(value: Json) -> bytes:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()
