"""What the end of a request does to the call, the draft or the run that it was about."""

from sayso.core.approvals.state import Asked, Grant
from sayso.core.calls.state import Call, Outcome
from sayso.core.context.state import Said
from sayso.core.delivery import notices
from sayso.core.edits import (
    close_run,
    drop_call,
    edit_call,
    edit_request,
    edit_run,
    end_run,
    finish_call,
    renew_budget,
)
from sayso.core.events import RequestClosed
from sayso.core.record import replace
from sayso.core.thread import Thread
from sayso.core.transitions import drafts

_UNDELIVERABLE = "The request could not be delivered to any approver; the bot's log says how to fix that."


def closed(thread: Thread, event: RequestClosed) -> Thread:
    key = (event.request, event.revision)
    thread = edit_request(thread, key, closure=event.closure)
    asked = thread.requests[key]
    if event.closure == "withdrawn":
        return thread
    if asked.request.draft:
        return drafts.decided(thread, asked.request.draft, event.closure)
    if asked.request.call:
        return _decide_call(thread, asked, thread.calls[asked.request.call])
    return _decide_run(thread, asked)


def _decide_call(thread: Thread, asked: Asked, call: Call) -> Thread:
    request, text = asked.request, asked.votes[-1].text if asked.votes else ""
    # The model writes to outsiders too, so there it learns neither who decided nor why.
    by, note = ("", "") if thread.exposed else (asked.deciders, text)
    match asked.closure:
        case "approved":
            retry = "person" if request.kind == "doubt" else call.retry
            return _heed_asides(_grant(edit_call(thread, call.id, phase="ready", retry=retry), asked), call)
        case "edited":
            assert request.action is not None
            call = call.with_edit(request.action, asked.votes[-1].changes)
            return edit_call(thread, call.id, phase=call.phase, edits=call.edits, edited=call.edited)
        case "answered":
            return finish_call(
                thread, call, Outcome("ok", text, by) if request.question else Outcome("confirmed", by=by)
            )
        case "rejected":
            return drop_call(thread, call, Outcome("rejected", note, by))
        case _ if request.question:
            return finish_call(thread, call, Outcome("unanswered"))
        case "expired":
            return drop_call(thread, call, Outcome("expired"))
        case _:
            return drop_call(thread, call, Outcome("no_approver", _UNDELIVERABLE))


def _grant(thread: Thread, asked: Asked) -> Thread:
    request, vote = asked.request, asked.votes[-1]
    if vote.decision != "allow" or not (request.action and request.policy.allow_for and thread.at):
        return thread
    grant = Grant(request.key, vote.person, until=thread.at + request.policy.allow_for)
    return replace(thread, grants={**thread.grants, request.action.tool: grant})


def _heed_asides(thread: Thread, call: Call) -> Thread:
    """A "cancel that, @sam has done it" looks like talk between people. The model reads it in silence."""
    askers = {person.id for person in call.askers}
    unread = (entry for entry in thread.news if isinstance(entry, Said) and entry.aside)
    if thread.model_is_due or not any(said.author and said.author.id in askers for said in unread):
        return thread
    return edit_run(replace(thread, reply_owed=True), quiet=True)


def _decide_run(thread: Thread, asked: Asked) -> Thread:
    kind = asked.request.kind
    match asked.closure:
        case _ if kind == "external":
            return close_run(thread, "done", asked.closure or "")
        case "approved":
            thread = edit_run(thread, halted_by=None, errors=(), model_fault="")
            if kind == "budget":
                return renew_budget(thread)
            return edit_run(thread, past_daily_budget=True) if kind == "daily_budget" else thread
        case "rejected":
            why = f"{asked.deciders} decided that I should not go on"
            return end_run(thread, "cancelled", notices.not_continued(thread, why))
        case _:
            why = f"{asked.request.detail.rstrip('.')}, and nobody said to go on"
            return end_run(thread, "failed", notices.not_continued(thread, why))
