"""Look up people and groups, and the channel that a place stands for."""

import asyncio
import math
import re
from collections.abc import AsyncIterator, Sequence

from sayso.adapters.app.settings import Settings
from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.cache import FRESH_SECONDS, Cache
from sayso.adapters.slack.channels import Channels
from sayso.core.addresses import is_email, is_group
from sayso.core.people import Person, Place
from sayso.store.protocol import Store

_NO_GROUPS = "Until then, nobody in a @group can approve."
_LIMITED = ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot", "deleted")
_ADDRESSES_AT_ONCE = 10
_SECONDS_FOR_AN_ADDRESS = 6
"""Five times what Slack's rate limit takes."""

_USER = re.compile(r"[UW][A-Z0-9_]+")


def is_user(name: str) -> bool:
    return _USER.fullmatch(name) is not None


def unconfirmed(address: str, user_id: str) -> str:
    return (
        f"Slack has not confirmed that {address} belongs to {user_id}, as happens with SSO, so they cannot "
        f"approve by that address in Slack. If it is theirs, add {address}={user_id} to SLACK_ADDRESSES."
    )


class Workspace:
    def __init__(self, api: SlackApi, settings: Settings, store: Store | None = None) -> None:
        self.channels = Channels(api, store)
        self._api = api
        self._member_teams = set(settings.slack_member_teams)
        self._owners = settings.slack_addresses
        self._cache = Cache()

    async def _user(self, user_id: str) -> Json:
        """Empty if Slack refuses to say."""
        otherwise = "Whoever cannot be looked up counts as an outsider."
        found = await self._cache.get(
            f"user {user_id}", lambda: self._api.optional("users.info", user=user_id, otherwise=otherwise)
        )
        return found["user"] if found else {}

    async def team(self, user_id: str) -> str | None:
        return (await self._user(user_id)).get("team_id") if is_user(user_id) else None

    async def person(self, user_id: str) -> Person:
        """Someone who cannot be looked up is an outsider."""
        user = await self._user(user_id)
        return await self.described(user | {"id": user_id}) if user else Person(id=user_id)

    async def described(self, user: Json) -> Person:
        """The person that one of Slack's user objects describes."""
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
        """Whether SLACK_MEMBER_TEAMS names their workspace or their organisation."""
        return not self._member_teams.isdisjoint(_teams(await self._user(user_id)))

    def _address(self, user: Json, *, ours: bool) -> str | None:
        """Anyone can type an address into a profile, so Slack or SLACK_ADDRESSES must vouch for it."""
        typed = (user.get("profile", {}).get("email") or "").lower()
        # Another organisation vouches for its own people's addresses, and we do not.
        confirmed_for = user["id"] if ours and user.get("is_email_confirmed", True) else None
        if typed and self._owners.get(typed, confirmed_for) == user["id"]:
            return typed
        return next((address for address, owner in self._owners.items() if owner == user["id"]), None)

    async def _groups(self, *wanted: str) -> dict[str, Json] | None:
        """One listing serves every handle. It is made again if it lacks one that is `wanted`."""

        async def look_up() -> dict[str, Json] | None:
            found = await self._api.optional("usergroups.list", include_users="true", otherwise=_NO_GROUPS)
            return found and {f"@{each['handle']}".lower(): each for each in found["usergroups"]}

        return await self._cache.get(
            "groups", look_up, usable=lambda known: bool(known and known.keys() >= set(wanted))
        )

    async def groups_of(self, user_id: str) -> list[str]:
        groups = await self._groups() or {}
        return [handle for handle, group in groups.items() if user_id in group.get("users", ())]

    async def group_ids(self, approvers: Sequence[str]) -> dict[str, str]:
        """They only make a mention of a handle, so no card waits for them."""
        handles = [entry for entry in approvers if is_group(entry)]
        try:
            groups = await self._groups(*handles) if handles else None
        except SlackError:
            groups = self._cache.last("groups")
        return {handle: groups[handle]["id"] for handle in handles if groups and handle in groups}

    async def members(self, handle: str, *, fresh: bool) -> list[str]:
        """A vote needs the fresh list, so that someone who has just left a group cannot cast one."""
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
        """Everyone whom a policy's entries name in this workspace, with an address only if named by it.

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

    async def _owner(self, address: str, *, among: int) -> Person | None:
        """A long list takes several tries, so its answers and misses are kept until it can be finished."""
        if address in self._owners:
            return Person(id=self._owners[address], email=address)
        is_long = among > _ADDRESSES_AT_ONCE
        return await self._cache.get(
            f"address {address}",
            lambda: self._look_up(address),
            seconds=FRESH_SECONDS + (among * _SECONDS_FOR_AN_ADDRESS if is_long else 0),
            usable=lambda person: is_long or person is not None,
        )

    async def _look_up(self, address: str) -> Person | None:
        try:
            user = (await self._api.call("users.lookupByEmail", email=address))["user"]
        except SlackError as error:
            if error.fault != "refused":
                raise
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

    async def resolve(self, place: Place) -> Place:
        """The same place by its channel's id, where it was given as a `#name` or a person."""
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
    """Their workspaces and, on Enterprise Grid, their organisation."""
    grid = user.get("enterprise_user") or {}
    return {user.get("team_id"), grid.get("enterprise_id"), *grid.get("teams", ())}
