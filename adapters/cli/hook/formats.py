"""What each coding agent sends to a hook, and how it wants to be answered."""

import hashlib
import json
import os
from contextlib import suppress
from typing import Any

from sayso.adapters.cli.hook import Blocked

Json = dict[str, Any]

BLOCK = 2
"""The exit status that stops a call. Any other failure lets it run."""
SHORTEST_TIMEOUT = 25


class Call:
    """A tool call that an agent wants to make. Each format is a subclass."""

    timeout = 540
    """The default deadline, in seconds. Claude Code and Codex give a hook 600."""
    denial_status = 0

    def __init__(self, event: Json, agent: str, *, editable: bool) -> None:
        tool, given = event.get("tool_name"), event.get("tool_input")
        if not (isinstance(tool, str) and tool.strip() and given is not None):
            raise Blocked("The hook's input lacks tool_name or tool_input.")
        self._event, self.editable = event, editable and isinstance(given, dict)
        self._input: Json = given if isinstance(given, dict) else {"input": given}
        # The command is not in the title, where an edit would leave it stale.
        self.title = " ".join(f"{agent} wants to use {tool}".split())[:200]
        self.details: Json = {"tool_name": tool, "agent_cwd": event.get("cwd") or ""}
        self._arguments: dict[str, str] = {}
        for argument, value in self._input.items():
            # One that has a name of ours must neither replace our value nor be hidden from approvers.
            name = argument
            while name in self.details or (name != argument and name in self._input):
                name += "_"
            self.details[name], self._arguments[name] = value, argument

    def key(self, request: Json) -> str:
        """Return the idempotency key. A call that cannot be told from an earlier one gets a new key."""
        event = self._event
        ids = [event.get("session_id") or event.get("conversation_id"), event.get("tool_use_id")]
        if not all(ids):
            return os.urandom(16).hex()
        known = [*ids, event.get("turn_id"), event.get("agent_id"), request]
        return hashlib.sha256(json.dumps(known, sort_keys=True).encode()).hexdigest()

    def edited(self, changes: Json) -> Json:
        """Return the tool's whole input, with what approvers have changed."""
        if not (self.editable and changes.keys() <= self._arguments.keys()):
            raise Blocked(f"An approver changed {', '.join(changes)}, which the hook cannot pass on.")
        return self._input | {self._arguments[name]: value for name, value in changes.items()}

    def no_opinion(self) -> Json | None:
        """Leave the call to the agent's own permission rules."""
        return None

    def allow(self, reason: str, edited: Json | None) -> Json | None:
        raise NotImplementedError

    def deny(self, reason: str) -> Json:
        raise NotImplementedError


class PreToolUse(Call):
    def allow(self, reason: str, edited: Json | None) -> Json | None:
        return self._answer("allow", reason, {"updatedInput": edited} if edited else {})

    def deny(self, reason: str) -> Json:
        return self._answer("deny", reason, {})

    def _answer(self, decision: str, reason: str, more: Json) -> Json:
        answer = {"permissionDecision": decision, "permissionDecisionReason": reason, **more}
        return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **answer}}


class CodexPreToolUse(PreToolUse):
    def allow(self, reason: str, edited: Json | None) -> None:
        """Say nothing, since Codex reports a plain `allow` as a failed hook."""


class PermissionRequest(Call):
    def allow(self, reason: str, edited: Json | None) -> Json:
        return self._answer({"behavior": "allow"} | ({"updatedInput": edited} if edited else {}))

    def deny(self, reason: str) -> Json:
        return self._answer({"behavior": "deny", "message": reason})

    def _answer(self, decision: Json) -> Json:
        return {"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}}


class Cursor(Call):
    timeout = SHORTEST_TIMEOUT  # Cursor does not publish its own default.
    denial_status = BLOCK  # It is reported to lose the output of a hook that ends quickly.

    def no_opinion(self) -> Json:
        return {}  # Under `failClosed`, no output at all counts as a failure.

    def allow(self, reason: str, edited: Json | None) -> Json:
        return {"permission": "allow"} | ({"updated_input": edited} if edited else {})

    def deny(self, reason: str) -> Json:
        return {"permission": "deny", "user_message": reason, "agent_message": reason}


def parse(data: bytes) -> Call:
    try:
        event = json.loads(data)
    except ValueError:
        raise Blocked("The hook's input is not JSON: it takes a coding agent's event on stdin.") from None
    name = event.get("hook_event_name") if isinstance(event, dict) else None
    match name:
        case "PreToolUse" if "turn_id" in event:
            return CodexPreToolUse(event, "Codex", editable=False)
        case "PreToolUse":
            return PreToolUse(event, "Claude Code", editable=True)
        case "PermissionRequest" if "turn_id" in event:
            return PermissionRequest(event, "Codex", editable=False)
        case "PermissionRequest":
            return PermissionRequest(event, "Claude Code", editable=True)
        case "preToolUse":
            return Cursor(event, "Cursor", editable=True)
        case "beforeShellExecution" if "command" in event:
            shell = {"tool_name": "Shell", "tool_input": {"command": event["command"]}}
            return Cursor(event | shell, "Cursor", editable=False)
        case "beforeMCPExecution":
            with suppress(KeyError, TypeError, ValueError):
                event["tool_input"] = json.loads(event["tool_input"])
            with suppress(KeyError):
                event["tool_name"] = f"mcp__{event['mcp_server_name']}__{event['tool_name']}"
            return Cursor(event, "Cursor", editable=False)
    raise Blocked(
        f"The hook cannot read this event (hook_event_name is {name!r:.60}): set it on PreToolUse or "
        "PermissionRequest, or on Cursor's preToolUse, beforeShellExecution or beforeMCPExecution."
    )
