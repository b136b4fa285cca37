"""What an admitted response does. Whether it counts was decided once, and is in the log."""

from sayso.core.approvals.state import Asked, RequestKey, Vote
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer, Notice
from sayso.core.edits import edit_request, relay, say
from sayso.core.events import Admitted, HumanResponse, Overheard
from sayso.core.record import replace
from sayso.core.runs import agents
from sayso.core.thread import Thread


def respond(thread: Thread, response: HumanResponse, event: Admitted) -> Thread:
    if event.refusal:
        # "Thanks!" in reply to a confirmation is no vote, and needs no answer.
        silent = response.decision == "unclear"
        return thread if silent else say(thread, "refused", Notice(event.refusal), response.reply_to)
    key, person = (response.request, response.revision), event.person
    asked = thread.requests[key]
    match response.decision:
        case "reply":
            news = Overheard(text=response.text)
            thread = (
                relay(thread, "reply", thread.place.id, news)
                if thread.parent
                else agents.overheard(thread, news)
            )
            return say(thread, "answer", Answer(response.text))
        case "revoke":
            return end_grant(thread, key)
        case "unclear" if person.id in asked.asked_again:
            return thread
        case "unclear":
            thread = edit_request(thread, key, asked_again=asked.asked_again | {person.id})
            return say(thread, "refused", notices.not_understood(asked.request), response.reply_to)
        case _:
            thread = count(thread, asked, Vote(person, response.decision, response.text, response.changes))
    # A card shows the tally. Someone who voted by mail has no card that changes.
    awaited = asked.approvals_missing - 1
    if response.decision == "approve" and awaited > 0 and not response.reply_to.only_for:
        return say(thread, "counted", notices.counted(awaited), response.reply_to)
    return thread


def count(thread: Thread, asked: Asked, vote: Vote) -> Thread:
    return edit_request(thread, asked.request.key, votes=(*asked.votes, vote))


def end_grant(thread: Thread, key: RequestKey) -> Thread:
    return replace(
        thread, grants={tool: grant for tool, grant in thread.grants.items() if grant.request != key}
    )
