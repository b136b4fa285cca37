"""Find out who wrote a message or a response, and record whether it counts."""

from collections.abc import Sequence
from functools import partial

from sayso.agent import Agent
from sayso.core.approvals import rules
from sayso.core.events import (
    Admitted,
    AgentReplaced,
    Event,
    HumanResponse,
    MessageReceived,
    RunFailed,
    ToolFinished,
)
from sayso.core.inbox import admission
from sayso.core.people import DIRECT, Person
from sayso.core.steps import Admit, Step
from sayso.core.thread import Thread
from sayso.runtime.adapter import ChannelError
from sayso.runtime.journal import Journal
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps.invocation import problem_with_edit
from sayso.store.threads import family

_NOT_ALLOWED = "Sorry, I am not set up to work with you here."


async def admit(journal: Journal, step: Admit) -> None:
    event = step.event
    if isinstance(event, HumanResponse):
        await _admit_response(journal, step, event)
        return
    try:
        admitted = await _admit_message(journal, event)
    except ChannelError:
        if event.intent != "stop" or not (event.via or admission.known_author(journal.thread, event)):
            raise
        admitted = admission.without_look_up(journal.thread, event)  # No outage may hold up a stop.
    await journal.decide(step, lambda _: [admitted])


async def replace_agent(journal: Journal, step: Step) -> None:
    """Route a thread again whose agent is gone. A child's task fails, since no other agent was given it."""
    thread, bot = journal.thread, journal.runtime.bot
    event: Event = RunFailed(cause="errors", detail=f"The app no longer has {thread.agent}.")
    if not thread.parent:
        names = (
            await _aliases(journal, thread.audience.last_message)
            if bot.routes and thread.audience.last_message
            else ()
        )
        event = AgentReplaced(by=bot.agent_for(names).name)
        log.warning("%s: the app no longer has %s, so %s takes over.", thread.id, thread.agent, event.by)
    elif not thread.runs.active:  # Only an action in doubt is left, and a person settles that.
        event = ToolFinished(call=step.key[1], status="unknown_tool")
    await journal.decide(step, lambda _: [event])


async def _admit_response(journal: Journal, step: Admit, response: HumanResponse) -> None:
    asked = journal.thread.approvals.requests.get((response.request, response.revision))
    # Looking up groups is rate limited, and a late vote is told the outcome whoever cast it.
    by = asked.by if asked and (not asked.closure or response.decision == "reply") else ()
    admitted = await journal.runtime.adapter(response.reply_to.adapter).admit(journal.thread, response, by)

    problem = ""
    if response.decision == "edit" and not rules.refusal(journal.thread, response, admitted):
        problem = await problem_with_edit(journal, response)

    def judged(thread: Thread) -> list[Admitted]:
        return [admitted.model_copy(update={"refusal": rules.refusal(thread, response, admitted) or problem})]

    await journal.decide(step, judged)


async def _admit_message(journal: Journal, message: MessageReceived) -> Admitted:
    runtime, thread = journal.runtime, journal.thread
    bot = runtime.bot
    routed = bool(thread.parent or thread.agent in bot.agents or not bot.routes)
    agent = journal.agent.definition if routed else bot.agent_for(await _aliases(journal, message))
    admitted, welcome = await _introduce(journal, message, agent)
    if message.via and thread.audience.last_message is None and thread.place.adapter != DIRECT:
        # A trigger has started it in a channel, and only the channel knows who reads that.
        there = await runtime.adapter(thread.place.adapter).admit(thread, message, ())
        admitted = admitted.model_copy(update=there.model_dump(include={"exposed", "venue", "public"}))
    return admitted.model_copy(
        update={
            "agent": thread.agent if thread.parent else admitted.agent or agent.name,
            "answers": await _child_that_asked(journal, admitted.person) if message.intent == "ask" else "",
            "earlier": tuple(
                r.model_copy(update={"text": runtime.inbound_text(r.text)}) for r in admitted.earlier
            ),
            "attachments": admitted.attachments and runtime.inbound_files(admitted.attachments),
            "refusal": admitted.refusal
            or (await _over_rate(runtime, message, admitted.person) if welcome else _NOT_ALLOWED),
        }
    )


async def _child_that_asked(journal: Journal, person: Person) -> str:
    runtime = journal.runtime
    for child in journal.thread.calls.children:
        for thread in await runtime.retry_store(partial(family, runtime.store, child)):
            if any(asked.takes_typed_answer(person) for asked in thread.approvals.open):
                return thread.id
    return ""


async def _aliases(journal: Journal, message: MessageReceived) -> Sequence[str]:
    return await journal.runtime.adapter(journal.thread.place.adapter).aliases(journal.thread, message)


async def _introduce(journal: Journal, message: MessageReceived, agent: Agent) -> tuple[Admitted, bool]:
    """Who wrote it, and whether the agent works with them here."""
    adapter = journal.runtime.adapter(message.via or journal.thread.place.adapter)
    admitted = await adapter.admit(journal.thread, message, agent.allowed_people)
    # Whoever can see a card may ask about it.
    if not agent.allow or message.via or admitted.advising:
        return admitted, True
    if rules.is_named(admitted.person, admitted.roles, agent.allowed_people):
        return admitted, True
    channels = set(agent.allowed_channels)
    return admitted, bool(channels and channels & set(await _aliases(journal, message)))


async def works_with(journal: Journal, agent: Agent, person: Person) -> bool:
    """Going through another agent must be no way round `allow`."""
    last = journal.thread.audience.last_message
    if not agent.allow or last is None:
        return True
    as_theirs = last.model_copy(update={"author": person, "attachments": ()})
    _, welcome = await _introduce(journal, as_theirs, agent)
    return welcome


async def _over_rate(runtime: Runtime, message: MessageReceived, person: Person) -> str:
    if message.intent != "ask" or message.via:
        return ""
    if await runtime.retry_store(partial(runtime.is_over_rate, person.account, message.id, message.at)):
        limit = runtime.limits.messages_per_minute
        return f"I have not read that: the limit is {limit} messages a minute. Send it again shortly."
    return ""
