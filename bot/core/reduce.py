"""Fold a log into a thread.

It reads events alone: no settings, no clock and none of the user's code. Whatever those decided is itself
an event, so an old log folds the same after they change.
"""

from collections.abc import Iterable
from typing import assert_never

from sayso.core import events as e
from sayso.core import pruning
from sayso.core.approvals import handover
from sayso.core.approvals import transitions as approvals
from sayso.core.calls import halts, jobs, rollback, sign_in, undo
from sayso.core.calls import transitions as calls
from sayso.core.context import compaction
from sayso.core.context import transitions as context
from sayso.core.delivery import transitions as delivery
from sayso.core.inbox import transitions as inbox
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.runs import agents, failures, programs
from sayso.core.runs import transitions as runs
from sayso.core.thread import Thread


def fold(thread_id: str, events: Iterable[e.Event], *, prunes: bool = False) -> Thread:
    thread = Thread(id=thread_id, place=Place.of(thread_id), prunes=prunes)
    for event in events:
        thread = reduce(thread, event)
    return thread


def reduce(thread: Thread, event: e.Event) -> Thread:
    after = replace(thread, seq=event.seq, at=event.at)
    if not (thread.remnant and pruning.is_too_late(thread, event)):
        after = _transition(after, event)
    if after.program:
        return programs.end_with_its_call(after)
    return agents.keep_parent_informed(thread, after) if after.parent else after


def _transition(thread: Thread, event: e.Event) -> Thread:
    match event:
        case e.MessageReceived() | e.HumanResponse():
            return inbox.received(thread, event)
        case e.MessageChanged():
            return context.message_changed(thread, event)
        case e.FeedbackGiven():
            return replace(thread, audience=thread.audience.including(event.author))
        case e.Admitted():
            return inbox.admitted(thread, event)
        case e.ModelStarted():
            return context.model_started(thread, event)
        case e.ModelReplied():
            return context.model_replied(runs.add_own_spend(thread, event.usage), event)
        case e.Trimmed():
            return compaction.trimmed(thread, event)
        case e.Summarised():
            return compaction.summarised(runs.add_own_spend(thread, event.usage), event)
        case e.Pruned():
            return pruning.pruned(thread)
        case e.HookRan():
            return context.hook_ran(thread, event)
        case e.ToolCleared():
            return calls.cleared(thread, event)
        case e.ToolStarted():
            return calls.started(thread, event)
        case e.ToolFinished():
            return calls.finished(thread, event)
        case e.ToolInDoubt():
            return calls.doubt_reported(thread, event)
        case e.RetryAllowed():
            return calls.retry_allowed(thread, event)
        case e.UndoOpened():
            return undo.opened(thread, thread.calls.by_id[event.call], event.cause)
        case e.RollbackStarted():
            return rollback.started(thread, event)
        case e.RollbackEnded():
            return rollback.ended(thread)
        case e.ToolPending():
            return calls.pending(thread, event)
        case e.JobChanged():
            return jobs.changed(thread, event)
        case e.CalledBack():
            return calls.called_back(thread, event)
        case e.SleepStarted():
            return calls.sleep_started(thread, event)
        case e.SignInAsked():
            return sign_in.asked(thread, event)
        case e.SignedIn():
            return sign_in.signed_in(thread, event)
        case e.HandedOff():
            return agents.handed_off(thread, event)
        case e.AgentReplaced():
            return replace(thread, agent=event.by)
        case e.ChildStarted():
            return agents.child_started(thread, event)
        case e.Delegated():
            return agents.delegated(thread, event)
        case e.OutsiderJoined():
            return agents.outsider_joined(thread, event)
        case e.Overheard():
            return agents.overheard(thread, event)
        case e.ChildWaiting():
            return agents.child_waiting(thread, event)
        case e.ChildFinished():
            return agents.child_finished(thread, event)
        case e.StageChosen():
            return agents.stage_chosen(thread, event)
        case e.HumanRequested():
            return approvals.opened(thread, event)
        case e.Batched():
            return approvals.batched(thread, event)
        case e.CardRouted():
            return approvals.routed(thread, event)
        case e.Reminded():
            return approvals.reminded(thread, event)
        case e.Escalated():
            return approvals.escalated(thread, event)
        case e.GrantEnded():
            return approvals.end_grant(thread, (event.request, event.revision))
        case e.DraftDropped():
            return approvals.decide_draft(thread, event.draft, None)
        case e.HandoverAsked():
            return handover.asked(thread, event)
        case e.HandoverDropped():
            return handover.dropped(thread, event)
        case e.RequestClosed():
            return approvals.closed(thread, event)
        case e.SendStarted():
            return delivery.send_started(thread, event)
        case e.MessageSent():
            return delivery.message_sent(thread, event)
        case e.Diverted():
            return delivery.diverted(thread, event)
        case e.Paused():
            return runs.paused(thread, event)
        case e.Resumed():
            return runs.resumed(thread, event)
        case e.Held():
            return halts.held(thread, event)
        case e.HaltLifted():
            return halts.lifted(thread)
        case e.Forked():
            return runs.forked(thread, event)
        case e.Triggered():
            return delivery.triggered(thread, event)
        case e.ApprovalAsked():
            return approvals.asked_externally(thread, event)
        case e.ProgramCalled():
            return programs.called(thread, event)
        case e.StepFailed():
            return failures.step_failed(thread, event)
        case e.WorkerLost():
            return failures.worker_lost(thread)
        case e.RunFailed():
            return failures.run_failed(thread, event)
        case _:
            assert_never(event)
