"""Classify an endpoint's error, and word it as a cause and a remedy.

Providers agree on neither statuses nor codes, so the error's wording counts too.
"""

import math
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from pydantic_core import from_json

from sayso.core.text import well_formed
from sayso.models.formats.chat_completions import ASSISTANT_AFTER_TOOL, NO_REASONING_CONTENT
from sayso.models.formats.common import ReportedError, as_count, as_object, as_objects, as_string
from sayso.models.protocol import Fault, ModelError

DETAIL_CHARS = 300
NEEDS_RESPONSES = "needs_responses"
"""A quirk that changes a setup's API, and so is never stored."""
_WORDS_READ = 5000
_ONLY_ON_RESPONSES = r"(use|only supported in) .?/?v1/responses|chatCompletion operation does not work"


@dataclass(frozen=True)
class Names:
    """What a model's settings are called, for a remedy to point at."""

    key: str
    url: str
    model: str = "SAYSO_MODEL"
    api: str = "SAYSO_MODEL_API"


OPENAI = Names("OPENAI_API_KEY", "OPENAI_BASE_URL")
ANTHROPIC = Names("ANTHROPIC_API_KEY", "ANTHROPIC_BASE_URL")


@dataclass(frozen=True)
class Rule:
    """One kind of error. It matches any of `statuses`, or a code, type or message that has `wording`."""

    fault: Fault
    statuses: tuple[int, ...]
    wording: str
    cause: str
    remedy: str
    """With the fields of `Names` in braces."""
    quirk: str = ""


OUTAGE = Rule(
    "outage",
    (408, 409, 425, 429),
    r"rate_limit|slow_down",
    "The model endpoint is busy or down",
    "if this lasts, check {url} and the provider's status",
)
REFUSED = Rule(
    "refused",
    (),
    r"invalid_request|invalid_prompt",
    "The model endpoint refused the request",
    "check that {model} supports tools, and any options, on the API that {api} names",
)
# The first that applies wins. Quota errors share 429 with pacing, which can be worded like an overflow.
RULES = (
    Rule(
        "quota",
        (402,),
        r"insufficient.(quota|balance)|credit.balance|(spend|usage)_limit_exceeded|exceeded_current_quota"
        r"|billing_error|specified (workspace )?api usage limit",
        "The model account is out of credit or over its spending limit",
        "add credit, raise the limit or set another {key}",
    ),
    Rule(
        "auth",
        (401,),
        r"invalid.api.key|api.key.(not.valid|invalid)|(incorrect|a valid) api key|authentication_error",
        "The model endpoint did not accept the key",
        "set {key} to a key for the service at {url}",
    ),
    OVER_THE_RATE := Rule(
        "overflow",
        (),
        r"request too large.{0,300}tokens per",
        "The request alone is over the account's limit on tokens, so waiting would not help",
        "have the provider raise that limit, or lower SAYSO_CONTEXT_TOKENS",
    ),
    OUTAGE,
    Rule(
        "quirk",
        (),
        r"role .user. after role .tool.",
        "The model takes no message straight after a tool's result",
        "one of its own is now put between them",
        ASSISTANT_AFTER_TOOL,
    ),
    Rule(
        "quirk",
        (),
        r"reasoning_content.{0,80}(unsupported|not (permitted|allowed|supported))"
        r"|(extra.(forbidden|inputs)|unknown|unrecognized|unsupported|additional).{0,120}reasoning_content",
        "The model endpoint takes no `reasoning_content`",
        "it is now left out",
        NO_REASONING_CONTENT,
    ),
    Rule(
        "quirk",
        (),
        _ONLY_ON_RESPONSES,
        "The model calls tools only over the Responses API",
        "that is now used",
        NEEDS_RESPONSES,
    ),
    replace(REFUSED, wording=_ONLY_ON_RESPONSES, remedy="set {api} to responses"),
    Rule(
        "stale_replay",
        (),
        r"encrypted.content|thought.signature|item with id .* not found|of type 'reasoning'|'reasoning' item"
        r"|in .(redacted_)?thinking. block|thinking. blocks.{0,60}cannot be modified|reasoning.details",
        "The model endpoint could not use the reasoning stored with this thread",
        "if this repeats, check that {url} and {key} always reach the same account",
    ),
    Rule(
        "overflow",
        (413,),
        r"context.(length|window|size|limit)|maximum (context|prompt)|(prompt|input) (is )?too long"
        r"|input token count|model token limit|request_too_large",
        "The thread is too long for the model",
        "start a new thread, or set {model} to a model with a larger context",
    ),
    Rule(
        "refused",
        (),
        r"content.(filter|policy)",
        "The provider's content filter stopped the reply",
        "reword the request, or set another {model}",
    ),
    Rule(
        "auth",
        (403,),
        r"permission.(denied|error)",
        "The model endpoint denied access",
        "check that {key} may use {model}",
    ),
    replace(REFUSED, wording=r"support (tool|image)"),
    NO_SUCH_MODEL := Rule(
        "refused",
        (),
        r"(model|deployment).?not.?(found|exist)|(unknown|invalid|not a valid|no such|unable to access) model"
        r"|models?[ /]\S+ (is |was )?(not found|does not exist)"
        r"|not_found_error\s+model:|no endpoints found for",
        "The endpoint does not have this model",
        "set {model} to one that {url} serves",
    ),
    NOT_AN_API := Rule(
        "refused",
        (404, 405, 501),
        r"unknown_url",
        "The endpoint does not serve this model API",
        "check {url}, which usually ends in /v1, and {api}, which is chat, responses or messages",
    ),
)


