"""Fire schedules. Every process does, with no leader: all give a firing the same thread id."""

from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

from sayso.adapters.app.triggers import start_schedule
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import SCHEDULE_MARKS, ScheduleMark
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.triggers import Schedule, firings

_MARKS_EACH_WAY = 16
"""Beyond these, only a firing's thread or its tombstone keeps it from being repeated."""


def firing_id(firing: datetime) -> str:
    return f"{firing:%Y%m%dT%H%MZ}"


async def mark_of(store: Store, schedule: Schedule) -> ScheduleMark | None:
    entry = SCHEDULE_MARKS.at(schedule.name)
    with skippable(entry.name):
        return await entry.get(store)
    return None


class Scheduler:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._checked: dict[str, tuple[datetime, datetime]] = {}
        """For each schedule, when it was last attended to, and its next time after that."""

    async def tick(self) -> None:
        now = self._runtime.now()
        for schedule in self._runtime.bot.schedules:
            checked, upcoming = self._checked.get(schedule.name, (now, now))
            if not checked <= now < upcoming:
                with skippable(SCHEDULE_MARKS.name(schedule.name)):
                    await self._fire_if_due(schedule, now, min(checked, now))
                self._checked[schedule.name] = now, next(firings(schedule, after=now))

    async def _fire_if_due(self, schedule: Schedule, now: datetime, checked: datetime) -> None:
        mark = await mark_of(self._runtime.store, schedule)
        # Only on starting: during a deployment, old and new processes must not keep resetting each other.
        starting = schedule.name not in self._checked
        changed = mark and starting and (mark.cron, mark.timezone) != (schedule.cron, schedule.timezone)
        since = mark.latest(now) if mark and not changed else None
        if due := _latest_firing(schedule, after=since or checked, until=now):
            await start_schedule(self._runtime, schedule, firing_id(due))
            await self._mark(schedule, due, fired=True)
        elif since is None:
            await self._mark(schedule, now)

    async def _mark(self, schedule: Schedule, at: datetime, *, fired: bool = False) -> None:
        mark = ScheduleMark(
            cron=schedule.cron, timezone=schedule.timezone, at=at.astimezone(UTC), fired=fired
        )
        await SCHEDULE_MARKS.at(schedule.name).update(self._runtime.store, partial(_with_earlier_marks, mark))


def _with_earlier_marks(mark: ScheduleMark, old: ScheduleMark | None) -> ScheduleMark:
    """The new mark, with the nearest of the times that the stored one held."""
    times = sorted({old.at, *old.others}) if old else []
    earlier, later = [at for at in times if at < mark.at], [at for at in times if at > mark.at]
    others = (*earlier[-_MARKS_EACH_WAY:], *later[:_MARKS_EACH_WAY])
    return mark.model_copy(update={"others": others})


def _latest_firing(schedule: Schedule, *, after: datetime, until: datetime) -> datetime | None:
    """Looks back over a growing span, so that a long downtime is not walked through minute by minute."""
    span, start = timedelta(minutes=1), until
    while start > after:
        start, span = max(after, until - span), span * 4
        if due := list(takewhile(lambda at: at <= until, firings(schedule, after=start))):
            return due[-1]
    return None
