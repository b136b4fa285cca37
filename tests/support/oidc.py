"""Two OpenID Connect providers on loopback: an independent one, and a strict one that can misbehave."""

import hashlib
import secrets
import time
from base64 import b64decode, urlsafe_b64encode
from contextlib import contextmanager
from threading import Thread
from urllib.parse import unquote_plus

from aiohttp import web
from aiohttp.test_utils import TestServer
from joserfc import jwt
from joserfc.jwk import ECKey
from yarl import URL

CLIENT_ID, CLIENT_SECRET = "sayso-console", "a client+secret/with:odd%characters"


def settings_for(issuer):
    return {
        "SAYSO_OIDC_ISSUER": issuer,
        "SAYSO_OIDC_CLIENT_ID": CLIENT_ID,
        "SAYSO_OIDC_CLIENT_SECRET": CLIENT_SECRET,
    }


@contextmanager
def independent_provider(**users):
    """oidc-provider-mock, with the claims of each subject. Gives its issuer."""
    import oidc_provider_mock as mock
    from werkzeug.serving import make_server

    known = [mock.User(sub=sub, claims=claims) for sub, claims in users.items()]
    server = make_server("127.0.0.1", 0, mock.app(require_nonce=True, user_claims=known), threaded=True)
    Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    try:
        yield f"http://127.0.0.1:{server.server_port}"
    finally:
        server.shutdown()


def new_key(kid):
    return ECKey.generate_key("P-256", {"kid": kid})


class StrictProvider:
    """Signs in whoever `claims` describes. With `like_slack`, it has Slack's endpoints and quirks."""

    def __init__(self, *, like_slack=False):
        self.like_slack, self.down = like_slack, False
        self.key = new_key("first")
        self.claims = {"email": "lead@example.com", "email_verified": True, "name": "Lee Lead"}
        """Laid over the standard claims. None leaves one out."""
        self.metadata, self.userinfo, self.asked = {}, {"sub": "1"}, None
        self.sign = lambda claims: jwt.encode({"alg": "ES256", "kid": self.key.kid}, claims, self.key)
        self._codes = {}
        self._token_path = "/api/openid.connect.token" if like_slack else "/token"

    async def __aenter__(self):
        @web.middleware
        async def outage(request, handler):
            return web.Response(status=502, text="<html>Bad gateway") if self.down else await handler(request)

        app = web.Application(middlewares=[outage])
        app.router.add_get("/.well-known/openid-configuration", self._discovery)
        app.router.add_get("/authorize", self._authorize)
        app.router.add_post(self._token_path, self._token)
        app.router.add_get("/keys", self._keys)
        app.router.add_get("/userinfo", self._userinfo)
        self._server = TestServer(app, host="127.0.0.1")
        await self._server.start_server()
        self.issuer = f"http://127.0.0.1:{self._server.port}"
        return self

    async def __aexit__(self, *exception):
        await self._server.close()

    async def _discovery(self, request):
        paths = {
            "authorization_endpoint": "/authorize",
            "token_endpoint": self._token_path,
            "jwks_uri": "/keys",
            "userinfo_endpoint": "/userinfo",
        }
        endpoints = {name: self.issuer + path for name, path in paths.items()}
        return web.json_response({"issuer": self.issuer, **endpoints, **self.metadata})

    async def _keys(self, request):
        return web.json_response({"keys": [self.key.as_dict(private=False)]})

    async def _userinfo(self, request):
        assert request.headers["Authorization"] == "Bearer an-access-token"
        return web.json_response(self.userinfo)

    async def _authorize(self, request):
        asked = self.asked = request.query
        assert (asked["response_type"], asked["client_id"]) == ("code", CLIENT_ID)
        assert "openid" in asked["scope"].split()
        assert asked.get("code_challenge_method") == (None if self.like_slack else "S256")
        self._codes[code := secrets.token_hex(8)] = asked
        raise web.HTTPFound(URL(asked["redirect_uri"]).with_query(code=code, state=asked["state"]))

    async def _token(self, request):
        form = await request.post()
        if self.like_slack:
            client = [form.get("client_id"), form.get("client_secret")]
        else:
            pair = b64decode(request.headers["Authorization"].removeprefix("Basic ")).decode()
            client = [*map(unquote_plus, pair.split(":"))]
        if client != [CLIENT_ID, CLIENT_SECRET]:
            return self._refuse("invalid_client")
        asked, challenge = self._codes.pop(form["code"], {}), None
        if verifier := form.get("code_verifier"):
            challenge = urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=").decode()
        if (asked.get("redirect_uri"), asked.get("code_challenge")) != (form["redirect_uri"], challenge):
            return self._refuse("invalid_grant")
        now = int(time.time())
        standard = {"iss": self.issuer, "sub": "1", "aud": CLIENT_ID, "iat": now, "exp": now + 300}
        claims = standard | {"nonce": asked["nonce"]} | self.claims
        token = self.sign({name: value for name, value in claims.items() if value is not None})
        return web.json_response(
            {"access_token": "an-access-token", "token_type": "Bearer", "id_token": token}
        )

    def _refuse(self, error):
        return web.json_response({"ok": False, "error": error}, status=200 if self.like_slack else 400)
