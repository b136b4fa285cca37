"""The enforcing MCP proxy. No session is kept, so any process can answer any request."""

import asyncio
import json
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import Any, cast

from aiohttp import web
from mcp import MCPError, Method, types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from sayso.adapters.http.api.caller import ApiCaller
from sayso.adapters.http.api.mcp import VERSION, answer
from sayso.adapters.http.api.proxy_calls import GatedCalls, Result, call_of, refusal
from sayso.adapters.http.errors import Refusal, refusal_for
from sayso.agent import proxy_of
from sayso.core.thread import Thread
from sayso.runtime import operations
from sayso.runtime.operations import gateway_thread
from sayso.runtime.redact import describe_error
from sayso.store.protocol import StoreUnavailable
from sayso.tools import user_code
from sayso.tools.arguments.parameters import InvalidArguments
from sayso.tools.mcp.server import Server as Upstream
from sayso.tools.results import whole_result
from sayso.tools.secrecy import redact_json
from sayso.tools.tool import Tool

TASKS = "io.modelcontextprotocol/tasks"
# All in seconds.
WAIT = 25.0
"""How long a call is held for a client that hears no progress. Many give up after 30 or 60."""
PROGRESS_EVERY = 10.0
BEFORE_A_TASK = 0.5
"""A call that ends this soon gets its result, which saves the client a poll."""
POLL_EVERY = 2

Context = ServerRequestContext[Any]


class _TaskParams(types.RequestParams):
    task_id: str


class _TaskResult(types.Result, extra="allow"):
    """The SDK has no types for the tasks extension."""


async def serve(
    caller: ApiCaller, name: str, request: web.Request, body: bytes, message: Any
) -> web.StreamResponse:
    """Answer one request to a proxied server. `message` is the parsed `body`."""
    wait, accepts_stream = _wait(request), "text/event-stream" in request.headers.get("Accept", "")
    has_progress = accepts_stream and _asks_for_progress(message)
    if wait is None:
        wait = math.inf if has_progress else WAIT
    exchange = _Exchange(caller, name, wait)
    stream = has_progress or (accepts_stream and wait > WAIT)
    response = await answer(exchange.server(), request, body, stream=stream)
    # Only now, so that a result which was lost on its way is still kept for the client.
    if exchange.on_delivered and response.was_sent:
        with suppress(StoreUnavailable):
            await exchange.on_delivered()
    return response


def _wait(request: web.Request) -> float | None:
    if "wait" not in request.query:
        return None
    with suppress(ValueError):
        if (seconds := float(request.query["wait"])) >= 0:
            return seconds
    raise Refusal("invalid", "wait: give the seconds for which a call may be held, such as ?wait=25")


def _asks_for_progress(message: Any) -> bool:
    match message:
        case {"method": "tools/call", "params": {"_meta": {"progressToken": str() | int()}}}:
            return True
    return False


