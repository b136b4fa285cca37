"""A request as people see it. Adapters only lay this out, so a card says the same in every channel."""

import json
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from sayso.core.addresses import is_email
from sayso.core.approvals.requests import Button, Kind, Request, RequestKey, same_json
from sayso.core.approvals.state import RequestState
from sayso.core.calls.state import Call
from sayso.core.context.transcript import STAFF, dialogue
from sayso.core.delivery.outbox import Delivery
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.text import listed, visible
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
}
_QUESTION_TITLES = {"high": "An urgent question", "low": "A question, not urgent"}
_DOUBT_VERDICTS = {
    "answered": "Confirmed as done",
    "approved": "Ordered again",
    "rejected": "Given up",
    "withdrawn": "Settled",
}
_PROGRESS = {
    "ok": "Done.",
    "confirmed": "Done.",
    "withdrawn": "It was withdrawn before it ran.",
    "cancelled": "It was stopped before it ran.",
    "unavailable": "It did not run: something that it needs stayed out of reach.",
    "unknown_tool": "It did not run: the tool no longer exists.",
    "unknown": "Nobody knows whether it happened.",
}
_BOT = "The bot"


@dataclass(frozen=True, kw_only=True)
class Card:
    thread_id: str
    request: Request
    by: tuple[str, ...]
    expires_at: datetime
    requester: Person
    quote: str
    """The message that started the run."""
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

    @property
    def asking(self) -> str:
        question = self.request.question
        return (question and _QUESTION_TITLES.get(question.urgency)) or _TITLES[self.request.kind]

    @property
    def title(self) -> str:
        return self.verdict or self.asking

    def as_asked(self) -> "Card":
        return replace(self, verdict="")

    @property
    def buttons(self) -> list[Button]:
        # After a yes the bot answers. After anything else, a person may want to.
        may_reply = self.relayed and self.verdict not in ("Approved", "Answered")
        reply = [Button("reply", "Reply")] if may_reply else []
        if self.verdict:
            return [Button("revoke", "Revoke")] if self.allowed_until else reply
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
    def explanation(self) -> str:
        """Why a person is asked, and what the buttons mean."""
        kind, detail = self.request.kind, self.request.detail
        if kind == "doubt":
            told = f"It may or may not have happened: {detail.rstrip('.')}."
            return told if self.verdict else f"{told} Please check, then choose."
        if kind in ("budget", "daily_budget", "errors") and not self.verdict:
            return f"{detail.rstrip('.')}. Approve to let it go on, or reject to stop it."
        return f"Edited by {self.editor}. {detail}".strip() if self.editor else detail

    @property
    def tally(self) -> str:
        """Who has approved so far, and how many are awaited."""
        policy = self.request.policy
        barred = "" if policy.allow_requester else "Whoever asked for it cannot decide it."
        if policy.quorum == 1:
            return barred
        so_far = (
            f" Approved by {listed([person.label for person in self.approvers])}." if self.approvers else ""
        )
        given, needed = len(self.approvers), policy.quorum
        return f"{given} of {needed} approvals.{so_far} Waiting for {needed - given} more. {barred}".strip()

    @property
    def outcome(self) -> str:
        by = f" by {self.decided_by}" if self.decided_by else ""
        reason = f": {self.reason.rstrip('.')}" if self.reason else ""
        until = self.allowed_until
        standing = f" It may run again here without asking until {until:%d %b %H:%M} UTC." if until else ""
        return f"{self.verdict}{by}{reason}. {self.progress}".strip() + standing if self.verdict else ""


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


def _legible(request: Request) -> Request:
    """Return the request with invisible characters spelled out, in all that a model or a program wrote."""
    question, action = request.question, request.action
    if question:
        text, context = _prose(question.text), _prose(question.context)
        question = replace(question, text=text, context=context, choices=tuple(map(_prose, question.choices)))
    if action:
        action = replace(action, tool=_prose(action.tool), summary=_prose(action.summary))
    return replace(request, question=question, action=action, detail=_prose(request.detail))


