"""Claim a model call, make it, and record the reply."""

import asyncio
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sayso.core.context.transcript import entries, images
from sayso.core.events import Event, ModelStarted, RunFailed, Trimmed
from sayso.core.steps import CallModel
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.models.protocol import Model, ModelError, Reply, Request
from sayso.pipeline import Pipeline
from sayso.runtime.journal import Journal, Unwanted
from sayso.runtime.steps import budget, hooks
from sayso.runtime.steps.compaction import Fitter
from sayso.runtime.steps.failure import record_failure
from sayso.runtime.steps.pipeline import choose_stage
from sayso.runtime.steps.replies import events_for
from sayso.store import files


async def call_model(journal: Journal, step: CallModel) -> None:
    runtime, agent = journal.runtime, journal.agent
    if why := _cannot_go_on(journal):
        await journal.decide(step, lambda _: [RunFailed(cause="errors", detail=why)])
        return
    if await budget.is_halted(journal, step):
        return
    if isinstance(agent.definition, Pipeline):
        await choose_stage(journal, step, agent.definition)
        return
    model = runtime.fallback.choose(agent.model, runtime.now())
    claimed = await _claim(journal, step, model)
    if claimed is None:
        return
    started, request = claimed
    try:
        asking = _reply(journal, model, _streamed(journal, step, started, request))
        reply = await journal.only_while(lambda thread: thread.model_claim == started.id, asking)
        # Before the reply is stored, for after that nobody would count it.
        await budget.count(journal, step.run, started.id, reply.usage)
        events = await events_for(journal, step.run, started, reply)
    except Unwanted:
        raise
    except Exception as error:
        await record_failure(journal, step, error, attempt=started.id)
    else:
        await journal.record(*events)


def _cannot_go_on(journal: Journal) -> str:
    thread = journal.thread
    if thread.stage and not thread.parent:
        return "A copy of a pipeline cannot go on: fork the thread that called it."
    return ""


async def _claim(journal: Journal, step: CallModel, model: Model) -> tuple[ModelStarted, Request] | None:
    """None if something else had to be recorded first. The step then comes round again."""
    runtime, agent, builder = journal.runtime, journal.agent, journal.agent.request_builder(model)
    await runtime.retry_store(lambda: builder.keep_in(runtime.store))
    await runtime.retry_store(lambda: files.load_images(runtime.store, journal.thread, journal.images))

    def has_images(thread: Thread) -> bool:
        return all(file.key in journal.images for file in images(entries(thread)))

    if not hooks.is_prepared(journal, journal.thread) and has_images(journal.thread):
        ran = await journal.only_while(
            lambda t: t.active_run is not None, hooks.prepare(journal, step.run, builder)
        )
        await journal.decide(step, lambda _: ran)
        return None
    requests: list[Request] = []

    def claim(thread: Thread) -> Sequence[Event]:
        if not (has_images(thread) and hooks.is_prepared(journal, thread)):
            return []
        request = builder.request(thread, journal.images)
        fitter = Fitter(
            builder, journal.images, min(agent.context_tokens, thread.window or agent.context_tokens)
        )
        remedy = fitter.remedy(thread) if fitter.is_over(request.tokens) or thread.shrinking else None
        if isinstance(remedy, Trimmed):
            return [remedy]
        requests.append(builder.request(thread, journal.images, remedy) if remedy else request)
        body, watched = digest(requests[-1].body), bool(agent.definition.hooks.after_turn)
        return [
            ModelStarted(
                seen=thread.seq, setup=builder.digest, body=body, summarising=remedy, watched=watched
            )
        ]

    started = await journal.decide(step, claim)
    return (started, requests[-1]) if isinstance(started, ModelStarted) else None


def _streamed(journal: Journal, step: CallModel, started: ModelStarted, request: Request) -> Request:
    """Words are shown as they come, unless they may yet be held back."""
    agent = journal.agent.definition
    if (
        step.run.quiet
        or started.summarising
        or journal.thread.draft_policy
        or agent.output
        or agent.hooks.follow_up
    ):
        return request
    return replace(request, on_text=partial(journal.screen.words, started.id))


async def _reply(journal: Journal, model: Model, request: Request) -> Reply:
    runtime, seconds = journal.runtime, journal.runtime.limits.model_timeout
    try:
        async with asyncio.timeout(seconds):
            return await model.reply(request)
    except TimeoutError:
        failure = ModelError("timeout", f"The model took longer than SAYSO_MODEL_TIMEOUT ({seconds:g} s).")
    except ModelError as error:
        failure = error
    if failure.fault == "refused" and any(message.images for message in request.messages):
        raise ModelError("images", f"{failure} It may not read images, so they are left out.")
    if failure.fault == "overflow":
        failure.window = request.tokens * 4 // 5
    is_down = failure.fault in ("outage", "timeout")
    if is_down and runtime.fallback.failed(journal.agent.model, model, runtime.now()):
        failure.retry_after = None
    raise failure
