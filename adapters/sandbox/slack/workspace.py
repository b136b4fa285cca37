"""The state of the workspace, as plain data: its people, channels, messages, files and views."""

import asyncio
import mimetypes
import time
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Literal, NamedTuple

from sayso.adapters.sandbox.slack.blocks import buttons, nodes, pings, shown, unescape
from sayso.adapters.sandbox.slack.wire import Json, new_id

Kind = Literal["channel", "group", "im", "mpim"]
"""Slack's `channel_type`: a public channel, a private one, a DM, a group DM."""

SCOPE_FAMILIES: dict[Kind, str] = {"channel": "channels", "group": "groups", "im": "im", "mpim": "mpim"}
APP_ID = "ASANDBOX"
EXTERNAL_TEAM_ID = "TEXTERNAL"


@dataclass(eq=False)
class Event:
    """One envelope of the Events API, and how its delivery has gone."""

    envelope: Json
    attempts: int = 0
    acknowledged: bool = False
    failure: str = ""


@dataclass(kw_only=True)
class File:
    id: str
    name: str
    title: str
    mimetype: str
    content: bytes = field(repr=False)
    id_only: bool = False
    """Whether events give just its id, as they may in a shared channel: the app then needs `files.info`."""
    state: Literal["reserved", "uploaded", "complete"] = "complete"
    transcript: str | None = None
    """What is said in a voice clip, once Slack has worked that out."""


@dataclass(kw_only=True)
class Stream:
    """The state of a message that the app is streaming."""

    recipient: str | None
    """Outside a DM, the one person who sees the text arrive. The others see `opening` until the stop."""
    as_plan: bool
    expires: float
    opening: list[Json] = field(default_factory=list)
    state: Literal["open", "stopped", "halted", "expired"] = "open"
    """The app stops a stream, a person halts it, and Slack expires it."""


@dataclass(kw_only=True)
class Message:
    """A message as it is now: an edit changes it in place."""

    channel: str
    ts: str
    user: str
    text: str = ""
    thread_ts: str | None = None
    """The root of the thread that this replies in. None on the root itself."""
    blocks: list[Json] = field(default_factory=list)
    metadata: Json | None = None
    files: list[File] = field(default_factory=list)
    table: list[list[str]] = field(default_factory=list)
    """The rows of a pasted table."""
    attachments: list[Json] = field(default_factory=list)
    """Shared messages and link previews, as Slack sends them."""
    app: Json = field(default_factory=dict)
    """The fields that name the app or workflow that posted it, where its user is no bot."""
    stream: Stream | None = None
    from_bot: bool = False
    """Whether the app under test wrote it. Other bots do not count."""
    only_for: str | None = None
    """The one reader of an ephemeral message."""
    edited_ts: str | None = None
    deleted: bool = False
    """A deleted message stays only as the placeholder at the root of a thread."""
    feedback: dict[str, str] = field(default_factory=dict)
    """The value of the feedback button that each person last pressed."""
    arguments: Json = field(default_factory=dict, repr=False)
    """What the app passed when it posted this, such as the unfurl flags."""
    events: list[Event] = field(default_factory=list, repr=False, compare=False)

    def __str__(self) -> str:
        place = f"{self.channel} {self.ts}" + (f" in {self.thread_ts}" if self.thread_ts else "")
        reader = f", only for {self.only_for}" if self.only_for else ""
        return f"[{place}{reader}] {self.user}: {self.shown}"

    @property
    def acknowledged(self) -> bool:
        """Whether the app was told of this message, and acknowledged every event about it."""
        return bool(self.events) and all(event.acknowledged for event in self.events)

    @property
    def streaming(self) -> bool:
        return self.stream is not None and self.stream.state == "open"

    @property
    def tasks(self) -> list[tuple[str, str]]:
        """The title and status of each task card."""
        cards = (node for node in nodes(self.blocks) if node.get("type") == "task_card")
        return [(card["title"], card["status"]) for card in cards]

    @property
    def shown(self) -> str:
        return shown(self.blocks) if self.blocks else unescape(self.text)

    @property
    def buttons(self) -> list[str]:
        return list(map(shown, buttons(self.blocks)))

    @property
    def pings(self) -> list[str]:
        """The mentions that may notify someone. `text` counts beside blocks: it is the notification."""
        links_names = self.arguments.get("link_names") in (True, "1", "true")
        verbatim = not links_names and self.arguments.get("parse") != "full"
        text = {"type": "mrkdwn", "text": self.text, "verbatim": verbatim}
        return list(dict.fromkeys(pings([text, self.blocks])))

    def blocks_for(self, user_id: str) -> list[Json]:
        if self.stream and self.streaming and self.stream.recipient not in (None, user_id):
            return self.stream.opening
        return self.blocks

    def snapshot(self) -> "Message":
        """A copy that later edits leave alone, like a card on a screen that has not refreshed."""
        return deepcopy(self)


