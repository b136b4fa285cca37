"""A request's transitions, in the order of its life: opened, routed, chased, voted on and closed."""

from collections.abc import Sequence

from sayso.core import events as e
from sayso.core.approvals import batches, handover
from sayso.core.approvals.cards import prose
from sayso.core.approvals.requests import Closure, RequestKey
from sayso.core.approvals.rules import is_named
from sayso.core.approvals.state import Grant, RequestState, Vote
from sayso.core.calls import jobs, undo
from sayso.core.calls.state import Call, Outcome
from sayso.core.calls.transitions import drop_call, finish_call, move_call
from sayso.core.context.state import Heard, Note, Said
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer, Notice
from sayso.core.delivery.transitions import announce_waiting, enqueue, relay
from sayso.core.people import Person, Place
from sayso.core.record import replace
from sayso.core.runs.agents import overheard
from sayso.core.runs.state import Run
from sayso.core.runs.transitions import abort_run, close_run
from sayso.core.steps import RouteCard
from sayso.core.thread import Thread

LEFT_OUT = "It was left out of its batch."
_UNDELIVERABLE = "The request could not be delivered to any approver; the bot's log says how to fix that."


def asked_externally(thread: Thread, event: e.ApprovalAsked) -> Thread:
    """Start the run in which another program's request waits for its decision."""
    asker = event.author
    run = Run(id=event.seq, requester=asker, may_self_approve=False, goal="", askers=(asker,))
    return replace(thread.with_run(run), approvals=replace(thread.approvals, external=event))


def opened(thread: Thread, event: e.HumanRequested) -> Thread:
    """Queue a request's cards, and make its call or its run wait for the decision."""
    request, run = event.request, thread.runs.current
    assert run is not None
    call = thread.calls.by_id.get(request.call)
    # An undo comes from a click or a timer, and not from what was last said.
    origin = replace(run, goal="", message="", steering=()) if call and call.undoes else run
    state = RequestState(
        request=request,
        at=event.at,
        places=event.places,
        unrouted=event.unrouted,
        here=event.here,
        requester=call.requester if call else run.requester,
        askers=call.askers if call else run.askers,
        quote=origin.goal,
        message=origin.message,
        prompted=run.requester.is_trigger,
        steering=origin.steering,
        added=event.added,
    )
    thread = _queue_cards(thread.with_request(state), request.key, () if state.is_gathering else event.places)
    if request.kind == "handover":
        return handover.opened(thread, request.key)
    if request.kind == "draft":
        return thread.without_retry(("draft", str(request.draft)))
    if call is None:
        thread = thread.without_retry(("call", request.id)).with_run(replace(run, halted_by=request.key))
    elif request.kind == "approval":
        if state.is_gathering and call.phase == "ready":
            thread = _review_rest_of_batch(thread, call)
        call = replace(call, phase="awaiting_approval", action=request.action, approval=request.key)
        thread = move_call(thread, call)
    elif job := call.followed:
        thread = move_call(thread, replace(call, job=replace(job, request=request.id)))
    else:
        call = replace(call, phase="awaiting_answer" if request.question else "awaiting_verdict")
        thread = move_call(thread, call)
    is_private = call and call.undoes and thread.audience.exposed  # An outsider hears nothing of an undo.
    return thread if event.here or is_private else announce_waiting(thread)


def _review_rest_of_batch(thread: Thread, call: Call) -> Thread:
    """Review the calls that wait behind one which asks after all, or each would get a card in its turn."""
    waiting = (other for other in thread.calls.open if other.phase == "ready" and other.turn == call.turn)
    alike = (other for other in waiting if other.proposal.name == call.proposal.name and not other.edits)
    return replace(thread, calls=thread.calls.including(*(replace(c, phase="proposed") for c in alike)))


def batched(thread: Thread, event: e.Batched) -> Thread:
    """Put requests on one card. From here on they share its places and its timers."""
    key = event.rows[0]
    first = replace(thread.approvals.requests[key], rows=event.rows)
    thread = thread.with_request(first).with_card(
        key, rows=event.rows, at=event.at, places=first.places, unrouted=first.unrouted, here=first.here
    )
    return _queue_cards(thread, key, first.places, revised=len(event.rows) == 1)


def routed(thread: Thread, event: e.CardRouted) -> Thread:
    key = (event.request, event.revision)
    state = thread.approvals.requests[key]
    unrouted = tuple(channel for channel in state.unrouted if channel != event.channel)
    thread = thread.with_card(key, unrouted=unrouted, places=(*state.places, *event.places))
    return _queue_cards(thread.without_retry(RouteCard(key, event.channel).key), key, event.places)


