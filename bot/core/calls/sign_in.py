"""A call's wait for its person to sign in to a server."""

from sayso.core import events as e
from sayso.core.calls.state import Call
from sayso.core.calls.transitions import finished, move_call
from sayso.core.delivery import notices
from sayso.core.delivery.transitions import enqueue
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.thread import Thread


def account_holder(thread: Thread, call: Call) -> Person:
    """Return whose account a call uses: its requester's or, for an undo, the one that the action used."""
    return (thread.calls.by_id[call.undoes] if call.undoes else call).requester


def asked(thread: Thread, event: e.SignInAsked) -> Thread:
    """Make a call wait, send the link in private, and say so in the conversation."""
    call = thread.calls.by_id[event.call]
    if event.attempt:
        if call.phase != "running" or call.abandoned or not thread.calls.attempted(call.id, event.attempt):
            why = f"It needed a sign-in to {event.server}."
            return finished(
                thread, e.ToolFinished(call=call.id, attempt=event.attempt, status="not_signed_in", text=why)
            )
        assert call.unclaimed is not None
        call = replace(call.unclaimed, cause=call.cause)
    is_said = bool(thread.calls.signing_in(event.ticket))
    waiting = replace(call, phase="signing_in", sign_in=(event, call.phase), until=event.until)
    thread = move_call(thread.with_progress(("call", call.id)), waiting)
    if event.place:
        thread = enqueue(thread, "sign_in", notices.sign_in_link(event), event.place)
    if is_said:
        return thread
    return enqueue(thread, call.id, notices.signing_in(call, account_holder(thread, call), event.server))


def signed_in(thread: Thread, event: e.SignedIn) -> Thread:
    """Send each call that waited back to its review. An approval that it has still holds."""
    for call in thread.calls.signing_in(event.ticket):
        assert call.sign_in is not None
        thread = move_call(thread, replace(call, phase=call.sign_in[1], sign_in=None, until=None))
    return thread
