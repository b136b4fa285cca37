"""Keep a long thread within the model's context. Only what the model sees shrinks, never the log."""

from collections.abc import Sequence

from sayso.core.calls.state import ERRORS
from sayso.core.context.state import Entry, Note, Result, Said, Summary, Turn
from sayso.core.context.transcript import entries, without_images
from sayso.core.events import Summarised, Trimmed
from sayso.core.record import replace
from sayso.core.runs.transitions import add_spend
from sayso.core.text import clip
from sayso.core.thread import Thread

OLD_RESULT_CHARS = 200


def first_new(shown: Sequence[Entry]) -> int:
    """Return where the model's last turn begins. It has read, and acted on, all that comes before."""
    turns = (index for index in reversed(range(len(shown))) if isinstance(shown[index], Turn))
    return next(turns, len(shown) - 1)


def trimmed(thread: Thread, event: Trimmed) -> Thread:
    shown = entries(thread)
    edge = first_new(shown)
    resolved = _resolved_errors(shown)
    old = [
        _shortened(without_images(entry), OLD_RESULT_CHARS) for entry in shown[:edge] if entry not in resolved
    ]
    new = [_cut(entry, event.chars) if event.chars else entry for entry in shown[edge:]]
    context = replace(thread.context, history=(*old, *new), unanswered=(), unread=(), shrinking=True)
    return replace(thread, context=context)


def _resolved_errors(shown: Sequence[Entry]) -> set[Entry]:
    """Return each turn whose calls all failed and have since worked, with its results."""
    resolved: set[Entry] = set()
    worked: set[str] = set()
    failures: dict[str, Result] = {}
    for entry in reversed(shown):
        if isinstance(entry, Result) and entry.outcome.status == "ok":
            worked.add(entry.call.name)
        elif isinstance(entry, Result) and entry.outcome.status in ERRORS and entry.call.name in worked:
            failures |= {} if entry.late else {entry.call.id: entry}
        elif (
            isinstance(entry, Turn) and entry.reply.calls and all(c.id in failures for c in entry.reply.calls)
        ):
            resolved |= {entry, *(failures[call.id] for call in entry.reply.calls)}
    return resolved


def _shortened(entry: Entry, chars: int) -> Entry:
    if isinstance(entry, Result) and (entry.chars or len(entry.outcome.text)) > chars:
        return replace(entry, chars=chars)
    return entry


def _cut(entry: Entry, chars: int) -> Entry:
    if isinstance(entry, Said):
        files = (replace(f, text=f.text and clip(f.text, chars)) for f in entry.attachments)
        return without_images(replace(entry, text=clip(entry.text, chars), attachments=tuple(files)))
    if isinstance(entry, Note):
        return replace(entry, text=clip(entry.text, chars))
    return _shortened(entry, chars)


def summarised(thread: Thread, event: Summarised) -> Thread:
    thread = add_spend(thread, event.usage)
    run, context, model = thread.runs.current, thread.context, thread.model
    if event.attempt != model.claim or run is None:
        return thread
    summary = Summary(
        text=event.text,
        goal=run.brief or run.goal,
        decided=thread.decided,
        waiting=thread.calls.open,
        discreet=thread.audience.exposed,
    )
    gone, kept = context.history[: model.summarising], context.history[model.summarising :]
    said = (entry for entry in gone if not isinstance(entry, Result | Summary))
    context = replace(context, past=(*context.past, *said), history=(summary, *kept))
    thread = replace(thread, context=context, model=replace(model, claim="", summarising=0))
    return thread.with_progress(("model", ""))
