"""Choose the next thing to do about a request that is too large for the model's context."""

from dataclasses import dataclass
from itertools import accumulate

from sayso.core.context import compaction
from sayso.core.context.state import Result, Summary, Turn
from sayso.core.events import Excerpt, Trimmed
from sayso.core.thread import Thread
from sayso.models.protocol import BYTES_PER_TOKEN
from sayso.runtime.request_builder import RequestBuilder

_FULL = 0.75
"""The share of the context that a request may fill. The rest allows for the reply and a low estimate."""
_ROOMY = 0.5
"""The share to shrink to. Shrinking spoils the provider's cache, so it must leave room for many steps."""
_LEAST_CHARS = 400


@dataclass(frozen=True)
class Compactor:
    """Decides how to shrink a thread's history to fit a context of `window` tokens."""

    builder: RequestBuilder
    images: dict[str, str]
    window: int

    def is_over(self, tokens: int) -> bool:
        return tokens > self.window * _FULL

    def remedy(self, thread: Thread) -> Trimmed | Excerpt | None:
        """Return the next way to shrink the history, or None once nothing would help.

        Old entries are trimmed first, then summarised. New entries are cut last.
        """
        trimmed = compaction.trimmed(thread, Trimmed())
        size = self._tokens(trimmed)
        excerpt = self._excerpt(trimmed) if size > self.window * _ROOMY else None
        if trimmed.context.history != thread.context.history and (excerpt or not self.is_over(size)):
            return Trimmed()
        return excerpt or (self._cut(thread) if self.is_over(size) else None)

    def oldest_runs(self, thread: Thread, most: int) -> Excerpt | None:
        """If the history has over `most` answers, choose the start to summarise, so that half are left."""
        history = thread.context.history
        ends = [
            end for end, entry in enumerate(history, 1) if isinstance(entry, Turn) and not entry.reply.calls
        ]
        return self._excerpt(thread, ends[-(most // 2) - 1]) if len(ends) > most else None

    def _tokens(self, thread: Thread) -> int:
        return self.builder.request(thread, self.images).tokens

    def _excerpt(self, thread: Thread, most_entries: int | None = None) -> Excerpt | None:
        """Choose as much old history as one call can summarise, keeping each call with its result."""
        history, chars = thread.context.history, int(self.window * BYTES_PER_TOKEN * 0.6)
        old = history[: compaction.first_new(history)][:most_entries]
        sizes = accumulate(len(self.builder.transcript.as_event(entry).encode()) for entry in old)
        ends = [
            (end, size)
            for end, size in enumerate(sizes, 1)
            if not (isinstance(after := history[end], Result) and not after.late)
            and not isinstance(history[end - 1], Summary)
        ]
        if not ends:
            return None
        return Excerpt(
            entries=max((end for end, size in ends if size <= chars), default=ends[0][0]), chars=chars
        )

    def _cut(self, thread: Thread) -> Trimmed | None:
        """Find a length to which results can be cut so that the request fits."""
        chars = self.window * BYTES_PER_TOKEN // 2
        while chars >= _LEAST_CHARS:
            if not self.is_over(self._tokens(compaction.trimmed(thread, Trimmed(chars=chars)))):
                return Trimmed(chars=chars)
            chars //= 2
        return None
