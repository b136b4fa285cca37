"""A call bound to its tool, its validated arguments and its context.

A tool's function and all its callbacks are run through this module.
"""

import asyncio
import json
import traceback
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self

from pydantic import SecretStr

from sayso.channels.protocol import ChannelError
from sayso.core.approvals.requests import Action, same_json
from sayso.core.approvals.rules import SAME_ARGUMENTS
from sayso.core.calls import rules
from sayso.core.calls.sign_in import account_holder
from sayso.core.calls.state import Call
from sayso.core.events import HumanResponse, Status
from sayso.core.people import Person
from sayso.core.provenance.trust import Provenance
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.journal import Journal
from sayso.runtime.provenance import provenance, readable_relatives
from sayso.runtime.redact import Excerpt, describe_error
from sayso.runtime.resolved_agent import ResolvedAgent
from sayso.runtime.runtime import Runtime, log
from sayso.runtime.steps import attachments
from sayso.store.catalogue import SECRETS
from sayso.tools import titles, user_code
from sayso.tools.approval import Approval, approver_list
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.context import Context, ToolError
from sayso.tools.jobs import JobContext
from sayso.tools.results import Result, ResultReader
from sayso.tools.secrecy import SecretMasker, is_reference, references_in
from sayso.tools.sign_in import ACTING_FOR
from sayso.tools.tool import Tool

_TRACEBACK_CHARS = 100_000
_PROGRESS_CHARS = 250


class Refused(Exception):
    """The call ends without running. `status` and the message become its result."""

    def __init__(self, status: Status, text: str = "") -> None:
        super().__init__(text)
        self.status: Status = status


