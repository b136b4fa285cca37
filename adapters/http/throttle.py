"""Limit how many different tries one client may make in ten minutes, such as guesses at a token.

Tries are counted in the store, for all processes. Each process also counts its own, so the limit holds for a
burst and while the store is down, and a client that has been stopped costs the store nothing.
"""

import asyncio
import math
from contextlib import suppress
from datetime import timedelta
from ipaddress import IPv6Address, IPv6Network, ip_address

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.core.text import digest, well_formed
from sayso.runtime.runtime import Runtime
from sayso.store.protocol import StoreUnavailable

_WINDOW = timedelta(minutes=10)
_CLIENTS_OF_A_PEER = 3
"""How many clients' tries may come through one peer that is not known to be a proxy."""
_SECONDS_FOR_THE_STORE = 1


class Throttled(web.HTTPTooManyRequests):
    def __init__(self, what: str, seconds: int) -> None:
        super().__init__(
            text=f"Too many {what} came from your address (SAYSO_WRONG_TOKENS): try again in {seconds} s.",
            headers={"Retry-After": str(seconds)},
        )


class Throttle:
    def __init__(self, runtime: Runtime, settings: Settings, what: str) -> None:
        self._runtime, self._settings, self._what = runtime, settings, what
        self._window = 0
        self._seen: dict[str, set[str]] = {}

    async def check(self, request: web.Request, *, counting: str | None = None) -> None:
        """Raise `Throttled` if this client has no tries left. `counting` uses one, unless it is a repeat."""
        window, into = divmod(self._runtime.now().timestamp(), _WINDOW.total_seconds())
        if window != self._window:
            self._window, self._seen = int(window), {}
        limits = self._limits(request)
        # So short that it tells nothing of a mistyped token.
        mark = None if counting is None else digest(well_formed(f"{list(limits)} {counting}"))[:8]
        if not (self._allows_here(limits, mark) and await self._allows_everywhere(limits, mark)):
            raise Throttled(self._what, math.ceil(_WINDOW.total_seconds() - into))

    def _limits(self, request: web.Request) -> dict[str, int]:
        """Return each count that a request belongs to, with its limit, the narrowest first."""
        most, proxies = self._settings.wrong_tokens, self._settings.proxies
        peer = _network(request.remote or "")
        hops = [hop for line in request.headers.getall("X-Forwarded-For", ()) for hop in line.split(",")]
        if proxies:
            return {(_network(hops[-proxies]) if len(hops) >= proxies else "") or peer: most}
        # The header may be a proxy's or a guesser's own. It tells clients apart, but buys few more tries.
        client = _network(hops[-1]) if hops else ""
        return {f"{client} through {peer}": most, f"all through {peer}": most * _CLIENTS_OF_A_PEER}

    def _allows_here(self, limits: dict[str, int], mark: str | None) -> bool:
        if any(len(self._seen.get(client, ())) >= most for client, most in limits.items()):
            return False
        if mark:
            for client in limits:
                self._seen.setdefault(client, set()).add(mark)
        return True

    async def _allows_everywhere(self, limits: dict[str, int], mark: str | None) -> bool:
        store, window = self._runtime.store, f"tries:{self._what}:{self._window}"
        with suppress(StoreUnavailable, TimeoutError):
            async with asyncio.timeout(_SECONDS_FOR_THE_STORE):
                if mark is None:
                    totals = await store.totals(window, list(limits))
                    return all(total < most for total, most in zip(totals, limits.values(), strict=True))
                for client, most in limits.items():
                    (total,) = await store.count(window, f"{client} {mark}", {client: 1}, keep=_WINDOW)
                    if total > most:
                        return False
        return True


def _network(address: str) -> str:
    """Return an IPv4 address or an IPv6 address's /64, without the port that some proxies add, or nothing."""
    text = address.strip()
    if text.startswith("[") or text.count(":") == 1:
        text = text.partition("]" if text.startswith("[") else ":")[0].removeprefix("[")
    try:
        ip = ip_address(text)
    except ValueError:
        return ""
    if isinstance(ip, IPv6Address):
        return str(ip.ipv4_mapped or IPv6Network((int(ip), 64), strict=False))
    return str(ip)
