"""Handoffs, child threads and pipelines. Parent and child speak through their outboxes."""

from sayso.core.calls.state import Outcome
from sayso.core.context import transitions
from sayso.core.context.messages import Usage
from sayso.core.context.state import Note, Said
from sayso.core.context.transcript import STAFF, dialogue
from sayso.core.edits import (
    edit_call,
    edit_run,
    finish_call,
    relay,
    renew_budget,
    say_waiting,
    spend,
    succeeded,
    tell_children,
)
from sayso.core.events import (
    ChildFinished,
    ChildStarted,
    ChildWaiting,
    Delegated,
    HandedOff,
    ModelReplied,
    ModelStarted,
    OutsiderJoined,
    Overheard,
    Remark,
    Spend,
    StageChosen,
)
from sayso.core.record import replace
from sayso.core.thread import Run, Thread


def handed_off(thread: Thread, event: HandedOff) -> Thread:
    """The next agent gets what the handoff states, and any message that the last had not read."""
    thread = finish_call(thread, thread.calls[event.call], Outcome("ok"))
    unread = [entry for entry in thread.news if isinstance(entry, Said)]
    return replace(
        edit_run(thread, brief=event.context or event.reason or event.to),
        agent=event.to,
        handed_over=event.seq,
        past=(*thread.past, *thread.history),
        history=(),
        unanswered=(),
        news=(Note("handoff", event.context), *unread),
        grants={},
        window=0,
    )


def child_started(thread: Thread, event: ChildStarted) -> Thread:
    run, call = thread.run, thread.calls[event.call]
    assert run is not None
    before = run.inherited
    said = dialogue(thread) if thread.relayed else ()
    inheritance = Delegated(
        parent=thread.id,
        call=call.id,
        assignment=event.assignment,
        place=thread.place,
        payer=thread.payer,
        caller=thread.parent.caller if thread.parent and thread.stage else thread.agent,
        spent=Spend(
            steps=before.steps + run.steps, tokens=before.tokens + run.tokens, usd=before.usd + run.usd
        ),
        requester=call.requester,
        askers=call.askers,
        goal=run.goal,
        last_message=thread.last_message and thread.last_message.model_copy(update={"attachments": ()}),
        conversation=tuple(Remark(author=by, text=text) for by, text in said),
        may_self_approve=run.may_self_approve,
        outsider=thread.outsider,
        exposed=thread.exposed,
        relayed=thread.relayed,
        venue=thread.venue,
        public=thread.public,
        draft_policy=thread.draft_policy,
    )
    thread = edit_call(thread, call.id, phase="delegated", action=event.action, child=event.child)
    return relay(thread, "child", event.child, inheritance)


def delegated(thread: Thread, event: Delegated) -> Thread:
    run = Run(
        id=event.seq,
        requester=event.requester,
        may_self_approve=event.may_self_approve,
        goal=event.goal,
        brief=event.assignment.task,
        askers=event.askers,
        inherited=event.spent,
    )
    return replace(
        thread,
        parent=event,
        place=event.place,
        agent=event.assignment.agent,
        run=run,
        past=tuple(Said(remark.author, remark.text) for remark in event.conversation),
        news=(Note("task", event.assignment.task),),
        reply_owed=True,
        last_message=event.last_message,
        people=thread.people.union(*(person.names for person in event.askers)),
        outsider=event.outsider,
        exposed=event.exposed,
        relayed=event.relayed,
        venue=event.venue,
        public=event.public,
        draft_policy=event.draft_policy,
    )


def outsider_joined(thread: Thread, event: OutsiderJoined) -> Thread:
    exposed = thread.exposed or event.can_read
    return mind_outsiders(
        thread, replace(thread, exposed=exposed, outsider=thread.outsider or event.has_written)
    )


def mind_outsiders(before: Thread, thread: Thread) -> Thread:
    """An outsider's arrival ends standing approvals, here and in every child."""
    if (before.outsider, before.exposed) == (thread.outsider, thread.exposed):
        return thread
    news = OutsiderJoined(has_written=thread.outsider, can_read=thread.exposed)
    return replace(tell_children(thread, news), grants={})


def keep_parent_informed(before: Thread, thread: Thread) -> Thread:
    if thread.parent is None or thread.awaiting == before.awaiting or not thread.active_run:
        return thread
    news = ChildWaiting(call=thread.parent.call, awaiting=thread.awaiting)
    return relay(thread, "awaiting", thread.parent.parent, news)


def child_waiting(thread: Thread, event: ChildWaiting) -> Thread:
    if thread.calls[event.call].phase != "delegated":
        return thread
    thread = edit_call(thread, event.call, awaiting=event.awaiting)
    return say_waiting(thread) if event.awaiting == "elsewhere" else thread


def overheard(thread: Thread, event: Overheard) -> Thread:
    """A child keeps it for its cards. Only the conversation's own thread tells its model."""
    if thread.parent:
        thread = replace(thread, past=(*thread.past, Said(event.author or STAFF, event.text)))
    else:
        thread = replace(thread, news=(*thread.news, Note("staff_reply", event.text)))
    return tell_children(thread, event)


def child_finished(thread: Thread, event: ChildFinished) -> Thread:
    thread, call = spend(thread, event.usage, event.steps), thread.calls[event.call]
    if call.phase != "delegated" or thread.run is None:
        return thread
    thread = succeeded(edit_run(thread, files=(*thread.run.files, *event.files)), ("call", call.id))
    thread = renew_budget(thread) if event.renewed else thread
    return finish_call(thread, call, Outcome("ok" if event.ok else "unfinished", event.text))


def stage_chosen(thread: Thread, event: StageChosen) -> Thread:
    calls = (event.call,) if event.call else ()
    reply = ModelReplied(
        seq=event.seq,
        attempt=event.id,
        text=event.text,
        calls=calls,
        read_only=tuple(call.id for call in calls if event.read_only),
        usage=Usage(usd=0),
    )
    thread = transitions.started(thread, ModelStarted(id=event.id, seen=event.seq - 1, setup="", body=""))
    return transitions.replied(replace(thread, stage=event.call.name if event.call else thread.stage), reply)
