"""Sign in through an OpenID Connect provider, and work out from its claims who the person is."""

import secrets
from typing import Any
from urllib.parse import quote, unquote

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.http.console.oidc import Attempt, BadToken, Provider, ProviderError
from sayso.adapters.http.console.sign_in import SignIn, slack_of
from sayso.adapters.http.console.urls import CALLBACK, redirect
from sayso.adapters.http.console.visitors import Route
from sayso.channels.protocol import ChannelError
from sayso.core.addresses import is_email
from sayso.core.people import Person
from sayso.core.text import visible, well_formed
from sayso.runtime.runtime import Runtime, log

_ATTEMPT_SECONDS = 600
_LONGEST_NAME = 200
_SLACK = "https://slack.com/"


class OidcSignIn:
    def __init__(self, runtime: Runtime, settings: Settings, sign_in: SignIn) -> None:
        self._runtime, self._settings, self._sign_in = runtime, settings, sign_in
        self._provider = Provider(settings)

    def routes(self) -> list[Route]:
        return [
            Route("GET", "/sign-in/provider", self._leave, None),
            Route("GET", "/sign-in/callback", self._return, None),
        ]

    async def _leave(self, request: web.Request) -> web.Response:
        """Send the browser to the provider. Nothing is stored, so a stranger can fill nothing up."""
        then = self._sign_in.destination(request, request.query.get("then", ""))
        attempt = Attempt(secrets.token_urlsafe(32))
        try:
            response = redirect(self._provider.authorization_url(await self._provider.discover(), attempt))
        except ProviderError as error:
            return self._failure(error, then)
        response.set_cookie(
            _cookie(attempt.state),
            f"{attempt.secret}.{quote(then, safe='')}",
            path=CALLBACK,
            max_age=_ATTEMPT_SECONDS,
            httponly=True,
            samesite="Lax",
            secure=self._provider.redirect_uri.startswith("https:"),
        )
        return response

    async def _return(self, request: web.Request) -> web.Response:
        state = request.query.get("state", "")
        secret, _, page = request.cookies.get(_cookie(state), "").partition(".")
        attempt, then = Attempt(secret), self._sign_in.destination(request, unquote(page))
        if not secret or attempt.state != state:
            problem = "That sign-in began in another browser, or too long ago: try again."
            return self._sign_in.page(then=then, problem=problem)
        try:
            claims = await self._claims(request, attempt)
            person = await self._person(claims)
        except ProviderError as error:
            response = self._failure(error, then)
        except web.HTTPForbidden as error:
            response = self._sign_in.page(then=then, problem=error.text or "", status=403)
        else:
            response = await self._sign_in.admit(request, person, then, groups=_groups(claims))
        response.del_cookie(_cookie(state), path=CALLBACK)
        return response

    async def _claims(self, request: web.Request, attempt: Attempt) -> dict[str, Any]:
        if not (code := request.query.get("code")):
            cause = request.query.get("error", "it gave no code")[:100]
            raise web.HTTPForbidden(text=well_formed(f"The provider did not sign you in ({cause})."))
        metadata = await self._provider.discover()
        claims = await self._provider.claims(metadata, attempt, well_formed(code), self._runtime.now())
        if metadata.is_slack and f"{_SLACK}team_id" not in claims:
            raise BadToken("Slack's ID token names no workspace.")
        return claims

    async def _person(self, claims: dict[str, Any]) -> Person:
        given = claims.get("name")
        name = (
            self._runtime.redact(visible(given[:_LONGEST_NAME], prose=True)) if isinstance(given, str) else ""
        )
        address = _verified_address(claims)
        if f"{_SLACK}team_id" in claims:
            user = await self._slack_user(claims)
            is_theirs = self._settings.slack_addresses.get(address or "", user) == user
            return Person(id=user, name=name, email=address if is_theirs else None)
        if address is None:
            raise web.HTTPForbidden(
                text="Your provider has not verified your email address, so Sayso cannot tell who you are."
            )
        return Person(id=address, name=name, email=address)

    async def _slack_user(self, claims: dict[str, Any]) -> str:
        """Return their id. Anyone can make a workspace, so another's word counts for nothing."""
        from sayso.adapters.slack.workspace import is_user

        ours = list(self._settings.slack_member_teams)
        try:
            if slack := slack_of(self._runtime):
                ours.append(await slack.team_id())
        except ChannelError as error:
            raise ProviderError(str(error)) from None
        if not any(claims.get(f"{_SLACK}{name}") in ours for name in ("team_id", "enterprise_id")):
            raise web.HTTPForbidden(
                text="That account is in another Slack workspace. Sign in with one in the bot's workspace, "
                "or have yours added to SLACK_MEMBER_TEAMS."
            )
        if not is_user(user := str(claims.get(f"{_SLACK}user_id"))):
            raise BadToken("Slack's ID token names no user.")
        return user

    def _failure(self, error: ProviderError, then: str) -> web.Response:
        problem = f"Signing in did not work. {self._runtime.redact(str(error))}"
        log.warning("%s", visible(problem))
        return self._sign_in.page(
            then=then, problem=problem, status=401 if isinstance(error, BadToken) else 503
        )


def _cookie(state: str) -> str:
    """Name an attempt's cookie. Each has its own, so that two tabs can sign in at once."""
    return f"sayso_sign_in_{state[:8]}"


def _verified_address(claims: dict[str, Any]) -> str | None:
    # Microsoft Entra ID has a claim of its own for this, and some providers write it as a string.
    verified, address = claims.get("email_verified", claims.get("xms_edov")), claims.get("email")
    if not (verified is True or verified == "true") or not isinstance(address, str):
        return None
    # Outside ASCII, a letter's lower case can be another address's letter.
    is_plain = address.isascii() and address.isprintable() and " " not in address and address.count("@") == 1
    return address.lower() if is_plain and is_email(address.lower()) else None


def _groups(claims: dict[str, Any]) -> list[str]:
    groups = claims.get("groups")
    listed = groups if isinstance(groups, list) else [groups]
    return [well_formed(name) for name in listed if isinstance(name, str)]