def card(thread: Thread, key: RequestKey, *, discreet: bool = False) -> Card:
    """Build a request's card. `discreet` is for one that an outsider can see: it adds no name or error."""
    state = thread.approvals.requests[key]
    request, closure = state.request, state.closure or ""
    _, progress = _progress(thread, state, thread.calls.by_id.get(request.call))
    said = dialogue(thread) if thread.audience.relayed else ()
    conversation = [(speaker(by), text) for by, text in said] or state.steering
    until = next((grant.until for grant in thread.approvals.grants.values() if grant.request == key), None)
    before, editor = _edits(thread, request)
    return Card(
        thread_id=thread.id,
        request=_legible(request),
        by=request.policy.by if discreet else state.by,
        expires_at=state.expires_at,
        requester=_plain(state.requester),
        quote=_prose(state.quote),
        conversation=tuple((name, _prose(text)) for name, text in conversation),
        relayed=thread.audience.relayed,
        exposed=thread.audience.exposed or thread.audience.outsider,
        before=before,
        editor=_prose(editor),
        approvers=tuple(Person(id="someone") if discreet else _plain(person) for person in state.approvers),
        verdict=(request.kind == "doubt" and _DOUBT_VERDICTS.get(closure)) or closure.capitalize(),
        decided_by="" if discreet else _prose(state.deciders),
        reason=_prose(state.votes[-1].text) if state.deciders and not discreet else "",
        progress="" if discreet else _prose(progress),
        allowed_until=until,
        state=state_of(thread, key),
    )


def state_of(thread: Thread, key: RequestKey) -> str:
    """Return a version string for a card, which changes whenever the card must be redrawn."""
    state = thread.approvals.requests[key]
    stage, _ = _progress(thread, state, thread.calls.by_id.get(state.request.call))
    follows_talk = thread.audience.relayed and state.closure != "approved"
    messages = len(dialogue(thread) or state.steering) if follows_talk else 0
    granted = any(grant.request == key for grant in thread.approvals.grants.values())
    marks = f"{state.request.revision}.{len(state.votes)}.{len(state.by)}.{messages}.{granted:d}"
    return f"{state.closure or 'open'}/{stage}/{marks}"


def drawn_open(delivery: Delivery) -> bool:
    """Whether a card's reader last saw it open. A channel that cannot redraw sends the news once."""
    return delivery.drawn.startswith("open/")


def _edits(thread: Thread, request: Request) -> tuple[dict[str, Any], str]:
    """Return what the model first asked for, where that differs, and who last changed it."""
    earlier = [thread.approvals.requests[request.id, revision] for revision in range(1, request.revision)]
    editors = [state.deciders for state in earlier if state.closure == "edited"]
    first = earlier[0].request.action if editors else None
    if first is None or request.action is None:
        return {}, ""
    now = request.action.arguments
    before = {name: old for name, old in first.arguments.items() if not same_json(now.get(name), old)}
    return before, editors[-1]


def _progress(thread: Thread, state: RequestState, call: Call | None) -> tuple[str, str]:
    """Return what became of the call after the decision: a short name for it, and a sentence."""
    request = state.request
    if call is None or request.question or state.closure not in ("approved", "edited", "withdrawn"):
        return "", ""
    if (request.id, request.revision + 1) in thread.approvals.requests:
        return "replaced", "It did not run: something changed, so a newer request asks again."
    if call.outcome is None:
        if call.phase == "pending":
            return "pending", "It has started."
        if call.phase in ("in_doubt", "awaiting_verdict"):
            return "doubt", "It is not known yet whether it happened."
        if request.kind == "doubt":
            return "", "It will run once the earlier attempt's time limit has passed."
        return "", ""
    status = call.outcome.status
    if state.closure == "withdrawn" and status in ("withdrawn", "cancelled"):
        return "", "It did not run."
    return status, _PROGRESS.get(status) or f"It did not go through: {call.outcome.text[:300] or status}"
