"""Reading an approver's reply as a decision.

An approval is accepted only when every line is accounted for: a greeting, the word, a courtesy, a signature,
or a notice that speaks of the mail itself. A list of forbidden words would miss "make it 50", and every
other language. Shape alone will not do either: a footer and a condition can both be a sentence on its own.
Position does help. People type above their signature, so whatever is below that is a footer, unless it reads
as a postscript.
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
    if request.kind not in ("doubt", "handover"):
        vote = read_vote(text, sender_name=sender_name)
        if request.policy.batch and _SOME_ROWS.search(vote.reason):
            vote = _UNCLEAR  # A typed word decides every row, and "reject 3" does not mean that.
        return vote.decision, text if vote.decision == "unclear" else vote.reason
    # A bare yes could mean either of their choices. A label must stand as plainly as a yes.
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
    lines = _without_footers(without_notices(lines), sender_name)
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
        return _rejection(rejection, below)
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
    terms|should|must|requir\w*|needs?|needed|await\w*|what|why|how|who|which|
    nein|nicht|nur|wenn|aber|sofern|vorbehalt\w*|non|pas|mais|sauf|solo|pero|não|niet|nie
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
    r"|(?:please )?let me know if you (?:have any questions|need anything else)"
    r"|(?:mit freundlichen|viele|beste) grü(?:ß|ss)en?|danke|merci|cordialement|gracias|saludos|mvh"
)
# The repeat is bounded because "best regards" reads as one phrase or two, doubling the work each time.
COURTESY = re.compile(rf"(?:(?:{_THANKS}(?: {_THANKS_FOR})?|{_FAREWELL})\b[ ,.!]*){{1,4}}", re.I)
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

_LINK_AT_END = re.compile(r"(?:https?://|www\.)\S+$")

_STAMP = re.compile(
    r"""(?=.*(?:sent|gesendet|envoyé|enviado|inviato|verzonden|verstuurd|skickat|sendt|wysłane|отправлено|
    送信|发自|보냄|get\ \w+\ for|aka\.ms/))(?=.*(?:phone|ipad|ios|android|galaxy|outlook|mail|mobile)).*
    |sent\ (?:from|via|using)\ (?:my\ )?(?-i:[A-Z]).*
    |\W*(?:(?:sensitivity|(?:information\ )?classifi\w+(?:\ as)?|confidential|internal|public|
    external(?:\ (?:e-?mail|message|sender))?|restricted|official|general|disclaimer|caution)\b\W*){1,3}""",
    re.I | re.X,
)
# A notice is known by its topic and not by its wording, so these are words and not footers.
_NOTICE_WORD = re.compile(
    r"""\b(?:(?P<itself>(?:th(?:is|e\ present)|diese|cet?|est[ae]|quest[ao]|dit|deze)\ (?:electronic\ )?
    (?:e-?mail|mail|messag|mensa|communication|transmission|nachricht|courriel|correo|bericht)|my\ working)|
    (?P<formal>addressee|intended|working\ hours|originated|extern|phishing|virus|confiden[tcz]|privileged|
    prohibi|unlawful|unauthori|liabil|disclos|disseminat|opinions|privacy|registered|environment|
    before\ (?:you\ )?print|click\ (?:on\ |any\ )?links|notify\ the\ sender|
    suspicious|regulated|vertr[ao]u|irrtümlich|unbefugt|interdit)|
    e-?mail|sender|recipient|attachment|links|click|repl[yi]|respon[ds]|hours|outside|caution|scann|in\ error|
    by\ mistake|distribut|views|delete|notify|personal\ data|england|ltd|consider|office|author|represent
    |    empfänger|absender|adressat|anhäng|destinat|expéditeur|remitente|erreur)""",
    re.I | re.X,
)
_POSTSCRIPT = re.compile(
    r"""[$€£]|\b(?:p\.?s|approv\w*|reject\w*|refund\w*|pay|wait|hold|until|cancel|proceed|agrees?|
    first|beforehand|provided\ that|only\ (?:if|once|when|after)|(?:as|so)\ long\ as)\b""",
    re.I | re.X,
)
_ABOUT_THE_REQUEST = re.compile(rf"\?|\bI\b|{_POSTSCRIPT.pattern}", re.I | re.X)
_CONDITION = re.compile(
    r"""\W*(?:p\.?s\W+)?(?:(?:but|only|nur|aber|solo|seulement)\b\W*)*
    (?:but|only(?=\ \W?\d)|if(?!\ you\b)|unless|provided|assuming|once|after|pending|(?:as|so)\ long\ as|
    on\ condition|not\ (?:yet|before|until)|wenn|falls|sofern|si|se|mits)\b[^,]*""",
    re.I | re.X,
)
_STAMP_WORDS = 9
_POSTSCRIPT_WORDS = 8
_WRAPPED = 50
"""A shorter line was ended by its writer, and not by wrapping."""


def is_hedged(text: str) -> bool:
    """Return whether text has a sign of a negation, a question, a condition or second thoughts."""
    return bool(_HEDGE.search(text))


def is_condition(line: str) -> bool:
    """Return whether a line is plainly a clause that hangs on the vote, and no sentence of its own."""
    return bool(_CONDITION.fullmatch(line))


def opens_signature(line: str) -> bool:
    return bool(_DELIMITER.fullmatch(line) or COURTESY.fullmatch(line))


def is_mere_closing(lines: Sequence[str], sender_name: str) -> bool:
    own_words = set(_WORD.findall(sender_name.casefold()))
    signed = delimited = False
    for previous, line, following in zip(["", *lines], lines, [*lines[1:], ""], strict=False):
        plain = _without_contacts(line)
        if _DATE.search(line):
            return False
        if not line or _DELIMITER.fullmatch(line):
            delimited = line == "--"
            continue
        courtesy = COURTESY.match(plain)
        rest = plain[courtesy.end() :] if courtesy else plain
        if is_hedged(rest) or not _SIGNATURE_CHARACTERS.fullmatch(rest):
            return False
        if not re.search(r"[^\W_]", rest):
            continue
        if signed:
            if not (previous or following) and re.search(r": \w", rest):
                return False
            is_caption = bool(_LINK_AT_END.search(line)) and len(rest.split()) <= _STAMP_WORDS
            if not _is_detail(rest, own_words, delimited or is_caption):
                return False
        elif not _is_name(rest, own_words, is_alone=not (following or courtesy or delimited)):
            return False
        signed = True
    return True


def _without_contacts(line: str) -> str:
    return " ".join(_CONTACT.sub(" ", line).split())


def _is_name(line: str, own_words: set[str], *, is_alone: bool) -> bool:
    """Return whether a line can open a signature: a name, perhaps followed by a title or a firm."""
    name, *details = re.split(r" ?[|,·•] ?| [\u2013\u2014-] ", line.strip("*_ \u2013\u2014-"), maxsplit=1)
    words = _WORD.findall(name)
    if not 0 < len(words) <= 4 or re.search(r"[\d:]", name):
        return False
    is_own = all(word.casefold() in own_words for word in words)
    # Capitals alone do not make a name, as German shows. A short form or initials begin as the name does.
    begins_alike = not own_words or any(own[0] == words[0][0].casefold() for own in own_words)
    if is_alone and not (begins_alike and (len(words) < 3 or words[-1].casefold() in own_words)):
        return False
    looks_like_one = words[0][0].isupper() and not (name.isupper() and len(name) > 4)
    if not (is_own or (looks_like_one and _is_detail(name, own_words, delimited=False))):
        return False
    return all(_is_detail(detail, own_words, delimited=False) for detail in details)


def _is_detail(line: str, own_words: set[str], delimited: bool) -> bool:
    """Return whether a line is a title, a firm or an address. Below "--" or on a link, it may be a motto."""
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


def _without_footers(lines: list[str], sender_name: str) -> list[str]:
    """Cut the paragraphs below a signature with the sender's full name, as a mail program adds it."""
    name = set(_WORD.findall(sender_name.casefold()))
    signed = (at for at, line in enumerate(lines) if set(_WORD.findall(line.casefold())) == name)
    if len(name) < 2 or (start := next(signed, None)) is None:
        return lines
    end = next((at for at in range(start, len(lines)) if not lines[at]), len(lines))
    return lines if any(map(_is_postscript, _unwrapped(lines[end:]).splitlines())) else lines[:end]


