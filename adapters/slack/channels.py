"""Look up channels: which one a name stands for, and who is in it. No look-up lists the whole workspace."""

import math
from collections.abc import Collection, Iterable, Sequence

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.cache import Cache
from sayso.runtime.runtime import log
from sayso.store.protocol import Store, StoreUnavailable

_KEPT = "slack:channels"
"""The shelf with the id of each `#name` that the app uses."""
_PAGE = 999
_FEW_PEOPLE = 5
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
        name = f"#{channel.removeprefix('#').lower()}"
        if (kept := (await self._kept()).get(name)) and await self._still_serves(name, kept):
            return kept
        joined = await self._cache.get(
            "joined", self._joined, usable=lambda known: name in known and not kept
        )
        if name not in joined:
            return channel
        await self._keep(name, joined[name])
        return joined[name]

    async def names(self, channel: str, used: Collection[str]) -> list[str]:
        """Its `#name`, and then those of the names in `used` that it had before it was renamed."""
        name = (await self._about(channel)).get("name")
        now = [f"#{name}"] if name else []
        kept = await self._kept() if used else {}
        if now and now[0] in used and kept.get(now[0]) != channel:
            await self.id_of(now[0])  # The bot has joined it since start-up.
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
        """Those of `people` who are in the channel. All of them, if Slack refuses to say."""
        about, people = await self._about(channel), list(dict.fromkeys(people))
        pages = math.ceil(about.get("num_members", 0) / _PAGE)
        if about and len(people) <= min(max(pages, _FEW_PEOPLE), _MOST_ASKED_ONE_BY_ONE):
            inside = await self._one_by_one(about, people)
            if inside is not None:
                return inside
        members = await self._cache.get(f"members {channel}", lambda: self._members(channel))
        return members.intersection(people) if members else people

    async def _one_by_one(self, channel: Json, people: Sequence[str]) -> list[str] | None:
        """One call for each person, whatever the channel's size. None if that is not enough."""
        kind = "private_channel" if channel.get("is_private") else "public_channel"
        inside = []
        for user in people:
            theirs, are_all = await self._channels_of(user, "mpim" if channel.get("is_mpim") else kind)
            if channel["id"] in theirs:
                inside.append(user)
            elif not are_all:
                return None
        return inside

    async def _channels_of(self, user: str, kind: str) -> tuple[set[str], bool]:
        """The first page of someone's channels, and whether it has them all."""

        async def look_up() -> tuple[set[str], bool]:
            try:
                page = await self._api.call("users.conversations", user=user, types=kind, limit=_PAGE)
            except SlackError as error:
                if error.fault != "refused" and not error.retry_after:
                    raise
                return set(), False  # Listing the members has a rate limit of its own.
            more = page.get("response_metadata", {}).get("next_cursor")
            return {channel["id"] for channel in page["channels"]}, not more

        return await self._cache.get(f"{kind} of {user}", look_up)

    async def _members(self, channel: str) -> set[str]:
        otherwise = "Until then, approvers who are not in a card's channel are not sent it."
        listed = self._api.pages(
            "conversations.members", "members", channel=channel, limit=_PAGE, otherwise=otherwise
        )
        return {str(user) async for user in listed}

    async def _joined(self) -> dict[str, str]:
        listed = self._api.pages(
            "users.conversations",
            "channels",
            types="public_channel,private_channel",
            limit=_PAGE,
            otherwise="Until then, name channels by id, or a card whose reply is lost may be posted twice.",
        )
        return {f"#{channel['name']}": channel["id"] async for channel in listed}

    async def _about(self, channel: str) -> Json:
        """Empty for a direct message, and where Slack refuses to say."""
        if is_dm(channel):
            return {}
        otherwise = "Until then, name channels by id in `routes` and `allow`; each counts as private."
        found = await self._cache.get(
            f"about {channel}",
            lambda: self._api.optional(
                "conversations.info", channel=channel, include_num_members="true", otherwise=otherwise
            ),
        )
        return found["channel"] if found else {}

    async def _still_serves(self, name: str, channel: str) -> bool:
        about = await self._about(channel)
        if _is_open(about) and f"#{about.get('name')}" != name:
            self._note_rename(name, channel, about.get("name", ""))
        return _is_open(about)

    def _note_rename(self, old: str, channel: str, new: str) -> None:
        self._api.advise(f"{old} has been renamed #{new}, and still stands for {channel}: update the app.")

    async def _kept(self) -> dict[str, str]:
        return await self._store.shelf(_KEPT) if self._store else {}

    async def _keep(self, name: str, channel: str) -> None:
        if self._store:
            await self._store.shelve(_KEPT, name, channel)


def _is_open(channel: Json) -> bool:
    return bool(channel.get("is_member")) and not channel.get("is_archived")
