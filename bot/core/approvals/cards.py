"""A request as people see it. Adapters only lay this out, so a card says the same in every channel."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sayso.core.addresses import is_email
from sayso.core.approvals import layout
from sayso.core.approvals.layout import Change, Field
from sayso.core.approvals.outcomes import Progress, Tone, progress, undoing
from sayso.core.approvals.requests import Action, Button, Kind, Request, RequestKey, same_json
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.rules import waits_for
from sayso.core.context.transcript import STAFF, dialogue
from sayso.core.delivery.outbox import Delivery
from sayso.core.events import MessageChanged
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.text import digest, listed, spell_duration, visible
from sayso.core.thread import Thread

_TITLES: dict[Kind, str] = {
    "approval": "Approval needed",
    "external": "Approval needed",
    "question": "A question",
    "doubt": "Did this happen?",
    "draft": "Draft to approve",
    "budget": "Budget used up",
    "daily_budget": "Daily budget used up",
    "errors": "Something keeps failing",
    "receipt": "Done",
}
_QUESTION_TITLES = {"high": "An urgent question", "low": "A question, not urgent"}
_VERDICTS: dict[Kind, dict[str, str]] = {
    "doubt": {
        "answered": "Confirmed as done",
        "approved": "Ordered again",
        "rejected": "Given up",
        "withdrawn": "Settled",
    },
    "receipt": {"approved": "Done"},
}
_TONES: dict[str, Tone] = {"": "waiting", "answered": "good", "rejected": "refused"}
_BOT = "The bot"
_TOKENS = ("api", "admin")
"""The ids under which programs call the API. Nobody knows which person is behind one."""
_SUMMARY_CHARS = 60
_MOST_NAMED = 3
_WORST_FIRST: tuple[Tone, ...] = ("waiting", "warning", "under_way", "good", "neutral")


@dataclass(frozen=True, kw_only=True)
class Card:
    thread_id: str
    request: Request
    by: tuple[str, ...]
    expires_at: datetime
    requester: Person
    quote: str
    """The message that started the run. It is empty if no person wrote one."""
    conversation: tuple[tuple[str, str], ...]
    """Later messages with their authors: the last one, or all if approvers cannot see the thread."""
    relayed: bool
    exposed: bool
    before: dict[str, Any]
    """The old value of each argument that has been edited."""
    editor: str
    approvers: tuple[Person, ...]
    verdict: str
    """Empty while the request is open."""
    decided_by: str
    reason: str
    progress: str
    allowed_until: datetime | None
    state: str
    """Changes whenever the card must be redrawn."""
    tone: Tone = "waiting"
    turned_out: str = ""
    """What became of an approved call that has not gone through, such as "Did not run"."""
    changes: tuple[Change, ...] = ()
    """Each value that has been edited, as the model first asked for it and as it is now."""
    quote_note: str = ""
    """Says that the quoted message has since been edited or deleted."""
    bars_askers: bool = False
    """A person asked for it, and their own vote would be refused."""
    order: str = ""
    """Names the calls that must end before this one starts."""
    may_undo: bool = False
    undo_due: datetime | None = None
    """When its timed undo will run."""
    undo_note: str = ""
    """The part of `progress` that is about its undo."""
    is_settled: bool = True
    """Its call has ended, if it has one, and no undo of that is under way."""
    rows: "tuple[Card, ...]" = ()
    """For a batch, each request as a card of its own. A row's number is its place here, from 1."""

    @property
    def asking(self) -> str:
        if self.request.failed:
            return "Undo failed"
        question = self.request.question
        return (question and _QUESTION_TITLES.get(question.urgency)) or _TITLES[self.request.kind]

    @property
    def title(self) -> str:
        return self.turned_out or self.verdict or self.asking

    @property
    def subject(self) -> str:
        """What would happen, in one line: the call's title, or else the tool's summary or its name."""
        action = self.request.action
        if action is None or self.request.kind == "external":
            return action.tool if action else ""
        if self.request.kind == "draft" and is_email(self.requester.id):  # A mail thread has one sender.
            return f"Send this answer to {self.requester.id}"
        summary = action.summary.rstrip(".") if len(action.summary) <= _SUMMARY_CHARS else ""
        subject = action.title or summary or layout.label_of(action.tool) or action.tool
        return re.sub(r"^Undo:? ", "", subject) if self.title == "Undo failed" else subject

    @property
    def heading(self) -> str:
        """The first line. An open approval leads with what would happen, the others with their state."""
        if self.subject and not self.verdict and self.request.kind != "doubt":
            return self.subject
        return self.headline

    @property
    def headline(self) -> str:
        """Its state and its subject, for a notification or the subject of a mail."""
        gap = " " if self.title.endswith("?") else ": "
        return gap.join(filter(None, [self.title, self.subject]))

    @property
    def caption(self) -> str:
        """The small print under the heading. It names the tool, which a title could misstate."""
        action, parts = self.request.action, [] if self.heading.startswith(self.title) else [self.title]
        parts.append(self.stage)
        if action and self.request.call:
            is_said = self.rows or action.title or self.subject in action.summary
            parts += [action.tool, "" if is_said else action.summary]
        return " · ".join(filter(None, parts))

    @property
    def stage(self) -> str:
        policy = self.request.policy
        return f"Stage {policy.stage} of {policy.stage + len(policy.then)}" if policy.stage else ""

    @property
    def origin(self) -> str:
        """Who or what the request comes from, with `{}` in place of the name."""
        if self.requester.is_trigger:
            return "Started by {}."
        return "{} asked:" if self.quote or self.conversation else "Asked by {}."

    def as_asked(self) -> "Card":
        rows = tuple(row.as_asked() for row in self.rows)
        return replace(self, verdict="", turned_out="", tone="waiting", rows=rows)

    @property
    def buttons(self) -> list[Button]:
        # After a yes the bot answers. After anything else, a person may want to.
        may_reply = self.relayed and self.verdict not in ("Approved", "Answered", "Done")
        reply = [Button("reply", "Reply")] if may_reply else []
        if self.verdict:
            undo = [Button("undo", "Undo now" if self.undo_due else "Undo")] if self.may_undo else []
            return [*undo, *([Button("revoke", "Revoke")] if self.allowed_until else reply)]
        extras = (
            button for button in self.request.extras if not (self.exposed and button.decision == "allow")
        )
        return [*self.request.choices, *extras, *reply]

    @property
    def arguments(self) -> list[tuple[str, str]]:
        """Everything that is being approved: the arguments, what each was before an edit, and the preview."""
        action, rows = self.request.action, []
        for name, value in action.arguments.items() if action else ():
            rows.append((show(name), show(value)))
            if name in self.before:
                rows.append((f"{show(name)}, before the edit", show(self.before[name])))
        if action and (preview := action.preview.strip()):
            rows.append(("Preview", show(preview)))
        return rows

    @property
    def fields(self) -> tuple[Field, ...]:
        """Everything that is being approved, laid out for a reader: the arguments and the preview."""
        if (action := self.request.action) is None:
            return ()
        fields = layout.fields_of(action.arguments, self.request.descriptions)
        if self.request.kind == "draft":
            return Field("Draft", _prose(action.arguments["text"]) or "(no text)", markdown=True), *fields[1:]
        preview = action.preview.strip()
        return (*fields, Field("Preview", visible(preview))) if preview else fields

    @property
    def explanation(self) -> str:
        """Why a person is asked, and what the buttons mean."""
        kind, detail = self.request.kind, self.request.detail
        if self.request.failed:
            told = f"It is time to undo this, and that failed: {detail.rstrip('.')}."
            return told if self.verdict else f"{told} Run it again, or do it by hand and choose It happened."
        if kind == "doubt":
            told = f"It may or may not have happened: {detail.rstrip('.')}."
            return told if self.verdict else f"{told} Please check, then choose."
        if kind in ("budget", "daily_budget", "errors") and not self.verdict:
            return f"{detail.rstrip('.')}. Approve to let it go on, or reject to stop it."
        return f"Edited by {self.editor}. {detail}".strip() if self.editor else detail

    @property
    def notes(self) -> list[str]:
        """What else an approver should know: the other stages, what it waits for, and its undo."""
        notes, earlier = [], [person.label for person in self.request.earlier]
        if earlier:
            notes.append(f"Already approved by {listed(earlier)}.")
        if (then := self.request.policy.then) and not self.verdict:
            notes.append(f"It will also need {', then '.join(listed(stage.by, 'or') for stage in then)}.")
        action = self.request.action
        if action and action.undoable and self.request.kind == "approval" and not self.verdict:
            after = action.undo_after and spell_duration(action.undo_after)
            notes.append(f"It will be undone after {after}." if after else "It can be undone afterwards.")
        return [*notes, self.order] if self.order else notes

    @property
    def tally(self) -> str:
        """Who has approved so far, and how many are awaited."""
        policy = self.request.policy
        barred = "Whoever asked for it cannot decide it." if self.bars_askers else ""
        if policy.quorum == 1:
            return barred
        so_far = (
            f" Approved by {listed([person.label for person in self.approvers])}." if self.approvers else ""
        )
        given, needed = len(self.approvers), policy.quorum
        return f"{given} of {needed} approvals.{so_far} Waiting for {needed - given} more. {barred}".strip()

    @property
    def outcome(self) -> str:
        if not self.verdict:
            return ""
        by = f" by {self.decided_by}" if self.decided_by else ""
        reason = f": {self.reason.rstrip('.')}" if self.reason else ""
        until = self.allowed_until
        standing = f" It may run again here without asking until {until:%d %b %H:%M} UTC." if until else ""
        standing += f" It will be undone at {self.undo_due:%d %b %H:%M} UTC." if self.undo_due else ""
        decided = "" if self.request.kind == "receipt" else f"{self.verdict}{by}{reason}."
        return " ".join(filter(None, [decided, self.progress])) + standing or f"{self.verdict}."


