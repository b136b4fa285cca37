"""Who has an account at which MCP server, and the links by which they sign in. This does not load the SDK.

An account has a ticket, which names its next sign-in. A call that needs one waits under that ticket. The
sign-in notes the ticket as used, and each worker's sweep wakes what waits under it, so no crash strands one.
"""

import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from hashlib import sha256

from sayso.agent import Bot
from sayso.core.addresses import SLACK, realm_of
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.text import SIGN_IN_KEY
from sayso.errors import SetupError
from sayso.store.catalogue import OAUTH_ACCOUNTS, OAUTH_RECORDS, USED_TICKETS, OAuthAccount
from sayso.store.damage import Damaged
from sayso.store.protocol import Store
from sayso.tools.mcp import MCP

ROOT = "/connect"
SHARED = "shared"
"""The key of the bot's own account, in a link."""
_BETWEEN_LINKS = timedelta(minutes=10)


def servers_of(bot: Bot) -> dict[str, MCP]:
    """Return the MCP servers that need a sign-in, by name."""
    found: dict[str, MCP] = {}
    for server in (each for agent in bot.agents.values() for each in agent.toolsets):
        if isinstance(server, MCP) and server.auth:
            other = found.setdefault(server.name, server)
            options = ("url", "auth", "issuer", "client_id", "client_secret", "scopes")
            if differing := [name for name in options if getattr(server, name) != getattr(other, name)]:
                raise SetupError(
                    f"Two MCP servers are called {server.name}, and differ in `{differing[0]}`. "
                    "People sign in by that name, so rename one."
                )
    return found


def console_name(person: Person) -> str | None:
    """Return what the console knows someone by: their Slack id, or else their verified address."""
    return person.id if realm_of(person.id) == SLACK else person.email


@dataclass(frozen=True)
class Accounts:
    """The accounts at one server."""

    server: MCP
    store: Store
    public_url: str

    def key_for(self, person: Person | None) -> str:
        """Return an account's key. A person's is no secret, but has the form that threads and logs redact."""
        if person is None:
            return SHARED
        named = f"{self.server.name} {console_name(person)}"
        return f"{SIGN_IN_KEY}mcp-{sha256(named.encode()).hexdigest()}"

    def id_of(self, key: str) -> str:
        return f"{self.server.name}:{key}"

    def link(self, key: str) -> str:
        return f"{self.public_url.rstrip('/')}{ROOT}/{self.server.name}/{key}"

    async def get(self, key: str) -> OAuthAccount | None:
        with suppress(Damaged):
            return await OAUTH_ACCOUNTS.at(self.id_of(key)).get(self.store)
        return None

    async def open(self, person: Person | None) -> OAuthAccount:
        """Return a person's account, or with None the bot's. It is made if it is new."""
        key = self.key_for(person)
        if (account := await self.get(key)) and account.person == person:
            return account
        new = OAuthAccount(person=person, ticket=secrets.token_hex(16))
        await OAUTH_ACCOUNTS.at(self.id_of(key)).update(
            self.store, lambda old: replace(old or new, person=person)
        )
        return await self.get(key) or new

    async def note_refusal(self, key: str, scopes: Sequence[str]) -> None:
        """Note that the account must sign in again, and ask then for these scopes too."""
        await OAUTH_ACCOUNTS.at(self.id_of(key)).update(
            self.store,
            lambda old: old and replace(old, signed_in=False, scopes=tuple(sorted({*old.scopes, *scopes}))),
        )

    async def note_sign_in(self, key: str, now: datetime) -> None:
        if account := await self.get(key):
            await USED_TICKETS.at(account.ticket).put(self.store, now.timestamp())
            ticket = secrets.token_hex(16)
            await OAUTH_ACCOUNTS.at(self.id_of(key)).update(
                self.store, lambda old: old and replace(old, ticket=ticket, signed_in=True, link_sent=None)
            )

    async def claim_link(self, key: str, call: str, now: datetime) -> bool:
        """Return whether this call is to send the link. Calls that begin to wait together send one."""

        def claim(old: OAuthAccount | None) -> OAuthAccount | None:
            if old is None or (old.link_sent and now < old.link_sent[1] + _BETWEEN_LINKS):
                return old
            return replace(old, link_sent=(call, now))

        await OAUTH_ACCOUNTS.at(self.id_of(key)).update(self.store, claim)
        account = await self.get(key)
        return not (account and account.link_sent) or account.link_sent[0] == call


async def awaiting_operator(bot: Bot, store: Store, public_url: str) -> dict[str, str]:
    """Return the link for each shared server to which an operator has yet to sign in, by its name."""
    found = {}
    for name, server in servers_of(bot).items():
        accounts = Accounts(server, store, public_url)
        if server.auth == "shared" and not ((account := await accounts.get(SHARED)) and account.signed_in):
            found[name] = accounts.link(SHARED)
    return found


async def prune(store: Store) -> None:
    """Delete the records that have expired, such as those of sign-ins that nobody finished."""
    now = time.time()
    for entry in await OAUTH_RECORDS.entries(store):
        await entry.update(store, lambda old: old if old and old.holds_at(now) else None)
