"""One-time links that sign a person in to the console. Each goes to their DM, and only its digest is kept."""

import re
import secrets
from datetime import timedelta

from sayso.adapters.http.console.urls import LINK, ROOT
from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.blocks import actions, button
from sayso.adapters.slack.workspace import Workspace
from sayso.channels.host import Host
from sayso.core.people import Person
from sayso.core.text import SIGN_IN_KEY, digest
from sayso.store.catalogue import SIGN_IN_LINKS, SignInLink, SignInLinksSent
from sayso.store.damage import Damaged

SEND_LINK = "sign_in"
"""The id of the Home tab's button."""
_MINUTES = 10
_MOST_UNUSED = 3
"""How many links a stranger can have sent to someone in a day. Using one starts the count again."""
_KEY = re.compile(rf"{SIGN_IN_KEY}([UW][A-Z0-9_]{{1,40}})-[0-9a-f]{{64}}")


class SignInLinks:
    def __init__(self, host: Host, api: SlackApi, workspace: Workspace, public_url: str) -> None:
        self._host, self._api, self._workspace = host, api, workspace
        self._url = public_url.rstrip("/") + LINK

    def blocks(self) -> list[Json]:
        return [actions(button("Sign in to the console", SEND_LINK, SEND_LINK))]

    async def send_to_address(self, address: str, then: str) -> None:
        """Send a link that anyone may have asked for, if a user has this address and has not had too many."""
        if person := await self._workspace.recognise(Person(id=address, email=address), fresh=False):
            await self._send(person, then, limited=True)

    async def send_to_user(self, user: str) -> None:
        """Send a link that the user has asked for in Slack. No stranger can use up their right to this."""
        await self._send(await self._workspace.person(user), ROOT, limited=False)

    async def _send(self, person: Person, then: str, *, limited: bool) -> None:
        if await self._workspace.is_deactivated(person.id):
            return
        key, now = f"{SIGN_IN_KEY}{person.id}-{secrets.token_hex(32)}", self._host.now()
        link = SignInLink(
            digest=digest(key),
            person=Person(id=person.id, name=person.name, email=person.email),
            then=then,
            expires=now + timedelta(minutes=_MINUTES),
        )

        def add(sent: SignInLinksSent | None) -> SignInLinksSent | None:
            recent = [each for each in (sent.links if sent else ()) if now < each.counts_until]
            if link in recent or (limited and len(recent) >= _MOST_UNUSED):
                return sent
            return SignInLinksSent(links=(*recent, link)[-_MOST_UNUSED:])

        def remove(sent: SignInLinksSent | None) -> SignInLinksSent | None:
            others = tuple(each for each in (sent.links if sent else ()) if each != link)
            return SignInLinksSent(links=others) if others else None

        entry = SIGN_IN_LINKS.at(person.id)
        await entry.update(self._host.store, add)
        if not await self.find(key):
            return
        text = (
            f"Sign in to the Sayso console: <{self._url}?key={key}>\n"
            f"The link works once, for {_MINUTES} minutes. Whoever has it can act as you, so give it to "
            "nobody. If you did not ask for it, ignore this."
        )
        try:
            await self._api.call(
                "chat.postMessage", channel=person.id, text=text, unfurl_links=False, unfurl_media=False
            )
        except SlackError as error:
            if error.fault != "unclear":
                await entry.update(self._host.store, remove)
            raise

    async def find(self, key: str) -> SignInLink | None:
        """Return the link that has this key, if it still works."""
        try:
            sent = (parts := _KEY.fullmatch(key)) and await SIGN_IN_LINKS.at(parts[1]).get(self._host.store)
        except Damaged:
            return None
        return self._among(sent or None, key)

    async def use(self, key: str) -> SignInLink | None:
        """Use a link up, together with its owner's others. Of many who try at once, one is given it."""
        link = await self.find(key)

        def take(sent: SignInLinksSent | None) -> SignInLinksSent | None:
            nonlocal link
            link = self._among(sent, key)
            return None if link else sent

        if link:
            await SIGN_IN_LINKS.at(link.person.id).update(self._host.store, take)
        return link

    def _among(self, sent: SignInLinksSent | None, key: str) -> SignInLink | None:
        working = (link for link in (sent.links if sent else ()) if self._host.now() < link.expires)
        return next((link for link in working if link.digest == digest(key)), None)