@dataclass(kw_only=True)
class View:
    """A modal or a Home tab, which only `user` sees."""

    user: str
    view: Json
    errors: dict[str, str] = field(default_factory=dict)
    """What the app said of the last submission, by block id."""

    @property
    def blocks(self) -> list[Json]:
        return list(self.view["blocks"])

    @property
    def shown(self) -> str:
        return "\n".join([shown(self.view), *self.errors.values()])

    @property
    def buttons(self) -> list[str]:
        """The buttons among its blocks. A modal's own two are pressed by `submit` and `dismiss`."""
        return list(map(shown, buttons(self.blocks)))


@dataclass(kw_only=True)
class User:
    id: str
    name: str
    team_id: str
    email: str | None = None
    email_confirmed: bool = True
    """Whether Slack has confirmed the address. It has not for some who sign in through SSO."""
    guest: bool = False
    external: bool = False
    bot_id: str | None = None
    deleted: bool = False
    timezone: str | None = None


@dataclass(kw_only=True)
class Group:
    id: str
    handle: str
    members: list[str]


class Activity(NamedTuple):
    """The free text of `assistant.threads.setStatus`."""

    text: str
    expires: float


@dataclass(kw_only=True)
class Channel:
    id: str
    name: str
    kind: Kind
    shared: bool = False
    joined: bool = True
    """Whether the app is in it."""
    archived: bool = False
    members: list[str] | None = None
    """The people in it. None means everyone."""
    messages: list[Message] = field(default_factory=list, repr=False)
    ephemerals: list[Message] = field(default_factory=list, repr=False)
    statuses: dict[str, str] = field(default_factory=dict, repr=False)
    activities: dict[str, Activity] = field(default_factory=dict, repr=False)
    prompts: list[Json] = field(default_factory=list, repr=False)

    def scope(self, access: str) -> str:
        return f"{SCOPE_FAMILIES[self.kind]}:{access}"

    def find(self, ts: str) -> Message | None:
        return next((message for message in self.messages if message.ts == ts), None)

    def thread(self, root_ts: str) -> list[Message]:
        return [message for message in self.messages if root_ts in (message.ts, message.thread_ts)]

    def remove(self, message: Message) -> None:
        message.deleted = True
        if self.thread(message.ts)[1:]:
            message.text = "This message was deleted."
            message.blocks, message.files, message.table, message.attachments = [], [], [], []
            return
        self.messages.remove(message)
        if message.thread_ts and (root := self.find(message.thread_ts)) and root.deleted:
            self.remove(root)  # The placeholder goes with its last reply.

    def has(self, user_id: str) -> bool:
        return self.members is None or user_id in self.members

    def root_of(self, ts: str | None) -> str | None:
        """The root of the thread that `ts` is part of, if there is one."""
        thread = self.thread(ts) if ts else []
        return (thread[0].thread_ts or thread[0].ts) if thread else None


