"""Files lie on a thread's shelf, since every visit reads the whole log."""

import base64
import mimetypes

from sayso.core.context.messages import Attachment
from sayso.core.context.transcript import entries, images
from sayso.core.text import digest
from sayso.core.thread import Thread
from sayso.store.protocol import Shelves


async def keep(store: Shelves, thread: Thread, name: str, data: bytes, media_type: str = "") -> Attachment:
    """In a person's message, keep only an image that a model can read: whatever is kept is shown to it."""
    key = f"file:{digest(data)}"
    await store.shelve(thread.place.id, key, base64.b64encode(data).decode())
    media_type = media_type or mimetypes.guess_type(name)[0] or "application/octet-stream"
    return Attachment(name=name, media_type=media_type, key=key)


async def content(store: Shelves, thread: Thread, file: Attachment) -> bytes:
    return base64.b64decode(await store.fetch(thread.place.id, file.key) or "")


async def load_images(store: Shelves, thread: Thread, urls: dict[str, str]) -> None:
    """Add each image that the model will see to `urls`. One that is gone is empty."""
    for file in images(entries(thread)):
        if file.key not in urls:
            encoded = await store.fetch(thread.place.id, file.key)
            urls[file.key] = f"data:{file.media_type};base64,{encoded}" if encoded else ""
