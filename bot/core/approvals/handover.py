"""A conversation that people take over from the bot.

A hand-over is a request like any other, under whose card the staff work. While it is open no run starts,
what the customer writes is passed on under the card, and only a staff member's reply goes the other way.
"""

from collections.abc import Iterable
from typing import Any

from sayso.core import events as e
from sayso.core.approvals.cards import prose, speaker
from sayso.core.approvals.requests import RequestKey
from sayso.core.approvals.state import Handover, RequestState, Vote
from sayso.core.calls.state import Outcome
from sayso.core.calls.transitions import finish_call
from sayso.core.context.messages import Attachment
from sayso.core.context.state import Note, Said
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer, Notice, Quote
from sayso.core.delivery.transitions import enqueue, relay, tell_staff
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import abort_run
from sayso.core.thread import Thread

TOOL = "hand_over"
_MOST_FILES = 10


def is_open_to_agent(thread: Thread) -> bool:
    """Whether the model or a rule may hand this thread over. After a hand-back, someone must write first."""
    return not (thread.parent or thread.audience.advising or thread.approvals.handed_back)


def asked(thread: Thread, event: e.HandoverAsked) -> Thread:
    """Hold the run until the staff have been found. If they cannot be, it goes on."""
    if thread.parent:
        return relay(thread, "handover", thread.place.id, event)
    if event.call:
        thread = finish_call(thread, thread.calls.by_id[event.call], Outcome("ok"))
    if thread.approvals.handover:
        return thread
    return replace(thread.with_handover(Handover(event)), model=replace(thread.model, claim=""))


def dropped(thread: Thread, event: e.HandoverDropped) -> Thread:
    handover = thread.approvals.handover
    assert handover is not None
    thread = _without_handover(thread.without_retry(("handover", "")))
    if place := handover.asked.reply_to:
        return enqueue(thread, "refused", notices.not_handed_over(event.reason), place)
    return thread.with_unread(Note("handover_failed", ""))


def opened(thread: Thread, key: RequestKey) -> Thread:
    """End the bot's work, as a stop does, and tell the customer who answers from now on."""
    handover, run, paused = thread.approvals.handover, thread.runs.active, thread.runs.paused
    assert handover is not None
    thread = thread.without_retry(("handover", "")).without_grants()
    if drafts := thread.approvals.drafts.values():  # They were never sent, so an answer is still owed.
        thread, run = (
            thread.with_unread(*(Note("draft_dropped", d.text) for d in drafts)),
            thread.runs.current,
        )
    if run:
        thread = abort_run(thread, "done", notices.HANDED_OVER, by=handover.asked.by)
    else:
        thread = enqueue(thread, "end", notices.HANDED_OVER)
    thread = replace(thread, runs=replace(thread.runs, paused=paused))
    thread = thread.with_handover(replace(handover, request=key, run=run and run.afresh(thread.seq)))
    return _pass_on_files(_start_waiting(thread))


def _pass_on_files(thread: Thread) -> Thread:
    """Put what the customer has attached so far under the card, which can only name it."""
    files = [file for heard in thread.context.heard if heard.said.author for file in heard.said.attachments]
    return _with_files(thread, files)


def _with_files(thread: Thread, shared: Iterable[Attachment]) -> Thread:
    files = {
        file.original: Attachment(name=file.name, media_type=file.media_type, key=file.original)
        for file in shared
        if file.original
    }
    latest = tuple(files.values())[-_MOST_FILES:]
    return tell_staff(thread, "files", Answer("", files=latest)) if latest else thread


def passed_on(thread: Thread, said: Said, run: Run | None, *, via: str) -> Thread:
    """Show staff a message from the conversation. `run` is what it would have started, if anything."""
    handover, author = thread.handover, said.author
    assert handover is not None
    assert author is not None
    words = "\n".join(filter(None, [said.text, *(f"(attached: {file.name})" for file in said.attachments)]))
    assert handover.request is not None
    # In a channel that is shared with the customer, the team can answer there. Whoever asked still waits.
    is_shared = thread.audience.outsider and not (thread.audience.relayed or via)
    has_asked = any(map(author.is_same, thread.approvals.requests[handover.request].askers))
    is_answer = is_shared and author.is_member and not has_asked
    mention = handover.holder.id if handover.holder and not is_answer else ""
    thread = tell_staff(
        thread, "passed_on", _quoting(f"{speaker(author)} wrote:", words or said.subject, mention)
    )
    thread = _with_files(thread, said.attachments)
    if is_answer:
        return _attended(thread, is_owed=False, chase_at=None, run=None)
    return _start_waiting(thread.with_handover(replace(handover, run=run))) if run else thread


