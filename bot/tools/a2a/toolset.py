"""`A2A`, which puts a remote agent in an agent's `tools`. Importing this does not load the SDK."""

import os
from collections.abc import AsyncIterator, Collection, Mapping
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from urllib.parse import urlsplit

from sayso.errors import require_extra
from sayso.tools.approval import Approval
from sayso.tools.durations import Duration, duration
from sayso.tools.headers import check_headers
from sayso.tools.jobs import Report
from sayso.tools.tool import OpenToolset, Toolset, check_name, tool


@dataclass(frozen=True, eq=False)
class A2A(Toolset):
    """A remote agent, as one tool that takes a task. Whatever it says is untrusted.

    Args:
        name: The tool's name.
        url: The agent's address, under which its card is found, or that of the card's `.json` file.
        headers: Sent to that origin alone, such as `{"Authorization": "Bearer ..."}`.
        approval: An `Approval`, or False to run unasked.
        description: What it is for, as the model should know it. By default, what its card says.
        expires: How long a task may take, which includes its waits for people.
        timeout: Seconds that it has to accept a task, before the call is in doubt.
    """

    name: str
    _: KW_ONLY
    url: str = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    approval: Approval | bool = True
    description: str = ""
    expires: Duration = "7d"
    timeout: float = 120

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or "://" in self.name:
            raise ValueError('A2A takes a short name first, such as A2A("research", url=...).')
        check_name(self.name)
        self._check_url()
        check_headers(self.headers, f"A2A {self.name}")
        duration(self.expires)
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < 1e6):
            raise ValueError(f"A2A {self.name}: timeout={self.timeout!r} must be seconds, above zero.")

        def send(task: str) -> Report:
            raise NotImplementedError

        send.__name__ = self.name
        tool(approval=self.approval)(send)  # A policy that names another argument must stop start-up.
        require_extra("a2a", f"A2A {self.name}")

    def _check_url(self) -> None:
        try:
            url = urlsplit(self.url)
            is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
        except (ValueError, AttributeError):  # Its message can quote a password.
            is_valid = False
        if not is_valid or self.url.split() != [self.url]:
            raise ValueError(
                f"A2A {self.name}: `url` must begin with https:// or http://, name a host, and have no space."
            )
        if "@" in url.netloc or url.query or url.fragment:
            raise ValueError(f"A2A {self.name}: `url` takes no password, ? or #. Put a secret in `headers`.")

    @property
    def has_untrusted(self) -> bool:
        return True

    @asynccontextmanager
    async def open(self, *, taken: Collection[str]) -> AsyncIterator[OpenToolset]:
        # The SDK reads this when it is imported. Its own tracing is deprecated, and warns if it is left on.
        os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
        from sayso.tools.a2a.remote import RemoteAgent

        async with RemoteAgent(self).running() as remote:
            yield remote
