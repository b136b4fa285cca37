"""Following an IMAP folder, and handing each new mail over at least once."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NoReturn

from sayso.adapters.email.cursor import Cursor, Deferral, Entry
from sayso.adapters.email.errors import Malformed, Postponed, ServerError
from sayso.adapters.email.imap import Connection, connect
from sayso.adapters.email.oauth import TokenSource
from sayso.adapters.email.parsing import MAX_MAIL_BYTES
from sayso.adapters.email.servers import Server
from sayso.core.events import UnreadableEvent

log = logging.getLogger(__name__)

_MAX_BACKOFF = 60
_MIN_DEFERRAL = 30
_MAX_DEFERRAL = 24 * 3600
_LATEST = 100
_FIRST_IDLE = 0.25
"""Mail comes in bursts, so after one the rounds start short."""


@dataclass(frozen=True)
class Health:
    connected: bool
    problem: str | None = None


async def check_mailbox(server: Server, *, tokens: TokenSource | None = None) -> None:
    """Log in and open the folder, without reading anything. Raises `ServerError`."""
    async with connect(server, tokens) as connection:
        await connection.select()


@dataclass(kw_only=True)
class Reader:
    """The cursor moves past a mail only once `handle` is done with it, so a crash repeats it.

    If `handle` raises `Malformed`, the mail is set aside. If it raises `Postponed`, later mail goes ahead,
    and this one is tried again for a day. Anything else is taken for an outage: nothing moves until it ends.
    """

    server: Server
    load_cursor: Callable[[], Awaitable[str | None]]
    save_cursor: Callable[[str], Awaitable[None]]
    handle: Callable[[bytes], Awaitable[None]]
    set_aside: Callable[[int, str], Awaitable[None]]
    tokens: TokenSource | None = None
    max_bytes: int = MAX_MAIL_BYTES
    idle_seconds: float = 10
    """Kept short, because mail that lands just before IDLE begins goes unnoticed until it ends."""
    first_backoff: float = 1
    clock: Callable[[], float] = time.time

    def __post_init__(self) -> None:
        self.health = Health(connected=False)
        self._backoff = self.first_backoff

    async def run(self) -> NoReturn:
        """Runs until it is cancelled."""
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

    async def _follow(self, connection: Connection) -> NoReturn:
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

    async def _resume(self, connection: Connection) -> Cursor:
        """UIDVALIDITY holds for as long as a session does, so it is compared only here."""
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

    async def _take(self, connection: Connection, cursor: Cursor, entry: Entry) -> Cursor:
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
