"""The bot's Twilio account, as the settings describe it."""

from dataclasses import dataclass, field
from typing import Self

from sayso.adapters.app.settings import Settings
from sayso.core.people import Place
from sayso.errors import SetupError

NAME = "sms"
PATH = "/sms/inbound"


@dataclass(frozen=True, kw_only=True)
class Account:
    sid: str
    token: str = field(repr=False)
    number: str
    settings: Settings

    @classmethod
    def of(cls, settings: Settings) -> Self:
        """Build the account from the settings, or raise `SetupError` for one that is missing."""
        if not settings.twilio_account_sid:
            raise SetupError("TWILIO_ACCOUNT_SID is not set: copy the Account SID from Twilio's console.")
        if not settings.twilio_auth_token:
            raise SetupError("TWILIO_AUTH_TOKEN is not set: copy the Auth Token from Twilio's console.")
        if not settings.sms_number:
            raise SetupError("SMS_NUMBER is not set: set it to the Twilio number that people text.")
        return cls(
            sid=settings.twilio_account_sid,
            token=settings.twilio_auth_token,
            number=settings.sms_number,
            settings=settings,
        )

    @property
    def webhook_url(self) -> str:
        return self.settings.server_url.rstrip("/") + PATH

    def may_write(self, number: str) -> bool:
        return not {"*", number}.isdisjoint(self.settings.sms_allow)

    def conversation_with(self, number: str) -> Place:
        """SMS has no threads, so everything that a number says to the bot is one conversation."""
        return Place(adapter=NAME, channel=number, thread=self.number)


def approvers_place(number: str) -> Place:
    """Return where an approver is asked, which is apart from their own conversation with the bot."""
    return Place(adapter=NAME, channel=number)
