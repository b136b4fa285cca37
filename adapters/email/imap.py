"""Follow an IMAP folder, and hand each new mail over at least once.

`Reader` is the loop, `Cursor` is its stored position, and `Connection` speaks to the server.
"""

import asyncio
import hashlib
import logging
import socket
import ssl
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from typing import Any, NoReturn, Self, TypeVar

from imapclient import IMAPClient
from imapclient.exceptions import IMAPClientAbortError, IMAPClientError, LoginError
from pydantic import BaseModel

from sayso.adapters.email.errors import (
    LoginRefused,
    Malformed,
    PermanentError,
    Postponed,
    ServerError,
    TemporaryError,
)
from sayso.adapters.email.parsing.mail import MAX_MAIL_BYTES
from sayso.adapters.email.servers import TIMEOUT, Server, TokenSource
from sayso.core.events import UnreadableEvent

log = logging.getLogger("sayso.adapters.email.reading")  # A released name, which operators may filter on.

_MAX_BACKOFF = 60
_MIN_DEFERRAL = 30
_MAX_DEFERRAL = 24 * 3600
_LATEST = 100
_FIRST_IDLE = 0.25
"""Seconds of the first wait after a mail. It is short because mail comes in bursts."""
_BATCH = 200
_CLOCK_SKEW = 3600

T = TypeVar("T")


@dataclass(frozen=True)
class Health:
    connected: bool
    problem: str | None = None


class Entry(BaseModel, frozen=True):
    """A mail in the folder, before it is downloaded."""

    uid: int
    size: int
    arrived: float
    fingerprint: str


class Deferral(BaseModel, frozen=True):
    """A postponed mail, and when to try it again."""

    entry: Entry
    since: float
    retry_at: float


class Cursor(BaseModel, frozen=True):
    """How far a folder has been read.

    UIDs are the position. A new UIDVALIDITY voids them, so the cursor also keeps what outlives one: when the
    latest mail arrived, and the fingerprints of the mail that arrived in that same second.
    """

    mailbox: str
    validity: int
    uid: int
    arrived: float
    fingerprints: tuple[str, ...] = ()
    deferred: tuple[Deferral, ...] = ()

    @classmethod
    def at_end(cls, mailbox: str, validity: int, latest: list[Entry], now: float) -> Self:
        cursor = cls(mailbox=mailbox, validity=validity, uid=0, arrived=now - _CLOCK_SKEW)
        for entry in latest:
            cursor = cursor.past(entry, now)
        return cursor

    def past(self, entry: Entry, now: float, deferral: Deferral | None = None) -> Self:
        """Return the cursor moved past a mail, which is either done with or deferred."""
        others = tuple(old for old in self.deferred if old.entry != entry)
        changes = {"uid": max(self.uid, entry.uid), "deferred": (*others, deferral) if deferral else others}
        # A mail that was filed with a date in the future must not make all others look old.
        if self.arrived <= entry.arrived <= now + _CLOCK_SKEW:
            same_second = self.fingerprints if entry.arrived == self.arrived else ()
            changes |= {"arrived": entry.arrived, "fingerprints": (*same_second, entry.fingerprint)}
        return self.model_copy(update=changes)

    @property
    def earliest_unread(self) -> float:
        return min([self.arrived, *(deferral.entry.arrived for deferral in self.deferred)])

    def renumbered(self, validity: int, last_uid: int, recent: list[Entry], now: float) -> Self:
        """Return the same position under new UIDs. Each unhandled mail is deferred, and due at once."""
        waiting = {deferral.entry.fingerprint: deferral.since for deferral in self.deferred}
        unread = tuple(
            Deferral(entry=entry, since=waiting.get(entry.fingerprint, now), retry_at=now)
            for entry in recent
            if entry.uid <= last_uid and (entry.fingerprint in waiting or self._is_ahead(entry))
        )
        return self.model_copy(update={"validity": validity, "uid": last_uid, "deferred": unread})

    def _is_ahead(self, entry: Entry) -> bool:
        return entry.arrived >= self.arrived and entry.fingerprint not in self.fingerprints


async def check_mailbox(server: Server, *, tokens: TokenSource | None = None) -> None:
    """Log in and open the folder, without reading anything. Raises `ServerError`."""
    async with connect(server, tokens) as connection:
        await connection.select()


