"""What a thread is doing just now, as far as its readers may know."""

from dataclasses import dataclass, field

from sayso.adapters.slack.kit import shorten
from sayso.adapters.slack.links import inert, whole_words
from sayso.adapters.slack.markdown import split
from sayso.core.calls.state import Call
from sayso.core.thread import Thread

_NEUTRAL = "Working on it"


@dataclass
class Work:
    attempt: str = ""
    pieces: list[str] = field(default_factory=list)
    progress: dict[str, str] = field(default_factory=dict)

    def write(self, attempt: str, text: str) -> None:
        if attempt != self.attempt:
            self.attempt, self.pieces = attempt, []
        if text:
            self.pieces.append(text)

    def is_visible(self, thread: Thread) -> bool:
        return bool(self._is_writing(thread) or _running(thread))

    def parts(self, thread: Thread) -> list[str]:
        return split(whole_words("".join(self.pieces))) if self._is_writing(thread) else []

    def task(self, thread: Thread) -> str:
        calls = [] if thread.audience.exposed else _running(thread)
        doing = [": ".join(filter(None, [c.proposal.name, self.progress.get(c.id)])) for c in calls]
        return shorten(inert(" ".join(", ".join(doing).split())), 250) or _NEUTRAL

    def _is_writing(self, thread: Thread) -> bool:
        return bool(self.pieces) and self.attempt == thread.model.claim


def _running(thread: Thread) -> list[Call]:
    return [call for call in thread.calls.open if call.phase == "running" and not call.abandoned]
