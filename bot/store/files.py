"""Attachments' content. It is kept beside the log, so that reading a log stays cheap.

`place_id` is the id of a thread's place, so a thread and its children share their files.
"""

import mimetypes
from base64 import b64encode
from collections.abc import Iterable

from sayso.core.context.messages import Attachment
from sayso.core.text import digest
from sayso.store.catalogue import FILES
from sayso.store.protocol import Store


async def keep(store: Store, place_id: str, name: str, data: bytes, media_type: str = "") -> Attachment:
    """Store a file. Of a person's message, keep only images that a model can read: it is shown them all."""
    key = FILES.name(digest(data))
    await FILES.at(place_id, key).put(store, data)
    media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Attachment(name=name, media_type=media_type, key=key)


async def content(store: Store, place_id: str, file: Attachment) -> bytes:
    """Return a file's bytes, which are empty if the file is gone."""
    return await FILES.at(place_id, file.key).get(store) or b""


async def load_images(
    store: Store, place_id: str, images: Iterable[Attachment], urls: dict[str, str]
) -> None:
    """Add a data URL to `urls` for each image that it lacks. The URL of an image that is gone is empty."""
    for file in images:
        if file.key not in urls:
            data = await content(store, place_id, file)
            urls[file.key] = f"data:{file.media_type};base64,{b64encode(data).decode()}" if data else ""
