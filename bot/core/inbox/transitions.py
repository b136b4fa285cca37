"""The inbox's transitions. Messages and responses wait there, and take effect once they are admitted."""

from sayso.core.approvals import handover
from sayso.core.approvals.cards import speaker
from sayso.core.approvals.state import Vote
from sayso.core.approvals.transitions import responded
from sayso.core.calls import rollback, undo
from sayso.core.calls.state import Outcome
from sayso.core.calls.transitions import drop_call
from sayso.core.context.state import Heard, Said
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Notice
from sayso.core.delivery.transitions import enqueue, relay, tell_children
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageReceived, Overheard
from sayso.core.inbox.state import Audience
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.runs.agents import react_to_outsiders
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import abort_run
from sayso.core.thread import Thread


def received(thread: Thread, event: Inbound) -> Thread:
    return replace(thread, inbox=(*thread.inbox, event), failures=replace(thread.failures, crashes=()))


def admitted(thread: Thread, event: Admitted) -> Thread:
    """Take a message or a response out of the inbox, and apply it now that its author is known."""
    before, inbox = thread.audience, thread.inbox
    index = next(index for index, waiting in enumerate(inbox) if waiting.seq == event.of)
    waiting, others = inbox[index], (*inbox[:index], *inbox[index + 1 :])
    thread = replace(thread, inbox=others, audience=before.including(event.person))
    # Format 1 gave a failed look-up no subject.
    thread = thread.without_retry(("admit", "")).with_progress(("admit", str(event.of)))
    if isinstance(waiting, HumanResponse):
        return responded(thread, waiting, event)
    if event.bot == "unanswered":
        waiting = replace(waiting, intent="aside")
    audience = _as_reported(thread.audience, waiting, event)
    thread = replace(thread, agent=event.agent or thread.agent, audience=audience)
    if not event.refusal:
        thread = _apply_message(thread, waiting, event)
    elif waiting.intent != "aside":
        thread = enqueue(thread, "refused", Notice(event.refusal, for_customer=True))
    return react_to_outsiders(thread, before)


def _as_reported(audience: Audience, message: MessageReceived, event: Admitted) -> Audience:
    """Update the audience with what the channel reported about a message."""
    exposed = audience.exposed or event.exposed
    if event.bot == "unanswered":
        return replace(audience, exposed=exposed)
    if not message.via:  # Only the thread's own channel knows who reads it.
        return replace(
            audience,
            last_message=message,
            bot_turns=audience.bot_turns + 1 if event.bot else 0,
            exposed=exposed or not event.person.is_member,
            relayed=event.relayed,
            venue=event.venue,
            public=event.public,
            advising=audience.advising or event.advising,
            draft_policy=event.draft_policy,
        )
    if event.venue:
        audience = replace(audience, exposed=exposed, venue=event.venue, public=event.public)
    return replace(audience, last_message=audience.last_message or message)


def _apply_message(thread: Thread, message: MessageReceived, event: Admitted) -> Thread:
    person, aside = event.person, message.intent == "aside"
    heard = _heard(thread, message, event)
    authors = [each.said.author for each in heard if each.said.author]
    outsider = thread.audience.outsider or not all(author.is_member for author in authors)
    audience = replace(thread.audience.including(*authors), outsider=outsider)
    thread = replace(thread, audience=audience).with_heard(*heard).with_unread(*(each.said for each in heard))
    if audience.relayed:
        thread = tell_children(thread, Overheard(author=person, text=message.text))
    if (held := thread.handover) and not (message.intent == "stop" and message.via):
        run = _joining(held.run, message, event) if message.intent == "ask" else None
        return handover.passed_on(thread, heard[-1].said, run, via=message.via)
    if message.intent == "stop":
        return _stop(thread, person, message)
    if event.answers:
        return relay(thread, "answer-for-child", event.answers, message)
    if aside or thread.has_no_model or (thread.parent and not thread.runs.active):
        return thread
    if event.local:
        thread = replace(thread, context=replace(thread.context, timezone=event.local.zone))
    return _start_or_steer(_answer_question(thread, person, message.text), message, event)