@dataclass(kw_only=True)
class Reader:
    """Passes each new mail in a folder to `handle`, and reconnects after any failure.

    The cursor moves past a mail only once `handle` is done with it, so a crash repeats the mail. If `handle`
    raises `Malformed`, the mail is set aside. If it raises `Postponed`, later mail goes ahead, and this one
    is tried again for a day. Anything else is taken for an outage: nothing moves until it ends.
    """

    server: Server
    load_cursor: Callable[[], Awaitable[str | None]]
    save_cursor: Callable[[str], Awaitable[None]]
    handle: Callable[[bytes], Awaitable[None]]
    set_aside: Callable[[int, str], Awaitable[None]]
    tokens: TokenSource | None = None
    max_bytes: int = MAX_MAIL_BYTES
    idle_seconds: float = 10
    """The longest IDLE. It is short, as mail that lands just before IDLE goes unnoticed until it ends."""
    first_backoff: float = 1
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self.health = Health(connected=False)
        self._backoff = self.first_backoff

    async def run(self) -> NoReturn:
        """Read the folder until cancelled."""
        try:
            while True:
                try:
                    async with connect(self.server, self.tokens) as connection:
                        await self._follow(connection)
                except Exception as error:
                    is_known = isinstance(error, ServerError)
                    problem = (
                        str(error) if is_known else f"A mail could not be taken in ({type(error).__name__})."
                    )
                    self.health = Health(connected=False, problem=problem)
                    log.warning(
                        "Reading mail again in %g s. %s", self._backoff, problem, exc_info=not is_known
                    )
                await asyncio.sleep(self._backoff)
                self._backoff = min(self._backoff * 2, _MAX_BACKOFF)
        finally:
            self.health = Health(connected=False)

    async def _follow(self, connection: "Connection") -> NoReturn:
        cursor = await self._resume(connection)
        self.health = Health(connected=True)
        idle = _FIRST_IDLE
        while True:
            due = [deferral.entry for deferral in cursor.deferred if deferral.retry_at <= self.clock()]
            entries = due + await connection.entries(await connection.uids_after(cursor.uid))
            for entry in entries:
                cursor = await self._save(await self._take(connection, cursor, entry))
            idle = _FIRST_IDLE if entries else min(idle * 2, self.idle_seconds)
            if not entries:
                self._backoff = self.first_backoff
                await connection.wait(idle)

    async def _resume(self, connection: "Connection") -> Cursor:
        """Load or create the cursor. UIDVALIDITY holds for a whole session, so it is compared only here."""
        mailbox = f"{self.server.username}/{self.server.folder}"
        validity = await connection.select()
        stored = await self.load_cursor()
        cursor = Cursor.model_validate_json(stored) if stored else None
        if cursor is None or cursor.mailbox != mailbox:
            latest = await connection.entries(await connection.last_uids(_LATEST))
            return await self._save(Cursor.at_end(mailbox, validity, latest, self.clock()))
        if cursor.validity == validity:
            return cursor
        log.warning(
            "The folder %s was renumbered. Finding unread mail by when it arrived.", self.server.folder
        )
        last_uid = max(await connection.last_uids(1), default=0)
        # A day early, since the server may be in any time zone.
        day = datetime.fromtimestamp(cursor.earliest_unread, UTC).date() - timedelta(days=1)
        recent = await connection.entries(await connection.uids_since(day))
        return await self._save(cursor.renumbered(validity, last_uid, recent, self.clock()))

    async def _take(self, connection: "Connection", cursor: Cursor, entry: Entry) -> Cursor:
        try:
            if entry.size > self.max_bytes:
                raise Malformed(f"it has {entry.size:,} bytes, and the limit is {self.max_bytes:,}")
            if (raw := await connection.download(entry.uid)) is not None:
                await self.handle(raw)
        except Malformed as error:
            await self.set_aside(entry.uid, str(error))
        except (Postponed, UnreadableEvent) as error:  # Its thread may yet be restored or erased.
            now = self.clock()
            since = next((deferral.since for deferral in cursor.deferred if deferral.entry == entry), now)
            if now - since < _MAX_DEFERRAL:
                log.warning("Mail %d will be tried again: %s", entry.uid, error)
                retry_at = now + max(_MIN_DEFERRAL, (now - since) / 2)
                return cursor.past(entry, now, Deferral(entry=entry, since=since, retry_at=retry_at))
            await self.set_aside(entry.uid, f"after a day of trying, {error}")
        return cursor.past(entry, self.clock())

    async def _save(self, cursor: Cursor) -> Cursor:
        await self.save_cursor(cursor.model_dump_json())
        return cursor


@asynccontextmanager
async def connect(server: Server, tokens: TokenSource | None) -> AsyncIterator["Connection"]:
    connection = Connection(server)
    try:
        await connection.open()
        await (tokens.log_in(connection.log_in) if tokens else connection.log_in(None))
        yield connection
    finally:
        connection.close()


