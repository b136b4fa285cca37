"""The route to which a job posts the result of a `Pending` call. Its docstring is its OpenAPI description."""

from sayso.adapters.app.settings import Settings
from sayso.adapters.http import bodies
from sayso.adapters.http.api import schemas
from sayso.adapters.http.errors import Refusal, validating
from sayso.runtime.callbacks import call_back
from sayso.runtime.runtime import Runtime


async def finish(
    runtime: Runtime, settings: Settings, params: schemas.Callback, body: bytes
) -> schemas.Received:
    """Finish a `Pending` call with `{"ok": true, "text": "..."}`. Any other body is the result as it is.

    A JSON object whose `ok` is false is a failure. The URL is its own credential, and works once: a second
    post is a conflict. A job should try again after 503 or no answer.
    """
    text, ok = _outcome(body, settings)
    try:
        taken = await call_back(runtime, params.thread, params.token, text, ok=ok)
    except LookupError:  # With no token, nobody learns which threads there are.
        raise LookupError("No call has that callback URL.") from None
    if not taken:
        raise Refusal("conflict", "That call already has its outcome, so nothing has changed.")
    return schemas.Received(ok=ok)


def _outcome(body: bytes, settings: Settings) -> tuple[str, bool]:
    """Return the result's text, and whether the job succeeded. A body in another shape is kept whole."""
    whole = body.decode(errors="replace")
    if not whole.lstrip().startswith("{"):
        return whole, True
    with validating():
        report = schemas.Report.model_validate(bodies.parse(body, settings))
    return report.text if isinstance(report.text, str) and not report.model_extra else whole, report.ok
