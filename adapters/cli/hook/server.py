"""The gateway's routes, through urllib. `sayso.client` takes longer to import than the hook may run."""

import json
import os
import re
from http.client import HTTPException
from urllib import request as urllib

from sayso.adapters.cli.hook import Blocked
from sayso.adapters.cli.hook.formats import Json

_POLL_SECONDS = 25
"""Short enough for routers that give up on a response after 30."""


class Down(Blocked):
    """A failure that may be temporary."""


class Server:
    def __init__(self) -> None:
        # Never from a .env file, which the gated agent could write.
        url, token = (os.environ.get(name, "").strip() for name in ("SAYSO_PUBLIC_URL", "SAYSO_API_TOKEN"))
        if not re.fullmatch(r"(?i)https?://[^\s/@?#]+(/[^\s?#]*)?", url):
            raise Blocked("Set SAYSO_PUBLIC_URL in the agent's environment, as https://host.")
        if not re.fullmatch(r"[!-~]+", token):
            raise Blocked("Set SAYSO_API_TOKEN in the agent's environment, to its caller's token.")
        self._url = f"{url.rstrip('/')}/v1/requests"
        self._headers = {
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
            "User-Agent": "sayso-hook",
        }
        # With only these handlers it follows no redirect, which would carry the token elsewhere.
        self._opener = urllib.OpenerDirector()
        self._opener.add_handler(urllib.ProxyHandler())
        is_secure = url.lower().startswith("https:")
        self._opener.add_handler(urllib.HTTPSHandler() if is_secure else urllib.HTTPHandler())

    def ask(self, body: Json, key: str) -> Json:
        return self._call("", json.dumps(body).encode(), {"Idempotency-Key": key})

    def poll(self, request_id: str) -> Json:
        return self._call(f"/{request_id}?wait={_POLL_SECONDS}", None, {})

    def withdraw(self, request_id: str) -> Json:
        return self._call(f"/{request_id}/withdraw", b"", {})

    def _call(self, path: str, body: bytes | None, headers: dict[str, str]) -> Json:
        request = urllib.Request(self._url + path, body, self._headers | headers)
        try:
            with self._opener.open(request, timeout=_POLL_SECONDS + 10) as response:
                status, content = response.status, response.read()
        except (OSError, HTTPException) as error:
            cause = getattr(error, "reason", None) or type(error).__name__
            raise Down(f"The Sayso server does not answer ({cause}).") from None
        try:
            answer: Json = json.loads(content)
            if status in (200, 201) and {"id", "status", "approvers", "changes"} <= answer.keys():
                return answer
            message = f"The Sayso server refused (HTTP {status}): {answer['message']}"
        except (ValueError, LookupError, TypeError, AttributeError):
            message = f"The answer (HTTP {status}) is not Sayso's: check SAYSO_PUBLIC_URL."
        raise (Down if status in (502, 503, 504) else Blocked)(message)
