"""Play a program that asks the worker's API for approval, and read back what such programs have asked."""

import asyncio
import json
import secrets
import shlex
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
from pydantic_core import from_json

from sayso.adapters.sandbox.reports import Program
from sayso.adapters.sandbox.supervisor import Supervisor
from sayso.core.events import ProgramCalled
from sayso.core.snapshot import RequestSnapshot
from sayso.core.thread import Thread
from sayso.store.protocol import Store
from sayso.store.threads import current

_MOST_THREADS = 30
_PATIENCE_SECONDS = 15
_RETRY_SECONDS = 0.2


class Asked(NamedTuple):
    """A program's call, with the request that the API would give that program now."""

    thread: Thread
    event: ProgramCalled
    request: RequestSnapshot


async def latest_threads(store: Store) -> list[str]:
    return await store.threads(limit=_MOST_THREADS)


async def latest_requests(store: Store) -> list[Asked]:
    """Read the requests from the store, which also has those from a terminal, and outlives the worker."""
    threads = [await current(store, name) for name in await latest_threads(store)]
    found = [Asked(t, t.program, RequestSnapshot.latest(t, t.program.request)) for t in threads if t.program]
    return sorted(found, key=lambda asked: asked.event.at)


def parse_details(typed: str) -> dict[str, Any]:
    remedy = 'Write the details as a JSON object, such as {"environment": "staging"}.'
    try:
        details = from_json(typed.strip() or "{}", allow_inf_nan=False)
    except ValueError as error:
        hint = " JSON needs straight double quotes." if set(typed) & set("'\u2018\u2019\u201c\u201d") else ""
        raise ValueError(f"{remedy} This is not JSON: {error}.{hint}") from None
    if not isinstance(details, dict):
        raise ValueError(remedy)
    return details


async def post_request(worker: Supervisor, program: Program, body: dict[str, Any]) -> str:
    """Make a request, and return its thread's id. While the worker restarts, try again under one key."""
    headers = {"Authorization": f"Bearer {program.token}", "Idempotency-Key": secrets.token_hex(16)}
    with suppress(TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            while worker.state != "broken":
                url = f"{worker.url}/v1/requests"
                with suppress(aiohttp.ClientError):
                    async with aiohttp.request("POST", url, json=body, headers=headers) as response:
                        answer = await response.json()
                    if not response.ok:
                        raise ValueError(f"The API refused it ({response.status}): {answer['message']}")
                    return str(answer["thread"])
                await asyncio.sleep(_RETRY_SECONDS)
    raise ValueError("The worker is down, so the program got no answer: try again when it is back.")


def shell_line(url: str, program: Program, event: ProgramCalled) -> str:
    """Return the command that makes the same request. Only with `--json` can it be given an edit."""
    details = json.dumps(json.loads(event.call.arguments), ensure_ascii=False)
    options = ["--url", url, "--policy", event.call.name, "--details", details]
    options += ["--on-behalf-of", event.on_behalf_of.id] if event.on_behalf_of else []
    options += ["--json"] if event.editable else []
    words = [*options, "--", event.title] if event.title.startswith("-") else [event.title, *options]
    return f"SAYSO_API_TOKEN={program.shown_token} sayso requests ask {shlex.join(words)}"