@dataclass(frozen=True)
class Invocation:
    """A validated call, ready to be checked, previewed and run."""

    journal: Journal
    tool: Tool[..., Any]
    action: Action
    values: dict[str, Any]
    context: Context
    secrets: tuple[str, ...] = ()
    """Secret arguments, which are redacted from the tool's result."""
    _relatives: list[list[Thread] | None] = field(default_factory=list)
    """What `relatives` found, so that one review reads those logs once."""
    acting_for: Person | None = None
    """Whose account it uses, if its tool signs in."""

    @classmethod
    async def of(cls, journal: Journal, call: Call) -> Self:
        """Find the call's tool, validate its arguments and fetch its secrets, or raise `Refused`."""
        found = await (
            cls._of_undo(journal, call) if call.undoes else cls._of_call(journal, journal.agent, call)
        )
        if not found.tool.sign_in:
            return found
        person = account_holder(journal.thread, call)
        return replace(found, acting_for=person).showing(runs_as=person.label)

    @classmethod
    async def _of_call(
        cls, journal: Journal, agent: ResolvedAgent, call: Call, *, is_past: bool = False
    ) -> Self:
        thread, tool = journal.thread, agent.tools.get(call.proposal.name)
        if tool is None and (call.action or thread.program) and agent.is_incomplete:
            raise ChannelError(
                "not_sent", f"The server of {call.proposal.name} has not listed its tools yet."
            )
        if tool is None:
            raise Refused("unknown_tool")
        try:
            values, action = _validated(tool, call, journal.runtime.redact, lenient=bool(thread.runs.stage))
        except InvalidArguments as error:
            if not (is_past and call.action):
                raise Refused("invalid_arguments", str(error)) from None
            # Time or a deployment can make old input invalid, and the undo is owed all the same.
            references = {name: SecretStr(call.given[name]) for name in tool.secrets if call.given.get(name)}
            values, action = (
                deepcopy(call.action.arguments) | dict.fromkeys(tool.secrets) | references,
                call.action,
            )
        # Repeating a call that was given up in doubt is another attempt at the same thing.
        original = call if tool.read_only else rules.repeats_unknown(thread, call, action) or call
        secrets = {name: await _secret(journal, values[name]) for name in tool.secrets if values[name]}
        values |= {name: SecretStr(secret) for name, secret in secrets.items()}
        bound = (value.get_secret_value() for value in tool.bound.values() if isinstance(value, SecretStr))
        hidden = (*secrets.values(), *bound)
        context = Context(
            requester=call.requester,
            approvers=rules.approved_by(thread, call),
            thread_id=thread.id,
            idempotency_key=digest(f"{original.model_attempt}:{original.id}"),
            deps=journal.runtime.resources.deps,
            # A file that is shared while the call waits cannot take the place of the one that was approved.
            files=attachments.shared(journal, until=call.seen),
            progress=partial(_show_progress, asyncio.get_running_loop(), journal, call.id, hidden),
        )
        if tool.follower:
            same = (
                each for each in reversed([*thread.calls.by_id.values()]) if each.proposal.name == tool.name
            )
            exchange, job = (
                next((each.context for each in same if each.context), ""),
                call.job or original.job,
            )
            context = JobContext(**vars(context), context=exchange, earlier_job=job.id if job else "")
        return cls(journal, tool, action, values, context, hidden)

    @classmethod
    async def _of_undo(cls, journal: Journal, call: Call) -> Self:
        """Bind an undo to the arguments and the result of the call that it takes back."""
        assert call.action is not None
        original = journal.thread.calls.by_id[call.undoes]
        gone = Refused("unknown_tool", f"The app no longer has {original.proposal.name} with an undo.")
        try:
            done = await cls._of_call(journal, owner(journal.runtime, original), original, is_past=True)
        except Refused as error:
            raise gone if error.status == "unknown_tool" else error from None
        if done.tool.undo is None:
            raise gone
        result, revealed = await _with_secrets(journal, original.result)
        hidden = (*done.secrets, *revealed)
        context = replace(
            done.context,
            requester=call.requester,
            approvers=rules.approved_by(journal.thread, call if call.cause == "person" else original),
            idempotency_key=digest(f"{call.model_attempt}:{call.id}"),
            progress=partial(_show_progress, asyncio.get_running_loop(), journal, call.id, hidden),
        )
        values = {**done.tool.bound, **done.values, "result": result}
        action = call.action.model_copy(update={"arguments": done.action.arguments})
        return cls(journal, journal.runtime.bot.wrapped(done.tool.undoer()), action, values, context, hidden)

    @property
    def timeout(self) -> float:
        return self.tool.timeout or self.journal.runtime.limits.tool_timeout

    @property
    def descriptions(self) -> dict[str, str]:
        return titles.descriptions(self.tool.spec.parameters, self.action.arguments)

    @cached_property
    def excerpt(self) -> Excerpt:
        return self.journal.runtime.result_excerpt(self.secrets)

    async def relatives(self) -> list[Thread] | None:
        """Return the other threads of its conversation, or None if one of their logs is damaged."""
        if not self._relatives:
            self._relatives.append(await readable_relatives(self.journal.runtime, self.journal.thread))
        return self._relatives[0]

    def with_relatives(self, known: list[Thread] | None) -> Self:
        return replace(self, _relatives=[known])

    async def provenance(self) -> Provenance:
        others = await self.relatives() or ()
        return provenance(self.journal.runtime, self.journal.thread, others)

    async def run(self) -> Any:
        """Run the tool, and return a `Result`, a `Pending` or a `Report`."""
        name = self.tool.context_name
        values = self.values | ({name: self.context} if name else {})
        reader = ResultReader(self.excerpt.reads, exhaust=not self.tool.read_only)
        acting = ACTING_FOR.set(self.acting_for)
        try:
            return await user_code.call(self.tool.function, values, reader)
        finally:
            ACTING_FOR.reset(acting)

    async def read(self, value: Any) -> Result:
        """Read a value as if the tool had returned it, such as the result from `reconcile`."""
        async with asyncio.timeout(self.timeout):
            result: Result = await ResultReader(self.excerpt.reads).read_in_loop(value)
        return result

    async def run_callback(self, callback: Callable[..., Any], reader: ResultReader | None = None) -> Any:
        """Run one of the tool's callbacks on the call's arguments, within the tool's timeout."""
        async with asyncio.timeout(self.timeout):
            # A copy, so that no callback can change what was approved.
            values = {**self.tool.bound, **deepcopy(self.values), "ctx": self.context}
            return await user_code.call(callback, values, reader)

    async def _require(
        self,
        callback: Callable[..., Any],
        role: str,
        read: Callable[[Any], Any],
        reader: ResultReader | None = None,
    ) -> Any:
        """Run a callback whose answer the call needs. If it fails, raise `Refused`."""
        try:
            return read(await self.run_callback(callback, reader))
        except ToolError as error:
            raise Refused("tool_error", self.excerpt(str(error))) from None
        except Exception as error:
            raise Refused("exception", self.log_error(error, source=f"the `{role}`")) from None

    async def preview(self, callback: Callable[..., Any]) -> str:
        # A new reference each time would make it look changed.
        reader = ResultReader(self.excerpt.reads, refer=False)
        text: str = await self._require(
            callback, "preview", lambda result: self.excerpt(result.text, is_whole=result.is_whole), reader
        )
        return text

    async def title(self) -> str:
        """Return the call's title. If that fails, the card is still whole without one."""
        if self.tool.title is None:
            return self.journal.thread.program.title if self.journal.thread.program else ""
        try:
            title = str(await self.run_callback(titles.as_callback(self.tool.title)) or "")
        except Exception as error:
            self.log_error(error, source="the `title`")
            return ""
        return titles.one_line(self.excerpt(title), titles.TITLE_CHARS)

    def showing(self, **fields: Any) -> Self:
        """Return the invocation with these fields of its action filled in."""
        return replace(self, action=self.action.model_copy(update=fields))

    async def check(self) -> None:
        if self.tool.check:
            await self._require(self.tool.check, "check", _must_pass)

    async def named_approvers(self, approval: Approval) -> tuple[str, ...]:
        by = approval.by
        return await self._require(by, "by", _some_approvers) if callable(by) else approver_list(by)

    def redact(self, text: str) -> str:
        return self.journal.runtime.redact(SecretMasker(self.secrets)(text))

    def log_error(self, error: BaseException, *, source: str) -> str:
        """Log the traceback for the operator, and return the one line that the model may see."""
        redact = self.journal.runtime.redact
        line = describe_error(error, redact, self.secrets)
        if len(str(error)) > _TRACEBACK_CHARS:
            lines = [*traceback.format_tb(error.__traceback__), line]
        else:
            lines = traceback.format_exception(error)
        trace = Excerpt(redact, _TRACEBACK_CHARS, self.secrets)("".join(lines)).rstrip()
        log.warning("%s: %s of %s raised.\n%s", self.journal.thread.id, source, self.tool.name, trace)
        return line


