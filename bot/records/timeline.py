"""One readable line for each event."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, assert_never

from pydantic import BaseModel

from sayso.core import events as e
from sayso.core.approvals.cards import legible_origin
from sayso.core.approvals.drawing import name_of_verdict
from sayso.core.approvals.layout import origin_line
from sayso.core.approvals.requests import Action, Request
from sayso.core.approvals.state import RequestState
from sayso.core.context.messages import Attachment, Usage
from sayso.core.context.transcript import entries
from sayso.core.snapshot import RequestSnapshot, Snapshot
from sayso.core.thread import Thread

_TOPICS = {
    "answer": "the answer",
    "card": "the card",
    "reminder": "a reminder",
    "trigger": "the announcement",
    "start": "the opening message",
    **dict.fromkeys(
        ("child", "answer-for-child", "outsider_joined", "overheard", "paused", "resumed"),
        "word to a child thread",
    ),
    **dict.fromkeys(("awaiting", "reply"), "word to its parent"),
    "held": "word of the halt",
    "report": "the report to its parent",
}


def describe(event: e.Event, thread: Thread | None = None) -> str:
    """Describe an event. Given its thread, a decision is named as its button and its card named it."""
    match event:
        case e.MessageReceived():
            return _said(event)
        case e.MessageChanged(edited=False):
            return "a message's previews changed"
        case e.MessageChanged():
            return "a message was deleted" if event.text is None else f"a message now reads: {event.text}"
        case e.FeedbackGiven():
            return f"{event.author.label}: {'helpful' if event.helpful else 'not helpful'}"
        case e.HumanResponse(decision="hand_over"):
            return _with(f"{event.author.label}: Hand over", event.text)
        case e.HumanResponse():
            return _responded(event, thread)
        case e.Admitted():
            standing = ", ".join(["member" if event.person.is_member else "outsider", *event.roles])
            refusal = event.refusal and f", and does not count: {event.refusal}"
            rows = f", and counts for {len(event.rows)} of the rows" if event.rows else ""
            unread = "".join(
                f"; {file.name}: {file.unread}" for file in event.attachments or () if file.unread
            )
            return f"event {event.of} is from {event.person.label} ({standing}){refusal or rows}{unread}"
        case e.ModelStarted() if event.summarising:
            return f"is to summarise the first {event.summarising.entries} entries"
        case e.ModelStarted():
            return f"sees the log up to event {event.seen}"
        case e.ModelReplied():
            return _replied(event)
        case e.Trimmed():
            if event.chars:
                return f"new texts are cut to {event.chars:,} characters"
            return "old results are shortened"
        case e.Summarised():
            return f"{event.text} {_cost(event.usage)}"
        case e.CalledBack():
            return _with("ok" if event.ok else "failed", event.text)
        case e.HookRan():
            return _with(f"{event.point} {event.name}: {event.decision}", event.text)
        case e.ToolPending():
            job = event.job and f"job {event.job}, "
            return f"{event.text} [{job}until {event.until:%d %b %H:%M} UTC]".strip()
        case e.JobChanged():
            return _with(event.change, event.text)
        case e.SleepStarted():
            return f"until {event.until:%d %b %H:%M} UTC"
        case e.SignInAsked():
            return f"to {event.server} [until {event.until:%d %b %H:%M} UTC]"
        case e.SignedIn():
            return "what waited for that goes on"
        case e.HandedOff():
            return f"to {event.to}: {event.reason}"
        case e.AgentReplaced():
            return f"by {event.by}"
        case e.ChildStarted():
            return f"{_action(event.action)} in {event.child}"
        case e.Delegated():
            return _with(f"by {event.parent}", _assignments(event.assignment.inputs) or event.assignment.task)
        case e.OutsiderJoined():
            return "in the parent thread"
        case e.Overheard():
            return f"{event.author.label if event.author else 'staff'}: {event.text}"
        case e.ChildWaiting():
            return "a person has been asked" if event.awaiting else "it waits for nobody"
        case e.ChildFinished():
            return _with("ok" if event.ok else "unfinished", event.text) + _files(event.files)
        case e.StageChosen():
            call = event.call
            return f"{call.name}({call.arguments})" if call else _with("it answers", event.text)
        case e.Paused():
            return _with(_through(event), event.text)
        case e.Resumed():
            return _through(event)
        case e.Held(halt=halt):
            what = _action(event.action) if event.action else "it"
            return f"{what} must wait. {halt.by.label} has halted all actions: {halt.reason}"
        case e.HaltLifted():
            return "what was held goes on"
        case e.Forked():
            return f"from {event.of}, by {_through(event)}"
        case e.Triggered():
            return f"{event.text} [in {event.place.channel}]"
        case e.ApprovalAsked():
            return f"{event.author.label}: {_action(event.action)}"
        case e.ProgramCalled():
            who = event.author.label + (f", for {event.on_behalf_of.label}" if event.on_behalf_of else "")
            return f"{who}: {event.call.name}({event.call.arguments}) {event.title}".rstrip()
        case e.ToolStarted() if event.granted:
            return f"{_action(event.action)}, as allowed in {event.granted}"
        case e.ToolCleared() | e.ToolStarted():
            return _action(event.action)
        case e.ToolFinished():
            return _with(event.status, event.text) + _files(event.files)
        case e.ToolInDoubt():
            return event.reason
        case e.RetryAllowed():
            return "the tool is idempotent" if event.because == "idempotent" else "it did not happen"
        case e.RollbackStarted():
            return _with("a pipeline has failed", event.reason)
        case e.RollbackEnded():
            return "nothing is left to undo"
        case e.UndoOpened():
            why = "its time is up" if event.cause == "timed" else "a later stage did not succeed"
            return f"call {event.call} is to be undone, because {why}"
        case e.HumanRequested():
            return _requested(event.request)
        case e.Reminded() | e.GrantEnded():
            return f"{event.request}.{event.revision}"
        case e.Batched():
            return "one card for " + ", ".join(f"{request}.{revision}" for request, revision in event.rows)
        case e.CardRouted():
            found = f"also goes to {len(event.places)}" if event.places else "has no further approver"
            return f"{event.request}.{event.revision} {found} in {event.channel}"
        case e.Escalated():
            return f"{event.request}.{event.revision} to {', '.join(event.added)}"
        case e.DraftDropped():
            return f"nobody could be asked about the answer in event {event.draft}"
        case e.HandoverAsked():
            return _with(
                event.by.label if event.by else "the model" if event.call else "a rule", event.summary
            )
        case e.Pruned():
            return "workers no longer load the old part of this thread"
        case e.HandoverDropped():
            return _with("no staff could be reached", event.reason)
        case e.Diverted():
            return _with("to the staff", event.text)
        case e.RequestClosed():
            asked = _asked(event, thread)
            verdict = name_of_verdict(asked.request.kind, event.closure).lower() if asked else event.closure
            return f"{event.request}.{event.revision} {verdict}"
        case e.SendStarted() | e.MessageSent():
            return _delivery(event.delivery)
        case e.StepFailed():
            retry = f" [next try at {event.retry_at:%H:%M:%S} UTC]" if event.retry_at else ""
            return f"{event.step}: {event.message}{retry}"
        case e.WorkerLost():
            return "the last worker left without finishing"
        case e.RunFailed():
            return event.detail
        case _:
            assert_never(event)


def _action(action: Action) -> str:
    return f"{action.tool}({json.dumps(action.arguments, ensure_ascii=False)})"


def _requested(request: Request) -> str:
    about = _action(request.action) if request.action else request.detail
    about = request.question.text if request.question else about
    policy, kind = request.policy, "failed undo" if request.failed else request.kind
    stage = f" (stage {policy.stage} of {policy.stage + len(policy.then)})" if policy.stage else ""
    by = (f"{policy.quorum} of " if policy.quorum > 1 else "") + ", ".join(policy.by)
    why = f" [{request.detail}]" if request.action and request.detail else ""
    origins = "".join(
        f"; {name} {origin_line(legible_origin(each))}" for name, each in request.origins.items()
    )
    return f"{kind} {request.id}.{request.revision}{stage}: {about}, by {by}{why}{origins}"


def _asked(event: e.HumanResponse | e.RequestClosed, thread: Thread | None) -> RequestState | None:
    return thread.approvals.requests.get((event.request, event.revision)) if thread else None


def _button(response: e.HumanResponse, thread: Thread | None) -> str:
    """Return the label of a response's button, or just the decision if the label says no more."""
    asked, decision = _asked(response, thread), response.decision
    if not (thread and asked) or asked.request.question:
        return decision
    request = asked.request
    if decision == "undo" and request.action and request.action.undo_after:
        timed = (c for c in thread.calls.by_id.values() if c.undoes == request.call and c.cause == "timed")
        return decision if any(call.turn < response.seq for call in timed) else "Undo now"
    button = next((each for each in (*request.choices, *request.extras) if each.decision == decision), None)
    if button and button in request.choices and asked.rows[1:] and not (response.alone or response.left_out):
        return f"{button.label} all"
    return button.label if button and button.label.lower() != decision else decision


