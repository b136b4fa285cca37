"""A call bound to its tool, its validated arguments and its context: the one door into a user's code."""

import asyncio
import json
import traceback
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from pydantic import SecretStr
from pydantic_core import to_json

from sayso.core import clearance
from sayso.core.calls import Call
from sayso.core.events import HumanResponse, Status
from sayso.core.requests import Action
from sayso.core.text import clip, digest
from sayso.runtime.adapter import ChannelError
from sayso.runtime.journal import Journal
from sayso.runtime.perform.failure import describe
from sayso.runtime.runtime import log
from sayso.tools import calling
from sayso.tools.approval import approver_list
from sayso.tools.context import Context, ToolError
from sayso.tools.parameters import InvalidArguments
from sayso.tools.secrecy import Hider, is_reference
from sayso.tools.tool import Tool


class Refused(Exception):
    """The call ends without running."""

    def __init__(self, status: Status, text: str = "") -> None:
        super().__init__(text)
        self.status: Status = status


@dataclass(frozen=True)
class Invocation:
    journal: Journal
    tool: Tool[..., Any]
    action: Action
    values: dict[str, Any]
    context: Context
    secrets: tuple[str, ...] = ()
    """What it was given in confidence, and must not echo."""

    @classmethod
    async def of(cls, journal: Journal, call: Call) -> Self:
        thread, tool = journal.thread, journal.staff.tools.get(call.proposal.name)
        if tool is None and call.action and journal.staff.is_incomplete:
            raise ChannelError(
                "not_sent", f"The server of {call.proposal.name} has not listed its tools yet."
            )
        if tool is None:
            raise Refused("unknown_tool")
        try:
            if call.edited is None:
                recorded = call.action.arguments if call.action else None
                values, plain = tool.parameters.validate(call.proposal.arguments, recorded=recorded)
            else:
                values, plain = tool.parameters.validate(json.dumps(call.edited))
        except InvalidArguments as error:
            raise Refused("invalid_arguments", str(error)) from None
        summary = tool.spec.description.partition("\n")[0]
        action = Action(tool=tool.name, summary=summary, arguments=plain, signature=tool.parameters.signature)
        # Repeating a call that was given up in doubt is another attempt at the same thing.
        original = call if tool.read_only else clearance.repeats_unknown(thread, call, action) or call
        context = Context(
            requester=call.requester,
            approvers=clearance.approved_by(thread, call),
            thread_id=thread.id,
            idempotency_key=digest(f"{original.model_attempt}:{original.id}"),
            deps=journal.runtime.equipment.deps,
            progress=partial(_show_progress, asyncio.get_running_loop(), journal, call.id),
        )
        secrets = {name: await _secret(journal, values[name]) for name in tool.secrets if values[name]}
        values |= {name: SecretStr(secret) for name, secret in secrets.items()}
        return cls(journal, tool, action, values, context, tuple(secrets.values()))

    @property
    def timeout(self) -> float:
        return self.tool.timeout or self.journal.runtime.limits.tool_timeout

    async def run(self) -> Any:
        name = self.tool.parameters.context_name
        return await calling.call(self.tool.function, self.values | ({name: self.context} if name else {}))

    async def consult(self, callback: Callable[..., Any]) -> Any:
        async with asyncio.timeout(self.timeout):
            # A copy, so that no callback can change what was approved.
            return await calling.call(callback, {**deepcopy(self.values), "ctx": self.context})

    async def insist(self, callback: Callable[..., Any], role: str, read: Callable[[Any], Any]) -> Any:
        """Consult a callback without whose answer the call cannot go on."""
        try:
            return read(await self.consult(callback))
        except ToolError as error:
            raise Refused("tool_error", self.as_text(str(error))) from None
        except Exception as error:
            raise Refused("exception", self.report(error, source=f"the `{role}`")) from None

    async def check(self) -> None:
        if self.tool.check:
            await self.insist(self.tool.check, "check", _must_pass)

    async def named_approvers(self) -> tuple[str, ...]:
        by = self.tool.approval.by if self.tool.approval else None
        return await self.insist(by, "by", _some_approvers) if callable(by) else approver_list(by)

    def as_text(self, result: Any) -> str:
        """Never raises: by now the action has happened, whatever it returned."""
        try:
            text = result if isinstance(result, str) else to_json(result, fallback=str).decode()
        except Exception:
            text = ascii(result)
        runtime = self.journal.runtime
        return "" if result is None else clip(self.redact(text), runtime.limits.stored_result_chars)

    def redact(self, text: str) -> str:
        return self.journal.runtime.redact(Hider(self.secrets)(text))

    def report(self, error: BaseException, *, source: str) -> str:
        """Give the operator the traceback, and return the one line that the model and the log may have."""
        trace = self.redact("".join(traceback.format_exception(error))).rstrip()
        log.warning("%s: %s of %s raised.\n%s", self.journal.thread.id, source, self.tool.name, trace)
        return describe(error, self.redact)


async def problem_with_edit(journal: Journal, response: HumanResponse) -> str:
    """A bad edit is turned away as it is admitted, so that it does not end a request that was fine."""
    request = journal.thread.requests[response.request, response.revision].request
    assert request.action is not None
    edited = replace(journal.thread.calls[request.call], edited=request.action.arguments | response.changes)
    try:
        await (await Invocation.of(journal, edited)).check()
    except Refused as error:
        return f"That edit was refused, so nothing has changed. {error}".strip()
    return ""


async def _secret(journal: Journal, given: SecretStr) -> str:
    reference, runtime = given.get_secret_value(), journal.runtime
    if not is_reference(reference):
        return reference  # The parameter's default.
    secret = await runtime.patiently(partial(runtime.store.fetch, journal.thread.place.id, reference))
    if secret is None:
        raise Refused("invalid_arguments", journal.staff.render("unknown_secret", reference=reference))
    return secret


def _show_progress(loop: asyncio.AbstractEventLoop, journal: Journal, call_id: str, text: str) -> None:
    """A tool that is not async calls this from its own thread."""
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(journal.screen.progress, call_id, journal.runtime.redact(str(text))[:250])


def _must_pass(answer: object) -> None:
    if answer is False:
        raise ToolError("Its check refused these arguments.")
    if answer not in (None, True):
        raise TypeError(
            f"A check returns nothing or a bool, not a {type(answer).__name__}: raise ToolError to refuse."
        )


def _some_approvers(answer: Any) -> tuple[str, ...]:
    """Falling back on the defaults could let the requester approve what was meant for someone stricter."""
    if not (named := approver_list(answer)):
        raise ValueError("It named no approver.")
    return named
