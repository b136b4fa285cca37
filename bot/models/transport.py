"""Post a request's bytes through a provider's SDK, and receive the streamed events.

The body is posted as it is, because an SDK's `create()` walks the whole history on each call. An SDK takes a
second to import, so that waits for the first call or for `warm_up`.
"""

import asyncio
import importlib
import json
import os
import threading
from collections.abc import Callable, Mapping
from typing import Any

from sayso.core.context.messages import Api
from sayso.errors import require_extra
from sayso.models import faults
from sayso.models.formats import common
from sayso.models.formats.common import Json, ReportedError

CONNECT_SECONDS = 10


class Transport:
    """One endpoint's connections. The two SDKs have the same shape, so either can serve.

    Args:
        is_default: It is the endpoint of the settings, for which the SDK's own variables are meant.
    """

    def __init__(
        self,
        api: Api,
        base_url: str,
        *,
        api_key: str,
        headers: Mapping[str, str],
        query: Mapping[str, str],
        login: tuple[str, str] | None,
        is_default: bool,
    ) -> None:
        self._library = "anthropic" if api == "messages" else "openai"
        self._base_url, self._query, self._login = base_url, query, login
        self._api_key = api_key or "none"  # Local servers need no key, but the SDKs do.
        self._headers, self._is_default = headers, is_default
        self._sdk: Any = None
        self._client: Any = None
        self._warming = threading.Lock()
        self._reuses_connections = True

    def require_sdk(self) -> None:
        if self._library == "anthropic":
            require_extra("anthropic", "The Messages API")

    def warm_up(self) -> Any:
        """Load the SDK, and return its client. This blocks, so run it in a thread. It makes no request."""
        from sayso.tls import tls_context

        with self._warming:
            if self._client is None:
                self.require_sdk()
                sdk = self._sdk = importlib.import_module(self._library)
                arguments = {
                    "api_key": self._api_key,
                    "base_url": self._base_url,
                    "default_query": self._query,
                    "default_headers": self._without_ambient_headers() | dict(self._headers),
                    # A redirect to another host would take every header but Authorization with it.
                    "http_client": sdk.DefaultAioHttpClient(
                        auth=self._login, verify=tls_context(), follow_redirects=not self._headers
                    ),
                    "max_retries": 0,
                    "timeout": sdk.Timeout(None, connect=CONNECT_SECONDS),
                }
                if self._library == "anthropic":
                    self._client = sdk.AsyncAnthropic(**arguments, open_telemetry=False)
                else:
                    self._client = sdk.AsyncOpenAI(**arguments)
            return self._client

    def _without_ambient_headers(self) -> dict[str, Any]:
        """Cancel the headers that the SDK takes from the environment, which can hold the default's key."""
        if self._is_default:
            return {}
        lines = os.environ.get(f"{self._library.upper()}_CUSTOM_HEADERS", "").split("\n")
        names = [line.partition(":")[0].strip() for line in lines if ":" in line]
        own = {name.lower() for name in self._headers}
        omitted = (n for n in (*names, "OpenAI-Organization", "OpenAI-Project") if n.lower() not in own)
        bearer = f"Bearer {self._api_key}"
        return {name: bearer if name.lower() == "authorization" else self._sdk.Omit() for name in omitted}

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def post(
        self, url: str, body: bytes, on_event: Callable[[Json], None]
    ) -> tuple[list[Json], Mapping[str, str]]:
        """Return the reply's events and its headers, or raise `ReportedError` or `faults.Known`."""
        client = self._client or await asyncio.to_thread(self.warm_up)
        try:
            async with await self._open(client, url, body) as stream:
                return await self._receive(stream, on_event), stream.response.headers
        except self._sdk.APIStatusError as error:
            wait = faults.retry_after(error.response.headers)
            raise ReportedError(error.body, status=error.status_code, retry_after=wait) from None
        except self._connection_errors() as error:
            reason = str(error.__cause__ or "") or str(error)
            raise faults.Known(faults.OUTAGE, f"no connection: {reason}") from None
        except self._sdk.APIError as error:
            raise ReportedError(error.body) from None

    async def _open(self, client: Any, url: str, body: bytes) -> Any:
        while True:
            kept_alive = self._reuses_connections
            options: Json = {"headers": {} if kept_alive else {"Connection": "close"}}
            if self._library == "openai":  # Never the admin key, if the environment has one.
                options["security"] = {"bearer_auth": True}
            try:
                return await client.post(
                    url,
                    cast_to=object,
                    content=body,
                    options=options,
                    stream=True,
                    stream_cls=self._sdk.AsyncStream[object],
                )
            except self._sdk.APIConnectionError:
                if not (kept_alive and self._base_url.startswith("http:")):
                    raise
                # llama.cpp offers to keep a connection and then drops it, failing the call that reuses it.
                self._reuses_connections = False

    async def _receive(self, stream: Any, on_event: Callable[[Json], None]) -> list[Json]:
        """Return the events that arrived intact.

        If the stream breaks, the format's parser judges whether the reply is complete: only the usage may be
        lost.
        """
        events: list[object] = []
        breaks: tuple[type[Exception], ...] = (*self._connection_errors(), ValueError, RecursionError)
        try:
            if "event-stream" not in stream.response.headers.get("content-type", ""):
                body = (await stream.response.aread()).lstrip()
                if not body.startswith((b"data:", b"event:", b":")):
                    return [_read_unstreamed(body)]
            async for event in stream:
                events.append(event)
                on_event(common.as_object(event))
        except breaks:
            pass
        return common.as_objects(events)

    def _connection_errors(self) -> tuple[type[Exception], ...]:
        """Return the exception types that mean a broken connection.

        The SDK's aiohttp transport lets some through unwrapped, such as for a reply that is not HTTP.
        """
        import aiohttp
        import httpx2

        unmapped = aiohttp.ClientError, aiohttp.http.HttpProcessingError, UnicodeError
        return self._sdk.APIConnectionError, httpx2.RequestError, *unmapped


def _read_unstreamed(body: bytes) -> Json:
    if not body or body.startswith((b"{", b"[")):
        reply = json.loads(body)
        if common.is_whole_reply(reply):
            return common.as_object(reply)
        raise ReportedError(reply)
    raise faults.Known(faults.NOT_AN_API, "its reply is neither JSON nor a stream")
