"""`Approval`: the policy that says when a tool needs a person's approval, and whose.

Every option of an approval rule is declared and checked here. `Approval.policy` copies the options into the
`Policy` that is stored with a request, and `sayso.core.approvals` enforces that.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from sayso.core.addresses import normalised
from sayso.core.approvals.requests import Escalation, Policy

Duration = str | timedelta
People = str | Sequence[str]

_APPROVER = re.compile(r"[UW][A-Z0-9_]+|@[^\s@]+|[^\s@]+@[^\s@]+\.[^\s@]+")
_DURATION_PART = re.compile(r"(\d{1,9}(?:\.\d+)?) *([smhdw]) *")
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LONGEST = timedelta(days=3650)


@dataclass(frozen=True, kw_only=True)
class Approval:
    """When a tool needs approval, and from whom. Durations are like "90m" or "7d".

    Args:
        when: Asks only if this returns true. It takes any of the tool's parameters by name, and `ctx`.
        by: Slack user ids, `@group` handles and email addresses, or a function like `when` that gives them.
        quorum: How many different people must approve. One rejection is enough.
        allow_requester: With False, nobody whose message started or steered the run may decide.
        post_to: The Slack channel for the card, as an id or `#name`. By default it goes in the thread.
        expires: How long the request stays open. Expiry never approves.
        remind: How often to remind the approvers.
        escalate: A duration, and the approvers to add after it: `("4h", ["@directors"])`.
        editable: The parameters that an approver may change.
        allow_for: Lets an approver allow the tool, unasked, for this long in that thread.
    """

    when: Callable[..., Any] | None = None
    by: People | Callable[..., Any] | None = None
    quorum: int = 1
    allow_requester: bool = True
    post_to: str | None = None
    expires: Duration = "7d"
    remind: Duration | None = None
    escalate: tuple[Duration, People] | None = None
    editable: Sequence[str] = ()
    allow_for: Duration | None = None

    def __post_init__(self) -> None:
        if self.when is not None and not callable(self.when):
            raise TypeError("Approval(when=) takes a function, such as `lambda amount: amount > 10`.")
        if self.by is not None and not callable(self.by) and not approver_list(self.by):
            raise ValueError("Approval(by=) is empty: name an approver, or leave it out to use the defaults.")
        if not isinstance(self.quorum, int) or self.quorum < 1:
            raise ValueError(f"Approval(quorum={self.quorum!r}) must be a whole number from 1.")
        if self.allow_for and self.quorum > 1:
            raise ValueError(
                "Approval(allow_for=) would let one person get round the quorum: drop one of them."
            )
        if isinstance(self.editable, str):
            raise TypeError(f"Approval(editable=) takes a list of parameters, such as [{self.editable!r}].")
        policy = self.policy(())
        waits = {"remind": policy.remind, "escalate": policy.escalate and policy.escalate.after}
        for name, after in waits.items():
            if after and after >= policy.expires:
                raise ValueError(f"Approval({name}=) would come after the request expires: shorten it.")

    @property
    def named(self) -> tuple[str, ...]:
        """The approvers that are known without a call: for the doctor and the sandbox."""
        escalation = self.policy(()).escalate
        return (
            *(() if callable(self.by) else approver_list(self.by)),
            *(escalation.to if escalation else ()),
        )

    def policy(self, by: tuple[str, ...]) -> Policy:
        """Return the rules to store with a request, given the approvers that `by` came to."""
        return Policy(
            by=by,
            quorum=self.quorum,
            allow_requester=self.allow_requester,
            post_to=self.post_to,
            expires=duration(self.expires),
            remind=None if self.remind is None else duration(self.remind),
            escalate=None if self.escalate is None else _escalation(self.escalate),
            editable=tuple(self.editable),
            allow_for=None if self.allow_for is None else duration(self.allow_for),
        )


def _escalation(given: tuple[Duration, People]) -> Escalation:
    if not isinstance(given, tuple | list) or len(given) != 2 or not approver_list(given[1]):
        raise ValueError(
            'Approval(escalate=) takes a duration and approvers, such as ("4h", ["@directors"]).'
        )
    return Escalation(after=duration(given[0]), to=approver_list(given[1]))


def approver_list(entries: People | None) -> tuple[str, ...]:
    """Check and normalise a list of approvers. A string is a comma-separated list."""
    names = [name.strip() for name in (entries.split(",") if isinstance(entries, str) else entries or ())]
    for name in filter(None, names):
        if not _APPROVER.fullmatch(name):
            raise ValueError(
                f"{name!r} is not an approver: use a Slack user id (U012AB3CD), a @group or an address."
            )
    return tuple(dict.fromkeys(normalised(name) for name in names if name))


def duration(value: Duration) -> timedelta:
    """Parse a duration such as "45s", "90m", "1h30m", "7d" or "2w"."""
    seconds = value.total_seconds() if isinstance(value, timedelta) else 0.0
    if isinstance(value, str) and not _DURATION_PART.sub("", text := value.strip().lower()):
        parts = _DURATION_PART.findall(text)
        seconds = sum(float(count) * timedelta(**{_UNITS[unit]: 1}).total_seconds() for count, unit in parts)
    if not 0.001 <= seconds <= _LONGEST.total_seconds():
        raise ValueError(
            f'{value!r} is not a duration of up to ten years: write it like "90m", "12h" or "7d".'
        )
    return timedelta(seconds=seconds)
