"""Read what a page has sent."""

from collections.abc import Mapping

from aiohttp import web

Form = Mapping[str, str]


async def read_form(request: web.Request) -> Form:
    try:
        fields = (await request.post()).items()
    except web.HTTPRequestEntityTooLarge as error:
        error.text = (
            f"The form is larger than SAYSO_HTTP_BODY_BYTES ({request.client_max_size:,}): write less."
        )
        raise
    except (ValueError, LookupError):
        raise web.HTTPBadRequest(text="The form cannot be read: send it URL-encoded, in UTF-8.") from None
    return {name: value.replace("\r\n", "\n").strip() for name, value in fields if isinstance(value, str)}


def whole_number(text: str, what: str) -> int:
    if not (text.isdecimal() and len(text) < 10):
        raise web.HTTPBadRequest(text=f"Give {what} as a whole number.")
    return int(text)
