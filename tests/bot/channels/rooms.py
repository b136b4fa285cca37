"""Rooms, the imaginary chat service of docs/guides/own-channel.md, as a `StandIn`."""

import asyncio
import json
from itertools import count

import aiohttp
from aiohttp import web
from aiohttp.test_utils import TestServer

TOKEN = "rooms-token"


class RoomsStandIn:
    def __init__(self):
        self.posts, self.forms, self._losing, self._presses = {}, [], False, count()
        self._changed = asyncio.Event()
        app = web.Application()
        app.add_routes([web.put("/posts/{id}", self._put), web.delete("/posts/{id}", self._delete)])
        app.add_routes([web.get("/users", self._users), web.post("/forms", self._form)])
        self._server = TestServer(app)

    async def __aenter__(self):
        await self._server.start_server()
        self.url = str(self._server.make_url(""))
        return self

    async def __aexit__(self, *exception):
        await self._server.close()

    async def _put(self, request):
        post = await request.json()
        if post["room"] not in ("general", ""):
            raise web.HTTPNotFound
        self.posts[request.match_info["id"]] = post
        self._changed.set()
        lost, self._losing = self._losing, False
        return web.Response(status=502 if lost else 200)

    async def _delete(self, request):
        found = self.posts.pop(request.match_info["id"], None)
        self._changed.set()
        return web.Response(status=200 if found else 404)

    async def _form(self, request):
        self.forms.append(await request.json())
        return web.Response()

    async def until(self, condition):
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _users(self, request):
        name = request.query["q"]
        found = [one for one in self._people if one.email == name or one.id in self._groups.get(name, ())]
        return web.json_response([_user(person) for person in found])

    async def deliver(self, person, *, token=TOKEN, **event):
        event, headers = {**event, "user": _user(person)}, {"Authorization": f"Bearer {token}"}
        async with aiohttp.request("POST", self._bot, json=event, headers=headers) as response:
            self.response = await response.text()
            return response.ok

    async def start(self, url, people, groups):
        self._bot, self._people, self._groups = url, people, groups

    async def say(self, person, text, *, id, thread, **changes):
        message = {"room": "general", "thread": thread, "audience": "team", "mentions_bot": True, **changes}
        return await self.deliver(person, type="message", id=id, text=text, **message)

    async def press(self, person, label):
        value = [post["buttons"][label] for post in self._visible(person) if label in post["buttons"]][-1]
        await self.deliver(person, type="press", id=str(next(self._presses)), value=value)

    async def submit(self, person, **fields):
        """Submit the latest form, and return its errors."""
        id, value = str(next(self._presses)), self.forms[-1]["value"]
        assert await self.deliver(person, type="submit", id=id, value=value, fields=fields)
        return json.loads(self.response)["errors"]

    def shown(self, person):
        return [(post["thread"], post["text"], list(post["buttons"])) for post in self._visible(person)]

    def lose_reply(self):
        self._losing = True

    def _visible(self, person):
        return [post for post in self.posts.values() if post["only_to"] in ("", person.id)]


def _user(person):
    return {"id": person.id, "name": person.name, "email": person.email, "guest": not person.is_member}