def reminded(thread: Thread, event: e.Reminded) -> Thread:
    key = (event.request, event.revision)
    thread = thread.with_card(key, reminded_at=event.at)
    places = [delivery.place for delivery in thread.outbox.values() if delivery.content == key]
    for index, place in enumerate(places):
        if not (thread.audience.exposed and place == thread.place):
            thread = enqueue(thread, f"reminder{index}", notices.reminder(key), place)
    return handover.chased(thread, key)


def escalated(thread: Thread, event: e.Escalated) -> Thread:
    key = (event.request, event.revision)
    state = thread.approvals.requests[key]
    shown = [place for place in event.places if place in state.places]
    places, unrouted = (*state.places, *event.places), state.also_unrouted(event.unrouted)
    thread = thread.with_card(key, added=event.added, places=places, unrouted=unrouted)
    for index, place in enumerate(shown):
        thread = enqueue(thread, f"reminder{index}", notices.reminder(key), place)
    thread = _queue_cards(thread, key, [place for place in event.places if place not in shown], revised=False)
    return handover.chased(thread, key)


def responded(thread: Thread, response: e.HumanResponse, event: e.Admitted) -> Thread:
    """Apply an admitted response. Whether it counts was decided once, and is in the `Admitted` event."""
    if event.refusal:
        # "Thanks!" in reply to a confirmation is no vote, and needs no answer.
        silent = response.decision == "unclear"
        return thread if silent else enqueue(thread, "refused", Notice(event.refusal), response.reply_to)
    if response.decision == "hand_over":
        wish = e.HandoverAsked(summary=response.text, by=event.person, reply_to=response.reply_to)
        return handover.asked(thread, wish)
    rows = batches.counted(thread, response, event)
    state, person = rows[0], event.person
    match response.decision:
        case "reply":
            said, top = e.Overheard(text=response.text), thread.place.id
            thread = relay(thread, "reply", top, said) if thread.parent else overheard(thread, said)
            thread = enqueue(thread, "answer", Answer(response.text, by_staff=True))
            return handover.replied(thread, person, response.text)
        case "take":
            return handover.taken(thread, state, person)
        case "undo":
            return undo.asked(thread, state, person, may_decide=is_named(person, event.roles, state.by))
        case "revoke":
            return end_grant(thread, state.card)
        # A list of rows is easy to get wrong twice, and silence would pass for its having counted.
        case "unclear" if person.id in state.asked_again and not (state.rows[1:] or response.always_answered):
            return thread
        case "unclear":
            thread = thread.with_card(state.card, asked_again=state.asked_again | {person.id})
            return enqueue(thread, "refused", notices.not_understood(state.request), response.reply_to)
        case _:
            thread = thread.with_request(*(row.with_vote(_vote(person, response, row)) for row in rows))
    if (question := state.request.question) and not _is_offered(response.text, question.choices):
        thread = thread.with_heard(Heard(event.seq, Said(person, response.text), response.own_words))
    # A card shows the tally. Someone who voted by mail has no card that changes.
    awaited = state.approvals_missing - 1
    if response.decision == "approve" and awaited > 0 and not response.reply_to.only_for:
        return enqueue(thread, "counted", notices.counted(awaited), response.reply_to)
    return thread


def _is_offered(answer: str, choices: Sequence[str]) -> bool:
    """Whether an answer is the model's own words. A card spells out a choice's invisible characters."""
    return any(answer.split() in (choice.split(), prose(choice).split()) for choice in choices)


def _vote(person: Person, response: e.HumanResponse, row: RequestState) -> Vote:
    if row.request.id in response.left_out:
        return Vote(person, "reject", response.text or LEFT_OUT)
    return Vote(person, response.decision, response.text, response.changes)


def closed(thread: Thread, event: e.RequestClosed) -> Thread:
    """Close a request, and apply the decision to the draft, the call or the run that it was about."""
    state = replace(thread.approvals.requests[event.request, event.revision], closure=event.closure)
    thread, request = thread.with_request(state), state.request
    if event.closure == "withdrawn":
        return thread
    if request.kind == "handover":
        return handover.closed(thread, state)
    if request.draft:
        return decide_draft(thread, request.draft, event.closure)
    if request.call:
        return _decide_call(thread, state, thread.calls.by_id[request.call])
    return _decide_run(thread, state)


def decide_draft(thread: Thread, draft: int, closure: Closure | None) -> Thread:
    """Send a held answer if it was approved, or else drop it. `closure` is None if nobody could be asked."""
    drafts = dict(thread.approvals.drafts)
    answer = drafts.pop(draft)
    thread = replace(thread, approvals=replace(thread.approvals, drafts=drafts))
    if closure == "approved":
        return enqueue(thread, "answer", answer)
    thread = thread.with_unread(Note("draft_dropped", answer.text))
    if closure != "rejected":  # Whoever rejects a draft has the Reply button, and the last word.
        thread = enqueue(thread, "end", notices.SORRY)
    if (run := thread.runs.current) and run.ended:
        return thread.with_run(replace(run, ended="cancelled" if closure == "rejected" else "failed"))
    return thread


