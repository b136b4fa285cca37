"""A request as people see it. Adapters only lay this out, so a card says the same in every channel."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso.core.addresses import is_email
from sayso.core.approvals import layout
from sayso.core.approvals.layout import Change, Field
from sayso.core.approvals.outcomes import Tone
from sayso.core.approvals.requests import Button, Kind, Request
from sayso.core.approvals.row_origins import numbered, with_origins, without_origins
from sayso.core.context.transcript import STAFF
from sayso.core.people import Person
from sayso.core.provenance.origins import Origin
from sayso.core.record import replace
from sayso.core.text import listed, spell_duration, visible

_TITLES: dict[Kind, str] = {
    "approval": "Approval needed",
    "external": "Approval needed",
    "question": "A question",
    "doubt": "Did this happen?",
    "draft": "Draft to approve",
    "budget": "Budget used up",
    "daily_budget": "Daily budget used up",
    "errors": "Something keeps failing",
    "handover": "A conversation needs a person",
    "receipt": "Done",
}
_QUESTION_TITLES = {"high": "An urgent question", "low": "A question, not urgent"}
_BOT = "The bot"
_SUMMARY_CHARS = 60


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
    holder: str = ""
    """Who has taken a hand-over."""
    turn: str = ""
    """For an open hand-over, whether its customer waits."""
    so_far: tuple[str, ...] = ()
    """For a hand-over, what the bot has done in the conversation, and what it had yet to do."""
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
        return self.turned_out or self.verdict or (f"With {self.holder}" if self.holder else self.asking)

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
        return titled(self.title, self.subject)

    @property
    def caption(self) -> str:
        """The small print under the heading. It names the tool, which a title could misstate."""
        action, parts = self.request.action, [] if self.heading.startswith(self.title) else [self.title]
        parts += [self.stage, self.turn]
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
        if self.request.kind == "handover":
            return "The conversation with {}:"
        return "{} asked:" if self.quote or self.conversation else "Asked by {}."

    def as_asked(self) -> "Card":
        rows = tuple(row.as_asked() for row in self.rows)
        return replace(self, verdict="", turned_out="", tone="waiting", rows=rows)

    @property
    def buttons(self) -> list[Button]:
        if self.request.kind == "handover":
            take, back = self.request.choices
            return [] if self.verdict else [take, Button("reply", "Reply"), back]
        # After a yes the bot answers. After anything else, a person may want to.
        may_reply = self.relayed and self.verdict not in ("Approved", "Answered", "Done")
        reply = [Button("reply", "Reply")] if may_reply else []
        if self.request.may_hand_over and (may_reply or not self.verdict):
            reply.append(Button("hand_over", "Hand over"))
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
    def origins(self) -> dict[str, Origin]:
        """Where each value appears in the conversation, by its name in `arguments`."""
        return {show(name): origin for name, origin in self.request.origins.items()}

    @property
    def has_warning(self) -> bool:
        """Whether a value appears only in untrusted text."""
        return any(origin.is_warning for origin in self.origins.values())

    @property
    def fields(self) -> tuple[Field, ...]:
        """Everything that is being approved, laid out for a reader: the arguments and the preview."""
        if (action := self.request.action) is None:
            return ()
        laid_out = layout.fields_of(action.arguments, self.request.descriptions)
        origins = map(self.request.origins.get, action.arguments)
        fields = tuple(replace(field, origin=origin) for field, origin in zip(laid_out, origins, strict=True))
        if self.request.kind == "draft":
            return Field("Draft", prose(action.arguments["text"]) or "(no text)", markdown=True), *fields[1:]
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
        notes, earlier = [*self.so_far], [person.label for person in self.request.earlier]
        if earlier:
            notes.append(f"Already approved by {listed(earlier)}.")
        if (then := self.request.policy.then) and not self.verdict:
            notes.append(f"It will also need {', then '.join(listed(stage.by, 'or') for stage in then)}.")
        action = self.request.action
        if self.request.kind == "handover" and not self.verdict:
            notes.append("The bot is silent. They see only what you send with Reply.")
        if action and action.runs_as and not self.verdict:
            notes.append(f"It runs as {action.runs_as}, with their own account.")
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
        return shared(row.stage for row in self.rows)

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
        fields = [without_origins(row.fields) for row in self.rows]
        common = [field for field in fields[0] if all(field in each for each in fields)]
        own = (
            ", ".join(field.text for field in each if field.text and field not in common) for each in fields
        )
        titles = [row.subject for row in self.rows]
        names = titles if len({*titles}) == len(titles) else own
        return [
            " ".join(f"{'⚠️' if row.has_warning else ''} {number}. {name}".split())
            for number, (row, name) in enumerate(zip(self.rows, names, strict=True), 1)
        ]

    @property
    def arguments(self) -> list[tuple[str, str]]:
        return [
            (f"Row {number}, {name}", value)
            for number, row in enumerate(self.rows, 1)
            for name, value in row.arguments
        ]

    @property
    def origins(self) -> dict[str, Origin]:
        return {
            f"Row {number}, {name}": origin
            for number, row in enumerate(self.rows, 1)
            for name, origin in row.origins.items()
        }

    @property
    def fields(self) -> tuple[Field, ...]:
        which = "approved" if self.verdict == "Approved" else "in total"  # Some may not have gone through.
        sums = (replace(each, label=f"{each.label} {which}") for each in self._sums)
        return *sums, *with_origins([row.fields for row in self.rows], self.statuses)

    @property
    def explanation(self) -> str:
        return shared(row.explanation for row in self.rows)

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
            return replace(row, allowed_until=None).outcome  # The card says that, for all rows.
        return "" if row.progress in ("Done.", self.progress) else row.progress

    def _named(self, numbers: Sequence[int]) -> str:
        """Name rows by their numbers. A single one gets its title too."""
        action = None if numbers[1:] else self.rows[numbers[0] - 1].request.action
        return numbered(numbers) + (f" ({action.title})" if action and action.title else "")

    @property
    def _counted(self) -> list[Card]:
        """The rows that wait or were approved, or all of them if none was."""
        return [row for row in self.rows if row.verdict in ("", "Approved")] or list(self.rows)

    @property
    def _sums(self) -> tuple[Field, ...]:
        return layout.sums_of([row.fields for row in self._counted])


def shared(texts: Iterable[str]) -> str:
    first, *others = set(texts)
    return "" if others else first


def show(value: Any) -> str:
    """Return an argument as text, with invisible characters spelled out so that they cannot disguise it."""
    plain = isinstance(value, str) and value and value == value.strip()
    return visible(value if plain else json.dumps(value, ensure_ascii=False, indent=2))


def titled(title: str, subject: str) -> str:
    """Put a title before its subject, with a colon between unless the title is a question."""
    return (" " if title.endswith("?") else ": ").join(filter(None, [title, subject]))


def speaker(person: Person | None) -> str:
    """Return the name to put beside someone's words. It cannot pass for the bot, staff or a member."""
    if person is None or person == STAFF:
        return person.id if person else _BOT
    name = legible_person(person).label
    if not (person.is_member or is_email(person.id)):
        return f"{name} (an outsider)"
    return f"{name} ({visible(person.id)})" if name in (_BOT, STAFF.id) else name


def prose(text: str) -> str:
    return visible(text, prose=True)


def legible_person(person: Person) -> Person:
    return replace(person, id=visible(person.id), name=" ".join(prose(person.name).split()))


def legible_origin(origin: Origin) -> Origin:
    """Return an origin as one line, with invisible characters spelled out."""
    return replace(origin, text=" ".join(visible(origin.text, prose=not origin.is_warning).split()))