class Connection:
    """One IMAP connection, with IMAPClient's blocking calls moved off the event loop.

    It never changes the mailbox: the folder is opened read-only, and nothing is marked as seen.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._name = f"The IMAP server {server}"
        self._client: Any = None
        self._busy = threading.Lock()

    async def open(self) -> None:
        def work() -> None:
            server = self._server
            self._client = IMAPClient(
                server.host, server.port, ssl=server.implicit_tls, ssl_context=server.tls, timeout=TIMEOUT
            )
            self._client.normalise_times = False
            if not server.implicit_tls and self._client.has_capability("STARTTLS"):
                self._client.starttls(server.tls)
            elif not server.implicit_tls and server.requires_tls:
                raise PermanentError(f"{self._name} does not offer STARTTLS. Use imaps:// in IMAP_URL.")

        await self._call(work)

    async def log_in(self, token: str | None) -> None:
        user, password = self._server.username, self._server.password
        if token:
            await self._call(lambda: self._client.oauth2_login(user, token))
        else:
            log_in = self._client.login if (user + password).isascii() else self._client.plain_login
            await self._call(lambda: log_in(user, password))

    async def select(self, wanted: bytes = b"UIDVALIDITY") -> int:
        """Open the folder, and return one of the numbers that the server reports about it."""
        folder = await self._call(lambda: self._client.select_folder(self._server.folder, readonly=True))
        return int(folder[wanted])

    async def uids_after(self, uid: int) -> list[int]:
        found = await self._call(lambda: self._client.search(["UID", f"{uid + 1}:*"]))
        return sorted(other for other in found if other > uid)  # "n:*" gives the last mail even below n

    async def last_uids(self, count: int) -> list[int]:
        """Return the newest UIDs, found by position: imaplib will not read a list of every UID."""
        total = await self.select(b"EXISTS")
        span = f"{max(1, total - count + 1)}:{total}"
        return sorted(await self._call(lambda: self._client.search([span]))) if total else []

    async def uids_since(self, day: date) -> list[int]:
        return sorted(await self._call(lambda: self._client.search(["SINCE", day])))

    async def entries(self, uids: Sequence[int]) -> list[Entry]:
        """Fetch the size, arrival time and fingerprint of each of these mails that still exists."""

        def work() -> list[Entry]:
            found = {}
            for start in range(0, len(uids), _BATCH):
                wanted = ["INTERNALDATE", "RFC822.SIZE", "BODY.PEEK[HEADER.FIELDS (MESSAGE-ID DATE)]"]
                found.update(self._client.fetch(uids[start : start + _BATCH], wanted))
            return [_entry(uid, found[uid]) for uid in uids if b"RFC822.SIZE" in found.get(uid, ())]

        return await self._call(work)

    async def download(self, uid: int) -> bytes | None:
        def work() -> bytes | None:
            try:
                raw: bytes | None = self._client.fetch([uid], ["BODY.PEEK[]"]).get(uid, {}).get(b"BODY[]")
            except IMAPClientAbortError:
                raise
            except IMAPClientError as error:
                raise Postponed(f"the IMAP server would not hand it over: {error}") from None
            return raw

        return await self._call(work)

    async def wait(self, seconds: float) -> None:
        """Return when the folder may have changed, or after this long."""

        def idle() -> None:
            self._client.idle()
            self._client.idle_check(timeout=seconds)
            self._client.idle_done()  # the only one of the three that notices a closed connection

        if await self._call(lambda: self._client.has_capability("IDLE")):
            await self._call(idle)
        else:
            await asyncio.sleep(seconds)

    def close(self) -> None:
        """Close without waiting. Shutting the socket wakes a call under way, which frees the client."""

        def release() -> None:
            with self._busy, suppress(OSError):
                if self._client:
                    self._client.shutdown()

        if self._client:
            with suppress(OSError):
                socket.socket.shutdown(self._client.socket(), socket.SHUT_RDWR)
        threading.Thread(target=release, daemon=True).start()

    async def _call(self, work: Callable[[], T]) -> T:
        # Not `asyncio.to_thread`: the process would wait for its threads before it could exit.
        outcome: Future[T] = Future()

        def run() -> None:
            with self._busy:
                if outcome.set_running_or_notify_cancel():
                    try:
                        outcome.set_result(work())
                    except (IMAPClientError, OSError) as error:
                        outcome.set_exception(self._explain(error))
                    except Exception as error:
                        outcome.set_exception(error)

        threading.Thread(target=run, name="imap", daemon=True).start()
        return await asyncio.wrap_future(outcome)

    def _explain(self, error: Exception) -> ServerError:
        if isinstance(error, ssl.SSLCertVerificationError):
            return PermanentError(
                f"{self._name} has a certificate that is not trusted: {error.verify_message}"
            )
        follows_abort = isinstance(error.__context__, IMAPClientAbortError)
        if follows_abort or isinstance(error, OSError | IMAPClientAbortError):
            return TemporaryError(f"{self._name} cannot be reached: {error}")
        if isinstance(error, LoginError):
            return LoginRefused(f"{self._name} refused the login. Check the credentials in IMAP_URL.")
        return PermanentError(f"{self._name} refused a command on the folder {self._server.folder}: {error}")


def _entry(uid: int, fetched: dict[bytes, Any]) -> Entry:
    identity = next((value for name, value in fetched.items() if name.startswith(b"BODY[")), None) or b""
    size = fetched[b"RFC822.SIZE"]
    fingerprint = hashlib.sha256(b"%d %s" % (size, identity)).hexdigest()[:16]
    return Entry(uid=uid, size=size, arrived=fetched[b"INTERNALDATE"].timestamp(), fingerprint=fingerprint)
