"""What a hook's decision does. Those that act at once, such as a veto, have their own events beside it."""

from sayso.core.context.state import Note, Result
from sayso.core.edits import edit_call, succeeded
from sayso.core.events import HookRan
from sayso.core.record import replace
from sayso.core.thread import Thread


def ran(thread: Thread, event: HookRan) -> Thread:
    match event.point:
        case "before_model":
            thread = replace(thread, prepared=True)
        case "after_tool":
            return _checked(thread, event)
        case "after_turn":
            unseen = tuple(run for run in thread.ended_runs if str(run.id) != event.subject)
            thread = succeeded(replace(thread, ended_runs=unseen), ("hook", ""))
        case _:
            return thread
    return (
        replace(thread, news=(*thread.news, Note("steer", event.text)))
        if event.decision == "steer"
        else thread
    )


def _checked(thread: Thread, event: HookRan) -> Thread:
    outcome = thread.calls[event.subject].outcome
    assert outcome is not None
    if event.decision != "pass":
        outcome = replace(outcome, text=event.text, withheld=event.decision != "replace")
    news = (
        replace(entry, outcome=outcome)
        if isinstance(entry, Result) and entry.call.id == event.subject
        else entry
        for entry in thread.news
    )
    return edit_call(replace(thread, news=tuple(news)), event.subject, outcome=outcome, checked=True)
