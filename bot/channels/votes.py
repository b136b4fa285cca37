"""Reading an approver's reply as a decision.

An approval is accepted only when every line is accounted for: a greeting, the word, a courtesy, a signature
or a legal footer. A list of forbidden words would miss "make it 50", and every other language.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby, takewhile
from typing import Literal

from sayso.core.approvals.requests import Decision, Request

_MAX_LENGTH = 10_000
_MAX_REASON = 1_000
_INVISIBLE = re.compile("[\u200b-\u200f\u2060\ufe0f\ufeff\U0001f3fb-\U0001f3ff]")
_FRIENDLY = re.compile(r"[👍✅✔🙏🙂😊😀🎉👌]|(?<!\S):-?\)")
_PAUSE = r"[ .,;:!*_\"'\u201c\u201d()\[\]\u2013\u2014-]"

_HELLO = r"(?:hi|hello|hey|dear|greetings|(?:good )?(?:morning|afternoon|evening))"
_ADDRESSEE = r"(?:there|all|team|folks|everyone|bot|sayso|(?-i:[A-Z][a-z.']*))"
_GREETING_LINE = re.compile(rf"{_HELLO}(?:,? {_ADDRESSEE}){{0,3}} ?[,.!:]*|sayso[,:]", re.I)
_GREETING_START = re.compile(rf"{_HELLO}(?: {_ADDRESSEE}){{0,2}} ?[,.!:\u2013\u2014-]+ ?", re.I)

_YES = r"(?:yes|(?:i |(?:this|it|that) is |it's |request )?approved?(?: it| this(?: request)?| by me)?)\b"
_AGREEMENT = r"(?:please|ok|okay|sure|go ahead|proceed|do it|(?:looks|sounds|all) good(?: to me)?|lgtm)\b"
_APPROVAL = re.compile(
    rf"{_PAUSE}*(?:(?:ok|okay|sure|looks good|thanks|thank you){_PAUSE}+)?"
    rf"{_YES}(?:{_PAUSE}+(?:{_YES}|{_AGREEMENT})){{0,4}}(?:{_PAUSE}*$|{_PAUSE}+)",
    re.I,
)
_MORE_APPROVAL = re.compile(rf"(?:(?:{_YES}|{_AGREEMENT}){_PAUSE}*){{1,4}}", re.I)
_REJECTION = re.compile(
    rf"{_PAUSE}*(?:(?:no{_PAUSE}+)?(?:i )?(?P<firm>reject(?:ed)?)\b(?: (?:it|this)(?= ?[.,:!]|$))?"
    rf"|no(?=[*_\"']*(?:$| ?[.,;:!\u2013\u2014]| -| \(| thank"
    rf"| because)))(?:{_PAUSE}*$|[ .,;:!*\u2013\u2014-]*)",
    re.I,
)
_UNDOES_REJECTION = re.compile(r"\?|(?:if|unless|when|only|or|not(?=\W*$)|nothing)\b", re.I)
_UNDOES_NO = re.compile(
    r"\b(?:yes|approved?|go ahead|proceed|fine|ok|okay|good|problems?|worries|objections?)\b", re.I
)
_SOME_ROWS = re.compile(
    r"^[^\w$€£]*\d|#\d|\b(?:rows?|lines?|items?|numbers?) \d|\b(?:except|others|the rest)\b"
    r"|\bthe (?:first|second|third|last|\d+(?:st|nd|rd|th))\b",
    re.I,
)


@dataclass(frozen=True)
class Vote:
    decision: Literal["approve", "reject", "unclear"]
    reason: str = ""
    """What a rejection gave as its reason, if anything."""


_UNCLEAR = Vote("unclear")


def read_decision(text: str, request: Request, *, sender_name: str = "") -> tuple[Decision, str]:
    """Return the decision that a typed reply gives on a request, and its answer or reason."""
    if request.question:
        return "answer", text
    if request.kind != "doubt":
        vote = read_vote(text, sender_name=sender_name)
        if request.policy.batch and _SOME_ROWS.search(vote.reason):
            vote = _UNCLEAR  # A typed word decides every row, and "reject 3" does not mean that.
        return vote.decision, text if vote.decision == "unclear" else vote.reason
    # A bare yes could mean either "it happened" or "run it again". A label must stand as plainly as a yes.
    if read_vote(text, sender_name=sender_name).decision == "unclear":
        for decision, label, _ in request.choices:
            as_a_yes, times = re.subn(rf"\b{label}\b", "approve", text, count=1, flags=re.IGNORECASE)
            if times and read_vote(as_a_yes, sender_name=sender_name).decision == "approve":
                return decision, ""
    return "unclear", text


def read_vote(new_text: str, *, sender_name: str = "") -> Vote:
    """Read a reply as a yes, a no, or unclear. `sender_name` lets an uncapitalised signature pass."""
    if len(new_text) > _MAX_LENGTH:
        return _UNCLEAR
    text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", new_text)).replace("\u2019", "'").strip()
    lines = [" ".join(line.split()) for line in _FRIENDLY.sub(" ", text).strip().splitlines()]
    while lines and (not lines[0] or _is_opening(lines[0])):
        del lines[0]
    if not lines:
        return _UNCLEAR
    first, *below = lines
    if (greeting := _GREETING_START.match(first)) and _is_harmless(greeting[0]):
        first = first[greeting.end() :]
    if approval := _APPROVAL.match(first):
        return _approval(approval, below, sender_name)
    if rejection := _REJECTION.match(first):
        return _rejection(rejection, without_footers(below))
    return _UNCLEAR


def _is_opening(line: str) -> bool:
    return bool(_GREETING_LINE.fullmatch(line) or COURTESY.fullmatch(line)) and _is_harmless(line)


def _is_harmless(greeting: str) -> bool:
    return not is_hedged(greeting) and not re.search(_YES, greeting, re.I)


def _approval(word: re.Match[str], below: list[str], sender_name: str) -> Vote:
    rest = word.string[word.end() :]
    # "Approved, Dana" is signed, but "Approve Alice" picks one of several things.
    if rest and not COURTESY.match(rest) and not re.search(r"[.,!\u2013\u2014-] ?$", word[0]):
        return _UNCLEAR
    others = [line for line in [rest, *below] if not _MORE_APPROVAL.fullmatch(line)]
    return Vote("approve") if is_mere_closing(others, sender_name) else _UNCLEAR


def _rejection(word: re.Match[str], below: list[str]) -> Vote:
    rest = word.string[word.end() :]
    reason = " ".join(
        line for line in takewhile(lambda line: not opens_signature(line), [rest, *below]) if line
    )
    if _UNDOES_REJECTION.match(rest) and (rest.startswith("?") or not re.search(r"[.,;:!-] ?$", word[0])):
        return _UNCLEAR
    if any(_APPROVAL.fullmatch(line) for line in [rest, *below]):
        return _UNCLEAR
    if not word["firm"] and _UNDOES_NO.search(re.sub(r"(?i)(?:\bnot|n't|\bnever) (?:\w+ )?\w+", "", reason)):
        return _UNCLEAR
    return Vote("reject", reason[:_MAX_REASON])


_HEDGE = re.compile(
    r"""[?¿؟~%$€£¥<>]|n't\b|\bp\.?s\b|\bmax\W*\d|\b(?:
    no|not|nope|never|none|nothing|cannot|dont|cant|wont|without|except\w*|exclud\w+|
    if|unless|until|till|when|once|after|before|only|but|however|though|although|provided|providing|assuming|
    pending|subject|condition\w*|contingent|depend\w*|otherwise|instead|first|just|half|partial\w*|less|
    wait|hold|stop|pause|cancel\w*|reject\w*|den(?:y|ied)|declined?|ignore|disregard|retract\w*|revoked?|
    withdrawn?|undo|scratch|actually|kidding|jk|oops|sorry|wrong|mistake|maybe|perhaps|probably|tentative\w*|
    provisional\w*|later|tomorrow|next|(?:mon|tues|wednes|thurs|fri|satur|sun)day|usd|eur|gbp|dollars|euros|
    (?:as|so)\ long\ as|in\ case|given|upon|within|under|partly|soon|today|tonight|eventually|joking|
    negative|abort|rescind\w*|refused?|veto|(?:un|dis)approved?|received|noted|
    what|why|how|who|which|nein|nicht|nur|wenn|aber|non|pas|mais|sauf|solo|pero|não|niet|nie
    )\b""",
    re.I | re.X,
)
_THANKS = r"(?:many |with )?(?:thanks?(?: you)?|thx|ty)(?: (?:a lot|again|all|team|so much|very much))?"
_THANKS_FOR = (
    r"for (?:(?:checking|asking|handling|flagging|sorting|sending|raising|taking care of)"
    r"(?: (?:this|it|that))?(?: (?:out|in|over))?"
    r"|(?:the|your) (?:quick |fast )?(?:help|work|update|reminder|heads.up|turnaround|details)|this)"
)
_FAREWELL = (
    r"(?:(?:and |& |with )?(?:best|kind(?:est)?|warm(?:est)?) |and |& )?(?:regards|wishes)|(?:all the )?best"
    r"|cheers|br|rgds|(?:yours )?sincerely|yours(?: truly| faithfully)?|warmly"
    r"|take care|(?:much )?appreciated"
    r"|have a (?:good|great|nice|lovely) (?:day|one|evening|weekend)"
    r"|(?:mit freundlichen|viele|beste) grü(?:ß|ss)en?|danke|merci|cordialement|gracias|saludos|mvh"
)
# The repeat is bounded because "best regards" reads as one phrase or two, doubling the work each time.
COURTESY = re.compile(rf"(?:(?:{_THANKS}(?: {_THANKS_FOR})?|{_FAREWELL})\b[ ,.!]*){{1,4}}", re.I)
_SENT_FROM = re.compile(
    r"(?:sent (?:from|with|via|using)|get outlook for) (?:my )?"
    r"(?:(?:(?-i:[A-Z0-9][\w-]*)|iphone|ipad|ios|for|on|mobile|phone|smartphone"
    r"|device|secure|email)\b[ .]*){1,7}"
    r"|von meinem \w+ gesendet|envoyé de mon \w+|enviado (?:desde mi|do meu) \w+",
    re.I,
)
_STOCK_LINE = re.compile(
    r"(?:please )?consider the environment before printing(?: this e-?mail)?\.?"
    r"|(?:please )?let me know if you (?:have any questions|need anything else)[.!]?",
    re.I,
)
_DELIMITER = re.compile(r"[-_=*\u2013\u2014]+")
_CONTACT = re.compile(
    r"<?(?:https?://|www\.|mailto:|tel:)[^\s<>]+>?|<?(?<![\w.+-])[\w.+-]+@[\w.-]+>?|\[(?:cid|image):[^\]]*\]"
    r"|\+?\(?\d(?:[ ().-]{0,2}\d){6,}|(?<![\w-])[\w-]+\.(?:com|org|net|io|co)\b"
    r"|\((?:she|he|they)/\w+\)|[📞📱☎📧✉🌐📍]"
    r"|\b(?:vat|company|registered|registration|reg\.?) no\b\.?",
    re.I,
)
_DATE = re.compile(r"\b(?:\d{4}[./-]\d\d?[./-]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})\b")
_WORD = re.compile(r"[^\W\d_]+")
_SIGNATURE_CHARACTERS = re.compile(r"[\w .,:;|/&@#*+()'\"·•®©\u2013\u2014-]*")
_LOWER_CASE_IN_SIGNATURES = re.compile(
    r"of|and|at|in|for|the|de|la|van|von|der|st|nd|rd|th|s|[a-z]|tel|phone|mobile"
    r"|cell|fax|office|email|web|ext"
    r"|she|her|he|him|they|them|manager|director|lead|head|officer|engineer|analyst|team|customer|support"
    r"|success|finance|sales|operations|engineering|product|accounts?|founder"
)
_INSTRUCTION = re.compile(
    r"\b(?:it|this|that|make|use|send|pay|refund|change|keep|check|ask|please|do|is"
    r"|up to|at most|limit|cap)\b",
    re.I,
)
_ABBREVIATION = re.compile(r"\b(?:\w|inc|ltd|llc|co|corp|jr|sr|st|ave|rd)\.$", re.I)

_FOOTER_OPENING = re.compile(
    r"\W*(?:confidential|disclaimer|(?:legal|important|privacy) notice|notice|the (?:information|contents?) "
    r"|th(?:is|e) (?:e-?mail|message|communication|transmission)|if you (?:are not|have received|received)"
    r"|any (?:views|opinions|unauthori|review)|[\w &.,]{0,60}\bregistered in "
    r"|diese (?:e-?mail|nachricht)|ce (?:message|courriel)|este (?:mensaje|correo))",
    re.I,
)
_LEGAL = re.compile(
    r"confiden[tc]|privileged|intended|addressee|recipient|in error|by mistake|the sender|prohibited|unlawful"
    r"|unauthori[sz]ed|liabil|virus|disclos|disclaimer|distribut|disseminat|registered|opinions|delete|notify"
    r"|england|vertraulich|empfänger|adressat|irrtümlich|unbefugt|destinat|erreur|interdit|prohibid",
    re.I,
)
_PERSONAL = re.compile(
    r"[?$€£]|\b(?:I|approv\w*|reject\w*|refund\w*|pay|wait|hold|until|cancel|proceed)\b", re.I
)


def is_hedged(text: str) -> bool:
    """Return whether text has a sign of a negation, a question, a condition or second thoughts."""
    return bool(_HEDGE.search(text))


def opens_signature(line: str) -> bool:
    return bool(_DELIMITER.fullmatch(line) or COURTESY.fullmatch(line) or _is_stock(_without_contacts(line)))


def _is_stock(line: str) -> bool:
    if _SENT_FROM.fullmatch(line):
        return not (is_hedged(line) or _INSTRUCTION.search(line))
    return bool(_STOCK_LINE.fullmatch(line))


def is_mere_closing(lines: Sequence[str], sender_name: str) -> bool:
    own_words = set(_WORD.findall(sender_name.casefold()))
    signed = delimited = False
    for line in without_footers(lines):
        plain = _without_contacts(line)
        if _DATE.search(line):
            return False
        if not line or _DELIMITER.fullmatch(line):
            delimited = line == "--"
            continue
        if _is_stock(plain):
            continue
        courtesy = COURTESY.match(plain)
        rest = plain[courtesy.end() :] if courtesy else plain
        if is_hedged(rest) or not _SIGNATURE_CHARACTERS.fullmatch(rest):
            return False
        if not re.search(r"[^\W_]", rest):
            continue
        if not (_is_detail(rest, own_words, delimited) if signed else _is_name(rest, own_words)):
            return False
        signed = True
    return True


def _without_contacts(line: str) -> str:
    return " ".join(_CONTACT.sub(" ", line).split())


def _is_name(line: str, own_words: set[str]) -> bool:
    """Return whether a line can open a signature: a name, perhaps followed by a title or a firm."""
    name, *details = re.split(r" ?[|,·•] ?| [\u2013\u2014-] ", line.strip("*_ \u2013\u2014-"), maxsplit=1)
    words = _WORD.findall(name)
    if not 0 < len(words) <= 4 or re.search(r"[\d:]", name):
        return False
    is_own = all(word.casefold() in own_words for word in words)
    looks_like_one = words[0][0].isupper() and not (name.isupper() and len(name) > 4)
    if not (is_own or (looks_like_one and _is_detail(name, own_words, delimited=False))):
        return False
    return all(_is_detail(detail, own_words, delimited=False) for detail in details)


def _is_detail(line: str, own_words: set[str], delimited: bool) -> bool:
    """Return whether a line is a title, a firm or an address. Below "--", a sentence may be a motto."""
    if _INSTRUCTION.search(re.sub(r"\bIT\b", "", line)):
        return False
    if delimited and line[0].isupper():
        return True
    if line.endswith(".") and not _ABBREVIATION.search(line):
        return False
    return all(
        word[0].isupper() or word.casefold() in own_words or _LOWER_CASE_IN_SIGNATURES.fullmatch(word)
        for word in _WORD.findall(line)
    )


def without_footers(lines: Sequence[str]) -> list[str]:
    kept: list[str] = []
    for paragraph in (list(group) for has_text, group in groupby(lines, bool) if has_text):
        start = next((at for at, line in enumerate(paragraph) if _FOOTER_OPENING.match(line)), len(paragraph))
        kept += [*(paragraph[:start] if _is_footer(" ".join(paragraph[start:])) else paragraph), ""]
    return kept


def _is_footer(text: str) -> bool:
    """Return whether text is a legal footer. A real condition would be at an end, so both must be legal."""
    pieces = re.split(r"(?<=[.!])[,;]? (?!\d)", text.strip("*_-= "))
    sentences = [piece for piece in pieces if not COURTESY.fullmatch(piece)] or [""]
    if _PERSONAL.search(text) or not (_LEGAL.search(sentences[0]) and _LEGAL.search(sentences[-1])):
        return False
    return len({term.lower() for term in _LEGAL.findall(text)}) >= 2 or not is_hedged(text)
