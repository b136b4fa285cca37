"""How long to wait before trying something again."""

from sayso.core.text import digest


def backoff(failures: int) -> float:
    """Return seconds: few at first, enough to resume soon after an outage, and many during a long one."""
    return 300.0 if failures > 120 else min(2.0 ** min(failures, 5), 30.0)


def spread(wait: float, delay: float, seed: str) -> float:
    """Add jitter to `delay`, so that what failed together does not retry together. Never undercut `wait`."""
    share = int(digest(seed)[:4], 16) / 0xFFFF / 4
    return round(max(wait + min(wait, 10) * share, delay * (1 - share)), 3)
