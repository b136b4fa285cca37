"""What a check reports, and how that is gathered."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from sayso.channels.protocol import ChannelError
from sayso.errors import SetupError
from sayso.models.protocol import ModelError

Status = Literal["ok", "warning", "failed", "skipped"]

DEADLINE_SECONDS = 30.0


@dataclass(frozen=True)
class Finding:
    status: Status
    text: str
    """For a warning or a failure, both the cause and the fix."""


Findings = AsyncIterator[Finding]
Report = dict[str, list[Finding]]

ok = partial(Finding, "ok")
warning = partial(Finding, "warning")
failed = partial(Finding, "failed")
skipped = partial(Finding, "skipped")


async def collect(
    findings: Findings, seconds: float, *, show: Callable[[Finding], None] = lambda finding: None
) -> list[Finding]:
    """Run one check under a timeout, with any error as a last finding. `show` gets each as it comes."""
    found = []

    def add(finding: Finding) -> None:
        found.append(finding)
        show(finding)

    try:
        async with asyncio.timeout(seconds):
            async for finding in findings:
                add(finding)
    except (SetupError, ChannelError, ModelError) as error:  # These name their own fix.
        add(failed(str(error)))
    except TimeoutError:
        add(failed(f"No answer in {seconds:g} s: check the service's address, and the network."))
    except Exception as error:
        add(failed(f"The check broke off ({error!r}): check the service's address."))
    return found
