"""Look for words in logs by reading them. There is no index of words, which would leak past encryption."""

import asyncio
import json
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from sayso.core import events as e
from sayso.core.approvals.requests import Action, Request
from sayso.core.context.messages import Attachment
from sayso.core.text import caseless
from sayso.store.protocol import Log
from sayso.store.threads import event_pages

MOST_THREADS = 2000
MOST_SECONDS = 1.0
"""A page ends at whichever of these comes first. A log that it has begun is read to its end."""

_TURN_SECONDS = 0.005
_AROUND = 60
_TERM = re.compile(r'["“„«]([^"“”„«»]+)["”“»]|([^\s"“”„«»]+)')
_JSON_KEY = re.compile(r'"[^"\\\n]{1,100}"\s*:')


class Snippet(NamedTuple):
    before: str
    match: str
    after: str


class Search:
    """One page's search for threads that have all the words. Words in quotes must come together."""

    def __init__(self, words: str) -> None:
        terms = (caseless(" ".join((phrase or word).split())) for phrase, word in _TERM.findall(words))
        self._terms = list(dict.fromkeys(filter(None, terms))) or [caseless(words.strip())]
        self._began = self._yielded = time.monotonic()
        self.threads_read = 0

    @property
    def is_spent(self) -> bool:
        return self.threads_read >= MOST_THREADS or time.monotonic() - self._began > MOST_SECONDS

    async def snippet(self, log: Log, thread_id: str) -> Snippet | None:
        """Return the first place with one of the words, if the thread has them all."""
        self.threads_read += 1
        missing, first = self._terms, None
        async for events in event_pages(log, thread_id):
            for text in (" ".join(text.split()) for event in events for text in _texts(_said(event))):
                plain = caseless(text)
                if found := [term for term in missing if term in plain]:
                    first = first or _around(text, plain.index(found[0]), len(found[0]))
                    if not (missing := [term for term in missing if term not in found]):
                        return first
                if time.monotonic() - self._yielded > _TURN_SECONDS:
                    await asyncio.sleep(0)
                    self._yielded = time.monotonic()
        return None


def _said(event: e.Event) -> list[object]:
    """Return the parts of an event that hold what a person, the model or a tool said."""
    match event:
        case e.MessageReceived():
            return [event.subject, event.text, event.attachments]
        case e.Admitted():
            return [[[remark.text, remark.attachments] for remark in event.earlier], event.attachments]
        case e.HumanResponse():
            return [event.text, event.changes]
        case e.ModelReplied():
            return [_values(event.text), [_values(call.arguments) for call in event.calls]]
        case e.ToolFinished() | e.ChildFinished():
            return [_values(event.text), event.files]
        case e.HumanRequested(request=Request(action=Action() as action)) | e.ToolStarted(action=action):
            return [action.title, action.preview, action.arguments]
        case e.ApprovalAsked():
            return [event.action.tool, event.action.arguments]
        case e.Delegated():
            return [event.assignment.task, event.assignment.inputs]
        case e.Triggered():
            return [event.text, event.message.text]
    return [_values(getattr(event, "text", None) or "")]


def _texts(value: object) -> Iterator[str]:
    match value:
        case str() | int() | float() if value != "" and not isinstance(value, bool):
            yield str(value)
        case Attachment():
            yield from _texts([value.name, value.text])
        case dict() | list() | tuple():
            for each in value.values() if isinstance(value, dict) else value:
                yield from _texts(each)


def _values(text: str) -> str:
    """Return a text or, if it is JSON, its values without their keys."""
    if not text.lstrip().startswith(("{", "[")):
        return text
    with suppress(ValueError, RecursionError):
        return " · ".join(_texts(json.loads(text, parse_int=str, parse_float=str)))
    return _JSON_KEY.sub("", text)  # A long result is cut short in the log.


def _around(text: str, offset: int, length: int) -> Snippet:
    start, end = _position(text, offset), _position(text, offset + length)
    before = "…" * (start > _AROUND) + text[max(0, start - _AROUND) : start]
    return Snippet(before, text[start:end], text[end : end + _AROUND] + "…" * (len(text) > end + _AROUND))


def _position(text: str, offset: int) -> int:
    """Return where an offset into `caseless(text)`, which can have another length, is in the text."""
    low, high = 0, len(text) + 1
    while high - low > 1:
        middle = (low + high) // 2
        if (length := len(caseless(text[low:middle]))) <= offset:
            low, offset = middle, offset - length
        else:
            high = middle
    return low
