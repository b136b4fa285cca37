"""Read the text files and images that people share. A file that is not read is still named."""

import re
from urllib.parse import urljoin

import aiohttp

from sayso.adapters.slack.api import Json, SlackApi, SlackError
from sayso.channels.attachments import MOST_FILES, READABLE
from sayso.channels.protocol import Download

_AT_SLACK = re.compile(r"https://([a-z\d-]+\.)+slack(-gov)?\.com/")
_UNREAD = "Until then, the model is told only a file's name."


def noted(event: Json) -> dict[str, str]:
    """For the message's `origin`. Its files are fetched later, since the acknowledgement cannot wait."""
    ids = [file.get("id") or "" for file in event.get("files") or ()]
    return {"files": ",".join(ids[:MOST_FILES])} if any(ids) else {}


async def download(api: SlackApi, file_id: str, most_bytes: int) -> Download:
    # Asked for even where the event had the details: in a shared channel it may give only the id.
    found = await api.optional("files.info", file=file_id, otherwise=_UNREAD)
    file = found["file"] if found else {}
    return Download(file.get("name") or "", await _fetch(api, file, most_bytes), file.get("mimetype") or "")


async def _fetch(api: SlackApi, file: Json, most: int) -> bytes | None:
    url, kind = file.get("url_private_download") or "", file.get("mimetype") or ""
    if not (_is_slacks(api, url) and READABLE.fullmatch(kind)) or (file.get("size") or 0) > most:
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
