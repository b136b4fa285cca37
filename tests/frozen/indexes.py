"""The samples' index values: those that no thread of the harness writes, and what all of them read as."""

import json
from collections import defaultdict
from datetime import timedelta
from hashlib import sha256

from pydantic_core import to_jsonable_python

from sayso.adapters.email.imap import Cursor, Deferral
from sayso.adapters.email.imap import Entry as Mail
from sayso.core.people import Person, Place
from sayso.core.text import digest
from sayso.store import catalogue as c
from sayso.store.index import Entry, ShelfIndex, ThreadIndex, ValueIndex
from sayso.store.keyvalue import raw
from tests.frozen import dumps

FILE = "indexes.json.gz"


async def write_by_hand(store, thread, now):
    """Write what Slack, email, SMS, the HTTP API and OAuth would, with no field left at its default."""
    later, seconds, request = now + timedelta(days=1), now.timestamp(), ("r1", 2)
    address, number = "dana@example.com", "+15550100001"
    dana = Person(id="UDANA", name="Dana", email=address, is_member=True)
    mail = Mail(uid=7, size=512, arrived=seconds, fingerprint=digest("a mail"))
    deferred = Deferral(entry=mail, since=seconds, retry_at=seconds + 60)
    cursor = Cursor(
        mailbox="INBOX", validity=3, uid=8, arrived=seconds, fingerprints=("f",), deferred=(deferred,)
    )
    link = c.SignInLink(digest=digest("a link"), person=dana, then="/console/halt", expires=later)
    exchange = Place(adapter="email", channel=address, thread="t1", only_for=address)
    values = {
        c.SLACK_CARDS.at("COPS:1.000001"): c.CardPointer(thread=thread, request="r1", revision=2),
        c.SLACK_DMS.at("DDANA"): [thread],
        c.SLACK_HOMES.at("UDANA"): "yes",
        c.SLACK_STATUSES.at(thread): "suspended",
        c.STREAMS.at("s1", shelf=thread): c.StreamNote(opened=now, ts="1.000002", became=("9.answer", 1)),
        c.SLACK_HOLDS.at("chat.postMessage:UDANA"): seconds + 0.5,
        c.SLACK_CHANNELS.at("#ops"): "COPS",
        c.SLACK_POSTED_CHANNELS.at("#private"): "CPRIVATE",
        c.SLACK_UPLOADS.at(thread, "9.answer"): "F1",
        c.SLACK_ROOT_DELETED.at(thread): "yes",
        c.EMAIL_LINKS.at(c.received_key(address, "<1@example.com>")): c.EmailLink(
            thread=thread, person=address, delivery="9.card", request=request, place=exchange
        ),
        c.EMAIL_CURSORS.at("bot@example.com"): cursor.model_dump_json(),
        c.EMAIL_BOILERPLATE.at(address): [digest("Sent from my phone")],
        c.EMAIL_UNVERIFIED.at(thread, address): "It has no DKIM signature.",
        c.SMS_CODES.at("4821", shelf=digest(number)): c.SmsCode(
            thread=thread, request=request, ends=later, closed=True
        ),
        c.SMS_SENDS.at("k1"): c.SmsSend(thread=thread, delivery="9.card", at=now, body="Pay 4 €?"),
        c.SMS_SIDS.at("SM1"): c.SmsSid(thread=thread, key="k1"),
        c.SMS_OPT_OUTS.at(number): c.SmsOptOut(is_out=True, at=now),
        c.SMS_CURSORS.at("+15550100000"): c.SmsCursor(began=now, reached=later),
        c.REQUEST_THREADS.at("r1"): thread,
        c.REQUEST_EVENT_WINDOW.at(): c.RequestEventWindow(since=now, moved_at=later),
        c.REQUEST_EVENT_NOTES.at("e1"): c.RequestEventNote(
            thread=thread, request="r1", seq=9, at=now, due=later, failures=2
        ),
        c.SIGN_IN_LINKS.at("UDANA"): c.SignInLinksSent(links=(link,)),
        c.OAUTH_ACCOUNTS.at("crm:k1"): c.OAuthAccount(
            person=dana, ticket="t2", signed_in=True, scopes=("write",), link_sent=("c1", now)
        ),
        c.OAUTH_RECORDS.at("crm:k1:tokens"): c.OAuthRecord(
            value='{"access_token":"a sample"}', names=("UDANA", address), expires=later.timestamp()
        ),
        c.USED_TICKETS.at("t1"): seconds,
        c.MCP_TOOLS.at(digest("crm")): c.ListedTools(tools={"find": c.ListedTool(entry="{}", day=21_921)}),
        c.CALLER_MARKS.at("caller:ci"): c.CallerMark(read="the result of read", until=later),
        c.PROXY_CALLS.at(digest("a call")): c.ProxyCall(request="r2", thread=thread, doubted=True),
        c.PROXY_RESULTS.at(thread, "a1"): '{"content":[]}',
        c.PROXY_HANDED_OVER.at(thread): seconds,
        c.IMPORTS.at("x1"): "yes",
        c.READY.at(): "",
        c.KEY_CHECK.at(): "",
        c.CHECKPOINT_SENT.at(): seconds,
    }
    for entry, value in values.items():
        await entry.put(store, value)


def name_of(index):
    """A value and a shelf can have the same prefix."""
    return f"{type(index).__name__} {index.prefix}"


async def entries(store):
    """List every entry that is stored. One that no index declares has None for its index."""
    found = [Entry(c.index_of(ValueIndex, name), name) for name in await raw(store).keys("")]
    for name in await raw(store).shelves(""):
        shared, keys = c.index_of(ShelfIndex, name), await raw(store).shelf(name)
        found += (Entry(shared or c.index_of(ThreadIndex, key), name, key) for key in keys)
    return found


async def read_all(store):
    """Return each value by its index and its place, as JSON. Defaults are in it, so a changed one shows."""
    found = defaultdict(dict)
    for entry in await entries(store):
        assert entry.index, f"No index covers {entry.name} {entry.key}."
        value = await entry.get(store)
        value = sha256(value).hexdigest() if isinstance(value, bytes) else to_jsonable_python(value)
        found[name_of(entry.index)][f"{entry.name} {entry.key or ''}".strip()] = value
    return dict(found)


def pinned(sample):
    """Return what `read_all` gave when a sample was made."""
    file = sample.with_name(FILE)
    return json.loads(dumps.read(file))[sample.stem] if file.exists() else {}
