"""The transport: post a request to an OpenAI-compatible endpoint, and receive the streamed reply.

`formats` writes the body and parses the reply. The body is posted as it is, because the SDK's `create()`
walks the whole history on each call. The SDK takes a second to import, so that waits for the first call or
for `warm_up`.
"""

import asyncio
import json
import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from sayso.core.context.messages import Api, Replay, Usage
from sayso.core.text import well_formed
from sayso.models import faults
from sayso.models.formats import FORMATS, common
from sayso.models.formats.common import Json, ReportedError, UnfinishedError
from sayso.models.pricing import price
from sayso.models.protocol import BYTES_PER_TOKEN, ModelError, Reply, Request

if TYPE_CHECKING:
    from openai import AsyncOpenAI, AsyncStream

DEFAULT_MODEL = "gpt-6.1-terra"
OPENAI_URL = "https://api.openai.com/v1"
CONNECT_SECONDS = 10


def default_api(base_url: str | None) -> Api:
    """Return the API to use at this URL when the settings name none.

    OpenAI's own models need Responses to call tools. Elsewhere, only Chat Completions is common.
    """
    host = urlsplit(base_url or OPENAI_URL).hostname or ""
    return "responses" if f".{host}".endswith(".api.openai.com") else "chat"


class Endpoint:
    """A `Model` that is reached over HTTP. Every failure is raised as a `ModelError`."""

    def __init__(self, *, name: str, api: Api, api_key: str, base_url: str | None = None) -> None:
        self.name = name
        self.api = api
        self._api_key = api_key.strip()
        self._base_url = base_url or OPENAI_URL
        self._client: AsyncOpenAI | None = None
        self._warming = threading.Lock()
        self._headers: dict[str, str] = {}

    async def close(self) -> None:
        client, self._client = self._client, None
        if client:
            await client.close()

    async def reply(self, request: Request) -> Reply:
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ModelError("auth", "OPENAI_API_KEY holds a character that no key has; copy it again.")
        if not self._base_url.lower().startswith(("http://", "https://")):
            raise ModelError(
                "refused", "OPENAI_BASE_URL is not a web address; start it with https:// or http://."
            )
        client = self._client or await asyncio.to_thread(self.warm_up)
        import openai

        wire_format = FORMATS[request.setup.api]
        # The SDK's exceptions can quote the key, so none is kept as a cause.
        try:
            async with await self._post(client, wire_format.PATH, request.body) as stream:
                events = await _receive(stream, lambda event: request.on_text(wire_format.new_text(event)))
            return self._finish(request, wire_format.read(events))
        except openai.APIStatusError as error:
            wait = faults.retry_after(error.response.headers)
            failure = faults.diagnose(
                error.body, api_key=self._api_key, status=error.status_code, retry_after=wait
            )
        except _connection_errors() as error:
            reason = str(error.__cause__ or "") or str(error)
            failure = faults.explain(faults.OUTAGE, f"no connection: {reason}", api_key=self._api_key)
        except (openai.APIError, ReportedError) as error:
            failure = faults.diagnose(error.body, api_key=self._api_key)
        except UnfinishedError:
            failure = faults.explain(faults.OUTAGE, "its reply ended early", api_key=self._api_key)
        raise failure

    def warm_up(self) -> "AsyncOpenAI":
        """Load the SDK and the prices. This blocks, so run it in a thread. It makes no request."""
        import httpx2
        import openai

        from sayso.tls import tls_context

        with self._warming:
            if self._client is None:
                price(common.Tokens(input=0, output=0), model=self.name, base_url=self._base_url)
                url = httpx2.URL(self._base_url)
                login = (url.username, url.password) if url.userinfo else None
                self._client = openai.AsyncOpenAI(
                    api_key=self._api_key or "none",  # Local servers need no key, but the SDK does.
                    base_url=url.copy_with(username=None, password=None),  # aiohttp refuses a login there.
                    http_client=openai.DefaultAioHttpClient(auth=login, verify=tls_context()),
                    max_retries=0,
                    timeout=openai.Timeout(None, connect=CONNECT_SECONDS),
                )
            return self._client

    async def _post(self, client: "AsyncOpenAI", path: str, body: bytes) -> "AsyncStream[object]":
        import openai

        while True:
            kept_alive = not self._headers
            try:
                return await client.post(
                    path,
                    cast_to=object,
                    content=body,
                    # Never the admin key, if the environment has one.
                    options={"security": {"bearer_auth": True}, "headers": self._headers},
                    stream=True,
                    stream_cls=openai.AsyncStream[object],
                )
            except openai.APIConnectionError:
                if not (kept_alive and urlsplit(self._base_url).scheme == "http"):
                    raise
                # llama.cpp offers to keep a connection and then drops it, failing the call that reuses it.
                self._headers = {"Connection": "close"}

    def _finish(self, request: Request, parsed: common.ParsedReply) -> Reply:
        """Make a parsed reply fit to store: well-formed text, complete usage, and a price."""
        setup, tokens = request.setup, _estimate_missing(request, parsed)
        # No arguments at all means a tool without parameters, unless the reply was cut before they began.
        nothing = "" if parsed.cut_off else "{}"
        data = json.loads(well_formed(json.dumps(parsed.replay, ensure_ascii=False)))
        return Reply(
            text=well_formed(parsed.text),
            calls=tuple(
                (well_formed(name), well_formed(arguments) if arguments.strip() else nothing)
                for name, arguments in parsed.calls
            ),
            replay=Replay(api=setup.api, model=setup.model, data=data) if data else None,
            usage=Usage(
                input_tokens=tokens.input,
                output_tokens=tokens.output,
                usd=price(tokens, model=setup.model, base_url=self._base_url),
            ),
            cut_off=parsed.cut_off,
        )


def _connection_errors() -> tuple[type[Exception], ...]:
    """Return the exception types that mean a broken connection.

    The SDK's aiohttp transport lets some through unwrapped, such as for a reply that is not HTTP.
    """
    import aiohttp
    import httpx2
    import openai

    unmapped = aiohttp.ClientError, aiohttp.http.HttpProcessingError, UnicodeError
    return openai.APIConnectionError, httpx2.RequestError, *unmapped


async def _receive(stream: "AsyncStream[object]", on_event: Callable[[Json], None]) -> list[Json]:
    """Return the events that arrived intact.

    If the stream breaks, the format's parser judges whether the reply is complete: only the usage may be
    lost.
    """
    events: list[object] = []
    breaks: tuple[type[Exception], ...] = (*_connection_errors(), ValueError, RecursionError)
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


def _read_unstreamed(body: bytes) -> Json:
    if not body or body.startswith((b"{", b"[")):
        reply = json.loads(body)
        if common.is_whole_reply(reply):
            return common.as_object(reply)
        raise ReportedError(reply)
    raise faults.explain(faults.NOT_AN_API, "its reply is neither JSON nor a stream", api_key="")


def _estimate_missing(request: Request, parsed: common.ParsedReply) -> common.Tokens:
    """Estimate the token counts that the endpoint left out, so that no call looks free to a budget."""
    return replace(
        parsed.tokens,
        input=parsed.tokens.input or request.tokens,
        output=parsed.tokens.output or math.ceil(len(well_formed(parsed.written).encode()) / BYTES_PER_TOKEN),
    )
