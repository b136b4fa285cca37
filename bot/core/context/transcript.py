"""Build what the model sees. The log may hold more."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Protocol, assert_never

from sayso.core.calls.state import Outcome
from sayso.core.context.local_time import LocalTime
from sayso.core.context.messages import Attachment, Message
from sayso.core.context.state import Entry, Note, Result, Said, Summary, Turn
from sayso.core.identity_cache import IdentityCache
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.thread import Thread

Rewrite = Callable[[Sequence[Message]], Sequence[Message]]

STAFF = Person(id="Staff")
_AT_A_TIME = 100
_TEMPLATES = {
    "unavailable": "unavailable",
    "over_limit": "policy",
    "skipped": "policy",
    "held": "policy",
    "signing_in": "sign_in",
    "not_signed_in": "sign_in",
}


class Render(Protocol):
    def __call__(self, template: str, /, **values: Any) -> str: ...


def entries(thread: Thread) -> tuple[Entry, ...]:
    """Return the history and all that is new, in an order that every API accepts.

    Each call of the last turn is answered before anything else, by a stand-in if it is still waiting.
    """
    calls = (thread.calls.by_id[call_id] for call_id in thread.context.unanswered)
    # A job can be withdrawn, as a child's task can.
    results = (
        Result(c.proposal, c.outcome or Outcome("delegated" if c.followed else c.phase)) for c in calls
    )
    return (*thread.context.history, *results, *thread.context.unread)


def last_time(shown: Sequence[Entry]) -> LocalTime | None:
    """Return the latest time that these entries tell. An aside's may be in a bystander's zone."""
    latest = None
    for entry in reversed(shown):
        if isinstance(entry, Turn):
            if latest:
                break
        elif isinstance(entry, (Result, Note)) and entry.now:
            return latest if latest and latest.at > entry.now.at else entry.now
        elif isinstance(entry, Said) and not entry.aside:
            latest = latest or entry.local
    return latest


def as_read(thread: Thread, now: LocalTime | None) -> Thread:
    """Move all that is new into the history, and tell the time with it if `now` is given.

    The time goes with the last new result or note, since some APIs take no user message after a tool's.
    """
    shown, known = entries(thread), len(thread.context.history)
    if now:
        new = list(shown[known:])
        for index, entry in reversed(list(enumerate(new))):
            if isinstance(entry, Result | Note):
                new[index] = replace(entry, now=now)
                break
        else:
            new.append(Note("time", "", now))
        shown = (*shown[:known], *new)
    return replace(thread, context=replace(thread.context, history=shown, unanswered=(), unread=()))


def dialogue(thread: Thread) -> list[tuple[Person | None, str]]:
    """Return the messages that people have sent and received, each with its author. None is the bot."""
    lines: list[tuple[Person | None, str]] = []
    for entry in (*thread.context.past, *entries(thread)):
        match entry:
            case Said():
                files = [f"(attached: {file.name})" for file in entry.attachments]
                lines.append((entry.author, "\n".join(filter(None, [entry.subject, entry.text, *files]))))
            case Turn(reply=reply) if not (
                reply.calls or reply.is_sent_back or reply.seq in thread.approvals.drafts or thread.parent
            ):
                lines.append((None, reply.text))
            case Note(kind="staff_reply"):
                lines.append((STAFF, entry.text))
            case Note(kind="draft_dropped") if (None, entry.text) in lines:
                lines.remove((None, entry.text))
    return lines


def images(shown: Sequence[Entry]) -> list[Attachment]:
    return [file for entry in shown if type(entry) is Said for file in entry.attachments if file.key]


def without_images(entry: Entry, cause: str = "it was left out to save room") -> Entry:
    if not (isinstance(entry, Said) and images([entry])):
        return entry
    files = (replace(file, key="", unread=cause) if file.key else file for file in entry.attachments)
    return replace(entry, attachments=tuple(files))


def without_replay(entry: Entry) -> Entry:
    return Turn(replace(entry.reply, replay=None)) if isinstance(entry, Turn) else entry


class Transcript:
    """Turns a thread into messages, one for each entry, rendering each only once."""

    def __init__(self, render: Render, *, style: str | Rewrite, result_chars: int) -> None:
        self._render = render
        self._style = style
        self._result_chars = result_chars
        self._messages: IdentityCache[Entry, Message] = IdentityCache()

    def __call__(self, thread: Thread, urls: Mapping[str, str]) -> Sequence[Message]:
        """`urls` has each image's content, by its key."""
        messages = self._messages.get_all(entries(thread), lambda entry: self._message(entry, urls))
        return list(self._style(messages)) if callable(self._style) else messages

    def render_ahead(self, history: Sequence[Entry], urls: Mapping[str, str]) -> Iterator[None]:
        """Render a history that has just been loaded, pausing now and then so that other work can go on."""
        if history and history[0] not in self._messages:
            for count, entry in enumerate(history, 1):
                self._messages.get(entry, lambda entry: self._message(entry, urls))
                if count % _AT_A_TIME == 0:
                    yield

    def _message(self, entry: Entry, urls: Mapping[str, str]) -> Message:
        # In XML too, each event is a message: one growing message would miss the provider's cache every time.
        xml = self._style == "xml"
        message = Message(role="user", text=self.as_event(entry)) if xml else self._native(entry)
        if shown := tuple(urls[file.key] for file in images([entry]) if urls[file.key]):
            message = replace(message, images=shown)
        return message

    def _native(self, entry: Entry) -> Message:
        match entry:
            case Said():
                return Message(role="user", text=self._render("message", said=entry))
            case Turn(reply=reply):
                return Message(role="assistant", text=reply.text, calls=reply.calls, replay=reply.replay)
            case Result(call=call, late=True):
                text = self._render("late_result", call=call, result=self._result(entry))
                return Message(role="user", text=text)
            case Result(call=call):
                return Message(role="tool", text=self._result(entry), call_id=call.id)
            case Note(kind="handover_failed" | "handed_back" | "handover_ended"):
                return Message(role="user", text=self._render("handover", kind=entry.kind))
            case Note():
                note = replace(entry, text=self._with_time(entry, entry.text))
                return Message(role="user", text=self._render("note", note=note))
            case Summary():
                return Message(role="user", text=self._render("summary", summary=entry))
            case _:
                assert_never(entry)

    def as_event(self, entry: Entry) -> str:
        text = self._result(entry) if isinstance(entry, Result) else ""
        if isinstance(entry, Note | Summary):
            text = self._native(entry).text
        return self._render("xml_event", kind=type(entry).__name__.lower(), entry=entry, result=text)

    def _result(self, entry: Result) -> str:
        whole = entry.outcome.text
        text = whole[: min(entry.chars or self._result_chars, self._result_chars)]
        # An app's own result.jinja may not know this status, and would then report the call as in doubt.
        template = _TEMPLATES.get(entry.outcome.status, "result")
        cut = len(whole) - len(text)
        return self._with_time(
            entry, self._render(template, call=entry.call, outcome=entry.outcome, text=text, cut=cut)
        )

    def _with_time(self, entry: Result | Note, text: str) -> str:
        # A template of its own, so that an app's copies of the others need not know of it.
        return f"{self._render('now', now=entry.now)}\n{text}".strip() if entry.now else text
