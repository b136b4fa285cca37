"""Check that people can sign in to each MCP server that has `auth`."""

from urllib.parse import parse_qs, urlsplit

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import require_encryption
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, warning
from sayso.adapters.http.console.connect import explain, missing_settings
from sayso.errors import SetupError
from sayso.runtime.oauth.accounts import ROOT, SHARED, servers_of
from sayso.tools.mcp import MCP


async def mcp_sign_in(app: LoadedApp, settings: Settings) -> Findings:
    try:
        require_encryption(app.bot, settings)
    except SetupError as error:
        yield failed(str(error))
    for server in servers_of(app.bot).values():
        for problem in missing_settings(server, settings):
            yield (warning if problem.endswith("set SAYSO_PUBLIC_URL.") else failed)(problem)
        yield await _issuer(server, settings.server_url)
        if server.auth == "shared":
            link = f"{settings.server_url.rstrip('/')}{ROOT}/{server.name}/{SHARED}"
            yield ok(f"An operator signs in to {server.name} for the bot, once, at {link}")


async def _issuer(server: MCP, public_url: str) -> Finding:
    """Find the server's issuer. That registers nothing there."""
    from mcp.client.oauth import OAuthError

    from sayso.runtime.oauth.client import oauth_app

    try:
        user = oauth_app(server, public_url).auth(server.url or "", user_id="doctor")
        found = (await user.discover()).authorization_server
        if found.registration_endpoint and not server.client_id:
            return ok(
                f"{server.name} signs people in through {found.issuer}, where the bot registers itself."
            )
        flow = await user.start_authorization(session_id="doctor")
    except (OAuthError, ValueError) as error:
        why = explain(server, error) if isinstance(error, OAuthError) else f"Check SAYSO_PUBLIC_URL: {error}"
        return failed(f"Nobody can sign in to {server.name}. {why}")
    (redirect,) = parse_qs(urlsplit(flow.url).query)["redirect_uri"]
    return ok(
        f"{server.name} signs people in through {found.issuer}, which must allow the redirect {redirect}"
    )
