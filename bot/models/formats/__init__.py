"""The wire formats, one module for each API.

Old requests are rebuilt from the log and compared by digest, so the bytes depend only on the arguments.
"""

from collections.abc import Sequence
from typing import Protocol

from sayso.core.context.messages import Api, Message, Setup
from sayso.models.formats import anthropic_messages, chat_completions, responses
from sayso.models.formats.common import Json, ParsedReply


class Format(Protocol):
    """The interface of a format's module. It does no I/O."""

    PATH: str

    def encode(self, setup: Setup, messages: Sequence[Message]) -> bytes:
        """Return the body of a streamed request."""

    def new_text(self, event: Json) -> str:
        """Return the text that one streamed event adds. It is a preview: `read` gives the final text."""

    def read(self, events: Sequence[Json]) -> ParsedReply:
        """Parse a stream's events, or the one object of a reply that was not streamed."""


FORMATS: dict[Api, Format] = {
    "chat": chat_completions,
    "responses": responses,
    "messages": anthropic_messages,
}


def encode(setup: Setup, messages: Sequence[Message]) -> bytes:
    """Return the body of a streamed request. A message is encoded once, however many requests it is in."""
    return FORMATS[setup.api].encode(setup, messages)
