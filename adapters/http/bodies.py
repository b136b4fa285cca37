"""Read a request's body, within the limits."""

import math
from typing import Any

from aiohttp import web
from pydantic_core import from_json

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.errors import Refusal
from sayso.adapters.http.server import SlowRequest


async def read(request: web.Request, settings: Settings) -> bytes:
    limit = settings.http_body_bytes
    too_large = Refusal("too_large", f"The limit for a body is {limit:,} bytes (SAYSO_HTTP_BODY_BYTES).")
    if (request.content_length or 0) > limit:
        raise too_large
    try:
        return await request.read()
    except web.HTTPRequestEntityTooLarge:
        raise too_large from None
    except SlowRequest as error:
        raise Refusal("too_slow", str(error)) from None
    except (web.RequestPayloadError, ConnectionError):
        raise Refusal("malformed", "The body was cut short, or is not in its Content-Encoding.") from None


def parse(body: bytes, settings: Settings) -> Any:
    """Parse a body as JSON, within the limit on nesting. An empty body counts as an empty object."""
    limit = settings.json_depth
    too_deep = Refusal("too_large", f"The limit for nesting JSON is {limit} levels (SAYSO_JSON_DEPTH).")
    try:
        parsed = from_json(body.strip() or b"{}")
    except ValueError as error:
        if "recursion limit" in str(error):
            raise too_deep from None
        raise Refusal("malformed", f"The body is not JSON in UTF-8: {error}.") from None
    level = [parsed]
    for _ in range(limit + 1):
        # It would be stored as null, and so approvers would not see what was asked.
        if any(isinstance(value, float) and not math.isfinite(value) for value in level):
            raise Refusal("malformed", "The body holds a number that is not finite: send it as a string.")
        nested = [value for value in level if isinstance(value, dict | list)]
        if not nested:
            return parsed
        level = [item for value in nested for item in (value.values() if isinstance(value, dict) else value)]
    raise too_deep
