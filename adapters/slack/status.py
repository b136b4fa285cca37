"""A thread's status in Slack's agent view. While it is `processing`, Slack shows a stop button."""

from sayso.adapters.slack.api import SlackApi
from sayso.adapters.slack.rate_limits import may_call
from sayso.core.people import Place
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.store.catalogue import SLACK_STATUSES

_METHOD = "agents.sessions.setStatus"
_UNKNOWN = "unknown"


def status_of(thread: Thread) -> str:
    if thread.status == "awaiting_human":
        return "suspended"
    return "processing" if thread.runs.active and thread.status in ("running", "awaiting_tool") else "active"


class Status:
    """The store has what Slack was last told, unless that is `active`, so that only a change costs a call."""

    def __init__(self, runtime: Runtime, api: SlackApi, place: Place) -> None:
        self._store = runtime.store
        self._now = runtime.now
        self._api = api
        self._place = place
        self._entry = SLACK_STATUSES.at(place.id)
        self._shown: str | None = None
        self._refused = self._over_budget = False

    @property
    def shown(self) -> str:
        return self._shown if self._shown and self._shown != _UNKNOWN else "active"

    async def show(self, thread: Thread) -> None:
        self._shown = self._shown or await self._entry.get(self._store) or "active"
        wanted = status_of(thread)
        # A waiting message or vote has yet to say whether there is work.
        if thread.inbox or self._refused or wanted == self._shown:
            return
        if (self._shown, wanted) == ("active", "processing") and not await self._is_within_budget():
            return
        await self._note(_UNKNOWN)
        self._refused = not await self._api.optional(
            _METHOD,
            channel_id=self._place.channel,
            thread_ts=self._place.thread,
            status=wanted,
            otherwise="Until then, threads have no status and no stop button.",
        )
        await self._note("active" if self._refused else wanted)

    async def _is_within_budget(self) -> bool:
        """Better no stop button than one that stays after the answer."""
        if not self._over_budget:
            self._over_budget = not await may_call(self._store, _METHOD, self._place.channel, self._now())
        return not self._over_budget

    async def _note(self, status: str) -> None:
        self._shown = status
        if status == "active":
            await self._entry.delete(self._store)
        else:
            await self._entry.put(self._store, status)
