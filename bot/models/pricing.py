"""What a model call cost, from an app's own rates or the prices that `genai-prices` bundles."""

from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from sayso.models.formats.common import Tokens

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

Price = Mapping[str, float] | tuple[float, float] | str
RATES = ("input", "output", "cache_read", "cache_write")

_WRITE, _WRITE_FOR_AN_HOUR = 1.25, 2.0
"""What writing to the cache costs, as a multiple of the input's rate."""


def at_rates(tokens: Tokens, rates: Mapping[str, float]) -> float:
    """Return the cost in dollars. With no rate of its own, a cache read costs as much as plain input."""
    plain = rates["input"]
    write = rates.get("cache_write", plain * _WRITE)
    return (
        (tokens.input - tokens.cached - tokens.cache_write) * plain
        + tokens.cached * rates.get("cache_read", plain)
        + (tokens.cache_write - tokens.cache_write_1h) * write
        + tokens.cache_write_1h * max(write, plain * _WRITE_FOR_AN_HOUR)
        + tokens.output * rates["output"]
    ) / 1e6


def as_listed(tokens: Tokens, *names: str, base_url: str) -> float | None:
    """Return the cost in dollars under the first of a model's names that is listed, or None."""
    import genai_prices  # Slow to import.

    listed = next(filter(None, (_listing(name, base_url) for name in names if name)), None)
    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_write,
        cache_write_1h_tokens=tokens.cache_write_1h,
    )
    return float(listed.model.calc_price(usage, listed.provider).total_price) if listed else None


@lru_cache
def _listing(model: str, base_url: str) -> "PriceCalculation | None":
    """Find a model's price list: the endpoint's own, or else that of the model's maker, as for a gateway."""
    import genai_prices

    for provider_url in (base_url, None):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=provider_url)
    return None
