"""Tell a person who posts through an app from a bot, and limit how often a bot is answered."""

from datetime import timedelta

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.parsing import app_name
from sayso.adapters.slack.workspace import Workspace
from sayso.channels.host import Host, log
from sayso.core.events import MessageReceived
from sayso.core.people import Person

_ANSWERS = (("an hour", "%Y%m%d%H", 60), ("a day", "%Y%m%d", 300))
"""The core limits a thread. These end a loop in which the other bot begins a new thread each time."""


def origin_of(message: Json) -> dict[str, str]:
    """Return what a message says of the app that posted it, for its `origin`."""
    if not message.get("bot_id"):
        return {}
    # In a `bot_message`, any `user` only set the app off.
    user = "" if message.get("subtype") == "bot_message" else message.get("user") or ""
    return {"app": message["bot_id"], "app_name": app_name(message), "app_user": user}


async def bot_behind(workspace: Workspace, notes: dict[str, str]) -> Person | None:
    """Return the bot that wrote a message, as an outsider, or None if a person did.

    A post with a person's token has a `bot_id` too, so only a look-up of its user tells the two apart.
    """
    if "app" not in notes:
        return None
    user = notes["app_user"]
    if user and await workspace.is_human(user):
        return None
    name = notes["app_name"] or (user and (await workspace.person(user)).name)
    return Person(id=notes["app"], name=name or "an app")


async def bot_author(workspace: Workspace, message: MessageReceived) -> Person | None:
    """Return the bot behind a stored message. The runtime also asks about others, under that message."""
    is_its_own = message.author.id in (message.origin.get("app"), message.origin.get("app_user"))
    return await bot_behind(workspace, message.origin) if is_its_own else None


async def may_answer(host: Host, bot: Person, message: MessageReceived) -> bool:
    """Count a bot's message if it is addressed to us, and return whether it may be answered."""
    if "untagged" in message.origin:
        return False
    for period, pattern, most in _ANSWERS:
        window = f"slack-bots:{message.at:{pattern}}"
        (count,) = await host.store.count(window, message.id, {bot.id: 1}, keep=timedelta(days=2))
        if count > most:
            log.warning("Not answering the bot %s, which has had %d answers in %s.", bot.id, most, period)
            return False
    return True
