"""Slack's rate tiers. It publishes the rates but not the bursts, so those are our own choice."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Tier:
    per_minute: int
    burst: int
    per_channel: bool = False


TIER_1 = Tier(1, burst=15)
TIER_2 = Tier(20, burst=20)
TIER_3 = Tier(50, burst=50)
TIER_4 = Tier(100, burst=100)
POSTING = Tier(60, burst=20, per_channel=True)
ALL_POSTING = Tier(300, burst=300)
"""Slack says "several hundred" a minute, in all channels together."""


class Allowance:
    """A token bucket that starts full."""

    def __init__(self, tier: Tier) -> None:
        self._tier = tier
        self._left = float(tier.burst)
        self._at = -math.inf

    def spend(self, now: float) -> int:
        """Take one call and give 0, or give the whole seconds to wait for one."""
        per_second = self._tier.per_minute / 60
        self._left = min(self._tier.burst, self._left + (now - self._at) * per_second)
        self._at = now
        if self._left < 1:
            return math.ceil((1 - self._left) / per_second)
        self._left -= 1
        return 0
