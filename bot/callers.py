"""`Caller`: a program that has its own token, and is held to what is listed for it."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING

from sayso.core.people import CALLER, Person
from sayso.tools.mcp import MCP

if TYPE_CHECKING:
    from sayso.agent import Agent

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}")
_TOKEN = re.compile(r"[!-~]+")


@dataclass(frozen=True)
class Caller:
    """A program that may use the API, such as a CI job or a coding agent.

    It cannot name approvers, vote, or read what another program has asked.

    Args:
        name: What cards and the audit call it.
        token: What it sends as `Authorization: Bearer`. No error or repr quotes it.
        policies: The names of the bot's policies under which it may ask.
        agents: The agents that it may start threads with, or their names.
        proxy: The MCP servers whose tools it may use, each at `/mcp/{name}`.
    """

    name: str
    _: KW_ONLY
    token: str = field(repr=False)
    policies: Sequence[str] = ()
    agents: Sequence["Agent | str"] = ()
    proxy: Sequence[MCP] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise ValueError(f"{self.name!r} cannot name a caller: use up to 64 letters, digits and _ . -")
        if not (isinstance(self.token, str) and _TOKEN.fullmatch(self.token.strip())):
            raise ValueError(
                f"The token of {self.name} must be ASCII text with no spaces. "
                "If it comes from a variable, check that the variable is set."
            )
        object.__setattr__(self, "token", self.token.strip())
        for option in ("policies", "agents", "proxy"):
            if not isinstance(getattr(self, option), list | tuple):
                raise TypeError(f"Caller({option}=) takes a list.")
        if not all(isinstance(server, MCP) for server in self.proxy):
            raise TypeError('Caller(proxy=) takes the servers themselves, such as [MCP("git", command=...)].')
        for server in self.proxy:
            if server.auth == "person":
                raise ValueError(
                    f'{self.name} is a program, so it cannot use {server.name}, which has auth="person". '
                    'For the proxy, give that server auth="shared" or `headers`.'
                )

    @property
    def person(self) -> Person:
        return Person(id=f"{CALLER}{self.name}", name=self.name, is_member=True)

    @property
    def agent_names(self) -> list[str]:
        return [agent if isinstance(agent, str) else agent.name for agent in self.agents]
