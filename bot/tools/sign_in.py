"""What a tool that acts with a person's own account shares with the runtime that calls it."""

from contextvars import ContextVar
from typing import Protocol

from sayso.core.people import Person
from sayso.tools.context import ToolError

ACTING_FOR: ContextVar[Person | None] = ContextVar("acting_for", default=None)
"""Whose account the running call uses. It is no argument, since a server's parameters may have any name."""


class SignInRequired(ToolError):
    """The call did not happen, and can once its person has signed in."""

    def __init__(self, server: str, ticket: str) -> None:
        super().__init__(f"It needs a sign-in to {server}.")
        self.ticket = ticket
        """Names the next sign-in. It was read before the token, so none can be missed in between."""


class SignIn(Protocol):
    """A service to which each person signs in."""

    @property
    def name(self) -> str: ...

    async def require(self, person: Person) -> None:
        """Raise `SignInRequired` unless the person has a token that can be used."""
