"""Read an id as people copy it: from a card, a log line, a command's output, or a link."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from sayso.core import labels
from sayso.core.addresses import SLACK
from sayso.core.people import Place, is_fork
from sayso.core.text import is_invisible
from sayso.runtime.operations import gateway_thread
from sayso.store.catalogue import REQUEST_THREADS, SLACK_CARDS
from sayso.store.protocol import Store

_AROUND = " \"'`“”„«»<>()[]{}*,.;:!?\u2018\u2019"
_REQUEST = re.compile(
    r"(?<![0-9a-z])([0-9a-f]{16}|[0-9a-f]{24})(?![0-9a-z])"
    r"(?:(?:[.\-@#/]|[\W_]{1,4}(?:revision|rev|r|v)[\W_]{0,3})([0-9]{1,9})(?![0-9a-z]))?"
)
_THREAD = re.compile(r"(?<![\w-])[a-z][\w-]*:(?!//)[^\s:]*:[^\s\"`]*")
_IN_URL = re.compile(r"/threads/([^\s/?#|]+)")
_SLACK_LINK = re.compile(r"/archives/(\w+)/p([0-9]+)([0-9]{6})(?:\S*?thread_ts=([0-9]+\.[0-9]+))?")
_BRACKETED = re.compile(r"<([^<>|]+)(?:\|[^<>]*)?>\W*\Z")
"""As in Slack's `<@U1>`, or a mail's `Ann <ann@example.com>`."""
_MOST_TRIED = 10
_MOST_FORKS = 100


class Someone(NamedTuple):
    text: str
    is_name: bool = False
    """Otherwise it is an id or an address."""

    @property
    def label(self) -> str:
        return labels.naming(self.text) if self.is_name else labels.involving(self.text)


def bare(text: str) -> str:
    """Return a name without the quotes and punctuation that were copied with it."""
    return text.strip(" \"'`“”,.;")


async def person_named(store: Store, text: str) -> Someone:
    """Return whom a text means. Ids come first, since anyone can take any name."""
    text = text.strip()
    bracketed = _BRACKETED.search(text)
    name = bare(bracketed[1] if bracketed else text).removeprefix("mailto:").removeprefix("@")
    ids = map(Someone, (text, name, name.lower(), name.upper()))
    for meaning in dict.fromkeys((*ids, Someone(text, is_name=True), Someone(name, is_name=True))):
        if await store.labelled(meaning.label, limit=1):
            return meaning
    return Someone(name)


def requests_in(text: str) -> list[tuple[str, int | None]]:
    """Return each request's id in a text, with its revision if that is given."""
    found = _REQUEST.findall(_cleaned(text).lower())
    return [(id, int(revision) if revision else None) for id, revision in found]


async def thread_named(store: Store, text: str) -> str | None:
    """Return the thread that a text names, by its own id, a request's, or a link."""
    text = _cleaned(text)
    names = [text, *map(unquote, _IN_URL.findall(text)), *_THREAD.findall(text)][:_MOST_TRIED]
    if link := _SLACK_LINK.search(text):
        channel, ts = link[1], link[4] or f"{link[2]}.{link[3]}"
        card = await SLACK_CARDS.at(f"{channel}:{ts}").get(store)
        names += [*([card.thread] if card else []), Place(adapter=SLACK, channel=channel, thread=ts).id]
    for name in dict.fromkeys(each for given in names for each in (given, given.strip(_AROUND))):
        if name.count(":") >= 2 and await store.length(name):
            return name
    for request_id, _ in requests_in(text)[:_MOST_TRIED]:
        if found := await thread_of_request(store, request_id):
            return found
    return None


async def thread_of_request(store: Store, request_id: str) -> str | None:
    """Return the thread of a request that is open, is among its last to close, or was shown by the API."""
    if await store.length(own := gateway_thread(request_id)):
        return own
    if remembered := await REQUEST_THREADS.at(request_id).get(store):
        return remembered
    for label in (labels.of_request(request_id), labels.of_closed_request(request_id)):
        if rows := await store.labelled(label, limit=_MOST_FORKS):
            # A fork has a copy of its original's requests.
            return min((thread_id for thread_id, _ in rows), key=is_fork)
    return None


def _cleaned(text: str) -> str:
    return "".join(character for character in text if not is_invisible(character)).strip()
