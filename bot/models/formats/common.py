"""What the wire formats share: lenient parsing of replies, and making history legal for strict servers.

Nothing validates a reply, so any field may be absent or mistyped: the `as_` functions never raise.

History is sent again with every request, so one value that a server refuses would block its thread for good:
the `legal_` functions replace such values.
"""

import json
import re
from dataclasses import dataclass
from typing import Any

from pydantic_core import from_json

from sayso.core.text import well_formed

Json = dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Tokens:
    input: int
    """Includes the cached and the cache-write tokens."""
    output: int
    cached: int = 0
    cache_write: int = 0
    cache_write_1h: int = 0
    """Those of the cache-write tokens that are kept for an hour."""


@dataclass(frozen=True, kw_only=True)
class ParsedReply:
    """A model's reply as a format parsed it, before it is cleaned and priced."""

    text: str
    calls: list[tuple[str, str]]
    replay: Json
    tokens: Tokens
    cut_off: bool
    model: str = ""
    """The model that the endpoint says it used."""
    is_bound_to_request: bool = False
    """The replay data is valid only after exactly the request that it answered."""

    @property
    def written(self) -> str:
        """All the text that the model generated, for estimating its output tokens."""
        return self.text + as_string(self.replay.get("reasoning_content")) + "".join(map("".join, self.calls))


class ReportedError(Exception):
    """An error that the endpoint described. It can come in a reply with status 200."""

    def __init__(self, body: object, *, status: int = 200, retry_after: float | None = None) -> None:
        self.body, self.status, self.retry_after = body, status, retry_after


class UnfinishedError(Exception):
    """The reply stopped before its end."""


def is_whole_reply(body: object) -> bool:
    """Tell a reply that was not streamed, in any format, from an error that came with status 200."""
    reply = as_object(body)
    return not reply.get("error") and bool(
        reply.get("choices") or "output" in reply or "stop_reason" in reply
    )


def as_object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def as_objects(value: object) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def as_string(value: object) -> str:
    return value if isinstance(value, str) else ""


def as_count(value: object) -> int:
    return value if isinstance(value, int) and value > 0 else 0


def as_text(content: object) -> str:
    """Return the text of content that is a string or a list of parts. A refusal counts as text."""
    parts = (as_string(part.get("text")) or as_string(part.get("refusal")) for part in as_objects(content))
    return as_string(content) or "".join(parts)


def as_arguments(value: object) -> str:
    """Return a call's arguments as JSON text. Some servers send the object itself."""
    return as_string(value) if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)


def as_tokens(usage: object, *, input_key: str, output_key: str) -> Tokens:
    counts = as_object(usage)
    details = as_object(counts.get(f"{input_key}_details"))
    total = as_count(counts.get(input_key))
    cached = min(as_count(details.get("cached_tokens")), total)
    written = min(as_count(details.get("cache_write_tokens")), total - cached)
    # Gemini and Grok count their thinking only in the sum, though they bill it as output.
    output = max(
        as_count(counts.get(output_key)), as_count(counts.get("total_tokens")) - total if total else 0
    )
    return Tokens(input=total, output=output, cached=cached, cache_write=written)


def is_json_object(text: str) -> bool:
    try:
        return isinstance(from_json(well_formed(text), allow_inf_nan=False), dict)
    except ValueError:
        return False


def legal_arguments(text: str) -> str:
    """Replace arguments that are not a JSON object with `{}`, because servers parse past calls.

    The call's result already tells the model what was wrong with them.
    """
    return text if is_json_object(text) else "{}"


def legal_name(name: str) -> str:
    """Make a tool's name valid. A model can invent a name that its own API then refuses."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "_"


def legal_content(text: str) -> str:
    """Replace blank text, which some servers refuse."""
    return text if text.strip() else "…"
