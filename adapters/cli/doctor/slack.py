"""Check Slack's tokens and scopes."""

from sayso.adapters.app.channels import uses_slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.app import LoadedApp
from sayso.adapters.cli.doctor.findings import Findings, failed, ok, warning
from sayso.adapters.slack.api import SlackApi, SlackError, connect
from sayso.adapters.slack.manifest import SCOPES


async def slack_bot(app: LoadedApp, settings: Settings) -> Findings:
    if not uses_slack(app.bot, settings):
        return
    settings.require_bot_token()
    async with connect(settings) as api:
        me = await api.call("auth.test")
        yield ok(f"SLACK_BOT_TOKEN belongs to @{me['user']} in {me['team']}.")
        granted = await _scopes(api)
    missing = [scope for scope in SCOPES if scope not in granted]
    for scope in missing:
        yield failed(
            f"The bot needs {scope} to {SCOPES[scope]}: add it under OAuth & Permissions, and reinstall."
        )
    if not missing:
        yield ok(f"It has all {len(SCOPES)} scopes.")


async def granted_scopes(settings: Settings) -> set[str]:
    settings.require_bot_token()
    async with connect(settings) as api:
        await api.identity()  # It words a bad token as a `SlackError`.
        return await _scopes(api)


async def _scopes(api: SlackApi) -> set[str]:
    # Slack names a token's scopes only in a header, which `call` does not pass on.
    headers = {name.lower(): value for name, value in (await api.client.auth_test()).headers.items()}
    return {scope.strip() for scope in headers.get("x-oauth-scopes", "").split(",")}


async def slack_events(app: LoadedApp, settings: Settings) -> Findings:
    if not uses_slack(app.bot, settings):
        return
    settings.require_slack_events()
    if settings.slack_signing_secret:
        yield ok("HTTP: SLACK_SIGNING_SECRET is set. Only a request from Slack can show that it is right.")
    if not settings.slack_app_token:
        return
    # The address is left unused: connecting to it would take events from the running bot.
    async with connect(settings.model_copy(update={"slack_bot_token": settings.slack_app_token})) as api:
        try:
            await api.call("apps.connections.open")
        except SlackError as error:
            if error.code == "missing_scope":
                yield failed(
                    "SLACK_APP_TOKEN lacks connections:write: make a new one under Basic Information."
                )
            elif error.retry_after:
                yield warning(f"{error} Try again in {error.retry_after:g} s to check SLACK_APP_TOKEN.")
            else:
                raise
        else:
            yield ok("Socket Mode: SLACK_APP_TOKEN can open a connection.")
