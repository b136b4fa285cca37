"""List the texts that a model could have read when it made a call, each with who is behind it.

The list follows from the logs, and not from the model's context. So a handoff, a summary or a later message
takes nothing off it, and what a model itself wrote is never on it.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any, Literal, Protocol

from sayso.core.approvals.cards import speaker
from sayso.core.calls.state import Call
from sayso.core.context.messages import Attachment
from sayso.core.context.state import Heard, Said
from sayso.core.people import Person
from sayso.core.provenance.matching import Text, Value, values_in
from sayso.core.thread import Thread

_QUOTED = re.compile(
    r"```(?:(?s:.*)```|(?s:.*))"  # Up to the last fence, since the text inside may have one of its own.
    r"|^[ \t]*(?:>>>|-{2,} ?(?:forwarded|original) message|begin forwarded message)(?s:.*)"
    r"|^[ \t]*>.*",
    re.IGNORECASE | re.MULTILINE,
)
_REPLY_OR_FORWARD = re.compile(r"\s*(\[[^\]]*\]\s*)*\w{1,6}(\[\d+\])? ?[:\uff1a]")
_READS_ONE_THING = re.compile(r"(?:.+__)?(?:read|get|fetch|load|open|view|show|look_?up)(?:[_-](.+))?")
_SHORT_ID = re.compile(r"\S{1,60}")


class Declaration(Protocol):
    """What an app says of one of its tools."""

    @property
    def untrusted(self) -> bool: ...
    @property
    def targets(self) -> tuple[str, ...]: ...
    @property
    def field_names(self) -> frozenset[str]: ...


@dataclass(frozen=True)
class Declarations:
    """What the app says today, so that a new marking covers open threads too, and can be backtested."""

    of: Callable[[Call], Declaration | None]
    """Finds a call's tool, if the app still has it."""
    has_untrusted: bool
    """Some tool is untrusted. Only then does text that a member passes on mark a thread."""


@dataclass(frozen=True, eq=False)
class Source:
    kind: Literal["member", "tool", "outsider", "untrusted"]
    name: str
    """What a card calls it, such as "Ana's message"."""
    words: str
    seq: int
    """From which event on its thread's model could read it."""
    marks: bool = False
    is_echo: bool = False
    """It is the bot's own answer from an earlier thread, which had read untrusted text."""
    made_by: tuple[Thread, Call] | None = None
    """The call whose arguments decide whether this result is trusted."""

    @cached_property
    def text(self) -> Text:
        return Text(self.words)


