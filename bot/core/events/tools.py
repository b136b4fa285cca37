"""Tool calls."""

from datetime import datetime
from typing import Literal

from sayso.core.approvals.requests import Action
from sayso.core.context.messages import Attachment
from sayso.core.events.fact import Fact

Status = Literal[
    "ok",
    "confirmed",
    "tool_error",
    "invalid_arguments",
    "unknown_tool",
    "exception",
    "timeout",
    "no_approver",
    "rejected",
    "expired",
    "withdrawn",
    "cancelled",
    "duplicate",
    "read_only",
    "unanswered",
    "ask_in_answer",
    "nothing_to_withdraw",
    "vetoed",
    "not_allowed",
    "busy",
    "stopped",
    "unfinished",
    "woke",
    "unknown",
    "unavailable",
]


class ToolCleared(Fact):
    """The call needs no approval, and waits for an earlier side effect."""

    type: Literal["tool_cleared"] = "tool_cleared"
    call: str
    action: Action


class ToolStarted(Fact):
    """The claim on running a tool. Its id names the attempt."""

    type: Literal["tool_started"] = "tool_started"
    call: str
    action: Action
    deadline: datetime
    read_only: bool = False
    recoverable: bool = False
    """The tool is idempotent or can reconcile, so a doubt may be settled without a person."""
    granted: str = ""
    """The request whose standing approval it runs on."""
    callback: str = ""
    """The digest of the token in its callback URL."""


class ToolFinished(Fact):
    type: Literal["tool_finished"] = "tool_finished"
    call: str
    attempt: str = ""
    """Empty when the call ended without running."""
    status: Status
    text: str = ""
    files: tuple[Attachment, ...] = ()
    memories: tuple[str, ...] = ()
    """The ids of the entries that it read, wrote or deleted."""
    overtaken: bool = False
    """It is a read's, and counts although another worker had taken the call over."""


class ToolPending(Fact):
    """The tool has started outside work, which is to call back."""

    type: Literal["tool_pending"] = "tool_pending"
    call: str
    attempt: str
    text: str
    until: datetime


class CalledBack(Fact):
    type: Literal["called_back"] = "called_back"
    call: str
    ok: bool = True
    text: str = ""


class SleepStarted(Fact):
    type: Literal["sleep_started"] = "sleep_started"
    call: str
    until: datetime


class ToolInDoubt(Fact):
    type: Literal["tool_in_doubt"] = "tool_in_doubt"
    call: str
    attempt: str
    reason: str
    still_running: bool = False


class RetryAllowed(Fact):
    type: Literal["retry_allowed"] = "retry_allowed"
    call: str
    because: Literal["idempotent", "not_happened"]
