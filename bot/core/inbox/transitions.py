"""Messages and responses wait in the inbox, and take effect in order once they are admitted."""

from sayso.core.approvals.cards import speaker
from sayso.core.approvals.state import Vote
from sayso.core.context.state import Entry, Said, Summary
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Notice
from sayso.core.edits import edit_run, end_run, relay, say, succeeded, tell_children, unstuck
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageChanged, MessageReceived, Overheard
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.runs import agents
from sayso.core.thread import Run, Thread
from sayso.core.transitions import responses


def received(thread: Thread, event: Inbound) -> Thread:
    return replace(thread, inbox=(*thread.inbox, event), crashes=())


def changed(thread: Thread, event: MessageChanged) -> Thread:
    """It starts no run and undoes nothing: later model calls simply see the message as it now stands."""
    last = thread.changes.get(event.message)
    if last and (last.text is None or (last.changed_at > event.changed_at and event.text is not None)):
        return thread
    thread = replace(thread, changes={**thread.changes, event.message: event})
    everything = (*thread.past, *thread.history, *thread.news)
    old = next((e.text for e in everything if isinstance(e, Said) and e.id == event.message), None)

    def updated(entry: Entry) -> Entry:
        if isinstance(entry, Summary) and entry.goal == old:
            return replace(entry, goal=event.text or "")
        return (
            _as_it_stands(thread, entry) if isinstance(entry, Said) and entry.id == event.message else entry
        )

    return replace(
        edit_run(thread, goal=event.text or "") if thread.run and thread.run.goal == old else thread,
        past=tuple(map(updated, thread.past)),
        history=tuple(map(updated, thread.history)),
        news=tuple(map(updated, thread.news)),
    )


def _as_it_stands(thread: Thread, said: Said) -> Said:
    change = thread.changes.get(said.id)
    if change is None:
        return said
    if change.text is None:
        return replace(said, text="", attachments=(), change="deleted")
    return replace(said, text=change.text, change="edited")


def admitted(thread: Thread, event: Admitted) -> Thread:
    before, inbox = thread, thread.inbox
    index = next(index for index, waiting in enumerate(inbox) if waiting.seq == event.of)
    waiting, others = inbox[index], (*inbox[:index], *inbox[index + 1 :])
    thread = replace(thread, inbox=others, people=thread.people | event.person.names)
    # Format 1 gave a failed look-up no subject.
    thread = succeeded(unstuck(thread, ("admit", "")), ("admit", str(event.of)))
    if isinstance(waiting, HumanResponse):
        return responses.respond(thread, waiting, event)
    thread = replace(thread, agent=event.agent or thread.agent, last_message=thread.last_message or waiting)
    if not waiting.via:  # Only the thread's own channel knows who reads it.
        thread = replace(
            thread,
            advising=thread.advising or event.advising,
            exposed=thread.exposed or event.exposed or not event.person.is_member,
            relayed=event.relayed,
            venue=event.venue,
            public=event.public,
            draft_policy=event.draft_policy,
            last_message=waiting,
        )
    elif event.venue:
        exposed = thread.exposed or event.exposed
        thread = replace(thread, exposed=exposed, venue=event.venue, public=event.public)
    if not event.refusal:
        thread = _hear(thread, waiting, event)
    elif waiting.intent != "aside":
        thread = say(thread, "refused", Notice(event.refusal))
    return agents.mind_outsiders(before, thread)


def _hear(thread: Thread, message: MessageReceived, event: Admitted) -> Thread:
    person, aside = event.person, message.intent == "aside"
    earlier = [Said(remark.author, remark.text, id=remark.id) for remark in event.earlier]
    files = message.attachments if event.attachments is None else event.attachments
    heard = (*earlier, Said(person, message.text, message.at, aside, files, message.subject, message.id))
    authors = [said.author for said in heard if said.author]
    thread = replace(
        thread,
        news=(*thread.news, *(_as_it_stands(thread, said) for said in heard)),
        outsider=thread.outsider or not all(author.is_member for author in authors),
        people=thread.people.union(*(author.names for author in authors)),
    )
    if thread.relayed:
        thread = tell_children(thread, Overheard(author=person, text=message.text))
    if message.intent == "stop":
        return _stop(thread, person, message)
    if event.answers:
        return relay(thread, "answer-for-child", event.answers, message)
    if aside or thread.errand or (thread.parent and not thread.active_run):
        return thread
    return _ask(_answer_question(thread, person, message.text), message, event)


def _stop(thread: Thread, person: Person, stop: MessageReceived) -> Thread:
    run = thread.active_run
    if run and not (person.is_member or person.id == run.requester.id):
        return thread
    # What it has overtaken must not start the work again once that is admitted.
    inbox = tuple(_as_aside(each) if _is_stopped(each, person, stop) else each for each in thread.inbox)
    had_effect, thread = thread.grants or inbox != thread.inbox, replace(thread, inbox=inbox)
    if run:
        pause = None if stop.via else thread.paused  # Saying "stop" must be no way round a pause.
        thread = replace(end_run(thread, "cancelled", notices.STOPPED), paused=pause)
    elif not thread.parent:
        thread = say(thread, "end", notices.STOPPED if had_effect else notices.NOTHING_TO_STOP)
    return replace(thread, grants={})


def _is_stopped(waiting: Inbound, person: Person, stop: MessageReceived) -> bool:
    return waiting.seq < stop.seq and (person.is_member or person.id == waiting.author.id)


def _as_aside(waiting: Inbound) -> Inbound:
    return waiting.model_copy(update={"intent": "aside"}) if isinstance(waiting, MessageReceived) else waiting


def _answer_question(thread: Thread, person: Person, text: str) -> Thread:
    for asked in thread.open_requests:
        if asked.takes_typed_answer(person):
            return responses.count(thread, asked, Vote(person, "answer", text))
    return thread


def _ask(thread: Thread, message: MessageReceived, event: Admitted) -> Thread:
    person, text = event.person, message.text or message.subject

    def joining(run: Run | None) -> Run:
        if run is None:
            return Run(
                id=message.seq,
                requester=person,
                may_self_approve=event.may_self_approve,
                goal=text,
                askers=(person,),
            )
        others = (asker for asker in run.askers if asker.id != person.id)
        return replace(run, askers=(*others, person), steering=((speaker(person), text),), quiet=False)

    run = thread.active_run
    thread = replace(thread, run=joining(run), next_run=joining(thread.next_run), prepared=False)
    if thread.paused:
        return say(thread, "waiting", notices.STILL_PAUSED)
    if run and run.halted_by and thread.requests[run.halted_by].request.kind != "errors":
        return say(thread, "waiting", notices.STILL_WAITING)
    # After errors, a person's guidance is as good as their yes.
    return edit_run(thread, errors=(), model_fault="", halted_by=None)
