"""Look up people, groups and channels."""

import re
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.core.addresses import is_email, is_group
from sayso.core.people import Person, Place

T = TypeVar("T")

_FRESH_SECONDS = 60
_MOST_REMEMBERED = 10_000
_NO_GROUPS = "Until then, nobody in a @group can approve."

_USER = re.compile(r"[UW][A-Z0-9_]+")


def is_dm(channel: str) -> bool:
    return channel.startswith("D")


def is_user(name: str) -> bool:
    return _USER.fullmatch(name) is not None


class Directory:
    def __init__(self, api: SlackApi) -> None:
        self._api = api
        self._remembered: dict[str, tuple[float, Any]] = {}

    async def _recall(self, key: str, look_up: Callable[[], Awaitable[T]]) -> T:
        """Remember for a minute, but never a miss: whoever is fixing one will try again at once."""
        when, value = self._remembered.get(key, (0.0, None))
        if not value or time.monotonic() - when > _FRESH_SECONDS:
            value = await look_up()
            if len(self._remembered) >= _MOST_REMEMBERED:
                self._remembered.clear()
            self._remembered[key] = time.monotonic(), value
        found: T = value
        return found

    async def _user(self, user_id: str) -> Json | None:
        otherwise = "Whoever cannot be looked up counts as an outsider."
        return await self._recall(
            user_id, lambda: self._api.optional("users.info", user=user_id, otherwise=otherwise)
        )

    async def team(self, user_id: str) -> str | None:
        found = await self._user(user_id) if is_user(user_id) else None
        return found["user"].get("team_id") if found else None

    async def person(self, user_id: str) -> Person:
        """Someone who cannot be looked up is an outsider."""
        found = await self._user(user_id)
        if not found:
            return Person(id=user_id)
        user, team = found["user"], (await self._api.identity()).team_id
        profile = user.get("profile", {})
        ours = team in (user.get("team_id"), *user.get("enterprise_user", {}).get("teams", ()))
        limited = any(
            user.get(flag) for flag in ("is_restricted", "is_ultra_restricted", "is_stranger", "is_bot")
        )
        # Another organisation vouches for its own people's addresses, and we do not.
        email = profile.get("email") if ours and user.get("is_email_confirmed", True) else None
        return Person(
            id=user_id,
            name=user.get("real_name") or profile.get("real_name") or user.get("name", ""),
            email=email.lower() if email else None,
            is_member=ours and not limited and not user.get("deleted"),
        )

    async def _groups(self) -> dict[str, Json] | None:
        found = await self._api.optional("usergroups.list", include_users="true", otherwise=_NO_GROUPS)
        return None if found is None else {f"@{each['handle']}".lower(): each for each in found["usergroups"]}

    async def groups_of(self, user_id: str) -> list[str]:
        groups = await self._recall("all groups", self._groups) or {}
        return [handle for handle, group in groups.items() if user_id in group.get("users", ())]

    async def group_ids(self, approvers: Sequence[str]) -> dict[str, str]:
        handles = [entry for entry in approvers if entry.startswith("@")]
        return {handle: group["id"] for handle in handles if (group := await self.group(handle))}

    async def group(self, handle: str) -> Json | None:
        async def look_up() -> Json | None:
            if (groups := await self._groups()) is None:
                return None
            if handle not in groups:
                self._api.advise(f"Slack has no user group {handle}: create it, or correct the approvers.")
            return groups.get(handle)

        return await self._recall(handle, look_up)

    async def members(self, handle: str, *, fresh: bool) -> list[str]:
        """A vote needs the fresh list, so that someone who has just left a group cannot cast one."""
        group = await self.group(handle)
        if group and group.get("users") and not fresh:
            return list(group["users"])
        found = group and await self._api.optional(
            "usergroups.users.list", usergroup=group["id"], otherwise=_NO_GROUPS
        )
        return list(found["users"]) if found else []

    async def people(self, approvers: Sequence[str]) -> list[Person]:
        """Everyone whom a policy's entries name in this workspace, with an address only if named by it."""
        people: list[Person] = []
        for entry in approvers:
            if is_group(entry):
                people += (Person(id=user) for user in await self.members(entry, fresh=False))
            elif is_email(entry):
                people += (Person(id=user, email=entry) for user in await self._with_address(entry))
            elif is_user(entry):
                people.append(Person(id=entry))
        return people

    async def _with_address(self, address: str) -> list[str]:
        async def look_up() -> list[str]:
            try:
                return [(await self._api.call("users.lookupByEmail", email=address))["user"]["id"]]
            except SlackError as error:
                if error.fault != "refused":
                    raise
                if error.code != "users_not_found":
                    self._api.advise(f"{error} Until then, an approver's address is not matched in Slack.")
                return []

        return await self._recall(address, look_up)

    async def resolve(self, place: Place) -> Place:
        """The same place by its channel's id, where it was given as a `#name` or a person."""
        look_up = self.dm if is_user(place.channel) else self.channel_id
        return place.model_copy(update={"channel": await look_up(place.channel)})

    async def channel_id(self, channel: str) -> str:
        """Slack can post to a name, but can look for a lost post only by id."""

        async def look_up() -> str:
            otherwise = (
                "Until then, give post_to as a channel id, or a card whose reply is lost may be posted twice."
            )
            kinds = "public_channel,private_channel"
            async for found in self._api.pages(
                "conversations.list", "channels", types=kinds, otherwise=otherwise
            ):
                if found["name"] == channel.removeprefix("#").lower():
                    return str(found["id"])
            return channel

        return (
            channel if channel.isupper() and channel.isalnum() else await self._recall(f"#{channel}", look_up)
        )

    async def _channel(self, channel: str) -> Json:
        otherwise = "Until then, name channels by id in `routes` and `allow`; each counts as private."
        found = await self._recall(
            f"about {channel}",
            lambda: self._api.optional("conversations.info", channel=channel, otherwise=otherwise),
        )
        return found["channel"] if found else {}

    async def channel_name(self, channel: str) -> str:
        return str((await self._channel(channel)).get("name", ""))

    async def is_public(self, channel: str) -> bool:
        return not is_dm(channel) and (await self._channel(channel)).get("is_private") is False

    async def is_shared(self, channel: str) -> bool:
        return not is_dm(channel) and bool((await self._channel(channel)).get("is_ext_shared"))

    async def channel_members(self, channel: str) -> set[str] | None:
        """None if that cannot be known."""

        async def look_up() -> set[str]:
            otherwise = "Until then, approvers who are not in a card's channel are not sent it."
            pages = self._api.pages("conversations.members", "members", channel=channel, otherwise=otherwise)
            return {str(user) async for user in pages}

        return await self._recall(f"members {channel}", look_up) or None

    async def dm(self, user_id: str) -> str:
        otherwise = "Until then, a direct message whose reply is lost may be posted twice."
        found = await self._recall(
            f"dm {user_id}",
            lambda: self._api.optional("conversations.open", users=user_id, otherwise=otherwise),
        )
        return str(found["channel"]["id"]) if found else user_id