class Sources:
    """The sources of a conversation, which is a thread with its parents and its children."""

    def __init__(self, threads: Iterable[Thread], declarations: Declarations) -> None:
        self.threads = {thread.id: thread for thread in threads if thread.seq}
        self._declarations = declarations
        # By the parent's record and not the child's, since a fork has its original's children.
        self._delegations = {call.child: (thread, call) for thread, call in self.calls() if call.child}
        self._timelines: dict[str, list[tuple[int, Source]]] = {}
        self._first_strangers: dict[str, int] = {}
        self._by_kind: dict[tuple[str, str], list[tuple[int, Source]]] = {}

    def follows_stranger(self, thread: Thread, call: Call) -> bool:
        """Whether a call came after untrusted text, or after an outsider's message."""
        return self._first_stranger(thread) <= call.seen

    @cached_property
    def lacks_steerable_effects(self) -> bool:
        """Whether a side effect that followed a stranger's text may have been pruned."""
        return any(
            thread.remnant and thread.remnant.last_effect > self._first_stranger(thread)
            for thread in self.threads.values()
        )

    def _first_stranger(self, thread: Thread) -> int:
        if thread.id not in self._first_strangers:
            known = self._all(thread, thread.seq)
            seqs = (seq for seq, source in known if source.kind in ("untrusted", "outsider"))
            self._first_strangers[thread.id] = next(seqs, thread.seq + 1)
        return self._first_strangers[thread.id]

    def calls(self) -> Iterator[tuple[Thread, Call]]:
        for thread in self.threads.values():
            yield from ((thread, call) for call in thread.calls.by_id.values() if not call.undoes)

    def written(self, thread: Thread, call: Call) -> dict[str, Any]:
        """Return a call's input without the defaults that a pipeline filled in before its stage got it."""
        if not (thread.parent and thread.parent.assignment.inputs and thread.id in self._delegations):
            return call.given
        filled = thread.parent.assignment.inputs
        own = {name: value for name, value in call.given.items() if name not in filled}
        return self.written(*self._delegations[thread.id]) | own

    def before(self, thread: Thread, seq: int) -> Iterator[Source]:
        """Yield what a thread's model could have read by an event, the oldest first."""
        return (source for _, source in self._all(thread, seq))

    def holding(self, value: Value, thread: Thread, seq: int, kind: str) -> Iterator[Source]:
        """Yield those of one kind that have a value whole. A card may ask this of hundreds of values."""
        if (thread.id, kind) not in self._by_kind:
            known = self._all(thread, thread.seq)
            self._by_kind[thread.id, kind] = [pair for pair in known if pair[1].kind == kind]
        for since, source in self._by_kind[thread.id, kind]:
            if since > seq:
                return
            if source.text.has(value):
                yield source

    def _all(self, thread: Thread, seq: int) -> Iterator[tuple[int, Source]]:
        """Yield each source with the event from which this thread had it. What it inherits comes first."""
        if thread.parent:
            parent, call = self._delegations.get(thread.id, (None, None))
            inherited = self.before(parent, call.seen) if parent and call else [self._unreadable()]
            yield from ((0, source) for source in inherited)
        yield from takewhile(lambda pair: pair[0] <= seq, self._timeline(thread))

    def _timeline(self, thread: Thread) -> list[tuple[int, Source]]:
        """Return a thread's own sources, and those of each child from the time that it answered."""
        if thread.id not in self._timelines:
            found = [(source.seq, source) for source in self._own(thread)]
            for call in thread.calls.by_id.values():
                if call.child and call.outcome and call.outcome.text and not call.undoes:
                    child = self.threads.get(call.child)
                    read = self._timeline(child) if child else [(0, self._unreadable())]
                    found += ((call.finished_seq, source) for _, source in read)
            self._timelines[thread.id] = sorted(found, key=lambda pair: pair[0])
        return self._timelines[thread.id]

    def _own(self, thread: Thread) -> Iterator[Source]:
        if thread.context.forked_marked:
            yield Source("untrusted", "text that its original had read", "", 0, marks=True)
        elif thread.context.forked_unjudged:
            yield self._passed_on("text that its original may have read", "", 0)
        if thread.remnant and thread.remnant.had_tasks:
            yield self._passed_on("text that an earlier task may have read", "", 0)
        if thread.program and thread.program.untrusted:
            yield Source("untrusted", thread.program.untrusted, "", 0, marks=True)
        for heard in thread.context.heard:
            yield from self.of_message(thread, heard)
        for call in thread.calls.by_id.values():
            if not (call.child or call.undoes):
                yield from self._of_result(thread, call)

    def of_message(self, thread: Thread, heard: Heard) -> Iterator[Source]:
        said, seq, author = heard.said, heard.seq, heard.said.author
        if author and author.is_member and author.is_trigger and heard.own_words is None:
            # A webhook is a member only where the app has said that it is trusted.
            yield Source("member", f"{_name_of(author)}'s message", said.text, seq)
            for file in said.attachments:
                yield Source("member", f"the payload of {_name_of(author)}", _words_of(file), seq)
        elif author and author.is_member:
            change = thread.context.changes.get(said.id)
            yield from self._of_member(
                author, heard, thread.context.as_changed(said), change.own_words if change else None
            )
        elif author:
            words = "\n".join([said.subject, said.text, *map(_words_of, said.attachments)])
            yield Source("outsider", f"the message of {speaker(author)}", words, seq)
        elif heard.untrusted:
            name = "an earlier answer that followed untrusted text"
            yield Source("untrusted", name, said.text, seq, marks=True, is_echo=True)
        elif heard.own_words is not None:
            yield self._passed_on("an earlier post of the bot", said.text, seq)

    def _of_member(self, author: Person, heard: Heard, now: Said, own_now: str | None) -> Iterator[Source]:
        """Split a member's message. An edit or a deletion takes back what they said, not what was read."""
        said, seq, name = heard.said, heard.seq, _name_of(author)
        is_mixed = heard.own_words is not None or own_now is not None
        # An edit may not say which of its words are its author's own.
        own = now.text if not is_mixed else (own_now if now.change else heard.own_words) or ""
        is_borrowed = is_mixed or _REPLY_OR_FORWARD.match(said.subject)
        subject = "" if is_borrowed else said.subject
        yield Source("member", f"{name}'s message", "\n".join([subject, _QUOTED.sub("\n", own)]), seq)
        if is_mixed or _QUOTED.search(said.text):
            yield self._passed_on(f"text that {name} passed on", said.text, seq)
        if is_borrowed and said.subject:
            yield Source("untrusted", "the subject of a mail", said.subject, seq)
        for file in said.attachments:
            yield self._passed_on(f"the attachment {file.name}", _words_of(file), seq)

    def _of_result(self, thread: Thread, call: Call) -> Iterator[Source]:
        for seq, words in call.said:
            yield Source("untrusted", f"the words of {call.proposal.name}", words, seq, marks=True)
        outcome, seq = call.outcome, call.finished_seq
        if outcome is None or not outcome.text:
            return
        tool = self._declarations.of(call)
        if call.untrusted or (tool and tool.untrusted):
            # An error can quote a stranger as well as a result can.
            if call.attempt or outcome.status in ("ok", "tool_error", "exception"):
                yield Source("untrusted", _name_of_result(call), outcome.text, seq, marks=True)
        elif tool is None or outcome.status != "ok" or outcome.withheld:
            return
        elif call.attempt:  # A built-in has none, and gives back what was said elsewhere.
            yield Source("tool", call.proposal.name, outcome.text, seq, made_by=(thread, call))
        elif call.proposal.name == "recall" and call.requester.is_member:
            yield Source("tool", "memory", outcome.text, seq)  # Its query only sorts, and is not echoed.

    def _passed_on(self, name: str, words: str, seq: int) -> Source:
        return Source("untrusted", name, words, seq, marks=self._declarations.has_untrusted)

    def _unreadable(self) -> Source:
        return self._passed_on("a task whose log is damaged or gone", "", 0)


def standing_of(thread: Thread, heard: Heard) -> frozenset[tuple[str, bool, bool]]:
    """Return all that matters about a message to the thread's mark, whatever the app declares."""
    sources = Sources((), Declarations(lambda call: None, has_untrusted=True)).of_message(thread, heard)
    return frozenset((source.kind, source.marks, source.is_echo) for source in sources)


def _name_of(author: Person) -> str:
    return " ".join(author.name.split()) or author.id


def _words_of(file: Attachment) -> str:
    return f"{file.name}\n{file.text or ''}"


def _name_of_result(call: Call) -> str:
    """Name a result as people would: `read_ticket(4411)` gives "the text of ticket 4411"."""
    tool, given = call.proposal.name, call.given
    if tool == "recall":
        return "a memory that nobody has reviewed"
    reading, first = _READS_ONE_THING.fullmatch(tool), str(next(values_in(given, given), ""))
    if not (reading and _SHORT_ID.fullmatch(first)):
        return f"the result of {tool}"
    noun = "" if "://" in first else re.sub("[_-]", " ", reading[1] or "")
    return " ".join(filter(None, ["the text of", noun, first]))
