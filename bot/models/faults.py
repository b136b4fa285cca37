"""Classify an endpoint's error, and word it as a cause and a remedy.

Providers agree on neither statuses nor codes, so the error's wording counts too.
"""

import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

from sayso.core.text import well_formed
from sayso.models.formats.common import as_count, as_object, as_objects, as_string
from sayso.models.protocol import Fault, ModelError

DETAIL_CHARS = 300


@dataclass(frozen=True)
class Rule:
    """One kind of error. It matches any of `statuses`, or a code, type or message that has `wording`."""

    fault: Fault
    statuses: tuple[int, ...]
    wording: str
    cause: str
    remedy: str


OUTAGE = Rule(
    "outage",
    (408, 409, 425, 429),
    r"rate_limit|slow_down",
    "The model endpoint is busy or down",
    "if this lasts, check OPENAI_BASE_URL and the provider's status",
)
REFUSED = Rule(
    "refused",
    (),
    r"invalid_request|invalid_prompt",
    "The model endpoint refused the request",
    "check that SAYSO_MODEL supports tools on the API that SAYSO_MODEL_API names",
)
# The first that applies wins. Quota errors share 429 with pacing, which can be worded like an overflow.
RULES = (
    Rule(
        "quota",
        (402,),
        r"insufficient.(quota|balance)|credit.balance|(spend|usage)_limit_exceeded|exceeded_current_quota",
        "The model account is out of credit or over its spending limit",
        "add credit, raise the limit or set another OPENAI_API_KEY",
    ),
    Rule(
        "auth",
        (401,),
        r"invalid.api.key|api.key.(not.valid|invalid)|(incorrect|a valid) api key",
        "The model endpoint did not accept the key",
        "set OPENAI_API_KEY to a key for the service at OPENAI_BASE_URL",
    ),
    OUTAGE,
    Rule(
        "stale_replay",
        (),
        r"encrypted.content|thought.signature|item with id .* not found|of type 'reasoning'|'reasoning' item",
        "The model endpoint could not use the reasoning stored with this thread",
        "if this repeats, check that OPENAI_BASE_URL and OPENAI_API_KEY always reach the same account",
    ),
    Rule(
        "overflow",
        (413,),
        r"context.(length|window|size)|maximum (context|prompt)|(prompt|input) (is )?too long"
        r"|input token count|model token limit",
        "The thread is too long for the model",
        "start a new thread, or set SAYSO_MODEL to a model with a larger context",
    ),
    Rule(
        "refused",
        (),
        r"content.(filter|policy)",
        "The provider's content filter stopped the reply",
        "reword the request, or set another SAYSO_MODEL",
    ),
    Rule(
        "auth",
        (403,),
        r"permission.denied",
        "The model endpoint denied access",
        "check that OPENAI_API_KEY may use SAYSO_MODEL",
    ),
    Rule(
        "refused",
        (),
        r"model_not_found|(unknown|invalid) model|model \S+ (not found|does not exist)",
        "The endpoint does not have this model",
        "set SAYSO_MODEL to one that OPENAI_BASE_URL serves",
    ),
    NOT_AN_API := Rule(
        "refused",
        (404, 405, 501),
        r"unknown_url",
        "The endpoint does not serve this model API",
        "check OPENAI_BASE_URL, which usually ends in /v1, and SAYSO_MODEL_API, which is chat or responses",
    ),
)


def diagnose(
    body: object, *, api_key: str, status: int = 200, retry_after: float | None = None
) -> ModelError:
    """Classify an error response. `body` is an error object, wrapped or not, or plain text."""
    wrapper = as_object(next(iter(as_objects(body)), body))  # Gemini sends a list of one.
    inner = wrapper.get("error") or wrapper or body
    error = as_object(inner)
    message = as_string(inner) or as_string(error.get("message")) or str(error.get("detail") or "")
    labels = [as_string(error.get(key)) for key in ("code", "type", "status")]
    if status == 200:  # Gateways that fail after their headers put the real status in the code.
        status = as_count(error.get("code")) or status

    rule = _rule_for(status, " ".join([*labels, message]))
    detail = message or labels[0]
    if status == 401:  # These quote the key, masked in ways that cannot be recognised.
        detail = ""
    if status != 200:
        detail = f"HTTP {status}: {detail}".removesuffix(": ")
    return explain(rule, detail, api_key=api_key, retry_after=retry_after)


def _rule_for(status: int, words: str) -> Rule:
    for rule in RULES:
        if status in rule.statuses or re.search(rule.wording, words, re.IGNORECASE):
            return rule
    if 300 <= status < 500 or (status == 200 and re.search(REFUSED.wording, words)):
        return REFUSED
    return OUTAGE


def explain(rule: Rule, detail: str, *, api_key: str, retry_after: float | None = None) -> ModelError:
    """Build the `ModelError` for a rule, with the endpoint's own words shortened and the key removed."""
    if len(api_key) > 3:  # A shorter one is a placeholder for a local server, and would match ordinary words.
        detail = detail.replace(api_key, "[key]")
    detail = " ".join(well_formed(detail).split()).rstrip(".")
    if len(detail) > DETAIL_CHARS:
        detail = detail[:DETAIL_CHARS] + "…"
    cause = f"{rule.cause} ({detail})" if detail else rule.cause
    return ModelError(rule.fault, f"{cause}; {rule.remedy}.", retry_after=retry_after)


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