def _responded(response: e.HumanResponse, thread: Thread | None) -> str:
    lead = f"{response.author.label}: {_button(response, thread)} {response.request}.{response.revision}"
    if response.left_out:
        lead += f" and its batch, except {', '.join(response.left_out)}"
    elif response.alone:
        lead += ", this row only"
    return _with(lead, _assignments(response.changes) or response.text)


def _through(event: e.Paused | e.Resumed | e.Forked) -> str:
    return f"{event.author.label} ({event.via})" if event.via else event.author.label


def _with(lead: str, text: str) -> str:
    return f"{lead}: {text}" if text else lead


def _assignments(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name} = {json.dumps(value, ensure_ascii=False)}" for name, value in values.items())


def _files(files: Sequence[Attachment]) -> str:
    return f" [attached: {', '.join(file.name for file in files)}]" if files else ""


def _cost(usage: Usage) -> str:
    return f"[{usage.tokens:,} tokens{'' if usage.usd is None else f', ${usage.usd:.4f}'}]"


def _said(message: e.MessageReceived) -> str:
    author = message.author.label + (", to someone else" if message.intent == "aside" else "")
    subject = message.subject and f"[{message.subject}] "
    return _with(author, subject + message.text) + _files(message.attachments)


def _replied(reply: e.ModelReplied) -> str:
    sent_back = reply.invalid or reply.follow_up
    parts = [
        reply.text,
        *(f"{call.name}({call.arguments})" for call in reply.calls),
        "[cut off]" if reply.cut_off else "",
        sent_back and f"[sent back: {sent_back}]",
        _cost(reply.usage),
    ]
    return " ".join(filter(None, parts))