def _is_postscript(text: str) -> bool:
    """Return whether a line or a wrapped paragraph may have been typed. A few words need less to seem so."""
    words = _without_contacts(text)
    if _POSTSCRIPT.search(words) or is_condition(words) or words[:1].islower():
        return True
    is_plain = _WORD.search(words) and not (
        is_hedged(words) or _INSTRUCTION.search(words) or _DATE.search(text)
    )
    return bool(words) and len(words.split()) <= _POSTSCRIPT_WORDS and not is_plain


def _unwrapped(lines: Sequence[str]) -> str:
    """Join each line that wrapping has ended to the next."""
    pairs = zip(lines, [*lines[1:], ""], strict=False)
    return "".join(
        line + (" " if len(line) >= _WRAPPED and after[:1].islower() else "\n") for line, after in pairs
    )


def without_notices(lines: Sequence[str]) -> list[str]:
    """Blank out the banners, footers and stamps that speak only of the mail itself."""
    kept: list[str] = []
    for paragraph in (list(group) for has_text, group in groupby(lines, bool) if has_text):
        starts = (at for at, line in enumerate(paragraph) if _notice_weight(line) > 1)
        start = next(starts, len(paragraph))
        rest = paragraph[:start] if is_notice(paragraph[start:]) else paragraph
        kept += [*("" if _is_stamp(line) or is_notice([line]) else line for line in rest), ""]
    return kept


