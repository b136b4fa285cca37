"""Read the text files and images that people share. A file that is not read is still named."""

import asyncio
import codecs
import re
from functools import partial
from urllib.parse import urljoin

import aiohttp

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.core.context.messages import Attachment
from sayso.core.events import MessageReceived
from sayso.core.steps import Admit
from sayso.core.thread import Thread
from sayso.runtime.runtime import Runtime
from sayso.store import files

_MOST_FILES = 10
_TRIES = 3
_WORTH_FETCHING = re.compile(
    r"text/.*|image/(png|jpeg|gif|webp)|.*[/+-](json|ndjson|xml|yaml|toml|sql|sh|javascript|octet-stream)"
)
_AT_SLACK = re.compile(r"https://([a-z\d-]+\.)+slack(-gov)?\.com/")
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}
_UNREAD = "Until then, the model is told only a file's name."


def noted(event: Json) -> dict[str, str]:
    """For the message's `origin`. Its files are fetched later, since the acknowledgement cannot wait."""
    ids = [file.get("id") or "" for file in event.get("files") or ()]
    return {"files": ",".join(ids[:_MOST_FILES])} if any(ids) else {}


async def read(
    runtime: Runtime, api: SlackApi, thread: Thread, message: MessageReceived
) -> tuple[Attachment, ...] | None:
    async def one(file_id: str, unread: Attachment) -> Attachment:
        try:
            # Asked for even where the event had the details: in a shared channel it may give only the id.
            found = await api.optional("files.info", file=file_id, otherwise=_UNREAD)
            file = found["file"] if found else {}
            data = await _fetch(api, file, runtime.limits.file_bytes)
        except SlackError:
            # Later messages wait behind this one, so a file that keeps failing is given up.
            if (retry := thread.failures.retries.get(Admit(message).key)) is None or retry.count + 1 < _TRIES:
                raise
            return unread
        name = file.get("name") or unread.name
        if data is None:
            return Attachment(name=name)
        if kind := next((kind for kind, start in _IMAGES.items() if re.match(start, data)), None):
            return await runtime.retry_store(
                partial(files.keep, runtime.store, thread.place.id, name, data, kind)
            )
        return Attachment(name=name, text=_as_text(data, file["mimetype"]))

    if "files" not in message.origin:
        return None
    fetched = await asyncio.gather(*map(one, message.origin["files"].split(","), message.attachments))
    return (*fetched, *message.attachments[len(fetched) :])


async def _fetch(api: SlackApi, file: Json, most: int) -> bytes | None:
    url, kind = file.get("url_private_download") or "", file.get("mimetype") or ""
    if not (_is_slacks(api, url) and _WORTH_FETCHING.fullmatch(kind)) or (file.get("size") or 0) > most:
        return None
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
                    return None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise SlackError("not_sent", f"A file could not be fetched ({type(error).__name__}).") from None
    # Slack does not say no: it sends its login page, or redirects to it.
    if reply.status in (200, 302) and reply.content_type == "text/html" and len(data) != file.get("size"):
        api.advise(f"Slack withheld a file. Add the files:read scope and reinstall the app. {_UNREAD}")
        return None
    return bytes(data) if reply.status == 200 else None


def _is_slacks(api: SlackApi, address: str) -> bool:
    """The token goes nowhere else."""
    own = urljoin(api.client.base_url, "/")
    return address.startswith(own) or _AT_SLACK.match(address) is not None


def _as_text(data: bytes, media_type: str) -> str | None:
    wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeDecodeError:
        if not media_type.startswith("text/"):
            return None
        text = data.decode("cp1252", errors="replace")  # As spreadsheets export it.
    return None if "\0" in text else text
