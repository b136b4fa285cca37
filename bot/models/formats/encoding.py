"""Build a request's bytes from pieces that are each encoded once."""

import json
from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache

from sayso.core.context.messages import Message, Setup
from sayso.core.identity_cache import IdentityCache
from sayso.core.text import well_formed
from sayso.models.formats.common import Json

END = b"]}"
_NEED_TOOLS = ("tool_choice", "parallel_tool_calls", "max_tool_calls")
"""Options that are refused in a request with no tools, such as a summary's."""
_OPENINGS: IdentityCache[Setup, bytes] = IdentityCache()


def opening(setup: Setup, envelope: Callable[[Setup], Json]) -> bytes:
    """Return a body up to its first message. The envelope's last value is the list that they go into."""

    def write(setup: Setup) -> bytes:
        *fields, last = envelope(setup).items()
        options = {k: v for k, v in setup.dialect.options.items() if setup.tools or k not in _NEED_TOOLS}
        # An option of None takes away a field that would otherwise be sent. TOML can only say false.
        if options.get("cache_control") is False:
            options["cache_control"] = None
        body = {key: value for key, value in (dict(fields) | options).items() if value is not None}
        return dump(body | dict([last])).removesuffix(END)

    return _OPENINGS.get(setup, write)


def each(
    setup: Setup, messages: Sequence[Message], write: Callable[[Message, Json], list[Json]], variant: Hashable
) -> list[bytes]:
    """Return the items that `write` makes of each message and its replay data.

    `variant` stands for whatever else `write` depends on.
    """
    cache = _cache(setup.api, setup.model, setup.dialect.endpoint, variant)
    return cache.get_all(
        messages, lambda message: b",".join(map(dump, write(message, replay(setup, message))))
    )


@lru_cache
def _cache(*key: Hashable) -> IdentityCache[Message, bytes]:
    return IdentityCache()


def body(start: bytes, parts: Sequence[bytes]) -> bytes:
    comma = b"," if parts and not start.endswith(b"[") else b""
    return b"".join((start, comma, b",".join(parts), END))


def replay(setup: Setup, message: Message) -> Json:
    """Return a message's replay data if this model wrote it, at this endpoint. Any other would refuse it."""
    stored, here = message.replay, setup.dialect.endpoint
    is_own = stored and stored.api == setup.api and stored.model == setup.model
    return stored.data if stored and is_own and stored.data.get("endpoint", here) == here else {}


def dump(value: Json) -> bytes:
    return well_formed(json.dumps(value, ensure_ascii=False, separators=(",", ":"))).encode()