def _is_stamp(line: str) -> bool:
    """Return whether a line only names the program that sent a mail, or labels the mail."""
    rest = _without_contacts(line).strip("[] ")
    words = _WORD.findall(rest)
    if len(words) > _STAMP_WORDS or not _STAMP.fullmatch(line) or not _SIGNATURE_CHARACTERS.fullmatch(rest):
        return False
    has_more = _DATE.search(line) or re.search(r"[.,;] \S", rest) or sum(map(str.islower, words)) > 3
    return not (has_more or is_hedged(rest) or _INSTRUCTION.search(rest) or _ABOUT_THE_REQUEST.search(rest))


def is_notice(lines: Sequence[str]) -> bool:
    """Return whether lines speak only of the mail. A typed condition would be at an end, so both must."""
    text = "".join(line + (" " if len(line) >= _WRAPPED else "\n") for line in lines).strip("*_-= \n")
    pieces = re.split(r"(?<=[.!])[,;]? (?!\d)|\n(?![a-z].*\n)", text)
    sentences = [piece for piece in pieces if not COURTESY.fullmatch(piece)] or [""]
    if _ABOUT_THE_REQUEST.search(_CONTACT.sub("", text)) or text[:1].islower():
        return False
    ends = sentences[0], sentences[-1]
    if any(
        end in lines and not (_is_formal(end) and _notice_weight(end) > 1 + is_hedged(end)) for end in ends
    ):
        return False  # A line of its own may have been typed next to a notice.
    ends_fit = all(_notice_weight(end) > is_condition(end) for end in ends)
    least = 3 + is_hedged(re.sub(r"(?i)no\. \d|before (?:you )?print", "", text))
    return ends_fit and _is_formal(text) and _notice_weight(text) >= least


def _is_formal(text: str) -> bool:
    return any(word["formal"] for word in _NOTICE_WORD.finditer(text))


def _notice_weight(text: str) -> int:
    """Count the different words about mail in a text. Those by which it names itself count twice."""
    found = {word[0].lower(): 2 if word["itself"] else 1 for word in _NOTICE_WORD.finditer(text)}
    return sum(found.values())
