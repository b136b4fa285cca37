"""Slack on the channel protocol: who wrote, who can read, and how to post, stream and listen."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import AsyncExitStack
from functools import partial
from typing import Self

from aiohttp import web

from sayso.adapters.app.settings import Settings
from sayso.adapters.slack import files, history, markdown, other_apps
from sayso.adapters.slack.api import BAD_TOKEN, NAME, SlackError, connect
from sayso.adapters.slack.halts import Halts
from sayso.adapters.slack.home import Home
from sayso.adapters.slack.listener import Socket, build_app, dispatch
from sayso.adapters.slack.posting import Poster
from sayso.adapters.slack.sign_in_links import SignInLinks
from sayso.adapters.slack.streams import StatusLine, Streamer
from sayso.adapters.slack.workspace import Workspace, is_dm, is_user
from sayso.agent import Bot
from sayso.channels import protocol
from sayso.channels.host import HaltSwitch, Host, log
from sayso.channels.inbox import Inbox
from sayso.channels.progress import Status, Statuses
from sayso.channels.protocol import Author, DetailedPost, Download, Earlier, PartialContacts, Post, Visibility
from sayso.channels.streams import Stream, Streaming
from sayso.core.addresses import is_group
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.routing import Contact
from sayso.core.events import HumanResponse, Inbound, MessageReceived
from sayso.core.people import Person, Place
from sayso.errors import SetupError

_CHECK_SECONDS = 3
"""How long start-up waits for the app's channels to be found. The search then goes on beside it."""


def named_channels(bot: Bot) -> list[str]:
    """Return the channels in `routes` and `allow`, each as an id or a `#name`."""
    allowed = (channel for agent in bot.agents.values() for channel in agent.allowed_channels)
    places = (place.lower() if place.startswith("#") else place for place in (*bot.routes, *allowed))
    return [
        place for place in dict.fromkeys(places) if place.startswith(("#", "C", "G")) and "@" not in place
    ]


