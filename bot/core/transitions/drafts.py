"""Where answers are held as drafts, each waits for approval before it is sent."""

from sayso.core.approvals.requests import Closure
from sayso.core.context.state import Note
from sayso.core.delivery import notices
from sayso.core.delivery.outbox import Answer
from sayso.core.edits import edit_run, say, without
from sayso.core.record import replace
from sayso.core.thread import Thread


def answer(thread: Thread, content: Answer) -> Thread:
    if thread.draft_policy is None:
        return say(thread, "answer", content)
    return thread if content.interim else replace(thread, drafts={**thread.drafts, thread.seq: content})


def decided(thread: Thread, draft: int, closure: Closure | None) -> Thread:
    content = thread.drafts[draft]
    thread = replace(thread, drafts=without(thread.drafts, draft))
    if closure == "approved":
        return say(thread, "answer", content)
    thread = replace(thread, news=(*thread.news, Note("draft_dropped", content.text)))
    if closure != "rejected":  # Whoever rejects a draft has the Reply button, and the last word.
        thread = say(thread, "end", notices.SORRY)
    if thread.active_run:
        return thread
    return edit_run(thread, ended="cancelled" if closure == "rejected" else "failed")