class Workspace:
    """Everything in the workspace, with a clock that a test can move and a version that it can wait on."""

    def __init__(self, *, team_id: str, bot_user_id: str, bot_id: str, scopes: Iterable[str]) -> None:
        self.team_id = team_id
        self.bot_user_id = bot_user_id
        self.bot_id = bot_id
        self.scopes = set(scopes)
        self.paid_plan = True
        self.enterprise_id: str | None = None
        """Set it for Enterprise Grid. Whoever is not external then belongs to it, whatever their team."""
        self.agent_features = True
        """While false, statuses, suggested prompts and streams are refused with `feature_disabled`."""
        self.deadline = 3.0
        """The seconds that an ack may take and a trigger id lasts: Slack's 3, unless a test changes it."""
        self.origin = ""
        self.users = {bot_user_id: User(id=bot_user_id, name="sayso", team_id=team_id, bot_id=bot_id)}
        self.groups: dict[str, Group] = {}
        self.channels: dict[str, Channel] = {}
        self.modals: dict[str, list[View]] = {}
        """Each person's stack of open modals, the top one last."""
        self.homes: dict[str, View] = {}
        self.files: dict[str, File] = {}
        self.fetched: set[str] = set()
        """The addresses in the app's messages that Slack could have fetched. The stand-in fetches nothing."""
        self.version = 0
        self._advanced = 0.0
        self._change = asyncio.Event()
        self._last_ts = Decimal(0)

    def add_user(
        self,
        id: str,
        name: str,
        *,
        email: str | None = None,
        guest: bool = False,
        external: bool = False,
        bot: bool = False,
        team_id: str | None = None,
        email_confirmed: bool = True,
        timezone: str | None = None,
    ) -> User:
        """Add a person. With `team_id` they are in a sister workspace; with `external`, another company."""
        self.users[id] = User(
            id=id,
            name=name,
            team_id=team_id or (EXTERNAL_TEAM_ID if external else self.team_id),
            email=email,
            email_confirmed=email_confirmed,
            guest=guest,
            timezone=timezone,
            external=external,
            bot_id=f"B{id}" if bot else None,
        )
        self.touch()
        return self.users[id]

    def add_group(self, handle: str, members: Iterable[str]) -> Group:
        """Add a user group, or replace the members of the one with this handle."""
        handle = handle.removeprefix("@")
        new = Group(id=f"S{len(self.groups) + 1:08}", handle=handle, members=[])
        group = self.groups.setdefault(handle, new)
        group.members = list(members)
        self.touch()
        return group

    def add_channel(
        self,
        id: str,
        name: str,
        *,
        private: bool = False,
        shared: bool = False,
        joined: bool = True,
        members: Iterable[str] | None = None,
    ) -> Channel:
        self.channels[id] = Channel(
            id=id,
            name=name.removeprefix("#"),
            kind="group" if private else "channel",
            shared=shared,
            joined=joined,
            members=None if members is None else list(members),
        )
        self.touch()
        return self.channels[id]

    def add_file(
        self,
        name: str,
        content: bytes,
        *,
        mimetype: str | None = None,
        id_only: bool = False,
        transcript: str | None = None,
    ) -> File:
        """Add a file for `say(files=)`. With `id_only`, events say `check_file_info` and give no details."""
        file = File(
            id=new_id("F"),
            name=name,
            title=name,
            mimetype=mimetype or mimetypes.guess_type(name)[0] or "application/octet-stream",
            content=content,
            id_only=id_only,
            transcript=transcript,
        )
        self.files[file.id] = file
        return file

    def dm(self, user_id: str, *others: str) -> str:
        """The id of the app's direct conversation with these people, opened if need be."""
        members = sorted({user_id, *others})
        for channel in self.channels.values():
            if channel.kind in ("im", "mpim") and channel.members == members:
                return channel.id
        alone = len(members) == 1
        channel = Channel(
            id=("D" if alone else "G") + "".join(members),
            name="directmessage" if alone else "mpdm-" + "--".join(members).lower(),
            kind="im" if alone else "mpim",
            shared=any(self.users[member].external for member in members),
            members=members,
        )
        self.channels[channel.id] = channel
        self.touch()
        return channel.id

    def members(self, channel: str) -> list[str]:
        found = self.channels[channel]
        listed = self.users if found.members is None else found.members
        people = [user_id for user_id in listed if user_id != self.bot_user_id]
        return [*people, self.bot_user_id] if found.joined else people

    def messages(self, channel: str, thread_ts: str | None = None) -> list[Message]:
        """A whole channel, replies included, or one thread with its root. Oldest first."""
        found = self.channels[channel]
        return found.thread(thread_ts) if thread_ts else list(found.messages)

    def ephemerals(self, user_id: str) -> list[Message]:
        everyones = (message for channel in self.channels.values() for message in channel.ephemerals)
        return sorted((each for each in everyones if each.only_for == user_id), key=lambda each: each.ts)

    def modal(self, user_id: str) -> View | None:
        stack = self.modals.get(user_id)
        return stack[-1] if stack else None

    def home(self, user_id: str) -> View | None:
        """The Home tab that the app last published for this person."""
        return self.homes.get(user_id)

    def status(self, channel: str, thread_ts: str) -> str | None:
        """The thread's agent session: `processing`, `active`, `suspended` or `closed`."""
        return self.channels[channel].statuses.get(thread_ts)

    def activity(self, channel: str, thread_ts: str) -> str:
        """What `assistant.threads.setStatus` shows. It goes after two minutes, or when the app replies."""
        activity = self.channels[channel].activities.get(thread_ts)
        return activity.text if activity and self.now() < activity.expires else ""

    def prompts(self, user_id: str) -> list[Json]:
        """The prompts suggested to this person, each a `title` and a `message`."""
        return self.channels[self.dm(user_id)].prompts

    def now(self) -> float:
        return time.monotonic() + self._advanced

    def advance(self, seconds: float) -> None:
        """Move the clock by which streams and activities expire and rate limits recover."""
        self._advanced += seconds
        self.expire_streams()
        self.touch()

    def expire_streams(self) -> None:
        for channel in self.channels.values():
            for message in channel.messages:
                if message.stream and message.streaming and message.stream.expires <= self.now():
                    message.stream.state = "expired"

    def next_ts(self) -> str:
        self._last_ts = max(Decimal(time.time_ns() // 1000).scaleb(-6), self._last_ts + Decimal("0.000001"))
        return str(self._last_ts)

    def touch(self) -> None:
        """Wake whoever waits for a change."""
        self.version += 1
        self._change.set()
        self._change = asyncio.Event()

    async def changed(self, since: int) -> int:
        """Wait until `version` has passed `since`, and return the new version."""
        while self.version <= since:
            await self._change.wait()
        return self.version