class BatchCard(Card):
    """The card that several calls of one tool share. It speaks for all of its `rows`."""

    @property
    def subject(self) -> str:
        action, count, sums = self.request.action, len(self._counted), self._sums
        assert action is not None
        total = f", {sums[0].label.lower()} {sums[0].text} in all" if len(sums) == 1 else ""
        return f"{layout.label_of(action.tool) or action.tool} ({count} row{'s' * (count > 1)}{total})"

    @property
    def stage(self) -> str:
        return _shared(row.stage for row in self.rows)

    @property
    def buttons(self) -> list[Button]:
        """Those that apply to every row. Edit and Undo are among each row's own."""
        return [
            button._replace(label=f"{button.label} all") if button in self.request.choices else button
            for button in super().buttons
            if button.decision != "edit"
        ]

    @property
    def statuses(self) -> list[str]:
        """How each row stands, in a word or two. Rows count as done together, which spares a redraw each."""
        is_running = any(row.tone == "under_way" for row in self.rows)
        is_partial = any(row.verdict in ("", "Approved") for row in self.rows)

        def status(row: Card) -> str:
            if row.tone == "good" and not is_running:
                return "Done"
            return (
                "Left out"
                if row.verdict == "Rejected" and is_partial
                else row.turned_out or row.verdict or "Waiting"
            )

        return [status(row) for row in self.rows]

    @property
    def counts(self) -> str:
        return (
            ", ".join(f"{count} {word.lower()}" for word, count in Counter(self.statuses).most_common()) + "."
        )

    @property
    def labels(self) -> list[str]:
        """A line that tells each row from the others: its number, and its title or its own values."""
        fields = [row.fields for row in self.rows]
        common = [field for field in fields[0] if all(field in each for each in fields)]
        own = (
            ", ".join(field.text for field in each if field.text and field not in common) for each in fields
        )
        titles = [row.subject for row in self.rows]
        names = titles if len({*titles}) == len(titles) else own
        return [" ".join(f"{number}. {name}".split()) for number, name in enumerate(names, 1)]

    @property
    def arguments(self) -> list[tuple[str, str]]:
        return [
            (f"Row {number}, {name}", value)
            for number, row in enumerate(self.rows, 1)
            for name, value in row.arguments
        ]

    @property
    def fields(self) -> tuple[Field, ...]:
        which = "approved" if self.verdict == "Approved" else "in total"  # Some may not have gone through.
        sums = (replace(each, label=f"{each.label} {which}") for each in self._sums)
        return *sums, *layout.rows_as_fields([row.fields for row in self.rows], self.statuses)

    @property
    def explanation(self) -> str:
        return _shared(row.explanation for row in self.rows)

    @property
    def notes(self) -> list[str]:
        """What is to be said of each row, once for all the rows that it is true of."""
        numbers: dict[str, list[int]] = {}
        explanation = self.explanation
        for number, (row, status) in enumerate(zip(self.rows, self.statuses, strict=True), 1):
            own = ["" if explanation else row.explanation, *replace(row, order="").notes]
            for note in filter(None, [*own, self._exception(row, status)]):
                numbers.setdefault(note, []).append(number)
        notes = [
            note if len(rows) == len(self.rows) else f"{self._named(rows)}: {note}"
            for note, rows in numbers.items()
        ]
        return [*notes, self.order] if self.order else notes

    def _exception(self, row: Card, status: str) -> str:
        """Say how a row ended, if that is not what the card says of all."""
        if status == "Left out":
            return f"Left out by {row.decided_by or 'an approver'}."
        if row.verdict != self.verdict:
            return row.outcome
        return "" if row.progress in ("Done.", self.progress) else row.progress

    def _named(self, numbers: Sequence[int]) -> str:
        """Name rows by their numbers, as in "Rows 1 to 4 and 9". A single one gets its title too."""
        if not numbers[1:]:
            action = self.rows[numbers[0] - 1].request.action
            return f"Row {numbers[0]}" + (f" ({action.title})" if action and action.title else "")
        runs = ([n for _, n in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]))
        parts = [part for run in runs for part in ([f"{run[0]} to {run[-1]}"] if run[2:] else map(str, run))]
        return f"Rows {listed(parts)}"

    @property
    def _counted(self) -> list[Card]:
        """The rows that wait or were approved, or all of them if none was."""
        return [row for row in self.rows if row.verdict in ("", "Approved")] or list(self.rows)

    @property
    def _sums(self) -> tuple[Field, ...]:
        return layout.sums_of([row.fields for row in self._counted])


