"""Twilio's signature on a webhook."""

import hmac
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from urllib.parse import urlsplit

HEADER = "X-Twilio-Signature"
SETTINGS_HEADER = "X-Twilio-Webhooks-Signature-Settings"
_HASHES = {"HMAC_SHA1": "sha1", "HMAC_SHA256": "sha256"}

Fields = Iterable[tuple[str, str]]


def sign(secret: str, url: str, fields: Fields, algorithm: str = "HMAC_SHA1") -> str:
    signed = url + "".join(name + value for name, value in sorted(set(fields)))
    return b64encode(
        hmac.digest(secret.encode(), signed.encode(errors="replace"), _HASHES[algorithm])
    ).decode()


def is_signed(headers: Mapping[str, str], url: str, fields: Fields, secrets: Iterable[str]) -> bool:
    """Return whether one of the secrets signed this form for this URL."""
    named = re.search(r"(?:^|,)\s*algorithm\s*=\s*([^\s,]+)", headers.get(SETTINGS_HEADER, ""))
    algorithm, given = named[1].upper() if named else "HMAC_SHA1", headers.get(HEADER, "")
    return (algorithm in _HASHES and given.isascii()) and any(
        hmac.compare_digest(sign(secret, each, fields, algorithm), given)
        for secret in secrets
        for each in _with_and_without_port(url)
    )


def _with_and_without_port(url: str) -> list[str]:
    """Twilio signs either."""
    parts = urlsplit(url)
    host, port = re.sub(r":\d+$", "", parts.netloc), parts.port or (443 if parts.scheme == "https" else 80)
    return [parts._replace(netloc=netloc).geturl() for netloc in (host, f"{host}:{port}")]
