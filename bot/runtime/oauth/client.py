"""The SDK's OAuth client, over Sayso's store. The SDK locks a token in the store while it refreshes it."""

import asyncio
import time
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import httpx2
from mcp.client.oauth import (
    InMemoryOAuthStore,
    OAuthApp,
    OAuthError,
    OAuthStore,
    RegisteredClient,
    ServerSettings,
    StoredTokens,
    StoreKey,
    UserAuth,
)
from pydantic import ValidationError

from sayso.runtime.oauth.accounts import ROOT, Accounts
from sayso.store.catalogue import OAUTH_ACCOUNTS, OAUTH_RECORDS, OAuthRecord
from sayso.store.damage import Damaged
from sayso.store.index import Entry
from sayso.store.protocol import Store
from sayso.tls import tls_context
from sayso.tools.mcp import MCP

_SECONDS_TO_REVOKE = 15


class TokenStore:
    """The SDK's `OAuthStore`. Each record names its person, so that forgetting them finds it."""

    def __init__(self, store: Store) -> None:
        self._store = store

    async def get(self, key: StoreKey, /) -> str | None:
        with suppress(Damaged):  # Its owner signs in again.
            return _value(await OAUTH_RECORDS.at(str(key)).get(self._store))
        return None

    async def compare_and_set(
        self, key: StoreKey, expected: str | None, value: str | None, ttl: int | None, /
    ) -> bool:
        new, is_set = None, False
        if value is not None:
            account = key.context and await OAUTH_ACCOUNTS.at(key.context.user_id).get(self._store)
            if key.context and not account:
                raise LookupError("The account has been erased.")
            names = sorted(account.person.names) if account and account.person else ()
            new = OAuthRecord(value=value, names=tuple(names), expires=ttl and time.time() + ttl)

        def swap(old: OAuthRecord | None) -> OAuthRecord | None:
            nonlocal is_set
            # After a lost reply it runs again, on its own result.
            is_set = _value(old) == expected or (is_set and new is not None and old == new)
            return new if is_set else old

        await OAUTH_RECORDS.at(str(key)).update(self._store, swap)
        return is_set


def _value(record: OAuthRecord | None) -> str | None:
    return record.value if record and record.holds_at(time.time()) else None


def oauth_app(server: MCP, public_url: str, store: OAuthStore | None = None) -> OAuthApp:
    """Return the OAuth client for a server. Without a store it keeps nothing."""
    client = None
    if server.issuer and server.client_id:
        client = RegisteredClient(
            issuer=server.issuer, client_id=server.client_id, client_secret=server.client_secret
        )
    settings = ServerSettings(client=client, issuer=server.issuer, scopes=server.scopes or None)
    return OAuthApp(
        "Sayso",
        store=store or InMemoryOAuthStore(),
        redirect_uri=f"{public_url.rstrip('/')}{ROOT}/{server.name}/{{issuer_hash}}/callback",
        server_settings={server.url or "": settings},
        http_client_factory=_http_client,
    )


def _http_client() -> httpx2.AsyncClient:
    return httpx2.AsyncClient(verify=tls_context())


class OAuth:
    """One server's accounts, with the client that gets and refreshes their tokens."""

    def __init__(self, accounts: Accounts) -> None:
        self.accounts = accounts
        self.app = oauth_app(accounts.server, accounts.public_url, TokenStore(accounts.store))

    def user(self, key: str) -> UserAuth:
        return self.app.auth(self.accounts.server.url or "", user_id=self.accounts.id_of(key))


async def revoke(store: Store, entries: Collection[Entry[Any]]) -> None:
    """Ask each issuer to revoke the tokens in these records. They are erased whatever it answers."""
    app = OAuthApp("Sayso", store=TokenStore(store), http_client_factory=_http_client)

    async def revoke_one(entry: Entry[OAuthRecord]) -> None:
        with suppress(Damaged, ValidationError, OAuthError, TimeoutError):
            if "/tokens/" in entry.name and (record := await entry.get(store)):
                context = StoredTokens.model_validate_json(record.value).context
                async with asyncio.timeout(_SECONDS_TO_REVOKE):
                    await app.auth(context.server_url, user_id=context.user_id).delete_tokens(revoke=True)

    await asyncio.gather(*map(revoke_one, entries))
