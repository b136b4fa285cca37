"""Transitions for handoffs, child threads and pipelines. Parent and child talk through their outboxes."""

from sayso.core import events as e
from sayso.core.calls.state import Outcome
from sayso.core.calls.transitions import finish_call, move_call
from sayso.core.context.messages import Usage
from sayso.core.context.state import Note, Said
from sayso.core.context.transcript import STAFF, dialogue
from sayso.core.context.transitions import model_replied, model_started
from sayso.core.delivery.transitions import announce_waiting, relay, tell_children
from sayso.core.inbox.state import Audience
from sayso.core.record import replace
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import add_spend
from sayso.core.thread import Thread


def handed_off(thread: Thread, event: e.HandedOff) -> Thread:
    """Switch agents. The next one sees only what the handoff states, and the messages still unread."""
    thread = finish_call(thread, thread.calls.by_id[event.call], Outcome("ok"))
    if run := thread.runs.current:
        thread = thread.with_run(replace(run, brief=event.context or event.reason or event.to))
    old = thread.context
    context = replace(
        old,
        past=(*old.past, *old.history),
        history=(),
        unanswered=(),
        unread=(Note("handoff", event.context), *(entry for entry in old.unread if isinstance(entry, Said))),
        last_handoff=event.seq,
        window=0,
    )
    return replace(thread.without_grants(), agent=event.to, context=context)


def child_started(thread: Thread, event: e.ChildStarted) -> Thread:
    """Queue the child's first event, which holds its task and all that it inherits."""
    run, call, audience = thread.runs.current, thread.calls.by_id[event.call], thread.audience
    assert run is not None
    before = run.inherited
    said = dialogue(thread) if audience.relayed else ()
    inheritance = e.Delegated(
        parent=thread.id,
        call=call.id,
        assignment=event.assignment,
        place=thread.place,
        payer=thread.payer,
        caller=thread.parent.caller if thread.parent and thread.runs.stage else thread.agent,
        spent=e.Spend(
            steps=before.steps + run.steps, tokens=before.tokens + run.tokens, usd=before.usd + run.usd
        ),
        requester=call.requester,
        askers=call.askers,
        goal=run.goal,
        last_message=audience.last_message and replace(audience.last_message, attachments=()),
        conversation=tuple(e.Remark(author=by, text=text) for by, text in said),
        files=thread.shared_files(call.seen),
        may_self_approve=run.may_self_approve,
        outsider=audience.outsider,
        exposed=audience.exposed,
        relayed=audience.relayed,
        venue=audience.venue,
        public=audience.public,
        draft_policy=audience.draft_policy,
        timezone=thread.context.timezone,
    )
    thread = move_call(thread, replace(call, phase="delegated", action=event.action, child=event.child))
    return relay(thread, "child", event.child, inheritance)


def delegated(thread: Thread, event: e.Delegated) -> Thread:
    """Start a child thread's run."""
    task = event.assignment.task
    run = Run(
        id=event.seq,
        requester=event.requester,
        may_self_approve=event.may_self_approve,
        goal=event.goal,
        brief=task,
        askers=event.askers,
        inherited=event.spent,
    )
    audience = replace(
        thread.audience.including(*event.askers),
        last_message=event.last_message,
        outsider=event.outsider,
        exposed=event.exposed,
        relayed=event.relayed,
        venue=event.venue,
        public=event.public,
        draft_policy=event.draft_policy,
    )
    past = tuple(Said(remark.author, remark.text) for remark in event.conversation)
    return replace(
        thread.with_run(run),
        parent=event,
        place=event.place,
        agent=event.assignment.agent,
        audience=audience,
        context=replace(thread.context, past=past, unread=(Note("task", task),), timezone=event.timezone),
        model=replace(thread.model, reply_owed=True),
    )


def outsider_joined(thread: Thread, event: e.OutsiderJoined) -> Thread:
    old = thread.audience
    new = replace(old, exposed=old.exposed or event.can_read, outsider=old.outsider or event.has_written)
    return react_to_outsiders(replace(thread, audience=new), old)


def react_to_outsiders(thread: Thread, before: Audience) -> Thread:
    """End standing approvals, here and in every child, if an outsider has just arrived."""
    now = thread.audience
    if (before.outsider, before.exposed) == (now.outsider, now.exposed):
        return thread
    joined = e.OutsiderJoined(has_written=now.outsider, can_read=now.exposed)
    return tell_children(thread, joined).without_grants()


def keep_parent_informed(before: Thread, thread: Thread) -> Thread:
    """Tell the parent thread when this child starts or stops waiting for a person."""
    if thread.parent is None or thread.awaiting == before.awaiting or not thread.runs.active:
        return thread
    waiting = e.ChildWaiting(call=thread.parent.call, awaiting=thread.awaiting)
    return relay(thread, "awaiting", thread.parent.parent, waiting)


def child_waiting(thread: Thread, event: e.ChildWaiting) -> Thread:
    call = thread.calls.by_id[event.call]
    if call.phase != "delegated":
        return thread
    thread = thread.with_call(replace(call, awaiting=event.awaiting))
    return announce_waiting(thread) if event.awaiting == "elsewhere" else thread


def overheard(thread: Thread, event: e.Overheard) -> Thread:
    """Record words from another thread of the conversation. A child shows them on cards, not to its model."""
    if thread.parent:
        past = (*thread.context.past, Said(event.author or STAFF, event.text))
        thread = replace(thread, context=replace(thread.context, past=past))
    else:
        thread = thread.with_unread(Note("staff_reply", event.text))
    return tell_children(thread, event)


def child_finished(thread: Thread, event: e.ChildFinished) -> Thread:
    thread = add_spend(thread, event.usage, event.steps)
    run, call = thread.runs.current, thread.calls.by_id[event.call]
    if call.phase != "delegated" or run is None:
        return thread
    run = replace(run, files=(*run.files, *event.files))
    thread = thread.with_run(run.with_fresh_budget() if event.renewed else run)
    outcome = Outcome("ok" if event.ok else "unfinished", event.text)
    call = replace(
        call, fell_short=event.fell_short, child_in_doubt=event.in_doubt, child_can_undo=event.undoable
    )
    return finish_call(thread.with_progress(("call", call.id)), call, outcome)


def stage_chosen(thread: Thread, event: e.StageChosen) -> Thread:
    """Apply a pipeline's choice of its next stage as if it were a model's reply."""
    calls = (event.call,) if event.call else ()
    reply = e.ModelReplied(
        seq=event.seq,
        attempt=event.id,
        text=event.text,
        calls=calls,
        read_only=tuple(call.id for call in calls if event.read_only),
        usage=Usage(usd=0),
    )
    thread = model_started(thread, e.ModelStarted(id=event.id, seen=event.seq - 1, setup="", body=""))
    if event.call:
        thread = replace(thread, runs=replace(thread.runs, stage=event.call.name))
    return model_replied(thread, reply)
