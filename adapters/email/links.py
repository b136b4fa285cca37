"""Find the mail that another one answers.

Each mail that we send has a token, which goes in its Reply-To and its Message-ID. A link from that token, or
from any other id of the mail, says which thread and which person it was for. A link grants nothing by itself.
"""

import asyncio
import base64
import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass

from sayso.adapters.email.parsing.mail import Mail
from sayso.core.people import Person, Place
from sayso.core.text import digest, well_formed
from sayso.store.catalogue import EMAIL_LINKS, EmailLink, received_key
from sayso.store.protocol import Store

_TOKEN = re.compile(r"(?<![a-z0-9])[a-z2-7]{26}(?![a-z0-9])")
_MOST_REFERENCES = 50
_SHORTEST_PROVIDER_ID = 16
"""A mail server's short queue ids are reused, and can be guessed."""


@dataclass(frozen=True)
class Found:
    link: EmailLink
    header: str


def token_of(thread_id: str, place: Place, delivery: str) -> str:
    """Return a mail's token, the same on every retry. A card's place is random, so nobody can guess it."""
    secret = hashlib.sha256(f"{thread_id} {place.id} {delivery}".encode()).digest()
    return base64.b32encode(secret).decode().lower()[:26]  # Lower case, since some clients fold addresses.


def provider_key(message_id: str) -> str | None:
    """Return the key for a provider's own Message-ID, of which it tells us only the part before the @."""
    local = message_id.strip("<>").partition("@")[0].lower()
    return digest(well_formed(local)) if len(local) >= _SHORTEST_PROVIDER_ID else None


def keys_of_sent(message_id: str) -> list[str]:
    return list(filter(None, [*_TOKEN.findall(message_id.lower())[:1], provider_key(message_id)]))


async def links_from(store: Store, mail: Mail, person: Person) -> list[Found]:
    """Return every link in a mail that is meant for this person's address, the strongest first."""
    found, clues = [], list(_clues(mail, person))
    links = await asyncio.gather(*(EMAIL_LINKS.at(key).get(store) for key, _ in clues))
    for (_, header), link in zip(clues, links, strict=True):
        # A subject is never evidence of a thread. It carries a vote's token where nothing else can.
        if link and link.person == person.id and (header != "subject" or link.request):
            found.append(Found(link, header))
    return found


def _clues(mail: Mail, person: Person) -> Iterator[tuple[str, str]]:
    def keys_of_received(message_id: str) -> list[str]:
        # Older stores keep the links of unverified mail under the bare address too.
        return [received_key(name, message_id) for name in dict.fromkeys([person.account, person.id])]

    # A redelivery goes where it went before.
    yield from ((key, "message-id") for key in keys_of_received(mail.message_id))
    for recipient in mail.recipients[:_MOST_REFERENCES]:
        yield from ((token, recipient.header) for token in _TOKEN.findall(recipient.address)[:1])
    parents = [(mail.in_reply_to, "in-reply-to")] if mail.in_reply_to else []
    parents += ((parent, "references") for parent in mail.references[::-1][:_MOST_REFERENCES])
    for parent, header in parents:
        yield from ((key, header) for key in (*keys_of_sent(parent), *keys_of_received(parent)))
    # Ours comes last, after a title that may hold a stranger's words.
    yield from ((token, "subject") for token in _TOKEN.findall(mail.subject.lower())[::-1][:3])
