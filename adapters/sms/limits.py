"""Counts of texts: caps on replies and on wrong codes, and which texts have been taken."""

from datetime import timedelta
from functools import partial

from sayso.channels.host import Host
from sayso.channels.protocol import ChannelError
from sayso.core.text import digest

_SPANS = {"an hour": ("%Y%m%d%H", 1), "a day": ("%Y%m%d", 1), "a month": ("%Y%m", 31)}
"""How each is named, and for how many days its counts are kept."""
_WRONG_CODES = {"an hour": 5, "a day": 10}


async def count_reply(host: Host, key: str, number: str, *, per_hour: int, to_approver: bool) -> None:
    """Count a text that answers one, or refuse it. That ends a loop with another bot, even a slow one.

    Approvers are counted apart, so that no conversation uses up what a vote needs.
    """
    name, everyone = (f"{number} as an approver", "all approvers") if to_approver else (number, "all numbers")
    # The narrowest first, so that what one cap refuses uses up nothing of the wider ones.
    for span, whose, cap in (
        ("an hour", name, per_hour),
        ("a day", name, 3 * per_hour),
        ("a month", name, 15 * per_hour),
        ("a day", everyone, 100 * per_hour),
    ):
        if await host.retry_store(partial(_count, host, span, whose, key)) > cap:
            problem = f"That is over {cap} texts {span} for {whose}"
            raise ChannelError("refused", f"{problem}: raise SMS_SENDS_PER_HOUR if this is no loop.")


async def count_wrong_code(host: Host, sid: str, number: str) -> None:
    for span in _WRONG_CODES:
        await _count(host, span, f"wrong codes of {number}", sid)


async def locked_for(host: Host, number: str) -> str:
    """Return "an hour" or "a day" if the number has sent all the wrong codes that it may in that span."""
    for span, cap in reversed(_WRONG_CODES.items()):
        (total,) = await host.store.totals(_window(host, span), [digest(f"wrong codes of {number}")])
        if total >= cap:
            return span
    return ""


async def count_taken(host: Host, sid: str) -> None:
    await host.store.count(f"texts-taken:{host.now():%Y%m}", sid, {sid: 1}, keep=timedelta(days=62))


async def is_taken(host: Host, sid: str) -> bool:
    """Look in this month and the last. A text that is replayed later can do no more than a forged one."""
    now = host.now()
    months = (now, now - timedelta(days=now.day))
    return any([(await host.store.totals(f"texts-taken:{month:%Y%m}", [sid]))[0] for month in months])


async def _count(host: Host, span: str, name: str, entry: str) -> float:
    keep = timedelta(days=_SPANS[span][1])
    (total,) = await host.store.count(_window(host, span), digest(entry + name), {digest(name): 1}, keep=keep)
    return total


def _window(host: Host, span: str) -> str:
    return f"texts:{host.now():{_SPANS[span][0]}}"
