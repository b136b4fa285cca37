"""Look up people, groups and channels. No look-up lists the whole workspace."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import suppress

from sayso.adapters.app.settings import Settings
from sayso.adapters.slack.api import Json, SlackApi, SlackError, SlackRefusal
from sayso.adapters.slack.cache import FRESH_SECONDS, Cache
from sayso.channels.host import log
from sayso.core.addresses import is_email, is_group
from sayso.core.people import Person, Place
from sayso.store.catalogue import SLACK_CHANNELS, SLACK_POSTED_CHANNELS
from sayso.store.index import ShelfIndex
from sayso.store.protocol import Store, StoreUnavailable

_NO_GROUPS = "Until then, nobody in a @group can approve."
_LIMITED = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")
_ADDRESSES_AT_ONCE = 10
_SECONDS_FOR_AN_ADDRESS = 6
"""Five times what Slack's rate limit takes."""
_USER = re.compile(r"[UW][A-Z0-9_]+")
_PAGE = 999
_MOST_ASKED_ONE_BY_ONE = 30
"""Well within the 50 calls a minute that Slack allows."""


def is_user(name: str) -> bool:
    return _USER.fullmatch(name) is not None


def unconfirmed(address: str, user_id: str) -> str:
    return (
        f"Slack has not confirmed that {address} belongs to {user_id}, as happens with SSO, so they cannot "
        f"approve by that address in Slack. If it is theirs, add {address}={user_id} to SLACK_ADDRESSES."
    )


