"""Recognise mail that its sender passed on for someone else, and find out who that is said to be.

A signature proves only who sent a mail. A list, a form or a help desk signs strangers' words with the team's
own domain, so any sign of a relay takes verification away. Anyone can forge these signs, which is why they
grant nothing, and why only the team's own relays are believed about whom to answer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from sayso.adapters.email.account import Account, is_listed
from sayso.adapters.email.authentication import is_aligned
from sayso.adapters.email.parsing.headers import addresses, mailboxes
from sayso.adapters.email.parsing.mail import Mail

_LIST_ADDRESS_HEADERS = ("list-post", "mailing-list", "x-beenthere", "x-ms-exchange-group-expansion-loop")
_LIST_HEADERS = (*_LIST_ADDRESS_HEADERS, "list-id", "list-unsubscribe", "x-mailman-version")
_ORIGINAL_HEADERS = ("x-original-from", "x-original-sender")
_AGENT_HEADERS = ("sender", "resent-from", "resent-sender")
_FORWARDED = re.compile(r"resent-|x-ms-exchange-inbox-rules-loop")
_DESK_HEADER = re.compile(r"x-(?:zendesk|freshdesk|freshservice|fd|helpscout|gorgias|intercom|otrs|rt)-")
_DESK_NAME = re.compile(r"zendesk|freshdesk|freshservice|help ?scout|zammad|osticket|freescout", re.I)
_VIA = re.compile(r"[ (](?:via|on behalf of) \S")

_NO_REPLY = (
    r"(?:no|do[._-]?not|dont|ne[._-]?pas|nicht|nao|non)[._-]?(?:reply|r[ei]s?pond(?:a|er|re|ere)|antworten)\d*"
    r"|mailer-daemon"
)
_UNREAD = re.compile(rf"(?:.*[._-])?(?:{_NO_REPLY})(?:[._-].*)?")
_PROGRAM = re.compile(rf"{_NO_REPLY}|(?:web|contact)?[._-]?forms?|website|wordpress|www-data|apache")
_SHARED = re.compile(
    r"info|contact|hello|office|admin|sales|mail|web(?:master)?|[ei]nquiries|feedback|notifications?"
    r"|support|help(?:desk)?|service|tickets?"
)

REPLY_TO = "its Reply-To is someone else's"


@dataclass(frozen=True)
class Author:
    """The person for whom a relay says that it writes."""

    address: str
    name: str
    header: str
    """The header that names them."""


@dataclass(frozen=True)
class Relay:
    """The signs that a mail was passed on by a list, a form, a help desk or a forwarding rule."""

    sign: str
    """What shows that the mail was relayed, in words for the process log."""
    author: Author | None
    """The person whom the mail names in place of its From address. This is only a claim."""
    is_ours: bool
    """Whether the From address is the team's, and so may be believed about `author` once authenticated."""
    takes_answers: bool
    """False if an answer to the From address would go to a whole list, or to nobody."""


def detect(mail: Mail, account: Account) -> Relay | None:
    """Describe how a mail was relayed, or return None if nothing suggests another author than its sender."""
    lists = _list_addresses(mail)
    rewritten = _rewritten_sender_sign(mail, account, lists)
    if not (sign := _passed_on_sign(mail) or rewritten):
        return None
    return Relay(
        sign=sign,
        author=next(_authors(mail, account, lists), None) if rewritten else None,
        is_ours=_is_ours(mail, account),
        takes_answers=not (mail.sender in lists or _is_unread(mail.sender) or account.is_own(mail.sender)),
    )


def _passed_on_sign(mail: Mail) -> str:
    """Say why a mail seems to have been passed on, whether or not From still names its author."""
    if _is_from_a_list(mail):
        return "it came through a list"
    if sign := _someone_else(mail, _AGENT_HEADERS):
        return sign
    if "resent-from" not in mail.headers and any(map(_FORWARDED.match, mail.headers)):
        return "it was sent on from another mailbox"
    return ""


