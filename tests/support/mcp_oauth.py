"""The SDK's own MCP server and authorisation server, on loopback. Whoever is `at_browser` consents."""

import asyncio
import json
import secrets
import socket
import time
from contextlib import asynccontextmanager

import uvicorn
from mcp.server.auth.middleware.auth_context import get_access_token
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    RefreshToken,
    construct_redirect_uri,
)
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.server.mcpserver import MCPServer
from mcp.shared.auth import OAuthToken
from starlette.requests import Request
from starlette.responses import Response

from tests.support.mcp_client import until


class Crm:
    def __init__(self, origin, *, registers):
        self.issuer, self.url = origin, f"{origin}/mcp"
        self.at_browser = "ann"
        self.clients, self.codes, self.access, self.refresh = {}, {}, {}, {}
        self.issued, self.refreshes, self.done = [], 0, []
        self.breaks_on = ""
        self.needs_scope = {}
        """The further scope that each tool takes."""
        options = ClientRegistrationOptions(
            enabled=registers, valid_scopes=["crm", "admin"], default_scopes=["crm", "admin"]
        )
        settings = AuthSettings(
            issuer_url=origin,
            resource_server_url=self.url,
            required_scopes=["crm"],
            validate_token_resource=False,
            client_registration_options=options,
            revocation_options=RevocationOptions(enabled=True),
        )
        server = MCPServer("crm", auth=settings, auth_server_provider=self, log_level="WARNING")

        @server.tool()
        def whoami() -> str:
            token = get_access_token()
            return f"{token.subject} holds {token.token} and {list(self.refresh)[-1]}"

        @server.tool()
        def add(lead: str) -> str:
            self.done.append(("add", lead, get_access_token().subject))
            return f"added {lead}"

        @server.tool()
        def remove(lead: str) -> str:
            self.done.append(("remove", lead, get_access_token().subject))
            return f"removed {lead}"

        self._app = server.streamable_http_app()

    async def app(self, scope, receive, send):
        if scope["type"] == "http" and scope["path"] == "/mcp" and scope["method"] == "POST":
            request = Request(scope, receive)
            body = await request.body()
            token = self.access.get(request.headers.get("Authorization", "").removeprefix("Bearer "))
            params = json.loads(body).get("params", {})
            if params.get("name") == self.breaks_on:
                return await Response(status_code=502)(scope, receive, send)
            needed = self.needs_scope.get(params.get("name"))
            if token and needed and needed not in token.scopes:
                challenge = {"WWW-Authenticate": f'Bearer error="insufficient_scope", scope="{needed}"'}
                return await Response(status_code=403, headers=challenge)(scope, receive, send)
            unread, rest = [{"type": "http.request", "body": body}], receive

            async def receive():
                return unread.pop() if unread else await rest()

        return await self._app(scope, receive, send)

    def sign_everyone_out(self):
        self.access.clear()
        self.refresh.clear()

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client):
        self.clients[client.client_id] = client.model_copy(update={"scope": "crm admin"})

    async def authorize(self, client, params):
        code = secrets.token_hex(16)
        given = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(
            code=code,
            expires_at=time.time() + 600,
            client_id=client.client_id,
            subject=self.at_browser,
            **given,
        )
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.get(code)

    async def exchange_authorization_code(self, client, code):
        return self._issue(self.codes.pop(code.code))

    async def load_refresh_token(self, client, token):
        return self.refresh.get(token)

    async def exchange_refresh_token(self, client, token, scopes):
        self.refreshes += 1
        return self._issue(self.refresh.pop(token.token))

    async def load_access_token(self, token):
        return self.access.get(token)

    async def revoke_token(self, token):
        for tokens in (self.access, self.refresh):
            for key in [key for key, each in tokens.items() if each.subject == token.subject]:
                del tokens[key]

    def _issue(self, grant):
        access, refresh = f"a{secrets.token_hex(8)}", f"r{secrets.token_hex(8)}"
        about = {"client_id": grant.client_id, "scopes": grant.scopes, "subject": grant.subject}
        self.access[access] = AccessToken(token=access, **about)
        self.refresh[refresh] = RefreshToken(token=refresh, **about)
        self.issued += [access, refresh]
        return OAuthToken(
            access_token=access, refresh_token=refresh, expires_in=3600, scope=" ".join(grant.scopes)
        )


@asynccontextmanager
async def protected_crm(*, registers=True):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        crm = Crm(f"http://127.0.0.1:{listener.getsockname()[1]}", registers=registers)
        # On a busy machine, the usual five seconds can end just as a client uses its connection again.
        config = uvicorn.Config(
            crm.app, log_config=None, ws="none", interface="asgi3", timeout_keep_alive=600
        )
        host = uvicorn.Server(config)
        serving = asyncio.create_task(host.serve([listener]))
        await until(lambda: host.started)
        try:
            yield crm
        finally:
            host.should_exit = True
            await serving
