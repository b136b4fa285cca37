"""An OpenID Connect client for the authorization code flow. It is imported only if a provider is set.

It caches nothing. Sign-ins are rare, and so a new key works at once, and a withdrawn one never does.
"""

import hashlib
import hmac
import json
from base64 import b64encode, urlsafe_b64encode
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Annotated, Any
from urllib.parse import quote, urlencode

import aiohttp
from joserfc import jws, jwt
from joserfc.errors import JoseError
from joserfc.jwk import KeySet
from pydantic import AfterValidator, BaseModel, ValidationError

from sayso.adapters.app.settings import Settings, private_url
from sayso.adapters.http.console.urls import CALLBACK
from sayso.loopback import is_loopback

Json = dict[str, Any]
Endpoint = Annotated[str, AfterValidator(private_url)]

_SCOPES = ("openid", "email", "profile")
_ALGORITHMS = [f"{family}{bits}" for family in ("RS", "PS", "ES") for bits in (256, 384, 512)]
_SECONDS = 10
_CLOCK_SKEW_SECONDS = 60
_LARGEST_ANSWER = 2**20


class ProviderError(Exception):
    """The provider is down, or does not do as it should. The message is fit for anyone to read."""


class BadToken(ProviderError):
    """The provider has refused the code, or its ID token does not hold."""


@dataclass(frozen=True)
class Attempt:
    """One trip to the provider. All its values come from a secret that only the browser keeps."""

    secret: str

    @property
    def state(self) -> str:
        return self._derive("state")

    @property
    def nonce(self) -> str:
        return self._derive("nonce")

    @property
    def verifier(self) -> str:
        return self._derive("verifier")

    def _derive(self, purpose: str) -> str:
        return hmac.digest(self.secret.encode(errors="replace"), purpose.encode(), "sha256").hex()


class Metadata(BaseModel):
    """What is used of the provider's discovery document."""

    issuer: str
    authorization_endpoint: Endpoint
    token_endpoint: Endpoint
    jwks_uri: Endpoint
    userinfo_endpoint: Endpoint | None = None
    scopes_supported: list[str] = []
    code_challenge_methods_supported: list[str] = []
    token_endpoint_auth_methods_supported: list[str] = ["client_secret_basic"]

    @property
    def is_slack(self) -> bool:
        return self.token_endpoint.endswith("/api/openid.connect.token")

    @property
    def takes_pkce(self) -> bool:
        """Others ignore PKCE if they lack it. Slack can fail when it comes together with a client secret."""
        return not self.is_slack or "S256" in self.code_challenge_methods_supported


