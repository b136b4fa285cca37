"""A pipeline's turn, which takes the place of a model call: choose the next stage, or end the run."""

import asyncio
import json
from contextlib import suppress
from typing import Any

from sayso.core.calls.rollback import next_to_undo
from sayso.core.calls.state import Call
from sayso.core.context.messages import ToolCall, call_id
from sayso.core.events import Event, RollbackStarted, RunFailed, StageChosen
from sayso.core.steps import CallModel
from sayso.core.thread import Thread
from sayso.pipeline import Pipeline
from sayso.runtime.journal import Journal
from sayso.runtime.redact import describe_error
from sayso.runtime.runtime import log
from sayso.runtime.steps import budget
from sayso.runtime.steps.hooks import context_of
from sayso.tools import user_code


async def choose_stage(journal: Journal, step: CallModel, pipeline: Pipeline) -> None:
    calls = journal.thread.calls.by_id.values()
    done = [call for call in calls if not call.undoes]
    report = journal.agent.render(
        "stages", task="", inputs={}, calls=[call for call in calls if call.outcome]
    )

    async def fail(why: str = "") -> None:
        """Fail the run or, the first time round, start its rollback."""
        event: Event = RunFailed(cause="stage", detail=f"{report}\n{why}" if why else report)
        if pipeline.undo and not journal.thread.runs.rollback and next_to_undo(journal.thread):
            event = RollbackStarted(reason=why)
        await journal.decide(step, lambda _: [event])

    if rollback := journal.thread.runs.rollback:
        await fail(rollback.reason)
        return
    try:
        name = await _next(journal, step, pipeline, done) if done else pipeline.tool_names[0]
    except Exception as error:
        log.warning("%s: the `next` of %s raised.", journal.thread.id, pipeline.name, exc_info=error)
        why = "" if journal.thread.audience.exposed else describe_error(error, journal.runtime.redact)
        await fail(why)
        return
    if name is None and not done[-1].worked:  # Failing spends nothing, so no budget holds up a rollback.
        await fail()
        return
    if await budget.blocks_run(journal, step):
        return

    def chosen(thread: Thread) -> list[Event]:
        if name is None:
            return [StageChosen(text=report)]
        arguments = json.dumps(_arguments(journal, pipeline, name, done))
        call = ToolCall(id=call_id(thread.seq, 0), name=name, arguments=arguments)
        return [StageChosen(call=call, read_only=journal.agent.tools[name].read_only)]

    await journal.decide(step, chosen)


async def _next(journal: Journal, step: CallModel, pipeline: Pipeline, done: list[Call]) -> str | None:
    """Return the name of the next stage, or None at the end."""
    names, last, ok = pipeline.tool_names, done[-1].proposal.name, done[-1].worked
    if pipeline.next is None:
        # Not by position, for a deployment may have changed the order during a wait.
        return next((name for name in names if name not in _results(done)), None) if ok else None
    values = {"stage": last, "ok": ok, "results": _results(done), "ctx": context_of(journal, step.run)}
    async with asyncio.timeout(journal.runtime.limits.tool_timeout):
        name: str | None = await user_code.call(pipeline.next, values)
    if name is not None and name not in names:
        raise ValueError(f"`next` gave {name!r}, which is none of: {', '.join(names)}.")
    return name


def _arguments(journal: Journal, pipeline: Pipeline, stage: str, done: list[Call]) -> dict[str, Any]:
    """Build a stage's arguments from the pipeline's inputs and the results of earlier stages."""
    assert journal.thread.parent is not None
    inputs, results = dict(journal.thread.parent.assignment.inputs), dict[str, str]()
    for call in done:
        assert call.outcome is not None
        if call.edits and call.action:  # What an approver has changed holds for the later stages too.
            inputs |= call.action.inputs
            results = {name: text for name, text in results.items() if name not in call.action.inputs}
        if call.outcome.status != "confirmed":  # Then its result was lost.
            results[call.proposal.name] = call.outcome.text
    if any(helper.name == stage and helper.takes_messages for helper in pipeline.helpers):
        task = inputs.pop("task", "")
        return {"task": journal.agent.render("stages", task=task, inputs=inputs, calls=done)}
    arguments = {}
    for name, schema in journal.agent.tools[stage].parameters.schema["properties"].items():
        if name in results:
            arguments[name] = results[name]
            with suppress(ValueError):
                arguments[name] = (
                    results[name] if schema.get("type") == "string" else json.loads(results[name])
                )
        elif name in inputs:
            arguments[name] = inputs[name]
    return arguments


def _results(done: list[Call]) -> dict[str, str]:
    return {call.proposal.name: call.outcome.text for call in done if call.outcome}
