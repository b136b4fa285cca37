"""Decide whether a mail really comes from the domain in its From header.

`EMAIL_AUTH` chooses how: by checking DKIM signatures here, more strictly than dkimpy does alone, or by
trusting the Authentication-Results header of the server that received the mail.
"""

import asyncio
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from email.message import Message

import dkim
import dkim.util
import dns.asyncresolver
import dns.exception
import dns.name
import dns.resolver

from sayso.adapters.email.errors import Postponed
from sayso.adapters.email.offload import off_loop
from sayso.adapters.email.parsing import headers, mime

MICROSOFT_365 = "microsoft365"
"""Stands for the id that Microsoft 365 leaves out of its Authentication-Results header."""
# Programs disagree on which of two such headers counts, and a signature covers only the lower one.
_SINGLE_HEADERS = (
    *("from", "to", "cc", "reply-to", "subject", "date", "message-id", "in-reply-to", "references"),
    *("content-type", "content-transfer-encoding"),
)
_RESULTS_TOKEN = re.compile(r'\\.|[()"]|[^\\()"]+')
_MAX_SIGNATURES = 10
_ALGORITHMS = ("rsa-sha256", "ed25519-sha256")
_DNS_TIMEOUT = 10
_MAX_BLANK_RUN = 1000  # longer than any legal line; dkimpy takes quadratic time on such a run
_DEFAULT_SIGNERS = {
    ".gappssmtp.com": ("Google", "the Admin console, under Gmail and Authenticate email"),
    ".onmicrosoft.com": ("Microsoft", "the Defender portal, under Email authentication settings"),
}

Resolver = Callable[[str], Awaitable[bytes | None]]
"""Looks up the TXT record at a name, if there is one. Raises `Postponed` if DNS does not answer."""


@dataclass(frozen=True)
class Verdict:
    """Whether a mail's sender is proven, with the reason in words for the process log."""

    authentic: bool
    reason: str
    signed: frozenset[str] | None = None
    """The headers under the signature, in lower case. None if the receiver vouches for the whole mail."""

    def covers(self, header: str) -> bool:
        """Whether this header can be trusted to be as the sender wrote it."""
        return self.authentic and (self.signed is None or header.lower() in self.signed)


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


class Authenticator:
    def __init__(self, setting: str, *, resolver: Resolver = resolve_txt) -> None:
        if not re.fullmatch(r"dkim|off|header:\S+", setting):
            raise ValueError(f"EMAIL_AUTH is {setting!r}. Set it to dkim, header:AUTHSERV_ID or off.")
        self._method, _, self._receiver = setting.lower().partition(":")
        self._resolver = resolver

    async def check(self, raw: bytes) -> Verdict:
        """Judge a mail's sender. Raises `Postponed` if DNS is silent, and `Malformed` for a bad From."""
        if self._method == "off":
            return Verdict(False, "EMAIL_AUTH is off")
        message = mime.read_headers(raw)
        domain = _ascii_domain(headers.sender(message)[0])
        if repeated := [name for name in _SINGLE_HEADERS if len(headers.values(message, name)) > 1]:
            return Verdict(False, f"it has more than one {repeated[0]} header")
        if self._method == "header":
            return _receivers_verdict(message, domain, self._receiver)
        return await _dkim_verdict(raw, message, domain, self._resolver)


def is_aligned(signer: str, domain: str) -> bool:
    """Whether two domains are equal or nested. Siblings would need the public suffix list, so they fail."""
    shorter, longer = sorted((signer, domain), key=len)
    return signer == domain or ("." in shorter and longer.endswith(f".{shorter}"))


def _ascii_domain(address: str) -> str:
    labels = address.rpartition("@")[2].split(".")
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
    )


