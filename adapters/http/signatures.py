"""Signatures on webhooks: Standard Webhooks both ways; inbound, also GitHub's and any header's HMAC."""

import hashlib
import hmac
import re
from base64 import b64decode, b64encode, urlsafe_b64encode
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime

TOLERANCE_SECONDS = 300
_GITHUB = "x-hub-signature-256"
_STANDARD = ("webhook-id", "webhook-timestamp", "webhook-signature")


class BadSignature(Exception):
    """A request is unsigned or wrongly signed. The message is safe to show to the sender."""


def sign(secret: str, body: bytes, *, id: str, at: datetime) -> dict[str, str]:
    """Return the Standard Webhooks headers. A retry keeps its `id`, and is signed again with a new `at`."""
    timestamp = str(int(at.timestamp()))
    return dict(zip(_STANDARD, (id, timestamp, _signature(_key(secret), id, timestamp, body)), strict=True))


def verify(secret: str, body: bytes, headers: Mapping[str, str], *, now: datetime) -> str:
    """Check a signature, or raise `BadSignature`. Return a delivery id, made only from what was signed."""
    given = {name.lower(): value for name, value in headers.items()}
    if all(given.get(name) for name in _STANDARD):
        return _verify_standard(secret, body, given, now)
    if _GITHUB in given:
        _require(given[_GITHUB].split(), "sha256=" + hmac.digest(_bytes(secret), body, "sha256").hex())
        # X-GitHub-Delivery is not signed, so whoever replays a delivery could give it a new one.
        return hashlib.sha256(body).hexdigest()
    raise BadSignature(f"The request is not signed: send {_GITHUB}, or all of {', '.join(_STANDARD)}.")


def verify_hmac(secret: str, body: bytes, header: str, values: Sequence[str]) -> None:
    """Check a header's values for the body's HMAC-SHA256, in hex or base64, or raise `BadSignature`."""
    given = " ".join(values).replace(",", " ").split()
    if not given:
        raise BadSignature(f"The request is not signed: send the body's HMAC-SHA256 in {header}.")
    mac = hmac.digest(_bytes(secret), body, "sha256")
    encoded = (encode(mac).decode().rstrip("=") for encode in (b64encode, urlsafe_b64encode))
    unprefixed = [each.rstrip("=").rpartition("=")[2] for each in given]
    _require(unprefixed, mac.hex(), mac.hex().upper(), *encoded)


def _verify_standard(secret: str, body: bytes, given: Mapping[str, str], now: datetime) -> str:
    id, timestamp, signatures = (given[name] for name in _STANDARD)
    _require(signatures.split(), _signature(_key(secret), id, timestamp, body))
    if (
        not re.fullmatch(r"[0-9]{1,12}", timestamp)
        or abs(now.timestamp() - int(timestamp)) > TOLERANCE_SECONDS
    ):
        raise BadSignature(
            f"webhook-timestamp must be within {TOLERANCE_SECONDS} seconds of now: check the sender's clock."
        )
    return hashlib.sha256(_bytes(id)).hexdigest()


def _require(signatures: Sequence[str], *expected: str) -> None:
    """Raise unless one of the signatures matches. A sender that is rotating its secret sends several."""
    if not any(hmac.compare_digest(_bytes(each), _bytes(form)) for each in signatures for form in expected):
        raise BadSignature("The signature does not match: check that both sides have the same secret.")


def _signature(key: bytes, id: str, timestamp: str, body: bytes) -> str:
    return "v1," + b64encode(hmac.digest(key, _bytes(f"{id}.{timestamp}.") + body, "sha256")).decode()


def _key(secret: str) -> bytes:
    """Return a secret's key bytes. The standard writes `whsec_` and base64; any other is used as it is."""
    if secret.startswith("whsec_"):
        with suppress(ValueError):
            return b64decode(secret.removeprefix("whsec_") + "==") or _bytes(secret)
    return _bytes(secret)


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
