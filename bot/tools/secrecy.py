"""Keep secrets out of text. A `SecretStr` travels as a reference, and its value is stored beside the log."""

import json
import re
from collections.abc import Callable, Iterable
from secrets import token_hex
from typing import Any
from urllib.parse import quote, unquote

MASK = "**********"
"""What stands for a hidden value. It is how pydantic shows a `SecretStr`."""
_SECRET_NAME = re.compile(
    r"secret(?!ar)|passw|passphrase|credential|authorization|cookie|(api|access|private)key"
    r"|token(?!s)|_key$|(^|_)(pw|pwd|pass|pin|auth|dsn|jwt|bearer|cvv|cvc)$"
)
_REFERENCE = re.compile(r"secret:[0-9a-f]{12}")


class SecretMasker:
    """Replaces the given secrets in a text, however they are quoted or escaped there."""

    def __init__(self, secrets: Iterable[str]) -> None:
        forms = {form for secret in secrets if secret for form in _spellings(secret)}
        self._forms = sorted(forms, key=len, reverse=True)
        self.longest = len(self._forms[0]) if self._forms else 0

    def __call__(self, text: str) -> str:
        for form in self._forms:
            text = text.replace(form, "[secret]")
        return text


def redact_json(value: Any, redact: Callable[[str], str]) -> Any:
    """Apply `redact` to every string in some JSON, keys included."""
    if isinstance(value, dict):
        return {redact(key): redact_json(item, redact) for key, item in value.items()}
    if isinstance(value, list):
        return [redact_json(item, redact) for item in value]
    return redact(value) if isinstance(value, str) else value


def is_distinctive(secret: str) -> bool:
    """Whether a secret is odd enough to replace. Replacing a password of "postgres" would garble text."""
    return len(secret) >= (16 if secret.isalpha() else 8)


def is_mask(text: str) -> bool:
    """Whether text is what a card shows in place of a secret, or of a URL with a password."""
    return text in (MASK, "[secret]") or ":[secret]@" in text


def names_a_secret(name: str) -> bool:
    """Whether a name suggests a secret, as `api_key`, `accessToken` and `X-Api-Key` do."""
    return _SECRET_NAME.search(re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", name).lower()) is not None


def _spellings(secret: str) -> set[str]:
    as_json = (json.dumps(secret, ensure_ascii=plain)[1:-1] for plain in (True, False))
    return {secret, unquote(secret), quote(secret, safe="", errors="replace"), repr(secret)[1:-1], *as_json}


def new_reference() -> str:
    return f"secret:{token_hex(6)}"


def is_reference(text: object) -> bool:
    return isinstance(text, str) and _REFERENCE.fullmatch(text) is not None


def references_in(text: str) -> list[str]:
    return _REFERENCE.findall(text)
