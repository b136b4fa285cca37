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
ERRORS: dict[Code, tuple[int, str]] = {
    "malformed": (400, "The body is not JSON in UTF-8."),
    "unauthorized": (401, "The token is missing, wrong, or not set on the server."),
    "forbidden": (403, "This token may not do that, or an operator has paused the thread."),
    "not_found": (404, "There is no such thread, request or route."),
    "wrong_method": (405, "The route takes another method."),
    "too_slow": (408, "The body did not arrive within `SAYSO_HTTP_READ_TIMEOUT`."),
    "conflict": (409, "The thread's state forbids it, the vote would not count, or the key had another use."),
    "too_large": (413, "It is past `SAYSO_HTTP_BODY_BYTES`, `SAYSO_JSON_DEPTH` or `SAYSO_MESSAGE_CHARS`."),
    "invalid": (422, "A field is missing, unknown or wrong. The message names it."),
    "too_many": (429, "The client is past a rate limit, or has sent too many wrong tokens."),
    "internal": (500, "There is a bug, or the thread is damaged. The process log has the cause."),
    "unavailable": (503, "The store does not answer, so a write may have happened. Repeat it with its key."),
}
"""Each error's status, and when it is given."""
STATUSES = {code: status for code, (status, _) in ERRORS.items()}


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
