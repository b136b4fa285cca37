"""The two shapes of a Web API answer: JSON, or a refusal."""

import secrets
from typing import Any

Json = dict[str, Any]


class Refusal(Exception):
    """Slack's `ok: false`, with its error code and any messages that explain it."""

    def __init__(self, error: str, *messages: str, **fields: str) -> None:
        super().__init__(error, *messages)
        self.error = error
        self.body: Json = {"ok": False, "error": error, **fields}
        if messages:
            self.body["response_metadata"] = {"messages": [f"[ERROR] {message}" for message in messages]}


def new_id(prefix: str) -> str:
    return prefix + secrets.token_hex(5).upper()


def without_none(**fields: Any) -> Json:
    """Drop the fields that have no value, as Slack does."""
    return {name: value for name, value in fields.items() if value is not None}
