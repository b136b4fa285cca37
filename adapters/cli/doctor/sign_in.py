"""Check how people sign in: to the console, where some have a role, and to each MCP server with `auth`."""

from urllib.parse import parse_qs, urlsplit

from sayso.adapters.app.roles import bare_groups_in, groups_in, is_domain
from sayso.adapters.app.settings import Settings
from sayso.adapters.app.stores import require_encryption
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, skipped, warning
from sayso.adapters.cli.doctor.lookup import look_up
from sayso.adapters.http.console.mcp_sign_in import explain, missing_settings
from sayso.core.addresses import is_email
from sayso.core.text import listed
from sayso.errors import SetupError
from sayso.loopback import is_loopback
from sayso.runtime.oauth.accounts import ROOT, SHARED, servers_of
from sayso.tools.mcp import MCP


async def sign_in(app: LoadedApp, settings: Settings) -> Findings:
    if settings.uses_oidc:
        async for finding in _provider(settings):
            yield finding
    elif settings.sends_sign_in_links:
        yield ok(f"People sign in at {settings.server_url.rstrip('/')}/console, by a link in their Slack DM.")
    else:
        if settings.auditors:
            yield warning("No auditor can sign in: set SAYSO_OIDC_ISSUER or, with Slack, SAYSO_PUBLIC_URL.")
        return
    if (
        settings.public_url
        and settings.public_url.startswith("http:")
        and not is_loopback(settings.public_url)
    ):
        yield warning("Sessions can be stolen over plain HTTP: give SAYSO_PUBLIC_URL an https address.")
    for role, entries in (("Operators", settings.operators), ("Auditors", settings.auditors)):
        if entries:
            yield ok(f"{role}: {listed(entries)}.")
    if not (settings.operators or settings.admin_token):
        yield warning("Nobody can halt or steer in the console: set SAYSO_OPERATORS.")
    # Only Slack's entries can be looked up. A provider's people and groups show once someone signs in.
    entries = settings.operators + settings.auditors
    unknowable = bare_groups_in(entries)
    if settings.uses_oidc and not settings.signs_in_with_slack:
        unknowable += [*groups_in(entries), *filter(is_email, entries)]
    people = [entry for entry in entries if entry not in unknowable and not is_domain(entry)]
    for found in (await look_up(app.bot, settings, people, ())).values():
        yield found.finding


async def _provider(settings: Settings) -> Findings:
    from sayso.adapters.http.console.oidc import Provider, ProviderError

    provider = Provider(settings)
    try:
        metadata = await provider.discover()
        await provider.keys(metadata)
    except ProviderError as error:
        yield failed(f"Nobody can sign in through SAYSO_OIDC_ISSUER. {error}")
        return
    yield ok(f"People sign in through {metadata.issuer}.")
    if not settings.public_url:
        yield warning(f"The provider will send people back to {settings.server_url}: set SAYSO_PUBLIC_URL.")
    if metadata.is_slack and not (settings.slack_bot_token or settings.slack_member_teams):
        yield failed("Sayso cannot tell which Slack workspace is yours: set SLACK_MEMBER_TEAMS.")
    yield skipped(
        f"Only a sign-in shows if the provider takes the secret, and allows {provider.redirect_uri}."
    )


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
