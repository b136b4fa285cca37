"""Find out who wrote a message and who can read its thread, and record whether it counts."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

from sayso.agent import Agent
from sayso.channels.protocol import Author, ChannelError, Earlier, History, UnderCard, Visibility, call
from sayso.core import events
from sayso.core.approvals import rules
from sayso.core.approvals.drawing import card
from sayso.core.context.transcript import STAFF, dialogue
from sayso.core.events import Admitted, MessageReceived, Remark
from sayso.core.inbox import admission
from sayso.core.people import Person
from sayso.core.steps import Admit, Step
from sayso.core.text import clip, digest
from sayso.core.thread import Thread
from sayso.runtime import provenance
from sayso.runtime.clock import local_time
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps import attachments
from sayso.store.catalogue import CardPointer
from sayso.store.threads import family, recent

_NOT_ALLOWED = "Sorry, I am not set up to work with you here."
_NOT_FOR_OUTSIDERS = "Sorry, I cannot discuss this with you."
_CARD_CHARS = 60_000
_STAFF = STAFF.model_copy(update={"is_member": True})
_BOT_TURNS = 5


async def admit_message(journal: Journal, step: Admit, event: MessageReceived) -> None:
    try:
        admitted = await _look_up(journal, event)
    except ChannelError:
        if event.intent != "stop" or not (event.via or admission.known_author(journal.thread, event)):
            raise
        admitted = admission.without_look_up(journal.thread, event)  # No outage may hold up a stop.
    if admitted.refusal:
        log.info(
            "%s: not reading %s from %s. %s", journal.thread.id, event.id, event.author.id, admitted.refusal
        )
    await journal.decide(step, lambda _: [admitted])


async def replace_agent(journal: Journal, step: Step) -> None:
    """Route a thread again whose agent is gone. A child's task fails, since no other agent was given it."""
    thread, bot = journal.thread, journal.runtime.bot
    event: events.Event = events.RunFailed(cause="errors", detail=f"The app no longer has {thread.agent}.")
    if not (thread.parent or thread.program):
        last = thread.audience.last_message
        names = await _aliases(journal, last) if bot.routes and last else ()
        event = events.AgentReplaced(by=bot.agent_for(names).name)
        log.warning("%s: the app no longer has %s, so %s takes over.", thread.id, thread.agent, event.by)
    elif thread.program or not thread.runs.active:  # A child that has ended has only an action in doubt left.
        event = events.ToolFinished(call=step.key[1], status="unknown_tool")
    await journal.decide(step, lambda _: [event])


async def _look_up(journal: Journal, message: MessageReceived) -> Admitted:
    runtime, thread = journal.runtime, journal.thread
    bot = runtime.bot
    routed = bool(thread.parent or thread.program or thread.agent in bot.agents or not bot.routes)
    agent = journal.agent.definition if routed else bot.agent_for(await _aliases(journal, message))
    author, welcome = await _identify(journal, message, agent)
    if (as_a_bot := _as_a_bot(thread, author)) == "unanswered":
        message = message.model_copy(update={"intent": "aside"})
    person, audience = author.person, await _audience(journal, message)
    under, about = UnderCard.of(message), None
    if under and person.is_member:  # The card's own thread is only read, and is told nothing.
        about = await runtime.retry_store(partial(recent, runtime.store, under.card.thread))
    earlier = await _earlier(journal, message, under, about)
    refusal = _NOT_FOR_OUTSIDERS if under and not person.is_member else author.refusal
    refusal = refusal or (await _over_rate(runtime, message, person) if welcome else _NOT_ALLOWED)
    files, remarks = None, [remark.model_copy(update={"file_ids": ()}) for remark in earlier.remarks]
    if not refusal:  # Whoever is refused cannot have a document parsed.
        files = await attachments.of_message(journal, message)
        remarks = await attachments.of_remarks(journal, message, earlier.remarks)
    chosen = about.agent if about and not about.program else message.origin.get("agent")
    return Admitted(
        of=message.seq,
        bot=as_a_bot,
        person=person,
        roles=author.roles,
        agent=thread.agent if thread.parent or thread.program else chosen or agent.name,
        answers=await _child_that_asked(journal, person) if message.intent == "ask" else "",
        advising=about is not None,
        may_self_approve=author.may_self_approve,
        **vars(replace(audience, exposed=audience.exposed or earlier.has_outsider)),
        earlier=tuple(map(runtime.inbound_remark, remarks)),
        attachments=files,
        local=local_time(message.at, message.timezone, author.timezone, thread.context.timezone),
        refusal=refusal,
    )


def _as_a_bot(thread: Thread, author: Author) -> Literal["", "answered", "unanswered"]:
    """Decide whether another bot is answered, so that two of them cannot keep each other going."""
    if not author.is_bot:
        return ""
    if not author.unanswered and thread.audience.bot_turns >= _BOT_TURNS:
        log.warning("%s: not answering the bot %s again until a person writes.", thread.id, author.person.id)
        return "unanswered"
    return "unanswered" if author.unanswered else "answered"