def edited(thread: Thread, said: Said, text: str | None) -> Thread:
    """Tell staff that a message has been edited or deleted, since its copy under the card does not change."""
    who = speaker(said.author)
    if text is None:
        return tell_staff(thread, "edited", Notice(f"{who} has deleted a message."))
    return (
        thread
        if text == said.text
        else tell_staff(thread, "edited", _quoting(f"{who} edited a message:", text))
    )


def taken(thread: Thread, state: RequestState, person: Person) -> Thread:
    """Note who is dealing with it. They get a whole wait's time before anyone else is called in."""
    handover = thread.handover
    assert handover is not None
    thread = thread.with_request(state.with_vote(Vote(person, "take", "")))
    thread = tell_staff(thread, "taken", Notice(f"{speaker(person)} has taken this."))
    thread = _attended(thread, holder=person, chase_at=None)
    return _start_waiting(thread) if handover.is_owed else thread


def replied(thread: Thread, person: Person, text: str) -> Thread:
    if (handover := thread.handover) is None:
        return thread
    thread = _attended(thread, holder=handover.holder or person, is_owed=False, chase_at=None, run=None)
    return tell_staff(thread, "replied", _quoting(f"{speaker(person)} replied to them:", text))


def chased(thread: Thread, key: RequestKey) -> Thread:
    """Tell a customer who has waited too long that staff have been asked again. Each wait does so once."""
    handover = thread.handover_under(key)
    if not (handover and handover.chase_at and thread.at):
        return thread
    if thread.at < handover.chase_at:
        return thread
    return enqueue(thread.with_handover(replace(handover, chase_at=None)), "desk", notices.STAFF_ARE_LATE)


def closed(thread: Thread, state: RequestState) -> Thread:
    """Give the conversation back to the bot, which answers whatever staff have left unanswered."""
    if (handover := thread.handover_under(state.request.key)) is None:
        return thread
    thread, is_deliberate = _without_handover(thread), state.closure == "answered"
    if handover.is_owed and not is_deliberate:
        thread = enqueue(thread, "desk", notices.NOBODY_CAME)
    elif handover.is_owed and handover.run is None:  # They were promised an answer, and none will follow.
        thread = enqueue(thread, "desk", notices.HANDED_BACK)
    thread = thread.with_unread(Note("handed_back" if is_deliberate else "handover_ended", ""))
    if handover.run is None:
        return thread
    runs = replace(thread.runs, current=handover.run, next=handover.run)
    return replace(thread, runs=runs, model=replace(thread.model, prepared=False))


def stopped(thread: Thread, person: Person) -> Thread:
    """End a hand-over that an operator has cancelled, or that a stop has overtaken."""
    if (handover := thread.approvals.handover) is None:
        return thread
    if handover.request:
        state = replace(thread.approvals.requests[handover.request], withdrawn_by=person)
        thread = thread.with_request(state).with_unread(Note("handover_ended", ""))
    return thread.without_retry(("handover", "")).with_handover(None)


def _quoting(lead: str, words: str, mention: str = "") -> Notice:
    shown = prose(words) or "(no text)"
    lines = (f"> {line}" for line in shown.splitlines())
    return Notice("\n".join([lead, *lines]), quote=Quote(lead, shown, mention))


def _start_waiting(thread: Thread) -> Thread:
    """Note that the customer is owed a reply, and when to chase it. More messages do not put that off."""
    handover = thread.handover
    assert handover is not None
    assert handover.request is not None
    escalation = thread.approvals.requests[handover.request].request.policy.escalate
    chase_at = handover.chase_at or (thread.at + escalation.after if thread.at and escalation else None)
    if not handover.is_owed:  # Reminders count from the start of this wait.
        thread = thread.with_card(handover.request, reminded_at=thread.at)
    return thread.with_handover(replace(handover, is_owed=True, chase_at=chase_at))


def _attended(thread: Thread, **changes: Any) -> Thread:
    """Record what staff have done. It puts off the expiry."""
    handover = thread.handover
    assert handover is not None
    assert handover.request is not None
    return thread.with_card(handover.request, renewed_at=thread.at).with_handover(
        replace(handover, **changes)
    )


def _without_handover(thread: Thread) -> Thread:
    return replace(thread, approvals=replace(thread.approvals, handover=None, handed_back=True))