def _rewritten_sender_sign(mail: Mail, account: Account, lists: set[str]) -> str:
    """Say why From seems to be the relay's address, and not the author's."""
    if is_listed(mail.sender, account.settings.email_relays):
        return "its sender is in EMAIL_RELAYS"
    if mail.sender in lists or _VIA.search(mail.sender_name):
        return "its From was rewritten"
    if sign := _someone_else(mail, _ORIGINAL_HEADERS):
        return sign
    if _is_unread(mail.sender) or _PROGRAM.fullmatch(_user(mail.sender)):
        return "its From is a program's address"
    programs = " ".join(mail.headers.get(name, "") for name in ("x-mailer", "message-id"))
    if any(map(_DESK_HEADER.match, mail.headers)) or _DESK_NAME.search(programs):
        return "a help desk sent it"
    # A stranger's Reply-To is never followed and they have no standing to lend, so it changes nothing.
    return REPLY_TO if _is_ours(mail, account) and _has_foreign_reply_to(mail, account, lists) else ""


def _has_foreign_reply_to(mail: Mail, account: Account, lists: set[str]) -> bool:
    if not (value := mail.headers.get("reply-to")):
        return False
    named = set(addresses(value))
    others = {each for each in named - lists - {mail.sender} if not account.is_own(each)}
    if _SHARED.fullmatch(_user(mail.sender)) and not account.is_own(mail.sender):
        return True  # A form's visitor can give any address, such as the form's own or the bot's.
    if account.is_own(mail.sender):
        return bool(others) or not named
    theirs = (*account.settings.email_members, f"@{_domain(mail.sender)}")
    return not named or not all(is_listed(each, theirs) for each in others)


def _authors(mail: Mail, account: Account, lists: set[str]) -> Iterator[Author]:
    """Yield the people whom a relayed mail names and who can be answered, the likeliest author first."""
    named = [
        Author(address, name, header)
        for header in (*_ORIGINAL_HEADERS, "reply-to")
        for address, name in mailboxes(mail.headers.get(header, ""))
    ]
    if "x-mailman-version" in mail.headers:  # Where replies go to the list, it adds the author to Cc.
        named += [Author(*each, "cc") for each in mailboxes(mail.headers.get("cc", ""))[-1:]]
    relays = {mail.sender, *lists, *account.settings.email_relays}
    for author in named:
        is_list = author.address in relays or _has_list_id(mail, author.address)
        if not (is_list or _is_unread(author.address)):
            yield author


def _is_ours(mail: Mail, account: Account) -> bool:
    settings, domain = account.settings, _domain(mail.sender)
    if account.is_own(mail.sender) or is_listed(mail.sender, settings.email_relays + settings.email_members):
        return True
    # Not every address beside the bot's is the team's: its mailbox may be at a public provider.
    domains = [_domain(account.address), *(each[1:] for each in settings.email_members if each[0] == "@")]
    is_no_person = _is_from_a_list(mail) or _PROGRAM.fullmatch(_user(mail.sender))
    return bool(is_no_person) and any(is_aligned(domain, ours) for ours in domains)


def _is_from_a_list(mail: Mail) -> bool:
    precedence = mail.headers.get("precedence", "").lower()
    return precedence in ("list", "bulk") or any(name in mail.headers for name in _LIST_HEADERS)


def _list_addresses(mail: Mail) -> set[str]:
    """Return the addresses at which an answer would reach a whole list."""
    is_list, is_rewritten = _is_from_a_list(mail), _VIA.search(mail.sender_name)
    names = (*_LIST_ADDRESS_HEADERS, "to") if is_list or is_rewritten else ()
    found = {address for name in names for address in addresses(mail.headers.get(name, ""))}
    return found | {mail.sender} if (is_list and is_rewritten) or _has_list_id(mail, mail.sender) else found


def _has_list_id(mail: Mail, address: str) -> bool:
    return f"<{address.replace('@', '.')}>" in mail.headers.get("list-id", "").lower()


def _someone_else(mail: Mail, names: tuple[str, ...]) -> str:
    for name in filter(mail.headers.get, names):
        named = {(_user(address), _domain(address)) for address in addresses(mail.headers[name])}
        if named != {(_user(mail.sender), _domain(mail.sender))}:
            return f"its {name.title()} is someone else"
    return ""


def _is_unread(address: str) -> bool:
    return bool(_UNREAD.fullmatch(_user(address)))


def _user(address: str) -> str:
    return address.partition("@")[0].partition("+")[0][:64]


def _domain(address: str) -> str:
    return address.rpartition("@")[2]
