"""Checking DKIM signatures, more strictly than dkimpy does alone."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

import dkim
import dkim.util
import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver

from sayso.adapters.email import headers, mime
from sayso.adapters.email.errors import Postponed
from sayso.adapters.email.offload import off_loop

Resolver = Callable[[str], Awaitable[bytes | None]]
"""Gives the TXT record at a name, or None if there is none. Raises `Postponed` if DNS does not answer."""

_MAX_SIGNATURES = 10
_ALGORITHMS = ("rsa-sha256", "ed25519-sha256")
_DNS_TIMEOUT = 10
_MAX_BLANK_RUN = 1000  # longer than any legal line; dkimpy takes quadratic time on such a run
_DEFAULT_SIGNERS = {
    ".gappssmtp.com": ("Google", "the Admin console, under Gmail and Authenticate email"),
    ".onmicrosoft.com": ("Microsoft", "the Defender portal, under Email authentication settings"),
}


class Unsigned(Exception):
    """The mail has no signature that proves its sender. The text says why."""


@dataclass(frozen=True)
class _Signature:
    index: int
    key_name: str
    header_names: list[str]


async def resolve_txt(name: str) -> bytes | None:
    try:
        answer = await dns.asyncresolver.resolve(dns.name.from_text(name), "TXT", lifetime=_DNS_TIMEOUT)
    except (dns.resolver.NXDOMAIN, dns.resolver.NoAnswer, dns.exception.SyntaxError, dns.name.NameTooLong):
        return None
    except dns.exception.DNSException as error:
        raise Postponed(f"DNS gave no answer for {name} ({type(error).__name__})") from error
    return next((text for record in answer if b"p=" in (text := b"".join(record.strings))), None)


def is_aligned(signer: str, domain: str) -> bool:
    """The same domain, or one inside the other. Siblings would need the public suffix list, and fail."""
    shorter, longer = sorted((signer, domain), key=len)
    return signer == domain or ("." in shorter and longer.endswith(f".{shorter}"))


def default_key(signer: str, domain: str) -> str:
    """Why this signature proves nothing, if a provider made it with the key that a domain starts out with."""
    for suffix, (provider, where) in _DEFAULT_SIGNERS.items():
        if signer.endswith(suffix):
            return f"it is signed with {provider}'s default key: turn on DKIM for {domain} in {where}"
    return ""


async def signed_headers(raw: bytes, domain: str, resolver: Resolver) -> frozenset[str]:
    """The headers whose every copy is under a valid signature for this domain."""
    candidates = _candidates(raw, domain)
    names = list({signature.key_name for signature in candidates})
    answers = await asyncio.gather(*map(resolver, names), return_exceptions=True)
    keys = {name: key for name, key in zip(names, answers, strict=True) if isinstance(key, bytes)}
    if keys and (signed := await off_loop(_verify, raw, candidates, keys)):
        return signed
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    raise Unsigned("its DKIM signature does not verify" if keys else "its DKIM key is not in DNS")


def _candidates(raw: bytes, domain: str) -> list[_Signature]:
    candidates, objection = [], f"it has no DKIM signature from {domain}"
    for index, value in enumerate(headers.values(mime.read_headers(raw), "dkim-signature")):
        tags = _tags(value)
        names = [name.strip() for name in tags.get("h", "").split(":")]
        if not is_aligned(signer := tags.get("d", ""), domain):
            objection = default_key(signer, domain) or objection
        elif "l" in tags:
            objection = "its DKIM signature covers only part of the text (l=)"
        elif "from" not in names:
            objection = "its DKIM signature does not cover From"
        elif tags.get("a") not in _ALGORITHMS:
            objection = "its DKIM signature uses a weak or unknown algorithm"
        else:
            candidates.append(_Signature(index, f"{tags.get('s')}._domainkey.{tags['d']}", names))
    if not candidates:
        raise Unsigned(objection)
    return candidates[:_MAX_SIGNATURES]


def _tags(value: str) -> dict[str, str]:
    try:
        tags = dkim.util.parse_tag_value(value.encode("ascii"))
    except (dkim.util.InvalidTagValueList, UnicodeError):
        return {}
    return {name.decode(): text.decode().lower() for name, text in tags.items()}


def _verify(raw: bytes, candidates: list[_Signature], keys: dict[str, bytes]) -> frozenset[str]:
    present = [name.lower() for name, _ in mime.read_headers(raw).raw_items()]
    signed: set[str] = set()
    if b" " * _MAX_BLANK_RUN not in raw.replace(b"\t", b" "):
        for signature in candidates:
            key = keys.get(signature.key_name)
            if key is not None and _is_valid(raw, signature.index, key, present):
                signed |= set(present) - set(Counter(present) - Counter(signature.header_names))
    return frozenset(signed)


def _is_valid(raw: bytes, index: int, key: bytes, header_names: list[str]) -> bool:
    try:
        verifier = dkim.DKIM(raw)
        # A bare carriage return can show our parser a header that dkimpy does not see.
        if [name.decode().lower() for name, _ in verifier.headers] != header_names:
            return False
        return bool(verifier.verify(index, dnsfunc=lambda name, timeout: key))
    except Exception:  # besides its own errors, dkimpy raises IndexError and ValueError on damaged input
        return False
