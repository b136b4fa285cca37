"""The bot's mail account, as the settings describe it."""

from dataclasses import dataclass
from typing import Self

from sayso.adapters.app.settings import Settings
from sayso.adapters.email import authentication
from sayso.adapters.email.authentication import Authenticator
from sayso.adapters.email.servers import Server, TokenSource
from sayso.errors import SetupError

NAME = "email"


@dataclass(frozen=True, kw_only=True)
class Account:
    address: str
    smtp: Server
    imap: Server | None
    tokens: TokenSource | None
    authenticator: Authenticator
    settings: Settings

    @classmethod
    def of(cls, settings: Settings, *, listening: bool) -> Self:
        """Build the account from the settings, or raise `SetupError` for one that is missing or wrong."""
        if not settings.email_address:
            raise SetupError("EMAIL_ADDRESS is not set: set it to the address that people write to.")
        if not settings.smtp_url:
            raise SetupError("SMTP_URL is not set: write it as smtps://USER:PASSWORD@HOST.")
        if listening and not settings.imap_url and not settings.email_inbound_token:
            raise SetupError(
                "Set IMAP_URL to read a mailbox, or EMAIL_INBOUND_TOKEN to be sent mail over HTTP."
            )
        try:
            return cls(
                address=settings.email_address,
                smtp=Server.from_url(settings.smtp_url, "smtp"),
                imap=Server.from_url(settings.imap_url, "imap") if settings.imap_url else None,
                tokens=_tokens(settings),
                authenticator=Authenticator(settings.email_auth, resolver=authentication.resolve_txt),
                settings=settings,
            )
        except ValueError as error:
            raise SetupError(str(error)) from None

    @property
    def can_take_votes(self) -> bool:
        return self.settings.email_auth != "off"

    def tagged(self, token: str) -> str:
        """Return the Reply-To address, with the token in it if plus addressing is on."""
        return (
            self.address.replace("@", f"+{token}@") if self.settings.email_plus_addressing else self.address
        )

    def is_own(self, address: str) -> bool:
        local, _, domain = address.rpartition("@")
        return f"{local.partition('+')[0]}@{domain}" == self.address


def is_listed(address: str, entries: tuple[str, ...]) -> bool:
    """Whether the entries name an address, its `@domain` or `*`. A domain does not cover its subdomains."""
    return any(entry in ("*", address, "@" + address.rpartition("@")[2]) for entry in entries)


def _tokens(settings: Settings) -> TokenSource | None:
    url, client = settings.email_oauth_token_url, settings.email_oauth_client_id
    if not (url or client or settings.email_oauth_refresh_token):
        return None
    if not (url and client):
        raise ValueError("XOAUTH2 needs both EMAIL_OAUTH_TOKEN_URL and EMAIL_OAUTH_CLIENT_ID: set the other.")
    return TokenSource(
        url,
        client_id=client,
        client_secret=settings.email_oauth_client_secret,
        refresh_token=settings.email_oauth_refresh_token,
        scope=settings.email_oauth_scope,
    )