def end_grant(thread: Thread, key: RequestKey) -> Thread:
    """End the standing approval that was given on this request."""
    grants = {tool: grant for tool, grant in thread.approvals.grants.items() if grant.request != key}
    return replace(thread, approvals=replace(thread.approvals, grants=grants))


def _queue_cards(thread: Thread, key: RequestKey, places: Sequence[Place], *, revised: bool = True) -> Thread:
    """Queue a request's card for each place.

    An edit redraws the cards already posted. Any other revision is unexpected, so it gets new ones. So
    does an edit whose cards are those of a later stage, or have other rows on them.
    """
    previous = thread.approvals.requests.get((key[0], key[1] - 1)) if revised else None
    has_own_card = previous and previous.request.policy.stage <= 1 and len(previous.rows) <= 1
    edited = previous.request.key if previous and has_own_card and previous.closure == "edited" else None
    posted = {delivery.place: delivery for delivery in thread.outbox.values() if delivery.content == edited}
    for index, place in enumerate(places):
        if place not in posted:
            thread = enqueue(thread, f"card{index}", key, place)
            continue
        thread = thread.with_delivery(replace(posted[place], content=key))
        if previous and previous.approvers:
            thread = enqueue(thread, f"reset{index}", notices.votes_reset(key), place)
    return thread


def _decide_call(thread: Thread, state: RequestState, call: Call) -> Thread:
    request, text = state.request, state.votes[-1].text if state.votes else ""
    # The model writes to outsiders too, so there it learns neither who decided nor why.
    by, note = ("", "") if thread.audience.exposed else (state.deciders, text)
    match state.closure:
        case _ if request.question and call.job:
            return jobs.question_closed(thread, state, call)
        case "approved" if request.policy.then:
            call = replace(call, phase="proposed", between_stages=True)
            return _start_grant(move_call(thread, call), state)
        case "approved":
            retry = "person" if request.kind == "doubt" else call.retry
            call = replace(call, phase="ready", retry=retry, failure="")
            return _read_asides_first(_start_grant(move_call(thread, call), state), call)
        case "edited":
            assert request.action is not None
            return move_call(thread, call.with_edit(request.action, state.votes[-1].changes))
        case "answered":
            outcome = Outcome("ok", text, by) if request.question else Outcome("confirmed", by=by)
            return finish_call(thread, call, outcome)
        case "rejected":
            return drop_call(thread, call, Outcome("rejected", note, by))
        case _ if request.question:
            return finish_call(thread, call, Outcome("unanswered"))
        case "expired":
            return drop_call(thread, call, Outcome("expired"))
        case _:
            return drop_call(thread, call, Outcome("no_approver", _UNDELIVERABLE))


def _start_grant(thread: Thread, state: RequestState) -> Thread:
    """Start a standing approval, if the last vote asked for one."""
    request, vote = state.request, state.votes[-1]
    if vote.decision != "allow" or not (request.action and request.policy.allow_for and thread.at):
        return thread
    grant = Grant(state.card, vote.person, until=thread.at + request.policy.allow_for)
    grants = {**thread.approvals.grants, request.action.tool: grant}
    return replace(thread, approvals=replace(thread.approvals, grants=grants))


def _read_asides_first(thread: Thread, call: Call) -> Thread:
    """Have the model silently read what the askers said to others, before their approved call starts."""
    # "Cancel that, @sam has done it" looks like talk between people.
    run, askers = thread.runs.current, {person.id for person in call.askers}
    asides = (entry for entry in thread.context.unread if isinstance(entry, Said) and entry.aside)
    if not run or call.undoes or thread.model_is_due:
        return thread
    if not any(said.author and said.author.id in askers for said in asides):
        return thread
    return replace(thread.with_run(replace(run, quiet=True)), model=replace(thread.model, reply_owed=True))


def _decide_run(thread: Thread, state: RequestState) -> Thread:
    kind, run = state.request.kind, thread.runs.current
    assert run is not None
    match state.closure:
        case _ if kind == "external":
            return close_run(thread, "done", state.closure or "")
        case "approved":
            run = replace(run.unblocked(), past_daily_budget=run.past_daily_budget or kind == "daily_budget")
            return thread.with_run(run.with_fresh_budget() if kind == "budget" else run)
        case "rejected":
            why = f"{state.deciders} decided that I should not go on"
            return abort_run(thread, "cancelled", notices.not_continued(thread, why))
        case _:
            why = f"{state.request.detail.rstrip('.')}, and nobody said to go on"
            return abort_run(thread, "failed", notices.not_continued(thread, why))
