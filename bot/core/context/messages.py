"""What a model is shown and what it answers, in no provider's format."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from sayso.core.record import Record
from sayso.core.text import digest

Api = Literal["chat", "responses", "messages"]


class Attachment(Record):
    name: str
    text: str | None = None
    """None for a file that was not read as text."""
    media_type: str = ""
    key: str = ""
    """Where its bytes are on the thread's shelf, if it is an image to show the model or a file to send."""
    original: str = ""
    """Where the bytes of a file that someone shared are, whatever the model is shown of it."""
    size: int = 0
    """The length of those bytes."""
    unread: str = ""
    """Why the model is not given it, or not all of it, as a clause such as "it is empty"."""
    embedded: bool = False
    """It is no file, but text that its message shows, such as a forwarded message or a link's preview."""


class ToolCall(Record):
    id: str
    """Ours, and unique in its thread. Providers' ids can be empty or repeat."""
    name: str
    arguments: str
    """As the model wrote them, which need not be valid JSON."""


def call_id(seen: int, index: int) -> str:
    """Return the id of a reply's `index`th call: nine letters and digits, as the strictest provider needs."""
    return f"c{seen:05x}{index:03x}"


class Replay(Record):
    """What a provider wants back with its own turn, such as reasoning. Only `sayso.models` looks inside."""

    api: Api
    model: str
    data: dict[str, Any]


class Usage(Record):
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = None
    """None where the model's price is unknown."""

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


class ToolSpec(Record):
    name: str
    description: str
    parameters: dict[str, Any]


class Dialect(Record):
    """How requests are written for one endpoint, beyond its API. It never holds a key or a header."""

    endpoint: str = ""
    """A digest of its address."""
    options: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies defaults)
    quirks: tuple[str, ...] = ()


class Setup(Record):
    """All that goes into a model request besides the thread. Each version is stored once."""

    model: str
    api: Api
    system: str
    tools: tuple[ToolSpec, ...] = ()
    transcript: str = "native"
    templates: dict[str, str] = {}  # noqa: RUF012 (pydantic copies defaults)
    result_chars: int = 16_000
    dialect: Dialect = Field(default=Dialect(), exclude_if=lambda dialect: dialect == Dialect())

    @property
    def prompt_version(self) -> str:
        return digest(json.dumps([self.system, self.templates], sort_keys=True))[:8]


@dataclass(frozen=True, eq=False, kw_only=True)
class Message:
    """One message of a transcript. Compared by identity, so that its encoding can be cached."""

    role: Literal["user", "assistant", "tool"]
    text: str
    images: tuple[str, ...] = ()
    """As `data:` URLs."""
    calls: tuple[ToolCall, ...] = ()
    call_id: str = ""
    """On a tool message, the call that it answers."""
    replay: Replay | None = None
