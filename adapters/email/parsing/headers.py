"""Read header values. They are kept raw until here, since the strict parser raises on common damage."""

import re
from email.errors import HeaderParseError
from email.header import decode_header
from email.message import Message
from email.utils import parsedate_to_datetime

from sayso.adapters.email.errors import Malformed
from sayso.adapters.email.parsing.mime import decode

_ENCODED_WORDS = re.compile(r"=\?[^?\s]+\?[bq]\?[ ->@-~]*\?=(?:\s*=\?[^?\s]+\?[bq]\?[ ->@-~]*\?=)*", re.I)
# An address becomes a person's id. With a colon or a leading @, it could pass for a user's or a group's.
_ADDRESS = r"""[^\s@<>()\[\],;:"\\]+@[\w-]+(?:\.[\w-]+)*"""
_ANY_ADDRESS = re.compile(rf"""(?<![^\s<>()\[\],;:"]){_ADDRESS}""")
_NAMED_SENDER = re.compile(
    rf"""(?P<name>(?:"(?:[^"\\]|\\.)*"|[^"<>@;:])*)< ?(?P<address>{_ADDRESS}) ?>(?: ?\([^()<>@]*\))?"""
)
_BARE_SENDER = re.compile(rf"(?P<address>{_ADDRESS})(?: ?\((?P<name>[^()]*)\))?")
_SELF_NAMED_SENDER = re.compile(rf"(?P<name>{_ADDRESS}) ?<(?P<address>(?P=name))>", re.I)
_LIST_ITEM = re.compile(r'(?:"(?:[^"\\]|\\.)*"|[^,])+')
MESSAGE_ID = re.compile(r"<[!-;=?-~]{1,900}>")
_CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_MAX_KEPT = 2000


def one_line(text: str) -> str:
    return " ".join(_CONTROLS.sub(" ", text).split())


def values(message: Message, name: str) -> list[str]:
    """Return every header of a name, from the top, unfolded and with encoded words left alone."""
    return [unfolded(value) for key, value in message.raw_items() if key.lower() == name]


def by_name(message: Message) -> dict[str, str]:
    """Return every header with its copies joined. A long one is cut at a comma, so no address is cut."""
    found: dict[str, list[str]] = {}
    for name, value in message.raw_items():
        found.setdefault(name.lower(), []).append(value)
    joined = {name: unfolded(", ".join(copies)) for name, copies in found.items()}
    return {
        name: value if len(value) <= _MAX_KEPT else f"{value[:_MAX_KEPT].rpartition(',')[0]}, ..."
        for name, value in joined.items()
    }


def unfolded(value: str) -> str:
    return one_line(decode(value.encode("utf-8", "surrogateescape")))


def first(message: Message, name: str) -> str:
    return next(iter(values(message, name)), "")


def readable(value: str) -> str:
    """Decode a value as a person sees it. Line breaks go last, since encoded words can hide them."""
    return one_line(_ENCODED_WORDS.sub(_decode_words, value))


def _decode_words(words: re.Match[str]) -> str:
    try:
        pieces = decode_header(words[0])
    except HeaderParseError:
        return words[0]
    return "".join(decode(data, label) if isinstance(data, bytes) else data for data, label in pieces)


def addresses(value: str) -> list[str]:
    unnamed = re.sub(r'"[^"]*"', " ", value)
    return [address.lower() for address in _ANY_ADDRESS.findall(unnamed)]


def message_ids(value: str) -> list[str]:
    """Return the ids in a value. Some programs leave out a lone id's brackets, and some encode a long id."""
    text = value if "<" in value else readable(value)
    return MESSAGE_ID.findall(text if "<" in text or " " in text else f"<{text}>")


def sender(message: Message) -> tuple[str, str]:
    """Return From's address and name. Raises `Malformed` if two programs could read it differently."""
    found = values(message, "from")
    if len(found) != 1:
        raise Malformed(f"it has {len(found)} From headers, and needs exactly one")
    if mailbox := _mailbox(found[0]):
        return mailbox
    raise Malformed(f"its From header is not exactly one address: {found[0][:100]!r}")


def mailboxes(value: str) -> list[tuple[str, str]]:
    """Return the address and name of each entry in a list that would also be accepted as a sender."""
    return [mailbox for item in _LIST_ITEM.findall(value) if (mailbox := _mailbox(item.strip()))]


def _mailbox(text: str) -> tuple[str, str] | None:
    for form in (_NAMED_SENDER, _BARE_SENDER, _SELF_NAMED_SENDER):
        if match := form.fullmatch(text):
            name = re.sub(r'\\(.)|"', r"\1", match["name"] or "")
            # Only ASCII is folded: the Kelvin sign would otherwise become somebody else's "k".
            return match["address"].encode().lower().decode(), readable(name)
    return None


def utc_offset(date: str) -> str:
    """Return the offset of a Date header, such as "+1300". It is empty if the header does not say."""
    try:
        return f"{parsedate_to_datetime(date):%z}"
    except (ValueError, OverflowError):
        return ""