def _shared(texts: Iterable[str]) -> str:
    first, *others = set(texts)
    return "" if others else first


def show(value: Any) -> str:
    """Return an argument as text, with invisible characters spelled out so that they cannot disguise it."""
    plain = isinstance(value, str) and value and value == value.strip()
    return visible(value if plain else json.dumps(value, ensure_ascii=False, indent=2))


def speaker(person: Person | None) -> str:
    """Return the name to put beside someone's words. It cannot pass for the bot, staff or a member."""
    if person is None or person == STAFF:
        return person.id if person else _BOT
    name = _plain(person).label
    if not (person.is_member or is_email(person.id)):
        return f"{name} (an outsider)"
    return f"{name} ({visible(person.id)})" if name in (_BOT, STAFF.id) else name


def _prose(text: str) -> str:
    return visible(text, prose=True)


def _plain(person: Person) -> Person:
    return replace(person, id=visible(person.id), name=" ".join(_prose(person.name).split()))


def _named(people: Iterable[Person], *, discreet: bool) -> tuple[Person, ...]:
    return tuple(Person(id="someone") if discreet else _plain(person) for person in people)


def _legible(request: Request) -> Request:
    """Return the request with invisible characters spelled out, in all that a model or a program wrote."""
    question, action = request.question, request.action
    if question:
        text, context = _prose(question.text), _prose(question.context)
        question = replace(question, text=text, context=context, choices=tuple(map(_prose, question.choices)))
    if action:
        tool, summary, title = map(_prose, (action.tool, action.summary, action.title))
        action = replace(action, tool=tool, summary=summary, title=title)
    return replace(request, question=question, action=action, detail=_prose(request.detail))


