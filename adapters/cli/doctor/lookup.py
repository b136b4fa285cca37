"""Look up the people, groups and channels that an app names."""

from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial

from sayso.adapters.app.channels import chat_adapters, uses_slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.findings import Finding, failed, ok, skipped, warning
from sayso.adapters.slack.api import Json, SlackApi, SlackError, connect
from sayso.adapters.slack.workspace import Workspace, is_id, unconfirmed
from sayso.agent import Bot
from sayso.core.addresses import SLACK, Phone, User, is_email, is_group, parse
from sayso.core.people import Person
from sayso.errors import SetupError

_UNKNOWN_PERSON = ("user_not_found", "users_not_found")
_CORRECT = "correct the name in the app or the settings"


@dataclass(frozen=True)
class Lookup:
    finding: Finding
    people: Sequence[Person] = ()
    """The people whom the name stands for, if they can be reached."""


async def look_up(
    bot: Bot, settings: Settings, people: Iterable[str], channels: Iterable[str]
) -> dict[str, Lookup]:
    """Look up each name: in Slack if the bot uses it, and otherwise by what the settings say."""
    is_channel = dict.fromkeys(people, False) | dict.fromkeys(channels, True)
    users = (name for name in is_channel if not is_channel[name])
    foreign = {name: entry for name in users if (entry := _in_another_realm(bot, settings, name))}
    names = [name for name in is_channel if name not in foreign]
    if not names or not uses_slack(bot, settings):
        return {name: _without_slack(bot, settings, name, is_channel[name]) for name in names} | foreign
    async with AsyncExitStack() as stack:
        try:
            settings.require_bot_token()
            api = await stack.enter_async_context(connect(settings))
            await api.identity()
        except (SetupError, SlackError):  # Another check reports that.
            later = "can be looked up once the bot can sign in to Slack."
            return {name: Lookup(skipped(f"{name} {later}")) for name in names} | foreign
        in_slack = partial(_in_slack, settings, api, Workspace(api, settings))
        return {name: await in_slack(name, is_channel[name]) for name in names} | foreign


def _in_another_realm(bot: Bot, settings: Settings, name: str) -> Lookup | None:
    address = parse(name)
    if isinstance(address, Phone):
        if not settings.uses_sms:
            return Lookup(
                failed(f"{name} needs SMS: set SMS_NUMBER and the TWILIO_ settings, or {_CORRECT}.")
            )
        return Lookup(ok(f"{name} is reached by text."), [Person(id=name)])
    if not isinstance(address, User) or address.realm == SLACK:
        return None
    if address.realm in chat_adapters(bot):
        return Lookup(skipped(f"Only the app's own adapters can know {name}."))
    return Lookup(
        failed(f"{name} needs the adapter {address.realm}: add it to Bot(adapters=), or {_CORRECT}.")
    )


async def _in_slack(
    settings: Settings, api: SlackApi, directory: Workspace, name: str, is_channel: bool
) -> Lookup:
    try:
        if is_channel:
            return Lookup(await _channel(api, directory, name))
        return await (_group(api, name) if is_group(name) else _person(settings, api, directory, name))
    except SlackError as error:
        return Lookup(
            skipped(f"{name} was not looked up. {error}") if error.retry_after else failed(f"{name}: {error}")
        )


def _without_slack(bot: Bot, settings: Settings, name: str, is_channel: bool) -> Lookup:
    if bot.adapters and ("@" in name or "#" in name):
        return _by_email(settings, name) or Lookup(skipped(f"Only the app's own adapters can know {name}."))
    if is_channel:
        return Lookup(warning(f"{name} needs Slack: set it up, or leave the channel out."))
    return _by_email(settings, name) or Lookup(failed(f"{name} needs Slack: set it up, or name an address."))


