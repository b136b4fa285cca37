"""Schedules and webhooks, which start a thread when no person does."""

import re
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from urllib.parse import quote
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from sayso.core.addresses import SLACK, is_room
from sayso.core.people import Place

_NAME = re.compile(r"[\w-]{1,64}", re.ASCII)
_OWN_CHANNEL = re.compile(r"(?!(?:slack|email|api):)([a-z][a-z0-9_-]*):(\S+)")
_AUTH = re.compile(r"bearer|basic|hmac:[a-z0-9_-]+", re.ASCII | re.IGNORECASE)
_PATH = re.compile(r"[^.\s$\[\]][^.\[\]]*(?<!\s)(\.[^.\[\]]+(?<!\s))*")
_CRON_FIELDS = 5


@dataclass(frozen=True)
class Schedule:
    """Starts a thread at set times, as a member.

    A new or changed schedule never fires for the past. If the machine's clock jumps ahead, it fires once,
    as after downtime, and a time that fired early does not fire again.

    Args:
        cron: Minute, hour, day, month and weekday, such as "0 9 * * MON-FRI".
        timezone: Such as "Europe/Paris".
        prompt: What the agent is to do.
        post_to: A Slack channel (an id or `#name`), or "adapter:channel" for an adapter of your own.
            With none, only operators can read the thread.
    """

    name: str
    _: KW_ONLY
    cron: str
    timezone: str = "UTC"
    prompt: str
    post_to: str | None = None

    def __post_init__(self) -> None:
        _check(self)
        try:
            ZoneInfo(self.timezone)
        except (KeyError, ValueError, OSError, TypeError):
            raise _wrong(self, "timezone", 'use a name from the IANA list, such as "Europe/Paris"') from None
        if not isinstance(self.cron, str) or len(self.cron.split()) != _CRON_FIELDS:
            raise _wrong(self, "cron", 'give minute, hour, day, month and weekday, such as "0 9 * * MON-FRI"')
        try:
            next(firings(self, after=datetime.now(UTC)))
        except CronSimError as error:
            raise _wrong(self, "cron", f"correct its {str(error).removeprefix('Bad ')} field") from None
        except StopIteration:
            raise _wrong(self, "cron", "that day never comes, so choose another") from None


@dataclass(frozen=True)
class Webhook:
    """Starts a thread for each authenticated request to `/hooks/{name}`.

    Args:
        secret: What the sender signs with, or sends as its credential. For "basic", it is `user:password`, or
            a password for any user. For Standard Webhooks, one that begins with `whsec_` is read as base64.
        prompt: What the agent is to do with the payload.
        post_to: As for `Schedule`.
        trusted: Treats the sender as a member. Leave it off if outsiders can write any part of a payload.
        auth: "bearer", "basic" or "hmac:HEADER-NAME". With none, GitHub's scheme or Standard Webhooks.
        thread_key: A dotted path in the payload, such as "event.data.id" or "alerts.0.fingerprint".
            Deliveries with the same value there share a thread, until it is erased or `post_to` changes.
    """

    name: str
    _: KW_ONLY
    secret: str = field(repr=False)
    prompt: str
    post_to: str | None = None
    trusted: bool = False
    auth: str | None = None
    thread_key: str | None = None

    def __post_init__(self) -> None:
        _check(self)
        if not isinstance(self.secret, str) or not self.secret.removeprefix("whsec_").strip():
            raise ValueError(
                f"Webhook {self.name} has no secret: give it the one that its sender signs with."
            )
        if not isinstance(self.trusted, bool):
            raise _wrong(self, "trusted", "use True or False")
        if self.auth is not None and not (isinstance(self.auth, str) and _AUTH.fullmatch(self.auth)):
            # It is not quoted, since a likely mistake is to put the credential here.
            raise ValueError(
                f'Webhook {self.name} cannot have that auth: use "bearer", "basic" or "hmac:HEADER-NAME", '
                "and give the credential as its secret."
            )
        if scheme_of(self)[0] == "basic" and not self.secret.strip().split(":", 1)[-1]:
            raise ValueError(f'Webhook {self.name} has no password: write its secret as "user:password".')
        key = self.thread_key
        if key is not None and not (isinstance(key, str) and _PATH.fullmatch(key)):
            raise _wrong(self, "thread_key", 'use a dotted path, such as "event.data.id" or "alerts.0.id"')


Trigger = Schedule | Webhook


def scheme_of(hook: Webhook) -> tuple[str, str]:
    """Return a webhook's scheme in lower case, and the header that it names. Either may be empty."""
    scheme, _, header = (hook.auth or "").partition(":")
    return scheme.lower(), header


def secrets_of(hook: Webhook) -> list[str]:
    """Return the forms in which a webhook's secret could turn up in a text."""
    secret = hook.secret.strip()
    if scheme_of(hook)[0] != "basic":
        return [secret]
    return [secret, secret.split(":", 1)[-1], b64encode(secret.encode(errors="replace")).decode()]


def firings(schedule: Schedule, *, after: datetime) -> Iterator[datetime]:
    """Yield the times after `after` at which a schedule fires.

    They are in UTC, since the two passes through a repeated hour compare as equal in their own time zone.
    """
    local = CronSim(schedule.cron, after.astimezone(ZoneInfo(schedule.timezone)))
    return (at for at in (each.astimezone(UTC) for each in local) if at > after)


def destination(trigger: Trigger) -> Place | None:
    """Return the place that a trigger's `post_to` names."""
    if trigger.post_to is None:
        return None
    if own := _OWN_CHANNEL.fullmatch(trigger.post_to):
        return Place(adapter=own[1], channel=quote(own[2], safe=""))
    return Place(adapter=SLACK, channel=trigger.post_to)


def _check(trigger: Trigger) -> None:
    if not isinstance(trigger.name, str) or not _NAME.fullmatch(trigger.name):
        kind = type(trigger).__name__
        raise ValueError(f"{trigger.name!r} cannot name a {kind}: use up to 64 letters, digits, - and _.")
    if not isinstance(trigger.prompt, str) or not trigger.prompt.strip():
        raise _wrong(trigger, "prompt", "say in words what the agent is to do")
    to = trigger.post_to
    is_channel = isinstance(to, str) and ((is_room(to) and ":" not in to) or _OWN_CHANNEL.fullmatch(to))
    if to is not None and not is_channel:
        raise _wrong(
            trigger, "post_to", 'use a #channel, a channel id, or "adapter:channel" for your own adapter'
        )


def _wrong(trigger: Trigger, option: str, remedy: str) -> ValueError:
    given = getattr(trigger, option)
    return ValueError(f"{type(trigger).__name__} {trigger.name} cannot have {option}={given!r}: {remedy}.")
