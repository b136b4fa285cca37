"""Draw a request's card from its thread, and say when it must be drawn again."""

from collections.abc import Iterable, Sequence

from sayso.core.approvals import layout, rules
from sayso.core.approvals.cards import BatchCard, Card, legible_origin, legible_person, prose, shared, speaker
from sayso.core.approvals.outcomes import Progress, Tone, progress, undoing
from sayso.core.approvals.requests import Action, Kind, Request, RequestKey, same_json
from sayso.core.approvals.state import RequestState
from sayso.core.calls import undo
from sayso.core.calls.rules import waits_for
from sayso.core.context.transcript import dialogue
from sayso.core.delivery.outbox import Delivery
from sayso.core.events import MessageChanged
from sayso.core.people import Person
from sayso.core.record import replace
from sayso.core.text import digest, listed
from sayso.core.thread import Thread

_VERDICTS: dict[Kind, dict[str, str]] = {
    "doubt": {
        "answered": "Confirmed as done",
        "approved": "Ordered again",
        "rejected": "Given up",
        "withdrawn": "Settled",
    },
    "handover": {"answered": "Handed back"},
    "receipt": {"approved": "Done"},
}
_TONES: dict[str, Tone] = {"": "waiting", "answered": "good", "rejected": "refused"}
_MOST_NAMED = 3
_WORST_FIRST: tuple[Tone, ...] = ("waiting", "warning", "under_way", "good", "neutral")


def card(thread: Thread, key: RequestKey, *, discreet: bool = False) -> Card:
    """Build a request's card. `discreet` is for one that an outsider can see: it adds no name or error."""
    said = dialogue(thread) if _shows_talk(thread, key) else ()
    talk = tuple((speaker(by), prose(text)) for by, text in said)
    states, version = _as_decided(thread, key), state_of(thread, key)
    rows = tuple(_one_card(thread, state, talk, version, discreet=discreet) for state in states)
    return _batch_card(rows, states.index(_leading(states))) if rows[1:] else rows[0]


def _shows_talk(thread: Thread, key: RequestKey) -> bool:
    """Whether a card's readers cannot see the conversation, so that the card shows it."""
    return thread.audience.relayed or thread.approvals.requests[key].request.kind == "handover"