def _by_email(settings: Settings, name: str) -> Lookup | None:
    """Look up someone whom Slack cannot reach. Return None if email cannot reach them either."""
    if is_email(name) and settings.oidc_issuer and (not settings.uses_email or settings.email_auth == "off"):
        problem = (
            f"{name} can decide in the console, but is sent no card: add them to Slack, or set up email."
        )
        return Lookup(warning(problem), [Person(id=name)])
    if not settings.uses_email or not is_email(name):
        return None
    if settings.email_auth == "off":
        return Lookup(
            warning(f"{name} is not in Slack, and EMAIL_AUTH=off verifies no mail: set it to dkim.")
        )
    return Lookup(ok(f"{name} is reached by email."), [Person(id=name)])


async def _group(api: SlackApi, name: str) -> Lookup:
    for group in (await api.call("usergroups.list", include_users="true"))["usergroups"]:
        if f"@{group['handle']}".lower() == name:
            users = (await api.call("usergroups.users.list", usergroup=group["id"]))["users"]
            if not users:
                return Lookup(failed(f"{name} is empty: add someone to the group."))
            size = f"{len(users)} {'member' if len(users) == 1 else 'members'}"
            return Lookup(ok(f"{name} has {size}."), [Person(id=user) for user in users])
    return Lookup(failed(f"Slack has no user group {name}: create it, or {_CORRECT}."))


async def _person(settings: Settings, api: SlackApi, directory: Workspace, name: str) -> Lookup:
    who = settings.slack_addresses.get(name, name)
    asking = api.call("users.lookupByEmail", email=who) if is_email(who) else api.call("users.info", user=who)
    try:
        user = (await asking)["user"]
    except SlackError as error:
        if error.code not in _UNKNOWN_PERSON:
            raise
        if who != name:
            return Lookup(failed(f"Nobody in this workspace is {who}: correct {name} in SLACK_ADDRESSES."))
        return _by_email(settings, name) or Lookup(failed(f"Nobody in this workspace is {name}: {_CORRECT}."))
    if user.get("deleted") or user.get("is_bot"):
        what = "deactivated" if user.get("deleted") else "a bot"
        return Lookup(failed(f"{name} is {what}: name someone else."))
    person = await directory.described(user)
    if is_email(name) and person.email != name:
        problem, by_email = _address_mismatch(settings, name, user, person), _by_email(settings, name)
        if by_email and by_email.people:
            return Lookup(warning(problem), by_email.people)
        return Lookup(failed(problem))
    return Lookup(ok(f"{name} is {person.name}."), [Person(id=person.id)])


def _address_mismatch(settings: Settings, address: str, user: Json, person: Person) -> str:
    """Explain why this Slack user's click would not count as a vote from this address."""
    if person.email:
        return (
            f"{person.id} approves in Slack as {person.email}, and not as {address}: name that, or their id."
        )
    if address not in settings.slack_addresses and not user.get("is_email_confirmed", True):
        return unconfirmed(address, person.id)
    team = user.get("team_id")
    return f"{address} is in another workspace: name {person.id}, or add {team} to SLACK_MEMBER_TEAMS."


async def _channel(api: SlackApi, directory: Workspace, name: str) -> Finding:
    channel_id = await directory.channels.id_of(name)
    if is_id(channel_id):
        channel = (await api.call("conversations.info", channel=channel_id))["channel"]
    elif not (channel := await _not_joined(api, name)):
        remedy = "Check the channel's name or id, and add the bot there with /invite."
        return failed(f"{name}: the bot is in no channel of that name. {remedy}")
    if channel.get("is_archived"):
        return failed(f"{name} is archived: name another channel.")
    if not (channel.get("is_member") or channel.get("is_im")):
        return failed(f"The bot is not in {name}: add it there with /invite.")
    return ok(f"The bot is in {name}.")


async def _not_joined(api: SlackApi, name: str) -> Json:
    """Find a channel that the bot has not joined, to tell a missing invitation from a wrong name.

    It reads one page, so in a large workspace it may miss. The result is then empty.
    """
    listed = (await api.call("conversations.list", limit=999))["channels"]
    return next((channel for channel in listed if channel["name"] == name.removeprefix("#").lower()), {})
