"""While staff hold a conversation, only their replies and the hand-over's own notices reach it."""

from sayso.core.approvals.cards import Card
from sayso.core.delivery import notices
from tests.simulation.outside import LEADS, STAFF_REPLY, SUMMARY

REPLIES = {f"{STAFF_REPLY} {lead}".lower() for lead in LEADS}
OWN = {notices.HANDED_OVER.text, notices.STAFF_ARE_LATE.text, notices.MESSAGE_UNCHECKED}


def holds(log):
    """Yield the event that opened each hand-over, and the `seq` of the one that ended it."""
    for opened in (e for e in log if e.type == "human_requested" and e.request.kind == "handover"):
        closed = (e.seq for e in log if e.type == "request_closed" and e.request == opened.request.id)
        yield opened, next(closed, len(log) + 1)


def only_staff_speak(world):
    for post in (post for post in world.chat.posts if post.place in world.places):
        sent = post.content
        if isinstance(sent, Card):
            if sent.request.kind == "handover":
                yield f"a hand-over's card was posted in {post.place.id}"
        elif SUMMARY in sent.text or sent.quote or (STAFF_REPLY in sent.text and "ubystander" in sent.text):
            yield f"{post.place.id} was sent what was not meant for it: {sent.text}"
        elif sent.text not in REPLIES | OWN and _is_during_a_hold(world, post):
            yield f"staff held {post.place.id}, and it was sent: {sent.text}"


def _is_during_a_hold(world, post):
    """Whether a post was both queued and sent in one. What was queued before goes ahead of the notice."""
    for opened, closed in holds(world.logs[post.place.id]):
        if post.thread == post.place.id:
            if opened.seq <= int(post.content.delivery.partition(".")[0]) and post.seq < closed:
                return True
        elif opened.seq <= post.conversation_seq < closed and not world.faults["clock jump"]:
            return post.content.since > opened.at.timestamp()  # Two logs can be compared only by the clock.
    return False


def is_staffs_own(world, place, number):
    """Whether this came in a hand-over and needs no answer: a member's words to an outsider, or a stop."""
    log = world.logs[place.id]
    arrived = next((event.seq for event in log if event.id == f"m{number}"), None)
    is_stop = arrived and log[arrived - 1].intent == "stop"
    admitted = [event for event in log if event.type == "admitted"]
    outsiders = [event.seq for event in admitted if not event.person.is_member]
    return any(
        opened.seq < event.seq < closed
        and (is_stop or (event.person.is_member and min(outsiders, default=closed) < event.seq))
        for event in admitted
        if event.of == arrived
        for opened, closed in holds(log)
    )