class _Exchange:
    """The handlers for one HTTP request."""

    def __init__(self, caller: ApiCaller, name: str, wait: float) -> None:
        self._caller, self._runtime, self._name, self._wait = caller, caller.runtime, name, wait
        self._calls = GatedCalls(caller, proxy_of(name))
        self._agent = self._runtime.agent(proxy_of(name))
        self._upstream = cast(Upstream, self._runtime.resources.toolsets[id(self._runtime.bot.proxied[name])])
        self.on_delivered: Callable[[], Awaitable[None]] | None = None
        """To be called once the reply, which holds a call's result, has been sent."""

    def server(self) -> Server[Any]:
        server: Server[Any] = Server(
            self._name, version=VERSION, on_list_tools=self._list, get_tool_input_schema=self._input_schema
        )
        server.add_request_handler("tools/call", types.CallToolRequestParams, self._call)
        server.extensions[TASKS] = {}
        for verb in ("get", "update", "cancel"):
            server.add_method(
                Method(f"tasks/{verb}", _TaskParams, _TaskResult, name_param="taskId"), self._on_task
            )
        return server

    def _offered(self) -> dict[str, tuple[types.Tool, Tool[..., Any]]]:
        """Return the tools that can be gated, by the server's own names, each with the server's entry."""
        entries = self._upstream.entries
        return {entries[name].name: (entries[name], tool) for name, tool in self._agent.tools.items()}

    def _input_schema(self, name: str) -> dict[str, Any] | None:
        found = self._offered().get(name)
        return found[0].input_schema if found else None

    def _fault(self, fault: str, text: str = "") -> str:
        return self._calls.say("proxy_fault", fault=fault, text=text, server=self._name)

    async def _list(self, context: Context, params: object) -> types.ListToolsResult:
        if self._agent.is_incomplete:  # A client would keep an empty list.
            raise MCPError(types.INTERNAL_ERROR, self._fault("no_list"))
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=entry.name,
                    title=entry.title,
                    description=entry.description,
                    input_schema=entry.input_schema,
                    output_schema=entry.output_schema,
                    annotations=types.ToolAnnotations(read_only_hint=tool.read_only),
                )
                for entry, tool in self._offered().values()
            ]
        )

    async def _call(self, context: Context, params: types.CallToolRequestParams) -> Result:
        if self._agent.is_incomplete:
            return self._fitted(context, refusal(self._fault("no_list")))
        if (found := self._offered().get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, self._fault("unknown_tool", params.name[:100]))
        try:
            result = await self._use(context, found[1], params.arguments or {})
        except InvalidArguments as error:
            result = refusal(self._fault("invalid_arguments", str(error)))
        except Exception as error:
            result = refusal(self._explain(error))
        return result if "taskId" in result else self._fitted(context, result, found[1].name)

    def _explain(self, error: Exception) -> str:
        problem = refusal_for(error).problem
        return self._fault(problem.error, problem.message)

    async def _use(self, context: Context, tool: Tool[..., Any], given: dict[str, Any]) -> Result:
        # The log may hold no secret, and to mask one would silently change what the server is sent.
        if redact_json(given, self._runtime.redact) != given:
            return refusal(self._fault("secret"))
        text = json.dumps(given, ensure_ascii=False)
        values = tool.parameters.validate(text).values
        if await self._passes_through(tool):
            return await self._read(tool, values)
        self._caller.check_length(text)
        thread = await self._calls.join(tool, given, values)
        if call_of(thread).outcome:
            return await self._deliver(thread, is_replay=True)
        if takes_tasks := _takes_tasks(context):
            thread = await self._watch(thread, BEFORE_A_TASK, lambda now: bool(now.awaiting))
        else:
            thread = await self._hold(context, thread)
        if call_of(thread).outcome:
            return await self._deliver(thread)
        if takes_tasks:
            return await self._task(context, thread) | {"resultType": "task"}
        request = thread.program and thread.program.request
        return refusal(self._calls.say("proxy_ask_again", state=self._calls.waiting(thread), request=request))

    async def _passes_through(self, tool: Tool[..., Any]) -> bool:
        if not tool.read_only or tool.approval or self._agent.hooks("before_tool"):
            return False
        return not (tool.targets and await self._caller.marked_by())

    async def _read(self, tool: Tool[..., Any], values: dict[str, Any]) -> Result:
        try:
            returned = await user_code.call(tool.function, values)
        except Exception as error:
            returned = error
        if tool.untrusted:
            await self._calls.mark(tool.name)
        redact = self._runtime.redact
        return whole_result(returned, redact) or refusal(
            self._fault("read_failed", describe_error(returned, redact))
        )

    async def _hold(self, context: Context, thread: Thread) -> Thread:
        """Wait for a call to finish, with progress, until the time is up or either side goes away."""
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._wait
        for number in count(1):
            await context.session.report_progress(number, message=self._calls.waiting(thread))
            seconds, said = min(PROGRESS_EVERY, deadline - clock()), self._calls.waiting(thread)
            thread = await self._watch(thread, seconds, partial(self._has_news, said))
            is_over = clock() >= deadline or self._runtime.stopping or self._caller.has_disconnected()
            if is_over or call_of(thread).outcome:
                break
        return thread

    def _has_news(self, said: str, thread: Thread) -> bool:
        return self._calls.waiting(thread) != said

    async def _watch(self, thread: Thread, seconds: float | None, until: Callable[[Thread], bool]) -> Thread:
        def is_ready(threads: Sequence[Thread]) -> bool:
            return bool(call_of(threads[0]).outcome) or until(threads[0])

        return (await self._caller.watch(thread.id, is_ready, seconds))[0]

    async def _deliver(self, thread: Thread, *, is_replay: bool = False) -> Result:
        result = await self._calls.result(thread, is_replay=is_replay)
        self.on_delivered = partial(self._calls.note_delivered, thread, self._runtime.now())
        return result

    def _fitted(self, context: Context, result: Result, tool: str = "") -> Result:
        """Fit a result to what this client accepts, since it would throw away one that does not fit."""
        result, entry = dict(result), self._upstream.entries.get(tool)
        is_modern = context.protocol_version in MODERN_PROTOCOL_VERSIONS
        if not (is_modern or isinstance(result.get("structuredContent", {}), dict)):
            text = json.dumps(result.pop("structuredContent"), ensure_ascii=False)
            result["content"] = [*result["content"], {"type": "text", "text": text}]
        if entry and entry.output_schema and "structuredContent" not in result:
            result["isError"] = True
        return result | {"resultType": "complete"} if is_modern else result

    async def _on_task(self, context: Context, params: _TaskParams) -> _TaskResult:
        if not _takes_tasks(context):
            needed: dict[str, Any] = {"requiredCapabilities": {"extensions": {TASKS: {}}}}
            raise MCPError(
                types.MISSING_REQUIRED_CLIENT_CAPABILITY, f"Declare the extension {TASKS}.", needed
            )
        try:
            thread = await self._thread_of(params.task_id)
            if context.method == "tasks/get":
                return _TaskResult(**await self._task(context, thread))
            if context.method == "tasks/cancel":
                await self._cancel(thread)
        except MCPError:
            raise
        except Exception as error:
            raise MCPError(types.INTERNAL_ERROR, self._explain(error)) from None
        return _TaskResult()  # An update has nothing to answer: a task never asks its client for input.

    async def _thread_of(self, task_id: str) -> Thread:
        with suppress(LookupError):
            thread = await self._caller.own(gateway_thread(task_id))
            if thread.program and thread.program.agent == self._calls.agent:
                return thread
        raise MCPError(types.INVALID_PARAMS, "There is no such task.")

    async def _cancel(self, thread: Thread) -> None:
        """Withdraw a call. One that has started cannot be called back, and its doubts are for people."""
        if not (call_of(thread).attempts or call_of(thread).outcome):
            with suppress(operations.Illegal):
                await operations.cancel(self._runtime, thread.id, self._caller.person, via="api")
            thread = await self._watch(thread, None, lambda now: not now.inbox)
        if (outcome := call_of(thread).outcome) and outcome.status == "cancelled":
            self.on_delivered = partial(self._calls.note_delivered, thread, self._runtime.now())

    async def _task(self, context: Context, thread: Thread) -> dict[str, Any]:
        program, call = thread.program, call_of(thread)
        assert program is not None
        assert program.at is not None
        task = {
            "taskId": program.request,
            "createdAt": program.at.isoformat(),
            "lastUpdatedAt": (thread.at or program.at).isoformat(),
            "ttlMs": None,  # It lasts as long as its thread is kept.
            "pollIntervalMs": POLL_EVERY * 1000,
        }
        if call.outcome is None:
            return task | {"status": "working", "statusMessage": self._calls.waiting(thread)}
        result = await self._deliver(thread)
        if call.outcome.status == "cancelled":
            return task | {"status": "cancelled", "statusMessage": result["content"][0]["text"]}
        if call.outcome.status == "exception":
            error = {"code": types.INTERNAL_ERROR, "message": result["content"][0]["text"]}
            return task | {"status": "failed", "error": error}
        return task | {"status": "completed", "result": self._fitted(context, result, call.proposal.name)}


def _takes_tasks(context: Context) -> bool:
    declared = context.session.client_capabilities
    return bool(declared and TASKS in (declared.extensions or {}))
