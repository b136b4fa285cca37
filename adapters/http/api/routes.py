"""Every route of the API. The router and the OpenAPI document are both made from this table."""

from functools import cache
from typing import Any

from sayso.adapters.http.api import callbacks, gateway, listing, openapi, threads
from sayso.adapters.http.api.route import Route
from sayso.core.snapshot import Snapshot
from sayso.runtime.callbacks import ROUTE as CALLBACK


async def document() -> dict[str, Any]:
    """Read this document."""
    return _document()


async def snapshot_schema() -> dict[str, Any]:
    """Read the JSON Schema of a thread's status."""
    return {"$schema": openapi.DIALECT, **Snapshot.model_json_schema()}


ROUTES = (
    Route("POST", "/v1/threads", threads.launch, status=201),
    Route("GET", "/v1/threads", listing.threads, "admin_token"),
    Route("GET", "/v1/threads/{id}", threads.status),
    Route("GET", "/v1/threads/{id}/events", threads.events),
    Route("POST", "/v1/threads/{id}/messages", threads.tell),
    Route("POST", "/v1/threads/{id}/pause", threads.pause),
    Route("POST", "/v1/threads/{id}/resume", threads.resume),
    Route("POST", "/v1/threads/{id}/cancel", threads.cancel),
    Route("POST", "/v1/threads/{id}/fork", threads.fork, status=201),
    Route("POST", "/v1/requests", gateway.ask, status=201),
    Route("GET", "/v1/requests", listing.requests, "admin_token"),
    Route("GET", "/v1/requests/{id}", gateway.read),
    Route("POST", "/v1/requests/{id}/withdraw", gateway.withdraw),
    Route("POST", "/v1/requests/{id}/response", gateway.respond, "admin_token"),
    Route("POST", CALLBACK, callbacks.finish, "secret_url"),
    Route("GET", "/v1/openapi.json", document),
    Route("GET", "/v1/snapshot.schema.json", snapshot_schema),
)


@cache
def _document() -> dict[str, Any]:
    return openapi.document(ROUTES)
