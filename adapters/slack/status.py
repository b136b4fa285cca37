"""A thread's status in Slack's agent view. While it is `processing`, Slack shows a stop button."""

from contextlib import suppress

from sayso.adapters.slack.api import SlackApi
from sayso.adapters.slack.rate_limits import may_call
from sayso.channels.host import Host
from sayso.channels.progress import Status
from sayso.core.people import Place
from sayso.store.catalogue import SLACK_STATUSES
from sayso.store.protocol import StoreUnavailable

_SET_STATUS = "agents.sessions.setStatus"
_STATUSES: dict[Status, str] = {"working": "processing", "waiting": "suspended", "idle": "active"}
_UNKNOWN = "unknown"


async def last_status(host: Host, place: Place) -> str:
    """Return the status that Slack was last given, or `active` if that is not known."""
    with suppress(StoreUnavailable):
        if (stored := await SLACK_STATUSES.at(place.id).get(host.store)) and stored != _UNKNOWN:
            return stored
    return "active"


class StatusLine:
    """Sets one thread's status. The store has the last one, so that only a change costs a call."""

    def __init__(self, host: Host, api: SlackApi, place: Place) -> None:
        self._host = host
        self._api = api
        self._place = place
        self._entry = SLACK_STATUSES.at(place.id)
        self._shown: str | None = None
        self._refused = self._over_budget = False

    async def show(self, status: Status) -> None:
        self._shown = self._shown or await self._entry.get(self._host.store) or "active"
        wanted = _STATUSES[status]
        if self._refused or wanted == self._shown:
            return
        if (self._shown, wanted) == ("active", "processing") and not await self._is_within_budget():
            return
        await self._note(_UNKNOWN)
        self._refused = not await self._api.optional(
            _SET_STATUS,
            channel_id=self._place.channel,
            thread_ts=self._place.thread,
            status=wanted,
            otherwise="Until then, threads have no status and no stop button.",
        )
        await self._note("active" if self._refused else wanted)

    async def _is_within_budget(self) -> bool:
        # Better no stop button than one that stays after the answer.
        if not self._over_budget:
            host = self._host
            self._over_budget = not await may_call(host.store, _SET_STATUS, self._place.channel, host.now())
        return not self._over_budget

    async def _note(self, status: str) -> None:
        self._shown, store = status, self._host.store
        await (self._entry.delete(store) if status == "active" else self._entry.put(store, status))
