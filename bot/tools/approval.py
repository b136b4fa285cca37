"""`Approval`: the policy that says when a tool needs a person's approval, and whose.

Every option of an approval rule is declared and checked here. `Approval.policy` copies the options into the
`Policy` that is stored with a request, and `sayso.core.approvals` enforces that.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from sayso.core.addresses import is_phone, normalised
from sayso.core.approvals.requests import Escalation, Policy
from sayso.core.approvals.rules import could_count_twice
from sayso.tools.durations import Duration, duration
from sayso.tools.limit import Limit
from sayso.tools.phones import e164

People = str | Sequence[str]

_APPROVER = re.compile(r"[UW][A-Z0-9_]+|@[^\s@]+|[^\s@]+@[^\s@]+\.[^\s@]+")
_NUMBER = re.compile(r"\W*\d[^@]*")
"""What was meant as a phone number."""


@dataclass(frozen=True, kw_only=True)
class Approval:
    """When a tool needs approval, and from whom. Durations are like "90m" or "7d".

    Args:
        when: Asks only if this returns true. It takes any of the tool's parameters by name, and `ctx`.
            With False it asks only past a limit, or where Sayso itself requires it.
        by: Slack user ids, `@group` handles, email addresses and phone numbers, or a function like `when`
            that gives them.
        quorum: How many different people must approve. One rejection is enough.
        allow_requester: With False, nobody whose message started or steered the run may decide.
        post_to: The Slack channel for the card, as an id or `#name`. By default it goes in the thread.
        expires: How long the request stays open. Expiry never approves.
        remind: How often to remind the approvers.
        escalate: A duration, and the approvers to add after it: `("4h", ["@directors"])`.
        editable: The parameters that an approver may change.
        allow_for: Lets an approver allow the tool, unasked, for this long in that thread. It cannot be
            combined with a `quorum` above 1.
        limits: How much may run unasked, or at all, within a period. See `Limit`.
        then: Later stages, asked in order, each if its own `when` holds. Nobody votes in two.
        batch: The calls to this tool from one model reply share a card, on which rows can be left out.
        sms: The phone numbers among the approvers are texted, and may vote. A number is weak proof.
    """

    when: Callable[..., Any] | Literal[False] | None = None
    by: People | Callable[..., Any] | None = None
    quorum: int = 1
    allow_requester: bool = True
    post_to: str | None = None
    expires: Duration = "7d"
    remind: Duration | None = None
    escalate: tuple[Duration, People] | None = None
    editable: Sequence[str] = ()
    allow_for: Duration | None = None
    limits: Sequence[Limit] = ()
    then: Sequence["Approval"] = ()
    batch: bool = False
    sms: bool = False

    def __post_init__(self) -> None:
        if not (self.when is None or self.when is False or callable(self.when)):
            raise TypeError(
                "Approval(when=) takes False, or a function such as `lambda amount: amount > 10`."
            )
        self._check_lists()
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
        self._check_phones()
        policy = self.policy(())
        waits = {"remind": policy.remind, "escalate": policy.escalate and policy.escalate.after}
        for name, after in waits.items():
            if after and after >= policy.expires:
                raise ValueError(f"Approval({name}=) would come after the request expires: shorten it.")

    def _check_phones(self) -> None:
        """Nothing ties a number to its owner's other names, so refuse what would rely on that."""
        if not isinstance(self.sms, bool):
            raise TypeError('Approval(sms=) takes True or False. Numbers go in `by`, as "+15551230000".')
        if not self.sms and (phones := list(filter(is_phone, self.named_in_stage))):
            raise ValueError(
                f"{phones[0]} is a phone number, which is weak proof of a person: add sms=True "
                "(in TOML, sms = true) to let it vote, or name someone else."
            )
        if not self.allow_requester and any(stage.sms for stage in self.stages):
            raise ValueError(
                "Under sms=True, someone could ask in Slack or by email and then approve by phone, which "
                "allow_requester=False cannot stop: drop one of them."
            )
        if could_count_twice(self.policy(self.named_in_stage)):
            raise ValueError(
                f"Approval(quorum={self.quorum}) could count one person twice, by their phone number and by "
                "another name: name only numbers, or none."
            )

    def _check_lists(self) -> None:
        for name, given, kind in (("limits", self.limits, Limit), ("then", self.then, Approval)):
            if not (isinstance(given, list | tuple) and all(isinstance(each, kind) for each in given)):
                raise TypeError(f"Approval({name}=) takes a list, such as [{kind.__name__}(...)].")
        for later in self.then:
            if later.limits or later.allow_for or later.when is False:
                raise ValueError(
                    "A later stage cannot have `limits`, `allow_for` or when=False: put those on the first."
                )

    @cached_property
    def stages(self) -> tuple["Approval", ...]:
        """This stage and the later ones, which inherit `allow_requester=False`, `batch` and `editable`."""
        later = (
            replace(
                stage,
                allow_requester=stage.allow_requester and self.allow_requester,
                editable=stage.editable or self.editable,
                batch=stage.batch or self.batch,
            )
            for each in self.then
            for stage in each.stages
        )
        return (self, *later)

    @property
    def named(self) -> tuple[str, ...]:
        """The approvers of all stages that are known without a call: for the doctor and the sandbox."""
        return (*self.named_in_stage, *(name for stage in self.then for name in stage.named))

    @property
    def named_in_stage(self) -> tuple[str, ...]:
        """Those of `named` who are in this stage, from the start or once it escalates."""
        escalation = self.policy(()).escalate
        return (
            *(() if callable(self.by) else approver_list(self.by)),
            *(escalation.to if escalation else ()),
        )

    def for_undo(self) -> "Approval":
        """Return the rule for undoing a call: the same people, with nothing to count, edit or allow."""
        later = [stage.for_undo() for stage in self.then]
        return replace(self, limits=(), editable=(), allow_for=None, batch=False, then=later)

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
            batch=bool(self.batch),
            sms=self.sms,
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
    return tuple(dict.fromkeys(_approver(name) for name in names if name))


def _approver(name: str) -> str:
    if _APPROVER.fullmatch(name):
        return normalised(name)
    if _NUMBER.fullmatch(name):
        return e164(name)
    raise ValueError(f"{name!r} is not an approver: use a Slack user id (U012AB3CD), a @group or an address.")
