"""Check that a flood from outsiders would leave room for members."""

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.wiring import uses_slack
from sayso.adapters.cli.doctor.app import App
from sayso.adapters.cli.doctor.findings import Findings, ok, warning
from sayso.agent import Bot
from sayso.core.text import listed

_OPEN_REQUESTS = 200


async def outsiders(app: App, settings: Settings) -> Findings:
    usd, requests, day = (
        settings.outsiders_usd_per_day,
        settings.outsiders_open_requests,
        settings.usd_per_day,
    )
    half = f"SAYSO_OUTSIDERS_USD_PER_DAY={day / 2:g}"
    leaves_nothing = usd is not None and usd >= day
    if leaves_nothing:
        yield warning(f"Outsiders may spend all of SAYSO_USD_PER_DAY, and leave members nothing: set {half}.")
    unset = [half] * (usd is None) + [f"SAYSO_OUTSIDERS_OPEN_REQUESTS={_OPEN_REQUESTS}"] * (requests is None)
    advice = f"a flood could crowd out members: set {' and '.join(unset)}."
    known, possible = _known_ways_in(app.bot, settings), _possible_ways_in(app.bot, settings)
    if unset and known:
        yield warning(f"Outsiders can reach the bot through {listed(known)}, so {advice}")
    elif unset and possible:
        yield ok(f"If guests or other companies can write in {listed(possible)}, {advice}")
    elif (known or possible) and not leaves_nothing:
        yield ok(f"Outsiders together are held to ${usd:g} of ${day:g} a day, and {requests} open requests.")


def _known_ways_in(bot: Bot, settings: Settings) -> list[str]:
    # Even in a member's name, mail that EMAIL_ALLOW lets in is an outsider's if it fails authentication.
    by_mail = settings.uses_email and (settings.email_allow or settings.email_relays)
    return ["email"] * bool(by_mail) + [
        f"the webhook {hook.name}" for hook in bot.webhooks if not hook.trusted
    ]


def _possible_ways_in(bot: Bot, settings: Settings) -> list[str]:
    """The settings do not say who is in these."""
    return ["Slack"] * uses_slack(bot, settings) + [chat.name for chat in bot.adapters]