def card(thread: Thread, key: RequestKey, *, discreet: bool = False) -> Card:
    """Build a request's card. `discreet` is for one that an outsider can see: it adds no name or error."""
    said = dialogue(thread) if thread.audience.relayed else ()
    talk = tuple((speaker(by), _prose(text)) for by, text in said)
    states, version = _as_decided(thread, key), state_of(thread, key)
    rows = tuple(_one_card(thread, state, talk, version, discreet=discreet) for state in states)
    return _batch_card(rows, states.index(_leading(states))) if rows[1:] else rows[0]


def _batch_card(rows: tuple[Card, ...], leading: int) -> Card:
    """Return the card of a batch. It stands as its `leading` row does, unless an approved row went wrong."""
    batch = replace(
        BatchCard(**vars(rows[leading])), rows=rows, request=rows[0].request, order=rows[-1].order
    )
    batch = replace(batch, before={}, editor="", changes=(), may_undo=False)  # Each row has its own.
    if batch.verdict != "Approved":
        return batch
    approved = [row for row in rows if row.verdict == "Approved"]
    tone = next(tone for tone in _WORST_FIRST if any(row.tone == tone for row in approved))
    mixed = {"waiting": "Held", "warning": "Not all done"}.get(tone, "")
    progress = _shared(row.progress for row in rows)
    return replace(
        batch,
        tone=tone,
        turned_out=_shared(row.turned_out for row in approved) or mixed,
        progress=progress or batch.counts,
        undo_due=min((row.undo_due for row in rows if row.undo_due), default=None),
    )


