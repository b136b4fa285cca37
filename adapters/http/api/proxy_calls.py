"""Run a proxied call through the gate. Identical calls share one thread, approval and result."""

import json
import secrets
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from sayso.adapters.http.api.caller import ApiCaller
from sayso.core.calls.state import Call
from sayso.core.context.messages import ToolCall, call_id
from sayso.core.events import ProgramCalled
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.runtime.operations import gateway_thread
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import PROXY_CALLS, PROXY_HANDED_OVER, PROXY_RESULTS, ProxyCall
from sayso.store.threads import current
from sayso.tools.tool import Tool

REPLAYED_FOR = timedelta(minutes=5)
"""How long identical calls get a result, from when it was first delivered."""
UNCOLLECTED_FOR = timedelta(days=7)
"""How long a result waits for a client that has not had it."""

Result = dict[str, Any]
"""A tool's result, as MCP sends it."""


def call_of(thread: Thread) -> Call:
    assert thread.programs_call is not None
    return thread.programs_call


def refusal(text: str) -> Result:
    return {"content": [_block(text)], "isError": True}


def _block(text: str) -> dict[str, str]:
    return {"type": "text", "text": text}


@dataclass(frozen=True)
class GatedCalls:
    """One caller's calls to one server."""

    caller: ApiCaller
    agent: str

    @property
    def _runtime(self) -> Runtime:
        return self.caller.runtime

    def say(self, template: str, **values: Any) -> str:
        return self._runtime.agent(self.agent).render(template, **values)

    async def join(self, tool: Tool[..., Any], given: dict[str, Any], values: dict[str, Any]) -> Thread:
        """Return the thread of the identical call that still counts, or else of a new one.

        The index names a thread before its log begins, and anyone who finds it so begins the log. A crash
        or a race between the two writes therefore leaves one call.
        """
        store = self._runtime.store
        key = digest(json.dumps([self.caller.person.id, tool.name, _canonical(values)], sort_keys=True))
        entry = PROXY_CALLS.at(key)
        latest, doubted = await entry.get(store), False
        if latest:
            thread = await self._begin(latest, tool, given)
            if thread.program and await self._still_counts(thread):
                return thread
            doubted = _leaves_doubt(thread) if thread.program else latest.doubted
        await self.caller.count_call(f"{key} {latest.request if latest else ''}")
        request = secrets.token_hex(12)
        new = ProxyCall(request=request, thread=gateway_thread(request), doubted=doubted)
        await entry.update(store, lambda now: new if now in (None, latest) else now)
        return await self._begin(await entry.get(store) or new, tool, given)

    async def _begin(self, noted: ProxyCall, tool: Tool[..., Any], given: dict[str, Any]) -> Thread:
        """Return a call's thread, and begin it if nobody has. It is empty if it has been erased."""
        if not await self._runtime.store.length(noted.thread):
            event = ProgramCalled(
                id=noted.request,
                author=self.caller.person,
                agent=self.agent,
                call=ToolCall(
                    id=call_id(1, 0), name=tool.name, arguments=json.dumps(given, ensure_ascii=False)
                ),
                read_only=tool.read_only,
                request=noted.request,
                untrusted=await self.caller.marked_by(),
                repeats_unknown=noted.doubted,
            )
            await self._runtime.receive(noted.thread, event)
        return await current(self._runtime.store, noted.thread)

    async def _still_counts(self, thread: Thread) -> bool:
        call = call_of(thread)
        if call.outcome is None:
            return True
        if call.read_only and not call.approval:  # To repeat it troubles nobody, and gives a fresh answer.
            return False
        assert thread.at is not None
        delivered = await self._delivered_at(thread)
        return self._runtime.now() < (delivered + REPLAYED_FOR if delivered else thread.at + UNCOLLECTED_FOR)

    async def _delivered_at(self, thread: Thread) -> datetime | None:
        seconds = await PROXY_HANDED_OVER.at(thread.id).get(self._runtime.store)
        return datetime.fromtimestamp(seconds, self._runtime.now().tzinfo) if seconds else None

    async def note_delivered(self, thread: Thread, at: datetime) -> None:
        await PROXY_HANDED_OVER.at(thread.id).update(
            self._runtime.store, lambda first: first or at.timestamp()
        )

    def waiting(self, thread: Thread) -> str:
        """Say what an unfinished call waits for."""
        return self.say("proxy_waiting", phase=call_of(thread).phase, paused=bool(thread.runs.paused))

    async def result(self, thread: Thread, *, is_replay: bool = False) -> Result:
        """Return a finished call's result. If that may hold a stranger's words, mark the caller first."""
        call, store = call_of(thread), self._runtime.store
        assert call.outcome is not None
        assert thread.program is not None
        if call.untrusted:
            await self.mark(call.proposal.name)
        outcome, whole = call.outcome, None
        if call.attempt and outcome.status in ("ok", "tool_error"):
            whole = await PROXY_RESULTS.at(thread.id, call.attempt.id).get(store)
        result: Result = (
            json.loads(whole)
            if whole
            else {"content": [_block(self.say("proxy_outcome", outcome=outcome))], "isError": not call.worked}
        )
        seconds = 0
        if is_replay:
            now = self._runtime.now()
            seconds = (
                int(((await self._delivered_at(thread) or now) + REPLAYED_FOR - now).total_seconds()) + 1
            )
        undo = thread.calls.by_id.get(call.undo)
        about = {"edited": outcome.edited, "undone": bool(undo and undo.worked), "seconds": seconds}
        note = self.say("proxy_note", asked_at=thread.program.at, **about)
        return result | {"content": [*result["content"], _block(note)]} if note else result

    async def mark(self, tool: str) -> None:
        await self.caller.mark(f"the result of {tool}")


def _leaves_doubt(thread: Thread) -> bool:
    """Whether this call, or an identical one before it, was given up in doubt, and none has worked since."""
    call = call_of(thread)
    if call.outcome and call.outcome.status == "unknown":
        return True
    return bool(thread.program and thread.program.repeats_unknown) and not call.worked


def _canonical(value: Any) -> Any:
    """Write 1.0 as 1. They are one number in JSON, and a model may send either."""
    if isinstance(value, dict):
        return {key: _canonical(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_canonical, value))
    return int(value) if isinstance(value, float) and value.is_integer() else value
