"""What a model call cost, from the prices that `genai-prices` bundles."""

from contextlib import suppress
from functools import lru_cache
from typing import TYPE_CHECKING

from sayso.models.formats.common import Tokens

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation


def price(tokens: Tokens, *, model: str, base_url: str) -> float | None:
    """Return the cost in dollars, or None for an unknown model."""
    import genai_prices  # Slow to import.

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cached,
        cache_write_tokens=tokens.cache_write,
    )
    listed = _listing(model, base_url)
    return float(listed.model.calc_price(usage, listed.provider).total_price) if listed else None


@lru_cache
def _listing(model: str, base_url: str) -> "PriceCalculation | None":
    """Find a model's price list: the endpoint's own, or else that of the model's maker, as for a gateway."""
    import genai_prices

    for provider_url in (base_url, None):
        with suppress(LookupError):
            return genai_prices.calc_price(genai_prices.Usage(), model, provider_api_url=provider_url)
    return None