def _one_card(
    thread: Thread, state: RequestState, talk: tuple[tuple[str, str], ...], version: str, *, discreet: bool
) -> Card:
    request, closure = state.request, state.closure or ""
    became, undone = progress(thread, state), undoing(thread, state)
    if undone.heading:
        became = became._replace(heading=undone.heading, tone=undone.tone)
    grants = (grant for grant in thread.approvals.grants.values() if grant.request == state.card)
    first, editor = _before_edits(thread, request)
    was, now = (first.arguments, request.action.arguments) if first and request.action else ({}, {})
    # Whether an action went through is itself a detail that an outsider is not told.
    approved = closure == "approved" and not discreet
    tone = "warning" if request.failed and not closure else _TONES.get(closure, "neutral")
    may_be_barred = not request.policy.allow_requester and request.kind != "external"
    return Card(
        thread_id=thread.id,
        request=replace(_legible(request), earlier=_named(request.earlier, discreet=discreet)),
        by=request.policy.by if discreet else state.by,
        expires_at=state.expires_at,
        requester=_plain(state.requester),
        quote="" if state.prompted else _prose(state.quote),
        conversation=talk or tuple((name, _prose(text)) for name, text in state.steering),
        relayed=thread.audience.relayed,
        exposed=thread.audience.exposed or thread.audience.outsider,
        before={name: old for name, old in was.items() if not same_json(now.get(name), old)},
        editor=_prose(editor),
        approvers=_named(state.approvers, discreet=discreet),
        verdict=_VERDICTS.get(request.kind, {}).get(closure) or closure.capitalize(),
        decided_by="" if discreet else _prose(state.deciders or _withdrawer(thread, state)),
        reason=_prose(state.votes[-1].text) if state.deciders and not discreet else "",
        progress="" if discreet else _prose(f"{became.sentence} {undone.sentence}".strip()),
        allowed_until=next((grant.until for grant in grants), None),
        state=version,
        tone=became.tone if approved else tone,
        turned_out=became.heading if approved else "",
        changes=layout.changes_between(was, now),
        order="" if discreet or became.mark else _prose(_order(thread, state)),
        may_undo=undone.is_offered,
        undo_due=undone.due,
        undo_note="" if discreet else _prose(undone.sentence),
        is_settled=not any(request.call in (call.id, call.undoes) for call in thread.calls.unfinished),
        quote_note=_quote_note(_later_change(thread, state)),
        bars_askers=may_be_barred and any(map(_is_person, state.askers)),
    )


def state_of(thread: Thread, key: RequestKey) -> str:
    """Return a version string for a card, which changes whenever the card must be redrawn."""
    rows = _as_decided(thread, key)
    state = _leading(rows)
    follows_talk = thread.audience.relayed and state.closure != "approved"
    messages = len(dialogue(thread) or state.steering) if follows_talk else 0
    granted = any(grant.request == state.card for grant in thread.approvals.grants.values())
    marks = f"{state.request.revision}.{len(state.votes)}.{len(state.by)}.{messages}.{granted:d}"
    # Later marks appear only where they apply, so that an upgrade redraws no card that reads the same.
    if change := _later_change(thread, state):
        marks += f".changed{change.seq}"
    if rows[1:]:
        return f"{state.closure or 'open'}/{_mark_of_batch(thread, rows)}/{marks}"
    return f"{state.closure or 'open'}/{progress(thread, state).mark}/{marks}{undoing(thread, state).mark}"