async def problem_with_edit(journal: Journal, response: HumanResponse) -> str:
    """Return why an approver's edit must be refused, or "".

    An edit is checked as it is admitted, so that a bad one does not end a request that was fine.
    """
    request = journal.thread.approvals.requests[response.request, response.revision].request
    assert request.action is not None
    edited = journal.thread.calls.by_id[request.call].with_edit(request.action, response.changes)
    try:
        invocation = await Invocation.of(journal, edited)
        # A model's field can go from unset to set and look the same, and that is a change.
        is_nested = any(isinstance(value, dict | list) for value in edited.edits[-1].values())
        if invocation.action.same_as(request.action) and not is_nested:
            return SAME_ARGUMENTS
        await invocation.check()
    except Refused as error:
        return f"That edit was refused, so nothing has changed. {error}".strip()
    return ""


def owner(runtime: Runtime, call: Call) -> ResolvedAgent:
    """Return the agent that made a past call or, if that has been renamed, one that has the call's tool."""
    if call.agent in runtime.bot.agents:
        return runtime.agent(call.agent)
    heirs = (agent for agent in map(runtime.agent, runtime.bot.agents) if call.proposal.name in agent.tools)
    return next(heirs, runtime.agent(call.agent))


def _validated(
    tool: Tool[..., Any], call: Call, redact: Callable[[str], str], *, lenient: bool
) -> tuple[dict[str, Any], Action]:
    """Validate the call's input. What was generated for its last card is kept, unless it was edited."""
    parameters, given = tool.parameters, call.given
    recorded = call.action.arguments if call.action else None
    edited = call.edits[-1] if call.edits and call.phase == "proposed" and not call.between_stages else None
    text = json.dumps(given, ensure_ascii=False) if call.edits else call.proposal.arguments
    values, plain = parameters.validate(
        text, recorded=recorded, edited=edited or (), redact=redact, lenient=lenient
    )
    if call.edited is not None and edited is None and not same_json(plain, recorded):
        # An earlier release made its card from the previous card's arguments, and not from the input.
        with suppress(InvalidArguments):
            earlier = parameters.validate(json.dumps(call.edited), recorded=recorded, redact=redact)
            if same_json(earlier.plain, recorded):
                (values, plain), given = earlier, call.edited
    is_read_back = tool.built_in or (tool.approval and any(stage.editable for stage in tool.approval.stages))
    given = parameters.as_input(given, plain, redact) if is_read_back else plain
    return values, Action(
        tool=tool.name,
        summary=tool.spec.description.partition("\n")[0],
        arguments=plain,
        given=None if same_json(given, plain) else given,
        signature=parameters.signature,
        undoable=tool.undo is not None,
        undo_after=tool.undo_after,
    )


