"""The codes that tie a vote to one revision of a request. They stay out of the log, which programs read."""

import secrets
from datetime import timedelta
from functools import partial

from sayso.channels.host import Host
from sayso.core.approvals.cards import Card
from sayso.core.record import replace
from sayso.core.text import digest
from sayso.store.catalogue import SMS_CODES, SmsCode

_KEPT = timedelta(days=30)
"""How long a code is reserved after its request has ended, so that a late reply cannot decide another."""
_MOST_OPEN_SHORT, _MOST_KEPT_SHORT = 3, 500
"""Past these a code has six digits, so that neither a guess nor a slip becomes likely to hit one."""


class Codes:
    """One number's codes."""

    def __init__(self, host: Host, number: str) -> None:
        self._host, self._shelf = host, digest(number)
        self._at = partial(SMS_CODES.at, shelf=self._shelf)

    async def all(self) -> dict[str, SmsCode]:
        store, oldest = self._host.store, self._host.now() - _KEPT
        found = await SMS_CODES.all(store, self._shelf)
        for code in [code for code, each in found.items() if each.ends < oldest]:
            await self._at(code).delete(store)
            del found[code]
        return found

    def open(self, held: dict[str, SmsCode]) -> dict[str, SmsCode]:
        return {code: each for code, each in held.items() if not each.closed and each.ends > self._host.now()}

    async def issue(self, card: Card) -> str:
        """Return a card's code, and make one if it has none. That closes those of its earlier revisions."""
        held = await self.all()
        if code := code_of(card, held):
            return code
        for code, each in self.open(held).items():
            if (each.thread, each.request[0]) == (card.thread_id, card.request.id):
                await self.close(code)
        is_short = len(self.open(held)) < _MOST_OPEN_SHORT and len(held) < _MOST_KEPT_SHORT
        lowest = 1000 if is_short else 100_000
        new = SmsCode(thread=card.thread_id, request=card.request.key, ends=card.expires_at)
        while not await self._at(code := str(lowest + secrets.randbelow(9 * lowest))).create(
            self._host.store, new
        ):
            pass
        return code

    async def close(self, code: str) -> None:
        now = self._host.now()
        await self._at(code).update(self._host.store, lambda old: old and replace(old, closed=True, ends=now))


def code_of(card: Card, held: dict[str, SmsCode]) -> str:
    key = card.thread_id, card.request.key
    return next((code for code, each in held.items() if (each.thread, each.request) == key), "")