async def _audience(journal: Journal, message: MessageReceived) -> Visibility:
    """Ask the thread's channel who can read it. A program's message changes that only if it is the first."""
    thread = journal.thread
    if message.via and thread.audience.last_message is not None:
        return Visibility()
    return await journal.runtime.directory(thread.place.adapter, thread).audience(thread.place, message)


async def _earlier(
    journal: Journal, message: MessageReceived, under: UnderCard | None, about: Thread | None
) -> Earlier:
    """Return what came before a thread's first message: in its channel, or on the card that it is `about`."""
    thread = journal.thread
    if about and under and under.is_handover:
        return Earlier(await _handover_remarks(journal, under.card, about) if message.intent == "ask" else ())
    if thread.context.history or thread.context.unread or message.via:
        return Earlier()
    if under:
        is_marked = bool(about and await provenance.marks(journal.runtime, about))
        return Earlier(_as_remarks(about, under.card.request, is_marked=is_marked) if about else ())
    adapter = journal.runtime.adapter(thread.place.adapter)
    if not isinstance(adapter, History):
        return Earlier()
    earlier = await call(adapter, adapter.earlier(thread.place, message))
    return earlier._replace(remarks=await provenance.with_marks(journal.runtime, earlier.remarks))


async def _handover_remarks(journal: Journal, pointer: CardPointer, about: Thread) -> tuple[Remark, ...]:
    """Return what the thread under a hand-over's card has yet to hear of that conversation."""
    asked = about.approvals.requests.get((pointer.request, pointer.revision))
    if asked is None:
        return ()
    is_marked = bool(await provenance.marks(journal.runtime, about))
    told = f"{journal.agent.render('handover', kind='desk')}\n\n{asked.request.detail}"
    # The card stops at the hand-back, and so do its readers.
    said = [(_STAFF if by == STAFF else by, text) for by, text in ([] if asked.closure else dialogue(about))]
    remarks = (
        Remark(
            author=by, text=text, id=digest(f"{index} {text}"), own_words="", untrusted=is_marked and not by
        )
        for index, (by, text) in enumerate([(None, told), *said])
    )
    known = {heard.said.id for heard in journal.thread.context.heard}
    return tuple(remark for remark in remarks if remark.id not in known)


def _as_remarks(source: Thread, request_id: str, *, is_marked: bool) -> tuple[Remark, ...]:
    """Return what a request's latest card shows, and no more: its readers may not be in its thread."""
    keys = [key for key in source.approvals.requests if key[0] == request_id]
    if not keys:
        return ()
    shown = card(source, max(keys))
    action = shown.request.action
    said = [text for _, text in shown.conversation] if shown.relayed else [shown.quote]
    lines = [shown.title, action.tool if action else "", *map(": ".join, shown.arguments), shown.explanation]
    own_words = "" if is_marked or source.audience.outsider else None  # Others' words may be among them.
    asked = Remark(author=shown.requester, text=clip("\n\n".join(said), _CARD_CHARS), own_words=own_words)
    told = clip("\n".join(filter(None, [*lines, shown.outcome])), _CARD_CHARS)
    # A preview is a tool's output, and nothing says whose words it holds.
    return asked, Remark(text=told, own_words="" if action and action.preview else None, untrusted=is_marked)


async def _child_that_asked(journal: Journal, person: Person) -> str:
    runtime = journal.runtime
    for child in journal.thread.calls.children:
        for thread in await runtime.retry_store(partial(family, runtime.store, child)):
            if any(asked.takes_typed_answer(person) for asked in thread.approvals.open):
                return thread.id
    return ""


async def _aliases(journal: Journal, message: MessageReceived) -> Sequence[str]:
    thread = journal.thread
    return await journal.runtime.directory(thread.place.adapter, thread).aliases(thread.place, message)


async def _identify(journal: Journal, message: MessageReceived, agent: Agent) -> tuple[Author, bool]:
    """Return who wrote a message, and whether the agent works with them here."""
    directory = journal.runtime.directory(message.via or journal.thread.place.adapter, journal.thread)
    author = await directory.identify(message, agent.allowed_people)
    # A member who can see a card may ask about it.
    if not agent.allow or message.via or (UnderCard.of(message) and author.person.is_member):
        return author, True
    if rules.is_named(author.person, author.roles, agent.allowed_people):
        return author, True
    channels = set(agent.allowed_channels)
    return author, bool(channels and channels & set(await _aliases(journal, message)))


async def works_with(journal: Journal, agent: Agent, person: Person) -> bool:
    """Return whether `allow` admits this person here, so that another agent is no way round it."""
    last = journal.thread.audience.last_message
    if not agent.allow or last is None:
        return True
    _, welcome = await _identify(journal, last.model_copy(update={"author": person}), agent)
    return welcome


async def _over_rate(runtime: Runtime, message: MessageReceived, person: Person) -> str:
    if message.intent != "ask" or message.via:
        return ""
    if await runtime.retry_store(partial(runtime.is_over_rate, person.account, message.id, message.at)):
        limit = runtime.limits.messages_per_minute
        return f"I have not read that: the limit is {limit} messages a minute. Send it again shortly."
    return ""
