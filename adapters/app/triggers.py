"""Start a thread for a schedule's firing or a webhook's delivery, and fire the schedules on time.

Every process fires them, with no leader: all give a firing the same thread id, so only one starts it.
"""

import hashlib
import json
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from functools import partial
from itertools import takewhile

from sayso.agent import Bot
from sayso.core.context.messages import Attachment
from sayso.core.events import MessageReceived, Triggered
from sayso.core.people import DIRECT, Person, Place
from sayso.errors import SetupError
from sayso.prompts.library import Prompts
from sayso.records.history import TRIGGER
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import SCHEDULE_MARKS, ScheduleMark
from sayso.store.damage import skippable
from sayso.store.protocol import Store
from sayso.triggers import Schedule, Trigger, Webhook, destination, firings

_ONLY_EVENT = "trigger"
"""The id of a trigger's event, in a log that no other delivery shares."""
_MARKS_EACH_WAY = 16
"""How many nearby firings a mark keeps. Beyond these, only the thread or its tombstone stops a repeat."""


def triggers_of(bot: Bot) -> list[Trigger]:
    return [*bot.schedules, *bot.webhooks]


def require_channel(trigger: Trigger, adapters: Collection[str]) -> None:
    place = destination(trigger)
    if place and place.adapter not in adapters:
        remedy = "set up Slack" if place.adapter == "slack" else f"add {place.adapter} to Bot(adapters=)"
        raise SetupError(f"{trigger.name} posts to {trigger.post_to}: {remedy}, or leave post_to out.")


async def start_schedule(runtime: Runtime, schedule: Schedule, firing: str) -> tuple[str, bool]:
    """Start the thread for one firing. Return its id, and whether it is new."""
    author = Person(id=f"schedule:{schedule.name}", name=f"Schedule {schedule.name}", is_member=True)
    message = MessageReceived(
        author=author, text=runtime.inbound_text(schedule.prompt), via=DIRECT, timezone=schedule.timezone
    )
    return await _start(runtime, schedule, f"{author.name} is running.", message, firing)


async def start_webhook(
    runtime: Runtime, hook: Webhook, delivery: str, payload: Attachment, *, key: str | None = None
) -> tuple[str, bool]:
    """Store a delivery, in one log with all that have its `key`. Return that id, and False for a copy."""
    author = Person(id=f"webhook:{hook.name}", name=f"Webhook {hook.name}", is_member=hook.trusted)
    text = Prompts(runtime.bot.agent.templates)("webhook", prompt=hook.prompt)
    message = MessageReceived(
        author=author,
        text=runtime.inbound_text(text),
        attachments=runtime.inbound_files([payload]),
        via=DIRECT,
    )
    line = f"{author.name} was called."
    if key is None:
        return await _start(runtime, hook, line, message, delivery)
    # With `post_to`, so that a webhook that is moved to another channel begins new threads there.
    shared = hashlib.sha256(json.dumps([hook.post_to, key]).encode()).hexdigest()[:32]
    return await _start(runtime, hook, line, message, f"key-{shared}", event_id=f"{delivery}.trigger")


def thread_id_of(trigger: Trigger, firing: str) -> str:
    channel = "schedules" if isinstance(trigger, Schedule) else "hooks"
    return Place(adapter=DIRECT, channel=channel, thread=f"{trigger.name}.{firing}").id


async def _start(
    runtime: Runtime,
    trigger: Trigger,
    line: str,
    message: MessageReceived,
    firing: str,
    event_id: str = _ONLY_EVENT,
) -> tuple[str, bool]:
    thread_id, place = thread_id_of(trigger, firing), destination(trigger)
    passed_on = message.model_copy(update={"origin": {TRIGGER: thread_id}})
    keyed = event_id != _ONLY_EVENT
    event = Triggered(text=line, place=place, message=passed_on, keyed=keyed) if place else message
    appended = await runtime.receive(thread_id, event.model_copy(update={"id": event_id}))
    return thread_id, appended == "written"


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
        """For each schedule, when it was last checked, and its next time after that."""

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
    """Return the new mark, with the nearest of the firing times that the stored mark held."""
    times = sorted({old.at, *old.others}) if old else []
    earlier, later = [at for at in times if at < mark.at], [at for at in times if at > mark.at]
    others = (*earlier[-_MARKS_EACH_WAY:], *later[:_MARKS_EACH_WAY])
    return mark.model_copy(update={"others": others})


def _latest_firing(schedule: Schedule, *, after: datetime, until: datetime) -> datetime | None:
    """Find the last firing in a period. It looks back over a growing span, so a long downtime is cheap."""
    span, start = timedelta(minutes=1), until
    while start > after:
        start, span = max(after, until - span), span * 4
        if due := list(takewhile(lambda at: at <= until, firings(schedule, after=start))):
            return due[-1]
    return None
