"""Parse a transcript back into who said and did what. This undoes the wording in `sayso.prompts`."""

import html
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from sayso.core.context.messages import Message
from sayso.models.formats.common import as_object

WAITING = ("awaiting_approval", "awaiting_answer", "ready", "held", "signing_in", "in_doubt", "delegated")
ELEMENT = re.compile(r"<(message|your_reply|your_call|result)\b([^>]*)>(.*?)</\1>", re.DOTALL)
HEADER = re.compile(r"\[([^\n]*)\](?:\n|$)")
LATE_RESULT = re.compile(r"Result of .*?(\S+), id (\w+)")
EDITED = re.compile(r"\A\[An approver changed [^\n]*\n")
NOW = re.compile(r"(?:^|(?<=>))\[It is now [^\n]*\]\n", re.MULTILINE)
SUBJECT = re.compile(r"\ASubject: [^\n]*\n\n(.+)", re.DOTALL)
MENTION = re.compile(r"^\s*(<@\w+>|@[\w.-]+)[\s,:]*")


@dataclass(frozen=True)
class Line:
    """One message, tool call or result in a transcript."""

    kind: Literal["person", "context", "answer", "call", "result"]
    """Context is what people wrote earlier, or to each other."""
    text: str = ""
    tool: str = ""
    call_id: str = ""
    arguments: dict[str, Any] = field(default_factory=dict)

    @property
    def failure(self) -> dict[str, Any]:
        """The status and message of a result that Sayso wrote in place of the tool's. Otherwise empty."""
        fields = as_object(parse(self.text))
        return fields if {"status", "message", "retryable"} <= fields.keys() else {}


def parse(text: str) -> object:
    """Parse JSON, and return any other text unchanged."""
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text


def read_lines(messages: Sequence[Message]) -> list[Line]:
    tools = {call.id: call.name for message in messages for call in message.calls}
    return [line for message in messages for line in _read(_timeless(message), tools)]


def waiting_calls(lines: Sequence[Line]) -> list[Line]:
    statuses = {line.call_id: line.failure.get("status") for line in lines if line.kind == "result"}
    return [line for line in lines if line.kind == "call" and statuses.get(line.call_id) in WAITING]


def _timeless(message: Message) -> Message:
    return replace(message, text=NOW.sub("", message.text, count=1))


def _read(message: Message, tools: dict[str, str]) -> Iterator[Line]:
    if message.role == "tool":
        yield Line("result", EDITED.sub("", message.text), tools.get(message.call_id, ""), message.call_id)
    elif message.calls:
        yield from (_call(call.name, call.id, call.arguments) for call in message.calls)
    elif message.role == "assistant":
        yield Line("answer", message.text)
    elif ELEMENT.match(message.text.lstrip()):
        yield from (_read_element(*element) for element in ELEMENT.findall(message.text))
    elif match := HEADER.match(message.text):
        header, text = match[1], SUBJECT.sub(r"\1", message.text[match.end() :])
        if late := LATE_RESULT.match(header):
            yield Line("result", EDITED.sub("", text), tool=late[1], call_id=late[2])
        else:
            yield _said(text, to_us=header.startswith("From") and not header.endswith("to someone else"))
    else:
        yield _said(message.text, to_us=True)


def _read_element(tag: str, attribute_text: str, escaped: str) -> Line:
    attributes, text = dict(re.findall(r'(\w+)="([^"]*)"', attribute_text)), html.unescape(escaped)
    tool, call_id = attributes.get("tool", ""), attributes.get("id", "")
    match tag:
        case "message":
            return _said(text, to_us=attributes.get("at") != "earlier" and "to" not in attributes)
        case "your_reply":
            return Line("answer", text)
        case "your_call":
            return _call(tool, call_id, text)
        case _:
            return Line("result", text, tool, call_id)


def _said(text: str, *, to_us: bool) -> Line:
    return Line("person" if to_us else "context", MENTION.sub("", text).strip())


def _call(tool: str, call_id: str, arguments: str) -> Line:
    return Line("call", tool=tool, call_id=call_id, arguments=as_object(parse(arguments)))
