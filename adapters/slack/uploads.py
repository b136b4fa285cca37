"""Share a file in a thread. Slack completes an upload only once, so its id keeps it from being sent twice."""

import json
from functools import partial

import aiohttp

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.orphans import Orphans, after_posting, gone
from sayso.adapters.slack.posting import tag_of
from sayso.core.context.messages import Attachment
from sayso.core.delivery.outbox import Delivery
from sayso.core.people import Place
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.store import files
from sayso.store.catalogue import SLACK_UPLOADS

_TIMEOUT = aiohttp.ClientTimeout(total=120)


async def upload(
    runtime: Runtime, api: SlackApi, thread: Thread, delivery: Delivery, file: Attachment
) -> None:
    store, entry = runtime.store, SLACK_UPLOADS.at(thread.id, tag_of(thread.id, delivery))
    orphans, place = Orphans(runtime, api), delivery.place
    file_id = await runtime.retry_store(partial(entry.get, store))
    if delivery.unsure and file_id and (message := await _share_of(api, delivery, file_id)):
        await orphans.remove_if_stray(place, message)
        return
    await orphans.prevent(place)
    if file_id is None:
        data = await runtime.retry_store(partial(files.content, store, thread.place.id, file))
        file_id = await transfer(api, file.name, data)
        await runtime.retry_store(partial(entry.put, store, file_id))
    await share(api, file_id, file.name, place)
    with after_posting():  # Slack's answer does not say where the file has landed.
        if place.thread and await orphans.is_gone(place):
            if message := await _share_of(api, delivery, file_id):
                await orphans.remove_if_stray(place, message)
            # Slack shares a file a moment after it has answered, so there may be no message yet.
            await api.optional("files.delete", file=file_id, otherwise="A file stays in the channel.")
            raise gone()


async def share(api: SlackApi, file_id: str, title: str, place: Place) -> None:
    await api.call(
        "files.completeUploadExternal",
        files=json.dumps([{"id": file_id, "title": title}]),
        channel_id=place.channel,
        thread_ts=place.thread or None,
    )


async def transfer(api: SlackApi, name: str, data: bytes) -> str:
    """Nobody sees the file yet, so this can be repeated."""
    reserved = await api.call("files.getUploadURLExternal", filename=name, length=len(data))
    try:
        async with api.session.post(
            reserved["upload_url"], data=data, proxy=api.client.proxy, timeout=_TIMEOUT, raise_for_status=True
        ):
            return str(reserved["file_id"])
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SlackError("not_sent", f"Slack did not take a file ({type(error).__name__}).") from None


async def _share_of(api: SlackApi, delivery: Delivery, file_id: str) -> Json | None:
    otherwise = "Until then, a file whose reply is lost may be reported as not attached."
    async for message in api.own_messages(delivery.place, delivery.since, otherwise=otherwise):
        if any(file.get("id") == file_id for file in message.get("files") or ()):
            return message
    return None