def name_of_verdict(kind: Kind, closure: str) -> str:
    return _VERDICTS.get(kind, {}).get(closure) or closure.capitalize()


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
    progress = shared(row.progress for row in rows)
    return replace(
        batch,
        tone=tone,
        turned_out=shared(row.turned_out for row in approved) or mixed,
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
    handover = thread.handover_under(request.key)
    may_be_barred = not request.policy.allow_requester and request.kind != "external"
    return Card(
        thread_id=thread.id,
        request=_legible(_without_names(request) if discreet else request),
        by=request.policy.by if discreet else state.by,
        expires_at=state.expires_at,
        requester=legible_person(_requester(thread, state)),
        quote="" if state.prompted else prose(state.quote),
        conversation=talk or tuple((name, prose(text)) for name, text in state.steering),
        relayed=_shows_talk(thread, request.key),
        exposed=thread.audience.exposed or thread.audience.outsider,
        before={name: old for name, old in was.items() if not same_json(now.get(name), old)},
        editor="an approver" if editor and discreet else prose(editor),
        approvers=_named(state.approvers, discreet=discreet),
        verdict=name_of_verdict(request.kind, closure),
        decided_by="" if discreet else prose(state.deciders or _withdrawer(thread, state)),
        reason=prose(state.votes[-1].text) if state.deciders and not discreet else "",
        progress="" if discreet else prose(f"{became.sentence} {undone.sentence}".strip()),
        allowed_until=next((grant.until for grant in grants), None),
        state=version,
        tone=became.tone if approved else tone,
        turned_out=became.heading if approved else "",
        changes=layout.changes_between(was, now),
        order="" if discreet or became.mark else prose(_order(thread, state)),
        may_undo=undone.is_offered,
        undo_due=undone.due,
        undo_note="" if discreet else prose(undone.sentence),
        is_settled=not any(request.call in (call.id, call.undoes) for call in thread.calls.unfinished),
        quote_note=_quote_note(_later_change(thread, state)),
        bars_askers=may_be_barred and any(map(_is_person, state.askers)),
        holder=speaker(handover.holder) if handover and handover.holder else "",
        turn=("Waiting for a reply" if handover.is_owed else "Answered") if handover else "",
        so_far=_so_far(thread) if handover else (),
    )


def state_of(thread: Thread, key: RequestKey) -> str:
    """Return a version string for a card, which changes whenever the card must be redrawn."""
    rows = _as_decided(thread, key)
    state = _leading(rows)
    is_handover = state.request.kind == "handover"
    follows_talk = (
        not state.closure if is_handover else thread.audience.relayed and state.closure != "approved"
    )
    messages = len(dialogue(thread) or state.steering) if follows_talk else 0
    granted = any(grant.request == state.card for grant in thread.approvals.grants.values())
    marks = f"{state.request.revision}.{len(state.votes)}.{len(state.by)}.{messages}.{granted:d}"
    # Later marks appear only where they apply, so that an upgrade redraws no card that reads the same.
    if change := _later_change(thread, state):
        marks += f".changed{change.seq}"
    if is_handover and thread.handover and not state.closure:
        marks += f".{digest(repr(_so_far(thread)))[:8]}"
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
    """Return the requests on a card. One that is withheld from its program is approved all the same."""
    rows = thread.approvals.rows(key)
    return [replace(row, closure="approved") for row in rows] if rules.is_withheld(thread) else rows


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


def _so_far(thread: Thread) -> tuple[str, ...]:
    """Tell staff the last actions that were taken, dropped or are unsettled, whatever the summary says."""
    found: dict[str, list[str]] = {"Done": [], "Not done": [], "May have happened": []}
    for call in thread.calls.by_id.values():
        if call.action and not call.read_only and (call.attempt or call.approval):
            is_unsure = call.outcome is None or call.outcome.status == "unknown"
            group = "May have happened" if is_unsure else "Done" if call.worked else "Not done"
            found[group].append(call.action.title or call.action.tool)
    return tuple(
        prose(f"{group}: {listed(names[-_MOST_NAMED:])}.") for group, names in found.items() if names
    )


def _before_edits(thread: Thread, request: Request) -> tuple[Action | None, str]:
    """Return what the model first asked for and who last changed it, if anyone has."""
    earlier = [thread.approvals.requests[request.id, revision] for revision in range(1, request.revision)]
    editors = [state.deciders for state in earlier if state.closure == "edited"]
    return (earlier[0].request.action, editors[-1]) if editors else (None, "")


def _withdrawer(thread: Thread, state: RequestState) -> str:
    if state.closure != "withdrawn" or state.request.kind == "doubt":
        return ""
    if state.withdrawn_by:
        return legible_person(state.withdrawn_by).label
    call = thread.calls.by_id.get(state.request.call)
    return "the bot" if call and call.outcome and call.outcome.status == "withdrawn" else ""


def _later_change(thread: Thread, state: RequestState) -> MessageChanged | None:
    """Return the edit or deletion of the quoted message, unless the model knew of it when it asked."""
    change, call = thread.context.changes.get(state.message), thread.calls.by_id.get(state.request.call)
    if change and change.edited and (change.text != state.quote or (call and change.seq > call.seen)):
        return change
    return None


def _quote_note(change: MessageChanged | None) -> str:
    if change is None:
        return ""
    if change.text is None:
        return "That message has since been deleted."
    return f"That message has since been edited. It now reads: {prose(change.text)}"


def _requester(thread: Thread, state: RequestState) -> Person:
    program, asker = thread.program, state.requester
    if program and program.on_behalf_of and asker == program.author:
        return replace(asker, name=f"{asker.label}, for {program.on_behalf_of.label}")
    return asker


def _is_person(asker: Person) -> bool:
    return not (asker.is_trigger or asker.is_program)


def _named(people: Iterable[Person], *, discreet: bool) -> tuple[Person, ...]:
    return tuple(Person(id="someone") if discreet else legible_person(person) for person in people)


def _without_names(request: Request) -> Request:
    """Return the request for an outsider's eyes. The reason for an approval can name a record too."""
    return replace(
        request,
        detail="" if request.kind == "approval" else request.detail,
        action=request.action and replace(request.action, runs_as=""),
        earlier=_named(request.earlier, discreet=True),
        origins={name: origin.discreet for name, origin in request.origins.items()},
    )


def _legible(request: Request) -> Request:
    """Return the request with invisible characters spelled out, in all that a model or a program wrote."""
    question, action = request.question, request.action
    if question:
        text, context = prose(question.text), prose(question.context)
        question = replace(question, text=text, context=context, choices=tuple(map(prose, question.choices)))
    if action:
        tool, summary, title = map(prose, (action.tool, action.summary, action.title))
        action = replace(action, tool=tool, summary=summary, title=title, runs_as=prose(action.runs_as))
    return replace(
        request,
        question=question,
        action=action,
        detail=prose(request.detail),
        earlier=_named(request.earlier, discreet=False),
        origins={name: legible_origin(origin) for name, origin in request.origins.items()},
    )
