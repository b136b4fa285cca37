"""Turn a model's reply into the events that record it."""

import json
import re
from functools import partial
from typing import Any

from pydantic import BaseModel, ValidationError

from sayso.core.context.messages import ToolCall
from sayso.core.events import Event, ModelReplied, ModelStarted, Summarised
from sayso.core.text import clip
from sayso.core.thread import Run
from sayso.models.protocol import Reply
from sayso.runtime.journal import Journal
from sayso.runtime.redact import secrets_in
from sayso.runtime.steps.hooks import context_of, run_hooks
from sayso.tools import secrecy
from sayso.tools.parameters import explain

_FENCED = re.compile(r"```(?:json)?(.*)```", re.DOTALL)


def call_id(seen: int, index: int) -> str:
    """Exactly nine letters and digits, which is all that the strictest provider takes."""
    return f"c{seen:05x}{index:03x}"


async def events_for(journal: Journal, run: Run, started: ModelStarted, reply: Reply) -> list[Event]:
    if started.summarising:
        text = clip(reply.text, started.summarising.chars // 8)
        return [Summarised(attempt=started.id, text=text, usage=reply.usage)]
    tools, most = journal.agent.tools, journal.runtime.limits.calls_per_reply
    written: list[tuple[str, str]] = []
    for name, arguments in reply.calls[:most]:
        written.append((name, await _without_secrets(journal, name, arguments, written)))
    calls = tuple(
        ToolCall(id=call_id(started.seen, index), name=name, arguments=arguments)
        for index, (name, arguments) in enumerate(written)
    )
    left_out = len(reply.calls) - most
    replied = ModelReplied(
        attempt=started.id,
        text=reply.text,
        calls=calls,
        read_only=tuple(call.id for call in calls if call.name not in tools or tools[call.name].read_only),
        # It may hold calls that were left out, or spell out a secret that has just been taken out of one.
        replay=reply.replay if tuple(written) == reply.calls else None,
        usage=reply.usage,
        cut_off=reply.cut_off,
        excess=journal.agent.render("excess_calls", most=most, left_out=left_out) if left_out > 0 else "",
    )
    is_final = reply.text.strip() and not (calls or run.quiet or journal.thread.is_waiting)
    return await _judged(journal, run, replied) if is_final else [replied]


async def _judged(journal: Journal, run: Run, replied: ModelReplied) -> list[Event]:
    if output := journal.agent.definition.output:
        replied = replied.model_copy(update=_read(output, replied.text))
    if replied.invalid:
        return [replied]
    ran = await run_hooks(journal, "follow_up", context_of(journal, run), str(run.id), answer=replied.text)
    wishes = "\n".join(hook.text or hook.name for hook in ran if hook.decision == "steer")
    return [replied.model_copy(update={"follow_up": wishes}), *ran]


def _read(output: type[BaseModel], text: str) -> dict[str, Any]:
    fenced = _FENCED.fullmatch(text.strip())
    try:
        return {"output": output.model_validate_json(fenced[1] if fenced else text).model_dump(mode="json")}
    except ValidationError as error:
        return {"invalid": explain(error, whole="answer")}


async def _without_secrets(
    journal: Journal, name: str, arguments: str, this_turn: list[tuple[str, str]]
) -> str:
    """A secret that the model has written out goes on the shelf, and a reference takes its place."""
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
    earlier = [*(call.proposal.arguments for call in thread.calls.values()), *(text for _, text in this_turn)]
    known = await runtime.retry_store(partial(secrets_in, runtime.store, thread, " ".join(earlier)))
    for key in plain:
        secret = str(values[key])
        values[key] = known.get(secret) or secrecy.new_reference()
        await runtime.retry_store(partial(runtime.store.shelve, thread.place.id, values[key], secret))
    return json.dumps(values) if plain else arguments
