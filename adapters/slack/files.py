"""Download the files that people share, and upload those that tools make.

Slack completes an upload only once, so a file's id keeps it from being sent twice.
"""

import json
import re
from functools import partial
from urllib.parse import urljoin

import aiohttp

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.adapters.slack.orphans import Orphans, after_posting, gone
from sayso.channels.attachments import MOST_FILES, too_large
from sayso.channels.host import Host
from sayso.channels.protocol import DetailedPost, Download
from sayso.core.people import Place
from sayso.store.catalogue import SLACK_UPLOADS

_AT_SLACK = re.compile(r"https://([a-z\d-]+\.)+slack(-gov)?\.com/")
_UNREAD = "Until then, the model is told only a file's name."
_WITHHELD = "Slack would not hand it over"
_UPLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120)


def origin_of(event: Json) -> dict[str, str]:
    """Return the files' ids for the message's `origin`. The acknowledgement cannot wait for a download."""
    ids = [file.get("id") or "" for file in event.get("files") or ()]
    return {"files": ",".join(ids[:MOST_FILES])} if any(ids) else {}


async def download(api: SlackApi, file_id: str, most_bytes: int) -> Download:
    # Asked for even where the event had the details: in a shared channel it may give only the id.
    found = await api.optional("files.info", file=file_id, otherwise=_UNREAD)
    file = found["file"] if found else {}
    name, fetched = file.get("name") or "", await _fetch(api, file, most_bytes)
    if isinstance(fetched, str):
        return Download(name, unread=fetched)
    return Download(name, fetched, file.get("mimetype") or "")


async def _fetch(api: SlackApi, file: Json, most: int) -> bytes | str:
    """Return a file's bytes, or the reason why there are none."""
    if not _is_slacks(api, url := file.get("url_private_download") or ""):
        return "it is kept outside Slack" if url or file.get("is_external") else _WITHHELD
    if (file.get("size") or 0) > most:
        return too_large(most)
    data, headers = bytearray(), {"Authorization": f"Bearer {api.client.token}"}
    try:
        async with api.session.get(
            url, headers=headers, allow_redirects=False, proxy=api.client.proxy
        ) as reply:
            if reply.status == 429 or reply.status >= 500:
                reply.raise_for_status()
            async for chunk in reply.content.iter_any():
                data += chunk
                if len(data) > most:
                    return too_large(most)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SlackError("not_sent", f"A file could not be fetched ({type(error).__name__}).") from None
    # Slack does not say no: it sends its login page, or redirects to it.
    if reply.status in (200, 302) and reply.content_type == "text/html" and len(data) != file.get("size"):
        api.advise(f"Slack withheld a file. Add the files:read scope and reinstall the app. {_UNREAD}")
        return _WITHHELD
    return bytes(data) if reply.status == 200 else _WITHHELD


def _is_slacks(api: SlackApi, address: str) -> bool:
    """Return whether an address is Slack's, which is the only place that the token may be sent."""
    own = urljoin(api.client.base_url, "/")
    return address.startswith(own) or _AT_SLACK.match(address) is not None


async def upload(host: Host, api: SlackApi, place: Place, post: DetailedPost) -> None:
    """Share a post's one file at `place`, unless an earlier attempt has."""
    (file,), orphans = post.files, Orphans(host, api)
    entry = SLACK_UPLOADS.at(post.log, post.key)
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
    """Upload a file's bytes, and return its id. Nobody sees it yet, so this can be repeated."""
    reserved = await api.call("files.getUploadURLExternal", filename=name, length=len(data))
    try:
        async with api.session.post(
            reserved["upload_url"],
            data=data,
            proxy=api.client.proxy,
            timeout=_UPLOAD_TIMEOUT,
            raise_for_status=True,
        ):
            return str(reserved["file_id"])
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SlackError("not_sent", f"Slack did not take a file ({type(error).__name__}).") from None


async def _share_of(api: SlackApi, place: Place, post: DetailedPost, file_id: str) -> Json | None:
    otherwise = "Until then, a file whose reply is lost may be reported as not attached."
    async for message in api.own_messages(place, post.since, otherwise=otherwise):
        if any(file.get("id") == file_id for file in message.get("files") or ()):
            return message
    return None
