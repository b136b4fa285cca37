"""Keep replies to a deleted message out of the channel's top level, which is where Slack puts them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial

from sayso.adapters.slack.api import NO_THREAD, Json, SlackApi, SlackError, SlackRefusal
from sayso.channels.host import Host
from sayso.core.people import Place
from sayso.store.catalogue import SLACK_ROOT_DELETED


def gone() -> SlackError:
    return SlackRefusal("The message that began the Slack thread has been deleted.", NO_THREAD)


async def note_deletion(host: Host, place: Place) -> None:
    """Remember that a thread's root has been deleted."""
    if await host.has_thread(place.id):
        await SLACK_ROOT_DELETED.at(place.id).put(host.store, "yes")


class Orphans:
    def __init__(self, host: Host, api: SlackApi) -> None:
        self._host = host
        self._api = api

    async def prevent(self, place: Place) -> None:
        """Raise if the thread is gone. Slack is asked only once the root is known to have been deleted."""
        if not place.thread:
            return
        noted = await self._host.retry_store(partial(SLACK_ROOT_DELETED.at(place.id).get, self._host.store))
        if noted and await self.is_gone(place):
            raise gone()

    async def is_gone(self, place: Place) -> bool:
        """Return whether a thread is gone. One with replies lives on, under a placeholder for its root."""
        try:
            await self._api.call("conversations.replies", channel=place.channel, ts=place.thread, limit=1)
        except SlackRefusal as error:
            return error.code == NO_THREAD
        return False

    async def remove_if_stray(self, place: Place, message: Json) -> None:
        """If this reply of ours has landed outside its thread, delete it and raise."""
        if not place.thread or message.get("thread_ts"):
            return
        await self._host.retry_store(partial(note_deletion, self._host, place))
        with after_posting():
            otherwise = "A reply to a deleted message stays in its channel."
            await self._api.optional(
                "chat.delete", channel=place.channel, ts=message["ts"], otherwise=otherwise
            )
        with suppress(SlackError):  # Without its message, nobody can come across a file.
            for file in message.get("files") or ():
                await self._api.call("files.delete", file=file["id"])
        raise gone()


@contextmanager
def after_posting() -> Iterator[None]:
    """Mark a passing failure as unclear, so that the next try looks for the post and makes no other."""
    try:
        yield
    except SlackError as error:
        if error.fault != "not_sent":
            raise
        raise SlackError("unclear", str(error), retry_after=error.retry_after) from None