def _delivery(delivery_id: str) -> str:
    """Describe a delivery by its id: the `seq` that caused it, and a topic that may be numbered."""
    seq, topic = delivery_id.partition(".")[0], delivery_id.rpartition(".")[2]
    return f"{_TOPICS.get(re.sub(r'[0-9]+$', '', topic), 'a notice')} for event {seq}"


class Change(BaseModel):
    field: str
    before: Any
    after: Any


def changes(before: Thread, after: Thread) -> list[Change]:
    old, new = dict(_state(before)), dict(_state(after))
    return [
        Change(field=field, before=old.get(field), after=new.get(field))
        for field in new | old
        if old.get(field) != new.get(field)
    ]


def _state(thread: Thread) -> Iterator[tuple[str, Any]]:
    snapshot = Snapshot.of(thread)
    apart = {"seq", "updated_at", "requests", "calls", "spend", "undoable", "title", "own_spend"}
    yield from snapshot.model_dump(mode="json", exclude=apart).items()
    yield from ((f"spend.{name}", amount) for name, amount in snapshot.spend)
    yield "outsider", thread.audience.outsider
    yield "transcript.entries", len(entries(thread))
    for call in thread.calls.by_id.values():
        yield f"calls.{call.id}.{call.proposal.name}", call.outcome.status if call.outcome else call.phase
        yield f"calls.{call.id}.undo_due", call.undo_due and call.undo_due.isoformat(timespec="seconds")
    for (request_id, revision), state in thread.approvals.requests.items():
        if state.request.kind == "receipt":  # Nobody was asked, so it must not read as approved.
            continue
        name = f"requests.{request_id}.{revision}"
        yield name, RequestSnapshot.of(thread, state).status
        yield f"{name}.approvers", [person.label for person in state.approvers] or None