class SlackAdapter(
    Streaming,
    Statuses,
    protocol.Accounts,
    protocol.Directory,
    protocol.Downloads,
    protocol.History,
    protocol.RoomDirectory,
    protocol.Searchable,
    protocol.OwnRoutes,
    protocol.Splitting,
):
    name = NAME
    uses_bare_ids = wants_details = classifies_errors = True

    def __init__(
        self, settings: Settings, bot: Bot, host: Host, switch: HaltSwitch, *, listening: bool
    ) -> None:
        self._settings, self._bot, self._host, self._listening = settings, bot, host, listening
        self._switch = switch
        self._resources = AsyncExitStack()
        self._socket: Socket | None = None
        self.links: SignInLinks | None = None
        self.streams_answers = settings.slack_streaming
        self.paths = ["/slack/events"] if settings.slack_signing_secret else []

    async def __aenter__(self) -> Self:
        settings, host = self._settings, self._host
        async with AsyncExitStack() as stack:
            api = self._api = await stack.enter_async_context(connect(settings, host.store))
            await _check_token(api.identity())
            workspace = self._workspace = Workspace(api, settings, host.store)
            self._poster = Poster(host, api, workspace)
            self._streamer = Streamer(host, api, workspace)
            if settings.sends_sign_in_links:
                self.links = SignInLinks(host, api, workspace, settings.server_url)
            checking = host.background.start(workspace.channels.check(named_channels(self._bot)))
            stack.callback(checking.cancel)
            await asyncio.wait([checking], timeout=_CHECK_SECONDS)
            if self._listening:
                halts = Halts(self._switch, settings.operators, workspace)
                home = Home(host, self._bot, api, workspace, halts, self.links)
                self._app = build_app(host, api, home, signing_secret=settings.slack_signing_secret)
                if settings.slack_app_token:
                    self._socket = Socket(self._app, api, settings.slack_app_token)
                    await _check_token(self._socket.check_token())
            self._resources = stack.pop_all()
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._resources.aclose()

    # Listening. Slack's events hold more than `Inbox` takes, so they go straight to the host.

    async def handle(self, request: web.Request, inbox: Inbox) -> web.StreamResponse:
        """Takes Slack's signed events and clicks, once `SLACK_SIGNING_SECRET` is set."""
        return await dispatch(self._app, request)

    async def listen(self, inbox: Inbox) -> None:
        await (self._socket.keep_alive() if self._socket else super().listen(inbox))

    def readiness(self) -> bool | None:
        return self._socket.connected if self._socket else None

    async def announce(self, channel: str, text: str) -> None:
        """Post a line that belongs to no thread."""
        await self._poster.announce(channel, text)

    # Facts

    async def identify(self, event: Inbound, approvers: Sequence[str]) -> Author:
        workspace, is_vote = self._workspace, isinstance(event, HumanResponse)
        if isinstance(event, MessageReceived) and (bot := await other_apps.bot_author(workspace, event)):
            answered = await self._host.retry_store(partial(other_apps.may_answer, self._host, bot, event))
            return Author(bot, is_bot=True, unanswered=not answered)
        person = await workspace.person(event.author.id)
        roles = await workspace.groups_among(approvers, person.id, fresh=is_vote)
        is_external = isinstance(event, MessageReceived) and event.origin.get("external")
        if is_external and not await workspace.is_in_member_team(person.id):
            person = person.model_copy(update={"is_member": False, "email": None})
        timezone = await workspace.timezone(person.id)
        return Author(person, roles, may_self_approve=person.is_member, timezone=timezone)

    async def recognise(self, person: Person, entries: Sequence[str], *, fresh: bool) -> Author | None:
        workspace = self._workspace
        if (known := await workspace.recognise(person, fresh=fresh)) is None:
            return None
        # Of two addresses, keep the one that a vote by mail could come from.
        other = (await workspace.person(known.id)).email
        if other in entries and known.email not in entries:
            known = known.model_copy(update={"email": other})
        if await workspace.is_deactivated(known.id):
            return Author(known, refusal="Your Slack account has been deactivated.")
        if fresh:
            return Author(known, await workspace.groups_among(entries, known.id, fresh=True))
        # A page asks every few seconds, so a group that Slack lacks must not cost a call each time.
        theirs = await workspace.groups_of(known.id) if any(map(is_group, entries)) else ()
        return Author(known, tuple(entry for entry in entries if entry in theirs))

    async def team_id(self) -> str:
        return (await self._api.identity()).team_id

    async def groups_of(self, person: Person) -> Sequence[str]:
        return await self._workspace.groups_of(person.id)

    async def claimant(self, address: str, entries: Sequence[str]) -> Author | None:
        user = await self._workspace.claimant(address)
        return await self.recognise(Person(id=user), entries, fresh=True) if user else None

    def assumed(self, person: Person) -> Person:
        owner = self._settings.slack_addresses.get(person.email or "")
        return person.model_copy(update={"id": owner}) if owner and not is_user(person.id) else person

    async def audience(self, place: Place, message: MessageReceived) -> Visibility:
        channels, channel = self._workspace.channels, place.channel
        # A trigger's message comes with no event that says whether the channel is shared.
        shared = await channels.is_shared(channel) if message.via else bool(message.origin.get("shared"))
        matters = bool(message.via) or any(agent.memory for agent in self._bot.agents.values())
        return Visibility(
            exposed=shared, venue=f"{NAME}:{channel}", public=matters and await channels.is_public(channel)
        )

    async def aliases(self, place: Place, message: MessageReceived) -> Sequence[str]:
        channel = (await self._workspace.resolve(place)).channel
        used = [name for name in named_channels(self._bot) if name.startswith("#")]
        return [channel, *await self._workspace.channels.names(channel, used)]

    async def contacts(self, policy: Policy, place: Place) -> Sequence[Contact]:
        found: list[Contact] = []
        try:
            async for person in self._workspace.people(policy.by):
                found.append(Contact(person, Place(adapter=NAME, channel=person.id)))
        except SlackError as error:
            raise PartialContacts(error, found) from None
        return found

    async def room(self, place: Place) -> Place | None:
        if is_dm(place.channel):
            return None
        if place.thread:
            return place
        return place.model_copy(update={"channel": await self._workspace.channels.id_of(place.channel)})

    async def is_shared(self, room: Place) -> bool:
        return await self._workspace.channels.is_shared(room.channel)

    async def readers(self, room: Place, people: Sequence[str]) -> Collection[str]:
        return await self._workspace.channels.among((await self._workspace.resolve(room)).channel, people)

    async def earlier(self, place: Place, message: MessageReceived) -> Earlier:
        return await history.before(self._host, self._api, self._workspace, place, message.origin["ts"])

    async def download(self, file_id: str, *, most_bytes: int) -> Download:
        return await files.download(self._api, file_id, most_bytes)

    # Posting

    def split(self, markdown_text: str, /) -> list[str]:
        return markdown.split(markdown_text)

    async def send(self, post: Post) -> str:
        assert isinstance(post, DetailedPost)
        return await self._poster.send(post)

    async def find(self, post: DetailedPost) -> str:
        return await self._poster.find_card(post)

    async def start_stream(self, stream: Stream) -> str:
        return await self._streamer.start(stream)

    async def update_stream(self, stream: Stream, text: str, task: str) -> None:
        await self._streamer.append(stream, text, task)

    async def end_stream(self, stream: Stream, post: Post) -> None:
        await self._streamer.end(stream, post)

    def can_stream(self, post: Post) -> bool:
        return not markdown.has_link(post.text)  # Only a new post can tell Slack not to fetch a link.

    async def remove_stream(self, stream: Stream) -> None:
        await self._streamer.remove(stream)

    def status_line(self, place: Place) -> Callable[[Status], Awaitable[None]]:
        return StatusLine(self._host, self._api, place).show


async def _check_token(call: Awaitable[object]) -> None:
    """Stop start-up if a token is wrong. An outage does not stop it, since there may be work to resume."""
    try:
        await call
    except SlackError as error:
        if error.code in BAD_TOKEN or error.fault == "refused":
            raise SetupError(str(error)) from None
        log.warning("%s Starting anyway.", error)