async def _secret(journal: Journal, given: SecretStr) -> str:
    reference, runtime = given.get_secret_value(), journal.runtime
    if not is_reference(reference):
        return reference  # The parameter's default.
    entry = SECRETS.at(journal.thread.place.id, reference)
    secret = await runtime.retry_store(partial(entry.get, runtime.store))
    if secret is None:
        raise Refused("invalid_arguments", journal.agent.render("unknown_secret", reference=reference))
    return secret


async def _with_secrets(journal: Journal, result: str | None) -> tuple[str | None, list[str]]:
    """Return a stored result with its secrets in place of their references, and those secrets."""
    revealed = []
    for reference in set(references_in(result or "")):
        entry = SECRETS.at(journal.thread.place.id, reference)
        if result and (
            secret := await journal.runtime.retry_store(partial(entry.get, journal.runtime.store))
        ):
            result = result.replace(f'"{reference}"', json.dumps(secret)).replace(reference, secret)
            revealed.append(secret)
    return result, revealed


def _show_progress(
    loop: asyncio.AbstractEventLoop, journal: Journal, call_id: str, secrets: tuple[str, ...], text: str
) -> None:
    """Show a tool's progress. A tool that is not async calls this from its own thread."""
    shown = Excerpt(journal.runtime.redact, _PROGRESS_CHARS, secrets)(str(text))[:_PROGRESS_CHARS]
    with suppress(RuntimeError):  # The loop has closed.
        loop.call_soon_threadsafe(journal.progress.tool_reported, call_id, shown)


def _must_pass(answer: object) -> None:
    if answer is False:
        raise ToolError("Its check refused these arguments.")
    if answer not in (None, True):
        raise TypeError(
            f"A check returns nothing or a bool, not a {type(answer).__name__}: raise ToolError to refuse."
        )


def _some_approvers(answer: Any) -> tuple[str, ...]:
    """Read the answer of a `by` callback, which must name someone.

    Falling back on the defaults could let the requester approve what was meant for someone stricter.
    """
    if not (named := approver_list(answer)):
        raise ValueError("It named no approver.")
    return named
