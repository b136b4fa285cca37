"""Opening a request, and chasing it."""

from collections.abc import Sequence

from sayso.core.approvals.state import Asked, RequestKey
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Delivery
from sayso.core.edits import edit_call, edit_delivery, edit_request, edit_run, say, say_waiting, unstuck
from sayso.core.events import CardRouted, Escalated, HumanRequested, Reminded
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.steps import RouteCard
from sayso.core.thread import Thread


def opened(thread: Thread, event: HumanRequested) -> Thread:
    request, run = event.request, thread.run
    assert run is not None
    call = thread.calls.get(request.call)
    asked = Asked(
        request=request,
        at=event.at,
        places=event.places,
        unrouted=event.unrouted,
        here=event.here,
        requester=call.requester if call else run.requester,
        askers=call.askers if call else run.askers,
        quote=run.goal,
        steering=run.steering,
        added=event.added,
    )
    thread = replace(thread, requests={**thread.requests, request.key: asked})
    thread = _show(thread, request.key, event.places)
    if request.kind == "draft":
        return unstuck(thread, ("draft", str(request.draft)))
    if not event.here:
        thread = say_waiting(thread)
    if call is None:
        return edit_run(unstuck(thread, ("call", request.id)), halted_by=request.key)
    if request.kind == "approval":
        return edit_call(
            thread, call.id, phase="awaiting_approval", action=request.action, approval=request.key
        )
    return edit_call(thread, call.id, phase="awaiting_answer" if request.question else "awaiting_verdict")


def routed(thread: Thread, event: CardRouted) -> Thread:
    key = (event.request, event.revision)
    asked = thread.requests[key]
    unrouted = tuple(channel for channel in asked.unrouted if channel != event.channel)
    thread = edit_request(thread, key, unrouted=unrouted, places=(*asked.places, *event.places))
    return _show(unstuck(thread, RouteCard(key, event.channel).key), key, event.places)


def withheld(thread: Thread, delivery: Delivery, key: RequestKey) -> Thread:
    """An outsider came before the card was posted in the thread, so its approvers need it in private."""
    asked = thread.requests[key]
    if asked.closure:
        return thread
    thread = edit_request(thread, key, here=False, unrouted=_joined(asked.unrouted, [delivery.place.adapter]))
    return say_waiting(thread)


def _joined(some: Sequence[str], more: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*some, *more)))


def _show(thread: Thread, key: RequestKey, places: Sequence[Place], *, revised: bool = True) -> Thread:
    """An edit redraws the cards that are there. Any other revision posts new ones, for nobody expects it."""
    instead_of = thread.requests.get((key[0], key[1] - 1)) if revised else None
    edited = instead_of.request.key if instead_of and instead_of.closure == "edited" else None
    standing = {delivery.place: delivery for delivery in thread.outbox.values() if delivery.content == edited}
    for index, place in enumerate(places):
        if place not in standing:
            thread = say(thread, f"card{index}", key, place)
            continue
        thread = edit_delivery(thread, standing[place], content=key)
        if instead_of and instead_of.approvers:
            thread = say(thread, f"reset{index}", notices.votes_reset(key), place)
    return thread


def reminded(thread: Thread, event: Reminded) -> Thread:
    key = (event.request, event.revision)
    thread = edit_request(thread, key, reminded_at=event.at)
    places = [delivery.place for delivery in thread.outbox.values() if delivery.content == key]
    for index, place in enumerate(places):
        if not (thread.exposed and place == thread.place):
            thread = say(thread, f"reminder{index}", notices.reminder(key), place)
    return thread


def escalated(thread: Thread, event: Escalated) -> Thread:
    key = (event.request, event.revision)
    asked = thread.requests[key]
    shown = [place for place in event.places if place in asked.places]
    places, unrouted = (*asked.places, *event.places), _joined(asked.unrouted, event.unrouted)
    thread = edit_request(thread, key, added=event.added, places=places, unrouted=unrouted)
    for index, place in enumerate(shown):
        thread = say(thread, f"reminder{index}", notices.reminder(key), place)
    return _show(thread, key, [place for place in event.places if place not in shown], revised=False)
