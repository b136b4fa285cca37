"""Open the request under which staff take a conversation over."""

from datetime import timedelta

from sayso.channels.protocol import RoomDirectory
from sayso.core.addresses import SLACK, is_room_id
from sayso.core.approvals.requests import Escalation, Policy
from sayso.core.events import HandoverDropped
from sayso.core.people import Place
from sayso.core.record import replace
from sayso.core.steps import OpenHandover
from sayso.core.text import clip
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import log
from sayso.runtime.steps.requests import NoApprover, approvers, ask
from sayso.tools.approval import approver_list

_PATIENCE = timedelta(minutes=30)
_SUMMARY_CHARS = 1_500


async def open_handover(journal: Journal, step: OpenHandover) -> None:
    asked = step.asked
    by = f"{asked.by.label} has handed this over." if asked.by else ""
    try:
        detail = clip(f"{by} {asked.summary}".strip(), _SUMMARY_CHARS)
        await ask(journal, step, "handover", await _policy(journal), detail=detail)
    except NoApprover as error:
        dropped = HandoverDropped(reason=str(error))
        await journal.decide(step, lambda _: [dropped])


async def _policy(journal: Journal) -> Policy:
    """Return who is asked. Unless the app says otherwise, a long wait brings in those who decide budgets."""
    thread, agent = journal.thread, journal.agent.definition
    if thread.place.is_fork:
        log.info("%s: it is not handed over, since a fork has no customer.", thread.id)
        raise NoApprover
    if (given := agent.handover_policy) is None or callable(given.by):
        log.warning("%s: it cannot be handed over, since %s has no `hand_to`.", thread.id, agent.name)
        raise NoApprover
    policy = given.policy(approvers(journal, approver_list(given.by)))
    further = approver_list(agent.escalate_to) or journal.runtime.approvers or policy.by
    escalation = policy.escalate or Escalation(after=min(_PATIENCE, policy.expires / 2), to=tuple(further))
    post_to = policy.post_to if policy.post_to and await _is_private(journal, policy.post_to) else None
    return replace(policy, escalate=escalation, post_to=post_to)


async def _is_private(journal: Journal, channel: str) -> bool:
    """Whether staff can talk in a channel unseen. If not, each of them gets the card in private."""
    thread, slack = journal.thread, journal.runtime.adapters.get(SLACK)
    if not isinstance(slack, RoomDirectory):
        return False
    room = await slack.room(Place(adapter=SLACK, channel=channel))
    if room is None or not is_room_id(room.channel):  # Without an id, nobody can say who reads it.
        log.warning("%s: the bot is not in %s, so it is not used. Add it with /invite.", thread.id, channel)
        return False
    authors = (heard.said.author for heard in thread.context.heard if thread.place.adapter == SLACK)
    guests = sorted({author.id for author in authors if author and not author.is_member})
    is_apart = room.channel != thread.place.channel and not await slack.is_shared(room)
    if is_apart and not (guests and await slack.readers(room, guests)):
        return True
    log.warning(
        "%s: the customer may read %s, so it is not used. Give `hand_to` another.", thread.id, channel
    )
    return False
