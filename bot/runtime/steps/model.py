"""The model step: claim a model call, make it, and record the reply."""

import asyncio
import json
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from sayso.agent import Gateway
from sayso.core.context.messages import ToolCall, call_id
from sayso.core.context.transcript import as_read, entries, images
from sayso.core.events import Event, ModelReplied, ModelStarted, RunFailed, StageChosen, Summarised, Trimmed
from sayso.core.runs.state import Run
from sayso.core.steps import CallModel
from sayso.core.text import clip, digest
from sayso.core.thread import Thread
from sayso.models.protocol import ModelClient, ModelError, Reply, Request
from sayso.pipeline import Pipeline
from sayso.runtime.clock import time_to_tell
from sayso.runtime.journal import Journal, WorkCancelled
from sayso.runtime.redact import secrets_in
from sayso.runtime.steps import budget, hooks
from sayso.runtime.steps.compaction import Compactor
from sayso.runtime.steps.pipeline import choose_stage
from sayso.runtime.stuck import record_failure
from sayso.store import files
from sayso.store.catalogue import SECRETS
from sayso.tools import secrecy
from sayso.tools.arguments.parameters import explain
from sayso.tools.arguments.stringified import mended

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)
_ONLY_A_GATEWAY = "I only bring other programs' requests to people, so I cannot help with that."


async def call_model(journal: Journal, step: CallModel) -> None:
    runtime, agent = journal.runtime, journal.agent
    if journal.thread.runs.stage and not journal.thread.parent:
        why = "A copy of a pipeline cannot go on: fork the thread that called it."
        await journal.decide(step, lambda _: [RunFailed(cause="errors", detail=why)])
        return
    if isinstance(agent.definition, Pipeline):
        await choose_stage(journal, step, agent.definition)
        return
    if isinstance(agent.definition, Gateway):
        await journal.decide(step, lambda _: [StageChosen(text=_ONLY_A_GATEWAY)])
        return
    if await budget.blocks_run(journal, step):
        return
    model = runtime.fallback.choose(agent.model, runtime.now())
    claimed = await _claim(journal, step, model)
    if claimed is None:
        return
    started, request = claimed
    try:
        asking = _reply(journal, model, _with_streaming(journal, step, started, request))
        reply = await journal.only_while(lambda thread: thread.model.claim == started.id, asking)
        # Before the reply is stored, for after that nobody would count it.
        await budget.count(journal, step.run, started.id, reply.usage)
        events = await _reply_events(journal, step.run, started, reply)
    except WorkCancelled:
        raise
    except Exception as error:
        await record_failure(journal, step, error, attempt=started.id)
    else:
        await journal.record(*events)


async def _claim(
    journal: Journal, step: CallModel, model: ModelClient
) -> tuple[ModelStarted, Request] | None:
    """Build the request, and claim the call with `model_started`.

    Returns None if something else had to be recorded first, such as a hook. The step then comes round again.
    """
    runtime, agent, builder = journal.runtime, journal.agent, journal.agent.request_builder(model)
    await runtime.retry_store(lambda: builder.save_setup(runtime.store))
    place_id, shown = journal.thread.place.id, images(entries(journal.thread))
    history = journal.thread.context.history
    await runtime.retry_store(lambda: files.load_images(runtime.store, place_id, shown, journal.images))
    for _ in builder.transcript.render_ahead(history, journal.images):
        await asyncio.sleep(0)

    def has_images(thread: Thread) -> bool:
        return all(file.key in journal.images for file in images(entries(thread)))

    if not hooks.is_prepared(journal, journal.thread) and has_images(journal.thread):
        ran = await journal.only_while(
            lambda t: t.runs.active is not None, hooks.prepare(journal, step.run, builder)
        )
        await journal.decide(step, lambda _: ran)
        return None
    requests: list[Request] = []

    def claim(thread: Thread) -> Sequence[Event]:
        if not (has_images(thread) and hooks.is_prepared(journal, thread)):
            return []
        now = time_to_tell(thread, runtime.now())
        request = builder.request(as_read(thread, now), journal.images)
        window = min(agent.context_tokens, thread.context.window or agent.context_tokens)
        compactor = Compactor(builder, journal.images, window)
        must_shrink = compactor.is_over(request.tokens) or thread.context.shrinking
        remedy = compactor.remedy(thread) if must_shrink else None
        if remedy is None and not step.run.steps:
            remedy = compactor.oldest_runs(thread, runtime.limits.context_runs)
        if isinstance(remedy, Trimmed):
            return [remedy]
        requests.append(builder.request(thread, journal.images, remedy) if remedy else request)
        body, watched = digest(requests[-1].body), bool(agent.hooks("after_turn"))
        return [
            ModelStarted(
                seen=thread.seq,
                setup=builder.digest,
                body=body,
                summarising=remedy,
                watched=watched,
                now=None if remedy else now,
            )
        ]

    started = await journal.decide(step, claim)
    return (started, requests[-1]) if isinstance(started, ModelStarted) else None


