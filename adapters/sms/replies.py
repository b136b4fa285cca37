"""Read a text as a carrier's keyword, or as a vote with its code.

A text has no greeting, signature or footer to allow for. So a yes counts only if every word of it is known.
"""

import re
import unicodedata
from typing import Literal, NamedTuple

from sayso.channels.votes import read_decision
from sayso.core.approvals.requests import Decision, Request
from sayso.core.text import is_invisible

Keyword = Literal["STOP", "START", "HELP", ""]

# With a full stop, "Cancel." or "Help!" is more likely a word to the bot, and Twilio lets it pass.
_KEYWORDS: dict[Keyword, str] = {
    "STOP": r"(stop ?all|stop|unsubscribe|opt[ -]?out)[.!]*|cancel|end|quit|revoke",
    "START": r"(start|unstop)[.!]*",
    "HELP": r"help|info",
}
_YES = {"yes", "y", "yep", "yeah", "approve", "approved", "ok", "okay"}
_NO = {"no", "n", "nope", "reject", "rejected"}
_COURTESY = re.compile(r"\b(?:please|pls|thanks|thank you|thx|ty|go ahead|code|to|i)\b|[👍✅✔🙏🙂😊👌]")
_PUNCTUATION = re.compile(
    "[\\s.,;:!#*_\"'()\\[\\]\u2018\u2019\u201c\u201d\u2013\u2014\u3002\U0001f3fb-\U0001f3ff-]+"
)
_PARTS = re.compile(r"(\D*)(\d{4,}|\d{1,3}(?:[ .-]\d{1,3}){0,5})?(.*)", re.S)


class Reply(NamedTuple):
    """A text, divided at its first number."""

    before: str
    code: str
    after: str

    @property
    def has_vote_word(self) -> bool:
        """Whether a yes or a no is all that comes before the code, or else is the first word after it."""
        words = _words(self.before) or _words(self.after)[:1]
        return bool(words) and set(words) <= _YES | _NO


def keyword(text: str) -> Keyword:
    return next((name for name, words in _KEYWORDS.items() if re.fullmatch(words, text.strip(), re.I)), "")


def divide(text: str) -> Reply:
    plain = "".join(each for each in unicodedata.normalize("NFKC", text) if not is_invisible(each))
    parts = _PARTS.fullmatch(plain)
    assert parts is not None
    code = "".join(str(int(each)) for each in parts[2] or "" if each.isdecimal())
    return Reply(parts[1], code, parts[3])


def decide(reply: Reply, request: Request) -> tuple[Decision, str]:
    """Return the decision that a reply with the request's code gives, and its reason or answer."""
    before, after = _words(reply.before), _words(reply.after)
    if request.question:
        answer = _trimmed(reply.after or reply.before)
        return ("answer", answer) if answer and not (before and after) else ("unclear", "")
    if request.kind == "doubt":  # A yes could mean either "it happened" or "run it again".
        chosen = (each.decision for each in request.choices if _words(each.label) == before + after)
        return next(chosen, "unclear"), ""
    if before + after and set(before + after) <= _YES:
        return "approve", ""
    if not (reply.has_vote_word and set(before or after[:1]) <= _NO):
        return "unclear", ""
    reason = _trimmed(reply.after if before else re.sub(rf"(?is)^.*?\b{after[0]}\b", "", reply.after))
    # The first reading finds a condition, and the second a no that means yes, as in "no problem".
    readings = (read_decision(form.format(reason), request)[0] for form in ("Reject {}", "No, {}"))
    return ("reject", reason) if set(readings) == {"reject"} else ("unclear", "")


def _words(text: str) -> list[str]:
    """Return what is left without punctuation and courtesies. A question mark is a word."""
    return _COURTESY.sub(" ", _PUNCTUATION.sub(" ", text.casefold())).split()


def _trimmed(text: str) -> str:
    return re.sub(r"^(?:[\s,;:!\u2013\u2014]|[.-](?!\d))+", "", text).strip()
