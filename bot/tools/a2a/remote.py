"""One remote agent: its card, the tool that gives it a task, and the following of that task."""

import asyncio
import logging
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import Annotated, Any, Self

import httpx2
from a2a import types
from a2a.client import Client, ClientConfig, ClientFactory
from a2a.client.card_resolver import parse_agent_card
from a2a.utils import errors
from a2a.utils.constants import AGENT_CARD_WELL_KNOWN_PATH
from pydantic import Field

from sayso.core.calls.state import Job
from sayso.core.text import clip, digest, visible
from sayso.prompts.library import Prompts, shipped
from sayso.tools.a2a import reports
from sayso.tools.a2a.http import MOST_BYTES, Elsewhere, Http, TooLarge
from sayso.tools.a2a.toolset import A2A
from sayso.tools.context import Context, ToolError
from sayso.tools.durations import duration
from sayso.tools.jobs import JobContext, Report, Unreachable
from sayso.tools.tool import Tool, tool

# All in seconds.
PATIENCE = 5.0
"""How long the card may take."""
CARD_RETRY = 60.0
LOOK_LIMIT = 30.0

_DESCRIPTION_CHARS = 1000
_BINDINGS = ["JSONRPC", "HTTP+JSON"]
_REFUSALS = (
    errors.ContentTypeNotSupportedError,
    errors.ExtensionSupportRequiredError,
    errors.InvalidParamsError,
    errors.InvalidRequestError,
    errors.JSONParseError,
    errors.MethodNotFoundError,
    errors.TaskNotCancelableError,
    errors.UnsupportedOperationError,
    errors.VersionNotSupportedError,
)
"""The errors by which a server says that it has done nothing."""

log = logging.getLogger("sayso.a2a")


class RemoteAgent:
    """The open toolset, and its tool's `Follower`."""

    def __init__(self, options: A2A) -> None:
        self._options = options
        self._http = Http(options.url, options.headers, options.timeout)
        self._client: Client | None = None
        self.expires = duration(options.expires)
        self.tools: Sequence[Tool[..., Any]] = [self._tool("")]
        self.problem = ""
        """Why its card could not be used, at the last try."""

    @asynccontextmanager
    async def running(self) -> AsyncIterator[Self]:
        async with self._http:
            with suppress(Unreachable):
                await self._connect()
            if self.problem:
                log.warning("%s Its tool is offered all the same.", self.problem)
            retrying = asyncio.create_task(self._wait_for_card())
            try:
                yield self
            finally:
                retrying.cancel()
                await asyncio.wait([retrying])

    async def _wait_for_card(self) -> None:
        while self.problem:
            await asyncio.sleep(CARD_RETRY)
            with suppress(Unreachable):
                await self._connect()

    async def _connect(self) -> Client:
        """Return the SDK's client, after fetching the card if that has not been done since the last fault."""
        if self._client:
            return self._client
        url = self._options.url
        try:
            async with asyncio.timeout(PATIENCE):
                reply = await self._http.get(
                    url if url.endswith(".json") else url.rstrip("/") + AGENT_CARD_WELL_KNOWN_PATH,
                    extensions={"is_card": True},
                )
            card = parse_agent_card(reply.raise_for_status().json())
            usable = [each for each in card.supported_interfaces if each.protocol_binding in _BINDINGS]
            own = [each for each in usable if self._http.is_own(each.url)]
            if usable and not own:
                raise Elsewhere
            config = ClientConfig(
                streaming=False, polling=True, httpx_client=self._http, supported_protocol_bindings=_BINDINGS
            )
            client = ClientFactory(config).create(types.AgentCard(supported_interfaces=own))
        except Exception as error:
            why = _explain(error, otherwise="it is no agent's card that offers JSONRPC or HTTP+JSON")
            self.problem = f"The card of {self._options.name} cannot be used: {why}."
            raise Unreachable(self.problem) from None
        skills = (f"{skill.name}: {skill.description}" for skill in card.skills)
        words = " ".join(self._http.hide(" ".join([card.description, *skills])).split())
        described = self._tool(clip(visible(words[: 2 * _DESCRIPTION_CHARS], prose=True), _DESCRIPTION_CHARS))
        if described.spec != self.tools[0].spec:
            self.tools = [described]
        self._client, self.problem = client, ""
        return client

    def _tool(self, about: str) -> Tool[..., Any]:
        options = self._options

        async def send(ctx: Context, task: Annotated[str, Field(min_length=1)]) -> Report:
            assert isinstance(ctx, JobContext)
            return await self._start(ctx, task)

        send.__name__, send.__doc__ = options.name, Prompts(shipped())("remote_agent", name=options.name)
        # Longer than the send's own limit, so that a task's id never comes after its call is in doubt.
        made = tool(approval=options.approval, untrusted=True, timeout=options.timeout + 2 * PATIENCE)(send)
        # The first line heads the approval's card, so it is never the remote agent's own.
        description = options.description or f"{made.spec.description}\n{about}".strip()
        return replace(made, spec=made.spec.model_copy(update={"description": description}), follower=self)

    async def _start(self, ctx: JobContext, task: str) -> Report:
        """Send a task. Raise `ToolError` if it surely was not taken, and `Unreachable` if nobody can say."""
        try:
            client = await self._connect()
        except Unreachable as error:
            raise ToolError(f"{error} The task was not sent.") from None
        # After a task that is known to have ended, a server that drops repeats must see a new message.
        id = digest(ctx.idempotency_key + ctx.earlier_job) if ctx.earlier_job else ctx.idempotency_key
        try:
            async with asyncio.timeout(self._options.timeout):
                try:
                    reply = await _send(client, task, message_id=id, context_id=ctx.context)
                except errors.InvalidParamsError:
                    if not ctx.context:
                        raise
                    reply = await _send(client, task, message_id=id)  # It may have forgotten the context.
            if reply.HasField("task"):
                return reports.of_task(reply.task, self._http)
            return reports.of_message(reply.message, self._http)
        except Exception as error:
            fault = self._fault(error)
            if isinstance(error, _REFUSALS):
                raise ToolError(f"{self._options.name} refused the task: {error}") from None
            raise (
                ToolError(f"{fault} The task was not taken.") if _was_not_taken(error) else fault
            ) from None

    async def look(self, job: Job) -> Report:
        client = await self._connect()
        try:
            async with asyncio.timeout(LOOK_LIMIT):
                task = await client.get_task(types.GetTaskRequest(id=job.id, history_length=0))
                if task.status.state == types.TaskState.TASK_STATE_COMPLETED and not (
                    task.artifacts or task.status.message.parts
                ):  # Some agents leave their answer only in the history.
                    task = await client.get_task(types.GetTaskRequest(id=job.id, history_length=1))
                    for last in (each for each in task.history if each.role == types.Role.ROLE_AGENT):
                        task.status.message.CopyFrom(last)
            return reports.of_task(task, self._http, job.question)
        except errors.TaskNotFoundError:
            return Report("lost", "the remote agent no longer knows its task")
        except TooLarge as error:
            return Report("lost", f"its task cannot be read, as {_explain(error)}")
        except Exception as error:
            raise self._fault(error) from None

    async def answer(self, job: Job, context: str, key: str) -> None:
        client = await self._connect()
        try:
            async with asyncio.timeout(min(self._options.timeout, LOOK_LIMIT)):
                await _send(client, job.answer, message_id=key, task_id=job.id, context_id=context)
        except Exception as error:
            raise self._fault(error) from None

    async def cancel(self, job: Job) -> Report:
        client = await self._connect()
        try:
            async with asyncio.timeout(LOOK_LIMIT):
                task = await client.cancel_task(types.CancelTaskRequest(id=job.id))
            if (report := reports.of_task(task, self._http, job.question)).state == "cancelled":
                return report
        except Exception as error:
            # A server that answers with an error would only do so again. The task's state says the rest.
            if type(error) not in errors.JSON_RPC_ERROR_CODE_MAP and not isinstance(error, TooLarge):
                raise self._fault(error) from None
        return await self.look(job)

    def _fault(self, error: Exception) -> Unreachable:
        self._client = None  # Its card may name a new address.
        return Unreachable(f"A request to {self._options.name} failed: {_explain(error)}.")