def _with_streaming(journal: Journal, step: CallModel, started: ModelStarted, request: Request) -> Request:
    """Make the request show its text as it arrives, unless that text may yet be held back."""
    if (
        step.run.quiet
        or started.summarising
        or journal.thread.audience.draft_policy
        or journal.agent.definition.output
        or journal.agent.hooks("follow_up")
    ):
        return request
    return replace(request, on_text=partial(journal.progress.model_wrote, started.id))


async def _reply(journal: Journal, model: ModelClient, request: Request) -> Reply:
    """Call the model within its timeout, and add to a failure what the next try needs to know."""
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
        failure.window = max(int(request.tokens * failure.share), 1)
    is_down = failure.fault in ("outage", "timeout")
    if is_down and runtime.fallback.failed(journal.agent.model, model, runtime.now()):
        failure.retry_after = None
    raise failure


async def _reply_events(journal: Journal, run: Run, started: ModelStarted, reply: Reply) -> list[Event]:
    """Turn the model's reply into the events that record it."""
    if started.summarising:
        text = clip(reply.text, started.summarising.chars // 8)
        return [Summarised(attempt=started.id, text=text, usage=reply.usage)]
    tools, most = journal.agent.tools, journal.runtime.limits.calls_per_reply
    if reply.call_as_text:
        return [_call_as_text(journal, started, reply)]
    proposed = [
        (name, mended(arguments, tools[name].parameters.schema) if name in tools else arguments)
        for name, arguments in reply.calls[:most]
    ]
    written: list[tuple[str, str]] = []
    for name, arguments in proposed:
        written.append((name, await _without_secrets(journal, name, arguments, written)))
    calls = tuple(
        ToolCall(id=call_id(started.seen, index), name=name, arguments=arguments)
        for index, (name, arguments) in enumerate(written)
    )
    left_out = len(reply.calls) - most
    stops = journal.agent.definition.stop_on_failure and len(calls) > 1
    # A misspelt tool may have been meant as the side effect that the later ones rely on.
    reads = (call for call in calls if (tools[call.name].read_only if call.name in tools else not stops))
    replied = ModelReplied(
        attempt=started.id,
        text=reply.text,
        calls=calls,
        read_only=tuple(call.id for call in reads),
        stop_on_failure=stops,
        # It may hold calls that were left out, or spell out a secret that has just been taken out of one.
        replay=reply.replay if written == proposed and left_out <= 0 else None,
        usage=reply.usage,
        cut_off=reply.cut_off,
        excess=journal.agent.render("excess_calls", most=most, left_out=left_out) if left_out > 0 else "",
    )
    is_final = reply.text.strip() and not (calls or run.quiet or journal.thread.is_waiting)
    return await _check_answer(journal, run, replied) if is_final else [replied]


def _call_as_text(journal: Journal, started: ModelStarted, reply: Reply) -> ModelReplied:
    """Send back a reply whose tool call is only text. The call is not kept, for it may spell out a secret."""
    return ModelReplied(
        attempt=started.id,
        text=f"{reply.text}[a tool call, written as text]",
        usage=reply.usage,
        invalid="the model wrote a tool call as text. Check that its server is set up to parse tool calls",
        follow_up=journal.agent.render("call_as_text"),
    )


async def _check_answer(journal: Journal, run: Run, replied: ModelReplied) -> list[Event]:
    """Check a final answer against the agent's `output` model and its `follow_up` hooks."""
    if output := journal.agent.definition.output:
        replied = replied.model_copy(update=_parse_output(output, replied.text))
    if replied.invalid:
        return [replied]
    ctx = hooks.context_of(journal, run)
    ran = await hooks.run_hooks(journal, "follow_up", ctx, str(run.id), answer=replied.text)
    wishes = "\n".join(hook.text or hook.name for hook in ran if hook.decision == "steer")
    return [replied.model_copy(update={"follow_up": wishes}), *ran]


def _parse_output(output: type[BaseModel], text: str) -> dict[str, Any]:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        return {"output": output.model_validate_json(fenced[1] if fenced else text).model_dump(mode="json")}
    except ValidationError as error:
        return {"invalid": explain(error, whole="answer")}


async def _without_secrets(
    journal: Journal, name: str, arguments: str, this_turn: list[tuple[str, str]]
) -> str:
    """Store each secret that the model wrote in a call's arguments, and put a reference in its place."""
    tool, runtime, thread = journal.agent.tools.get(name), journal.runtime, journal.thread
    if tool is None or not tool.secrets:
        return arguments
    try:
        values = dict(json.loads(arguments))
    except (ValueError, TypeError, RecursionError):
        return "{}"
    plain = [
        key for key in tool.secrets if values.get(key) is not None and not secrecy.is_reference(values[key])
    ]
    # The same secret gets the same reference, or a repeated call would not be known for one.
    earlier = [
        *(call.proposal.arguments for call in thread.calls.by_id.values()),
        *(text for _, text in this_turn),
    ]
    known = await runtime.retry_store(partial(secrets_in, runtime.store, thread, " ".join(earlier)))
    for key in plain:
        secret = str(values[key])
        values[key] = known.get(secret) or secrecy.new_reference()
        entry = SECRETS.at(thread.place.id, values[key])
        await runtime.retry_store(partial(entry.put, runtime.store, secret))
    return json.dumps(values) if plain else arguments
