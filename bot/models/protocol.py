"""The interface between the runtime and a model: a request, a reply and an error."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

from sayso.core.context.messages import Api, Dialect, Message, Replay, Setup, Usage

BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 1500


@dataclass(frozen=True, kw_only=True)
class Request:
    setup: Setup
    messages: Sequence[Message]
    body: bytes
    """`setup` and `messages` as `sayso.models.formats.encode` writes them: exactly what is sent."""
    summarising: bool = False
    on_text: Callable[[str], None] = lambda text: None
    """Called with each piece of the reply's text as it arrives."""

    @property
    def tokens(self) -> int:
        """The request's estimated size. An image counts for what providers charge, and not for its bytes."""
        images = [url for message in self.messages if message.images for url in message.images]
        text_bytes = len(self.body) - sum(map(len, images))
        return math.ceil(text_bytes / BYTES_PER_TOKEN) + _IMAGE_TOKENS * len(images)


@dataclass(frozen=True, kw_only=True)
class Reply:
    text: str = ""
    calls: tuple[tuple[str, str], ...] = ()
    """Each call's tool name and argument text. The runtime gives them their ids."""
    replay: Replay | None = None
    usage: Usage = field(default_factory=Usage)
    cut_off: bool = False
    call_as_text: bool = False
    """It wrote a tool call into its text, and made none. `text` is what came before that."""


Fault = Literal[
    "outage", "timeout", "stale_replay", "images", "quirk", "quota", "auth", "overflow", "refused"
]


class ModelError(Exception):
    """A model call that gave no reply. The message names the cause and the remedy.

    Waiting cures an `outage` or a `timeout`, dropping the stored reasoning cures `stale_replay`, and dropping
    the pictures cures `images`. Compacting cures an `overflow`. A `quirk` is cured by the next request, which
    allows for it. The rest need a person.
    """

    window = 0
    """After an `overflow`, how many tokens the context is taken to hold."""
    share = 0.8
    """After an `overflow`, how much of the request is taken to fit."""
    quirk = ""
    """What the endpoint has shown that it needs."""

    def __init__(self, fault: Fault, message: str, *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.fault = fault
        self.retry_after = retry_after


class ModelClient(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def api(self) -> Api: ...

    @property
    def dialect(self) -> Dialect: ...

    async def reply(self, request: Request) -> Reply:
        """Call the model once. The caller owns the timeout and the retries, and may cancel."""
