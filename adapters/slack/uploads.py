"""Share a file in a thread. Slack completes an upload only once, so its id keeps it from being sent twice."""

import json
from functools import partial

import aiohttp

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.orphans import Orphans, after_posting, gone
from sayso.channels.host import Host
from sayso.channels.protocol import Post
from sayso.core.people import Place
from sayso.store.catalogue import SLACK_UPLOADS

_TIMEOUT = aiohttp.ClientTimeout(total=120)


async def upload(host: Host, api: SlackApi, place: Place, post: Post) -> None:
    """Share a post's one file at `place`, unless an earlier attempt has."""
    (file,), orphans = post.files, Orphans(host, api)
    entry = SLACK_UPLOADS.at(post.source.log, post.key)
    file_id = await host.retry_store(partial(entry.get, host.store))
    if post.retry and file_id and (message := await _share_of(api, place, post, file_id)):
        await orphans.remove_if_stray(place, message)
        return
    await orphans.prevent(place)
    if file_id is None:
        assert isinstance(file.content, bytes)
        file_id = await transfer(api, file.name, file.content)
        await host.retry_store(partial(entry.put, host.store, file_id))
    await share(api, file_id, file.name, place)
    with after_posting():  # Slack's answer does not say where the file has landed.
        if place.thread and await orphans.is_gone(place):
            if message := await _share_of(api, place, post, file_id):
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


async def _share_of(api: SlackApi, place: Place, post: Post, file_id: str) -> Json | None:
    otherwise = "Until then, a file whose reply is lost may be reported as not attached."
    async for message in api.own_messages(place, post.source.since, otherwise=otherwise):
        if any(file.get("id") == file_id for file in message.get("files") or ()):
            return message
    return None
