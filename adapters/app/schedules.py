"""Fire schedules. Every process does, with no leader: all give a firing the same thread id."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

from pydantic import ValidationError

from sayso.adapters.app.starting import start_schedule
from sayso.core.record import Record
from sayso.runtime.runtime import Runtime
from sayso.store.damage import parsed, skippable
from sayso.store.protocol import Values
from sayso.triggers import Schedule, firings

_MARKS_EACH_WAY = 16
"""Beyond these, only a firing's thread or its tombstone keeps it from being repeated."""


class Mark(Record):
    """How far a schedule has got."""

    cron: str
    timezone: str
    at: datetime
    """Nothing is owed up to this time, once the clock has reached it."""
    fired: bool = False
    """Whether `at` is a firing. It does not name that thread, or it would be erased along with it."""
    others: tuple[datetime, ...] = ()
    """Where it stood before. If the clock jumps ahead and comes back, it goes on from one of these."""

    def latest(self, now: datetime) -> datetime | None:
        return max((at for at in (self.at, *self.others) if at <= now), default=None)


def occasion(firing: datetime) -> str:
    return f"{firing:%Y%m%dT%H%MZ}"


def _key(schedule: Schedule) -> str:
    return f"schedule:{schedule.name}"


async def mark_of(store: Values, schedule: Schedule) -> Mark | None:
    with skippable(_key(schedule)):
        if stored := await store.get(_key(schedule)):
            return parsed(Mark, stored, name=_key(schedule))
    return None


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._idle: dict[str, tuple[datetime, datetime]] = {}
        """For each schedule, when it was last attended to, and its next time after that."""

    async def tick(self) -> None:
        now = self._runtime.now()
        for schedule in self._runtime.bot.schedules:
            attended, upcoming = self._idle.get(schedule.name, (now, now))
            if not attended <= now < upcoming:
                with skippable(_key(schedule)):
                    await self._attend(schedule, now, min(attended, now))
                self._idle[schedule.name] = now, next(firings(schedule, after=now))

    async def _attend(self, schedule: Schedule, now: datetime, attended: datetime) -> None:
        mark = await mark_of(self._runtime.store, schedule)
        # Only on starting: during a deployment, old and new processes must not keep resetting each other.
        starting = schedule.name not in self._idle
        changed = mark and starting and (mark.cron, mark.timezone) != (schedule.cron, schedule.timezone)
        since = mark.latest(now) if mark and not changed else None
        if due := _latest(schedule, after=since or attended, until=now):
            await start_schedule(self._runtime, schedule, occasion(due))
            await self._mark(schedule, due, fired=True)
        elif since is None:
            await self._mark(schedule, now)

    async def _mark(self, schedule: Schedule, at: datetime, *, fired: bool = False) -> None:
        mark = Mark(cron=schedule.cron, timezone=schedule.timezone, at=at.astimezone(UTC), fired=fired)
        await self._runtime.store.update(_key(schedule), partial(_following, mark))


def _following(mark: Mark, stored: str | None) -> str:
    """The new mark, with the nearest of the times that the stored one held."""
    times: list[datetime] = []
    with suppress(ValidationError):
        old = Mark.model_validate_json(stored or "")
        times = sorted({old.at, *old.others})
    earlier, later = [at for at in times if at < mark.at], [at for at in times if at > mark.at]
    others = (*earlier[-_MARKS_EACH_WAY:], *later[:_MARKS_EACH_WAY])
    return mark.model_copy(update={"others": others}).model_dump_json()


def _latest(schedule: Schedule, *, after: datetime, until: datetime) -> datetime | None:
    """Looks back over a growing span, so that a long downtime is not walked through minute by minute."""
    span, start = timedelta(minutes=1), until
    while start > after:
        start, span = max(after, until - span), span * 4
        if due := list(takewhile(lambda at: at <= until, firings(schedule, after=start))):
            return due[-1]
    return None