class Provider:
    def __init__(self, settings: Settings) -> None:
        settings.require_oidc()
        self._issuer = (settings.oidc_issuer or "").removesuffix("/.well-known/openid-configuration")
        self._client, self._secret = settings.oidc_client_id or "", settings.oidc_client_secret or ""
        self._wants_groups = settings.roles_name_groups
        self.redirect_uri = settings.server_url.rstrip("/") + CALLBACK

    async def discover(self) -> Metadata:
        url = f"{self._issuer.rstrip('/')}/.well-known/openid-configuration"
        try:
            metadata = Metadata.model_validate(await _fetch(url))
        except ValidationError as error:
            field = error.errors()[0]["loc"][0]
            raise ProviderError(f"{url} gives no usable {field}: check SAYSO_OIDC_ISSUER.") from None
        if metadata.issuer.rstrip("/") != self._issuer.rstrip("/"):
            raise ProviderError(
                f"The provider calls itself {metadata.issuer[:200]}: check SAYSO_OIDC_ISSUER."
            )
        return metadata

    async def keys(self, metadata: Metadata) -> KeySet:
        published: Any = await _fetch(metadata.jwks_uri)
        try:
            return KeySet.import_key_set(published)
        except (JoseError, LookupError, TypeError, ValueError):
            raise ProviderError(f"{metadata.jwks_uri} holds no usable keys.") from None

    def authorization_url(self, metadata: Metadata, attempt: Attempt) -> str:
        groups = ["groups"] if self._wants_groups and "groups" in metadata.scopes_supported else []
        query = {
            "response_type": "code",
            "client_id": self._client,
            "redirect_uri": self.redirect_uri,
            "scope": " ".join([*_SCOPES, *groups]),
            "state": attempt.state,
            "nonce": attempt.nonce,
        }
        if metadata.takes_pkce:
            challenge = urlsafe_b64encode(hashlib.sha256(attempt.verifier.encode()).digest()).rstrip(b"=")
            query |= {"code_challenge": challenge.decode(), "code_challenge_method": "S256"}
        endpoint = metadata.authorization_endpoint
        return f"{endpoint}{'&' if '?' in endpoint else '?'}{urlencode(query, quote_via=quote)}"

    async def claims(self, metadata: Metadata, attempt: Attempt, code: str, now: datetime) -> Json:
        """Exchange a code, and return what the provider says of the person."""
        tokens = await self._exchange(metadata, attempt, code)
        claims = self._validate(tokens["id_token"], await self.keys(metadata), metadata, attempt, now)
        # Some providers keep the ID token thin, and give the rest only when asked.
        lacks_address = not ("email" in claims and claims.keys() & {"email_verified", "xms_edov"})
        lacks_groups = self._wants_groups and "groups" not in claims and not metadata.is_slack
        if metadata.userinfo_endpoint and (lacks_address or lacks_groups):
            bearer = f"Bearer {quote(str(tokens.get('access_token')), safe='+/=')}"
            more = await _fetch(metadata.userinfo_endpoint, headers={"Authorization": bearer})
            if more.get("sub") != claims["sub"]:
                raise BadToken("The provider's user info is about someone else.")
            # An address and the word that it is verified must come from the same answer.
            taken = ("email", "email_verified", "xms_edov") if lacks_address else ()
            claims = more | claims | {name: more.get(name) for name in taken}
        return claims

    async def _exchange(self, metadata: Metadata, attempt: Attempt, code: str) -> Json:
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": self.redirect_uri}
        headers = {}
        if metadata.takes_pkce:
            form["code_verifier"] = attempt.verifier
        if metadata.is_slack or "client_secret_basic" not in metadata.token_endpoint_auth_methods_supported:
            form |= {"client_id": self._client, "client_secret": self._secret}
        else:
            pair = f"{quote(self._client, safe='')}:{quote(self._secret, safe='')}"
            headers["Authorization"] = f"Basic {b64encode(pair.encode()).decode()}"
        tokens = await _fetch(metadata.token_endpoint, form=form, headers=headers)
        if not isinstance(tokens.get("id_token"), str):  # Slack refuses with a 200.
            cause = str(tokens.get("error", "it gave no ID token"))[:100]
            raise BadToken(
                f"The provider refused the sign-in ({cause}). If that happens again, "
                "check SAYSO_OIDC_CLIENT_ID and SAYSO_OIDC_CLIENT_SECRET."
            )
        return tokens

    def _validate(
        self, token: str, keys: KeySet, metadata: Metadata, attempt: Attempt, now: datetime
    ) -> Json:
        expected = jwt.JWTClaimsRegistry(
            now=int(now.timestamp()),
            leeway=_CLOCK_SKEW_SECONDS,
            iss={"essential": True, "value": metadata.issuer},
            aud={"essential": True, "value": self._client},
            azp={"value": self._client},
            nonce={"essential": True, "value": attempt.nonce},
            sub={"essential": True},
            exp={"essential": True},
            iat={"essential": True},
        )
        try:
            registry = jws.JWSRegistry(algorithms=_ALGORITHMS, strict_check_header=False)
            claims = jwt.decode(token, keys, registry=registry).claims
            expected.validate(claims)
        except (JoseError, ValueError, TypeError) as error:
            cause = str(error).strip(": ")[:200]
            raise BadToken(f"The provider's ID token is not valid ({cause}).") from None
        if claims["aud"] not in (self._client, [self._client]) and "azp" not in claims:
            raise BadToken(
                "The provider's ID token is not valid (it may have been issued to another client)."
            )
        return claims


async def _fetch(
    url: str, *, form: dict[str, str] | None = None, headers: dict[str, str] | None = None
) -> Json:
    """Return the JSON object at a URL. A `form` is posted, and its refusal is returned like any answer."""
    timeout = aiohttp.ClientTimeout(total=_SECONDS)
    try:
        async with (
            aiohttp.ClientSession(timeout=timeout, trust_env=not is_loopback(url)) as session,
            session.request(
                "POST" if form else "GET", url, data=form, headers=headers, allow_redirects=False
            ) as response,
        ):
            body = bytearray()
            while len(body) <= _LARGEST_ANSWER and (chunk := await response.content.readany()):
                body += chunk
    except (aiohttp.ClientError, TimeoutError) as error:
        raise ProviderError(f"The provider does not answer at {url} ({type(error).__name__}).") from None
    if response.status != 200 and not (form and response.status in (400, 401, 403)):
        raise ProviderError(f"The provider answered {response.status} at {url}.")
    with suppress(ValueError, RecursionError):
        if isinstance(answer := json.loads(body), dict):
            return answer
    raise ProviderError(f"The provider's answer at {url} is no JSON object.")
