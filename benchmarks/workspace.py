"""Slack's side of a real `sayso run`: it sends signed events and clicks, and agrees to every API call.

The sandbox's strict stand-in validates and keeps every message, which at these rates would be the load.
"""

import asyncio
import json
import random
import re
import secrets
import sys
import time
import uuid
from asyncio.subprocess import Process
from collections import defaultdict
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from itertools import count
from typing import Any
from urllib.parse import urlencode

import aiohttp
from aiohttp import web
from slack_sdk.signature import SignatureVerifier

from benchmarks import job
from benchmarks.app import APPROVER
from benchmarks.suite import Site
from sayso.adapters.slack.blocks import Pointer
from sayso.core.people import Place
from tests.support.programs import free_port

Json = dict[str, Any]
CHANNEL, TEAM, BOT, ASKER = "CSUPPORT", "TBENCH", "UBOT", "UASKER"

_PATIENCE_SECONDS = 120
_SAYSO = sys.executable, "-c", "from sayso.adapters.cli.main import main; main()"
_ANSWERED = re.compile(rf"{job.ANSWER} (\d+)")
_ANY_REPLY = {
    "ok": True,
    "team_id": TEAM,
    "user_id": BOT,
    "bot_id": "BBOT",
    "channel": CHANNEL,
    "channels": [{"id": CHANNEL}],
    "messages": [],
    "user": {"team_id": TEAM, "name": "someone"},
}


class Workspace:
    """A thread's `ts`, less its dot, is also the id of the order that the thread is about."""

    def __init__(self, site: Site, session: aiohttp.ClientSession) -> None:
        self.site, self.port, self.secret = site, free_port(), secrets.token_hex(16)
        self.processes: list[Process] = []
        self.refusals = 0
        self._session, self._signer = session, SignatureVerifier(self.secret)
        self._clock = count(time.time_ns() // 1000)
        self._posts: defaultdict[str, asyncio.Queue[Pointer | None]] = defaultdict(asyncio.Queue)

    def new_order(self) -> str:
        return str(next(self._clock))

    async def mention(self, order: str, text: str, *, under: str = "") -> None:
        """Returns once the event is acknowledged. `under` is the order of the thread that it replies in."""
        event = {"type": "app_mention", "user": ASKER, "team": TEAM, "channel": CHANNEL, "ts": ts_of(order)}
        event |= {"text": f"<@{BOT}> {text}", "client_msg_id": str(uuid.uuid4())}
        event |= {"thread_ts": ts_of(under)} if under else {}
        envelope = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{order}", "event": event}
        envelope["authorizations"] = [{"team_id": TEAM, "user_id": BOT, "is_bot": True}]
        await self._deliver(json.dumps(envelope), "application/json")

    async def next_post(self, order: str) -> Pointer | None:
        """Wait for a card, or for the answer."""
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await self._posts[order].get()
        except TimeoutError:
            raise self.site.failure(f"A thread got no reply in {_PATIENCE_SECONDS} s.") from None
        finally:
            del self._posts[order]

    async def open_approval(self) -> Pointer:
        order = self.new_order()
        await self.mention(order, job.coupon(order))
        if card := await self.next_post(order):
            return card
        raise self.site.failure("A coupon was not put to its approver.")

    async def approve(self, card: Pointer) -> float:
        """Click, and wait for the answer. Gives the milliseconds from the click to the tool's first line."""
        # A pause of chance length, so that a click neither meets earlier work nor keeps step with a poll.
        await asyncio.sleep(random.uniform(0.03, 0.13))
        clicked = time.monotonic()
        await self.click(card)
        [started] = job.given(self.site.folder, order_of(card.thread))
        return (started - clicked) * 1000

    async def click(self, card: Pointer) -> None:
        """Returns once the thread is answered."""
        order, now = order_of(card.thread), ts_of(self.new_order())
        click = {
            "type": "block_actions",
            "user": {"id": APPROVER, "team_id": TEAM},
            "team": {"id": TEAM},
            "container": {"type": "message", "channel_id": CHANNEL, "thread_ts": ts_of(order)},
            "actions": [
                {"type": "button", "action_id": "approve", "value": card.encoded(), "action_ts": now}
            ],
        }
        await self._deliver(urlencode({"payload": json.dumps(click)}), "application/x-www-form-urlencoded")
        await self.next_post(order)

    async def _deliver(self, body: str, content_type: str) -> None:
        """What is refused is sent again, as Slack would send an event, only sooner."""
        for _ in range(_PATIENCE_SECONDS):
            now, url = str(int(time.time())), f"http://127.0.0.1:{self.port}/slack/events"
            signature = self._signer.generate_signature(timestamp=now, body=body)
            signed = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": signature}
            with suppress(aiohttp.ClientError):
                response = await self._session.post(
                    url, data=body, headers=signed | {"Content-Type": content_type}
                )
                await response.read()
                if response.ok:
                    return
            self.refusals += 1
            await asyncio.sleep(1)
        raise self.site.failure("A delivery was never acknowledged.")

    async def api(self, request: web.Request) -> web.Response:
        body = await request.text()
        if answered := _ANSWERED.search(body):
            self._posts[answered[1]].put_nowait(None)
        elif request.match_info["method"] == "chat.postMessage" and '"actions"' in body:
            card = Pointer.read(json.loads(body)["blocks"][-1]["elements"][0]["value"])
            self._posts[order_of(card.thread)].put_nowait(card)
        elif request.match_info["method"] == "conversations.info":
            return web.json_response({"ok": True, "channel": {"id": CHANNEL, "is_private": False}})
        return web.json_response(_ANY_REPLY | {"ts": ts_of(self.new_order())})


def ts_of(order: str) -> str:
    return f"{order[:-6]}.{order[-6:]}"


def order_of(thread_id: str) -> str:
    return Place.of(thread_id).thread.replace(".", "")


@asynccontextmanager
async def deployed(name: str, site: Site, *roles: str) -> AsyncIterator[Workspace]:
    """A `sayso run` process for each role."""
    async with AsyncExitStack() as stack:
        session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        workspace = Workspace(site, await stack.enter_async_context(session))
        app = web.Application()
        app.router.add_route("*", "/api/{method}", workspace.api)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        stack.push_async_callback(runner.cleanup)
        await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
        env = {
            "SLACK_API_URL": f"http://127.0.0.1:{runner.addresses[0][1]}/api/",
            "SLACK_BOT_TOKEN": f"xoxb-{secrets.token_hex(12)}",
            "SLACK_SIGNING_SECRET": workspace.secret,
        }
        for role in roles:
            command = *_SAYSO, "run", "benchmarks.app:agent", "--role", role
            port = {} if role == "worker" else {"PORT": str(workspace.port)}
            already = site.log.count(" is up ")
            process = await stack.enter_async_context(site.process(f"{name} {role}", *command, **env, **port))
            while site.log.count(" is up ") == already:
                if process.returncode is not None:
                    raise site.failure("It did not start.")
                await asyncio.sleep(0.05)
            site.begin_profile(process)
            workspace.processes.append(process)
        yield workspace