def _heard(thread: Thread, message: MessageReceived, event: Admitted) -> list[Heard]:
    """Return a message and what was said before it, each with the edits that have overtaken it."""
    files = message.attachments if event.attachments is None else event.attachments
    aside, current = message.intent == "aside", thread.context.as_changed
    said = Said(
        event.person, message.text, message.at, aside, files, message.subject, message.id, local=event.local
    )
    earlier = (
        Heard(
            event.seq,
            current(Said(remark.author, remark.text, attachments=remark.attachments, id=remark.id)),
            remark.own_words,
            remark.untrusted,
        )
        for remark in event.earlier
    )
    return [*earlier, Heard(event.seq, current(said), message.own_words)]


def _stop(thread: Thread, person: Person, stop: MessageReceived) -> Thread:
    run = thread.runs.active
    if run and not (person.is_member or person.id == run.requester.id):
        return thread
    # The messages that the stop has overtaken must not start the work again once they are admitted.
    inbox = tuple(_as_aside(each) if _is_stopped(each, person, stop) else each for each in thread.inbox)
    undos = undo.unstarted(thread) if person.is_member else []
    standing = thread.approvals.grants or thread.approvals.handover
    had_effect = undos or standing or thread.calls.in_flight or inbox != thread.inbox
    thread = handover.stopped(replace(thread, inbox=inbox), person)
    if run:
        pause = None if stop.via else thread.runs.paused  # Saying "stop" must be no way round a pause.
        if thread.parent and thread.calls.in_flight:
            thread = enqueue(thread, "end", notices.stopped(thread))
        thread = abort_run(thread, "cancelled", notices.stopped(thread), by=person)
        thread = replace(thread, runs=replace(thread.runs, paused=pause))
        return thread.without_grants()
    for call in undos:
        thread = drop_call(thread, call, Outcome("cancelled"))
    if thread.parent:
        thread = rollback.ended(thread)
    else:
        thread = enqueue(thread, "end", notices.stopped(thread) if had_effect else notices.NOTHING_TO_STOP)
    return thread.without_grants()


def _is_stopped(waiting: Inbound, person: Person, stop: MessageReceived) -> bool:
    return waiting.seq < stop.seq and (person.is_member or person.id == waiting.author.id)


def _as_aside(waiting: Inbound) -> Inbound:
    return replace(waiting, intent="aside") if isinstance(waiting, MessageReceived) else waiting


def _answer_question(thread: Thread, person: Person, text: str) -> Thread:
    """Count a message as the answer to an open question, if its author was asked one in the thread."""
    for state in thread.approvals.open:
        if state.takes_typed_answer(person):
            return thread.with_request(state.with_vote(Vote(person, "answer", text)))
    return thread


def _joining(run: Run | None, message: MessageReceived, event: Admitted) -> Run:
    """Return the run that a message steers, or else the one that it starts."""
    person, text = event.person, message.text or message.subject
    if run is None:
        return Run(
            id=message.seq,
            requester=person,
            may_self_approve=event.may_self_approve,
            goal=text,
            message=message.id,
            askers=(person,),
        )
    others = (asker for asker in run.askers if asker.id != person.id)
    return replace(run, askers=(*others, person), steering=((speaker(person), text),), quiet=False)


def _start_or_steer(thread: Thread, message: MessageReceived, event: Admitted) -> Thread:
    run, following = _joining(thread.runs.active, message, event), _joining(thread.runs.next, message, event)
    runs = replace(thread.runs, first=thread.runs.first or run, current=run, next=following)
    if thread.approvals.handed_back:
        thread = replace(thread, approvals=replace(thread.approvals, handed_back=False))
    thread = replace(thread, runs=runs, model=replace(thread.model, prepared=False))
    if runs.paused:
        return enqueue(thread, "waiting", notices.STILL_PAUSED)
    if run.halted_by and thread.approvals.requests[run.halted_by].request.kind != "errors":
        return enqueue(thread, "waiting", notices.STILL_WAITING)
    return thread.with_run(run.unblocked())  # After errors, a person's guidance is as good as their yes.
