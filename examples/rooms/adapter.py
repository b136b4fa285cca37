"""A complete channel for Rooms, an imaginary chat service that posts events to the bot and has a JSON API.

Use it as `Bot(agent, adapters=[Rooms(url, token)])`, and point the service at `/adapters/rooms`.
"""

import hmac
from base64 import b64decode, b64encode
from typing import Any, Self

from aiohttp import ClientSession, web

from sayso import ChannelError, ChatAdapter, File, Form, Forms, Inbox, Person, Post, Stream, Streaming


class Rooms(Forms, Streaming, ChatAdapter):
    name = "rooms"

    def __init__(self, url: str, token: str) -> None:
        self.url, self.authorization = url, f"Bearer {token}"

    async def __aenter__(self) -> Self:
        self.api = ClientSession(self.url, headers={"Authorization": self.authorization})
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.api.close()

    async def handle(self, request: web.Request, inbox: Inbox) -> web.Response:
        given = request.headers.get("Authorization", "").encode(errors="replace")
        if not hmac.compare_digest(given, self.authorization.encode()):
            return web.Response(status=401)
        event = await request.json()
        who = {"id": event["id"], "author": person(event["user"])}
        if event["type"] == "submit":
            errors = await inbox.submit(**who, value=event["value"], fields=event["fields"], wait=2)
            return web.json_response({"errors": errors})
        if event["type"] == "press":
            await inbox.press(**who, value=event["value"], text=event.get("text", ""))
        else:
            where = {"channel": event["room"], "thread": event["thread"], "audience": event["audience"]}
            files = [File(name, b64decode(data)) for name, data in event.get("files", {}).items()]
            await inbox.message(
                **who, **where, text=event["text"], mentioned=event["mentions_bot"], files=files
            )
        return web.Response()

    async def send(self, post: Post) -> str:
        where = {"room": post.channel, "thread": post.thread, "only_to": post.person}
        files = {
            file.name: b64encode(file.content).decode()
            for file in post.files
            if isinstance(file.content, bytes)
        }
        body = {"text": post.text, "markdown": post.markdown, "buttons": dict(post.buttons), "files": files}
        # A PUT to the same address changes the post, so a second attempt makes no second post.
        id = post.replaces or post.key
        async with self.api.put(f"/posts/{id}", json=where | body) as response:
            if response.status == 404:
                raise ChannelError("refused", f"Rooms has no room {post.channel}: create it.")
            response.raise_for_status()
        return id

    async def people(self, approver: str) -> list[Person]:
        async with self.api.get("/users", params={"q": approver}, raise_for_status=True) as response:
            return [person(user) for user in await response.json()]

    async def show_form(self, form: Form) -> None:
        fields = [{"name": f.name, "text": f.text, "choices": f.choices, "hint": f.hint} for f in form.fields]
        body = {"to": form.person, "value": form.value, "fields": fields}
        async with self.api.post("/forms", json=body) as response:
            response.raise_for_status()

    async def remove_stream(self, stream: Stream) -> None:
        # `send` names a new post by its key, so this works even if the reply to it was lost.
        async with self.api.delete(f"/posts/{stream.key}") as response:
            if response.status != 404:
                response.raise_for_status()


def person(user: dict[str, Any]) -> Person:
    return Person(id=user["id"], name=user["name"], email=user["email"], is_member=not user["guest"])