class Workspace:
    """Looks up people and groups, with a short cache."""

    def __init__(self, api: SlackApi, settings: Settings, store: Store | None = None) -> None:
        self.channels = Channels(api, store)
        self._api = api
        self._member_teams = set(settings.slack_member_teams)
        self._owners = settings.slack_addresses
        self._cache = Cache()

    async def _user(self, user_id: str) -> Json:
        """Return Slack's user object, or an empty one if Slack refuses to say."""
        otherwise = "Whoever cannot be looked up counts as an outsider."
        found = await self._cache.get(
            f"user {user_id}", lambda: self._api.optional("users.info", user=user_id, otherwise=otherwise)
        )
        return found["user"] if found else {}

    async def team(self, user_id: str) -> str | None:
        return (await self._user(user_id)).get("team_id") if is_user(user_id) else None

    async def person(self, user_id: str) -> Person:
        """Return who an id stands for. Someone who cannot be looked up is an outsider."""
        user = await self._user(user_id)
        return await self.described(user | {"id": user_id}) if user else Person(id=user_id)

    async def is_human(self, user_id: str) -> bool:
        """Return whether Slack says that this user is no bot."""
        user = await self._user(user_id)
        return bool(user) and not (user.get("is_bot") or user.get("is_workflow_bot"))

    async def timezone(self, user_id: str) -> str:
        return (await self._user(user_id)).get("tz") or ""

    async def is_deactivated(self, user_id: str) -> bool:
        return bool((await self._user(user_id)).get("deleted"))

    async def recognise(self, person: Person, *, fresh: bool) -> Person | None:
        """Return the user who has this person's id, or else their verified address."""
        owner = person if is_user(person.id) else None
        if person.email and not owner:
            owner = await self._owner(person.email, among=1, remember_miss=not fresh)
        if not owner:
            return None
        found = await self.person(owner.id)
        return found.model_copy(update={"email": person.email or found.email})

    async def described(self, user: Json) -> Person:
        """Return the person that one of Slack's user objects describes."""
        ours = await self._is_ours(user)
        return Person(
            id=user["id"],
            name=user.get("real_name") or user.get("profile", {}).get("real_name") or user.get("name", ""),
            email=self._address(user, ours=ours),
            is_member=ours and not any(user.get(flag) for flag in _LIMITED),
        )

    async def _is_ours(self, user: Json) -> bool:
        return not _teams(user).isdisjoint({(await self._api.identity()).team_id, *self._member_teams})

    async def is_in_member_team(self, user_id: str) -> bool:
        """Return whether SLACK_MEMBER_TEAMS names their workspace or their organisation."""
        return not self._member_teams.isdisjoint(_teams(await self._user(user_id)))

    def _address(self, user: Json, *, ours: bool) -> str | None:
        """Return a user's email address if Slack or SLACK_ADDRESSES vouches for it. Anyone can type one."""
        typed = (user.get("profile", {}).get("email") or "").lower()
        # Another organisation vouches for its own people's addresses, and we do not.
        confirmed_for = user["id"] if ours and user.get("is_email_confirmed", True) else None
        if typed and self._owners.get(typed, confirmed_for) == user["id"]:
            return typed
        return next((address for address, owner in self._owners.items() if owner == user["id"]), None)

    async def _groups(self, *wanted: str) -> dict[str, Json] | None:
        """Return all user groups by handle. The cached listing is used unless it lacks a `wanted` one."""

        async def look_up() -> dict[str, Json] | None:
            found = await self._api.optional("usergroups.list", include_users="true", otherwise=_NO_GROUPS)
            return found and {f"@{each['handle']}".lower(): each for each in found["usergroups"]}

        return await self._cache.get(
            "groups", look_up, usable=lambda known: set(wanted) <= (known or {}).keys()
        )

    async def groups_of(self, user_id: str) -> list[str]:
        groups = await self._groups() or {}
        return [handle for handle, group in groups.items() if user_id in group.get("users", ())]

    async def groups_among(self, entries: Sequence[str], user_id: str, *, fresh: bool) -> tuple[str, ...]:
        groups = filter(is_group, entries)
        return tuple([group for group in groups if user_id in await self.members(group, fresh=fresh)])

    async def group_ids(self, approvers: Sequence[str]) -> dict[str, str]:
        """Return the ids of the groups among the approvers. They only make mentions, so errors pass."""
        handles = [entry for entry in approvers if is_group(entry)]
        try:
            groups = await self._groups(*handles) if handles else None
        except SlackError:
            groups = self._cache.last("groups")
        return {handle: groups[handle]["id"] for handle in handles if groups and handle in groups}

    async def members(self, handle: str, *, fresh: bool) -> list[str]:
        """Return a group's members. A vote needs a `fresh` list, in case someone has just left."""
        if (groups := await self._groups(handle)) is None:
            return []
        if (group := groups.get(handle)) is None:
            self._api.advise(f"Slack has no user group {handle}: create it, or correct the approvers.")
            return []
        if group.get("users") and not fresh:
            return list(group["users"])
        found = await self._cache.get(
            f"members {handle}",
            lambda: self._api.optional("usergroups.users.list", usergroup=group["id"], otherwise=_NO_GROUPS),
            seconds=0,
        )
        return list(found["users"]) if found else []

    async def people(self, approvers: Sequence[str]) -> AsyncIterator[Person]:
        """Yield everyone whom a policy's entries name here, with an address only if named by it.

        Those who take the fewest calls come first, since a rate limit may cut the list short.
        """
        for user in filter(is_user, approvers):
            yield Person(id=user)
        for handle in filter(is_group, approvers):
            for user in await self.members(handle, fresh=False):
                yield Person(id=user)
        addresses = list(filter(is_email, approvers))
        for start in range(0, len(addresses), _ADDRESSES_AT_ONCE):
            batch = addresses[start : start + _ADDRESSES_AT_ONCE]
            looking = (self._owner(address, among=len(addresses)) for address in batch)
            found = await asyncio.gather(*looking, return_exceptions=True)
            for person in (each for each in found if isinstance(each, Person)):
                yield person
            for error in (each for each in found if isinstance(each, BaseException)):
                raise error

    async def _owner(self, address: str, *, among: int, remember_miss: bool = False) -> Person | None:
        """Return an address's owner. A long list takes several tries, so it is cached for longer."""
        if address in self._owners:
            return Person(id=self._owners[address], email=address)
        is_long = among > _ADDRESSES_AT_ONCE
        return await self._cache.get(
            f"address {address}",
            lambda: self._look_up(address),
            seconds=FRESH_SECONDS + (among * _SECONDS_FOR_AN_ADDRESS if is_long else 0),
            usable=lambda person: is_long or remember_miss or person is not None,
        )

    async def _look_up(self, address: str) -> Person | None:
        try:
            user = (await self._api.call("users.lookupByEmail", email=address))["user"]
        except SlackRefusal as error:
            if error.code != "users_not_found":
                self._api.advise(f"{error} Until then, an approver's address is not matched in Slack.")
            return None
        if not user.get("is_email_confirmed", True):
            self._api.advise(unconfirmed(address, user["id"]))
            return None
        if not await self._is_ours(user):
            self._api.advise(
                f"{address} is in another workspace, so they cannot approve by that address in Slack: "
                f"name {user['id']}, or add {user.get('team_id')} to SLACK_MEMBER_TEAMS."
            )
            return None
        return Person(id=user["id"], email=address)

    async def claimant(self, address: str) -> str | None:
        """Return the id of the user whose profile has this address, even if nobody vouches for it."""
        try:
            return str((await self._api.call("users.lookupByEmail", email=address))["user"]["id"])
        except SlackRefusal:
            return None

    async def resolve(self, place: Place) -> Place:
        """Return the place under its channel's id, if it was given as a `#name` or a person."""
        look_up = self.dm if is_user(place.channel) else self.channels.id_of
        return place.model_copy(update={"channel": await look_up(place.channel)})

    async def dm(self, user_id: str) -> str:
        otherwise = "Until then, a direct message whose reply is lost may be posted twice."
        found = await self._cache.get(
            f"dm {user_id}",
            lambda: self._api.optional("conversations.open", users=user_id, otherwise=otherwise),
            seconds=math.inf,
        )
        return str(found["channel"]["id"]) if found else user_id