async def _send(client: Client, text: str, **ids: Any) -> types.StreamResponse:
    message = types.Message(role=types.Role.ROLE_USER, parts=[types.Part(text=text)], **ids)
    (reply,) = [each async for each in client.send_message(types.SendMessageRequest(message=message))]
    return reply


def _cause(error: BaseException) -> BaseException:
    """Return the HTTP client's error, which the SDK wraps in its own."""
    return error.__cause__ if isinstance(error.__cause__, httpx2.HTTPError) else error


def _was_not_taken(error: Exception) -> bool:
    cause = _cause(error)
    if isinstance(cause, httpx2.HTTPStatusError):
        return cause.response.status_code < 500 and cause.response.status_code not in (303, 408, 409, 499)
    return isinstance(cause, Elsewhere | httpx2.ConnectError | httpx2.ConnectTimeout)


def _explain(error: Exception, otherwise: str = "its reply cannot be read") -> str:
    """Say what went wrong, in none of the remote agent's words."""
    match cause := _cause(error):
        case Elsewhere():
            return "it points to an origin other than that of `url`, or in a circle"
        case TooLarge():
            return f"its reply is larger than {MOST_BYTES // 2**20} MB"
        case httpx2.HTTPStatusError():
            status = cause.response.status_code
            hints = {401: ", so check `headers`", 403: ", so check `headers`", 404: ", so check `url`"}
            return f"it answered HTTP {status}{hints.get(status, '')}"
        case httpx2.ConnectError() if "CERTIFICATE" in str(cause):
            return "its TLS certificate is not trusted"
        case httpx2.ConnectError() | httpx2.ConnectTimeout():
            return "nothing answers at its address"
        case TimeoutError():
            return "it did not answer in time"
        case httpx2.HTTPError():
            return "the connection broke"
    return (
        f"it answered {type(error).__name__}" if type(error) in errors.JSON_RPC_ERROR_CODE_MAP else otherwise
    )
