"""Look up channels: which one a name stands for, and who is in it. No look-up lists the whole workspace."""

import asyncio
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.cache import Cache
from sayso.channels.host import log
from sayso.store.catalogue import SLACK_CHANNELS, SLACK_POSTED_CHANNELS
from sayso.store.index import ShelfIndex
from sayso.store.protocol import Store, StoreUnavailable

_PAGE = 999
_MOST_ASKED_ONE_BY_ONE = 30
"""Well within the 50 calls a minute that Slack allows."""


def is_dm(channel: str) -> bool:
    return channel.startswith("D")


def is_id(channel: str) -> bool:
    return channel.isupper() and channel.isalnum()


class Channels:
    def __init__(self, api: SlackApi, store: Store | None = None) -> None:
        self._api = api
        self._store = store
        self._cache = Cache()

    async def id_of(self, channel: str) -> str:
        """A name stays with the channel that it first stood for, while the bot can post there.

        A name that none of the bot's channels has is given back as it is.
        """
        if is_id(channel):
            return channel
        name = _as_name(channel)
        if (kept := (await self._shelf(SLACK_CHANNELS)).get(name)) and await self._still_serves(name, kept):
            return kept
        # A name that takes posts as it is needs no fixing, so a listing that lacks it may be reused.
        works = name in await self._shelf(SLACK_POSTED_CHANNELS)
        joined = await self._cache.get(
            "joined", self._joined, usable=lambda known: not kept if name in known else works
        )
        if name not in joined:
            return channel
        await self._shelve(SLACK_CHANNELS, name, joined[name])
        return joined[name]

    async def note_post(self, name: str, channel: str) -> None:
        """With `chat:write.public` the bot can post to a channel that it is not in, and so learn its id."""
        with suppress(StoreUnavailable):  # The post has been made, and must not be made again.
            await self._shelve(SLACK_POSTED_CHANNELS, _as_name(name), channel)

    async def names(self, channel: str, used: Collection[str]) -> list[str]:
        """Its `#name`, and then those of the names in `used` that it had before it was renamed."""
        name = (await self._about(channel)).get("name")
        now = [f"#{name}"] if name else []
        kept = await self._shelf(SLACK_CHANNELS) if used else {}
        is_new = name and now[0] in used and kept.get(now[0]) != channel
        if is_new and not (now[0] in kept and await self._still_serves(now[0], kept[now[0]])):
            await self._shelve(SLACK_CHANNELS, now[0], channel)  # The bot has joined it since start-up.
        before = [old for old in used if kept.get(old) == channel and old not in now]
        for old in before if name else ():
            self._note_rename(old, channel, str(name))
        return [*now, *before]

    async def check(self, places: Iterable[str]) -> None:
        """Find these channels before anyone renames them, and log each that matches nothing."""
        try:
            for place in places:
                found = await self.id_of(place)
                if not is_id(found) or (found == place and not _is_open(await self._about(found))):
                    log.warning(
                        "%s, in `routes` or `allow`, matches no Slack channel that the bot is in: "
                        "correct the name, or add the bot there with /invite.",
                        place,
                    )
        except (SlackError, StoreUnavailable) as error:
            log.warning("The channels in `routes` and `allow` could not be checked. %s", error)

    async def is_public(self, channel: str) -> bool:
        return (await self._about(channel)).get("is_private") is False

    async def is_shared(self, channel: str) -> bool:
        return bool((await self._about(channel)).get("is_ext_shared"))

    async def among(self, channel: str, people: Sequence[str]) -> Collection[str]:
        """Those of `people` who are in the channel. All of them, if Slack refuses to say.

        It takes at most one call for each of them and one page of members, whatever the channel's size.
        Whoever that leaves in doubt is left out, since a needless copy of a card does no harm.
        """
        if not is_id(channel):
            channel = (await self._shelf(SLACK_POSTED_CHANNELS)).get(_as_name(channel), channel)
        answers: dict[str, bool | None] = dict.fromkeys(people)
        if len(answers) <= _MOST_ASKED_ONE_BY_ONE and (about := await self._about(channel)):
            found = await asyncio.gather(*(self._is_in(about, user) for user in answers))
            answers = dict(zip(answers, found, strict=True))
        if None in answers.values():
            members = await self._first_members(channel)
            answers |= {user: not members or user in members for user in answers if answers[user] is None}
        return [user for user, is_in in answers.items() if is_in]

    async def _is_in(self, channel: Json, user: str) -> bool | None:
        """None if the first page of their channels does not say."""
        kind = "private_channel" if channel.get("is_private") else "public_channel"
        kind = "mpim" if channel.get("is_mpim") else kind

        async def look_up() -> tuple[set[str], bool] | None:
            try:
                page = await self._api.call("users.conversations", user=user, types=kind, limit=_PAGE)
            except SlackError as error:
                if error.fault != "refused" and not error.retry_after:
                    raise
                return None  # Listing the members has a rate limit of its own.
            more = page.get("response_metadata", {}).get("next_cursor")
            return {each["id"] for each in page["channels"]}, not more

        found = await self._cache.get(f"{kind} of {user}", look_up)
        theirs, are_all = found or (set(), False)
        if channel["id"] in theirs:
            return True
        return False if are_all else None

    async def _first_members(self, channel: str) -> set[str]:
        """Empty if Slack refuses to say."""

        async def look_up() -> set[str]:
            otherwise = "Until then, approvers who are not in a card's channel are not sent it."
            page = await self._api.optional(
                "conversations.members", channel=channel, limit=_PAGE, otherwise=otherwise
            )
            return set(page["members"]) if page else set()

        return await self._cache.get(f"members {channel}", look_up)

    async def _joined(self) -> dict[str, str]:
        """Without `groups:read`, Slack refuses the whole of a listing that asks for private channels too."""
        return await self._listed("public_channel,private_channel") or await self._listed("public_channel")

    async def _listed(self, kinds: str) -> dict[str, str]:
        otherwise = "Until then, name channels by id, or a card whose reply is lost may be posted twice."
        listed = self._api.pages(
            "users.conversations", "channels", types=kinds, limit=_PAGE, otherwise=otherwise
        )
        return {f"#{channel['name']}": channel["id"] async for channel in listed}

    async def _about(self, channel: str) -> Json:
        """Empty for a direct message, and where Slack refuses to say."""
        if is_dm(channel):
            return {}
        otherwise = "Until then, name channels by id in `routes` and `allow`; each counts as private."
        found = await self._cache.get(
            f"about {channel}",
            lambda: self._api.optional("conversations.info", channel=channel, otherwise=otherwise),
        )
        return found["channel"] if found else {}

    async def _still_serves(self, name: str, channel: str) -> bool:
        about = await self._about(channel)
        if _is_open(about) and f"#{about.get('name')}" != name:
            self._note_rename(name, channel, about.get("name", ""))
        return _is_open(about)

    def _note_rename(self, old: str, channel: str, new: str) -> None:
        self._api.advise(f"{old} has been renamed #{new}, and still stands for {channel}: update the app.")

    async def _shelf(self, index: ShelfIndex[str]) -> dict[str, str]:
        return await index.all(self._store) if self._store else {}

    async def _shelve(self, index: ShelfIndex[str], name: str, channel: str) -> None:
        if self._store:
            await index.at(name).put(self._store, channel)


def _as_name(channel: str) -> str:
    return f"#{channel.removeprefix('#').lower()}"


def _is_open(channel: Json) -> bool:
    return bool(channel.get("is_member")) and not channel.get("is_archived")