def _mark_of_batch(thread: Thread, rows: Sequence[RequestState]) -> str:
    """Sum up how the rows stand. Rows that run, or are undone on time, show only once the last has."""
    became = [progress(thread, row) for row in rows]
    unremarkable = ("good", "under_way") if any(each.tone == "under_way" for each in became) else ()
    calls = [thread.calls.by_id[row.request.call] for row in rows]
    planned = {call.id: call for call in calls if undo.is_on_schedule(thread, call)}
    if all(undo.is_undone(thread, call) for call in planned.values()):
        planned = {}

    def mark(row: RequestState, each: Progress) -> str:
        if each.tone in unremarkable:
            return "running"
        undone = ".timer" if row.request.call in planned else undoing(thread, row).mark
        return f"{row.closure}{each.mark}{undone}"

    return digest(" ".join(map(mark, rows, became)))[:16]


def _leading(rows: Sequence[RequestState]) -> RequestState:
    """Return the row that a card stands as: one that is open, else approved, else not edited away."""
    return min(
        rows, key=lambda row: (row.closure is not None, row.closure != "approved", row.closure == "edited")
    )


def drawn_open(delivery: Delivery) -> bool:
    """Whether a card's reader last saw it open. A channel that cannot redraw sends the news once."""
    return delivery.drawn.startswith("open/")


def _as_decided(thread: Thread, key: RequestKey) -> list[RequestState]:
    """Return the requests on a card. One that a halt keeps open for its program is approved all the same."""
    rows = thread.approvals.rows(key)
    return (
        [replace(row, closure=row.closure or "approved") for row in rows] if thread.approvals.held else rows
    )


def _order(thread: Thread, state: RequestState) -> str:
    """Say what a call waits for, in words that stay true as those calls end, so that no redraw is needed."""
    call = thread.calls.by_id.get(state.request.call)
    is_last_row = state.request.key in state.rows[-1:] or not state.rows  # It speaks for its batch.
    if call is None or state.request.kind != "approval" or not is_last_row:
        return ""
    own = {row.request.call for row in thread.approvals.rows(state.request.key)}
    if not (earlier := [other for other in waits_for(thread, call) if other.id not in own]):
        return ""
    names = [(other.action and other.action.title) or other.proposal.name for other in earlier]
    if len(names) > _MOST_NAMED:
        names[_MOST_NAMED - 1 :] = [f"{len(names) - _MOST_NAMED + 1} more"]
    others = list(dict.fromkeys(c.proposal.name for c in earlier if c.proposal.name != call.proposal.name))
    skipped = f" It is skipped if {listed(others, 'or')} does not succeed." if others else ""
    return f"It runs after: {listed(names)}.{skipped if call.stop_on_failure else ''}"


def _before_edits(thread: Thread, request: Request) -> tuple[Action | None, str]:
    """Return what the model first asked for and who last changed it, if anyone has."""
    earlier = [thread.approvals.requests[request.id, revision] for revision in range(1, request.revision)]
    editors = [state.deciders for state in earlier if state.closure == "edited"]
    return (earlier[0].request.action, editors[-1]) if editors else (None, "")


def _withdrawer(thread: Thread, state: RequestState) -> str:
    if state.closure != "withdrawn" or state.request.kind == "doubt":
        return ""
    if state.withdrawn_by:
        return _plain(state.withdrawn_by).label
    call = thread.calls.by_id.get(state.request.call)
    return "the bot" if call and call.outcome and call.outcome.status == "withdrawn" else ""


def _later_change(thread: Thread, state: RequestState) -> MessageChanged | None:
    """Return the edit or deletion of the quoted message, unless the model knew of it when it asked."""
    change, call = thread.context.changes.get(state.message), thread.calls.by_id.get(state.request.call)
    if change and (change.text != state.quote or (call and change.seq > call.seen)):
        return change
    return None


def _quote_note(change: MessageChanged | None) -> str:
    if change is None:
        return ""
    if change.text is None:
        return "That message has since been deleted."
    return f"That message has since been edited. It now reads: {_prose(change.text)}"


def _is_person(asker: Person) -> bool:
    return not (asker.is_trigger or asker.id in _TOKENS)
