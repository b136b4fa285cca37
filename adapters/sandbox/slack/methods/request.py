"""One authenticated Web API call, as its method sees it."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from sayso.adapters.sandbox.slack.delivery import Delivery
from sayso.adapters.sandbox.slack.wire import Json, Refusal
from sayso.adapters.sandbox.slack.workspace import Channel, User, Workspace

T = TypeVar("T")

MAX_PAGE = 999  # Slack may give fewer than `limit`, so a caller has to follow the cursor.


@dataclass(frozen=True)
class Request:
    """A call's arguments. Each getter takes both the text of a query or form, and JSON's own types."""

    arguments: Json
    workspace: Workspace
    delivery: Delivery
    host: str

    def text(self, name: str) -> str:
        value = self.arguments.get(name)
        if not isinstance(value, str | None):
            raise Refusal("invalid_arguments", f"must provide a string [json-pointer:/{name}]")
        return value or ""

    def required(self, name: str) -> str:
        if value := self.text(name):
            return value
        raise Refusal("invalid_arguments", f"missing required field: {name}")

    def one_of(self, name: str, choices: Sequence[str], *, default: str = "") -> str:
        if (value := self.text(name) or default) in choices:
            return value
        raise Refusal("invalid_arguments", f"must be one of {', '.join(choices)} [json-pointer:/{name}]")

    def flag(self, name: str) -> bool:
        return self.arguments.get(name) in (True, "1", "true")

    def structure(self, name: str, *, error: str) -> Any:
        value = self.arguments.get(name)
        try:
            return json.loads(value) if isinstance(value, str) else value
        except ValueError:
            raise Refusal(error, f"{name} is not JSON") from None

    def need(self, scope: str) -> None:
        if scope not in self.workspace.scopes:
            raise Refusal("missing_scope", needed=scope, provided=",".join(sorted(self.workspace.scopes)))

    def channel(self, channel_id: str | None = None) -> Channel:
        """Return the channel that the call names. The app cannot see a private one that it is not in."""
        channel = self.workspace.channels.get(channel_id or self.required("channel"))
        if channel is None or not (channel.joined or channel.kind == "channel"):
            raise Refusal("channel_not_found")
        return channel

    def user(self, user_id: str) -> User:
        if user_id not in self.workspace.users:
            raise Refusal("user_not_found")
        return self.workspace.users[user_id]

    def page(self, items: Sequence[T], *, default_limit: int = 100) -> tuple[Sequence[T], Json]:
        """Return the page that `cursor` and `limit` ask for, and the fields that lead to the next."""
        limit = str(self.arguments.get("limit") or 0)
        if not limit.isdecimal():
            raise Refusal("invalid_limit")
        try:
            cursor = self.text("cursor")
            start = int(base64.b64decode(cursor).removeprefix(b"next:")) if cursor else 0
        except ValueError:
            raise Refusal("invalid_cursor") from None
        end = start + min(int(limit) or default_limit, MAX_PAGE)
        following = base64.b64encode(b"next:%d" % end).decode() if end < len(items) else ""
        return items[start:end], {
            "has_more": bool(following),
            "response_metadata": {"next_cursor": following},
        }