class Known(Exception):
    """A failure whose rule is plain without a look at the endpoint's words."""

    def __init__(self, rule: Rule, detail: str) -> None:
        self.rule, self.detail = rule, detail


class Explainer:
    """Words the failures of one model, with the names of its settings and without its secrets."""

    def __init__(self, model: str, names: Names, secrets: Iterable[str]) -> None:
        self._model, self._names = model, names
        # A shorter one is a placeholder for a local server, and would match ordinary words.
        self._secrets = sorted((secret for secret in secrets if len(secret) > 3), key=len, reverse=True)

    def diagnose(self, reported: ReportedError, quirks: Collection[str]) -> ModelError:
        """Classify an error response to a request that allowed for `quirks`."""
        message, labels, code = _read(reported.body)
        # Gateways that fail after their headers put the real status in the code.
        status = code if reported.status == 200 and code else reported.status
        words = " ".join([*labels, message])[:_WORDS_READ]
        rule = _rule_for(status, words, quirks)
        if rule is NOT_AN_API and re.search(rf"(?<![\w/-]){re.escape(self._model)}(?![\w/-])", message):
            rule = NO_SUCH_MODEL
        detail = message or labels[0]
        if status == 401:  # These quote the key, masked in ways that cannot be recognised.
            detail = ""
        if status != 200:
            detail = f"HTTP {status}: {detail}".removesuffix(": ")
        failure = self.explain(rule, detail)
        failure.quirk = rule.quirk
        if rule is not OVER_THE_RATE:
            failure.retry_after = reported.retry_after
        elif sizes := re.search(r"Limit:? (\d{1,12}), Requested:? ([1-9]\d{0,11})", message):
            failure.share = min(failure.share, int(sizes[1]) / int(sizes[2]))
        return failure

    def explain(self, rule: Rule, detail: str) -> ModelError:
        """Build the `ModelError` for a rule, with the endpoint's own words shortened."""
        for secret in self._secrets:
            detail = detail.replace(secret, "[key]")
        detail = " ".join(well_formed(detail).split()).rstrip(".")
        if len(detail) > DETAIL_CHARS:
            detail = detail[:DETAIL_CHARS] + "…"
        cause = f"{rule.cause} ({detail})" if detail else rule.cause
        return ModelError(rule.fault, f"{cause}; {rule.remedy.format_map(vars(self._names))}.")


def _read(body: object) -> tuple[str, list[str], int]:
    """Return an error's message, labels and numeric code. It is an object, wrapped or not, or plain text."""
    wrapper = as_object(next(iter(as_objects(body)), body))  # Gemini sends a list of one.
    inner = wrapper.get("error") or wrapper or body
    error = as_object(inner)
    message = as_string(inner) or str(error.get("message") or error.get("detail") or "")
    labels = [as_string(error.get(key)) for key in ("code", "type", "status")]
    # OpenRouter says only "Provider returned error", and passes on that provider's body.
    if raw := as_object(error.get("metadata")).get("raw"):
        with suppress(ValueError, TypeError):
            raw = from_json(raw)
        upstream, more, _ = _read(raw)
        message, labels = f"{message}: {upstream or more[0] or raw}".removeprefix(": "), labels + more
    return message, labels, as_count(error.get("code"))


def _rule_for(status: int, words: str, quirks: Collection[str]) -> Rule:
    for rule in RULES:
        matches = status in rule.statuses or re.search(rule.wording, words, re.IGNORECASE | re.DOTALL)
        if matches and rule.quirk not in quirks:
            return rule
    if 300 <= status < 500 or (status == 200 and re.search(REFUSED.wording, words)):
        return REFUSED
    return OUTAGE


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Return how many seconds the response's headers ask us to wait, if they do."""
    for header, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        with suppress(ValueError):
            if 0 <= (seconds := float(headers.get(header, "")) / per_second) < math.inf:
                return seconds
    with suppress(ValueError, TypeError):
        wait = parsedate_to_datetime(headers.get("retry-after", "")) - datetime.now(UTC)
        return max(wait.total_seconds(), 0)
    return None