def _teams(user: Json) -> set[str | None]:
    """Return a user's workspaces and, on Enterprise Grid, their organisation."""
    grid = user.get("enterprise_user") or {}
    return {user.get("team_id"), grid.get("enterprise_id"), *grid.get("teams", ())}


def is_dm(channel: str) -> bool:
    return channel.startswith("D")


def is_id(channel: str) -> bool:
    return channel.isupper() and channel.isalnum()


class Channels:
    """Looks up which channel a name stands for, and who is in it."""

    def __init__(self, api: SlackApi, store: Store | None = None) -> None:
        self._api = api
        self._store = store
        self._cache = Cache()

    async def id_of(self, channel: str) -> str:
        """Return a channel's id. A name keeps its first channel for as long as the bot can post there.

        A name that none of the bot's channels has is given back as it is.
        """
        if is_id(channel):
            return channel
        name = _as_name(channel)
        if (kept := (await self._stored(SLACK_CHANNELS)).get(name)) and await self._still_serves(name, kept):
            return kept
        # A name that takes posts as it is needs no fixing, so a listing that lacks it may be reused.
        works = name in await self._stored(SLACK_POSTED_CHANNELS)
        joined = await self._cache.get(
            "joined", self._joined, usable=lambda known: not kept if name in known else works
        )
        if name not in joined:
            return channel
        await self._remember(SLACK_CHANNELS, name, joined[name])
        return joined[name]

    async def note_post(self, name: str, channel: str) -> None:
        """Remember a channel's id from a post. With `chat:write.public`, the bot need not be in it."""
        with suppress(StoreUnavailable):  # The post has been made, and must not be made again.
            await self._remember(SLACK_POSTED_CHANNELS, _as_name(name), channel)

    async def names(self, channel: str, used: Collection[str]) -> list[str]:
        """Return a channel's `#name`, and then those of the names in `used` that it had before."""
        name = (await self._about(channel)).get("name")
        now = [f"#{name}"] if name else []
        kept = await self._stored(SLACK_CHANNELS) if used else {}
        is_new = name and now[0] in used and kept.get(now[0]) != channel
        if is_new and not (now[0] in kept and await self._still_serves(now[0], kept[now[0]])):
            await self._remember(SLACK_CHANNELS, now[0], channel)  # The bot has joined it since start-up.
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
        """Return those of `people` who are in the channel, or all of them if Slack refuses to say.

        It takes at most one call for each of them and one page of members, whatever the channel's size.
        Whoever that leaves in doubt is left out, since a needless copy of a card does no harm.
        """
        if not is_id(channel):
            channel = (await self._stored(SLACK_POSTED_CHANNELS)).get(_as_name(channel), channel)
        answers: dict[str, bool | None] = dict.fromkeys(people)
        if len(answers) <= _MOST_ASKED_ONE_BY_ONE and (about := await self._about(channel)):
            found = await asyncio.gather(*(self._is_in(about, user) for user in answers))
            answers = dict(zip(answers, found, strict=True))
        if None in answers.values():
            members = await self._first_members(channel)
            answers |= {user: not members or user in members for user in answers if answers[user] is None}
        return [user for user, is_in in answers.items() if is_in]

    async def _is_in(self, channel: Json, user: str) -> bool | None:
        """Return whether a user is in a channel, or None if the first page of theirs does not say."""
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
        """Return the first page of a channel's members, or nobody if Slack refuses to say."""

        async def look_up() -> set[str]:
            otherwise = "Until then, approvers who are not in a card's channel are not sent it."
            page = await self._api.optional(
                "conversations.members", channel=channel, limit=_PAGE, otherwise=otherwise
            )
            return set(page["members"]) if page else set()

        return await self._cache.get(f"members {channel}", look_up)

    async def _joined(self) -> dict[str, str]:
        """Return the bot's channels by name. Without `groups:read`, only public ones can be listed."""
        return await self._listed("public_channel,private_channel") or await self._listed("public_channel")

    async def _listed(self, kinds: str) -> dict[str, str]:
        otherwise = "Until then, name channels by id, or a card whose reply is lost may be posted twice."
        listed = self._api.pages(
            "users.conversations", "channels", types=kinds, limit=_PAGE, otherwise=otherwise
        )
        return {f"#{channel['name']}": channel["id"] async for channel in listed}

    async def _about(self, channel: str) -> Json:
        """Return Slack's channel object, or an empty one for a direct message or if Slack refuses."""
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

    async def _stored(self, index: ShelfIndex[str]) -> dict[str, str]:
        return await index.all(self._store) if self._store else {}

    async def _remember(self, index: ShelfIndex[str], name: str, channel: str) -> None:
        if self._store:
            await index.at(name).put(self._store, channel)


def _as_name(channel: str) -> str:
    return f"#{channel.removeprefix('#').lower()}"


def _is_open(channel: Json) -> bool:
    return bool(channel.get("is_member")) and not channel.get("is_archived")
