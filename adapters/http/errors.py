"""The API's errors: their codes and statuses, and how an exception becomes one."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from typing import Literal, ParamSpec

from aiohttp import web
from pydantic import BaseModel, Field, ValidationError

from sayso.adapters.http.throttle import Throttled
from sayso.core.events import UnreadableEvent
from sayso.records.listing import BadCursor
from sayso.runtime.operations import Illegal
from sayso.runtime.runtime import log
from sayso.store.damage import Damaged
from sayso.store.protocol import StoreUnavailable
from sayso.tools.arguments.parameters import explain

P = ParamSpec("P")
Code = Literal[
    "malformed",
    "unauthorized",
    "forbidden",
    "not_found",
    "wrong_method",
    "too_slow",
    "conflict",
    "too_large",
    "invalid",
    "too_many",
    "internal",
    "unavailable",
]
STATUSES: dict[Code, int] = {
    "malformed": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "not_found": 404,
    "wrong_method": 405,
    "too_slow": 408,
    "conflict": 409,
    "too_large": 413,
    "invalid": 422,
    "too_many": 429,
    "internal": 500,
    "unavailable": 503,
}


class Problem(BaseModel):
    error: Code
    message: str = Field(description="The cause and the remedy, for a person to read.")


class Refusal(Exception):
    def __init__(self, code: Code, message: str, headers: dict[str, str] | None = None) -> None:
        super().__init__(message)
        self.problem = Problem(error=code, message=message)
        self.headers = headers

    def response(self) -> web.Response:
        status = STATUSES[self.problem.error]
        return web.json_response(text=self.problem.model_dump_json(), status=status, headers=self.headers)


def refusal_for(error: Exception) -> Refusal:
    """Decide what a caller is told about an exception, and log it if the fault is ours."""
    match error:
        case Refusal():
            return error
        case Throttled():
            return Refusal("too_many", error.text or "", {"Retry-After": error.headers["Retry-After"]})
        case Illegal():
            return Refusal("conflict", str(error))
        case BadCursor():
            return Refusal("invalid", f"after: {error}")
        case Damaged():  # Not a 503, for trying again cannot help.
            log.warning("An API call is refused. %s", error)
            return Refusal("internal", str(error))
        case UnreadableEvent():
            return Refusal("unavailable", str(error))
        case StoreUnavailable():
            log.warning("An API call is refused, because the store does not answer: %s", error)
            message = "The store does not answer. Try again shortly, with the same Idempotency-Key."
            return Refusal("unavailable", message, {"Retry-After": "1"})
    if type(error) is LookupError:  # A KeyError or an IndexError is a bug.
        return Refusal("not_found", str(error))
    log.error("An API call failed.", exc_info=error)
    return Refusal("internal", "That went wrong on the server, whose log has the cause.")


def refusing_in_json(
    handler: Callable[P, Awaitable[web.StreamResponse]],
) -> Callable[P, Awaitable[web.StreamResponse]]:
    """Wrap a request handler, so that any exception becomes a JSON error response."""

    async def handle(*args: P.args, **kwargs: P.kwargs) -> web.StreamResponse:
        try:
            return await handler(*args, **kwargs)
        except Exception as error:
            return refusal_for(error).response()

    return handle


@contextmanager
def validating() -> Iterator[None]:
    """Turn a `ValidationError` into a 422. Wrap only the caller's input: any other failure is our bug."""
    try:
        yield
    except ValidationError as error:
        raise Refusal("invalid", explain(error, whole="The body").replace("Value error, ", "")) from None