def _receivers_verdict(message: Message, domain: str, receiver: str) -> Verdict:
    """Judge a mail by what the receiving server wrote in its topmost Authentication-Results header."""
    # Exchange writes this header itself and removes it from outside mail. Other servers pass it on.
    origin = headers.values(message, "x-ms-exchange-organization-authas")
    if receiver == MICROSOFT_365 and origin == ["Internal"]:
        return Verdict(True, "it was sent from inside the Microsoft 365 organisation")
    clauses = _clauses(headers.first(message, "authentication-results"))
    author = clauses[0][0] if clauses else ""
    if not (
        author == receiver or (receiver == MICROSOFT_365 and ("=" in author or author == "mx.microsoft.com"))
    ):
        return Verdict(False, f"its topmost Authentication-Results header is not from {receiver}")
    dmarc = [clause for clause in clauses if clause[0].startswith("dmarc=")]
    if len(dmarc) > 1 or any(clause[0] == "dmarc=fail" for clause in dmarc):
        return Verdict(False, f"{receiver} reports that DMARC failed")
    if any(clause[0] == "dmarc=pass" and f"header.from={domain}" in clause for clause in dmarc):
        return Verdict(True, f"{receiver} reports a DMARC pass for {domain}")
    if any(clause[0] == "dkim=pass" and is_aligned(_signer(clause), domain) for clause in clauses):
        return Verdict(True, f"{receiver} reports a DKIM pass for {domain}")
    hint = next(filter(None, (_default_key_advice(_signer(clause), domain) for clause in clauses)), "")
    return Verdict(False, hint or f"{receiver} reports neither a DMARC nor a DKIM pass for {domain}")


def _clauses(header: str) -> list[list[str]]:
    """Split the header into clauses of words (RFC 8601), without comments and quotes, which can be forged."""
    kept, depth, quoted = [], 0, False
    for token in _RESULTS_TOKEN.findall(header.lower()):
        if token == '"' and not depth:
            quoted = not quoted
        elif token in "()" and not quoted:
            depth += 1 if token == "(" else -1
            kept.append(" ")
        elif not depth and (not quoted or re.fullmatch(r"[\w.@-]+", token)):
            kept.append(token)
        if depth < 0:
            return []
    return (
        [] if depth or quoted else [words for clause in "".join(kept).split(";") if (words := clause.split())]
    )


def _signer(clause: list[str]) -> str:
    properties = dict(word.split("=", 1) for word in clause if "=" in word)
    return properties.get("header.d", properties.get("header.i", "")).rpartition("@")[2]


def _default_key_advice(signer: str, domain: str) -> str:
    """Explain how to turn on DKIM, if a provider signed with its default key, which proves nothing."""
    for suffix, (provider, where) in _DEFAULT_SIGNERS.items():
        if signer.endswith(suffix):
            return f"it is signed with {provider}'s default key: turn on DKIM for {domain} in {where}"
    return ""


async def _dkim_verdict(raw: bytes, message: Message, domain: str, resolver: Resolver) -> Verdict:
    candidates, objection = _candidates(message, domain)
    if not candidates:
        return Verdict(False, objection)
    names = list({signature.key_name for signature in candidates})
    answers = await asyncio.gather(*map(resolver, names), return_exceptions=True)
    keys = {name: key for name, key in zip(names, answers, strict=True) if isinstance(key, bytes)}
    if keys and (signed := await off_loop(_verify, raw, candidates, keys)):
        return Verdict(True, f"it has a valid DKIM signature for {domain}", signed)
    for answer in answers:
        if isinstance(answer, BaseException):
            raise answer
    return Verdict(False, "its DKIM signature does not verify" if keys else "its DKIM key is not in DNS")


def _candidates(message: Message, domain: str) -> tuple[list[_Signature], str]:
    """Return the signatures that could prove this domain, and what to say if there are none."""
    candidates, objection = [], f"it has no DKIM signature from {domain}"
    for index, value in enumerate(headers.values(message, "dkim-signature")):
        tags = _tags(value)
        names = [name.strip() for name in tags.get("h", "").split(":")]
        if not is_aligned(signer := tags.get("d", ""), domain):
            objection = _default_key_advice(signer, domain) or objection
        elif "l" in tags:
            objection = "its DKIM signature covers only part of the text (l=)"
        elif "from" not in names:
            objection = "its DKIM signature does not cover From"
        elif tags.get("a") not in _ALGORITHMS:
            objection = "its DKIM signature uses a weak or unknown algorithm"
        else:
            candidates.append(_Signature(index, f"{tags.get('s')}._domainkey.{tags['d']}", names))
    return candidates[:_MAX_SIGNATURES], objection


def _tags(value: str) -> dict[str, str]:
    try:
        tags = dkim.util.parse_tag_value(value.encode("ascii"))
    except (dkim.util.InvalidTagValueList, UnicodeError):
        return {}
    return {name.decode(): text.decode().lower() for name, text in tags.items()}


def _verify(raw: bytes, candidates: list[_Signature], keys: dict[str, bytes]) -> frozenset[str]:
    """Return the headers whose every copy is under a valid signature."""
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
