"""Counts of texts: caps on replies and on wrong codes, and which texts have been taken."""

from datetime import timedelta
from functools import partial

from sayso.channels.caps import Cap, Counters, Span
from sayso.channels.host import Host
from sayso.core.text import digest

_KIND = "texts"
_WRONG_CODES: dict[Span, int] = {"an hour": 5, "a day": 10}


async def count_reply(host: Host, key: str, number: str, *, per_hour: int, to_approver: bool) -> None:
    """Count a reply to a number, and refuse it if it is over a cap.

    Approvers are counted apart, so that no conversation uses up what a vote needs.
    """
    name, everyone = (f"{number} as an approver", "all approvers") if to_approver else (number, "all numbers")
    caps = (
        Cap("an hour", name, per_hour),
        Cap("a day", name, 3 * per_hour),
        Cap("a month", name, 15 * per_hour),
        Cap("a day", everyone, 100 * per_hour),
    )
    await Counters(host, _KIND).enforce(caps, partial(_keys, key), "SMS_SENDS_PER_HOUR")


async def count_wrong_code(host: Host, sid: str, number: str) -> None:
    for span in _WRONG_CODES:
        await Counters(host, _KIND).add(span, *_keys(sid, f"wrong codes of {number}"))


async def locked_for(host: Host, number: str) -> str:
    """Return "an hour" or "a day" if the number has sent all the wrong codes that it may in that span."""
    for span, cap in reversed(_WRONG_CODES.items()):
        if await Counters(host, _KIND).total(span, digest(f"wrong codes of {number}")) >= cap:
            return span
    return ""


async def count_taken(host: Host, sid: str) -> None:
    await host.store.count(f"texts-taken:{host.now():%Y%m}", sid, {sid: 1}, keep=timedelta(days=62))


async def is_taken(host: Host, sid: str) -> bool:
    """Look in this month and the last. A text that is replayed later can do no more than a forged one."""
    now = host.now()
    months = (now, now - timedelta(days=now.day))
    return any([(await host.store.totals(f"texts-taken:{month:%Y%m}", [sid]))[0] for month in months])


def _keys(entry: str, name: str) -> tuple[str, str]:
    """Return a counter's name and entry as digests, which keeps phone numbers out of the store's keys."""
    return digest(name), digest(entry + name)
