"""Send an account's OAuth token with each request to a server, and keep it out of what comes back."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress

import httpx2
from mcp.client.oauth import AuthorizationRequiredError, OAuthError, UserAuth

from sayso.tools.mcp.connection import Credentials, RequestRefused


class Bearer(httpx2.Auth):
    """Wraps the SDK's own auth, so that its errors say which request was refused."""

    def __init__(
        self,
        user: UserAuth,
        credentials: Credentials,
        on_refused: Callable[[tuple[str, ...]], Awaitable[str]],
    ) -> None:
        """`on_refused` is told which scopes a new sign-in must add. It returns what to say of the refusal."""
        self._user, self._credentials, self._on_refused = user, credentials, on_refused
        self._sent = ""

    async def async_auth_flow(
        self, request: httpx2.Request
    ) -> AsyncGenerator[httpx2.Request, httpx2.Response]:
        try:
            async with aclosing(self._user.async_auth_flow(request)) as flow:
                with suppress(StopAsyncIteration):
                    request = await anext(flow)
                    while True:
                        await self._hide(request.headers.get("Authorization", ""))
                        request = await flow.asend((yield request))
                return
        except AuthorizationRequiredError as error:
            why = await self._on_refused(error.challenge.scopes if error.challenge else ())
        except OAuthError as error:
            why = str(error)
        raise RequestRefused(why, request=request)

    async def _hide(self, header: str) -> None:
        if header != self._sent:
            self._credentials.add(header.removeprefix("Bearer "))
            if tokens := await self._user.get_tokens():
                self._credentials.add(tokens.refresh_token or "")
            self._sent = header
