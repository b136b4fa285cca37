"""The built-in tool with which the model takes back a call that has not started."""

import json

from sayso.core.calls.state import Call
from sayso.core.events import Event, ToolFinished
from sayso.core.thread import Thread

NAME = "withdraw_request"
_WITHDRAWABLE = ("proposed", "awaiting_approval", "awaiting_answer", "ready", "delegated", "sleeping")


def withdraw(thread: Thread, call: Call) -> tuple[Event, ...]:
    waiting = [
        other.id
        for other in thread.calls.open
        if other.turn < call.turn and other.phase in _WITHDRAWABLE and not other.doubt
    ]
    # Withdrawing too much is the safe mistake, so an id that means nothing withdraws all.
    if (named := _named(call)) in thread.calls.by_id:
        waiting = [call_id for call_id in waiting if call_id == named]
    if not waiting:
        return (ToolFinished(call=call.id, status="nothing_to_withdraw"),)
    withdrawn = (ToolFinished(call=call_id, status="withdrawn") for call_id in waiting)
    return (ToolFinished(call=call.id, status="ok", text=json.dumps({"withdrawn": waiting})), *withdrawn)


def _named(call: Call) -> str:
    try:
        return str(json.loads(call.proposal.arguments)["call_id"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""
