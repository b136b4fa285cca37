"""Fold a log into a thread.

It reads events alone: no settings, no clock and none of the user's code. Whatever those decided is itself
an event, so an old log folds the same after they change.
"""

from collections.abc import Iterable
from typing import assert_never

from sayso.core import events as e
from sayso.core.approvals import transitions as requests
from sayso.core.calls import transitions as tools
from sayso.core.context import compaction
from sayso.core.context import transitions as model
from sayso.core.delivery import transitions as sending
from sayso.core.inbox import transitions as inbound
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.runs import agents
from sayso.core.runs import failures as trouble
from sayso.core.runs import transitions as lifecycle
from sayso.core.thread import Thread
from sayso.core.transitions import drafts, hooks, responses, verdicts


def fold(thread_id: str, events: Iterable[e.Event]) -> Thread:
    thread = Thread(id=thread_id, place=Place.of(thread_id))
    for event in events:
        thread = reduce(thread, event)
    return thread


def reduce(thread: Thread, event: e.Event) -> Thread:
    after = _transition(replace(thread, seq=event.seq, at=event.at), event)
    return agents.keep_parent_informed(thread, after) if after.parent else after


def _transition(thread: Thread, event: e.Event) -> Thread:
    match event:
        case e.MessageReceived() | e.HumanResponse():
            return inbound.received(thread, event)
        case e.MessageChanged():
            return inbound.changed(thread, event)
        case e.FeedbackGiven():
            return replace(thread, people=thread.people | event.author.names)
        case e.Admitted():
            return inbound.admitted(thread, event)
        case e.ModelStarted():
            return model.started(thread, event)
        case e.ModelReplied():
            return model.replied(thread, event)
        case e.Trimmed():
            return compaction.trimmed(thread, event)
        case e.Summarised():
            return compaction.summarised(thread, event)
        case e.HookRan():
            return hooks.ran(thread, event)
        case e.ToolCleared():
            return tools.cleared(thread, event)
        case e.ToolStarted():
            return tools.started(thread, event)
        case e.ToolFinished():
            return tools.finished(thread, event)
        case e.ToolInDoubt():
            return tools.in_doubt(thread, event)
        case e.RetryAllowed():
            return tools.retry_allowed(thread, event)
        case e.ToolPending():
            return tools.pending(thread, event)
        case e.CalledBack():
            return tools.called_back(thread, event)
        case e.SleepStarted():
            return tools.sleep_started(thread, event)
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
            return requests.opened(thread, event)
        case e.CardRouted():
            return requests.routed(thread, event)
        case e.Reminded():
            return requests.reminded(thread, event)
        case e.Escalated():
            return requests.escalated(thread, event)
        case e.GrantEnded():
            return responses.end_grant(thread, (event.request, event.revision))
        case e.DraftDropped():
            return drafts.decided(thread, event.draft, None)
        case e.RequestClosed():
            return verdicts.closed(thread, event)
        case e.SendStarted():
            return sending.started(thread, event)
        case e.MessageSent():
            return sending.sent(thread, event)
        case e.Paused():
            return lifecycle.paused(thread, event)
        case e.Resumed():
            return lifecycle.resumed(thread, event)
        case e.Forked():
            return lifecycle.forked(thread, event)
        case e.Triggered():
            return lifecycle.triggered(thread, event)
        case e.ApprovalAsked():
            return lifecycle.approval_asked(thread, event)
        case e.StepFailed():
            return trouble.step_failed(thread, event)
        case e.WorkerLost():
            return trouble.worker_lost(thread)
        case e.RunFailed():
            return trouble.run_failed(thread, event)
        case _:
            assert_never(event)
