"""Whether a mail comes from the domain in its From header, judged as `EMAIL_AUTH` says."""

import re
from dataclasses import dataclass
from email.message import Message

from sayso.adapters.email import headers, mime, signatures
from sayso.adapters.email.signatures import Resolver, is_aligned, resolve_txt

MICROSOFT_365 = "microsoft365"
"""Stands for the id that Microsoft 365 leaves out of its Authentication-Results header."""

# Programs disagree on which of two such headers counts, and a signature covers only the lower one.
_SINGLE_HEADERS = (
    *("from", "to", "cc", "reply-to", "subject", "date", "message-id", "in-reply-to", "references"),
    *("content-type", "content-transfer-encoding"),
)
_RESULTS_TOKEN = re.compile(r'\\.|[()"]|[^\\()"]+')


@dataclass(frozen=True)
class Verdict:
    authentic: bool
    reason: str
    signed: frozenset[str] | None = None
    """The headers under the signature, in lower case. None if the receiver vouches for the whole mail."""

    def covers(self, header: str) -> bool:
        """Whether this header can be trusted to be as the sender wrote it."""
        return self.authentic and (self.signed is None or header.lower() in self.signed)


class Authenticator:
    def __init__(self, setting: str, *, resolver: Resolver = resolve_txt) -> None:
        if not re.fullmatch(r"dkim|off|header:\S+", setting):
            raise ValueError(f"EMAIL_AUTH is {setting!r}. Set it to dkim, header:AUTHSERV_ID or off.")
        self._method, _, self._receiver = setting.lower().partition(":")
        self._resolver = resolver

    async def check(self, raw: bytes) -> Verdict:
        """Raises `Postponed` if DNS does not answer, and `Malformed` if the mail has no one sender."""
        if self._method == "off":
            return Verdict(False, "EMAIL_AUTH is off")
        message = mime.read_headers(raw)
        domain = _ascii_domain(headers.sender(message)[0])
        if repeated := [name for name in _SINGLE_HEADERS if len(headers.values(message, name)) > 1]:
            return Verdict(False, f"it has more than one {repeated[0]} header")
        if self._method == "header":
            return _receivers_verdict(message, domain, self._receiver)
        try:
            signed = await signatures.signed_headers(raw, domain, self._resolver)
        except signatures.Unsigned as error:
            return Verdict(False, str(error))
        return Verdict(True, f"it has a valid DKIM signature for {domain}", signed)


def _ascii_domain(address: str) -> str:
    labels = address.rpartition("@")[2].split(".")
    return ".".join(
        label if label.isascii() else "xn--" + label.encode("punycode").decode() for label in labels
    )


def _receivers_verdict(message: Message, domain: str, receiver: str) -> Verdict:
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
    hint = next(filter(None, (signatures.default_key(_signer(clause), domain) for clause in clauses)), "")
    return Verdict(False, hint or f"{receiver} reports neither a DMARC nor a DKIM pass for {domain}")


def _clauses(header: str) -> list[list[str]]:
    """The words of each clause (RFC 8601), less comments and quotes, where a sender can put "pass"."""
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
