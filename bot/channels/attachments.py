"""Read the text files and images that people share in a chat. A file that is not read is still named."""

import mimetypes
import re
from collections.abc import Sequence

from sayso.channels.host import Host
from sayso.channels.protocol import Download
from sayso.core.context.messages import Attachment
from sayso.decoding import decode
from sayso.store import files
from sayso.tools.context import File

MOST_FILES = 10
"""How many of one message's files are read."""
READABLE = re.compile(
    r"text/.*|image/(png|jpeg|gif|webp)|.*[/+-](json|ndjson|xml|yaml|toml|sql|sh|javascript|octet-stream)"
)
"""The media types that may hold text or an image, and so are worth fetching."""
_MOST_NAMED = 50
_NAME_CHARS = 200
_IMAGES = {
    "image/png": rb"\x89PNG\r\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"(?s)RIFF....WEBP",
}


async def read(host: Host, place_id: str, file: Download) -> Attachment:
    """Return a file as the model will get it. An image's bytes are stored beside the log."""
    name, data = file.name, file.content
    if data is None:
        return Attachment(name=name)
    if kind := next((kind for kind, start in _IMAGES.items() if re.match(start, data)), None):
        return await files.keep(host.store, place_id, name, data, kind)
    return Attachment(name=name, text=decode(data))


async def read_all(host: Host, place_id: str, given: Sequence[File]) -> tuple[Attachment, ...]:
    """Read the files that came with a message, within the same limits as those that are downloaded."""
    found = []
    for number, file in enumerate(given[:_MOST_NAMED]):
        data = file.content.encode(errors="replace") if isinstance(file.content, str) else bytes(file.content)
        content = data if number < MOST_FILES and len(data) <= host.file_bytes else None
        kind = mimetypes.guess_type(file.name)[0] or ""
        found.append(await read(host, place_id, Download(file.name[:_NAME_CHARS], content, kind)))
    more = len(given) - _MOST_NAMED
    return (*found, Attachment(name=f"{more} more files")) if more > 0 else tuple(found)
