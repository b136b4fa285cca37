"""Read a remote agent's task or message as a `Report`."""

import json
import mimetypes
from collections.abc import Iterable
from typing import Any

from a2a.types import Message, Part, Task, TaskState
from google.protobuf.json_format import MessageToDict

from sayso.core.text import digest
from sayso.tools.a2a.http import Http
from sayso.tools.context import File
from sayso.tools.jobs import Report

_MOST_FILES = 20
_LONGEST_ID = 1000
_STATES: dict[int, Any] = {
    TaskState.TASK_STATE_INPUT_REQUIRED: "asking",
    TaskState.TASK_STATE_AUTH_REQUIRED: "blocked",
    TaskState.TASK_STATE_COMPLETED: "done",
    TaskState.TASK_STATE_FAILED: "failed",
    TaskState.TASK_STATE_REJECTED: "refused",
    TaskState.TASK_STATE_CANCELED: "cancelled",
}


def of_message(message: Message, http: Http) -> Report:
    return Report("done", *_content(message.parts, http), context=_checked(message.context_id))


def of_task(task: Task, http: Http, last_question: str = "") -> Report:
    status, state = task.status, _STATES.get(task.status.state, "working")
    has_ended = state not in ("working", "asking", "blocked")
    made = [part for artifact in task.artifacts for part in artifact.parts] if has_ended else []
    text, files = _content([*made, *status.message.parts], http)
    if not (task.id or has_ended):
        raise ValueError("a task with no id")
    when = f"{status.timestamp.ToNanoseconds()}:"
    which = digest(status.message.message_id + text) if status.message.parts else ""
    is_same = last_question.endswith(which) if which else last_question.startswith(when)
    if state == "asking" and is_same and not which and last_question != when:
        state = "working"  # A server that takes an answer drops the question's words before the state.
    question = last_question if is_same else when + which
    return Report(state, text, files, _checked(task.id), _checked(task.context_id), question)


def _checked(id: str) -> str:
    if len(id) > _LONGEST_ID:
        raise ValueError("an id that is too long")
    return id


def _content(parts: Iterable[Part], http: Http) -> tuple[str, tuple[File, ...]]:
    """Return the text and the files. A URL is passed on as text, and never fetched."""
    lines: list[str] = []
    files: list[File] = []
    for part in parts:
        match part.WhichOneof("content"):
            case "text":
                lines.append(part.text)
            case "data":
                lines.append(json.dumps(_whole_numbers(MessageToDict(part.data)), ensure_ascii=False))
            case "url":
                lines.append(f"[a link, not fetched] {part.filename} {part.url}")
            case "raw":
                name = part.filename or f"file{mimetypes.guess_extension(part.media_type) or ''}"
                files.append(File(name, http.hide_in_file(part.raw)))
    if len(files) > _MOST_FILES:
        lines.append(f"[{len(files) - _MOST_FILES} more files were left out]")
    return "\n".join(lines), tuple(files[:_MOST_FILES])


def _whole_numbers(data: Any) -> Any:
    """Protobuf reads every number as a float, which would make order 4411 into 4411.0."""
    if isinstance(data, dict):
        return {key: _whole_numbers(value) for key, value in sorted(data.items())}
    if isinstance(data, list):
        return list(map(_whole_numbers, data))
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) <= 2**53 else data
