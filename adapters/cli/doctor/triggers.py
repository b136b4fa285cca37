"""Check that each schedule and webhook has somewhere to post."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from sayso.adapters.app.settings import Settings
from sayso.adapters.app.triggers import require_channel, triggers_of
from sayso.adapters.app.wiring import chat_adapters, uses_slack
from sayso.adapters.cli.doctor.app import App
from sayso.adapters.cli.doctor.findings import Findings, failed, ok
from sayso.adapters.cli.doctor.names import look_up
from sayso.errors import SetupError
from sayso.triggers import Schedule, Trigger, destination, firings


async def triggers(app: App, settings: Settings) -> Findings:
    adapters = [*chat_adapters(app.bot), *(["slack"] if uses_slack(app.bot, settings) else [])]
    channels = []
    for trigger in triggers_of(app.bot):
        try:
            require_channel(trigger, adapters)
        except SetupError as error:
            yield failed(str(error))
            continue
        yield ok(f"{_when(trigger)}, and posts to {trigger.post_to or 'no channel'}.")
        if (place := destination(trigger)) and place.adapter == "slack":
            channels.append(place.channel)
    for entry in (await look_up(app.bot, settings, (), channels)).values():
        yield entry.finding


def _when(trigger: Trigger) -> str:
    if isinstance(trigger, Schedule):
        at = next(firings(trigger, after=datetime.now(UTC))).astimezone(ZoneInfo(trigger.timezone))
        return f"{trigger.name} next fires on {at:%d %b at %H:%M %Z}"
    standing = "a member" if trigger.trusted else "an outsider"
    return f"{trigger.name} listens at /hooks/{trigger.name} as {standing}"
